"""Families against SciPy: their densities and tails, and fits against a direct maximisation."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit, logsumexp

import rapidhmm as rh


def maximum(log_likelihood, start):
    found = optimize.minimize(lambda p: -log_likelihood(p), start, method="BFGS")
    return -found.fun


def fit(family, X, states=1, **options):
    return rh.HMM(states, family, random_state=0, **options).fit(X)


def one_state(family):
    return rh.HMM(1, family, startprob=[1], transmat=[[1]], random_state=0)


def each_row(model, X):
    return model.score_sequences(X, [1] * len(X))


class WithZeros:
    """A distribution with more zeros."""

    def __init__(self, law, zero_mass):
        self.law, self.zero_mass = law, zero_mass

    def logpdf(self, x):
        if hasattr(self.law.dist, "pmf"):
            return np.log(self.zero_mass * (x == 0) + (1 - self.zero_mass) * self.law.pmf(x))
        positive = np.log1p(-self.zero_mass) + self.law.logpdf(np.where(x > 0, x, 1))
        return np.where(x > 0, positive, np.log(self.zero_mass))

    def cdf(self, x):
        return self.zero_mass * (x >= 0) + (1 - self.zero_mass) * self.law.cdf(x)

    def rvs(self, size, random_state):
        return self.law.rvs(size=size, random_state=random_state) * (
            random_state.random(size) > self.zero_mass
        )


class Turned:
    """A distribution of angles from 0 to 2π, turned and then cut at π."""

    def __init__(self, law, mean):
        self.law, self.mean = law, mean

    def logpdf(self, x):
        return self.law.logpdf((x - self.mean) % (2 * np.pi))

    def cdf(self, x):
        return (
            self.law.cdf((x - self.mean) % (2 * np.pi)) - self.law.cdf((np.pi - self.mean) % (2 * np.pi))
        ) % 1

    def rvs(self, size, random_state):
        return (self.law.rvs(size=size, random_state=random_state) + self.mean + np.pi) % (2 * np.pi) - np.pi


#: Each family's class and options, its parameters in two states, and its distribution.
LAWS = {
    "weibull": (
        rh.Weibull,
        {},
        {"scale": [0.5, 9], "shape": [0.7, 3], "zero_mass": [0.2, 0.05]},
        lambda scale, shape, zeros: WithZeros(stats.weibull_min(shape, scale=scale), zeros),
    ),
    "wrapped cauchy": (
        rh.WrappedCauchy,
        {},
        {"mean": [3, -0.5], "concentration": [0.6, 0.9]},
        lambda mean, rho: Turned(stats.wrapcauchy(rho), mean),
    ),
    "inflated poisson": (
        rh.Poisson,
        {"zero_inflated": True},
        {"rate": [0.9, 12], "zero_mass": [0.4, 0.1]},
        lambda rate, zeros: WithZeros(stats.poisson(rate), zeros),
    ),
    "inflated negative binomial": (
        rh.NegativeBinomial,
        {"zero_inflated": True},
        {"mean": [3, 40], "shape": [2, 6], "zero_mass": [0.4, 0.1]},
        lambda mean, shape, zeros: WithZeros(stats.nbinom(shape, shape / (shape + mean)), zeros),
    ),
}


def link(family, parameter):
    """The map from a parameter to the real line, and its inverse."""
    if parameter == "zero_mass" or (family, parameter) == (rh.WrappedCauchy, "concentration"):
        return (lambda p: np.log(p / (1 - p))), expit
    return (np.positive, np.positive) if family is rh.WrappedCauchy else (np.log, np.exp)


def in_state(values, state):
    return {name: both[state] for name, both in values.items()}


@pytest.mark.parametrize("state", [0, 1])
@pytest.mark.parametrize("name", LAWS)
def test_densities_draws_and_quantiles_are_scipys(name, state):
    family, options, values, law = LAWS[name]
    model, law = (
        one_state(family(**options, **in_state(values, state))),
        law(*in_state(values, state).values()),
    )
    X, _ = model.sample(20_000)
    assert_allclose(each_row(model, X[:200]), law.logpdf(X[:200, 0]), rtol=1e-10)
    points = np.quantile(X, [0.05, 0.3, 0.5, 0.7, 0.95], method="lower")
    assert_allclose(np.mean(points >= X, 0), law.cdf(points), atol=0.012)
    for level in (0.001, 0.45, 0.8, 0.9999):
        x = model.forecast(X[:5], 1).quantile(level).item()
        assert law.cdf(x - 1e-7) - 1e-9 <= level <= law.cdf(x) + 1e-9


@pytest.mark.parametrize("name", LAWS)
def test_a_fit_is_the_maximum_whichever_parameters_are_held(name):
    family, options, values, law = LAWS[name]
    truth = in_state(values, 0)
    x = law(*truth.values()).rvs(700, np.random.default_rng(1))
    for held in (held for count in (0, 1, 2) for held in itertools.combinations(truth, count)):
        free = [key for key in truth if key not in held]
        if not free:
            continue

        def log_likelihood(p, free=free):
            moved = {key: link(family, key)[1](value) for key, value in zip(free, p, strict=True)}
            return law(*(truth | moved).values()).logpdf(x).sum()

        best = maximum(log_likelihood, [link(family, key)[0](truth[key]) for key in free])
        given = family(**options, **{key: truth[key] for key in held})
        model = fit(given, {"x": np.r_[x, np.nan]}, fixed=[f"x.{key}" for key in held])
        assert model.log_likelihood_ == approx(best, abs=2e-3), held
        assert model.n_parameters_ == len(free)


@pytest.mark.parametrize("name", LAWS)
def test_a_shared_value_is_the_maximum_for_both_states(name):
    family, options, values, law = LAWS[name]
    rng, labels = np.random.default_rng(2), np.repeat([0, 1], 300)
    parts = [law(*in_state(values, state).values()).rvs(300, rng) for state in (0, 1)]
    for shared in list(values)[1:]:
        model = rh.HMM(2, family(**options), shared=[f"x.{shared}"], tol=1e-8, random_state=0)
        fitted = model.fit({"x": np.concatenate(parts)}, labels=labels).emissions_["x"]

        def log_likelihood(p, shared=shared):
            table = dict(zip(values, np.reshape(p, (-1, 2)), strict=True))
            table = {key: link(family, key)[1](row[[0, int(key != shared)]]) for key, row in table.items()}
            return sum(law(*in_state(table, k).values()).logpdf(parts[k]).sum() for k in (0, 1))

        found = np.concatenate([link(family, key)[0](getattr(fitted, key)) for key in values])
        assert getattr(fitted, shared)[0] == getattr(fitted, shared)[1]
        assert log_likelihood(found) == approx(maximum(log_likelihood, found), abs=5e-3), shared


@pytest.mark.parametrize("scale, shape", [(1e-200, 2), (1e100, 0.4), (1e9, 1e8), (1, 0.05)])
def test_a_weibull_is_fitted_on_any_scale(scale, shape):
    x = stats.weibull_min(shape, scale=scale).rvs(2000, random_state=np.random.default_rng(3))
    fitted = fit(rh.Weibull(), {"x": x}).emissions_["x"]
    assert fitted.shape[0] == approx(shape, rel=0.06)
    assert abs(np.log(fitted.scale[0] / scale)) * shape < 0.1


def test_counts_with_too_few_zeros_are_fitted_as_plain_ones():
    X = {"x": np.random.default_rng(4).binomial(4, 0.4, 500)}
    inflated = fit(rh.Poisson(zero_inflated=True, zero_mass=0.3), X)
    assert inflated.log_likelihood_ == approx(fit(rh.Poisson(), X).log_likelihood_, abs=0.01)


def test_a_zero_mass_that_is_given_as_zero_stays_so():
    X = {"x": np.r_[np.zeros(100), np.random.default_rng(4).poisson(5, 100)]}
    fitted = fit(rh.Poisson(zero_inflated=True, zero_mass=0), X).emissions_["x"]
    assert (fitted.zero_mass[0], fitted.rate[0]) == (0, approx(X["x"].mean()))


def t_log_density(X, mean, scale, df):
    """Of the columns that each row has."""
    logs, present = np.zeros(len(X)), ~np.isnan(X)
    for has in np.unique(present[present.any(1)], axis=0):
        rows = (present == has).all(1)
        logs[rows] = stats.multivariate_t(shape=scale[has][:, has], df=df).logpdf((X - mean)[rows][:, has])
    return logs


SCALE = np.array([[1, 0.7, -0.3], [0.7, 2, 0.2], [-0.3, 0.2, 0.5]])


def heavy_rows(rows, gaps, width=3):
    rng = np.random.default_rng(5)
    X = stats.multivariate_t([1, -2, 0], SCALE, df=3).rvs(rows, random_state=rng)[:, :width]
    return np.where(rng.random(X.shape) < gaps, np.nan, X)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_multivariate_t_has_the_density_of_the_columns_that_are_present(gaps):
    X = heavy_rows(300, gaps)
    X[7, 0] = 1e30
    model = one_state(rh.StudentT(covariance_type="full", mean=[[1, -2, 0]], scale=[SCALE], df=[3]))
    assert_allclose(each_row(model, X), t_log_density(X, [1, -2, 0], SCALE, 3), rtol=1e-10, atol=1e-13)
    drawn = model.sample(20_000)[0] - [1, -2, 0]
    distances = np.einsum("ni,ij,nj->n", drawn, np.linalg.inv(SCALE), drawn)
    assert stats.kstest(distances / 3, stats.f(3, 3).cdf).pvalue > 1e-3


@pytest.mark.parametrize("width, gaps, outlier", [(1, 0.1, 0), (2, 0, 1e12), (3, 0.25, 0)])
def test_a_multivariate_t_is_fitted_to_its_maximum(width, gaps, outlier):
    X, lower = heavy_rows(400, gaps, width), np.tril_indices(width)
    X[7, 0] += outlier

    def log_likelihood(p):
        root = np.zeros((width, width))
        root[lower] = p[width:-1]
        return t_log_density(X, p[:width], root @ root.T, np.exp(p[-1])).sum()

    best = maximum(log_likelihood, np.r_[[1, -2, 0][:width], np.linalg.cholesky(SCALE)[lower], 1])
    assert fit(rh.StudentT(covariance_type="full"), X).log_likelihood_ == approx(best, abs=0.01)


def test_a_mixture_of_regressions_is_fitted_to_its_maximum():
    rng = np.random.default_rng(6)
    u, part = rng.normal(size=600), rng.random(600) < 0.4
    y = np.where(part, 1 + 3 * u, 4 - u) + rng.normal(size=600) * np.where(part, 0.5, 1)

    def log_likelihood(p):
        logs = stats.norm.logpdf(y[:, None], p[:2] + p[2:4] * u[:, None], np.exp(p[4:6]))
        return logsumexp(logs + np.log(expit([p[6], -p[6]])), 1).sum()

    best = maximum(log_likelihood, [1, 4, 3, -1, -0.7, 0, -0.4])
    for offset in (0, 1e9):
        model = fit(rh.GaussianMixture(covariates=["u"]), {"y": y, "u": u + offset})
        assert model.log_likelihood_ == approx(best, abs=0.01)
        assert_allclose(np.sort(model.emissions_["y"].coefficients.ravel()), [-1, 3], atol=0.15)


def test_lagged_symbols_are_counted_within_sequences_and_past_gaps():
    rng = np.random.default_rng(7)
    table = rng.dirichlet([2, 2, 2], (1, 3, 3))
    x = one_state(rh.Categorical(lags=2, probabilities=table)).sample(9000)[0][:, 0].astype(float)
    x[rng.random(9000) < 0.05] = np.nan
    words = np.concatenate([np.lib.stride_tricks.sliding_window_view(part, 3) for part in np.split(x, 9)])
    counts = np.zeros((3, 3, 3))
    np.add.at(counts, tuple(words[~np.isnan(words).any(1)].astype(int).T), 1)
    model = rh.HMM(1, rh.Categorical(lags=2)).fit({"x": x}, lengths=[1000] * 9)
    fitted = model.emissions_["x"].probabilities
    assert_allclose(fitted[0], counts / counts.sum(-1, keepdims=True), rtol=1e-9)
    assert_allclose(fitted, table, atol=0.1)
    assert model.log_likelihood_ == approx((counts * np.log(fitted[0])).sum())
    assert model.n_parameters_ == 18


def test_states_that_differ_only_in_the_order_of_their_symbols_are_found():
    forwards = 0.1 + 0.6 * np.roll(np.eye(4), 1, 1)
    chain = {"startprob": [0.5, 0.5], "transmat": [[0.98, 0.02], [0.02, 0.98]]}
    truth = rh.HMM(2, rh.Categorical(lags=1, probabilities=[forwards, forwards.T]), random_state=0, **chain)
    X, _ = truth.sample(3000)
    assert fit(rh.Categorical(lags=1), X, 2).log_likelihood_ > truth.score(X)


@pytest.mark.parametrize(
    "family",
    [family(**options) for family, options, _, _ in LAWS.values()]
    + [rh.StudentT(covariance_type="full"), rh.Categorical(lags=1), rh.GaussianMixture(covariates=["u"])],
    ids=repr,
)
def test_a_saved_model_keeps_its_options_and_every_method_works(family, tmp_path):
    rng = np.random.default_rng(8)
    X = pd.DataFrame({"x": rng.integers(0, 4, 200) * (rng.random(200) < 0.8), "u": rng.normal(size=200)})
    X["x"] = X["x"] * rng.random(200) if isinstance(family, rh.StudentT | rh.GaussianMixture) else X["x"]
    model = fit({"x": family}, X, 2, n_init=2)
    model.save(tmp_path / "model.json")
    loaded = rh.load(tmp_path / "model.json")
    assert loaded.score(X) == approx(model.score(X), rel=1e-12)
    for option in ("zero_inflated", "covariance_type", "lags", "covariates"):
        assert getattr(loaded.emissions_["x"], option, None) == getattr(family, option, None)
    assert np.isfinite(np.asarray(model.residuals(X))[1:]).all()
    assert family._native_name() in str(model.summary(X))


#: For each family with covariates: its options, each parameter's inverse link and intercept, and its law.
REGRESSIONS = {
    "log-normal": (
        rh.LogNormal,
        {},
        {"log_mean": (np.positive, 1), "log_variance": (np.exp, -1)},
        lambda mean, variance: stats.lognorm(np.sqrt(variance), scale=np.exp(mean)),
    ),
    "beta": (
        rh.Beta,
        {},
        {"mean": (expit, -1), "concentration": (np.exp, 2)},
        lambda mean, total: stats.beta(mean * total, (1 - mean) * total),
    ),
    "student": (
        rh.StudentT,
        {},
        {"mean": (np.positive, 5), "scale": (np.exp, 0.5), "df": (np.exp, 1)},
        lambda mean, scale, df: stats.t(df, mean, scale),
    ),
    "von mises": (
        rh.VonMises,
        {},
        {"mean": (np.positive, 3), "concentration": (np.exp, 2.5)},
        lambda mean, kappa: stats.vonmises(kappa, mean),
    ),
    **{
        name: (
            family,
            options,
            {key: (link(family, key)[1], link(family, key)[0](both[0])) for key, both in values.items()},
            law,
        )
        for name, (family, options, values, law) in LAWS.items()
    },
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression_on_any_parameters_is_fitted_to_its_maximum(name):
    family, options, parameters, law = REGRESSIONS[name]
    rng, size = np.random.default_rng(9), len(parameters)
    u, intercepts = rng.normal(size=1000), [intercept for _, intercept in parameters.values()]
    for regressed in [[key] for key in parameters] + [list(parameters)]:
        has_slope = np.isin(list(parameters), regressed)

        def rows(p, has_slope=has_slope):
            slopes = np.zeros(size)
            slopes[has_slope] = p[size:]
            return law(*(inverse(p[i] + slopes[i] * u) for i, (inverse, _) in enumerate(parameters.values())))

        truth = np.r_[intercepts, [0.4] * len(regressed)]
        x = rows(truth).rvs(size=1000, random_state=rng)
        best = maximum(lambda p, rows=rows, x=x: rows(p).logpdf(x).sum(), truth)
        model = fit({"x": family(covariates=dict.fromkeys(regressed, "u"), **options)}, {"x": x, "u": u})
        assert model.log_likelihood_ == approx(best, abs=0.01), regressed
        assert model.n_parameters_ == len(truth)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_each_row_of_a_regression_has_the_quantiles_that_it_has_alone(name):
    family, options, parameters, law = REGRESSIONS[name]
    rng = np.random.default_rng(10)
    u = rng.normal(size=200)
    x = law(*(inverse(at + 0.4 * u) for inverse, at in parameters.values())).rvs(size=200, random_state=rng)
    X = {"x": x, "u": u}
    model = fit({"x": family(covariates=dict.fromkeys(parameters, "u"), **options)}, X)
    together = model.forecast(X, 20, future={"u": u[:20]}).quantile(0.7)
    alone = [model.forecast(X, 1, future={"u": [value]}).quantile(0.7)[0] for value in u[:20]]
    assert_allclose(together, alone, rtol=1e-8)


@pytest.mark.parametrize("penalty", [0, 1e-9])
def test_one_column_of_a_multivariate_t_regression_is_the_univariate_one(penalty):
    rng = np.random.default_rng(11)
    X = {"u": (u := rng.normal(size=500)), "x": 2 + 3 * u + rng.standard_t(3, 500)}
    full = fit({"x": rh.StudentT(covariance_type="full", covariates=["u"])}, X)
    apart = fit({"x": rh.StudentT(covariates=["u"], penalty=penalty)}, X)
    assert full.log_likelihood_ == approx(apart.log_likelihood_, abs=0.01)


@pytest.mark.parametrize(
    "flags, family",
    [
        ("--family weibull", rh.Weibull()),
        ("--family wrapped-cauchy", rh.WrappedCauchy()),
        ("--family zero-inflated-poisson", rh.Poisson(zero_inflated=True)),
        ("--family zero-inflated-negative-binomial", rh.NegativeBinomial(zero_inflated=True)),
        ("--family multivariate-t", rh.StudentT(covariance_type="full")),
        ("--family student-t --covariance full", rh.StudentT(covariance_type="full")),
        ("--family categorical --lags 1", rh.Categorical(lags=1)),
    ],
)
def test_the_command_fits_what_python_does(flags, family, tmp_path):
    rng = np.random.default_rng(12)
    X = pd.DataFrame(rng.poisson(rng.gamma(4, 0.4, (300, 1)), (300, 2)).clip(0, 6), columns=["a", "b"])
    X.to_csv(tmp_path / "rows.csv", index=False)
    arguments = f"fit rows.csv --states 1 --columns a,b {flags} -o model.json".split()
    subprocess.run(
        [sys.executable, "-m", "rapidhmm", *arguments], cwd=tmp_path, check=True, capture_output=True
    )
    assert rh.load(tmp_path / "model.json").score(X) == approx(fit(family, X).log_likelihood_, abs=0.01)
