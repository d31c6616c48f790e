"""Names for the types that recur."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.random import Generator, RandomState

AnyArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
FloatArray: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
IntArray: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]

#: An array, a series, a frame, or a list of them.
Observations: TypeAlias = Any
#: A column's name, several names, or a value for each row.
Key: TypeAlias = Any
#: A dense or SciPy sparse matrix.
Matrix: TypeAlias = Any
Seed: TypeAlias = "int | RandomState | Generator | None"

#: For each emission: the family's name and options, the number of observed columns, the values of the
#: parameters by name (None where unset), and what the user calls each parameter.
Emissions: TypeAlias = tuple[tuple[str, dict[str, Any], int, dict[str, Any], dict[str, str]], ...]
