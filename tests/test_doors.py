"""A random table gives one model and one path through every front end. To run many more tables:

RAPIDHMM_CASES=2000 pytest tests/test_doors.py
"""

import json
import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import rapidhmm as rh
from dice import Dice
from rapidhmm import _native

SEEDS = range(int(os.environ.get("RAPIDHMM_CASES", "40")))
FLAGS = {"groups": "--group", "labels": "--labels", "weights": "--weights", "time": "--time"}


@dataclass
class Case:
    #: The rows as the user has them, indexed by their places once the sequences are together and in order.
    frame: pd.DataFrame
    keywords: dict
    modelled: list
    #: The length and the weight of each sequence, and each place's known state.
    lengths: list
    weights: np.ndarray | None
    labels: np.ndarray | None

    def flags(self):
        named = [(FLAGS[name], self.keywords[name]) for name in FLAGS if name in self.keywords]
        flags = [f"{flag}={','.join(np.atleast_1d(columns))}" for flag, columns in named]
        return flags + ["--sort"] * ("order" in self.keywords)


def draw_time(dice, step):
    """The name and the values of a time that rises with `step`. It passes a change of the clocks."""
    hours = pd.Timestamp("2024-10-26 09:00", tz="UTC") + pd.to_timedelta(step, "h")
    days = pd.Timestamp("2023-12-20") + pd.to_timedelta(step, "D")
    return dice.pick(
        [
            ("date", days),
            ("date", days.date),
            ("when", days.strftime("%Y-%m-%d")),
            ("stamp", hours.tz_convert("Europe/Berlin")),
            ("stamp", hours.strftime("%Y-%m-%dT%H:%M:%SZ")),
            ("year", 1950 + step),
            ("t", step / 30),
            ("timestamp", 1_700_000_000_000 + 250 * step),
        ]
    )


def draw_measurements(dice, state):
    """Some columns that depend on the state, with a few values missing."""
    rng, rows = dice.rng, len(state)
    coin = rng.random(rows) < 0.15 + 0.7 * state
    words = dice.pick([["calm", "wild"], ["zèle", "Ärger"], ["a, b", 'say "no"'], ["=up", "down"]])
    optional = {
        "depth": pd.array((rng.normal(-3 * state) * 10.0 ** dice.pick([-4, 0, 6])), "float64"),
        "calls": pd.array(rng.poisson(20 + 30 * state), "Int64"),
        "mood": pd.array(np.where(rng.random(rows) < 0.1, "other", np.take(words, coin)), "string"),
        "alarm": pd.array(coin ^ (rng.random(rows) < 0.1), "boolean"),
    }
    columns = {"level": rng.normal(10 + 4 * state).round(dice.pick([2, 5, 12]))}
    frame = pd.DataFrame(columns | {name: values for name, values in optional.items() if dice.chance(0.4)})
    gaps = rng.random(frame.shape) < dice.pick([0, 0.05])
    # A row with no value at all would be a blank line of a text file.
    return frame.mask(gaps & ~gaps.all(1, keepdims=True))


def draw_case(seed):
    dice = Dice(seed, wild=False)
    rng, lengths = dice.rng, dice.pick([[90], [40, 60], [30, 45, 25, 20]])
    sequence, step = np.repeat(range(len(lengths)), lengths), np.concatenate([range(n) for n in lengths])
    state = (step // dice.pick([7, 12]) + sequence) % 2
    frame, keywords, weights, labels = draw_measurements(dice, state), {}, None, None
    modelled = list(frame)

    if len(lengths) > 1:
        keys = dice.pick(
            [
                {"site": np.take(["west", "north", "Süd", "east"], sequence)},
                {"id": np.take([2**53 + 1, 2**53 + 2, 7, 10], sequence)},
                {"plot": np.take(["b", "a"], sequence % 2), "visit": sequence // 2},
            ]
        )
        frame, keywords["groups"] = frame.assign(**keys), list(keys)
        if dice.chance(0.3):
            weights = rng.choice([0.5, 1, 3], len(lengths))
            frame["w"], keywords["weights"] = weights[sequence], "w"
    if dice.chance(0.3):
        labels = np.where(rng.random(len(state)) < 0.3, state, -1)
        frame["known"] = dice.pick([labels, pd.array(np.take(["rest", "work", None], labels), "string")])
        keywords["labels"] = "known"
    if dice.chance(0.2):
        frame["version"] = 3
    if dice.chance(0.2):
        frame["remark"] = [f"note {code}" for code in rng.permutation(26 * len(state))[: len(state)]]

    rank = step
    if dice.chance(0.75):
        name, frame[name] = draw_time(dice, step)
        rank = dice.pick([step, -step, rng.permutation(len(step))])
        if rank is not step and rank.min() >= 0:
            keywords |= {"time": name, "order": "time"}
        elif dice.chance(0.2):
            keywords["time"] = name
    rows = np.lexsort((sequence, rank) if dice.chance(0.5) else (rank, sequence))
    frame = frame.iloc[rows][rng.permutation(frame.columns)]
    return Case(frame, keywords, modelled, lengths, weights, labels)


def in_memory(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return {"pandas": frame, "Polars": pl.from_arrow(table), "Arrow": table}


def command(*arguments):
    assert _native.run_command(["rapidhmm", *map(str, arguments)]) == 0


def saved(path):
    """The numbers in a model file, and everything else that describes the model and its table."""
    numbers, file = [], json.loads(path.read_text("utf-8"))
    rest = {name: file[name] for name in file.keys() - {"notes", "schema"}}
    rest["schema"] = {name: value for name, value in file.get("schema", {}).items() if name != "text"}
    return numbers, json.loads(
        json.dumps(rest, sort_keys=True), parse_float=lambda text: numbers.append(float(text))
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_every_front_end_gives_the_same_model_and_the_same_states(seed, tmp_path):
    case = draw_case(seed)
    frames, files = in_memory(case.frame), [tmp_path / "rows.csv", tmp_path / "rows.parquet"]
    case.frame.to_csv(files[0], index=False)
    case.frame.to_parquet(files[1], index=False)
    models = [tmp_path / f"{name}.json" for name in (*frames, "csv", "parquet")]
    for X, path in zip(frames.values(), models, strict=False):
        rh.HMM(2, random_state=seed, n_init=2).fit(X, **case.keywords).save(path)
    for file, path in zip(files, models[len(frames) :], strict=True):
        command("fit", file, "--states=2", f"--seed={seed}", "--starts=2", *case.flags(), "-o", path)
    numbers, description = saved(models[0])
    for path in models[1:]:
        assert saved(path)[1] == description, path.name
        assert_allclose(saved(path)[0], numbers, rtol=1e-9, err_msg=path.name)

    # What is right follows from the modelled columns alone, in the order in which they were drawn.
    model, tidy = rh.load(models[seed % len(models)]), case.frame.sort_index()[case.modelled]
    assert sorted(np.hstack(list(model.emissions_))) == sorted(case.modelled)
    score = model.score(tidy, case.lengths, labels=case.labels, weights=case.weights)
    states = model.predict(tidy, case.lengths)[case.frame.index]
    for name, X in frames.items():
        assert model.score(X) == approx(score, rel=1e-12), name
        assert_array_equal(model.predict(X), states, name)
    named = np.take(model.state_names_ or [0, 1], states)
    for file in files:
        command("decode", models[(seed + 1) % len(models)], file, "-o", tmp_path / "states.csv")
        assert_array_equal(pd.read_csv(tmp_path / "states.csv")["state"], named, file.name)
