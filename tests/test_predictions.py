"""One-step predictions, and forecasts of symbols and of every sequence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import rapidhmm as rh

START, MOVES = np.array([0.3, 0.7]), np.array([[0.9, 0.1], [0.2, 0.8]])
CHAIN = {"startprob": START, "transmat": MOVES}
WORDS = np.array([[0.7, 0.3, 1e-30], [0.1, 0.2, 0.7]])


def predicted(log_densities, start=START, moves=MOVES):
    """The state probabilities before each row, and each row's log-density, by the recursion in logarithms."""
    with np.errstate(divide="ignore"):
        ahead, moves, states, rows = np.log(start), np.log(moves), [], []
    for logs in log_densities:
        states.append(np.exp(ahead))
        rows.append(logsumexp(ahead + logs))
        ahead = logsumexp((ahead + logs - rows[-1])[:, None] + moves, axis=0)
    return np.array(states), np.array(rows)


@pytest.fixture(scope="module")
def mixed():
    """A model of a regression and of words, and a frame with three interleaved sequences."""
    rng = np.random.default_rng(0)
    level = rh.Gaussian(covariates=["x"], mean=[0, 3], covariance=[1, 4], coefficients=[[1], [-2]])
    word = rh.Categorical(symbols=["a", "b", "c"], probabilities=WORDS)
    frame = pd.DataFrame({"id": np.arange(900) % 3, "x": rng.normal(size=900), "y": rng.normal(1, 2, 900)})
    frame["word"] = rng.choice(["a", "b", "c"], 900)
    frame.loc[40, "y"] = np.nan
    return rh.HMM(2, {"y": level, "word": word}, **CHAIN), frame


def test_each_row_is_predicted_from_the_earlier_rows_of_its_sequence(mixed):
    model, frame = mixed
    steps, own = model.one_step(frame, groups="id"), frame[frame["id"] == 1]
    means = np.add([0, 3], np.outer(own["x"], [1, -2]))
    logs = np.nan_to_num(stats.norm.logpdf(own[["y"]], means, [1, 2]))
    states, rows = predicted(logs + np.log(WORDS.T[own["word"].map("abc".index)]))
    assert_allclose(steps.state_probabilities[own.index], states)
    assert_allclose(steps.log_density[own.index], rows)
    assert_allclose(steps.mean[own.index, 0], (states * means).sum(1))
    assert_allclose(steps.probabilities["word"][own.index], states @ WORDS)
    quantiles = steps.quantile([0.1, 0.9])[:, own.index, :1]
    assert_allclose((states * stats.norm.cdf(quantiles, means, [1, 2])).sum(-1).T, [[0.1, 0.9]] * 300)
    assert np.isnan(steps.mean[:, 1]).all() and list(steps.probabilities) == ["word"]


def test_the_log_densities_of_a_long_series_sum_to_its_score():
    model = rh.HMM(2, rh.Poisson(rate=[2, 5]), **CHAIN)
    X = model.sample(300_000, random_state=0)[0]
    steps = model.one_step(X)
    assert steps.log_density.sum() == pytest.approx(model.score(X), rel=1e-11)
    assert_allclose(steps.mean[1:, 0], model.filter(X)[:-1] @ MOVES @ [2, 5])


def test_a_row_keeps_its_density_when_only_a_state_that_underflowed_explains_it():
    model = rh.HMM(2, rh.Gaussian(mean=[0, 50], covariance=[1, 1]), startprob=START, transmat=np.eye(2))
    X = np.array([0.0, 0, 200, 0, 0, 0, 0])
    _, rows = predicted(stats.norm.logpdf(X[:, None], [0, 50]), moves=np.eye(2))
    assert_allclose(model.one_step(X).log_density, rows)


def test_a_row_without_its_lag_has_no_prediction():
    family = rh.Gaussian(lags=1, mean=[1.0], covariance=[1.0], coefficients=[[0.5]])
    steps = rh.HMM(1, family, startprob=[1], transmat=[[1]]).one_step([2.0, 4, np.nan, 6, 1])
    assert_allclose(steps.mean[:, 0], [np.nan, 2, 3, np.nan, 4])
    assert_allclose(steps.quantile(0.5)[:, 0], [np.nan, 2, 3, np.nan, 4])
    assert_allclose(steps.log_density, [0, stats.norm.logpdf(2), 0, 0, stats.norm.logpdf(3)], atol=1e-14)


def test_binary_columns_have_probabilities_and_means():
    chances = np.array([[0.1, 0.6], [0.8, 0.3]])
    steps = rh.HMM(2, rh.Bernoulli(probability=chances), **CHAIN).one_step([[0, 1]])
    assert_allclose(steps.mean, [START @ chances])
    assert_allclose(steps.probabilities[1], [[1 - START @ chances[:, 1], START @ chances[:, 1]]])


def test_each_sequence_is_forecast_on_request(mixed):
    (model, frame), future = mixed, {"x": [1.0, 2.0]}
    each = model.forecast(frame, 2, future=future, groups="id", each=True)
    assert each.mean.shape == (3, 2, 2) and each.quantile([0.1, 0.5, 0.6, 0.9]).shape == (4, 3, 2, 2)
    for sequence, own in frame.groupby("id"):
        ahead = [model.filter(own)[-1] @ np.linalg.matrix_power(MOVES, step) for step in (1, 2)]
        assert_allclose(each.state_probabilities[sequence], ahead)
        assert_allclose(each.probabilities["word"][sequence], ahead @ WORDS)
        assert_allclose(each.quantile(0.3)[sequence], model.forecast(own, 2, future=future).quantile(0.3))
