"""State probabilities for rows as they arrive."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container
from typing import Any

from . import _native
from ._native import Data, Model, Past
from ._table import Options, Schema, Table, as_rows
from ._typing import FloatArray, Observations


class Stream:
    """Follows one sequence, exactly and in constant memory. An estimator's `stream` makes one.

    It keeps the parameters that the estimator had then.
    """

    def __init__(
        self,
        model: Model,
        lag: int,
        data: Callable[[Observations, Past | None], Data],
        width: int,
        symbols: Container[str],
        has_lags: bool = False,
    ) -> None:
        self._native = _native.Stream(model, lag)
        self._data, self._width, self._symbols = data, width, symbols
        #: What the lags of formulas remember. Threads take turns, so that it stays in step with the rows.
        self._past, self._lock = Past() if has_lags else None, threading.Lock()

    def update(self, x: Observations) -> FloatArray:
        """Takes in one row or many, and answers for each row that now has `lag` rows after it: rows × states.

        One row is a number, a symbol, a dict, a row of a frame, or a flat list for a model of several
        columns. If any row is refused, the stream stays as it was.
        """
        rows = as_rows(x, self._width, self._symbols)
        if self._past is None:
            return self._native.update(self._data(rows, None))
        with self._lock:
            data = self._data(rows, self._past)
            (past,) = data.pasts(self._past)
            answers, self._past = self._native.update(data), past
        return answers

    def flush(self) -> FloatArray:
        """Answers for the rows that are still waiting, given all so far. Later rows continue the sequence."""
        return self._native.flush()

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of all rows so far."""
        return self._native.log_likelihood


def read_rows(rows: Observations, schema: Schema | None, as_given: bool, **options: Any) -> Table:
    """The table of some rows of a stream, which continue its one sequence in the order that they come."""
    schema = (schema or Schema()).replace(weights=None, order="rows")
    return Table(rows, Options(purpose="decode", schema=schema, as_given=as_given, **options))
