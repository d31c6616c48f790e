"""The wait until the chain reaches some states, or stops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from . import _native
from ._typing import FloatArray


class TimeTo:
    """For each sequence, the distribution of the wait from its last row: in rows, or in continuous time.

    The wait is zero if the chain is already there, and infinite if it never arrives. Groups come in the order
    of their first rows.
    """

    def __init__(self, native: _native.TimeTo) -> None:
        self._native = native

    @cached_property
    def mean(self) -> FloatArray:
        """The expected wait of each sequence. It is infinite if the chain may never arrive."""
        return self._native.mean()

    def quantile(self, q: float | Sequence[float] | FloatArray) -> FloatArray:
        """The least wait that is enough with probability `q`. Several levels add a first axis."""
        return self._at_each(self._native.quantile, q)

    def probability(self, within: float | Sequence[float] | FloatArray = math.inf) -> FloatArray:
        """The probability of arriving `within` this wait, or ever. Several waits add a first axis."""
        return self._at_each(self._native.probability, within)

    def _at_each(
        self, answer: Callable[[float], FloatArray], given: float | Sequence[float] | FloatArray
    ) -> FloatArray:
        values = np.asarray(given, float)
        return np.reshape(
            [answer(value) for value in values.ravel().tolist()], values.shape + self.mean.shape
        )

    def __repr__(self) -> str:
        return f"TimeTo(mean={self.mean})"
