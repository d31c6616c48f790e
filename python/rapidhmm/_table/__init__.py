"""Data as people hold it, handed to the native table layer.

`values` types one column, `frames` does so for the columns of pandas, Polars and Arrow, and `sources` finds
the columns of any input. Everything else is decided in Rust, and `Table` asks for it.
"""

from .._native import Schema
from .request import Options
from .rows import as_rows
from .sources import are_leading, is_remote
from .table import PlainTable, Table, read_covariates

__all__ = [
    "Options",
    "PlainTable",
    "Schema",
    "Table",
    "are_leading",
    "as_rows",
    "is_remote",
    "read_covariates",
]
