"""The table of a regression's estimates, against least squares and Newton's method."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import rapidhmm as rh

#: Offsets and units of a covariate: none, a year, seconds and nanoseconds since 1970, and a tiny unit.
UNITS = [(0, 1), (2000, 10), (1.7e9, 1e3), (1.7e18, 1e14), (0, 1e-9)]


def rows_of(estimates, parameter):
    table = pd.DataFrame(estimates.table)
    return table[table["parameter"] == parameter]


def in_units(values, covariance, offset, unit):
    """An intercept and a slope on u with their covariance, as those on x = offset + unit · u."""
    change = np.array([[1, -offset / unit], [0, 1 / unit]])
    return change @ values, change @ covariance @ change.T


def assert_rows(estimates, rows, values, covariance):
    assert list(rows["term"]) == ["intercept", "x"]
    assert_allclose((rows["estimate"] - values) / rows["se"], 0, atol=0.02)
    assert_allclose(rows["se"], np.sqrt(covariance.diagonal()), rtol=5e-3)
    assert_allclose(estimates.covariance[np.ix_(rows.index, rows.index)], covariance, rtol=1e-2)


def newton(u, y, mean, variance):
    """The maximum of a generalised linear model with its natural link, and the inverse information there."""
    design, values = np.c_[np.ones(len(u)), u], np.zeros(2)
    for _ in range(40):
        means = mean(design @ values)
        covariance = np.linalg.inv(design.T * variance(means) @ design)
        values = values + covariance @ design.T @ (y - means)
    return values, covariance


@pytest.mark.parametrize("offset, unit", UNITS)
def test_a_gaussian_intercept_is_at_zero_whatever_the_origin(offset, unit):
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 2, 500)
    frame = {"x": offset + unit * u, "y": rng.normal(1 + 2 * u)}
    values, unscaled = newton(u, frame["y"], lambda eta: eta, np.ones_like)
    covariance = unscaled * np.var(frame["y"] - values[1] * u)
    estimates = rh.HMM(1, {"y": rh.Gaussian(covariates=["x"])}).fit(frame).estimates(frame)
    assert_rows(estimates, rows_of(estimates, "y.mean"), *in_units(values, covariance, offset, unit))


@pytest.mark.parametrize("offset, unit", UNITS)
def test_moves_between_known_states_are_a_logistic_regression(offset, unit):
    rng = np.random.default_rng(1)
    u = rng.uniform(0, 2, 3000)
    leaves = rng.random(3000) < expit(u - 2)
    states = np.cumsum(leaves) % 2
    frame = {"x": offset + unit * u, "y": rng.normal(states)}
    model = rh.HMM(2, {"y": rh.Gaussian()}, transition_covariates=["x"]).fit(frame, labels=states)
    estimates, from_first = model.estimates(frame, labels=states), np.flatnonzero(states[:-1] == 0) + 1
    expected = newton(u[from_first], leaves[from_first], expit, lambda p: p * (1 - p))
    rows = rows_of(estimates, "transmat").query("state == 0 and to == 1")
    assert_rows(estimates, rows, *in_units(*expected, offset, unit))


@pytest.mark.parametrize("offset, unit", UNITS)
@pytest.mark.parametrize("formula", ["x", "shared(x)"])
def test_a_poisson_regression_is_on_the_scale_of_the_logarithm(formula, offset, unit):
    rng = np.random.default_rng(2)
    u = rng.uniform(0, 2, 500)
    frame = {"x": offset + unit * u, "y": rng.poisson(np.exp(1 + u / 2))}
    estimates = rh.HMM(1, {"y": rh.Poisson(covariates=formula)}).fit(frame).estimates(frame)
    expected = newton(u, frame["y"], np.exp, lambda mean: mean)
    assert_rows(estimates, rows_of(estimates, "y.rate"), *in_units(*expected, offset, unit))
    assert [row["state"] for row in estimates.table] == [0, 0 if formula == "x" else None]


@pytest.mark.parametrize("offset, unit", UNITS)
def test_known_first_states_are_a_logistic_regression(offset, unit):
    rng = np.random.default_rng(3)
    u = rng.uniform(0, 2, 600)
    states = (rng.random(600) < expit(u - 1)).astype(int)
    frame, keywords = (
        {"x": offset + unit * u, "y": rng.normal(states)},
        {"lengths": [1] * 600, "labels": states},
    )
    model = rh.HMM(2, {"y": rh.Gaussian()}, start_covariates="x").fit(frame, **keywords)
    estimates, expected = model.estimates(frame, **keywords), newton(u, states, expit, lambda p: p * (1 - p))
    assert_rows(estimates, rows_of(estimates, "startprob"), *in_units(*expected, offset, unit))
