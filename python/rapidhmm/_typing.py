"""Names for the types that recur."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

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

#: The names of the parameters that a fit leaves alone; or by name their values, with None for a free one.
Fixed: TypeAlias = Sequence[str] | Mapping[str, Any] | None

#: The family's name and options; the names of the observed columns, or their number; the text of the symbols;
#: the values of the parameters (None where unset); and what the user calls each.
#: The names or positions of columns, or a formula.
Covariates: TypeAlias = str | int | Sequence[str | int] | None
#: Covariates as the table layer takes them: a formula, or names.
Written: TypeAlias = str | list[str]
#: The names of a regression's `covariates`, and of any `shared` terms and `offsets`.
Predictor: TypeAlias = dict[str, list[Any]]
Emission: TypeAlias = tuple[
    str, dict[str, Any], list[str] | int, list[str] | None, dict[str, Any], dict[str, str]
]
Emissions: TypeAlias = tuple[Emission, ...]


class Keywords(TypedDict, total=False):
    """What can be said of the rows of `X`, in every method that takes it."""

    #: Each row's sequence, or the column or columns that give it.
    groups: Key
    #: Each row's known state, or the column that gives it. -1 or null is unknown.
    labels: Key
    #: The column of times, which is never modelled.
    time: Key
    #: "time" sorts each sequence by its times, and "rows" takes the rows as they come.
    order: str | None
    #: Each sequence's weight, or the column that gives it. Weight 3 counts as three copies.
    weights: Key
