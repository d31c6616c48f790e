"""Times regressions: an EM step beside one without covariates, and a whole GLM-HMM fit beside depmixS4's."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from contenders import best
from scipy.special import expit

import rapidhmm as rh

CUES, STEPS, LENGTH = ["a", "b", "c", "d"], 10, 500
SHAPES = (3, 2_000), (3, 200_000), (8, 200_000)

#: Each family, and a draw from it given the linear predictor.
FAMILIES = {
    "Bernoulli": (rh.Bernoulli, lambda rng, eta: rng.binomial(1, expit(eta))),
    "Binomial": (lambda **options: rh.Binomial(9, **options), lambda rng, eta: rng.binomial(9, expit(eta))),
    "Poisson": (rh.Poisson, lambda rng, eta: rng.poisson(np.exp(eta))),
    "NegativeBinomial": (
        rh.NegativeBinomial,
        lambda rng, eta: rng.negative_binomial(5, 5 / (5 + np.exp(eta))),
    ),
    "Gaussian": (rh.Gaussian, lambda rng, eta: rng.normal(eta)),
    "Gamma": (rh.Gamma, lambda rng, eta: rng.gamma(4, np.exp(eta) / 4)),
    "Categorical, 3 symbols": (rh.Categorical, lambda rng, eta: rng.binomial(2, expit(eta))),
}


def simulated(draw, states, rows):
    """Sessions in which a state lasts for about fifty rows, and has a regression of its own."""
    rng = np.random.default_rng(0)
    path = np.cumsum((rng.random(rows) < 0.02) * rng.integers(1, states, rows)) % states
    cues, slopes = rng.normal(size=(rows, len(CUES))), rng.normal(0, 0.5, (states, len(CUES)))
    eta = np.linspace(-2, 2, states)[path] + (cues * slopes[path]).sum(1)
    return pd.DataFrame(cues, columns=CUES).assign(y=draw(rng, eta), session=np.arange(rows) // LENGTH)


def step(frame, states, family, **options):
    """Milliseconds for one plain EM step, as a tenth of a ten-step fit from a first guess."""
    lengths = [LENGTH] * (len(frame) // LENGTH)
    model = rh.HMM(states, {"y": family}, random_state=0, n_iter=0, **options).fit(frame, lengths)
    model.set_params(n_iter=STEPS, tol=-np.inf, warm_start=True)
    return best(lambda: model.fit(frame, lengths)) / STEPS


def steps():
    """An EM step with four covariates: milliseconds, and how many times one without."""
    row = tables.table("covariates in", *(f"{states} states, {rows:,} rows" for states, rows in SHAPES))

    def cells(family, draw, plain, regressed):
        for states, rows in SHAPES:
            frame = simulated(draw, states, rows).drop(columns="session")
            without, time = (
                step(frame[["y"]], states, family()),
                step(frame, states, family(**plain), **regressed),
            )
            yield f"{tables.rounded(time)} ms, {time / without:.1f}×"

    for name, (family, draw) in FAMILIES.items():
        row(name, *cells(family, draw, {"covariates": CUES}, {}))
    row("the transitions", *cells(*FAMILIES["Gaussian"], {}, {"transition_covariates": CUES}))


def depmix():
    """A default fit of a GLM-HMM, beside depmixS4's from one random start. RSCRIPT names the R to use."""
    program = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if program is None:
        print("R was not found.")
        return
    row = tables.table("rows", "depmixS4", "log-likelihood", "rapidhmm", "log-likelihood", "lead")
    for rows in 2_000, 20_000:
        frame = simulated(FAMILIES["Bernoulli"][1], 3, rows)
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "rows.csv"), index=False)
            call = [program, Path(__file__).with_name("depmix.R"), path]
            seconds, theirs = map(float, subprocess.check_output(call, text=True).split()[-2:])
        model = rh.HMM(3, {"y": rh.Bernoulli(covariates=CUES)}, random_state=0)
        ours = best(lambda model=model, frame=frame: model.fit(frame, groups="session")) / 1000
        cells = (
            f"{seconds:.2f} s",
            f"{theirs:.2f}",
            f"{tables.rounded(ours)} s",
            f"{model.log_likelihood_:.2f}",
        )
        row(f"{rows:,}", *cells, f"{seconds / ours:.0f}×")


if __name__ == "__main__":
    tables.run(__doc__, steps, depmix)
