"""What a model expects of rows that it has not seen: forecasts and one-step predictions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from . import _native
from ._native import Model
from ._typing import FloatArray


def observed_names(model: Model) -> list[str | int]:
    """The name of each observed column, or its position if it has none."""
    names = _native.column_names(model)
    return [names[place] or place for place, _, _ in model.observed_columns()]


class Prediction:
    """The predictive distribution of some rows. Each array is worked out when it is first asked for."""

    def __init__(self, native: _native.Forecast | _native.OneStep, model: Model, squeeze: bool) -> None:
        self._native, self._model, self._squeeze = native, model, squeeze

    @cached_property
    def state_probabilities(self) -> FloatArray:
        """The probability of each state: rows × states."""
        return self._shaped(self._native.state_probabilities())

    @cached_property
    def mean(self) -> FloatArray:
        """The expected value of each observed column: rows × columns.

        An angle has its mean direction. A categorical column has NaN, and is in `probabilities`.
        """
        return self._shaped(self._native.mean())

    @cached_property
    def probabilities(self) -> dict[str | int, FloatArray]:
        """For each categorical or binary column, the probability of each symbol: rows × symbols."""
        names, places = observed_names(self._model), _native.symbol_columns(self._model)
        return {names[place]: self._shaped(self._native.probabilities(place)) for place in places}

    def quantile(self, q: float | Sequence[float] | FloatArray) -> FloatArray:
        """The least value that each column stays at or below with probability `q`: rows × columns.

        Several levels add a first axis. The result is exact, but for the forecast of an autoregression from
        its second step on, where it comes from 100,000 simulated paths that are the same in every call.
        """
        levels = np.asarray(q, float)
        found = self._shaped(self._native.quantiles(levels.ravel().tolist()))
        return found.reshape(levels.shape + found.shape[1:])

    def _shaped(self, table: FloatArray) -> FloatArray:
        return table.squeeze(-3) if self._squeeze else table

    def __repr__(self) -> str:
        with np.printoptions(precision=4, suppress=True, threshold=60):
            shown = f"state_probabilities=\n{self.state_probabilities},\nmean=\n{self.mean}"
        return f"{type(self).__name__}({shown})"


class Forecast(Prediction):
    """What a model expects of the rows after the data. Each array has a row for each step.

    A forecast of each sequence has an axis of sequences before that of the steps.
    """


class OneStep(Prediction):
    """What a model expects of each row, given the earlier rows of its sequence.

    Where a row lacks one of a family's lags or covariates, that family's columns have NaN.
    """

    _native: _native.OneStep

    @cached_property
    def log_density(self) -> FloatArray:
        """The log-density of each row under its prediction. With an open end, they sum to the `score`."""
        return self._native.log_density()[:, 0]

    def __repr__(self) -> str:
        (rows, states), mean = self.state_probabilities.shape, self.log_density.mean()
        return (
            f"OneStep: {rows} rows and {states} states, with a mean log-density of {mean:.4g}\n"
            "See .state_probabilities, .mean, .quantile(q), .probabilities and .log_density"
        )
