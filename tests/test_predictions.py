"""One-step predictions, and forecasts of symbols and of every sequence."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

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


def test_symbols_that_depend_on_earlier_ones_are_forecast_exactly():
    tables = np.random.default_rng(1).dirichlet(np.ones(3), (2, 3, 3))
    model, past = rh.HMM(2, {"y": rh.Categorical(lags=2, probabilities=tables)}, **CHAIN), [0, 2, 1, 1, 2]
    expected = np.zeros((3, 3))
    for coming in itertools.product(range(3), repeat=3):
        expected[range(3), coming] += np.exp(model.score({"y": [*past, *coming]}) - model.score({"y": past}))
    assert_allclose(model.forecast({"y": past}, 3).probabilities["y"], expected)
    assert_allclose(model.one_step({"y": [*past, 0]}).probabilities["y"][-1], expected[0])


@pytest.fixture(scope="module")
def panel():
    """Short sequences of counts with a regression, whose first state depends on age; and its formulas."""
    rng = np.random.default_rng(2)
    age = rng.normal(size=300).repeat(5)
    states = (rng.random(300) < expit(2 * age[::5])).repeat(5) ^ (rng.random(1500) < 0.1)
    frame = pd.DataFrame({"id": np.arange(1500) // 5, "age": age, "x": rng.normal(size=1500)})
    frame["y"] = rng.poisson(np.exp(1 + 1.5 * states + 0.3 * frame["x"]))
    model = rh.HMM(2, {"y": rh.Poisson(covariates="x")}, start_covariates="age", random_state=0)
    table = model.fit(frame, groups="id").estimates(frame).table
    value = {(row["parameter"], row["state"], row["term"]): row["estimate"] for row in table}

    def start(age):
        return expit(
            np.multiply([-1, 1], value["startprob", 1, "intercept"] + value["startprob", 1, "age"] * age)
        )

    def rates(x):
        return np.exp(
            [[value["y.rate", k, "intercept"] + value["y.rate", k, "x"] * u for k in (0, 1)] for u in x]
        )

    return model, frame, start, rates


def test_predictions_and_residuals_begin_from_each_sequence_s_own_start(panel):
    model, frame, start, rates = panel
    steps, residuals = model.one_step(frame), model.residuals(frame)
    for _, own in frame[:200].groupby("id"):
        law, y = stats.poisson(rates(own["x"])), own[["y"]].to_numpy()
        states, rows = predicted(law.logpmf(y), start(own["age"].iloc[0]), model.transmat_)
        assert_allclose(steps.state_probabilities[own.index], states)
        assert_allclose(steps.log_density[own.index], rows)
        assert_allclose(steps.mean[own.index, 0], (states * law.mean()).sum(1))
        least, most = ((states * law.cdf(y - less)).sum(1) for less in (1, 0))
        level = stats.norm.cdf(residuals[own.index, 0])
        assert ((least - 1e-9 <= level) & (level <= most + 1e-9)).all()
    assert_allclose(model.effects(frame, "age").start.estimate[0], start(frame["age"].min()))


def test_a_stream_and_a_forecast_use_the_start_once(panel):
    model, frame, _, rates = panel
    own, stream, late = frame[:5], model.stream(), model.stream(lag=9)
    assert_allclose(np.vstack([stream.update(own[row : row + 1]) for row in range(5)]), model.filter(own))
    assert stream.log_likelihood == pytest.approx(model.score(own))
    assert_allclose(
        np.vstack([late.update(own[:2]), late.update(own[2:]), late.flush()]), model.predict_proba(own)
    )
    ahead, forecast = model.filter(own)[-1] @ model.transmat_, model.forecast(own, future={"x": [2.0]})
    assert_allclose(forecast.mean[0], rates([2.0]) @ ahead)
    below = stats.poisson.cdf(np.arange(200)[:, None], rates([2.0])) @ ahead
    assert forecast.quantile(0.8)[0, 0] == np.searchsorted(below, 0.8)


def test_a_sample_follows_the_covariates_of_its_start_and_of_each_row(panel):
    model, _, start, rates = panel
    firsts = [model.sample(1, seed, future={"x": [0.0], "age": [0.7]})[1][0] for seed in range(1000)]
    assert np.mean(firsts) == pytest.approx(start(0.7)[1], abs=0.04)
    x = np.linspace(-3, 3, 5000)
    counts, states = model.sample(5000, 0, future={"x": x, "age": 0 * x})
    means = rates(x)[range(5000), states]
    assert np.mean((counts[:, 0] - means) ** 2 / means) == pytest.approx(1, abs=0.07)
    with pytest.raises(ValueError, match="age"):
        model.sample(1, future={"x": [0.0]})
