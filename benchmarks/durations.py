"""Times semi-Markov chains, as their stays grow longer."""

import numpy as np
import tables
from contenders import best

import rapidhmm as rh

ROWS, STEPS = 100_000, 3
STAYS = 10, 100, 1000


def series(stay):
    """One sequence of three Gaussian states, whose stays are about so long."""
    rng = np.random.default_rng(0)
    visited = rng.integers(1, 3, 2 * ROWS // stay).cumsum() % 3
    path = visited.repeat(1 + rng.poisson(stay * np.array([0.7, 1, 1.3])[visited]))[:ROWS]
    return {"y": rng.normal(2.0 * path)}


def fits():
    """The CPU time of a default fit of 100,000 rows, and the time of one plain EM step after it."""
    row = tables.table("durations", *(f"stays of {stay:,} rows" for stay in STAYS))
    for name, family in [
        ("none", lambda _: None),
        ("Poisson", lambda _: rh.Poisson()),
        ("negative binomial", lambda _: rh.NegativeBinomial()),
        ("categorical, up to three stays long", lambda stay: rh.Categorical(3 * stay)),
    ]:
        cells = []
        for stay in STAYS:
            model, X = rh.HMM(3, durations=family(stay), random_state=0), series(stay)
            _, seconds = tables.timed(lambda model=model, X=X: model.fit(X))
            model.set_params(warm_start=True, n_iter=STEPS, tol=-np.inf)
            step = best(lambda model=model, X=X: model.fit(X)) / STEPS
            cells.append(f"{tables.rounded(seconds)} s, {tables.rounded(step)} ms")
        row(name, *cells)


if __name__ == "__main__":
    tables.run(__doc__, fits)
