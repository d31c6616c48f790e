"""Data as people hold it, handed to the native table layer.

`values` types one column, `frames` does so for the columns of pandas, Polars and Arrow, and `sources` finds
the columns of any input. Everything else is decided in Rust, and `Table` asks for it.
"""

from .._native import Schema
from .request import Options
from .rows import as_rows
from .sources import is_remote, positions
from .table import PlainTable, Table, read_covariates

__all__ = ["Options", "PlainTable", "Schema", "Table", "as_rows", "is_remote", "positions", "read_covariates"]
