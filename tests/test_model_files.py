"""Model files of version 1 open in Python, and give the answers that they gave then."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rapidhmm as rh
from models.examples import FOLDER

ANSWERS = json.loads((FOLDER / "answers.json").read_text())


def table_of(name):
    if name.endswith(".fasta"):
        # Version 1 did not record that a model came from a FASTA file.
        records = (FOLDER / name).read_text().upper().split()[1::2]
        return [pd.Series(list(record)).replace("N", None) for record in records]
    if name == "sheet.csv":
        return pd.read_csv(FOLDER / name, sep=";", skiprows=1, dtype={"level": str}).replace(
            ",", ".", regex=True
        )
    return pd.read_csv(FOLDER / name)


@pytest.mark.parametrize("name", ANSWERS)
def test_an_old_model_file_gives_its_old_score_and_states(name, tmp_path):
    old, answers = rh.load(FOLDER / f"{name}.json"), ANSWERS[name]
    old.save(tmp_path / "again.json")
    for model in old, rh.load(tmp_path / "again.json"):
        X = table_of(answers["data"])
        assert model.score(X) == approx(answers["score"], rel=1e-12)
        assert np.bincount(model.predict(X), minlength=2).tolist() == rows_in_each_state(model, answers)


def rows_in_each_state(model, answers):
    rows, names = [0, 0], model.state_names_ or ["0", "1"]
    if answers["data"].endswith(".fasta"):
        for _, start, end, state in map(str.split, answers["segments"]):
            rows[int(state[-1])] += int(end) - int(start)
    else:
        for *_, count, state in (line.replace(";", ",").split(",") for line in answers["segments"][1:]):
            rows[names.index(state)] += int(count)
    return rows


SAVED_IN_RUST = FOLDER.parents[2] / "crates/rapidhmm/tests/models/v2"


@pytest.mark.parametrize("path", sorted(SAVED_IN_RUST.iterdir()), ids=lambda path: path.stem)
def test_a_file_of_each_kind_opens_and_keeps_its_values(path, tmp_path):
    model = rh.load(path)
    model.save(tmp_path / "again.json")
    assert str(rh.load(tmp_path / "again.json").summary()) == str(model.summary())


def test_shared_terms_and_offsets_need_no_formula_in_the_file():
    notes = json.loads((SAVED_IN_RUST / "regression.json").read_text())["notes"]
    rows = np.array([row.split() for row in notes["data"].split(";")], float)
    frame = pd.DataFrame(rows[:, :6], columns=[*"yabckn"])
    assert rh.load(SAVED_IN_RUST / "regression.json").score(frame) == approx(notes["log_likelihood"])
