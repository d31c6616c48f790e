"""The estimators whose pickles are kept, their data, and the questions that they must go on answering alike.

`python -m pickles.examples FOLDER`, run in tests/, writes a new folder of pickles with the installed release.
A folder that has been written never changes.
"""

import copy
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import rapidhmm as rh
from rapidhmm import hmm, vhmm
from rapidhmm.base import BaseHMM, ConvergenceMonitor

FRAME = pd.read_csv(Path(__file__).with_name("rows.csv"), parse_dates=["date"])
PAIR, COUNTS, CODES = (FRAME[list(names)].to_numpy() for names in ("xy", "abc", "k"))
CHAIN, ONWARD = [[0.9, 0.1], [0.2, 0.8]], [[1, 1], [0, 1]]


class Exponential(BaseHMM):
    def _init(self, X, lengths=None):
        super()._init(X, lengths)
        self.rates_ = 1 / np.quantile(X, [0.2, 0.8])

    def _compute_log_likelihood(self, X):
        return np.log(self.rates_) - X * self.rates_

    def _get_n_fit_scalars_per_param(self):
        return {"s": 1, "t": 2}


class UnitVariance(hmm.GaussianHMM):
    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.covars_ = np.ones((2, 2))


def columns(*names):
    return FRAME[list(names)]


def assigned(model, **attributes):
    for name, value in attributes.items():
        setattr(model, name, value)
    return model


def general(emissions=None, **options):
    return rh.HMM(2, emissions, random_state=0, **options)


def built_in(kind, **options):
    return kind(2, random_state=0, **options)


EVERY_FAMILY = {
    "x": rh.StudentT(),
    "y": rh.GaussianMixture(),
    "size": rh.Gamma(),
    "wait": rh.LogNormal(),
    "share": rh.Beta(),
    "angle": rh.VonMises(),
    "flag": rh.Bernoulli(),
    "word": rh.Categorical(prior=2),
    "n": rh.NegativeBinomial(),
    "k": rh.Poisson(),
    ("a", "b", "c"): rh.Multinomial(),
}
REGRESSION = {"x": rh.Gaussian(lags=1, covariates=["wind"])}

#: Each estimator before it has parameters, its data, and the keywords of its fit.
FITS = {
    "general": (lambda: general(), PAIR, {}),
    "general-families": (lambda: general(EVERY_FAMILY), FRAME, {"groups": "id"}),
    "general-symbols": (lambda: general(), columns("id", "x", "word"), {"groups": "id"}),
    "general-labels": (lambda: general(), columns("x", "known"), {"labels": "known"}),
    "general-newest-first": (lambda: general(), columns("date", "x")[::-1], {}),
    "general-mask": (lambda: general(rh.Poisson(), transition_mask=ONWARD), COUNTS, {}),
    "general-sparse": (lambda: general(transmat=sparse.csr_array([[0.5, 0.5], [1, 0]])), PAIR, {}),
    "general-stationary": (lambda: general(rh.Gaussian("tied"), start="stationary"), PAIR, {}),
    "general-covariates": (lambda: general(REGRESSION, transition_covariates=["wind"]), FRAME, {}),
    "general-fixed": (lambda: general(transmat=CHAIN, fixed=["transmat"]), columns("x"), {}),
    "gaussian": (lambda: built_in(hmm.GaussianHMM), columns("id", "x", "y"), {"groups": "id"}),
    "gaussian-full": (lambda: built_in(hmm.GaussianHMM, covariance_type="full"), PAIR, {}),
    "gaussian-tied": (
        lambda: built_in(hmm.GaussianHMM, covariance_type="tied", start="stationary"),
        PAIR,
        {},
    ),
    "gaussian-spherical": (lambda: built_in(hmm.GaussianHMM, covariance_type="spherical"), PAIR, {}),
    "gaussian-covariates": (
        lambda: built_in(hmm.GaussianHMM, transition_covariates=["wind"]),
        columns("x", "wind"),
        {},
    ),
    "mixture": (lambda: built_in(hmm.GMMHMM, n_mix=2), PAIR, {}),
    "poisson": (lambda: built_in(hmm.PoissonHMM, transition_mask=ONWARD, lambdas_prior=1), COUNTS, {}),
    "categorical": (lambda: built_in(hmm.CategoricalHMM, n_features=5), CODES, {}),
    "categorical-symbols": (
        lambda: built_in(hmm.CategoricalHMM),
        columns("word", "known"),
        {"labels": "known"},
    ),
    "multinomial": (lambda: built_in(hmm.MultinomialHMM), COUNTS, {}),
    "variational-gaussian": (lambda: built_in(vhmm.VariationalGaussianHMM), PAIR, {}),
    "variational-categorical": (lambda: built_in(vhmm.VariationalCategoricalHMM), CODES, {}),
    "own-emissions": (lambda: built_in(Exponential), columns("wait"), {}),
    "own-m-step": (lambda: built_in(UnitVariance), PAIR, {}),
    "own-monitor": (
        lambda: assigned(built_in(hmm.PoissonHMM), monitor_=ConvergenceMonitor(0.01, 5, False)),
        COUNTS,
        {},
    ),
}
#: Estimators that got their parameters in another way, and their data.
OTHERS = {
    "general-by-hand": (
        lambda: general({"size": rh.Gamma(mean=[1, 5], shape=2)}, startprob=[0.5, 0.5], transmat=CHAIN),
        FRAME,
    ),
    "gaussian-by-hand": (
        lambda: assigned(
            built_in(hmm.GaussianHMM),
            startprob_=[0.5, 0.5],
            transmat_=CHAIN,
            means_=[[0, 0], [4, -3]],
            covars_=np.ones((2, 2)),
        ),
        PAIR,
    ),
    "general-batches": (lambda: general().partial_fit(PAIR[:60]).partial_fit(PAIR[60:]), PAIR),
    "poisson-batches": (lambda: built_in(hmm.PoissonHMM).fit(COUNTS[:60]).partial_fit(COUNTS[60:]), COUNTS),
}


def answers(model, X):
    """What an estimator that has parameters says of these data."""
    found = {
        "score": model.score(X),
        "aic": model.aic(X),
        "states": model.predict(X),
        "probabilities": model.predict_proba(X)[::20],
        "startprob": model.startprob_,
        "transmat": sparse.csr_array(model.transmat_).toarray(),
        "steps": model.monitor_.iter,
    }
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def after_a_batch(model, X):
    """The score once a short batch is taken in, which tells whether the earlier rows are remembered."""
    return copy.deepcopy(model).partial_fit(X[:10]).score(X)


def write(folder):
    """Each file holds one estimator, or the same one before and after its fit."""
    recorded = {}
    for name, (make, X, keywords) in FITS.items():
        fitted = make().fit(X, **keywords)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((make(), fitted)))
        recorded[name] = answers(fitted, X) | {"log_likelihood": fitted.log_likelihood_}
    for name, (make, X) in OTHERS.items():
        model = make()
        recorded[name] = answers(model, X)
        if name.endswith("batches"):
            recorded[name]["after_a_batch"] = after_a_batch(model, X)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
    (folder / "selection.pickle").write_bytes(pickle.dumps(rh.select(general(), PAIR, n_components=[1, 2])))
    lines = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in recorded.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    # The pickles must name this module's classes as the tests import them, and not as `__main__`.
    from pickles import examples

    examples.write(Path(sys.argv[1]))
