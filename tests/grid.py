"""The features of a model along four axes, a panel that suits them all, and cells that pair them up."""

import itertools
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

import rapidhmm as rh

ONWARD = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], bool)
MORTAL = np.array([[1, 1, 1], [1, 1, 1], [0, 0, 1]], bool)
STICKY = [[0.8, 0.2], [0.3, 0.7]]

#: The arguments of each chain. `x` is a covariate of the rows, and `age` one of the sequences.
CHAINS = {
    "plain": {},
    "mask": {"transition_mask": ONWARD},
    "covariates": {"transition_covariates": "x", "transition_mask": ONWARD},
    "random": {"transition_covariates": "shared(random(id))"},
    "start": {"start_covariates": "age"},
    "stationary": {"start": "stationary"},
    "end": {"end": [0, 2]},
    "stop": {"end": "free"},
    "jump": {"transitions": rh.StayOrJump(0.3)},
    "kronecker": {"n_components": 4, "transitions": rh.Kronecker(STICKY, STICKY)},
    "rates": {"transitions": rh.Rates(), "transition_mask": ONWARD},
    "rates-stationary": {"transitions": rh.Rates(), "transition_mask": ONWARD, "start": "stationary"},
    "rates-covariates": {"transitions": rh.Rates(), "transition_mask": ONWARD, "transition_covariates": "x"},
    "rates-random": {
        "transitions": rh.Rates(),
        "transition_mask": ONWARD,
        "transition_covariates": "shared(random(id))",
    },
    "rates-exact": {"transitions": rh.Rates(exact=[2]), "transition_mask": MORTAL},
    "stays-poisson": {"durations": rh.Poisson()},
    "stays-negative-binomial": {"durations": rh.NegativeBinomial(), "transition_mask": ONWARD},
    "stays-categorical": {"durations": rh.Categorical(8), "start_covariates": "age", "end": [0, 2]},
}

#: The column or columns, the family, and the parameter that tells the states apart.
FAMILIES = {
    "gaussian": ("y", rh.Gaussian(), "mean"),
    "joint": (("y", "size"), rh.Gaussian(covariance_type="full"), "mean"),
    "lagged": ("y", rh.Gaussian(lags=1), "mean"),
    "student": ("y", rh.StudentT(), "mean"),
    "gamma": ("size", rh.Gamma(), "mean"),
    "angle": ("angle", rh.VonMises(), "mean"),
    "poisson": ("count", rh.Poisson(), "rate"),
    "binomial": ("hits", rh.Binomial("trials"), "probability"),
    "symbols": ("word", rh.Categorical(), "probabilities"),
}

OPTIONS = (
    "none",
    "missing",
    "labels",
    "weights",
    "shuffled",
    "held",
    "shared",
    "priors",
    "tied",
    "regression",
    "lag",
    "random",
    "order_by",
)

#: A single model, or the arguments of a mixture of it.
CLUSTERS = {"single": None, "mixture": {}, "mixture-covariates": {"covariates": "age"}}


@cache
def panel(is_mortal):
    """Short sequences at uneven times, whose three states go round; or end in the last, if it is mortal."""
    rng, parts = np.random.default_rng(0), []
    for number in range(20):
        stays = 1 + rng.binomial(7, 0.15 + 0.45 * (number % 2), 24)
        state = ((number + np.arange(24)) % (2 if is_mortal else 3)).repeat(stays)[: 14 + number % 7]
        rows = len(state)
        state[-1] = 2 if is_mortal and number % 3 else state[-1]
        x, own = rng.normal(size=rows), rng.normal(0, 0.2)
        level, trials = state + 0.05 * x + own * 0.5, rng.integers(20, 30, rows)
        columns = {
            "id": f"unit {number:02}",
            "time": rng.uniform(0.5, 1.5, rows).cumsum(),
            "x": x,
            "age": rng.normal(number % 2),
            "weight": 1 + number % 3,
            "y": 4 * level + 0.8 * rng.standard_t(6, rows),
            "size": rng.gamma(12, 3**level / 12),
            "angle": rng.vonmises(2 * level - 2, 8),
            "count": rng.poisson(3 * 3**level),
            "trials": trials,
            "hits": rng.binomial(trials, 1 / (1 + np.exp(1.8 - 1.8 * level))),
            "word": np.array([*"abc"])[(state + rng.choice(3, rows, p=[0.9, 0.05, 0.05])) % 3],
            "dead": (state == 2).astype(int),
            "known": np.where(rng.random(rows) < 0.2, state, -1),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True).round(4)


class Cell(NamedTuple):
    chain: str
    family: str
    option: str
    clusters: str

    def __str__(self):
        return "/".join(self)

    def has(self, argument):
        return argument in CHAINS[self.chain]

    @property
    def is_mixture(self):
        return self.clusters != "single"

    @property
    def is_continuous(self):
        return self.chain.startswith("rates")

    @property
    def is_random(self):
        return self.option == "random" or self.chain.endswith("random")

    def frame(self):
        frame, columns = panel(self.chain == "rates-exact").copy(), np.ravel(FAMILIES[self.family][0])
        if self.option == "missing":
            frame[columns[0]] = frame[columns[0]].mask(frame.index % 7 == 3)
        if self.has("end"):  # A sequence must be free to end in a state that `end` lists.
            frame["known"] = frame["known"].where(frame.duplicated("id", keep="last"), -1)
        if self.option == "shuffled":
            frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
        return frame

    def keywords(self):
        own = {"labels": {"labels": "known"}, "weights": {"weights": "weight"}, "shuffled": {"order": "time"}}
        return {"groups": "id", "time": "time"} | own.get(self.option, {})

    def parameter(self):
        """The full name of the parameter that tells the states apart."""
        columns, _, parameter = FAMILIES[self.family]
        return f"{','.join(np.ravel(columns))}.{parameter}"

    def single(self):
        """The model, or that of each cluster."""
        arguments = {"n_components": 3, "random_state": 0, "n_init": 1, "n_iter": 4, "n_jobs": 1}
        arguments |= CHAINS[self.chain]
        (columns, family, _), states = FAMILIES[self.family], arguments["n_components"]
        formula = {"regression": "x", "lag": "lag(x, 1)", "random": "shared(random(id))"}.get(self.option)
        emissions = {columns: type(family)(**family.get_params() | {"covariates": formula})}
        fixed = {}
        if self.chain == "rates-exact":
            emissions["dead"] = rh.Categorical(
                probabilities=np.eye(2)[[0, 1] if self.option == "tied" else [0, 0, 1]]
            )
            fixed["dead.probabilities"] = True
        if self.option == "held":
            first = {"joint": [0, 1], "symbols": [0.9, None, None], "angle": -2, "binomial": 0.15}
            value = first.get(self.family, {"gamma": 1, "poisson": 3}.get(self.family, 0))
            fixed[self.parameter()] = [value, *[np.full(np.shape(value), None).tolist()] * (states - 1)]
        if self.option == "shared":
            emissions["x"] = rh.Gaussian()
            arguments["shared"] = ["x.mean"]
        if self.option == "priors":
            arguments |= {"startprob_prior": 2, "transmat_prior": 1 if "transitions" in arguments else 2}
        if self.option == "tied":
            arguments["emission_of"] = [0, 0, 1, 2][:states]
        if self.option == "order_by":
            arguments["order_by"] = self.parameter()
        return rh.HMM(emissions=emissions, fixed=fixed or None, **arguments)

    def model(self):
        mixture = CLUSTERS[self.clusters]
        return self.single() if mixture is None else rh.Mixture(self.single(), 2, **mixture)


def every_cell():
    return map(Cell._make, itertools.product(CHAINS, FAMILIES, OPTIONS, CLUSTERS))


def covering(is_allowed, sets):
    """Allowed cells among which each of these sets of axes takes all the values that it can."""
    cells = [*filter(is_allowed, every_cell())]
    cells = [cells[place] for place in np.random.default_rng(0).permutation(len(cells))]
    readers = [*enumerate(attrgetter(*axes) for axes in sets)]
    shown = {cell: {(place, read(cell)) for place, read in readers} for cell in cells}
    chosen, seen = [], set()
    for gain in range(len(sets), 0, -1):
        for cell in cells:
            if len(shown[cell] - seen) >= gain:
                chosen.append(cell)
                seen |= shown[cell]
    return sorted(chosen)
