"""Times continuous time: an EM step beside a discrete chain's, and whole fits beside those of R's msm."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from contenders import best

import rapidhmm as rh

STEPS, LENGTH = 5, 100
SHAPES = (3, 1_000_000), (8, 200_000), (24, 20_000)
PROGRESSION = np.array([[0, 0.12, 0, 0.04], [0, 0, 0.25, 0.07], [0, 0, 0, 0.3], [0, 0, 0, 0]])
MISTAKES = np.array([[0.95, 0.05, 0, 0], [0.15, 0.75, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]])


def series(states, rows):
    """Sequences in which a state lasts for about ten rows, with times of three kinds and two covariates."""
    rng = np.random.default_rng(0)
    path = np.cumsum((rng.random(rows) < 0.1) * rng.integers(1, states, rows)) % states
    return pd.DataFrame({
        "y": rng.normal(3.0 * path),
        "distinct": rng.exponential(1, rows).cumsum(),
        "days": rng.geometric(0.3, rows).cumsum(),
        "dose": rng.normal(size=rows),
        "sex": np.arange(rows) // LENGTH % 2,
    })  # fmt: skip


def step(frame, states, time, **options):
    """Milliseconds for one plain EM step, as a fifth of a five-step fit from a first guess."""
    lengths = [LENGTH] * (len(frame) // LENGTH)
    model = rh.HMM(states, {"y": rh.Gaussian()}, random_state=0, n_iter=0, **options)
    model.fit(frame, lengths, time=time).set_params(n_iter=STEPS, tol=-np.inf, warm_start=True)
    return best(lambda: model.fit(frame, lengths, time=time)) / STEPS


def steps():
    """An EM step with every move allowed, in milliseconds."""
    row = tables.table("chain", *(f"{states} states, {rows:,} rows" for states, rows in SHAPES))
    frames = [(series(states, rows), states) for states, rows in SHAPES]
    for name, time, chain, covariates in [
        ("discrete", "days", None, None),
        ("discrete, a continuous covariate", "days", None, "dose"),
        ("rates, whole days", "days", rh.Rates(), None),
        ("rates, all gaps distinct", "distinct", rh.Rates(), None),
        ("rates, whole days, a binary covariate", "days", rh.Rates(), "sex"),
        ("rates, all gaps distinct, a continuous covariate", "distinct", rh.Rates(), "dose"),
    ]:
        options = {"transitions": chain, "transition_covariates": covariates}
        row(name, *(tables.rounded(step(frame, states, time, **options)) for frame, states in frames))


def cohort(patients, is_misclassified):
    """Visits about once a year for up to ten years, and deaths at their very times."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(patients):
        age, grade, entered, stays = rng.normal(), 0, 0.0, []
        while grade < 3:
            rates = PROGRESSION[grade] * np.exp(0.3 * age)
            entered += rng.exponential(1 / rates.sum())
            stays.append((entered, grade))
            grade = rng.choice(4, p=rates / rates.sum())
        for years in np.cumsum([0, *rng.gamma(8, 1 / 8, 9)]):
            grade = next((grade for end, grade in stays if years < end), 3)
            seen = rng.choice(4, p=MISTAKES[grade]) if is_misclassified else grade
            rows.append((patient, min(years, entered), seen, age))
            if grade == 3:
                break
    return pd.DataFrame(rows, columns=["id", "years", "grade", "age"])


def msm():
    """A default fit with no guess, beside msm's from one good guess. RSCRIPT names the R to use."""
    program = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if program is None:
        print("R was not found.")
        return
    row = tables.table("model", "rows", "msm", "log-likelihood", "rapidhmm", "log-likelihood", "lead")
    for name, patients in ("observed", 500), ("observed", 10_000), ("covariate", 500), ("misclassified", 500):
        frame = cohort(patients, name == "misclassified")
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "rows.csv"), index=False)
            call = [program, Path(__file__).with_name("msm.R"), path, name]
            seconds, theirs = map(float, subprocess.check_output(call, text=True).split()[-2:])
        family, fixed = rh.Observed(), {"startprob": [1, 0, 0, 0]}
        if name == "misclassified":
            family, fixed["grade.probabilities"] = rh.Categorical(4), np.where(MISTAKES > 0, None, 0)
        model = rh.HMM(
            4,
            {"grade": family},
            transitions=rh.Rates(exact=[3]),
            transition_mask=PROGRESSION > 0,
            transition_covariates="age" if name == "covariate" else None,
            fixed=fixed,
            random_state=0,
        )
        ours = best(lambda model=model, frame=frame: model.fit(frame, groups="id", time="years")) / 1000
        cells = (
            f"{seconds:.2f} s",
            f"{theirs:.2f}",
            f"{tables.rounded(ours)} s",
            f"{model.log_likelihood_:.2f}",
        )
        row(name, f"{len(frame):,}", *cells, f"{seconds / ours:.0f}×")


if __name__ == "__main__":
    tables.run(__doc__, steps, msm)
