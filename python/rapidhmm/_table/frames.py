"""The series of pandas, Polars and Arrow as typed columns, with their categories, masks and zones.

None of these libraries is imported until the user has passed an object of theirs.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .values import Columns, from_array, from_codes, other

#: What a pandas index without a name is called.
UNNAMED_INDEX = "(index)"


def is_instance(value: object, library: str, *classes: str) -> bool:
    """Whether the value is of one of a library's classes."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def is_series(value: object) -> bool:
    return (
        is_instance(value, "pandas", "Series", "Index", "Categorical")
        or is_instance(value, "polars", "Series")
        or is_instance(value, "pyarrow", "Array", "ChunkedArray")
    )


def named_series(frame: Any) -> list[tuple[object, Any]] | None:
    """The name and the values of each column, if this is a frame."""
    if is_instance(frame, "pandas", "DataFrame"):
        return list(frame.items())
    if is_instance(frame, "polars", "DataFrame"):
        return [(series.name, series) for series in frame.get_columns()]
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        return list(zip(frame.column_names, frame.columns, strict=True))
    if is_instance(frame, "polars", "LazyFrame"):
        raise TypeError("X is a lazy frame; collect() it first")
    if not hasattr(frame, "columns"):
        return None
    # The package itself, since a thread that imports only a part may go on while the rest still loads.
    import narwhals

    if not narwhals.dependencies.is_into_dataframe(frame):
        return None
    return [(one.name, one.to_numpy()) for one in narwhals.from_native(frame, eager_only=True).iter_columns()]


def index_levels(frame: Any) -> list[tuple[str, Any]]:
    """The levels of a pandas index that have a name or hold times. Any other only numbers the rows."""
    if not is_instance(frame, "pandas", "DataFrame", "Series"):
        return []
    index = frame.index
    levels = map(index.get_level_values, range(index.nlevels)) if index.nlevels > 1 else [index]
    return [
        (UNNAMED_INDEX if level.name is None else str(level.name), level)
        for level in levels
        if level.name is not None or level.dtype.kind in "Mm" or hasattr(level[0], "strftime")
    ]


def typed(series: Any) -> Columns:
    """A series of any library, or a flat array."""
    if isinstance(series, np.ndarray):
        return from_array(series)
    if is_instance(series, "polars", "Series"):
        return _from_polars(series)
    if is_instance(series, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(series)
    return _from_pandas(series)


def first_text(series: Any) -> str | None:
    """The first value of a series, if that is text."""
    value = series.iloc[0] if hasattr(series, "iloc") else series[0]
    value = value.as_py() if hasattr(value, "as_py") else value
    return value if isinstance(value, str) else None


def _from_pandas(series: Any) -> Columns:
    import pandas

    if isinstance(series.dtype, np.dtype):
        return from_array(series.to_numpy())
    values = getattr(series, "array", series)
    if isinstance(series.dtype, pandas.CategoricalDtype):
        return from_codes(values.codes, list(values.categories), "categories")
    if isinstance(series.dtype, pandas.ArrowDtype):
        return _from_arrow(values.__arrow_array__())
    if isinstance(series.dtype, pandas.DatetimeTZDtype):
        return from_array(values.tz_convert(None).to_numpy())
    if isinstance(series.dtype, pandas.PeriodDtype):
        return from_array(values.to_timestamp().to_numpy())
    if series.dtype.kind in "biuf" and hasattr(series.dtype, "numpy_dtype"):
        return from_array(values.to_numpy(series.dtype.numpy_dtype, na_value=0), values.isna())
    codes, distinct = values.factorize()
    return from_codes(codes, distinct.tolist())


def _from_polars(series: Any) -> Columns:
    import polars

    dtype = series.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        if dtype != polars.Enum:
            series = series.cast(polars.String)
            series = series.cast(polars.Enum(series.drop_nulls().unique(maintain_order=True)))
        codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        return from_codes(
            codes, series.dtype.categories.to_list(), "categories" if dtype == polars.Enum else "text"
        )
    if dtype.is_nested():
        return other("lists or other containers")
    if str(dtype) in ("Int128", "UInt128"):
        return from_array(np.array(series.to_list(), object))
    if (dtype.is_integer() or dtype == polars.Boolean) and series.has_nulls():
        return from_array(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    return from_array(series.to_numpy())


def _from_arrow(array: Any) -> Columns:
    import pyarrow
    from pyarrow import types

    if isinstance(array, pyarrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if types.is_string(kind) or types.is_large_string(kind):
        array = array.dictionary_encode()
    if types.is_dictionary(array.type):
        # A row is missing if its index is null, or if the entry that it points to is.
        is_valid = array.dictionary.is_valid().to_numpy(zero_copy_only=False)
        places = np.append(np.where(is_valid, is_valid.cumsum() - 1, -1), -1)
        codes = places[array.indices.cast(pyarrow.int32()).fill_null(-1).to_numpy()]
        distinct = array.dictionary.drop_null().to_pylist()
        is_plain_text = not array.type.ordered and all(isinstance(value, str | bytes) for value in distinct)
        return from_codes(codes, distinct, "text" if is_plain_text else "categories")
    if types.is_nested(kind):
        return other("lists or other containers")
    if (types.is_integer(kind) or types.is_boolean(kind)) and array.null_count:
        filled = array.fill_null(pyarrow.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
        return from_array(filled, array.is_null().to_numpy(zero_copy_only=False))
    return from_array(array.to_numpy(zero_copy_only=False))
