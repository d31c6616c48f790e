"""The families of emissions for `rapidhmm.HMM`.

A family holds its options and the values of its parameters. Values that are passed to it are where a fit
starts, or with the model's `fixed` where it stays; one number stands for all states. A parameter has an entry
for each state, and for a group of columns one for each state and column.

Every family takes `covariates`: a list of columns or a formula for its mean, or a dict of them by parameter.
`penalty` shrinks their coefficients. A regression is held in `intercept`, `coefficients` and
`shared_coefficients`, on the scale of its link, and `terms` and `shared_terms` name their last axes. The
parameter itself then has its value where all terms are zero, and may be given in place of `intercept`.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from . import _native, _priors
from ._native import Model
from ._regression import Regressable
from ._settings import argument_names, names_of
from ._table import Table, Wanted, columns_of

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Family",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "LogNormal",
    "Multinomial",
    "NegativeBinomial",
    "Observed",
    "Poisson",
    "StudentT",
    "VonMises",
    "Weibull",
    "WrappedCauchy",
]


class Family(Regressable):
    """A kind of distribution for the observations in each state."""

    #: The engine's name for the family.
    _name: ClassVar[str]
    #: The engine's other families that the class stands for, each with the arguments that choose it.
    _variants: ClassVar[dict[str, dict[str, Any]]] = {}
    #: What a model that is built by hand takes for a parameter that is left out.
    _usual_values: ClassVar[dict[str, float]] = {}

    def __copy__(self) -> Self:
        # Every fit copies its families, and the general way to do that takes several times as long.
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    @classmethod
    def _from_options(cls, options: dict[str, Any]) -> Self:
        return cls()

    def _native_name(self) -> str:
        """The engine's name for the family with these options."""
        return next((name for name, chosen in self._variants.items() if self._has(chosen)), self._name)

    def _has(self, arguments: dict[str, Any]) -> bool:
        return all(getattr(self, name) == value for name, value in arguments.items())

    def _options(self, states: int) -> dict[str, Any]:
        """The options of the native family."""
        return {}

    def _native_values(self, states: int) -> dict[str, Any]:
        """The values of the native family's parameters, or None for each that is not set."""
        return self._checked_values()

    def _check_attributes(self) -> None:
        """Refuses an attribute that is no parameter or option, since assigning it has had no effect."""
        kind: type = type(self)
        for name in vars(self).keys() - argument_names(kind):
            if not name.startswith("_"):
                raise ValueError(
                    f"{kind.__name__} has no parameter {name!r}; it has {', '.join(self._parameters)}"
                )

    def _with_usual_values(self) -> Self:
        missing = {name: value for name, value in self._usual_values.items() if getattr(self, name) is None}
        missing = {name: value for name, value in missing.items() if name not in self._formulas()}
        return copy.copy(self).set_params(**missing) if missing else self

    def _symbols(self) -> list[str] | None:
        return names_of(getattr(self, "symbols", None)) or None

    def _suit(self, table: Table, columns: Sequence[str]) -> None:
        """Takes the options that were left open from these columns of the training data."""

    def _learn(self, model: Model, index: int) -> None:
        """Takes what a fit has added to the options of this emission of a model."""

    def _settings(self) -> dict[str, Any]:
        """The arguments that the model itself does not tell."""
        settings = {name: own for name, own in self.get_params().items() if name in ("min_covar", "prior")}
        return (
            settings | {"covariates": self._formulas()} if isinstance(self.covariates, Mapping) else settings
        )

    def _covariates(self) -> list[Wanted]:
        """What the family asks of a table beside its own columns."""
        return columns_of(self._formulas().values())

    def _takes_unknown(self) -> bool:
        """Whether a symbol that the family does not have is a missing value."""
        return False

    def _column_axes(self, parameter: str) -> tuple[int, ...]:
        """The axes of a parameter that run over the observed columns."""
        return (-1,)

    def _configure(self, model: Model, index: int) -> None:
        """Tells the model, of which this is the emission with this index, of priors and floors."""


class _Normal(Family):
    covariance_type: str
    min_covar: float | None

    def _column_axes(self, parameter: str) -> tuple[int, ...]:
        if parameter == "covariance":
            return {"spherical": (), "diag": (-1,)}.get(self.covariance_type, (-2, -1))
        return {"mean": (-1,), "coefficients": (-2,)}.get(parameter, ())

    def _configure(self, model: Model, index: int) -> None:
        if self.min_covar is not None:
            names = model.emission_parameters()[index]
            if "covariance" not in names:
                raise ValueError("min_covar cannot be used with covariates of the covariance")
            floors = _priors.spread(self.min_covar, [model.emissions()[index]["width"]], "min_covar")
            model.set_floor(names["covariance"], _priors.not_negative(floors, "min_covar").tolist())


@dataclass(repr=False, eq=False)
class Gaussian(_Normal):
    """Normal distributions, with `covariance_type` "spherical", "diag", "full" or "tied".

    With `lags` or `covariates` it is a switching regression, whose expected row is
    `mean + coefficients @ (regressors - origin)`. The regressors are the covariates and then the observed
    columns at each lag. `origin` is zero but for a regressor that lies very far from zero for its spread.
    """

    _name = "gaussian"
    _parameters = ("mean", "covariance", "coefficients", "origin")

    covariance_type: str = "diag"
    _: KW_ONLY
    lags: int = 0
    min_covar: float | None = None
    mean: Any = None
    covariance: Any = None
    origin: Any = None

    def _options(self, states: int) -> dict[str, Any]:
        lags = _native.count(self.lags, "lags")
        return {"covariance_type": self.covariance_type, "lags": lags}

    @classmethod
    def _from_options(cls, options: dict[str, Any]) -> Self:
        return cls(options["covariance_type"], lags=options["lags"])


@dataclass(repr=False, eq=False)
class GaussianMixture(_Normal):
    """A mixture of `n_mix` normal distributions in each state. Each parameter has an axis of components
    after that of the states; a "tied" matrix is shared by the components of one state. With `covariates`,
    each component is a regression as a `Gaussian`'s state is."""

    _name = "gaussian-mixture"
    _parameters = ("mean", "covariance", "weights", "coefficients", "origin")

    n_mix: int = 2
    covariance_type: str = "diag"
    _: KW_ONLY
    min_covar: float | None = None
    weights: Any = None
    mean: Any = None
    covariance: Any = None
    origin: Any = None

    @classmethod
    def _from_options(cls, options: dict[str, Any]) -> Self:
        return cls(options["components"], options["covariance_type"])

    def _options(self, states: int) -> dict[str, Any]:
        return {"components": _native.count(self.n_mix, "n_mix"), "covariance_type": self.covariance_type}


@dataclass(repr=False, eq=False, kw_only=True)
class StudentT(Family):
    """Heavy tails: (x - `mean`) / `scale` has Student's t distribution with `df` degrees of freedom.

    With `covariance_type` "full", a group of columns is multivariate t. Each state then has one `df`, and its
    `scale` is a matrix in squared units, which is the covariance times (`df` - 2) / `df`.
    """

    _name = "student-t"
    _variants: ClassVar = {"multivariate-t": {"covariance_type": "full"}}
    _parameters = ("mean", "scale", "df", "coefficients", "origin")

    covariance_type: str = "diag"
    mean: Any = None
    scale: Any = None
    df: Any = None
    origin: Any = None

    @classmethod
    def _from_options(cls, options: dict[str, Any]) -> Self:
        return cls()

    def _options(self, states: int) -> dict[str, Any]:
        if self.covariance_type not in ("diag", "full"):
            raise ValueError(
                f'StudentT\'s covariance_type must be "diag" or "full", not {self.covariance_type!r}; '
                "for one matrix in all states, name the scale in `shared`"
            )
        return {}

    def _column_axes(self, parameter: str) -> tuple[int, ...]:
        if self.covariance_type == "diag":
            return super()._column_axes(parameter)
        return {"mean": (-1,), "scale": (-2, -1), "coefficients": (-2,)}.get(parameter, ())


@dataclass(repr=False, eq=False, kw_only=True)
class LogNormal(Family):
    """Positive numbers whose logarithm is normal, with `log_mean` and `log_variance`."""

    _name = "log-normal"
    _parameters = ("log_mean", "log_variance")

    log_mean: Any = None
    log_variance: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class Gamma(Family):
    """Zero with probability `zero_mass`, and otherwise gamma distributed with variance `mean`² / `shape`.
    A model that is built by hand has a `zero_mass` of 0 unless it is given one."""

    _name = "gamma"
    _parameters = ("mean", "shape", "zero_mass")
    _usual_values: ClassVar = {"zero_mass": 0.0}

    mean: Any = None
    shape: Any = None
    zero_mass: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class Weibull(Family):
    """Zero with probability `zero_mass`, and otherwise above x with probability
    exp(-(x / `scale`) ** `shape`). A model that is built by hand has a `zero_mass` of 0 unless given one."""

    _name = "weibull"
    _parameters = ("scale", "shape", "zero_mass")
    _usual_values: ClassVar = {"zero_mass": 0.0}

    scale: Any = None
    shape: Any = None
    zero_mass: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class Beta(Family):
    """Proportions strictly between 0 and 1, with `mean` a / (a + b) and `concentration` a + b."""

    _name = "beta"
    _parameters = ("mean", "concentration")

    mean: Any = None
    concentration: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class VonMises(Family):
    """Angles in radians, with a density in proportion to exp(`concentration` cos(x - `mean`))."""

    _name = "von-mises"
    _parameters = ("mean", "concentration")

    mean: Any = None
    concentration: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class WrappedCauchy(Family):
    """Angles in radians, with a sharper peak and heavier tails than `VonMises`. `concentration`, from 0 to 1,
    is the expected cosine of x - `mean`."""

    _name = "wrapped-cauchy"
    _parameters = ("mean", "concentration")

    mean: Any = None
    concentration: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class Bernoulli(Family):
    """0 or 1, or one of two `symbols`; `probability` is that of a 1, or of the second symbol."""

    _name = "bernoulli"
    _parameters = ("probability",)

    symbols: Sequence[str] | None = None
    probability: Any = None

    def _suit(self, table: Table, columns: Sequence[str]) -> None:
        if self.symbols is None:
            self.symbols = _symbols_in(table, columns)
        if self.symbols is not None and len(self.symbols) != 2:
            raise ValueError(f"Bernoulli needs two symbols, but {', '.join(columns)} has {len(self.symbols)}")


@dataclass(repr=False, eq=False)
class Binomial(Family):
    """Successes among `trials`, each of which has this `probability`. `trials` is a number, or the name of a
    column."""

    _name = "binomial"
    _parameters = ("probability",)

    trials: int | str | None = None
    _: KW_ONLY
    probability: Any = None

    @classmethod
    def _from_options(cls, options: dict[str, Any]) -> Self:
        trials = options["trials"]
        return cls(trials if isinstance(trials, str) else int(trials))

    def _options(self, states: int) -> dict[str, Any]:
        if self.trials is None:
            raise ValueError("Binomial needs trials: a number, or the name of a column")
        return {
            "trials": self.trials if isinstance(self.trials, str) else _native.count(self.trials, "trials")
        }

    def _covariates(self) -> list[Wanted]:
        return [*([self.trials] if isinstance(self.trials, str) else []), *super()._covariates()]


@dataclass(repr=False, eq=False)
class Categorical(Family):
    """One column of the numbers 0 to `n_symbols` - 1, or of the strings `symbols`. A fit finds either in the
    data unless it is given. `probabilities` is states × symbols, and `prior` its Dirichlet concentration.
    With `unknown="missing"`, any other symbol is a missing value, and not an error.

    With `lags`, each state is a Markov chain of that order, and `probabilities` has one more axis of
    symbols for each lag, the earliest first. A row that lacks one of its lags counts as missing.
    """

    _name = "categorical"
    _parameters = ("probabilities",)

    n_symbols: int | None = None
    _: KW_ONLY
    symbols: Sequence[str] | None = None
    lags: int = 0
    unknown: str = "error"
    prior: Any = 1.0
    probabilities: Any = None

    @classmethod
    def _from_options(cls, options: dict[str, Any]) -> Self:
        return cls(lags=options.get("lags", 0))

    def _options(self, states: int) -> dict[str, Any]:
        lags = {"lags": order} if (order := _native.count(self.lags, "lags")) else {}
        if self.n_symbols is not None:
            return {"symbols": _native.count(self.n_symbols, "n_symbols"), **lags}
        return {"symbols": _native.last_axis(self._first_values(), states), **lags}

    def _takes_unknown(self) -> bool:
        if self.unknown not in ("error", "missing"):
            raise ValueError(f'unknown must be "error" or "missing", not {self.unknown!r}')
        return self.unknown == "missing"

    def _column_axes(self, parameter: str) -> tuple[int, ...]:
        return ()

    def _suit(self, table: Table, columns: Sequence[str]) -> None:
        if self.symbols is None:
            self.symbols = _symbols_in(table, columns)
        if self.n_symbols is None and self._first_values() is None:
            self.n_symbols = table.count_symbols(columns[0]) if self.symbols is None else len(self.symbols)

    def _configure(self, model: Model, index: int) -> None:
        if not _priors.is_just(self.prior, 1):
            if self._formulas():
                raise ValueError("prior cannot be used with covariates; penalty shrinks their coefficients")
            _priors.dirichlet(model, model.emission_parameters()[index]["probabilities"], self.prior, "prior")


@dataclass(repr=False, eq=False)
class Observed(Categorical):
    """One column that holds the state itself: its number from 0, or else one of `symbols`, which lists the
    column's values in the order of the states. It is a `Categorical` whose identity matrix is held.

    Symbols name the states, unless one of them is a number, which could be mistaken for a state's own.
    """

    n_symbols: int | None = field(default=None, init=False)

    def _options(self, states: int) -> dict[str, Any]:
        if self.lags or self._formulas():
            raise ValueError("Observed takes no lags or covariates, since its column is the state")
        if (count := len(self._symbols() or range(states))) != states:
            raise ValueError(f"Observed has {count} symbols, but the model has {states} states")
        return {"symbols": states}

    def _native_values(self, states: int) -> dict[str, Any]:
        return {"probabilities": np.eye(states) if self.probabilities is None else self.probabilities}

    def _suit(self, table: Table, columns: Sequence[str]) -> None:
        if self.symbols is None and (found := _symbols_in(table, columns)):
            raise ValueError(
                f"column {columns[0]!r} holds text, so Observed needs its values in the order of the states, "
                f"as in Observed(symbols={found[:12]})"
            )

    def _check_numbers(self, table: Table, column: str, states: int) -> None:
        if self.symbols is None and (count := table.count_symbols(column)) > states:
            raise ValueError(
                f"column {column!r} holds {count - 1}, but the {states} states count from 0; list its values "
                f"in the order of the states, as in Observed(symbols={[*range(count - states, count)][:12]})"
            )

    def _symbol_of_each_state(self) -> list[str]:
        """Nothing if the column holds the states' own numbers."""
        symbols = list(self._symbols() or ())
        if self.probabilities is None or np.shape(self.probabilities) != (len(symbols), len(symbols)):
            return symbols
        return [symbols[code] for code in np.argmax(self.probabilities, axis=1)]

    def _settings(self) -> dict[str, Any]:
        return {"observed": True}

    def _configure(self, model: Model, index: int) -> None:
        model.hold(model.emission_parameters()[index]["probabilities"])


@dataclass(repr=False, eq=False)
class Multinomial(Family):
    """A group of columns that count outcomes with these `probabilities`. A row that is sampled or forecast
    has `n_trials` trials, or else as many as a typical training row."""

    _name = "multinomial"
    _parameters = ("probabilities",)
    _fitted_trials = None

    n_trials: int | None = None
    _: KW_ONLY
    probabilities: Any = None

    @classmethod
    def _from_options(cls, options: dict[str, Any]) -> Self:
        return cls(options["trials"])

    def _options(self, states: int) -> dict[str, Any]:
        trials = None if self.n_trials is None else _native.count(self.n_trials, "n_trials")
        return {"trials": trials, "fitted_trials": self._fitted_trials}

    def _learn(self, model: Model, index: int) -> None:
        self._fitted_trials = model.emissions()[index]["options"].get("fitted_trials")


@dataclass(repr=False, eq=False, kw_only=True)
class Poisson(Family):
    """Counts of independent events, `rate` on average. If they are `zero_inflated`, a count is instead zero
    with probability `zero_mass`."""

    _name = "poisson"
    _variants: ClassVar = {"zero-inflated-poisson": {"zero_inflated": True}}
    _parameters = ("rate", "zero_mass")

    zero_inflated: bool = False
    rate: Any = None
    zero_mass: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class NegativeBinomial(Family):
    """Counts that vary more than Poisson counts do: their variance is `mean` + `mean`² / `shape`. If they
    are `zero_inflated`, a count is instead zero with probability `zero_mass`."""

    _name = "negative-binomial"
    _variants: ClassVar = {"zero-inflated-negative-binomial": {"zero_inflated": True}}
    _parameters = ("mean", "shape", "zero_mass")

    zero_inflated: bool = False
    mean: Any = None
    shape: Any = None
    zero_mass: Any = None


#: Each family's class, by the engine's name for it.
_BY_NAME: dict[str, type[Family]] = {
    globals()[name]._name: globals()[name] for name in __all__ if name not in ("Family", "Observed")
}
_BY_NAME |= {name: kind for kind in _BY_NAME.values() for name in kind._variants}


def _symbols_in(table: Table, columns: Sequence[str]) -> list[str] | None:
    """The symbols of these columns together; None if they hold numbers."""
    first, *others = (table.symbols(name) or [] for name in columns)
    are_alike = all(symbols == first for symbols in others)
    return (first if are_alike else _native.sorted_symbols([*{*first}.union(*others)])) or None
