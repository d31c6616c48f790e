"""Random intercepts: how often the intervals cover the truth, and how the time grows with the levels."""

from functools import partial

import numpy as np
import pandas as pd
import tables
from scipy.special import expit

import rapidhmm as rh

DATA_SETS, LEVELS, ROWS = 200, 50, 60
#: Each value by its parameter, its state and its term. `treated` is the same in all rows of an individual.
TRUTH = {
    ("y.mean", 0, "intercept"): 0.0,
    ("y.mean", 1, "intercept"): 4.0,
    ("y.mean", 0, "x"): 0.5,
    ("y.mean", 1, "x"): -0.3,
    ("y.mean", None, "treated"): 0.8,
    ("transmat", 0, "intercept"): -1.5,
    ("transmat", 1, "intercept"): -1.0,
    ("transmat", 0, "treated"): 0.5,
    ("transmat", 1, "treated"): 0.0,
}
SPREADS = {("y.mean", None, "sd(id)"): 0.7, ("transmat", 0, "sd(id)"): 0.6, ("transmat", 1, "sd(id)"): 0.6}


def simulated(seed, levels):
    """Individuals that differ in their level in both states, and in their odds of leaving each."""
    rng = np.random.default_rng(seed)
    treated, x = np.arange(levels)[:, None] % 2, rng.normal(size=(levels, ROWS))
    leaving = expit([-1.5, -1.0] + treated * [0.5, 0.0] + rng.normal(0, 0.6, (levels, 2)))
    states = np.zeros((levels, ROWS), int)
    states[:, 0] = rng.random(levels) < 0.5
    for row in range(1, ROWS):
        states[:, row] = states[:, row - 1] ^ (
            rng.random(levels) < leaving[range(levels), states[:, row - 1]]
        )
    shifts = 0.8 * treated + rng.normal(0, 0.7, (levels, 1))
    y = rng.normal(4.0 * states + np.where(states, -0.3, 0.5) * x + shifts)
    columns = {"id": np.arange(levels).repeat(ROWS), "treated": treated.repeat(ROWS)}
    return pd.DataFrame(columns | {"x": x.ravel(), "y": y.ravel()})


def fitted(frame, is_mixed=True):
    mean, moves = (
        ("x + shared(treated + random(id))", "treated + random(id)")
        if is_mixed
        else ("x + shared(treated)", "treated")
    )
    model = rh.HMM(2, {"y": rh.Gaussian(covariates=mean)}, transition_covariates=moves, random_state=0)
    return model.fit(frame, groups="id")


def covered(estimates):
    """For each value that is estimated, whether its interval holds the truth. One that is NaN does not."""
    rows = {(row["parameter"], row["state"], row["term"]): row for row in estimates.table}
    return {
        key: rows[key]["lower"] <= true <= rows[key]["upper"]
        for key, true in (TRUTH | SPREADS).items()
        if key in rows
    }


def coverage():
    """How often a 95% interval covers the truth, in 200 data sets of 50 individuals with 60 rows each."""
    found = {"random()": [], "random(), sandwich": [], "pooled": [], "pooled, sandwich": []}
    for seed in range(DATA_SETS):
        frame = simulated(seed, LEVELS)
        for name, model in ("random()", fitted(frame)), ("pooled", fitted(frame, False)):
            found[name].append(covered(model.estimates(frame)))
            found[f"{name}, sandwich"].append(covered(model.estimates(frame, sandwich=True)))

    def cells(keys):
        shares = ([one[key] for one in each for key in keys if key in one] for each in found.values())
        return [f"{100 * np.mean(share):.1f}" if share else "" for share in shares]

    row = tables.table("parameter", "state", "term", *found)
    for parameter, state, term in TRUTH | SPREADS:
        row(parameter, "all" if state is None else state, term, *cells([(parameter, state, term)]))
    row("all fixed effects", "", "", *cells(TRUTH))


def levels():
    """CPU seconds for a default fit and for its estimates, with three effects and 60 rows for each level."""
    row = tables.table("levels", "pooled fit", "fit", "estimates", "fit, ms for each level")
    for count in 100, 1_000, 10_000:
        frame = simulated(0, count)
        _, pooled = tables.timed(partial(fitted, frame, False))
        model, fitting = tables.timed(partial(fitted, frame))
        _, estimating = tables.timed(partial(model.estimates, frame))
        row(f"{count:,}", *map(tables.rounded, [pooled, fitting, estimating, 1000 * fitting / count]))


if __name__ == "__main__":
    tables.run(__doc__, coverage, levels)
