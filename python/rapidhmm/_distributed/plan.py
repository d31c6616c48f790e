"""Which rows go where, so that every sequence of a Dask collection lies whole in one shard.

The sequences are numbered by their first rows, as in memory, and each shard holds consecutive ones. Where a
group's rows are adjacent, only the ends of the sequences that cross into the next partition move.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._typing import AnyArray


class Plan:
    """The plan for partitions that hold pieces of these `lengths`, of the sequences with these `numbers`."""

    def __init__(self, lengths: Sequence[AnyArray], numbers: AnyArray) -> None:
        #: The number of rows in each partition.
        self.rows = np.array([pieces.sum() for pieces in lengths])
        #: The length of each sequence.
        self.lengths = np.bincount(numbers, np.concatenate(lengths)).astype(np.int64)
        starts = firsts(self.lengths)
        # A shard begins about where a partition does, so shards are as even as the user made the partitions.
        _, first_sequences, shards = np.unique(
            np.searchsorted(self.rows.cumsum(), starts, "right"), return_index=True, return_inverse=True
        )
        #: The first sequence of each shard.
        self.first_sequences = first_sequences
        #: The first position of each shard, among all sequences end to end.
        self.first_positions = starts[first_sequences]
        #: For each partition, the shard of each of its pieces.
        self.homes = np.split(shards[numbers], np.cumsum([len(pieces) for pieces in lengths])[:-1])
        #: For each shard, the partitions that it takes rows from, in order.
        self.sources: list[list[int]] = [[] for _ in first_sequences]
        for partition, homes in enumerate(self.homes):
            for shard in np.unique(homes):
                self.sources[shard].append(partition)


def firsts(lengths: AnyArray) -> AnyArray:
    """Where each of these consecutive runs begins."""
    starts: AnyArray = lengths.cumsum() - lengths
    return starts
