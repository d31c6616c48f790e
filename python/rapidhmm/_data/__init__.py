"""Data as people hold it, turned into the arrays that the engine reads.

A `Source` gives the columns of an array, a frame or a list. A `Table` knows which of its rows form each
sequence, and picks out the `Fields` that a model reads.
"""

from .groups import group_numbers
from .sources import NUMERIC_KINDS, as_sequences, is_remote
from .table import Fields, Table

__all__ = ["NUMERIC_KINDS", "Fields", "Table", "as_sequences", "group_numbers", "is_remote"]
