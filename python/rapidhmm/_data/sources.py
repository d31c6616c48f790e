"""Arrays, frames and lists of them, each seen as named columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._typing import AnyArray

NUMERIC_KINDS = "biuf"


class Source:
    """Columns of equal length."""

    #: The name of each column; its position where it has no other.
    names: list[str]
    #: Whether the names are the user's own.
    named = False
    #: Whether the columns may stand, in order, for columns of other names.
    positional = True
    #: The lengths of the sequences, if the input holds each apart.
    lengths: AnyArray | None = None
    #: All columns as one array of numbers, if they are stored so.
    matrix: AnyArray | None = None

    def column(self, index: int) -> AnyArray:
        """The values of one column, in which NaN or None is missing."""
        raise NotImplementedError

    def is_time(self, index: int) -> bool:
        """Whether a column holds dates or times, which are never observations."""
        values = self.column(index)
        return values.dtype.kind == "M" or hasattr(values[0], "strftime")

    def index(self) -> tuple[str, AnyArray] | None:
        """The name and the values of the rows' labels, if they have any."""
        return None

    def _name(self, names: Sequence[object], rows: int) -> None:
        if not rows or not names:
            raise ValueError(f"X is empty: it has {rows} rows and {len(names)} columns")
        self.names = [str(name) for name in names]
        self.named = self.names != _positions(len(names))
        self.positional = not self.named


class _Array(Source):
    def __init__(self, array: AnyArray) -> None:
        if not 1 <= array.ndim <= 3:
            raise ValueError(f"X must have 1, 2 or 3 dimensions, but has shape {array.shape}")
        if not array.size:
            raise ValueError(f"X is empty: its shape is {array.shape}")
        if array.ndim == 3:
            self.lengths = np.full(len(array), array.shape[1])
        self._array = (
            array if array.ndim == 2 else array.reshape(-1, array.shape[2] if array.ndim == 3 else 1)
        )
        self.names = _positions(self._array.shape[1])
        if array.dtype.kind in NUMERIC_KINDS:
            self.matrix = self._array

    def column(self, index: int) -> AnyArray:
        return self._array[:, index]


class _Columns(Source):
    """A dict of columns, or a structured array."""

    def __init__(self, names: Sequence[object], columns: Any) -> None:
        self._columns = [one_column(columns[name], f'column "{name}"') for name in names]
        self._name(names, min(map(len, self._columns), default=0))

    def column(self, index: int) -> AnyArray:
        return self._columns[index]


class _Frame(Source):
    """A frame or series of any library that narwhals knows."""

    def __init__(self, native: Any) -> None:
        import narwhals.stable.v2 as nw

        held = nw.from_native(native, eager_only=True, allow_series=True)
        if isinstance(held, nw.Series):
            self._series = [held]
            self._name([held.name or 0], len(held))
            self.positional = True
        else:
            self._series = list(held.iter_columns())
            self._name(held.columns, len(held))

    def column(self, index: int) -> AnyArray:
        return self._series[index].to_numpy()

    def is_time(self, index: int) -> bool:
        import narwhals.stable.v2 as nw

        series = self._series[index]
        if series.dtype.is_numeric():
            return False
        return series.dtype in (nw.Date, nw.Datetime, nw.Time) or hasattr(series[0], "strftime")

    def index(self) -> tuple[str, AnyArray] | None:
        index = getattr(self._series[0].to_native(), "index", None)
        if index is None:
            return None
        times = index.to_timestamp() if hasattr(index, "to_timestamp") else index
        return str(index.name or ""), np.asarray(times.values)


class _Stack(Source):
    """Sequences one after another. Named columns are matched by name."""

    def __init__(self, parts: list[Source]) -> None:
        first, self._parts = parts[0], parts
        self.names, self.named, self.positional = first.names, first.named, first.positional
        for number, part in enumerate(parts):
            if part.lengths is not None:
                raise ValueError(f"sequence {number} of X holds several sequences itself")
            if part.positional and len(part.names) != len(self.names):
                raise ValueError(
                    f"sequence {number} has {len(part.names)} columns, but sequence 0 has {len(self.names)}"
                )
        self.lengths = np.array([len(part.column(0)) for part in parts])
        matrices = [part.matrix for part in parts if part.matrix is not None]
        if len(matrices) == len(parts):
            self.matrix = np.concatenate(matrices)

    def column(self, index: int) -> AnyArray:
        if self.matrix is not None:
            return self.matrix[:, index]
        name, pieces = self.names[index], []
        for number, part in enumerate(self._parts):
            if not part.positional and name not in part.names:
                raise ValueError(f'sequence {number} has no column "{name}"')
            pieces.append(part.column(index if part.positional else part.names.index(name)))
        is_mixed = len({piece.dtype.kind in NUMERIC_KINDS for piece in pieces}) > 1
        return np.concatenate(pieces, dtype=object if is_mixed else None)

    def is_time(self, index: int) -> bool:
        return self._parts[0].is_time(index)


def source(X: Any) -> Source:
    """The columns of any input."""
    if isinstance(X, np.ndarray):
        if X.dtype.names:
            return _Columns(X.dtype.names, X)
        if not (X.dtype == object and X.ndim == 1 and _holds_sequences(X)):
            return _Array(_unmasked(X))
    if isinstance(X, Source):
        return X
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
        return _Columns(list(X), X)
    if isinstance(X, list | tuple | np.ndarray):
        return _Stack([source(part) for part in X]) if _holds_sequences(X) else _Array(_from_lists(X))
    if _is_frame(X):
        return _Frame(X)
    if hasattr(X, "toarray"):
        return _Array(X.toarray())
    if hasattr(X, "__array__") or isinstance(X, Sequence):
        return _Array(np.asarray(X))
    raise TypeError(f"X must be an array, a series, a frame or a list of them, not {type(X).__name__}")


def as_sequences(items: Sequence[Any]) -> Source:
    """The columns of items that are each a sequence, whatever their form."""
    return _Stack([source(item) for item in items])


def is_remote(X: Any) -> bool:
    """Whether this is a Dask frame, series or bag. A Dask array is read as any other array is."""
    kind = type(X)
    # An attribute that a class lacks takes a twentieth of a small call to look for.
    return kind is not np.ndarray and hasattr(kind, "__dask_graph__") and hasattr(kind, "map_partitions")


def one_column(values: Any, what: str) -> AnyArray:
    """The values of an input that has a single column."""
    columns = source(values)
    if len(columns.names) != 1:
        raise ValueError(f"{what} must be one column, not {len(columns.names)}")
    return columns.column(0)


def _positions(count: int) -> list[str]:
    return list(map(str, range(count)))


def _is_frame(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic | list | tuple | str | int | float | None):
        return False
    # The package itself, since a thread that imports only a part may go on while the rest still loads.
    import narwhals

    return narwhals.dependencies.is_into_dataframe(value) or narwhals.dependencies.is_into_series(value)


def _holds_sequences(items: Sequence[Any] | AnyArray) -> bool:
    """Whether the items are sequences, as opposed to rows. Their lengths play no part in that."""
    if not len(items):
        return False
    first = items[0]
    if isinstance(first, list | tuple):
        return bool(first) and isinstance(first[0], list | tuple | np.ndarray)
    return _is_frame(first) or getattr(first, "ndim", 0) >= 2


def _from_lists(rows: Any) -> AnyArray:
    try:
        array = np.asarray(rows)
    except ValueError:
        raise ValueError(
            "the rows of X differ in length; for several sequences, pass a list of 2-D arrays "
            "(x[:, None] for one column), of Series or of frames"
        ) from None
    # Beside a string, NumPy would turn every number and NaN into text.
    return np.asarray(rows, object) if array.dtype.kind in "SU" else array


def _unmasked(array: AnyArray) -> AnyArray:
    """A plain array, with NaN for what a masked array hides."""
    plain, mask = np.asarray(array), getattr(array, "mask", None)
    if mask is None or not mask.any():
        return plain
    return np.where(mask, np.nan, plain if plain.dtype.kind in NUMERIC_KINDS else plain.astype(object))
