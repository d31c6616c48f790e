"""Which rows go where, so that every sequence of a Dask collection lies whole in one shard.

The sequences are numbered by their first rows, as in memory, and each shard holds consecutive ones. Where
a group's rows are adjacent, only the ends of the sequences that cross into the next partition move.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._typing import AnyArray


class Runs(NamedTuple):
    """Runs of consecutive rows."""

    starts: AnyArray
    lengths: AnyArray

    def rows(self) -> slice | AnyArray:
        """An index that picks these rows in order."""
        if len(self.starts) == 1:
            return slice(int(self.starts[0]), int(self.starts[0] + self.lengths[0]))
        rows = np.repeat(self.starts - firsts(self.lengths), self.lengths)
        rows += np.arange(len(rows))
        return rows


class Move(NamedTuple):
    """Rows of a partition, once they are sorted into its own sequences, and their place in a shard."""

    partition: int
    shard: int
    source: Runs
    target: Runs


class Plan:
    """The plan for partitions that hold pieces of these `lengths`, of the sequences with these `numbers`."""

    def __init__(self, lengths: Sequence[AnyArray], numbers: AnyArray) -> None:
        pieces, rows = np.concatenate(lengths), np.array([part.sum() for part in lengths])
        partitions = np.repeat(np.arange(len(lengths)), [len(part) for part in lengths])
        #: The length of each sequence.
        self.lengths = np.bincount(numbers, pieces).astype(np.int64)
        starts = firsts(self.lengths)
        # A shard begins about where a partition does, so shards are as even as the user made the partitions.
        _, first_sequences, homes = np.unique(
            np.searchsorted(rows.cumsum(), starts, "right"), return_index=True, return_inverse=True
        )
        #: The first sequence of each shard, and last the number of sequences.
        self.bounds = np.append(first_sequences, len(starts))
        #: The first row of each shard, among all sequences end to end.
        self.first_rows = starts[first_sequences]

        shards, by_sequence = homes[numbers], numbers.argsort(kind="stable")
        sources, targets = firsts(pieces) - firsts(rows)[partitions], np.empty_like(pieces)
        targets[by_sequence] = firsts(pieces[by_sequence])
        targets -= self.first_rows[shards]
        routes = partitions * len(first_sequences) + shards
        by_route = routes.argsort(kind="stable")
        self.moves = [
            Move(
                int(partitions[own[0]]),
                int(shards[own[0]]),
                *_joined(sources[own], targets[own], pieces[own]),
            )
            for own in np.split(by_route, np.flatnonzero(np.diff(routes[by_route])) + 1)
        ]


def firsts(lengths: AnyArray) -> AnyArray:
    """Where each of these consecutive runs begins."""
    starts: AnyArray = lengths.cumsum() - lengths
    return starts


def _joined(sources: AnyArray, targets: AnyArray, lengths: AnyArray) -> tuple[Runs, Runs]:
    """Joins the runs that follow each other at both ends."""
    follows = (np.diff(sources) == lengths[:-1]) & (np.diff(targets) == lengths[:-1])
    heads = np.flatnonzero(np.append(True, ~follows))
    joined = np.add.reduceat(lengths, heads)
    return Runs(sources[heads], joined), Runs(targets[heads], joined)
