"""Subclasses that work through hmmlearn's hooks."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.special import digamma
from scipy.stats import poisson
from sklearn.base import clone

import oracle as o
from cases import CASES
from rapidhmm import hmm, vhmm
from rapidhmm.base import BaseHMM, VariationalBaseHMM

COUNTS = CASES["poisson"]


class OwnPoisson(BaseHMM):
    def _init(self, X, lengths=None):
        super()._init(X, lengths)
        if self._needs_init("l", "lambdas_"):
            self.lambdas_ = np.random.RandomState(self.random_state).permutation(X)[: self.n_components] + 1.0

    def _get_n_fit_scalars_per_param(self):
        states = self.n_components
        return {"s": states - 1, "t": states * (states - 1), "l": states * self.n_features}

    def _compute_log_likelihood(self, X):
        return poisson.logpmf(X[:, None], self.lambdas_).sum(2)

    def _initialize_sufficient_statistics(self):
        return super()._initialize_sufficient_statistics() | {"post": 0, "obs": 0}

    def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, fwdlattice, bwdlattice):
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, fwdlattice, bwdlattice)
        stats["post"] += posteriors.sum(0)
        stats["obs"] += posteriors.T @ X

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.lambdas_[:] = stats["obs"] / stats["post"][:, None]

    def _generate_sample_from_state(self, state, random_state):
        return random_state.poisson(self.lambdas_[state])


def holding(model, source):
    for name in source.truth.keys() - {"family"}:
        setattr(model, name + "_", getattr(source.built(source.blurred()), name + "_"))
    return model


def test_own_emissions_infer_and_fit_as_the_built_in_ones_do():
    (X, z), lengths = COUNTS.simulate(120), [50, 1, 69]
    own = holding(OwnPoisson(2, init_params="", n_iter=3, tol=-np.inf, transmat_prior=2), COUNTS)
    built_in, start = COUNTS.built(COUNTS.blurred(), n_iter=3, transmat_prior=2), own.lambdas_
    o.assert_inference(own, COUNTS.blurred(), X, lengths)
    for labels in None, np.where(np.arange(120) % 7, -1, 1 - z):
        own.fit(X, lengths, labels=labels), built_in.fit(X, lengths, labels=labels)
        assert_allclose(own.lambdas_, built_in.lambdas_)
        assert_allclose(own.transmat_, built_in.transmat_)
        assert own.log_likelihood_ == approx(built_in.log_likelihood_)
    assert_array_equal(start, COUNTS.blurred()["lambdas"])
    assert pickle.loads(pickle.dumps(own)).bic(X) == approx(built_in.bic(X))


def test_own_emissions_get_several_starts_and_every_form_of_data():
    X, _ = COUNTS.simulate(200)
    table = {"a": X[:, 0], "id": np.arange(200) % 2, "b": X[:, 1]}
    model = clone(OwnPoisson(2, random_state=0, start="stationary")).fit(table, groups="id")
    best = COUNTS.fresh(start="stationary").fit(table, groups="id")
    assert model.score(table) == approx(best.log_likelihood_, abs=0.01) and model.monitor_.converged
    assert model.random_state == 0
    drawn, states = model.sample(2000)
    assert_allclose(drawn[states == 0].mean(0), model.lambdas_[0], rtol=0.1)


def test_a_likelihood_hook_suffices_and_sees_one_sequence_at_a_time():
    class Table(BaseHMM):
        def _compute_likelihood(self, X):
            seen.append(len(X))
            return X

    model, seen = Table(2), []
    model.startprob_, model.transmat_ = [1, 0], [[0.5, 0.5], [0, 1]]
    assert model.score([[0.5, 0.1], [0.0, 0.4], [0.2, 0.3]], [2, 1]) == approx(np.log(0.1 * 0.2))
    assert seen == [2, 1]
    with o.refused(r"must have shape \(1, 2\)"):
        model.score([[0.5, 0.1, 0.1]])
    with o.refused('row 1, column "log-likelihood of state 0"'):
        model.score([[0.5, 0.1], [np.nan, 0.1]])


def test_a_subclass_that_only_calls_super_fits_as_its_parent_does(case):
    class Same(type(case.fresh())):
        def _compute_log_likelihood(self, X):
            return super()._compute_log_likelihood(X)

        def _generate_sample_from_state(self, state, random_state):
            return super()._generate_sample_from_state(state, random_state)

    X = case.simulate(200)[0].astype(float)
    X[5] = np.nan
    parent = case.built(case.blurred(), n_iter=2, tol=-np.inf)
    child = holding(Same(**parent.get_params()), case).fit(X, [80, 120])
    parent.fit(X, [80, 120])
    for name in case.truth.keys() - {"family"}:
        assert_allclose(getattr(child, name + "_"), getattr(parent, name + "_"), atol=1e-9)
    assert child.aic(X) == approx(parent.aic(X))
    assert child.sample(5)[0].dtype == parent.sample(5)[0].dtype
    unguided = Same(**case.fresh(n_init=3).get_params()).fit(X)
    assert unguided.log_likelihood_ > case.built().score(X) - 2


@pytest.mark.parametrize("name", [name for name in CASES if "mixture" not in name])
def test_changes_to_the_statistics_reach_the_m_step(name):
    case = CASES[name]

    class Twice(type(case.fresh())):
        """Counts the sequence of 30 rows twice."""

        def _accumulate_sufficient_statistics(self, stats, X, *tables):
            before = {key: np.copy(stats[key]) for key in stats if not key.startswith("_")}
            super()._accumulate_sufficient_statistics(stats, X, *tables)
            for key in before if len(X) == 30 else ():
                stats[key] = 2 * stats[key] - before[key]

    X, _ = case.simulate(100)
    parent = case.built(case.blurred(), n_iter=1)
    child = holding(Twice(**parent.get_params()), case).fit(X, [70, 30])
    parent.fit(np.vstack([X, X[70:]]), [70, 30, 30])
    for parameter in case.truth.keys() - {"family"}:
        assert_allclose(getattr(child, parameter + "_"), getattr(parent, parameter + "_"), atol=1e-9)


def test_a_constraint_after_the_m_step_holds():
    class UnitVariance(hmm.GaussianHMM):
        def _do_mstep(self, stats):
            super()._do_mstep(stats)
            self.covars_ = np.ones((self.n_components, self.n_features))

    X, z = CASES["gaussian-diag"].simulate(200)
    model = UnitVariance(2, random_state=0).fit(X)
    assert_array_equal(model.covars_, [np.eye(2)] * 2)
    o.assert_segments(model, X, z)


def test_a_hook_on_one_object_is_used():
    (X, _), model = COUNTS.simulate(10), COUNTS.built()
    model._compute_log_likelihood = lambda X: np.full((len(X), 2), -1.0)
    assert model.score(X) == approx(-10)


@pytest.mark.parametrize("implementation", ["log", "scaling"])
def test_hooks_can_read_the_forward_and_backward_tables(implementation):
    class Reader(hmm.PoissonHMM):
        def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, forward, backward):
            if implementation == "log":
                lattice, forward, backward = np.exp(lattice), np.exp(forward), np.exp(backward)
            joint = forward[:-1, :, None] * self.transmat_ * (lattice * backward)[1:, None]
            found.append(joint.sum(0) / (forward[-1].sum() if implementation == "log" else 1))
            super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *tables)

    X, found, tables = COUNTS.simulate(12)[0], [], [None, None]
    holding(Reader(2, init_params="", n_iter=1, params="", implementation=implementation), COUNTS).fit(X)
    assert_allclose(found[0], o.smooth(COUNTS.blurred(), X)[3])


def test_a_hook_that_raises_leaves_the_estimator_as_it_was():
    class Fails(OwnPoisson):
        def _do_mstep(self, stats):
            super()._do_mstep(stats)
            raise KeyboardInterrupt

    model = holding(Fails(2, init_params=""), COUNTS)
    before = pickle.dumps(vars(model))
    with pytest.raises(KeyboardInterrupt):
        model.fit(COUNTS.simulate(20)[0])
    assert pickle.dumps(vars(model)) == before


class VariationalDice(VariationalBaseHMM):
    def _compute_log_likelihood(self, X):
        return np.log(self.counts_ / self.counts_.sum(1, keepdims=True)).T[X[:, 0]]

    def _compute_subnorm_log_likelihood(self, X):
        return (digamma(self.counts_) - digamma(self.counts_.sum(1, keepdims=True))).T[X[:, 0]]

    def _initialize_sufficient_statistics(self):
        return super()._initialize_sufficient_statistics() | {"obs": np.zeros_like(self.counts_)}

    def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, fwdlattice, bwdlattice):
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, fwdlattice, bwdlattice)
        np.add.at(stats["obs"].T, X[:, 0], posteriors)

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.counts_ = 1 / 3 + stats["obs"]


def test_a_variational_subclass_takes_the_steps_of_the_built_in_model():
    X, counts = np.random.default_rng(0).integers(0, 3, (90, 1)), np.array([[9.0, 3, 1], [2, 4, 8]])
    own, built_in = (
        kind(2, n_iter=4, tol=-np.inf, init_params="")
        for kind in (VariationalDice, vhmm.VariationalCategoricalHMM)
    )
    own.counts_, built_in.emissionprob_posterior_ = counts, counts
    for model in own, built_in:
        model.startprob_posterior_, model.transmat_posterior_ = np.ones(2), np.array([[9.0, 2], [3, 7]])
        model.fit(X, [50, 40])
    assert_allclose(own.transmat_posterior_, built_in.transmat_posterior_, rtol=1e-10)
    assert_allclose(own.counts_, built_in.emissionprob_posterior_, rtol=1e-10)
    assert own.score(X) == approx(built_in.score(X), rel=1e-10)
