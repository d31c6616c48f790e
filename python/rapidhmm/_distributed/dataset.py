"""Shards of sequences, as the engine's fit sees them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed

from .._typing import AnyArray, FloatArray
from .plan import Plan
from .shards import Shard, Sums, merge

#: How many results one task merges.
_FAN_IN = 16


def on_each(shards: Sequence[Delayed], method: Callable[..., Any], **arguments: Any) -> list[Delayed]:
    """The lazy result of a method of `Shard` for each one. Dask does not look into the arguments."""
    task = delayed(partial(method, **arguments))
    return [task(shard) for shard in shards]


def ask(shards: Sequence[Delayed], method: Callable[..., Any], **arguments: Any) -> list[Any]:
    """Each shard's answer."""
    return list(compute(*on_each(shards, method, **arguments), optimize_graph=False))


class RemoteData:
    """What the engine takes in place of its own `Data`."""

    def __init__(self, shards: list[Delayed], plan: Plan, width: int, weights: FloatArray | None) -> None:
        self.shards, self.width, self.weights = shards, width, weights
        self.lengths, self.rows = plan.lengths, int(plan.lengths.sum())
        self._first_positions = plan.first_positions

    def expect(self, model: str) -> Sums:
        """The E-step. A fixed tree merges the statistics, so their sum does not depend on timing."""
        sums = on_each(self.shards, Shard.expect, model=model)
        while len(sums) > 1:
            sums = [delayed(merge)(*sums[first : first + _FAN_IN]) for first in range(0, len(sums), _FAN_IN)]
        result: Sums = compute(sums[0], optimize_graph=False)[0]
        return result

    def score(self, model: str) -> float:
        return math.fsum(ask(self.shards, Shard.score, model=model))

    def cluster_probabilities(self, model: str) -> FloatArray:
        return np.concatenate(ask(self.shards, Shard.cluster_probabilities, model=model))

    def sample_size(self, model: str) -> float:
        return math.fsum(ask(self.shards, Shard.sample_size, model=model))

    def excerpt(self, starts: AnyArray, lengths: AnyArray) -> FloatArray:
        """Ascending runs of positions, each within one sequence. Any labels are the last column."""
        homes = np.searchsorted(self._first_positions, starts, "right") - 1
        starts = starts - self._first_positions[homes]
        parts = [
            delayed(Shard.excerpt)(self.shards[home], starts[homes == home], lengths[homes == home])
            for home in np.unique(homes)
        ]
        return np.concatenate(compute(*parts, optimize_graph=False))

    def labelled_rows(self, states: list[int], most: int) -> list[int]:
        """The first `most` positions that have each of these labels."""
        rows: list[int] = []
        for found in zip(*ask(self.shards, Shard.labelled_rows, states=states, most=most), strict=True):
            placed = [own + first for own, first in zip(found, self._first_positions, strict=True)]
            rows += np.concatenate(placed)[:most].tolist()
        return rows

    def is_blank(self, column: int) -> bool:
        return all(ask(self.shards, Shard.is_blank, column=column))

    def row_sums(self, width: int) -> FloatArray:
        """The sums that occur, which is all that is asked of them."""
        return np.concatenate(ask(self.shards, Shard.distinct_sums, width=width))
