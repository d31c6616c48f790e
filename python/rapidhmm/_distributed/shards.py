"""Whole sequences on one worker. Each task uses one thread, since Dask runs a task on each of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from .. import _native
from .._lazy import lazy
from .._table.request import Options
from .._table.table import Table
from .._typing import AnyArray, FloatArray, Written
from .partitions import Piece, table_of

#: The arrays of an E-step's statistics, or an impossible sequence and how far into it the last path dies.
Sums = list[FloatArray] | tuple[int, int]


@dataclass
class Shard:
    """Pieces of partitions that make up whole sequences. They are converted where they are first needed."""

    options: Options
    #: The number of the first sequence.
    first: int
    pieces: Sequence[Piece]
    #: The packed model whose columns are read. Its values do not matter.
    model: str = ""

    @lazy
    def table(self) -> Table:
        return table_of(self.pieces, self.options)

    @lazy
    def data(self) -> _native.Data:
        return self.table.data(_native.unpack(self.model))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("table", "data")}

    def __sizeof__(self) -> int:
        """Dask weighs this when it chooses between moving a shard and waiting for its worker."""
        return int(sizeof([piece.content for piece in self.pieces]))

    def reading(self, model: str, columns: Sequence[str], schema: _native.Schema) -> Shard:
        """The same rows, for a model that needs these of their columns and has this schema."""
        return replace(self, options=self.options._replace(columns=columns, schema=schema), model=model)

    def survey(self, formulas: Sequence[Written]) -> _native.Survey:
        return self.table.surveys(formulas)[0]

    def symbols(self, name: str) -> list[str] | None:
        return self.table.symbols(name)

    def state_names(self) -> list[str] | None:
        return self.table.schema.state_names

    def count_symbols(self, name: str) -> int:
        return self.table.count_symbols(name)

    def total(self, name: str) -> tuple[float, float]:
        """The sum of a column's values by their weights, and the sum of those weights."""
        values, weights = self.table.weighted_values(name)
        return float(values @ weights), float(weights.sum())

    def weights(self) -> FloatArray | None:
        return self.table.weights()

    def expect(self, model: str) -> Sums:
        sums = _native.expect_packed(model, self.data)
        return (self.first + sums[0], sums[1]) if isinstance(sums, tuple) else sums

    def score(self, model: str) -> float:
        return _native.score(_native.unpack(model), self.data)

    def cluster_probabilities(self, model: str) -> FloatArray:
        with self._renumbering():
            return _native.cluster_probabilities(_native.unpack(model), self.data)

    def sample_size(self, model: str) -> float:
        return self.data.sample_size(_native.unpack(model))

    def excerpt(self, starts: AnyArray, lengths: AnyArray) -> FloatArray:
        """Runs of positions, with any labels as a last column."""
        positions = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
        return self.data.values(positions, labels=True)

    def labelled_rows(self, states: list[int], most: int) -> list[AnyArray]:
        labels = self.table.labels()
        return [np.flatnonzero(labels == state)[:most] for state in states]

    def is_blank(self, column: int) -> bool:
        return self.data.is_blank(column)

    def distinct_sums(self, width: int) -> FloatArray:
        return np.unique(self.data.row_sums(width))

    def predict(self, model: str, algorithm: str | None) -> dict[int, Piece]:
        """The states by this algorithm, or with None their probabilities, for the piece of each partition."""
        bound = _native.unpack(model), self.data
        with self._renumbering():
            results: Any = (
                _native.posteriors(*bound) if algorithm is None else _native.decode(*bound, algorithm)
            )[1]
        if isinstance(self.pieces[0].content, list):
            results = np.split(results, np.cumsum(self.table.lengths())[:-1])
        ends = np.cumsum([len(piece.places) for piece in self.pieces])
        return {
            piece.partition: piece._replace(content=results[end - len(piece.places) : end])
            for piece, end in zip(self.pieces, ends, strict=True)
        }

    @contextmanager
    def _renumbering(self) -> Iterator[None]:
        """Gives an impossible sequence its number in the whole collection."""
        try:
            yield
        except ValueError as error:
            renumbered = re.sub(
                r"(?<=^sequence )\d+", lambda local: str(self.first + int(local[0])), str(error)
            )
            raise ValueError(renumbered) from None


def gathered(options: Options, first: int, *pieces: Piece) -> Shard:
    return Shard(options, first, pieces)


def merge(*parts: Sums) -> Sums:
    """The statistics of several shards, added in the order given."""
    arrays = [part for part in parts if not isinstance(part, tuple)]
    if len(arrays) < len(parts):
        return next(part for part in parts if isinstance(part, tuple))
    return [_total(terms) for terms in zip(*arrays, strict=True)]


def _total(terms: Sequence[FloatArray]) -> FloatArray:
    """The sum of arrays that may leave out their last zeros, as counts of stays end at the longest one."""
    total = np.zeros(max(map(len, terms)))
    for term in terms:
        total[: len(term)] += term
    return total
