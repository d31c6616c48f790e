"""Results that Dask knows to have the rows of the user's frame.

Dask aligns two frames of different origins by their index, which is no row's identity if it repeats, as it
does in a frame that is read from several files. Only the outputs of partition-wise operations on one frame
are paired row by row. Scalar arguments do not count as an origin, so the results enter such an operation as
one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from dask import dataframe
from dask._collections import new_collection
from dask.dataframe.dask_expr._expr import Blockwise
from dask.delayed import Delayed

from .partitions import unchanged


class _AsScalar(Blockwise):
    """Passes each partition on, and is described as a scalar."""

    _parameters = ["frame"]  # noqa: RUF012
    _meta = np.int64(0)
    operation = staticmethod(unchanged)


def map_with_results(
    frame: Any, function: Callable[[Any, Any], Any], results: Sequence[Delayed], meta: Any
) -> Any:
    """The collection that `function` makes of each partition and its own one of the results."""
    series = dataframe.from_delayed(results, meta=("", np.int64), verify_meta=False)
    argument = new_collection(_AsScalar(series.expr))  # type: ignore[no-untyped-call]
    return frame.map_partitions(function, argument, meta=meta, enforce_metadata=False, align_dataframes=False)
