"""A Dask collection as a table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from dask import bag
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from .. import _native
from .._lazy import lazy
from .._table.request import Options
from .._table.table import Table
from .._typing import AnyArray, FloatArray, Written
from . import partitions
from .dataset import RemoteData, ask, on_each
from .plan import Plan
from .shards import Shard, gathered

#: About how many rows the columns are chosen from, and the fewest that a partition gives.
_SAMPLED_ROWS, _FEWEST_SAMPLED_ROWS = 100_000, 100


class RemoteTable(Table):
    """A sample of the rows answers for the columns, and the workers for the values.

    For a fit, the collection is computed once and its shards stay in memory.
    """

    def __init__(self, X: Any, options: Options) -> None:
        keys = [options.groups, options.labels, options.time, options.weights]
        names = [name for key in keys for name in (key if isinstance(key, list | tuple) else [key])]
        is_list = isinstance(options.labels, list | tuple) or isinstance(options.weights, list | tuple)
        if (
            options.lengths is not None
            or is_list
            or not all(isinstance(name, str | int | None) for name in names)
        ):
            raise ValueError(
                "a Dask collection takes no lengths, and groups, labels, time and weights must name columns"
            )
        if options.model is not None:
            options = options._replace(
                model=None, columns=_native.column_names(options.model, options.schema)
            )
        self._collection, self._keeps = X, options.purpose == "fit"
        # Dask may join a frame's files into fewer partitions, depending on what reads them. Here and in
        # `predict` it is `map_partitions`, so that both see the same ones.
        whole = (
            X.map_partitions(list)
            if isinstance(X, bag.Bag)
            else X.map_partitions(partitions.unchanged, meta=X._meta, enforce_metadata=False).optimize()
        )
        parts = list(whole.to_delayed())
        parts = list(persist(*parts)) if self._keeps else parts

        sampled_rows = max(_SAMPLED_ROWS // len(parts), _FEWEST_SAMPLED_ROWS)
        survey = delayed(partial(partitions.survey, options=options, sampled_rows=sampled_rows))
        surveys = compute(*(survey(number, one) for number, one in enumerate(parts)), optimize_graph=False)
        filled = [survey for survey in surveys if survey is not None]
        if not filled:
            raise ValueError("X is empty")
        sample = partitions.table_of([survey.sample for survey in filled], options)
        super().__init__(sample._input, options, sample._place)

        lengths = [np.zeros(0, np.int64) if survey is None else survey.lengths for survey in surveys]
        self._plan = Plan(lengths, self._sequence_numbers(filled))
        unused = set(self.names("unused"))
        self._used = [name for name in self._source.names if name not in unused]
        sums: list[dict[str, int]] = [{} if survey is None else survey.checksums for survey in surveys]
        self._checksums = [{name: own[name] for name in self._used if name in own} for own in sums]
        self._shards = self._gather(parts)

    @lazy
    def schema(self) -> _native.Schema:
        schema, labels = self._reading.schema, self.names("labels")
        if not labels or (self._options.schema is not None and self._options.schema.state_names):
            return schema
        return schema.replace(state_names=self._united(labels[0], ask(self._shards, Shard.state_names)))

    def symbols(self, name: str) -> list[str] | None:
        return self._united(name, ask(self._shards, Shard.symbols, name=self._reading.own_name(name)))

    def surveys(self, formulas: Sequence[Written]) -> list[_native.Survey]:
        return ask(self._shards, Shard.survey, formulas=formulas)

    def count_symbols(self, name: str) -> int:
        return int(max(ask(self._shards, Shard.count_symbols, name=self._reading.own_name(name))))

    def mean(self, name: str) -> float:
        own = name if self.schema.derives(name) else self._reading.own_name(name)
        sums, counts = zip(*ask(self._shards, Shard.total, name=own), strict=True)
        return math.fsum(sums) / (math.fsum(counts) or 1)

    def lengths(self) -> list[int]:
        return [*map(int, self._plan.lengths)]

    def weights(self) -> FloatArray | None:
        return None if super().weights() is None else np.concatenate(ask(self._shards, Shard.weights))

    def data(self, model: _native.Model, past: _native.Past | None = None) -> Any:
        """The shards, which the engine takes in place of its own `Data`."""
        columns, packed = self._reading.inputs(model, self.schema), _native.pack(model)
        shards = on_each(self._shards, Shard.reading, model=packed, columns=columns, schema=self.schema)
        if self._keeps:
            # The workers may then forget the shards as they were, with whatever was converted for them.
            self._shards = shards = list(persist(*shards))
        return RemoteData(shards, self._plan, len(self.fields(model)), self.weights())

    def predict(self, model: _native.Model, algorithm: str | None) -> Any:
        """A lazy collection of the states by this algorithm, or with None of their probabilities."""
        by_shard = on_each(
            self.data(model).shards, Shard.predict, model=_native.pack(model), algorithm=algorithm
        )
        pieces = [
            [by_shard[shard][number] for shard in np.unique(homes)]
            for number, homes in enumerate(self._plan.homes)
        ]
        if isinstance(self._collection, bag.Bag):
            return bag.from_delayed([delayed(partitions.in_place)(*own) for own in pieces])
        from .alignment import map_with_results

        results = [
            delayed(partitions.with_checksums)(expected, *own)
            for expected, own in zip(self._checksums, pieces, strict=True)
        ]
        shape = partial(partitions.with_index, states=model.states if algorithm is None else None)
        return map_with_results(self._collection, shape, results, shape(self._collection._meta, ({}, [])))

    def _sequence_numbers(self, surveys: Sequence[partitions.Survey]) -> AnyArray:
        """The sequence that each partition's own sequences are parts of."""
        count = sum(len(survey.lengths) for survey in surveys)
        if isinstance(self._collection, bag.Bag):
            return np.arange(count)
        if not (groups := self.names("groups")):
            return np.zeros(count, np.int64)
        import pandas

        keys = pandas.concat([survey.keys for survey in surveys])
        return partitions.sequence_of_each_row(Table(keys, Options(groups=groups, order="rows")))

    def _gather(self, parts: Sequence[Delayed]) -> list[Delayed]:
        """The shards, which hold the columns that are used and are told what the sample has settled."""
        options, plan = self._options, self._plan
        settled = options._replace(
            columns=[*self.requested, *self.rest],
            rest=False,
            purpose="decode" if options.purpose == "decode" else "score",
            schema=self._reading.schema.replace(state_names=options.schema and options.schema.state_names),
        )
        split = delayed(partial(partitions.split, options=options, columns=self._used))
        pieces = {
            number: split(number, parts[number], homes=homes, expected=self._checksums[number])
            for number, homes in enumerate(plan.homes)
            if len(homes)
        }
        shards = [
            delayed(partial(gathered, settled, int(first)))(*(pieces[number][shard] for number in sources))
            for shard, (first, sources) in enumerate(zip(plan.first_sequences, plan.sources, strict=True))
        ]
        return list(persist(*shards)) if self._keeps else shards

    def _united(self, name: str, lists: Sequence[list[str] | None]) -> list[str] | None:
        """The symbols that the shards have found in a column. The sample has the order of any categories."""
        found = {symbol for symbols in lists for symbol in symbols or ()}
        known = self._reading.symbols(name) or []
        in_order = [symbol for symbol in known if symbol in found]
        return (in_order if len(in_order) == len(found) else _native.sorted_symbols([*found])) or None
