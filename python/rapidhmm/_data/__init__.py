"""Data as people hold it, turned into the arrays that the engine reads.

A `Source` gives the columns of an array, a frame or a list. A `Table` knows which of its rows form each
sequence, and picks out the `Fields` that a model reads.
"""

from .table import Fields, Table

__all__ = ["Fields", "Table"]
