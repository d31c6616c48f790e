"""Data as people hold it, handed to the native table layer.

`values` types one column, `frames` does so for the columns of pandas, Polars and Arrow, and `sources` finds
the columns of any input. Everything else is decided in Rust, and `Table` asks for it.
"""

from .._native import Schema
from .request import Options, Wanted, columns_of
from .rows import as_rows
from .sources import are_leading, is_remote
from .table import PlainTable, Table, covariates_at, read_covariates

__all__ = [
    "Options",
    "PlainTable",
    "Schema",
    "Table",
    "Wanted",
    "are_leading",
    "as_rows",
    "columns_of",
    "covariates_at",
    "is_remote",
    "read_covariates",
]
