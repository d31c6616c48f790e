"""What the analyses of a fitted model return."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._typing import FloatArray


class Forecast:
    """What a model expects of the rows after the data. Each array has a row for each step."""

    def __init__(self, native: _native.Forecast) -> None:
        self._native = native
        #: The probability of each state: steps × states.
        self.state_probabilities = native.state_probabilities()
        #: The expected value of each observed column, or for an angle its mean direction: steps × columns.
        self.mean = native.mean()

    def quantile(self, q: float | Sequence[float] | FloatArray) -> FloatArray:
        """The least value that each column stays at or below with probability `q`: steps × columns.

        Several levels add a first axis. The result is exact, but for an autoregression from its second step
        on, where it comes from 100,000 simulated paths that are the same in every call.
        """
        levels = np.asarray(q, float)
        return self._native.quantiles(levels.ravel().tolist()).reshape(levels.shape + self.mean.shape)

    def __repr__(self) -> str:
        return f"Forecast(state_probabilities=\n{self.state_probabilities},\nmean=\n{self.mean})"


class StandardErrors(dict[str, Any]):
    """The standard errors of each parameter, in that parameter's shape.

    A value that is not estimated has 0. A value has NaN if it is on the edge of its range, as a probability
    of zero is, or if the likelihood has no peak in it.
    """

    #: Under the same keys, whether each value is on the edge of its range.
    on_boundary: dict[str, Any]


class Summary:
    """A model's tables: text when printed, and HTML in a notebook."""

    def __init__(self, text: str, html: str) -> None:
        self._text, self._html = text, html

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html
