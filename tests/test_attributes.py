"""An estimator keeps its native model between calls, and yet sees every change to its attributes."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import sparse

import oracle as o
import rapidhmm as rh
from cases import CASES, CHAIN

X = np.random.default_rng(0).normal(np.tile(np.repeat([0.0, 4.0], 20), 4))
FRAME = pd.DataFrame({"x": X, "wind": np.random.default_rng(1).normal(size=len(X))})
OTHER_CHAIN = [[0.6, 0.4], [0.3, 0.7]]


def by_hand(mean=(0, 4), transmat=CHAIN, family=rh.Gaussian, **options):
    values = {"covariance": 1} if family is rh.Gaussian else {"scale": 1, "df": 3}
    return rh.HMM(2, {"x": family(mean=mean, **values)}, startprob=[0.5, 0.5], transmat=transmat, **options)


def test_the_native_model_is_kept_until_something_changes(case):
    for model in by_hand(), case.built():
        held = model._current()
        model.set_params(random_state=3, algorithm="map")
        assert model._current() is held
        model.startprob_ = [0.4, 0.6]
        assert model._current() is not held


@pytest.mark.parametrize(
    "form",
    [copy.deepcopy, np.array, np.asfortranarray, np.matrix, sparse.csr_array, sparse.lil_array, pd.DataFrame],
    ids=["lists", "array", "fortran", "matrix", "csr", "lil", "frame"],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_change_in_place_is_seen_in_any_form_of_matrix(form):
    model = by_hand()
    model.transmat_ = matrix = form(CHAIN)
    before = model.score(X)
    for (origin, target), value in np.ndenumerate(OTHER_CHAIN):
        if isinstance(matrix, list):
            matrix[origin][target] = value
        else:
            getattr(matrix, "iloc", matrix)[origin, target] = value
    assert before != model.score(X) == approx(by_hand(transmat=OTHER_CHAIN).score(X))


def test_changes_to_a_family_are_seen():
    model = by_hand(np.array([0.0, 4.0]))
    model.score(X)
    model.emissions_["x"].mean[1] = 3
    assert model.score(X) == by_hand([0, 3]).score(X)
    model.emissions_["x"].mean = [1, 3]
    assert model.score(X) == by_hand([1, 3]).score(X)
    model.emissions_["x"] = rh.StudentT(mean=[0, 4], scale=1, df=3)
    assert model.score(X) == by_hand(family=rh.StudentT).score(X)


def test_a_copy_and_its_original_each_follow_their_own_attributes():
    model = by_hand()
    before, twin = model.score(X), copy.copy(model)
    twin.transmat_ = OTHER_CHAIN
    assert twin.score(X) == by_hand(transmat=OTHER_CHAIN).score(X) and model.score(X) == before


def test_a_parameter_that_a_subclass_computes_is_read_in_every_call():
    class Symmetric(rh.hmm.PoissonHMM):
        @property
        def transmat_(self):
            return o.sticky(2, self.stay[0])

    model, counts = Symmetric(2), np.array([1, 0, 8, 9, 1])
    model.startprob_, model.lambdas_, model.stay = [0.5, 0.5], [[1], [9]], [0.9]
    for stay in 0.9, 0.6:
        model.stay[0] = stay
        truth = o.model("PoissonHMM", o.sticky(2, stay), [0.5, 0.5], lambdas=[[1], [9]])
        assert model.score(counts) == approx(o.loglik(truth, counts[:, None]))


def test_what_a_fit_could_not_estimate_stays_uncounted_through_assignments_and_copies():
    model = rh.HMM(2, rh.Gamma(), random_state=0).fit(np.exp(X))
    model.transmat_ = OTHER_CHAIN
    for twin in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert twin.n_parameters_ == 1 + 2 + 4
    model.emissions_[0].zero_mass = np.array([0.1, 0.2])
    assert model.n_parameters_ == 1 + 2 + 6


@pytest.mark.parametrize("kind", [rh.HMM, rh.hmm.GaussianHMM])
def test_a_stationary_start_follows_the_transitions_and_cannot_be_set(kind):
    model = kind(2, start="stationary", random_state=0).fit(X)
    model.transmat_ = [[0.9, 0.1], [0.3, 0.7]]
    assert_allclose(model.startprob_, [0.75, 0.25])
    with o.refused("startprob_ would have no effect"):
        model.startprob_ = [1, 0]
    with o.refused("read-only"):
        model.startprob_[0] = 1


@pytest.mark.parametrize("kind", [rh.HMM, rh.hmm.GaussianHMM])
def test_transitions_are_set_in_the_form_that_the_model_uses(kind):
    model = kind(2, transition_covariates=["wind"], random_state=0).fit(FRAME)
    with o.refused("transmat_ would have no effect.*set transition_coefficients_"):
        model.transmat_ = CHAIN
    with o.refused("read-only"):
        model.transmat_[0] = 0.5
    with o.refused("transition_coefficients_ would have no effect"):
        kind(2).transition_coefficients_ = model.transition_coefficients_


def test_a_start_that_is_both_given_and_stationary_is_refused():
    for method in "fit", "score":
        with o.refused("startprob would have no effect"):
            getattr(by_hand(start="stationary"), method)(X)


def test_converting_lists_and_views_raises_no_warning():
    case = CASES["gaussian-diag"]
    model, rows = case.built(), case.simulate(40)[0][::2]
    model.startprob_ = case.truth["startprob"].tolist()
    with warnings.catch_warnings(action="error"):
        assert model.score(rows, [12, 8]) == approx(o.loglik(case.truth, rows, [12, 8]))


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="'group'; the data take groups"):
        by_hand().score(X, group="id")


def test_a_change_to_a_large_table_is_seen_by_the_calls_that_use_it():
    def tagger(table):
        model = rh.hmm.CategoricalHMM(2)
        model.startprob_, model.transmat_, model.emissionprob_ = [0.5, 0.5], CHAIN, table
        return model

    table = np.random.default_rng(0).dirichlet(np.ones(5000), 2)
    model, words = tagger(table), np.array([[7], [4999], [7], [30]])
    for first, second in [(7, 100), (101, 4999), (200, 201)]:
        model.score(words)
        table[1, [first, second]] = 0, table[1, first] + table[1, second]
        assert model.score(words) == tagger(table.copy()).score(words)
        assert model.aic(words) == tagger(table.copy()).aic(words)
    table[0, [300, 301]] = table[0, [301, 300]]
    assert model.score([[300]]) == tagger(table.copy()).score([[300]])
