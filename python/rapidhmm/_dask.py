"""Dask frames and bags as data. The rows stay on the workers; only parameters and statistics travel.

The fit itself runs here, in the same native code as any other, and asks the workers for each E-step.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask import bag
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from . import _dask_tasks as tasks
from . import _native
from ._dask_plan import Plan, Runs
from ._data import NUMERIC_KINDS, Fields, Table, as_sequences, group_numbers
from ._typing import AnyArray, FloatArray

#: How many results one task merges.
_FAN_IN = 16


class RemoteTable(Table):
    """A Dask collection. Its first row answers for the columns, and the workers for the values.

    With `keep`, for a fit, the collection is computed once and its converted rows stay in memory.
    """

    def __init__(
        self,
        X: Any,
        lengths: Any = None,
        groups: Any = None,
        labels: Any = None,
        covariates: Sequence[str] = (),
        usual_groups: str | None = None,
        keep: bool = False,
    ) -> None:
        is_bag, keys = isinstance(X, bag.Bag), groups if isinstance(groups, list | tuple) else [groups]
        if lengths is not None or not all(isinstance(key, str | int | None) for key in (*keys, labels)):
            raise ValueError(
                "a Dask collection takes no lengths, and groups and labels must name its columns"
            )
        self._reading, self._keep = tasks.Reading(is_bag, groups, labels, covariates, usual_groups), keep
        self._collection = X.map_partitions(list) if is_bag else X.optimize()
        self._partitions = list(self._collection.to_delayed())
        if keep:
            self._partitions = list(persist(*self._partitions))

        surveys = self._compute(self._each(tasks.survey))
        filled = [number for number, survey in enumerate(surveys) if survey is not None]
        if not filled:
            raise ValueError("X is empty")
        head = delayed(tasks.first_row)(self._partitions[filled[0]], is_bag).compute()
        super().__init__(
            as_sequences(head) if is_bag else head, None, groups, labels, covariates, usual_groups
        )

        pieces = [np.zeros(0, np.int64) if survey is None else survey[0] for survey in surveys]
        keys = [np.concatenate(key) for key in zip(*(surveys[number][1] for number in filled), strict=True)]
        count = sum(map(len, pieces))
        numbers = group_numbers(keys) if keys else np.arange(count) if is_bag else np.zeros(count, np.int64)
        self._rows, self._plan = [int(lengths.sum()) for lengths in pieces], Plan(pieces, numbers)
        self._means: dict[str, float] = {}
        self._titles = [key[np.unique(numbers, return_index=True)[1]] for key in keys]

    def expect(self, names: Sequence[str]) -> None:
        super().expect(names)
        self._reading = replace(self._reading, expected=names)

    def holds_text(self, name: str) -> bool:
        return self.column(name).dtype.kind not in NUMERIC_KINDS and any(
            self._gather(Table.holds_text, name=name)
        )

    def symbols(self, name: str) -> list[str] | None:
        return (
            None
            if self.column(name).dtype.kind in NUMERIC_KINDS
            else _union(self._gather(Table.symbols, name=name))
        )

    def state_names(self) -> list[str] | None:
        return None if self._labels is None else _union(self._gather(Table.state_names))

    def mean(self, name: str) -> float:
        """The mean of one of the transitions' covariates, once a fit has its data."""
        return self._means[name]

    def data(self, fields: Sequence[Fields], state_names: Sequence[str] | None = None) -> Any:
        """The rows as shards of whole sequences, which the engine takes in place of its own `Data`."""
        names, plan = self.arrays(fields)[0], self._plan
        converted = self._each(tasks.convert, fields=fields, state_names=state_names)
        routes = [(move.partition, move.source, move.shard, move.target) for move in plan.moves]
        shards = [
            delayed(tasks.Shard)(arrays, names, self._labels is not None, plan.lengths[first:end], int(first))
            for arrays, first, end in zip(
                _moved(converted, routes).values(), plan.bounds, plan.bounds[1:], strict=False
            )
        ]
        if self._keep:
            shards = list(persist(*shards))
            for name in self._covariates:
                self._means[name] = math.fsum(self._gather(tasks.total, name=name)) / sum(self._rows)
            # Nothing more is asked of the partitions, so the workers may forget them.
            self._partitions.clear()
        return RemoteData(shards, plan, len(names), self._compute)

    def predict(self, model: _native.Model, fields: Sequence[Fields], algorithm: str | None) -> Any:
        """A lazy collection of the states by this algorithm, or with None of their probabilities."""
        packed, is_bag = _native.pack(model), self._reading.is_bag
        results = [delayed(tasks.predict)(shard, packed, algorithm) for shard in self.data(fields).shards]
        routes = [(move.shard, move.target, move.partition, move.source) for move in self._plan.moves]
        returned = _moved(results, routes)
        nothing = [np.zeros((0, model.states)) if algorithm is None else np.zeros(0, np.int64)]
        shape = delayed(partial(tasks.as_partition, self._reading))
        partitions = [
            shape(partition, returned.get(number, nothing))
            for number, partition in enumerate(self._partitions)
        ]
        if is_bag:
            return bag.from_delayed(partitions)
        from dask import dataframe

        meta = tasks.as_partition(self._reading, self._collection._meta, nothing)
        return dataframe.from_delayed(partitions, meta, self._collection.divisions, verify_meta=False)

    def _each(self, question: Callable[..., Any], **arguments: Any) -> list[Delayed]:
        """Each partition's lazy answer to a question about its table."""
        ask = delayed(partial(self._reading.ask, partial(question, **arguments)))
        return [ask(number, partition) for number, partition in enumerate(self._partitions)]

    def _gather(self, question: Callable[..., Any], **arguments: Any) -> list[Any]:
        return [answer for answer in self._compute(self._each(question, **arguments)) if answer is not None]

    def _compute(self, work: Iterable[Delayed]) -> list[Any]:
        """The results. A complaint about a sequence gets the name of its group."""
        try:
            return list(compute(*work, optimize_graph=False))
        except ValueError as error:
            found = re.match(r"sequence (\d+)(, .*)", str(error))
            if found is None or not self._titles:
                raise
            group = ", ".join(repr(title[int(found[1]) :][:1].tolist()[0]) for title in self._titles)
            raise ValueError(f"group {group}{found[2]}") from None


class RemoteData:
    """Shards of sequences. The engine calls `expect`, `score` and `excerpt`."""

    def __init__(
        self, shards: list[Delayed], plan: Plan, width: int, compute: Callable[[Iterable[Delayed]], list[Any]]
    ) -> None:
        self.shards, self.lengths, self.rows, self.width = (
            shards,
            plan.lengths,
            int(plan.lengths.sum()),
            width,
        )
        self._first_rows, self._compute = plan.first_rows, compute

    def expect(self, model: str) -> tasks.Sums:
        """The E-step. A fixed tree merges the statistics, so their sum does not depend on timing."""
        sums = self._each(tasks.expect, model)
        while len(sums) > 1:
            sums = [
                delayed(tasks.merge)(*sums[first : first + _FAN_IN]) for first in range(0, len(sums), _FAN_IN)
            ]
        result: tasks.Sums = self._compute(sums)[0]
        return result

    def score(self, model: str) -> float:
        return math.fsum(self._compute(self._each(tasks.score, model)))

    def excerpt(self, starts: AnyArray, lengths: AnyArray) -> FloatArray:
        """Ascending runs of rows, none of which crosses from one sequence to the next; labels come last."""
        homes = np.searchsorted(self._first_rows, starts, "right") - 1
        runs = {
            home: Runs(starts[homes == home] - self._first_rows[home], lengths[homes == home])
            for home in np.unique(homes)
        }
        return np.concatenate(
            self._compute(delayed(tasks.excerpt)(self.shards[home], own) for home, own in runs.items())
        )

    def labelled_rows(self, states: list[int], most: int) -> list[int]:
        """The first `most` rows that have each of these labels."""
        parts = self._compute(self._each(tasks.labelled_rows, (states, most)))
        rows: list[int] = []
        for found in zip(*parts, strict=True):
            placed = [own + first for own, first in zip(found, self._first_rows, strict=True)]
            rows += np.concatenate(placed)[:most].tolist()
        return rows

    def count_symbols(self, column: int) -> int:
        return int(max(self._compute(self._each(tasks.count_symbols, column))))

    def row_sums(self, width: int) -> FloatArray:
        """The sums that occur, which is all that is asked of them."""
        return np.concatenate(self._compute(self._each(tasks.distinct_sums, width)))

    def _each(self, task: Callable[..., Any], argument: Any) -> list[Delayed]:
        lazy = delayed(task)
        return [lazy(shard, argument) for shard in self.shards]


def _moved(sources: Sequence[Delayed], routes: Iterable[tuple[int, Runs, int, Runs]]) -> dict[int, Delayed]:
    """The arrays at each destination, in order, once every route has carried its runs there from a source."""
    arrivals: dict[int, list[tuple[Runs, Delayed]]] = {}
    for source, taken, destination, placed in routes:
        arrivals.setdefault(destination, []).append((placed, delayed(tasks.cut)(sources[source], taken)))
    return {
        destination: delayed(tasks.paste)([runs for runs, _ in pieces], *(piece for _, piece in pieces))
        for destination, pieces in sorted(arrivals.items())
    }


def _union(lists: Sequence[list[str]]) -> list[str] | None:
    return sorted(set().union(*lists)) if lists else None
