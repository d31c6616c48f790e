"""What runs on Dask's workers. Each task uses one thread, since Dask runs a task on each of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from . import _native
from ._dask_plan import Runs
from ._data import Fields, Table, as_sequences
from ._typing import AnyArray, FloatArray

#: The arrays of an E-step's statistics, or an impossible sequence and how far into it the last path dies.
Sums = list[FloatArray] | tuple[int, int]


@dataclass(frozen=True)
class Reading:
    """How a partition is read: the arguments of `Table`, and whether it is a bag's."""

    is_bag: bool
    groups: Any
    labels: Any
    covariates: Sequence[str]
    usual_groups: str | None
    #: What the columns stand for, if they have no names of their own.
    expected: Sequence[str] = ()

    def table(self, partition: Any) -> Table:
        if self.is_bag and isinstance(partition[0], Number):
            raise ValueError("each item of a bag must be a whole sequence, not one number")
        X = as_sequences(partition) if self.is_bag else partition
        table = Table(X, None, self.groups, self.labels, self.covariates, self.usual_groups)
        if self.expected:
            table.expect(self.expected)
        return table

    def ask(self, question: Callable[[Table], Any], number: int, partition: Any) -> Any:
        """The answer about the partition with this number, or None if it is empty."""
        try:
            return question(self.table(partition)) if len(partition) else None
        except ValueError as error:
            raise ValueError(f"partition {number}: {error}") from None


@dataclass
class Shard:
    """Whole sequences, as the engine reads them. The last array holds the labels, if there are any."""

    arrays: list[AnyArray]
    names: list[str]
    has_labels: bool
    lengths: AnyArray
    #: The number of the first sequence.
    first: int

    @cached_property
    def data(self) -> _native.Data:
        names, lengths, first = self.names, self.lengths, self.first

        def locate(row: int, column: int) -> str:
            sequence = int(np.searchsorted(lengths.cumsum(), row, "right"))
            what = f'column "{names[column]}"' if column < len(names) else "labels"
            return f"sequence {first + sequence}, row {row - lengths[:sequence].sum()}, {what}"

        columns, labels = (self.arrays[:-1], self.arrays[-1]) if self.has_labels else (self.arrays, None)
        return _native.Data(tuple(columns), lengths, labels, None, locate)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "data"}

    def __sizeof__(self) -> int:
        """Dask weighs this when it chooses between moving a shard and waiting for its worker."""
        return sum(array.nbytes for array in self.arrays)


def survey(table: Table) -> tuple[AnyArray, list[AnyArray]]:
    """The length of each of a partition's sequences, and their keys."""
    return np.array(table.lengths()), table.group_keys()


def first_row(partition: Any, is_bag: bool) -> Any:
    if not is_bag:
        return partition.iloc[:1].copy()
    first = partition[0]
    return [{name: column[:1] for name, column in first.items()} if isinstance(first, Mapping) else first[:1]]


def total(table: Table, name: str) -> float:
    return table.mean(name) * len(table.column(name))


def convert(table: Table, fields: Sequence[Fields], state_names: Sequence[str] | None) -> list[AnyArray]:
    """A partition's columns and labels as numbers, sequence after sequence."""
    arrays, labels = table.arrays(fields)[1], table.labels(state_names)
    return arrays if labels is None else [*arrays, labels]


def cut(arrays: list[AnyArray], runs: Runs) -> list[AnyArray]:
    rows = runs.rows()
    return [array[rows] for array in arrays]


def paste(places: Sequence[Runs], *pieces: list[AnyArray]) -> list[AnyArray]:
    """Arrays that these pieces fill, each piece at its own runs. Every array comes out contiguous."""
    if len(pieces) == 1 and len(places[0].starts) == 1:
        return [np.ascontiguousarray(array) for array in pieces[0]]
    rows, whole = [runs.rows() for runs in places], []
    for parts in zip(*pieces, strict=True):
        whole.append(np.empty((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*parts)))
        for own, part in zip(rows, parts, strict=True):
            whole[-1][own] = part
    return whole


def expect(shard: Shard, model: str) -> Sums:
    sums = _native.expect_packed(model, shard.data)
    return (shard.first + sums[0], sums[1]) if isinstance(sums, tuple) else sums


def merge(*parts: Sums) -> Sums:
    """The statistics of several shards, added in the order given."""
    arrays = [part for part in parts if not isinstance(part, tuple)]
    if len(arrays) < len(parts):
        return next(part for part in parts if isinstance(part, tuple))
    return [sum(terms[1:], terms[0]) for terms in zip(*arrays, strict=True)]


def score(shard: Shard, model: str) -> float:
    return _native.score(_native.unpack(model), shard.data)


def excerpt(shard: Shard, runs: Runs) -> FloatArray:
    return np.column_stack(cut(shard.arrays, runs)).astype(float, copy=False)


def labelled_rows(shard: Shard, wanted: tuple[list[int], int]) -> list[AnyArray]:
    states, most = wanted
    return [np.flatnonzero(shard.arrays[-1] == state)[:most] for state in states]


def count_symbols(shard: Shard, column: int) -> int:
    return shard.data.count_symbols(column)


def distinct_sums(shard: Shard, width: int) -> FloatArray:
    return np.unique(shard.data.row_sums(width))


def predict(shard: Shard, model: str, algorithm: str | None) -> list[AnyArray]:
    """The states by this algorithm, or with None their probabilities."""
    bound = _native.unpack(model), shard.data
    try:
        return [(_native.posteriors(*bound) if algorithm is None else _native.decode(*bound, algorithm))[1]]
    except ValueError as error:
        impossible = r"(?<=^sequence )\d+(?= is impossible)"
        raise ValueError(
            re.sub(impossible, lambda local: str(shard.first + int(local[0])), str(error))
        ) from None


def as_partition(reading: Reading, partition: Any, results: list[AnyArray]) -> Any:
    """Results in the form of the partition that they are for: an array a sequence, a series or a frame."""
    (values,) = results
    table = reading.table(partition) if len(partition) else None
    if reading.is_bag:
        return [] if table is None else np.split(values, np.cumsum(table.lengths())[:-1])
    import pandas

    if table is not None and table.order is not None:
        values, in_sequences = np.empty_like(values), values
        values[table.order] = in_sequences
    if values.ndim == 1:
        return pandas.Series(values, partition.index, name="state")
    return pandas.DataFrame(values, partition.index)
