"""One row of a stream, in any of the forms in which iterating over data gives it."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from .frames import is_series


def as_rows(x: Any, width: int, symbols: Container[str]) -> Any:
    """One row or many as an input that holds rows, for a model of `width` columns with these symbols."""
    if type(x) is np.ndarray and not x.dtype.names:
        return x.reshape(1, -1) if x.ndim == 0 or (x.ndim == 1 and width > 1) else x
    if isinstance(x, float | int | np.number | np.bool_):
        return np.array([x])
    if isinstance(x, np.ndarray | np.void):
        array = np.asanyarray(x)
        is_row = array.ndim == 0 or (array.ndim == 1 and width > 1 and not array.dtype.names)
        return array.reshape(1, -1) if is_row and not array.dtype.names else np.atleast_1d(array)
    if isinstance(x, str):
        return [x] if x in symbols else x
    if hasattr(x, "_asdict"):
        # pandas gives a column whose name is no identifier a field such as _1.
        # Then only the order of the columns is known.
        fields = {name: value for name, value in x._asdict().items() if name != "Index"}
        x = list(fields.values()) if any(name.startswith("_") for name in fields) else fields
    if isinstance(x, list | tuple):
        is_row = width > 1 and bool(x) and np.ndim(x[0]) == 0
        return [[None if value is np.ma.masked else value for value in x]] if is_row else x
    if is_series(x) and hasattr(x, "keys") and len(x) and isinstance(x.keys()[0], str):
        x = x.to_dict()
    if isinstance(x, Mapping):
        is_row = all(np.ndim(value) == 0 for value in x.values())
        return {name: [value] for name, value in x.items()} if is_row else x
    if hasattr(x, "as_py"):
        return [x.as_py()]
    return x if hasattr(x, "__len__") else [x]
