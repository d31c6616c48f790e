"""Arrays, frames and lists of them, each seen as named columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .._typing import AnyArray
from . import frames
from .values import NUMERIC_KINDS, Columns, as_array, from_array, joined, other


class Source:
    """Columns of equal length, which are typed when they are asked for."""

    #: Whether the names are the user's own, or stand in order for any others, or are an array's positions.
    naming: Literal["given", "default", "positions"] = "given"
    #: The lengths of the sequences, if the input holds each apart.
    lengths: AnyArray | None = None
    #: All columns as one array of numbers, if they are stored so.
    matrix: AnyArray | None = None

    def __init__(self, columns: Sequence[tuple[object, Any]], index: Sequence[tuple[str, Any]] = ()) -> None:
        self.names = [str(name) for name, _ in columns]
        #: Whether the columns are called anything but their positions.
        self.named = self.names != positions(len(columns))
        if not self.named:
            self.naming = "default"
        index = [(name, level) for name, level in index if name not in self.names]
        #: The levels of a pandas index, which are numbered after the columns.
        self.index_names = [name for name, _ in index]
        self._series = [series for _, series in (*columns, *index)]
        self.rows = min(map(len, self._series), default=0)
        if not self.rows:
            raise ValueError(f"X is empty: it has 0 rows and {len(columns)} columns")

    def column(self, place: int) -> Columns:
        """One column, or one level of the index."""
        return frames.typed(self._series[place])

    def first_text(self, place: int) -> str | None:
        """The first value of a column, if that is text."""
        series = self._series[place]
        is_numeric = getattr(getattr(series, "dtype", None), "kind", "O") in "biufMm"
        return None if is_numeric else frames.first_text(series)


class _Array(Source):
    def __init__(self, array: AnyArray) -> None:
        self.naming, self.named, self.index_names = "positions", False, []
        if not 1 <= array.ndim <= 3:
            raise ValueError(f"X must have 1, 2 or 3 dimensions, but has shape {array.shape}")
        if not array.size:
            raise ValueError(f"X is empty: its shape is {array.shape}")
        if array.ndim == 3:
            self.lengths = np.full(len(array), array.shape[1])
        if not (hasattr(array, "mask") and np.any(array.mask)):
            array = np.asarray(array)
        self._array = (
            array if array.ndim == 2 else array.reshape(-1, array.shape[2] if array.ndim == 3 else 1)
        )
        self.names, self.rows = positions(self._array.shape[1]), len(self._array)
        if array.dtype.kind in NUMERIC_KINDS and not hasattr(array, "mask"):
            self.matrix = self._array

    def column(self, place: int) -> Columns:
        return from_array(self._array[:, place])

    def first_text(self, place: int) -> None:
        return None


class _Stack(Source):
    """Sequences one after another. Named columns are matched by name."""

    def __init__(self, parts: list[Source]) -> None:
        first, self._parts = parts[0], parts
        self.names, self.named, self.naming = first.names, first.named, first.naming
        self.index_names = [
            name for name in first.index_names if all(name in part.index_names for part in parts)
        ]
        for number, part in enumerate(parts):
            if part.lengths is not None:
                raise ValueError(f"sequence {number} of X holds several sequences itself")
            if part.naming != "given" and len(part.names) != len(self.names):
                raise ValueError(
                    f"sequence {number} has {len(part.names)} columns, but sequence 0 has {len(self.names)}"
                )
        self.lengths = np.array([part.rows for part in parts])
        self.rows = int(self.lengths.sum())
        matrices = [part.matrix for part in parts if part.matrix is not None]
        if len(matrices) == len(parts):
            self.matrix = np.concatenate(matrices)

    def column(self, place: int) -> Columns:
        if self.matrix is not None:
            return from_array(self.matrix[:, place])
        name, pieces = [*self.names, *self.index_names][place], []
        for number, part in enumerate(self._parts):
            names = [*part.names, *part.index_names]
            if part.naming != "given" and place < len(self.names):
                pieces.append(part.column(place))
            elif name in names:
                pieces.append(part.column(names.index(name)))
            else:
                return other(f"nothing in sequence {number}, which has no such column")
        return joined(pieces)

    def first_text(self, place: int) -> str | None:
        return self._parts[0].first_text(place) if place < len(self.names) else None


def source(X: Any) -> Source:
    """The columns of any input."""
    if isinstance(X, np.ndarray):
        if X.dtype.names:
            return _of_columns({name: X[name] for name in X.dtype.names})
        if not (X.dtype == object and X.ndim == 1 and _holds_sequences(X)):
            return _Array(X)
    if isinstance(X, Source):
        return X
    if isinstance(X, list | tuple | np.ndarray):
        return as_sequences(X) if _holds_sequences(X) else _Array(_from_lists(X))
    if is_remote(X):
        raise TypeError(
            "only fit, score, predict and predict_proba take a Dask frame or bag, and only with a built-in "
            "family; compute() it first"
        )
    if isinstance(X, str):
        return _Array(np.frombuffer(X.encode("utf-32-le"), "<U1"))
    if isinstance(X, bytes):
        return _Array(np.frombuffer(X, "S1"))
    if isinstance(X, Mapping):
        return _of_columns(X)
    if frames.is_series(X):
        single = Source([(getattr(X, "name", None) or 0, X)], frames.index_levels(X) if len(X) else ())
        single.naming = "default"
        return single
    if (columns := frames.named_series(X)) is not None:
        return Source(columns, frames.index_levels(X) if len(X) else ())
    if hasattr(X, "toarray"):
        return _Array(X.toarray())
    if hasattr(X, "__array__") or isinstance(X, Sequence):
        # Computing a Dask array keeps its mask, which converting it would lose.
        return _Array(np.asanyarray(X.compute() if hasattr(X, "__dask_graph__") else X))
    raise TypeError(f"X must be an array, a series, a frame or a list of them, not {type(X).__name__}")


def as_sequences(items: Sequence[Any] | AnyArray) -> Source:
    """The columns of items that are each a sequence, whatever their form."""
    return _Stack([source(item) for item in items])


def is_remote(X: Any) -> bool:
    """Whether this is a Dask frame, series or bag. A Dask array is read as any other array is."""
    kind = type(X)
    # An attribute that a class lacks takes a twentieth of a small call to look for.
    return kind is not np.ndarray and hasattr(kind, "__dask_graph__") and hasattr(kind, "map_partitions")


def one_column(values: Any, what: str) -> Source:
    """An input that must have a single column."""
    columns = source(values)
    if len(columns.names) != 1:
        raise ValueError(f"{what} must be one column, not {len(columns.names)}")
    return columns


def _of_columns(columns: Mapping[Any, Any]) -> Source:
    def series(name: object, values: Any) -> Any:
        if frames.is_series(values) or (isinstance(values, np.ndarray) and values.ndim == 1):
            return values
        single = one_column(values, f'column "{name}"')
        return single._array[:, 0] if isinstance(single, _Array) else as_array(single.column(0))

    return Source([(name, series(name, values)) for name, values in columns.items()])


def positions(count: int) -> list[str]:
    """The names of this many columns that have no others."""
    return list(map(str, range(count)))


def are_leading(names: Sequence[str]) -> bool:
    """Whether these positions, which ascend, are those of the first columns of an array."""
    return int(names[-1]) == len(names) - 1


def _holds_sequences(items: Sequence[Any] | AnyArray) -> bool:
    """Whether the items are sequences, as opposed to rows. Their lengths play no part in that."""
    if not len(items):
        return False
    first = items[0]
    if isinstance(first, list | tuple):
        return bool(first) and isinstance(first[0], list | tuple | np.ndarray)
    if isinstance(first, np.ndarray):
        return first.ndim >= 2 or (first.ndim == 1 and bool(first.dtype.names))
    return frames.is_series(first) or hasattr(first, "columns") or getattr(first, "ndim", 0) >= 2


def _from_lists(rows: Any) -> AnyArray:
    # NumPy's own conversion would drop the masks of rows.
    has_masks = any(issubclass(kind, np.ndarray) and hasattr(kind, "mask") for kind in set(map(type, rows)))
    if has_masks:
        rows = [np.ma.asanyarray(row).tolist() for row in rows]
    try:
        array = np.asarray(rows)
    except ValueError:
        raise ValueError(
            "the rows of X differ in length; for several sequences, pass a list of 2-D arrays "
            "(x[:, None] for one column), of Series or of frames"
        ) from None
    # Beside a string, NumPy would turn every number and NaN into text.
    return np.asarray(rows, object) if array.dtype.kind in "SU" else array
