"""Continuous time: `Rates` to and from a native model, and what an estimator says of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from . import _chain, _native
from ._analysis import Analysable
from ._effects import Band
from ._native import Model
from ._settings import not_fitted, written
from ._table import covariates_at
from ._terminal import printable, tabulated
from ._times import lengths_of_time
from ._typing import AnyArray, FloatArray, Keywords, Matrix, Observations
from .chains import Rates


@dataclass(frozen=True, eq=False)
class RateEstimates:
    """The rates and what follows from them. Each is a `Band` of `estimate`, `lower` and `upper`."""

    #: The value of each term of the covariates at which the rates are taken.
    at: dict[str, float]
    #: The matrix Q: states × states.
    rates: Band
    #: The mean length of a stay in each state, which is infinite for an absorbing one.
    mean_stays: Band
    #: The transition matrix after the elapsed time, or a stack of them for several times.
    transitions: Band
    #: For each term, the factor by which one more unit multiplies each rate; NaN where there is no move.
    hazard_ratios: dict[str, Band]

    def __repr__(self) -> str:
        moves = np.argwhere(self.rates.estimate > 0).tolist()
        bands = {"rates": self.rates} | {
            f"hazard_ratios[{k!r}]": own for k, own in self.hazard_ratios.items()
        }
        rows = [
            [name, *move, *(one[*move] for one in band)] for name, band in bands.items() for move in moves
        ]
        rows += [["mean_stays", state, None, *own] for state, own in enumerate(np.transpose(self.mean_stays))]
        at = ", ".join(f"{term} = {value:.4g}" for term, value in self.at.items())
        table = tabulated(["", "state", "to", *Band._fields], rows, most=60)
        return f"RateEstimates{at and ' at '}{printable(at)}; see also .transitions\n{table}"


class Continuous(Analysable):
    """An estimator whose chain may run in continuous time."""

    transitions: Any = None
    transitions_: Any

    @property
    def rates_(self) -> FloatArray:
        """The matrix Q, whose rows sum to zero. With covariates, it is Q where all their terms are zero."""
        if not isinstance(self.transitions, Rates):
            raise AttributeError("rates_ needs transitions=Rates()", name="rates_")
        if written(self.transition_covariates):
            matrix = at_zero(self._chain_model())
            matrix.flags.writeable = False
            return matrix
        if self.transitions_.rates is None:
            raise AttributeError("rates_ is not set", name="rates_")
        return np.asarray(self.transitions_.rates)

    @rates_.setter
    def rates_(self, rates: Any) -> None:
        if not isinstance(self.transitions, Rates):
            raise ValueError("setting rates_ would have no effect, because transitions is not Rates()")
        if "transition_coefficients_" in vars(self):
            raise ValueError(
                "setting rates_ would have no effect, because transition_covariates drive the rates; "
                "set transition_coefficients_"
            )
        self.transitions_ = Rates(rates, self.transitions_.exact)

    def rates_at(self, covariates: Any = ()) -> FloatArray:
        """As `transmat_at`, the matrix Q at these values of the columns in `transition_covariates`."""
        return self._matrices(self._continuous("rates_at"), covariates, None)

    def transmat_at(self, covariates: Any = (), elapsed: Any = None) -> FloatArray:
        """The transition matrix into a row that has these values of the columns in `transition_covariates`.

        A dict or a list of single values gives one matrix, and a frame one for each row. The value given for
        a column also stands for its lags.

        With `Rates`, it is the matrix over this `elapsed` time, during which the covariates keep these
        values. A list of times adds a first axis.
        """
        if elapsed is None and isinstance(self.transitions, Rates):
            raise ValueError("with Rates, a transition matrix spans a length of time; give it as elapsed=")
        if elapsed is None:
            return super().transmat_at(covariates)
        model, times = self._continuous("elapsed"), lengths_of_time(elapsed)
        matrices = np.array([self._matrices(model, covariates, time) for time in times.flat])
        return matrices.reshape(*times.shape, *matrices.shape[1:])

    def rate_estimates(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        covariates: Any = None,
        elapsed: Any = 1.0,
        level: float = 0.95,
        sandwich: bool = False,
        **keywords: Unpack[Keywords],
    ) -> RateEstimates:
        """The rates, mean stays, hazard ratios and transition matrix with intervals, given the training data.

        The matrix spans the `elapsed` time, or each of several. `covariates` has a value for each column in
        `transition_covariates`; by default each term is at its mean in `X`.
        """
        self._continuous("rate_estimates")
        model, times = self._current(), lengths_of_time(elapsed)
        table = self._table(X, lengths, keywords, "score", model=model, schema=self._schema)
        terms = model.covariates or []
        if covariates is None:
            values = [table.mean(term) for term in terms]
        elif not terms:
            raise ValueError("covariates would have no effect, because there are no transition_covariates")
        else:
            rows, _ = covariates_at(terms, covariates, self._full_schema())
            if len(rows) != 1:
                raise ValueError(f"covariates must have one value for each column, but has {len(rows)} rows")
            values = rows[0].tolist()
        (rates, stays, matrices), ratios = _native.rate_estimates(
            model, table.data(model), values, times.ravel().tolist(), level, sandwich
        )
        return RateEstimates(
            at=dict(zip(terms, values, strict=True)),
            rates=Band(*rates),
            mean_stays=Band(*stays),
            transitions=Band(*matrices.reshape(3, *times.shape, *rates.shape[1:])),
            hazard_ratios={term: Band(*band) for term, band in ratios},
        )

    def _continuous(self, caller: str) -> Model:
        if not isinstance(self.transitions, Rates):
            raise ValueError(f"{caller} needs a chain in continuous time, as transitions=Rates() is")
        return self._chain_model()

    def _matrices(self, model: Model, covariates: Any, elapsed: float | None) -> FloatArray:
        matrix = partial(_native.rate_matrix, model, elapsed=elapsed)
        return _chain.at_each_row(matrix, model.covariates, covariates, self._full_schema())


def described(estimator: Any, chain: object, coefficients: Any, is_draft: bool) -> dict[str, Any]:
    """The chain as the native model takes it. Only a draft may lack both rates and `coefficients`."""
    if not isinstance(chain, Rates):
        raise TypeError(f"transitions_ must be Rates, as the argument transitions is, not {chain!r}")
    is_driven = bool(written(estimator.transition_covariates))
    if chain.rates is None and (coefficients is None or not is_driven) and not is_draft:
        raise not_fitted(AttributeError(name="transition_coefficients_" if is_driven else "rates_"))
    # Coefficients cannot say that a move is absent, so with covariates the argument's zeros go on saying it.
    given = estimator.transitions.rates if is_driven and chain.rates is None else chain.rates
    states, mask = _native.count(estimator.n_components, "n_components"), estimator.transition_mask
    pattern = _square(given, states, "rates_") if mask is None else _square(mask, states, "transition_mask")
    return {
        "kind": "rates",
        "exact": _exact(chain),
        "mask": None if pattern is None else (pattern != 0).ravel().tolist(),
        "rates": _square(chain.rates, states, "rates_"),
        "coefficients": coefficients if is_driven else None,
    }


def of(model: Model) -> Rates:
    """A model's chain. With covariates it has no rates, since the coefficients hold them."""
    return Rates(None if model.covariates else at_zero(model), _native.exact_states(model))


def as_argument(model: Model) -> Rates:
    """The argument for a model that was loaded. It has the rates only if a fit is to leave them alone."""
    held = (
        model.held_values("transition_coefficients")[:, 0] if model.covariates else model.held_values("rates")
    )
    return Rates(None if np.isnan(held).any() else at_zero(model), _native.exact_states(model))


def renumbered(chain: Rates, rates: Matrix, order: list[int]) -> Rates:
    """The chain with these `rates`, once old state `order[k]` is state k."""
    return Rates(rates, sorted(map(order.index, _exact(chain))))


def at_zero(model: Model) -> FloatArray:
    """The matrix Q where all terms are zero."""
    return _native.rate_matrix(model, _chain.at_zero(model.covariates, model.transition_options), None)


def _exact(chain: Rates) -> list[int]:
    return [
        _native.count(state, "each state in exact") for state in np.atleast_1d(np.array(chain.exact, object))
    ]


def _square(matrix: Matrix, states: int, name: str) -> AnyArray | None:
    if matrix is None:
        return None
    try:
        dense = np.asarray(matrix.toarray() if _chain.is_sparse(matrix) else matrix, float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a matrix of numbers, not {matrix!r}") from None
    if dense.shape != (states, states):
        raise ValueError(f"{name} must have shape ({states}, {states}), but has shape {dense.shape}")
    return dense
