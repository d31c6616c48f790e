"""Bad data, parameters and settings are refused with a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

import oracle as o
import rapidhmm as rh
from cases import CASES
from rapidhmm import hmm

each = pytest.mark.parametrize
METHODS = ["fit", "score", "predict", "predict_proba", "filter", "score_sequences", "sample_paths", "bic"]


@each(
    "lengths", [[4, 4], [5, 0, 5], [7, -2, 5], [4.5, 5.5], [], [[5, 5]], ["5", "5"], [2**63 - 1] * 2 + [12]]
)
def test_lengths_must_split_the_rows(lengths):
    case = CASES["poisson"]
    for method in METHODS:
        with o.refused("lengths"):
            getattr(case.built(), method)(case.simulate(10)[0], lengths)


@each("value", [np.inf, -np.inf, -2, 2.5, 1e200])
def test_a_value_outside_the_support_is_named_with_its_place(case, value):
    if "means" in case.truth and abs(value) < 10:
        value *= 1e160
    X = case.simulate(50)[0].astype(float)
    X[37, -1] = value
    for method in METHODS:
        with o.refused(rf'row 37, column "?{X.shape[1] - 1}"?: -?(inf|2|1e200)|row 37: the counts sum'):
            getattr(case.built(), method)(X)


def test_the_wrong_number_of_columns_is_refused(case):
    X = np.tile(case.simulate(20)[0], 2)
    for method in METHODS:
        with o.refused("column"):
            getattr(case.built(), method)(X)


@each(
    "X, cause",
    [
        (np.empty((0, 2)), "empty"),
        (np.empty((3, 0)), "empty"),
        ([], "empty"),
        ({"a": [], "b": []}, "empty"),
        (pd.DataFrame({"a": [], "b": []}), "empty"),
        (np.ones((2, 2, 2, 2)), "dimensions"),
        (np.ones((4, 2), complex), "real number|holds numbers"),
        ([[1.0, 2.0], [3.0]], "differ in length"),
        ([[1.0, 2.0], [3.0, "4,5"]], 'row 1, column "1": "4,5" is not a number'),
    ],
)
def test_what_is_not_a_table_of_numbers_is_refused(X, cause):
    for method in METHODS:
        with o.refused(cause):
            getattr(CASES["gaussian-diag"].built(), method)(X)


def test_symbols_must_be_in_range():
    with o.refused("row 1, column 0: 4 is not a symbol from 0 to 3"):
        CASES["categorical"].built().score(np.array([0, 4]))
    with o.refused("too large"):
        hmm.CategoricalHMM(2).fit([0, 10**12])


def test_counts_must_add_up_to_n_trials():
    with o.refused("row 1: the counts sum to 3, but n_trials is 2"):
        hmm.MultinomialHMM(2, n_trials=2).fit([[1, 1], [3, 0]])


@each("fault", ["nan", "shape", "negative", "text"])
def test_a_bad_parameter_is_named(case, fault):
    X, _ = case.simulate(10)
    for name in case.truth.keys() - {"family"} - ({"means"} if fault == "negative" else set()):
        model = case.built()
        good = getattr(model, name + "_")
        bad = {"nan": good * np.nan, "shape": np.concatenate([good, good]), "negative": -good, "text": "abc"}[
            fault
        ]
        if name == "covars" and case.kind == "tied" and fault == "shape":
            bad = np.eye(3)
        for method in "score", "fit":
            with o.refused(name + "_|could not convert"):
                setattr(model, name + "_", bad)
                getattr(model, method)(X)


def test_probabilities_must_sum_to_one():
    for name in "startprob", "transmat", "emissionprob":
        with o.refused(f"{name}_ must sum to 1"):
            o.build(CASES["categorical"].truth | {name: CASES["categorical"].truth[name] / 2}).score([0])


@each("kind", ["spherical", "diag", "tied"])
def test_full_matrices_must_be_of_the_covariance_type(kind):
    with o.refused(f"covars_ must be {kind}"):
        hmm.GaussianHMM(2, kind).covars_ = CASES["gaussian-full"].truth["covars"]


@each(
    "name, value",
    [
        ("n_components", 2.5),
        ("n_components", -1),
        ("n_iter", -1),
        ("n_init", 0),
        ("n_jobs", 0),
        ("tol", np.nan),
        ("start", "steady"),
        ("implementation", "exact"),
        ("covariance_type", "diagonal"),
        ("min_covar", -1),
        ("random_state", "seed"),
        ("random_state", -1),
        ("transmat_prior", [1, 2, 3]),
        ("startprob_prior", np.inf),
        ("means_weight", -1),
        ("transition_mask", np.ones((3, 3))),
        ("transition_mask", [[1, 1], [0, 0]]),
        ("fixed", ["variance"]),
        ("fixed", ["means"]),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with o.refused(name):
        hmm.GaussianHMM(2).set_params(**{name: value}).fit(np.arange(20.0))


def test_other_bad_arguments_are_named():
    model, X = CASES["poisson"].built(), np.ones((4, 2))
    with o.refused("algorithm"):
        model.decode(X, algorithm="best")
    with o.refused("row 2, labels: 2 is not a state"):
        model.fit(X, labels=[0, 1, 2, -1])
    with o.refused("labels must have a value for each of the 4 rows"):
        model.fit(X, labels=[0, 1])
    with o.refused("first state"):
        model.sample(3, currstate=2)
    with o.refused("transition_mask forbids"):
        model.set_params(transition_mask=np.eye(2)).score(X)
    with pytest.raises((ValueError, MemoryError)):
        CASES["poisson"].built().sample_paths(X, n=2**60)


def test_a_model_without_parameters_says_which_is_missing(case):
    model = case.built()
    del model.startprob_
    with o.refused("startprob_ is not set"):
        model.score(case.simulate(5)[0])
    for unfitted in case.fresh(), rh.HMM(2):
        with o.refused("call fit first"):
            unfitted.predict(case.simulate(5)[0])
