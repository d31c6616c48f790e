"""The variational estimators."""

import pickle

import numpy as np
import pytest
from hmmlearn import vhmm as peer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from rapidhmm import vhmm
from rapidhmm.base import ConvergenceMonitor

KINDS = ["spherical", "diag", "tied", "full"]
STATES = np.repeat([0, 1, 0, 2, 1, 2, 0], 40)
X = np.random.default_rng(0).normal(np.array([[0, 0], [5, 1], [1, 6]])[STATES])
SYMBOLS = np.random.default_rng(0).binomial(1, 0.5, len(STATES))[:, None] + 2 * STATES[:, None]


@pytest.mark.parametrize("kind", KINDS)
def test_steps_match_hmmlearn_from_the_same_beliefs(kind):
    start = vhmm.VariationalGaussianHMM(4, kind, n_iter=1, n_init=1, random_state=0).fit(X)
    ours, theirs = (
        module.VariationalGaussianHMM(4, kind, n_iter=5, tol=-np.inf, init_params="")
        for module in (vhmm, peer)
    )
    names = [f"{name}_{role}_" for name in start._hyperparameters for role in ("prior", "posterior")]
    for model in (ours, theirs):
        for name in names:
            setattr(model, name, getattr(start, name))
        model.fit(X, [100, 180])
    for name in [*names, "startprob_", "transmat_", "means_", "covars_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-12, err_msg=name)
    constant = X.size / 2 * np.log(2 * np.pi)
    assert_allclose(np.array(ours.monitor_.history) + constant, theirs.monitor_.history, rtol=1e-9)


def test_steps_on_symbols_match_hmmlearn_from_the_same_beliefs():
    start = vhmm.VariationalCategoricalHMM(4, n_iter=1, n_init=1, random_state=0).fit(SYMBOLS)
    ours, theirs = (
        module.VariationalCategoricalHMM(4, n_iter=5, tol=-np.inf, init_params="") for module in (vhmm, peer)
    )
    for model in (ours, theirs):
        vars(model).update({name: value for name, value in vars(start).items() if name.endswith("ior_")})
        model.fit(SYMBOLS)
    assert_allclose(ours.emissionprob_posterior_, theirs.emissionprob_posterior_, rtol=1e-8)
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_the_default_fit_uses_only_the_states_that_it_needs(kind, unit):
    model = vhmm.VariationalGaussianHMM(5, kind, random_state=0).fit(X * unit)
    assert model.monitor_.converged and (model.beta_posterior_ > 10).sum() == 3
    assert model.log_likelihood_ == pytest.approx(model.score(X * unit))


def test_parameters_left_out_of_params_keep_their_posteriors():
    model = vhmm.VariationalCategoricalHMM(3, transmat_prior=2, random_state=0).fit(SYMBOLS)
    moves, emitted = model.transmat_posterior_, model.emissionprob_posterior_
    model.set_params(params="se", init_params="").fit(SYMBOLS[:140])
    assert_array_equal(model.transmat_posterior_, moves)
    assert (model.transmat_prior_ == 2).all() and model.emissionprob_posterior_.sum() == pytest.approx(143)
    assert emitted.sum() == pytest.approx(283)


def test_a_mask_rules_moves_out():
    mask = np.triu(np.ones((3, 3), bool))
    model = vhmm.VariationalGaussianHMM(3, transition_mask=mask, random_state=0).fit(X[np.argsort(STATES)])
    assert (model.transmat_posterior_[~mask] == 0).all()
    assert_array_equal(model.predict(X[np.argsort(STATES)]), np.sort(STATES))


def test_estimators_clone_pickle_and_follow_a_monitor():
    model = vhmm.VariationalGaussianHMM(3, random_state=1).fit(X)
    assert_array_equal(clone(model).fit(X).scale_posterior_, model.scale_posterior_)
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)
    model.monitor_ = ConvergenceMonitor(-np.inf, 4, False)
    assert model.fit(X).monitor_.iter == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dof_prior": 0.5}, "dof_prior"),
        ({"beta_prior": [1, 1]}, "beta_prior"),
        ({"scale_prior": 1}, "scale_prior"),
    ],
)
def test_a_bad_prior_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        vhmm.VariationalGaussianHMM(3, **options).fit(X)
