"""What a fit with default settings must get right, through the estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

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
