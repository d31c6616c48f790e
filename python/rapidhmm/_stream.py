"""State probabilities for rows as they arrive."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from . import _native
from ._data import Fields
from ._native import Data, Model
from ._typing import FloatArray, Observations


class Stream:
    """Follows one sequence, exactly and in constant memory. An estimator's `stream` makes one.

    It keeps the parameters that the estimator had then.
    """

    def __init__(
        self,
        model: Model,
        lag: int,
        fields: Sequence[Fields],
        read: Callable[[Observations], Data],
        width: int,
        is_plain: bool,
    ) -> None:
        self._native = _native.Stream(model, lag)
        self._symbols = {symbol for field in fields for symbol in field.symbols or ()}
        self._read, self._width = read, width
        self._is_plain = is_plain and not self._symbols and width == self._native.width

    def update(self, x: Observations) -> FloatArray:
        """Takes in one row or many, and answers for each row that now has `lag` rows after it: rows × states.

        One row is a number, a symbol, a dict, a row of a frame, or a flat list for a model of several
        columns. If any row is refused, the stream stays as it was.
        """
        rows = self._as_rows(x)
        return self._native.update((Data.plain(rows, None) if self._is_plain else None) or self._read(rows))

    def flush(self) -> FloatArray:
        """Answers for the rows that are still waiting, given all so far. Later rows continue the sequence."""
        return self._native.flush()

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of all rows so far."""
        return self._native.log_likelihood

    def _as_rows(self, x: Observations) -> Observations:
        if type(x) is np.ndarray:
            return x.reshape(1, -1) if x.ndim == 0 or (x.ndim == 1 and self._width > 1) else x
        if isinstance(x, float | int | np.number):
            return np.array([x])
        if x is None or (isinstance(x, str) and x in self._symbols):
            return [x]
        if isinstance(x, list | tuple):
            return [x] if self._width > 1 and x and np.ndim(x[0]) == 0 else x
        if getattr(x, "ndim", 0) == 1 and hasattr(x, "keys") and len(x) and isinstance(x.keys()[0], str):
            x = x.to_dict()
        if isinstance(x, Mapping) and all(np.ndim(value) == 0 for value in x.values()):
            return {name: [value] for name, value in x.items()}
        return x
