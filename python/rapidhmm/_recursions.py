"""The arguments of `rapidhmm.inference` in the form that the native recursions read.

Shapes are checked here, and values there.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ._typing import AnyArray, FloatArray, IntArray, Matrix
from .chains import Kronecker, StayOrJump


class Factors(NamedTuple):
    """One matrix, or the factors of a Kronecker product, each with its number of states."""

    factors: list[tuple[Matrix, int]]
    #: What the user gave, whose form the counts take.
    given: Matrix

    def count_len(self) -> int:
        # The counts of a product end with the arrivals in each state.
        arrivals = math.prod(states for _, states in self.factors) if len(self.factors) > 1 else 0
        return int(sum(matrix.size for matrix, _ in self.factors) + arrivals)

    def shape_counts(self, counts: FloatArray) -> Any:
        is_product = isinstance(self.given, Kronecker)
        shaped, first = [], 0
        for (matrix, _), given in zip(
            self.factors, self.given.factors if is_product else [self.given], strict=True
        ):
            part, first = counts[first : first + matrix.size], first + matrix.size
            if _is_sparse(matrix):
                layout = part, matrix.indices.copy(), matrix.indptr.copy()
                shaped.append(type(given)(type(matrix)(layout, shape=matrix.shape)))
            else:
                shaped.append(part.reshape(matrix.shape))
        return tuple(shaped) if is_product else shaped[0]


class Stack(NamedTuple):
    """A matrix for each row or step, or those that an index picks."""

    matrices: AnyArray
    index: IntArray | None  # type: ignore[assignment]

    def count_len(self) -> int:
        return self.matrices.size

    def shape_counts(self, counts: FloatArray) -> Any:
        return counts.reshape(self.matrices.shape)


class Jumps(NamedTuple):
    """A chain that stays or jumps."""

    jump: FloatArray
    target: FloatArray

    def count_len(self) -> int:
        return 2 * len(self.target)

    def shape_counts(self, counts: FloatArray) -> Any:
        return counts.reshape(2, -1)


class Inputs(NamedTuple):
    """All that a native call reads."""

    startprob: FloatArray
    transitions: Factors | Stack | Jumps
    log_likelihoods: AnyArray
    lengths: Any
    endprob: FloatArray | None
    emission_of: AnyArray | None
    weights: FloatArray | None
    normalized: bool
    log: bool
    n_jobs: int | None


def read(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Any,
    lengths: Any = None,
    *,
    endprob: Any = None,
    emission_of: Any = None,
    transmat_index: Any = None,
    weights: Any = None,
    normalized: bool = True,
    log: bool = False,
    n_jobs: int | None = None,
) -> Inputs:
    """The inputs of a call."""
    start = _vector(startprob, "startprob", "state")
    table, lengths = _table(log_likelihoods, lengths)
    return Inputs(
        start,
        _transitions(transmat, transmat_index, len(start), len(table), lengths),
        table,
        lengths,
        None if endprob is None else _vector(endprob, "endprob", "state"),
        None if emission_of is None else _columns(emission_of, len(table), len(start)),
        None if weights is None else _vector(weights, "weights", "sequence"),
        bool(normalized),
        bool(log),
        n_jobs,
    )


def _is_sparse(matrix: Matrix) -> bool:
    return hasattr(matrix, "tocsr")


def _numbers(values: Any, name: str) -> FloatArray:
    try:
        return np.asarray(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers ({error})") from None


def _vector(values: Any, name: str, entry: str) -> FloatArray:
    """One number for each state, row or sequence. Axes of length one are dropped."""
    vector = _numbers(values, name)
    if vector.size != max(vector.shape, default=1) or not vector.size:
        raise ValueError(
            f"{name} must have one axis, with an entry for each {entry}, but has shape {vector.shape}"
        )
    return vector.reshape(-1)


def _whole_numbers(values: Any, name: str) -> AnyArray:
    array = np.asarray(values)
    if array.dtype.kind not in "biu":
        raise ValueError(f"{name} must hold integers, not values of type {array.dtype}")
    return array


def _table(log_likelihoods: Any, lengths: Any) -> tuple[AnyArray, Any]:
    """Rows × columns, and the lengths of the sequences. There may be a table for each sequence."""
    is_list = (
        isinstance(log_likelihoods, list | tuple) and log_likelihoods and np.ndim(log_likelihoods[0]) == 2
    )
    if is_list or getattr(log_likelihoods, "ndim", 2) == 3:
        if lengths is not None:
            raise ValueError("log_likelihoods holds a table for each sequence, so lengths must be left out")
        lengths = [len(table) for table in log_likelihoods]
        log_likelihoods = np.concatenate(log_likelihoods)
    table = np.asarray(log_likelihoods)
    if table.ndim not in (1, 2):
        raise ValueError(f"log_likelihoods must be rows × states, but has shape {table.shape}")
    return table, lengths


def _columns(emission_of: Any, rows: int, states: int) -> AnyArray:
    """The column of each state, or of each state at each row, end to end. Bytes are not copied."""
    columns = _whole_numbers(emission_of, "emission_of")
    if columns.shape not in ((states,), (rows, states)):
        raise ValueError(
            f"emission_of must have shape ({states},) or ({rows}, {states}), but has shape {columns.shape}"
        )
    if columns.dtype.kind == "i" and columns.min(initial=0) < 0:
        raise ValueError(f"emission_of holds {columns.min()}, but the columns are numbered from 0")
    if columns.itemsize == 1:
        return np.ascontiguousarray(columns).reshape(-1).view(np.uint8)
    most = columns.max(initial=0)
    if most >= 2**32:
        raise ValueError(f"emission_of holds {most}, which is past the last column")
    return columns.astype(np.uint8 if most < 256 else np.uint32, order="C").reshape(-1)


def _transitions(
    transmat: Matrix, index: Any, states: int, rows: int, lengths: Any
) -> Factors | Stack | Jumps:
    is_array = not (isinstance(transmat, StayOrJump | Kronecker) or _is_sparse(transmat))
    if is_array:
        transmat = _numbers(transmat, "transmat")
    if is_array and transmat.ndim == 3:
        if transmat.shape[1:] != (states, states):
            raise ValueError(
                f"transmat must hold matrices of {states} × {states}, but has shape {transmat.shape}"
            )
        if index is not None:
            index = np.ascontiguousarray(_whole_numbers(index, "transmat_index"), np.int64)
            if index.ndim != 1:
                raise ValueError(f"transmat_index must have shape ({rows},), but has shape {index.shape}")
        return Stack(transmat, index)
    if index is not None:
        raise ValueError(
            f"transmat_index needs transmat to be a dense stack, of shape (matrices, {states}, {states})"
        )
    if isinstance(transmat, StayOrJump):
        return _jumps(transmat, states, rows, lengths)
    if not isinstance(transmat, Kronecker):
        return Factors([(_matrix(transmat, "transmat"), states)], transmat)
    factors = [
        _matrix(factor, f"factor {number} of transmat") for number, factor in enumerate(transmat.factors)
    ]
    sizes = [factor.shape[0] for factor in factors]
    if math.prod(sizes) != states:
        raise ValueError(
            f"the factors of transmat have {' × '.join(map(str, sizes))} states, but startprob has {states}"
        )
    return Factors(list(zip(factors, sizes, strict=True)), transmat)


def _matrix(matrix: Matrix, name: str) -> Matrix:
    """A square array, or compressed sparse rows in which no move is listed twice."""
    if not _is_sparse(matrix):
        matrix = _numbers(matrix, name)
    elif len(matrix.shape) > 2:
        raise ValueError(
            f"{name} is a sparse stack of shape {matrix.shape}; a stack must be dense, so call toarray()"
        )
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be states × states, but has shape {matrix.shape}")
    if _is_sparse(matrix) and not (matrix := matrix.tocsr()).has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _jumps(chain: StayOrJump, states: int, rows: int, lengths: Any) -> Jumps:
    jump = _vector(chain.jump, "jump", "row")
    if len(jump) == rows > 1:
        # No move leads into a first row, so its entry may be anything. Bad lengths are refused later.
        ends = np.cumsum([] if lengths is None else lengths).astype(np.int64)
        jump = jump.copy()
        jump[0] = jump[ends[(ends > 0) & (ends < rows)]] = 0.5
    target = np.full(states, 1 / states) if chain.target is None else _vector(chain.target, "target", "state")
    if len(target) != states:
        raise ValueError(f"target must have an entry for each of {states} states, but has {len(target)}")
    return Jumps(jump, target)
