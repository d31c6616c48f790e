"""Model files of version 1, as Python and the command line wrote them, and what each was asked then.

Running this file under the release that wrote them gives the contents of `v1`, which are never rewritten.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rapidhmm as rh
from rapidhmm import hmm

FOLDER = Path(__file__).parent / "v1"

#: The data file and the flags of each model that the command line fitted.
COMMANDS = {
    "defaults": ("rows.csv", ["--columns", "level,mood"]),
    "groups": ("rows.csv", ["--group", "site", "--columns", "level,calls", "--family", "calls=poisson"]),
    "labels": ("rows.csv", ["--group", "site", "--columns", "level", "--labels", "stage"]),
    "codes": ("rows.csv", ["--columns", "gauge", "--missing", "-999", "--real", "9999"]),
    "regression": (
        "rows.csv",
        ["--columns", "level", "--covariates", "calls", "--transition-covariates", "calls"],
    ),
    "sheet": (
        "sheet.csv",
        ["--skip", "1", "--decimal", "comma", "--delimiter", ";", "--zero", "T", "--file-order"],
    ),
    "countdown": ("countdown.csv", ["--newest-first", "--header", "yes"]),
    "genome": ("genome.fasta", []),
}


def estimators(rows):
    """The estimators that Python fitted to `rows.csv`."""
    families = {"level": rh.Gaussian(), "mood": rh.Categorical()}
    return {
        "python-general": rh.HMM(2, families, random_state=0).fit(rows, groups="site"),
        "python-labels": hmm.GaussianHMM(2, random_state=0).fit(rows[["level", "stage"]], labels="stage"),
        "python-symbols": hmm.CategoricalHMM(2, random_state=0).fit(rows[["site", "mood"]], groups="site"),
    }


def run(*arguments):
    command = [sys.executable, "-m", "rapidhmm", *map(str, arguments)]
    return subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, check=True).stdout


def answers_of_the_command(model, data):
    return {
        "score": float(run("score", f"{model}.json", data)),
        "segments": run("decode", f"{model}.json", data, "--segments").splitlines(),
    }


def write_data():
    rng = np.random.default_rng(0)
    state = np.tile(np.repeat([0, 1, 0], [12, 20, 8]), 2)
    level = rng.normal(10 + 5 * state).round(2)
    rows = {
        "date": np.tile(pd.date_range("2024-01-01", periods=40), 2) + np.repeat([0, 40], 40).astype("m8[D]"),
        "site": np.repeat(["north", "south"], 40),
        "level": level,
        "calls": rng.poisson(2 + 5 * state),
        "mood": np.where(rng.random(80) < 0.1 + 0.8 * state, "up", "down"),
        "stage": np.where(rng.random(80) < 0.3, np.array(["rest", "work"])[state], None),
        "gauge": np.where(np.arange(80) % 13 == 5, -999, level),
    }
    pd.DataFrame(rows).to_csv(FOLDER / "rows.csv", index=False)
    cells = [
        f"{2024 - row};{'T' if row == 9 else value}".replace(".", ",") for row, value in enumerate(level[:40])
    ]
    (FOLDER / "sheet.csv").write_text("\n".join(["1;2", "year;level", *cells, ""]))
    pd.DataFrame({"left": range(40, 0, -1), "level": level[:40]}).to_csv(
        FOLDER / "countdown.csv", index=False
    )
    bases = "".join(
        rng.choice(list("AT" * 4 + "CGN" if one else "CG" * 4 + "atN")) for one in np.repeat(state, 3)
    )
    (FOLDER / "genome.fasta").write_text(f">one\n{bases[:120]}\n>two\n{bases[120:]}\n")


if __name__ == "__main__":
    write_data()
    answers = {}
    for name, (data, flags) in COMMANDS.items():
        run("fit", data, "--states", 2, *flags, "-o", f"{name}.json")
        answers[name] = {"data": data, **answers_of_the_command(name, data)}
    rows = pd.read_csv(FOLDER / "rows.csv")
    for name, estimator in estimators(rows).items():
        estimator.save(FOLDER / f"{name}.json")
        answers[name] = {"data": "rows.csv", **answers_of_the_command(name, "rows.csv")}
        assert np.isclose(estimator.score(rows), answers[name]["score"])
    (FOLDER / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
