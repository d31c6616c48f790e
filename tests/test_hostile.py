"""Random models with extreme parameters, and awkward data, through every method.

A call may refuse with a `ValueError`. It may not panic, or answer with NaN or with a model that is not one.
Set RAPIDHMM_CASES for a longer run.
"""

import contextlib
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rapidhmm as rh
from rapidhmm import inference, textbook

CASES = int(os.environ.get("RAPIDHMM_CASES", "100"))
COVARIANCES = ["spherical", "diag", "full", "tied"]
FAMILIES = [name for name in rh.families.__all__ if name != "Family"] + ["Gaussian"] * 3
DATA = ["plain", "constant", "all missing", "gaps", "huge", "tiny", "offset", "outlier", "duplicated"]


class Dice:
    """Valid values, which in a `wild` case reach for the ends of their range."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.wild = self.pick([0, 0.3, 0.3, 1])
        self.reach = self.pick([8, 30, 150, 300])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def positive(self, *shape):
        is_wild = self.rng.random(shape) < self.wild
        return 10 ** (self.rng.uniform(-1, 1, shape) * np.where(is_wild, self.reach, 1))

    def real(self, *shape):
        return self.positive(*shape) * self.rng.choice([-1, 0, 1], shape)

    def share(self, *shape):
        odds = self.positive(*shape)
        return np.clip(odds / (1 + odds), 1e-300, 1 - 2**-53)

    def simplex(self, *shape, allowed=True):
        weights = self.positive(*shape) * allowed
        return weights / weights.sum(-1, keepdims=True)

    def covariance(self, kind, each, shared, width):
        if kind in ("spherical", "diag"):
            return self.positive(*each, *[width][: kind == "diag"])
        spread = np.sqrt(self.positive(*(each if kind == "full" else shared), width, 1))
        correlation = np.eye(width) + (1 - np.eye(width)) * self.pick([0, 0.5, 0.999999])
        return spread * spread.swapaxes(-1, -2) * correlation

    def family(self, name, k, d):
        """The options and the parameters of a family for `k` states and `d` columns."""
        kind, lags, covariates = (
            self.pick(COVARIANCES),
            self.pick([0, 0, 1, 3]),
            self.pick([None, None, ["z"]]),
        )
        positive = lambda *names: {name: self.positive(k, d) for name in names}  # noqa: E731
        match name:
            case "Gaussian":
                values = {"mean": self.real(k, d), "covariance": self.covariance(kind, [k], [], d)}
                if regressors := lags * d + bool(covariates):
                    values["coefficients"] = self.real(k, d, regressors)
                return {"covariance_type": kind, "lags": lags, "covariates": covariates}, values
            case "GaussianMixture":
                values = {"mean": self.real(k, 2, d), "covariance": self.covariance(kind, [k, 2], [k], d)}
                return {"covariance_type": kind}, values | {"weights": self.simplex(k, 2)}
            case "Categorical":
                return {"n_symbols": 4}, {"probabilities": self.simplex(k, 4)}
            case "Multinomial":
                return {"n_trials": self.pick([0, 1, 20, 10**9])}, {"probabilities": self.simplex(k, d)}
        return {}, {
            "StudentT": {"mean": self.real(k, d), **positive("scale", "df")},
            "LogNormal": {"log_mean": self.real(k, d), **positive("log_variance")},
            "Gamma": {"zero_mass": self.share(k, d) * self.pick([0, 1]), **positive("mean", "shape")},
            "Beta": {"mean": self.share(k, d), **positive("concentration")},
            "VonMises": {"mean": self.rng.uniform(-np.pi, np.pi, (k, d)), **positive("concentration")},
            "Bernoulli": {"probability": self.share(k, d).round(self.pick([0, 300]))},
            "Poisson": {"rate": self.positive(k, d) * (self.rng.random((k, d)) > 0.1)},
            "NegativeBinomial": positive("mean", "shape"),
        }[name]

    def observations(self, name, kind, rows, width):
        """Rows of this kind, in the support of the family."""
        x = self.rng.normal(size=(rows, width)) + 3 * self.rng.integers(2, size=(rows, 1))
        match kind:
            case "constant":
                x[:] = self.pick([0, 1, 0.1, 10.0**self.reach])
            case "all missing":
                x[:, self.pick([0, slice(None)])] = np.nan
            case "gaps":
                x[self.rng.random(x.shape) < 0.5] = np.nan
            case "huge" | "tiny":
                x *= 10.0 ** (self.reach if kind == "huge" else -self.reach)
            case "offset":
                x += self.pick([1e9, 1e15])
            case "outlier":
                x[self.rng.integers(rows)] = 10.0**self.reach
            case "duplicated":
                x[:] = x[np.arange(rows) % 2, :1]
        size, count = np.maximum(abs(x), 5e-324), np.minimum(abs(x).round(), 2**53 - 1)
        return {
            "LogNormal": size,
            "Gamma": abs(x),
            "Beta": np.minimum(size / (1 + size), 1 - 2**-53),
            "VonMises": np.fmod(x, np.pi),
            "Bernoulli": count % 2,
            "Categorical": count % 4,
            **dict.fromkeys(["Multinomial", "Poisson", "NegativeBinomial"], count),
        }.get(name, x)


def draw(seed):
    """A model with parameters, the same without them, and data and lengths for both."""
    dice = Dice(seed)
    k, rows, kind = dice.pick([1, 2, 2, 3, 5]), dice.pick([1, 2, 4, 30, 30, 70]), dice.pick(DATA)
    X = {"z": dice.observations("Gaussian", dice.pick(["plain", "plain", "constant", "huge"]), rows, 1)[:, 0]}
    given, blank = {}, {}
    for letter in dice.pick(["a", "a", "a", "ab"]):
        name = dice.pick(FAMILIES)
        width = 1 if name == "Categorical" else dice.pick([1, 2, 3])
        columns = tuple(f"{letter}{column}" for column in range(width))
        options, values = dice.family(name, k, width)
        given[columns], blank[columns] = getattr(rh, name)(**options, **values), getattr(rh, name)(**options)
        X |= dict(zip(columns, dice.observations(name, kind, rows, width).T, strict=True))
    mask = dice.pick([None, None, np.tri(k, dtype=bool).T, np.eye(k, dtype=bool)])
    covariates = dice.pick([None, None, None, ["z"]])
    start = dice.pick(["free", "free", "free" if covariates else "stationary"])
    chain = {"start": start, "transition_covariates": covariates}
    chain |= {"transition_mask": mask, "random_state": seed, "n_jobs": 1}
    built = rh.HMM(k, given, **chain, n_iter=dice.pick([1, 20]))
    if start == "free":
        built.startprob_ = dice.simplex(k)
    if covariates:
        built.transition_coefficients_ = dice.real(k, k, 2) * (1 - np.eye(k))[..., None]
    else:
        built.transmat_ = dice.simplex(k, k, allowed=True if mask is None else mask)
    fresh = rh.HMM(k, blank, **chain, **dice.pick([{}, {"n_init": 2, "n_iter": 30}, {"n_init": 1}]))
    return built, fresh, X, dice.pick([None, None, [1] * rows, [1, rows - 1][:rows]])


def assert_distributions(probabilities):
    assert (probabilities >= 0).all()
    assert np.allclose(probabilities.sum(1), 1)


def assert_numbers(*arrays):
    assert not any(np.isnan(array).any() for array in arrays)


def questions(model, X, lengths):
    """A call of each method, with what its answer must satisfy."""
    needs_future = model.transition_covariates or any(f._covariates() for f in model.emissions_.values())
    future = {"z": np.resize(X["z"], 3)} if needs_future else None

    def score():
        assert model.score(X, lengths) < np.inf
        assert_numbers(model.score_sequences(X, lengths))

    def decode():
        for algorithm in ("viterbi", "map"):
            log_probability, path = model.decode(X, lengths, algorithm=algorithm)
            assert log_probability < np.inf
            assert set(path) <= set(range(model.n_components))

    def forecast():
        ahead = model.forecast(X, 3, lengths, future=future)
        assert_distributions(ahead.state_probabilities)
        assert_numbers(ahead.mean, ahead.quantile([0.01, 0.5]))

    def stream():
        live = model.stream(lag=2)
        assert_distributions(np.vstack([live.update(X), live.flush()]))

    def residuals():
        found = model.residuals(X, lengths)
        if not any(getattr(family, "lags", 0) for family in model.emissions_.values()):
            observed = np.column_stack([X[name] for columns in model.emissions_ for name in columns])
            assert_numbers(found[~np.isnan(observed).any(1)])

    return {
        "score": score,
        "decode": decode,
        "forecast": forecast,
        "stream": stream,
        "residuals": residuals,
        "predict_proba": lambda: assert_distributions(model.predict_proba(X, lengths)),
        "filter": lambda: assert_distributions(model.filter(X, lengths)),
        "bic": lambda: assert_numbers(model.bic(X, lengths)),
        "sample": lambda: assert_numbers(model.sample(3, future=future)[0]),
        "sample_paths": lambda: model.sample_paths(X, lengths, n=2),
        "stationary": lambda: assert_distributions(model.get_stationary_distribution()[None]),
        "summary": lambda: str(model.summary()),
        "standard_errors": lambda: model.standard_errors(X, lengths),
    }


def assert_sound(fitted, X, lengths, path):
    score = fitted.score(X, lengths)
    assert np.isfinite([score, fitted.log_likelihood_]).all()
    fitted.save(path)
    assert rh.load(path).score(X, lengths) == pytest.approx(score)


def ask_everything(model, X, lengths):
    for question in questions(model, X, lengths).values():
        with contextlib.suppress(ValueError):
            question()


@pytest.mark.parametrize("seed", range(CASES))
def test_every_method_answers_soundly_or_refuses(seed, tmp_path):
    built, fresh, X, lengths = draw(seed)
    ask_everything(built, X, lengths)
    for model in (built, fresh):
        try:
            model.fit(X, lengths)
        except ValueError:
            continue
        assert_sound(model, X, lengths, tmp_path / "model.json")
    if hasattr(fresh, "log_likelihood_"):
        ask_everything(fresh, X, lengths)
        assert_sound(fresh.partial_fit(X, lengths), X, lengths, tmp_path / "model.json")


@pytest.mark.parametrize("seed", range(CASES))
def test_posteriors_are_distributions_whatever_the_size_of_the_likelihoods(seed):
    dice = Dice(seed)
    k, rows = dice.pick([2, 3, 9, 17]), dice.pick([2, 9, 100])
    allowed = (dice.rng.random((k, k)) < dice.pick([0.3, 1])) | np.eye(k, dtype=bool)
    trellis = dice.simplex(k), dice.simplex(k, k, allowed=allowed), dice.real(rows, k).clip(None, 1e150)
    assert_distributions(inference.filter(*trellis))
    assert_distributions(inference.forward_backward(*trellis).posteriors)
    assert_distributions(textbook.expectations(*trellis, log=True).gamma)


def test_states_that_tie_far_behind_share_the_probability_when_they_return():
    trellis = [0.25] * 4, np.eye(4), np.array([[0, -1e30, -1e30, -1e30], [-3e30, 0, 0, 0]])
    shares = [0, 1 / 3, 1 / 3, 1 / 3]
    assert_allclose(inference.filter(*trellis), [[1, 0, 0, 0], shares])
    assert_allclose(inference.forward_backward(*trellis).posteriors, [shares] * 2)
    assert_allclose(inference.forward_backward(*trellis).transition_counts, np.diag(shares))
    assert_allclose(textbook.expectations(*trellis, log=True).gamma, [shares] * 2)


def test_a_stream_shares_a_faint_state_among_its_origins():
    chain = {"startprob": [0.5, 0.25, 0.25, 0], "transmat": np.eye(4)[[0, 3, 3, 3]]}
    model = rh.HMM(4, rh.Gaussian(mean=[0, 1e15, 1e15, 9e15], covariance=1), **chain)
    assert_allclose(model.stream(lag=1).update([[0], [9e15]]), [[0, 0.5, 0.5, 0]])


def test_an_explosive_forecast_is_refused():
    swings = rh.Gaussian(lags=1, mean=[0, 0], covariance=1, coefficients=[[1e100], [-1e100]])
    model = rh.HMM(2, swings, startprob=[0.5, 0.5], transmat=[[0.5, 0.5]] * 2)
    assert model.forecast([1.0], 3).mean.tolist() == [[0]] * 3
    with pytest.raises(ValueError, match="without bound by step 4"):
        model.forecast([1.0], 4).quantile(0.5)
    model.transmat_ = np.eye(2)
    with pytest.raises(ValueError, match="without bound by step 4"):
        model.forecast([1.0], 4)


@pytest.mark.parametrize("family", [rh.Gamma(), rh.LogNormal(), rh.Poisson(), rh.Gaussian(covariates=[1])])
def test_a_value_that_is_too_large_is_told_the_limit(family):
    with pytest.raises(ValueError, match=r"1e200 is not .*(1e150|2\^53)"):
        rh.HMM(2, family).fit([[1, 2], [3, 1e200]])


def test_a_table_past_the_limit_on_columns_is_refused():
    with pytest.raises(ValueError, match="100000 columns, not 100001"):
        rh.HMM(2).fit(np.zeros((2, 100_001)))


def test_counts_too_large_for_integers_are_sampled_as_floats():
    model = rh.HMM(1, rh.Poisson(rate=1e30), startprob=[1], transmat=[[1]])
    assert_allclose(model.sample(3)[0], 1e30)
