"""Random parameters and observations for every family."""

import numpy as np

import rapidhmm as rh

COVARIANCES = ["spherical", "diag", "full", "tied"]
# Observed is a Categorical with held values.
FAMILIES = [name for name in rh.families.__all__ if name not in ("Family", "Observed")] + ["Gaussian"] * 3
DATA = ["plain", "constant", "all missing", "gaps", "huge", "tiny", "offset", "outlier", "duplicated"]
DATA += ["rounded", "off"]


class Dice:
    """Valid values, which in a `wild` case reach for the ends of their range."""

    def __init__(self, seed, wild=True):
        self.rng = np.random.default_rng(seed)
        self.wild = self.pick([0, 0.3, 0.3, 1]) if wild else 0
        self.reach = self.pick([8, 30, 150, 300]) if wild else 8

    def chance(self, probability):
        return self.rng.random() < probability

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
                if covariates:
                    values["coefficients"] = self.real(k, 2, d, 1)
                return {"covariance_type": kind, "covariates": covariates}, values | {
                    "weights": self.simplex(k, 2)
                }
            case "Categorical" if lags and self.chance(0.5):
                table = self.simplex(k * 4**lags, 4).reshape(k, *[4] * (lags + 1))
                return {"n_symbols": 4, "lags": lags}, {"probabilities": table}
            case "StudentT" if kind == "full":
                values = {"mean": self.real(k, d), "scale": self.covariance(kind, [k], [], d)}
                return {"covariance_type": kind}, values | {"df": self.positive(k)}
            case "Poisson" | "NegativeBinomial" if self.chance(0.4):
                values = positive("rate") if name == "Poisson" else positive("mean", "shape")
                return {"zero_inflated": True}, values | {"zero_mass": self.share(k, d)}
            case "Categorical":
                return {"n_symbols": 4}, {"probabilities": self.simplex(k, 4)}
            case "Binomial":
                return {"trials": 6}, {"probability": self.share(k, d).round(self.pick([0, 300]))}
            case "Multinomial":
                return {"n_trials": self.pick([0, 1, 20, 10**9])}, {"probabilities": self.simplex(k, d)}
        return {}, {
            "StudentT": {"mean": self.real(k, d), **positive("scale", "df")},
            "LogNormal": {"log_mean": self.real(k, d), **positive("log_variance")},
            "Gamma": {"zero_mass": self.share(k, d) * self.pick([0, 1]), **positive("mean", "shape")},
            "Weibull": {"zero_mass": self.share(k, d) * self.pick([0, 1]), **positive("scale", "shape")},
            "WrappedCauchy": {
                "mean": self.rng.uniform(-np.pi, np.pi, (k, d)),
                "concentration": self.share(k, d),
            },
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
            case "rounded":
                x = x.round()
            case "off":
                x[x < 1.5] = 0
            case "duplicated":
                x[:] = x[np.arange(rows) % 2, :1]
        size, count = np.maximum(abs(x), 5e-324), np.minimum(abs(x).round(), 2**53 - 1)
        return {
            "LogNormal": size,
            **dict.fromkeys(["Gamma", "Weibull"], abs(x)),
            "Beta": np.minimum(size / (1 + size), 1 - 2**-53),
            **dict.fromkeys(["VonMises", "WrappedCauchy"], np.fmod(x, np.pi)),
            "Bernoulli": count % 2,
            "Binomial": count % 7,
            "Categorical": count % 4,
            **dict.fromkeys(["Multinomial", "Poisson", "NegativeBinomial"], count),
        }.get(name, x)
