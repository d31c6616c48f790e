"""Times every family, option and method on a small and a large input, in Python and on the command line."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from contenders import best

import rapidhmm as rh

STATES, SIZES = 3, (370, 370_000)
MOVES = 0.93 * np.eye(STATES) + 0.07 / STATES
LEVELS = np.array([1.0, 4.0, 9.0])
PAIRS = np.column_stack([LEVELS, -LEVELS])
SHARES = np.array([[0.7, 0.2, 0.1], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])


FAMILIES = {
    "Gaussian, diag": (("a", "b"), rh.Gaussian, {"mean": PAIRS, "covariance": 1}),
    "Gaussian, full": (
        ("a", "b"),
        lambda **p: rh.Gaussian("full", **p),
        {"mean": PAIRS, "covariance": [np.eye(2)] * 3},
    ),
    "Gaussian, lags=1": (
        "a",
        lambda **p: rh.Gaussian(lags=1, **p),
        {"mean": LEVELS, "covariance": 1, "coefficients": 0.3},
    ),
    "GaussianMixture": (
        "a",
        lambda **p: rh.GaussianMixture(2, **p),
        {"weights": 0.5, "mean": 3 * LEVELS[:, None] + [0, 4], "covariance": 1},
    ),
    "StudentT": ("a", rh.StudentT, {"mean": LEVELS, "scale": 1, "df": 4}),
    "LogNormal": ("a", rh.LogNormal, {"log_mean": LEVELS / 2, "log_variance": 0.3}),
    "Gamma": ("a", rh.Gamma, {"mean": LEVELS, "shape": 6, "zero_mass": 0}),
    "Weibull": ("a", rh.Weibull, {"scale": LEVELS, "shape": 3, "zero_mass": 0}),
    "Beta": ("a", rh.Beta, {"mean": LEVELS / 10, "concentration": 12}),
    "VonMises": ("a", rh.VonMises, {"mean": [-2, 0, 2], "concentration": 3}),
    "WrappedCauchy": ("a", rh.WrappedCauchy, {"mean": [-2, 0, 2], "concentration": 0.7}),
    "Binomial": ("a", lambda **p: rh.Binomial(12, **p), {"probability": LEVELS / 10}),
    "Bernoulli": (("a", "b", "c"), rh.Bernoulli, {"probability": SHARES}),
    "Categorical": ("a", rh.Categorical, {"probabilities": SHARES}),
    "Multinomial": (("a", "b", "c"), lambda **p: rh.Multinomial(6, **p), {"probabilities": SHARES}),
    "Poisson": ("a", rh.Poisson, {"rate": 2 * LEVELS}),
    "NegativeBinomial": ("a", rh.NegativeBinomial, {"mean": 4 * LEVELS, "shape": 9}),
}


def timed(call):
    return tables.rounded(best(call, budget=0.03))


def simulated(name, rows):
    """The true model of a family, and a frame drawn from it."""
    key, family, parameters = FAMILIES[name]
    model = rh.HMM(STATES, {key: family(**parameters)}, startprob=SHARES[0], transmat=MOVES)
    values = np.asarray(model.sample(rows, random_state=1)[0]).reshape(rows, -1)
    return model, pd.DataFrame(values, columns=list(key))


def cases(call, *arguments):
    """Milliseconds on the small and the large input, for each of the calls that `call` makes of a size."""
    columns = [[timed(each) for each in call(*arguments, rows)] for rows in SIZES]
    return [" / ".join(cell) for cell in zip(*columns, strict=True)]


def families():
    """Each family: milliseconds for 370 / 370,000 rows."""

    def calls(name, rows):
        (model, frame), (key, family, _) = simulated(name, rows), FAMILIES[name]
        blank = rh.HMM(STATES, {key: family()}, random_state=0)
        methods = model.score, model.predict_proba, model.residuals, blank.fit
        return [*(lambda method=method: method(frame) for method in methods), lambda: model.sample(rows)]

    row = tables.table("family", "score", "posteriors", "residuals", "default fit", "sample")
    for name in FAMILIES:
        row(name, *cases(calls, name))


def methods():
    """Each method and option, on two Gaussian columns: milliseconds for 370 / 370,000 rows."""

    def calls(rows):
        model, frame = simulated("Gaussian, diag", rows)
        rng, pair, states = np.random.default_rng(0), ("a", "b"), model.predict(frame)
        logs = rng.normal(size=(rows, STATES))
        more = frame.assign(id=np.arange(rows) % 37, z=rng.normal(size=rows), state=states)
        fitted = rh.HMM(STATES, {pair: rh.Gaussian()}, random_state=0).fit(frame)

        def blank(**options):
            return rh.HMM(STATES, {pair: rh.Gaussian()}, random_state=0, **options)

        return {
            "`score`": lambda: model.score(frame),
            "`score`, interleaved groups": lambda: model.score(more, groups="id"),
            "`filter`": lambda: model.filter(frame),
            "`predict`": lambda: model.predict(frame),
            '`decode`, `"map"`': lambda: model.decode(frame, algorithm="map"),
            "`sample_paths`, 10": lambda: model.sample_paths(frame, n=10),
            "`stream`, lag 5": lambda: model.stream(5).update(frame),
            "`forecast`, 20 steps with quantiles": lambda: model.forecast(frame, 20).quantile([0.05, 0.95]),
            "`one_step`": lambda: model.one_step(frame).mean,
            "`standard_errors`": lambda: fitted.standard_errors(frame),
            "`partial_fit`": lambda: fitted.partial_fit(frame),
            "`fit`, labelled": lambda: blank().fit(more, labels="state", groups=[]),
            "`fit`, stationary start": lambda: blank(start="stationary").fit(frame),
            "`fit`, transition covariate": lambda: blank(transition_covariates=["z"]).fit(more, groups=[]),
            "`fit`, variational": lambda: rh.vhmm.VariationalGaussianHMM(STATES, random_state=0).fit(frame),
            "`select`, 1 to 4 states": lambda: rh.select(blank(), frame, n_components=range(1, 5)),
            "`inference.forward_backward`": lambda: rh.inference.forward_backward(SHARES[0], MOVES, logs),
        }

    row = tables.table("call", "time")
    for name, cell in zip(calls(SIZES[0]), cases(lambda rows: calls(rows).values()), strict=True):
        row(name, cell)


def streams():
    """A stream on two Gaussian columns: microseconds a row, fed many rows at once / one at a time."""
    lags = 0, 5, 100
    row = tables.table("states", *(f"lag {lag}" for lag in lags))
    for states, rows in (3, 200_000), (30, 20_000), (300, 320):
        family = rh.Gaussian(mean=np.random.default_rng(0).normal(0, 3, (states, 2)), covariance=1)
        moves = 0.9 * np.eye(states) + 0.1 / states
        model = rh.HMM(states, {(0, 1): family}, startprob=moves[0], transmat=moves)
        x = np.asarray(model.sample(rows, random_state=1)[0])

        def cell(lag, model=model, x=x):
            stream, singles = model.stream(lag), list(x[:100, None])
            stream.update(x[: lag + 1])
            many = best(lambda: stream.update(x), budget=0.03) / len(x)
            one = best(lambda: [stream.update(single) for single in singles], budget=0.03) / len(singles)
            return " / ".join(tables.rounded(1000 * time) for time in (many, one))

        row(states, *map(cell, lags))


def commands():
    """Each command, from start to end, on a CSV file: milliseconds for 370 / 370,000 rows."""
    lines = [
        "fit data.csv --states 3 -o model.json",
        "score model.json data.csv",
        "decode model.json data.csv --probabilities",
        "filter model.json data.csv",
        "forecast model.json data.csv --steps 20",
        "report model.json data.csv -o report.html",
    ]
    program, row = Path(sys.executable).with_name("rapidhmm"), tables.table("command", "time")
    with tempfile.TemporaryDirectory() as folder:

        def run(line):
            subprocess.run([program, *line.split()], cwd=folder, capture_output=True, check=True)

        def calls(rows):
            simulated("Gaussian, diag", rows)[1].to_csv(Path(folder, "data.csv"), index=False)
            return [lambda line=line: run(line) for line in lines]

        for line, cell in zip(lines, cases(calls), strict=True):
            row(f"`{line.split()[0]}`", cell)


if __name__ == "__main__":
    tables.run(__doc__, families, methods, streams, commands)
