"""What a fit with default settings must get right, through the estimators."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats
from scipy.special import xlogy

import oracle as o
import rapidhmm as rh
from cases import CASES
from rapidhmm import hmm

STATES = np.tile(np.repeat([0, 1], 15), 8)
LEVELS = np.random.default_rng(0).normal(12 * STATES)
ROWS = np.arange(len(STATES))


def baskets(trials, seed=0):
    return np.random.default_rng(seed).multinomial(
        trials, np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])[STATES]
    )


class Rounded(hmm.GaussianHMM):
    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.means_ = self.means_.round()


@pytest.mark.parametrize("kind", [rh.HMM, hmm.GaussianHMM, Rounded])
def test_a_new_sequence_may_start_in_a_state_that_no_training_sequence_did(kind):
    model = kind(2, random_state=0).fit(LEVELS)
    assert model.filter([12.0])[0, model.predict(LEVELS)[-1]] > 0.999


def test_search_tells_whether_the_fit_is_degenerate():
    assert not rh.HMM(2, random_state=0).fit(LEVELS).search_.is_degenerate
    stray = np.where(ROWS == 80, 600, LEVELS)
    assert rh.HMM(2, rh.Gaussian(mean=[6, 600], covariance=30)).fit(stray).search_.is_degenerate


@pytest.mark.parametrize("make", [lambda: rh.HMM(2, rh.Categorical()), lambda: hmm.CategoricalHMM(2)])
def test_unused_codes_stay_uncounted_wherever_the_estimator_goes(make, tmp_path):
    codes = np.array([1, 2, 99])[np.random.default_rng(0).binomial(2, 0.2 + 0.6 * STATES)]
    model = make().set_params(random_state=0).fit(codes)
    model.save(tmp_path / "model.json")
    for twin in model, pickle.loads(pickle.dumps(model)), rh.load(tmp_path / "model.json"):
        twin.transmat_ = o.sticky(2, 0.8)
        assert twin.n_parameters_ == 1 + 2 + 4


def test_parameters_left_out_of_params_are_not_counted():
    case = CASES["poisson"]
    assert case.built(params="l").fit(case.simulate(50)[0]).n_parameters_ == 4


def test_bic_leaves_out_rows_with_nothing_observed():
    gappy = np.where(ROWS % 4, LEVELS, np.nan)
    model = rh.HMM(2, random_state=0).fit(gappy)
    assert model.bic(gappy) == approx(7 * np.log(180) - 2 * model.log_likelihood_)


def test_select_tells_held_out_sequences_apart_as_it_does_the_training_ones():
    frame = pd.DataFrame({"site": ROWS % 2, "plot": ROWS // 120, "y": LEVELS})
    options = {"n_components": [2], "criterion": "held-out"}
    named = rh.select(rh.HMM(random_state=0), frame, groups=["site", "plot"], held_out=frame, **options)
    keys = ROWS % 2 + 2 * (ROWS // 120)
    given = rh.select(
        rh.HMM(random_state=0), LEVELS, groups=keys, held_out=LEVELS, held_out_groups=keys, **options
    )
    for choice in named, given:
        assert choice.table[0]["held_out"] == approx(named.best.log_likelihood_)


def test_a_second_multinomial_fit_owes_nothing_to_the_first():
    for seed in range(4):
        fresh = hmm.MultinomialHMM(2, random_state=seed).fit(baskets(20))
        reused = hmm.MultinomialHMM(2, random_state=seed).fit(baskets(5, 1)).fit(baskets(20))
        o.assert_parameters(reused, o.read(fresh), rtol=0)


@pytest.mark.parametrize("make", [lambda: rh.HMM(2, rh.Multinomial()), lambda: hmm.MultinomialHMM(2)])
def test_a_multinomial_draws_as_many_trials_as_its_last_fit_saw(make, tmp_path):
    model = make().fit(baskets(5)).fit(baskets(20))
    model.save(tmp_path / "model.json")
    for twin in model, rh.load(tmp_path / "model.json"):
        assert_array_equal(twin.sample(5, 0)[0].sum(1), 20)
        assert_allclose(twin.forecast(baskets(20), 2).mean.sum(1), 20)


def test_one_column_of_symbols_is_sent_to_the_categorical_estimator():
    with o.refused("use CategoricalHMM"):
        hmm.MultinomialHMM(2).fit(STATES[:, None])


def test_a_monitor_takes_the_estimators_own_settings():
    model = hmm.GaussianHMM(2, random_state=0)
    model.monitor_ = rh.base.ConvergenceMonitor(model.tol, model.n_iter, model.verbose)
    best = hmm.GaussianHMM(2, random_state=0).fit(LEVELS)
    assert model.fit(LEVELS).log_likelihood_ == approx(best.log_likelihood_, abs=1e-3)
    assert model.n_parameters_ == best.n_parameters_ and model.filter([12.0])[0, 1] > 0.999


def test_search_lists_the_optima_with_the_winner_first():
    model = rh.HMM(3, n_init=12, random_state=0).fit(LEVELS)
    search = model.search_
    assert search.log_likelihoods[0] == approx(model.log_likelihood_, abs=1e-3)
    assert len(search.counts) == len(search.log_likelihoods) and 1 <= search.counts.sum() <= 12
    assert search.is_doubtful == (search.counts[0] == 1)


class Counting(hmm.CategoricalHMM):
    def _do_mstep(self, stats):
        super()._do_mstep(stats)


def test_a_fit_through_hooks_rules_no_symbol_out_and_counts_as_its_parent_does():
    own, parent = (
        kind(2, n_features=3, random_state=0).fit(STATES) for kind in (Counting, hmm.CategoricalHMM)
    )
    assert own.log_likelihood_ == approx(parent.log_likelihood_, abs=1e-3)
    assert own.n_parameters_ == parent.n_parameters_ == 1 + 2 + 2
    assert np.isfinite(own.score([0, 2, 1]))


def test_a_covariate_of_the_transitions_is_needed_in_every_row_but_the_first():
    heat = np.random.default_rng(1).normal(size=240)
    whole = pd.DataFrame({"id": ROWS // 120, "y": LEVELS, "heat": heat})
    shifted = whole.assign(heat=np.where(ROWS % 120, heat, np.nan))
    model = rh.HMM(2, transition_covariates=["heat"], random_state=0).fit(shifted, groups="id")
    assert model.score(shifted) == approx(model.score(whole), abs=1e-9)
    with o.refused('row 120, column "heat"'):
        model.score(shifted, groups=[])
    live = model.stream()
    assert_allclose(live.update(shifted[:120]), model.filter(whole[:120]), atol=1e-12)
    with o.refused('row 0, column "heat"'):
        live.update(shifted[120:])


@pytest.mark.parametrize("place", [0, 1])
def test_a_covariate_may_be_any_column_of_an_array(place, tmp_path):
    X = np.insert(LEVELS[:, None], place, np.random.default_rng(1).normal(size=240), axis=1)
    model = hmm.GaussianHMM(2, transition_covariates=[place], random_state=0).fit(X)
    model.save(tmp_path / "model.json")
    assert_allclose(model.means_.ravel(), [0, 12], atol=0.3)
    assert model.score(X) == rh.load(tmp_path / "model.json").score(X) == approx(model.log_likelihood_)


def test_a_job_too_large_for_memory_is_an_error_that_can_be_caught():
    with pytest.raises(MemoryError):
        CASES["poisson"].built().sample(2**45)


@pytest.mark.parametrize(
    "method",
    [
        "score",
        "score_sequences",
        "score_samples",
        "aic",
        "bic",
        "predict",
        "decode",
        "predict_proba",
        "filter",
        "sample_paths",
        "residuals",
        "forecast",
        "standard_errors",
        "estimates",
        "summary",
    ],
)
def test_every_method_takes_every_keyword(method):
    tidy = pd.DataFrame({"id": ROWS // 120, "t": ROWS, "y": LEVELS, "z": STATES, "w": 2})
    model = rh.HMM(2, {"y": rh.Gaussian()}, random_state=0).fit(tidy[["y"]])
    shuffled = tidy.iloc[np.r_[1, 0, 2:240]]
    found = getattr(model, method)(shuffled, groups="id", time="t", order="time", labels="z", weights="w")
    expected = getattr(model, method)(LEVELS, lengths=[120, 120], labels=STATES, weights=[2, 2])
    if method == "residuals":
        found = found[np.r_[1, 0, 2:240]]
    if method in ("score_samples", "decode"):
        found, expected = found[0], expected[0]
    if isinstance(found, np.ndarray | float):
        assert_allclose(found, expected)
    else:
        assert repr(found) == repr(expected)


def test_the_summary_says_what_was_done_with_the_table():
    newest_first = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=240), "y": LEVELS})[::-1]
    assert "oldest first" in str(rh.HMM(2, random_state=0).fit(newest_first).summary())


def test_a_parameter_under_a_wrong_name_is_refused():
    model = rh.HMM(2, random_state=0).fit(LEVELS)
    with o.refused("means_ would have no effect"):
        model.means_ = [[0], [1]]
    model.emissions_[0].means = [0, 1]
    with o.refused("Gaussian has no parameter 'means'"):
        model.score(LEVELS)


def regimes(seed, rows=1500):
    """A generator, and a path of two states that each last about twenty rows."""
    rng = np.random.default_rng(seed)
    return rng, np.cumsum(rng.random(rows) > 0.95) % 2


def accuracy(model, X, states):
    return (model.predict(X) == states).mean()


@pytest.mark.parametrize("seed", range(2))
def test_a_value_that_falls_at_random_times_does_not_displace_the_regimes(seed):
    rng, z = regimes(seed)
    rain = np.where(rng.random(len(z)) < 0.3, rng.gamma(2, 3, len(z)), 0)
    returns = np.where(rng.random(len(z)) < 0.1, 0, rng.normal(0, 1 + 4 * z))
    for X in np.c_[rng.normal(4 * z), rain], rng.normal(3 * z).clip(-1), returns:
        found = accuracy(rh.HMM(2, random_state=0).fit(X), X, z)
        assert max(found, 1 - found) > 0.9


def test_a_value_that_falls_at_random_times_is_a_state_where_there_is_room_for_it():
    rng, z = regimes(0)
    is_on = rng.random(len(z)) < 0.8
    for states in 1 * is_on, is_on * (1 + z):
        X = rng.normal(50 * states, 3 * is_on)
        model = rh.HMM(states.max() + 1, random_state=0).fit(X)
        assert accuracy(model, X, states) == 1 and not model.search_.is_degenerate


def test_one_row_tells_two_exact_levels_apart():
    z = regimes(0)[1]
    model = rh.HMM(2, random_state=0).fit(230.0 * z)
    assert accuracy(model, 230.0 * z, z) == 1
    assert_array_equal(model.predict([0, 0, 0, 230.0, 0, 0]), [0, 0, 0, 1, 0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_a_gamma_state_of_zeros_makes_no_spike_of_a_few_other_rows(seed):
    rng, z = regimes(seed)
    X = np.where(z, rng.gamma(20, 5, len(z)), 0)
    model = rh.HMM(2, rh.Gamma(), random_state=0).fit(X)
    assert all(family.shape.max() < 1e4 for family in model.emissions_.values())
    # A lone reading among zeros may be a rare value of that state. No row of a longer run is.
    is_in_run = (z == np.roll(z, 1)) & (z == np.roll(z, -1))
    assert_array_equal(model.predict(X)[is_in_run], z[is_in_run])


def test_the_residuals_of_a_machine_that_is_off_are_standard_normal():
    rng, z = regimes(0, 20_000)
    X = np.where(z, rng.normal(100, 5, len(z)), 0)
    assert stats.kstest(rh.HMM(2, random_state=0).fit(X).residuals(X).ravel(), "norm").statistic < 0.02


def test_a_refit_keeps_the_states_that_the_labels_name():
    rng, z = regimes(0)
    names = np.where(rng.random(len(z)) < 0.02, np.array(["low", "high"])[z], "")
    frame = pd.DataFrame({"y": rng.normal(4 * z), "state": names})
    model = rh.HMM(2, warm_start=True, random_state=0).fit(frame, labels="state")
    best = model.log_likelihood_
    assert model.permute([1, 0]).fit(frame, labels="state").log_likelihood_ == approx(best, abs=0.01)
    model.permute([1, 0]).fit(frame.replace({"state": {"high": ""}}), labels="state")
    assert model.state_names_ == ["high", "low"]
    assert_allclose(model.emissions_["y"].mean, [4, 0], atol=0.2)


def test_a_partial_fit_remembers_the_fit_before_the_states_were_renumbered():
    rng, z = regimes(0)
    X = rng.normal(4 * z + 8 * (np.arange(len(z)) > 1200))
    plain, renumbered = (rh.HMM(3, random_state=0).fit(X) for _ in range(2))
    renumbered.permute([1, 0, 2]).permute([0, 2, 1])
    for batch in X[:20], X[600:700]:
        plain.partial_fit(batch)
        renumbered.partial_fit(batch)
        assert_allclose(renumbered.predict_proba(X), plain.predict_proba(X)[:, [1, 2, 0]], atol=1e-9)
    with pytest.raises(ValueError, match="renumbered"):
        renumbered.partial_fit(X[:20], labels=z[:20])


def test_a_sequence_of_weight_zero_leaves_no_trace():
    rng, z = regimes(0)
    frame = pd.DataFrame({"y": rng.normal(4 * z), "x": rng.normal(200.0 * (np.arange(len(z)) >= 500))})

    def fitted(rows, **keywords):
        model = rh.HMM(2, {"y": rh.Gaussian()}, transition_covariates=["x"], random_state=0)
        return model.fit(frame[:rows], **keywords).partial_fit(frame[:50])

    alone, among = fitted(500), fitted(1500, lengths=[500, 1000], weights=[1, 0])
    assert_allclose(among.emissions_["y"].mean, alone.emissions_["y"].mean, atol=1e-3)
    among.fit(frame, [500, 1000], weights=[1, 0])
    assert_allclose(among.transmat_, alone.fit(frame[:500]).transmat_, atol=1e-3)


def test_a_partial_fit_to_the_training_data_stays_at_the_maximum_of_a_stationary_chain():
    X, lengths = np.random.default_rng(0).normal(np.tile([0] * 7 + [4] * 3, 150)), [10] * 150
    model = rh.HMM(2, start="stationary", random_state=0).fit(X, lengths)
    assert model.log_likelihood_ == approx(model.partial_fit(X, lengths).score(X, lengths), abs=0.01)


def test_states_that_emit_and_last_alike_are_aligned_by_where_sequences_begin():
    def made():
        moves = [[0.9, 0.1, 0], [0, 0.8, 0.2], [0, 0.1, 0.9]]
        family = rh.Poisson(rate=[1, 9])
        return rh.HMM(3, family, emission_of=[0, 1, 0], startprob=[1, 0, 0], transmat=moves)

    assert_array_equal(made().permute([2, 1, 0]).align(made()).startprob_, [1, 0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_long_lasting_symbols_get_the_best_of_all_groupings(seed):
    rng = np.random.default_rng(seed)
    visited = rng.choice(7, 6000, p=rng.dirichlet(np.full(7, 3.0)))
    x = visited.repeat(rng.geometric(rng.uniform(0.02, 0.1, 7)[visited]))[:60_000]
    pairs = np.zeros((7, 7))
    np.add.at(pairs, (x[:-1], x[1:]), 1)

    def counted(groups):
        member = np.eye(3)[[*groups]]
        moves, rows = member.T @ pairs @ member, np.bincount(x)
        emitted = xlogy(rows, rows / (member @ (rows @ member))).sum()
        return emitted + xlogy(moves, moves).sum() - xlogy(moves.sum(1), moves.sum(1)).sum()

    bound = max(map(counted, itertools.product(range(3), repeat=7)))
    model = rh.HMM(3, rh.Categorical(), n_init=1, random_state=0).fit(x[:, None], [len(x)])
    assert model.log_likelihood_ > bound - 1e-3
