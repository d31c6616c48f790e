"""An input as the native table layer reads it, and what the estimators ask about it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from .. import _log, _native
from .._lazy import lazy
from .._native import Data, Model, Past, Reading, Schema, Survey
from .._typing import AnyArray, FloatArray, Written
from .frames import UNNAMED_INDEX, is_instance, is_series
from .request import Options, idle_text, request, typed_columns
from .sources import Source, positions, source
from .values import Columns, as_array


def read_covariates(
    model: Model, future: Any, schema: Schema, rows: int, past: Past | None, elapsed: FloatArray | None = None
) -> Data | None:
    """The covariates of rows that are not observed: those of a forecast from a `past`, or of a sample.

    For rates, `elapsed` may give the time of each row since the last of the past.
    """
    names = _native.future_columns(model, schema, past is not None)
    if names is None and future is not None:
        raise ValueError("the model has no covariates to read")
    if names is None or not (names or rows):
        return None
    if future is None and names:
        example = ", ".join(f'"{name}": ...' for name in names)
        raise ValueError(
            f'the model depends on column "{names[0]}": give its future values, in future={{{example}}}, '
            "with a list for a column that changes, or a single value for one that does not"
        )
    if isinstance(future, Mapping):
        future = {name: [own] * rows if np.isscalar(own) else own for name, own in future.items()}
    # The same rows continue every sequence, so the columns that told sequences apart mean nothing here.
    options = Options(columns=names, schema=schema.replace(groups=[], weights=None), purpose="decode")
    if past is not None and elapsed is not None:
        options, past = options._replace(time=elapsed, order="rows"), past.at_time_zero()
    elif model.is_continuous and future is None:
        other = "" if past is None else ", or the times since the last row in elapsed="
        raise ValueError(f"rates need the times of the rows to come: give a column of them in future={other}")
    # Lags of what the model describes need no columns of the rows to come.
    is_read = names or (model.is_continuous and elapsed is None)
    table = Table(future if is_read else np.zeros(rows, np.uint8), options)
    return table._reading.future(model, schema, past)


def covariates_at(names: Sequence[str], values: Any, schema: Schema) -> tuple[FloatArray, bool]:
    """These covariates as rows × covariates, from values of their sources; and whether those were one row."""
    sources = schema.sources(names)
    if is_series(values) and hasattr(values, "keys") and len(values) and isinstance(values.keys()[0], str):
        values = values.to_dict()
    if isinstance(values, Mapping):
        for name in [name for name in sources if name not in values][:1]:
            raise ValueError(f"a value of the covariate {name!r} is needed")
        is_row = all(np.ndim(values[name]) == 0 for name in sources)
        rows = max(np.size(values[name]) for name in sources)
        values = {name: values[name] if np.ndim(values[name]) else [values[name]] * rows for name in sources}
    elif (
        is_row := (isinstance(values, list | tuple | np.ndarray) or np.isscalar(values))
        and np.ndim(values) < 2
    ):
        row = np.array(values, object).ravel().tolist()
        if len(row) != len(sources):
            raise ValueError(
                f"covariates must have a value for each of {', '.join(sources)}, but has {len(row)}"
            )
        values = {name: [value] for name, value in zip(sources, row, strict=True)}
    table = Table(values, Options(columns=sources, purpose="decode", as_given=True, order="rows"))
    return table._reading.covariates_at(schema, names).T, is_row


class Table:
    """An input with its sequences, the order of its rows, and the columns that a model reads.

    A *position* is a row of the engine's data, in which each sequence's rows are together and oldest first.
    `place` words one of the input's rows for a message.
    """

    #: How many of the notes have been logged.
    _logged = 0

    def __init__(self, X: Any, options: Options, place: Callable[[int], str] | None = None) -> None:
        self._input, self._options, self._place = X, options, place

    @property
    def named(self) -> bool:
        """Whether the columns have names of the user's own."""
        return self._source.named

    @property
    def requested(self) -> list[str]:
        """The table's own name for each column that was asked for."""
        return self._reading.names("requested")

    @property
    def rest(self) -> list[str]:
        """The other columns to model."""
        return self._reading.names("rest")

    @lazy
    def schema(self) -> Schema:
        """What a model that is fitted to this table remembers."""
        return self._reading.schema

    def learn(self, formulas: Sequence[Written], earlier: Schema | None = None) -> None:
        """Adds these formulas to the schema, keeping any levels and knots of an `earlier` fit."""
        if formulas:
            self.schema = self.schema.replace(design=earlier).with_formulas(formulas, self.surveys(formulas))

    def surveys(self, formulas: Sequence[Written]) -> list[Survey]:
        """What these formulas need to know of each part of the table."""
        survey = self._reading.survey(formulas)
        self._log_warnings()
        return [survey]

    def fields(self, model: Model) -> list[str]:
        """The table's own name for each of a model's columns, or for a source of it."""
        return self._reading.fields(model, self.schema)

    @property
    def notes(self) -> list[str]:
        """What was left out, reversed or taken as time."""
        return [text for text, _ in self._reading.notes()]

    @lazy
    def order(self) -> AnyArray | None:
        """The input's row at each position; None if every row stays in its place."""
        return self._reading.order()

    def names(self, role: Literal["groups", "labels", "unused"]) -> list[str]:
        """The columns that have this role."""
        return self._reading.names(role)

    def default_families(self, family: str | None = None) -> list[tuple[str, list[str], list[str] | None]]:
        """The family's name, the columns and the symbols of each emission that the `rest` get."""
        parts = self._reading.default_families(family)
        self._log_warnings()
        # Under a family that the user chose, numbers and booleans are their own codes.
        return [
            (name, columns, (self.symbols(columns[0]) or (None if family else symbols)) if symbols else None)
            for name, columns, symbols in parts
        ]

    def symbols(self, name: str) -> list[str] | None:
        """The symbols of a column of text or categories, in order; None for any other column."""
        symbols = self._reading.symbols(name)
        self._log_warnings()
        return symbols

    def count_symbols(self, name: str) -> int:
        """The number of symbols that the largest code in a column calls for."""
        return self.encode([name], {}).count_symbols(0)

    def mean(self, name: str) -> float:
        """The mean of the values in a column of numbers, by their sequences' weights; 0 if it has none.

        The levels of a random term have no mean, and a new level stands for it.
        """
        if self.schema.factor_of(name) is not None:
            return -1.0
        values, weights = self.weighted_values(name)
        # Rounding could otherwise take the mean outside the values' range, and so outside their support.
        return (
            float(np.average(values, weights=weights).clip(values.min(), values.max()))
            if values.size
            else 0.0
        )

    def weighted_values(self, name: str) -> tuple[FloatArray, FloatArray]:
        """The values of a column of numbers that are present and count, and the weight of each."""
        values, weights = self.encode([name], {}).values()[:, 0], self.weights()
        each = np.ones(len(values)) if weights is None else np.repeat(weights, self.lengths())
        counts = ~np.isnan(values) & (each > 0)
        return values[counts], each[counts]

    def lengths(self) -> list[int]:
        """The length of each sequence."""
        return self._reading.lengths()

    def labels(self) -> AnyArray | None:
        """The known state at each position, with -1 where it is unknown."""
        labels = self._reading.labels()
        return None if labels is None else np.where(np.isnan(labels), -1, labels)

    def weights(self) -> FloatArray | None:
        """The weight of each sequence."""
        return self._reading.weights()

    def time_axis(self) -> tuple[str, AnyArray] | None:
        """The name and the values of the time, or else of the index, if they rise at every position."""
        if (times := self._reading.times()) is not None:
            name, values, nanoseconds = times
            values = as_array(Columns("dates", values, nanoseconds=nanoseconds)) if nanoseconds else values
        elif is_instance(self._input, "pandas", "DataFrame", "Series") and self.order is None:
            name, values = str(self._input.index.name or ""), np.asarray(self._input.index)
        else:
            return None
        rises = values.dtype.kind in "Miuf" and (values[1:] > values[:-1]).all()
        return ("" if name == UNNAMED_INDEX else name, values) if rises else None

    def data(self, model: Model, past: Past | None = None) -> Data:
        """What the engine reads for this model. With a `past`, the rows continue its sequence."""
        lengths, _, _, _, schema, purpose, _, groups, labels, time, order, weights = self._options
        if groups is labels is time is weights is None and order in (None, "rows") and purpose != "fit":
            plain = _native.plain_data(model, self._input, lengths, schema)
            if plain is not None:
                return plain
        data = self._reading.data(model, self.schema, past)
        self._log_warnings()
        return data

    def encode(self, names: Sequence[str], symbols: Mapping[str, Sequence[str] | None]) -> Data:
        """What the engine reads of these columns, given the symbols of those that have any."""
        data = self._reading.encode(
            [(name, [*map(str, symbols.get(name) or ())]) for name in names], self.schema
        )
        self._log_warnings()
        return data

    def matrix(self, names: Sequence[str], symbols: Any = None) -> AnyArray:
        """These columns as positions × columns. `symbols` are those of them all, or a dict of each one's.

        An array that needs no change is returned as it is, and whole numbers stay integers.
        """
        each = (
            symbols
            if isinstance(symbols, Mapping)
            else dict.fromkeys(names, None if symbols is None else [*symbols])
        )
        whole = self._source.matrix
        is_unchanged = self.order is None and self.schema.is_plain and not any(each.values())
        if whole is not None and is_unchanged and [*map(self._reading.own_name, names)] == self._source.names:
            return whole
        values, typed = (
            self.encode(names, each).values(),
            {column.names[-1]: column for column in self._columns},
        )
        are_whole = all(
            each.get(name)
            or typed.get(self._reading.own_name(name), self._columns[0]).values.dtype.kind in "biu"
            for name in names
        )
        return values.astype(np.int64) if are_whole and (values % 1 == 0).all() else values

    def wrap(self, names: Sequence[str], arrays: Sequence[AnyArray]) -> Data:
        """Engine data, with this table's sequences, labels and weights, from arrays that have a row for each
        position. Messages call their columns by these names."""
        order, place, places = self.order, self._locate, None
        if order is not None:
            places = np.empty_like(order)
            places[order] = np.arange(len(order))

        def locate(position: int, column: int) -> str:
            row = position if order is None else int(order[position])
            what = f'column "{names[column]}"' if column < len(names) else "labels"
            return f"{f'row {row}' if place is None else place(row)}, {what}"

        return Data(tuple(arrays), self.lengths(), self._reading.labels(), places, locate, self.weights())

    def predict(self, model: Model, algorithm: str | None) -> Any:
        """For a Dask collection, its lazy states by this algorithm, or with None their probabilities."""
        raise NotImplementedError

    @lazy
    def _source(self) -> Source:
        return source(self._input)

    @property
    def _locate(self) -> Callable[[int], str] | None:
        lengths = self._source.lengths
        return self._place or (None if lengths is None else partial(place_in_parts, "sequence", lengths))

    @lazy
    def _reading(self) -> Reading:
        held, lengths = self._source, self._options.lengths
        if held.lengths is not None and (lengths is not None or self._options.groups is not None):
            raise ValueError("X holds its sequences apart already, so it takes no lengths or groups")
        if lengths is not None and self._options.groups is not None:
            raise ValueError("give lengths or groups, not both")
        call, extras = request(held, self._options)

        def read_without(skipped: set[int]) -> Reading:
            self._columns = typed_columns(held, skipped)
            own_lengths = lengths if held.lengths is None else held.lengths
            return Reading(self._columns, extras, held.naming, own_lengths, self._locate, call)

        # Coding text takes longer than scoring, so text that is not asked for is read only if it can matter:
        # to show a panel where times repeat, or to give a refusal its best advice.
        reading = None
        if idle := idle_text(held, call):
            with suppress(ValueError):
                reading = read_without(idle)
        if reading is None or reading.has_repeated_times:
            reading = read_without(set())
        self._log_warnings(reading)
        return reading

    def _log_warnings(self, reading: Reading | None = None) -> None:
        notes = (reading or self._reading).notes()
        for text, is_warning in notes[self._logged :]:
            if is_warning:
                _log.warn(f"{text[0].upper()}{text[1:]}.")
        self._logged = len(notes)


class PlainTable(Table):
    """An array of numbers that is modelled whole and as it comes, of which nothing else has been said.

    That leaves nothing to decide, so a small fit is spared the work of describing it to the table layer.
    """

    named = False
    schema = Schema()

    def __init__(self, X: Any, options: Options, data: Data) -> None:
        super().__init__(X, options)
        self._data, self._names = data, positions(X.shape[1] if X.ndim == 2 else 1)

    @property
    def rest(self) -> list[str]:
        return self._names

    @property
    def notes(self) -> list[str]:
        return []

    def symbols(self, name: str) -> None:
        return None

    def count_symbols(self, name: str) -> int:
        return self._data.count_symbols(int(name))

    def data(self, model: Model, past: Past | None = None) -> Data:
        return _native.plain_data(model, self._input, self._options.lengths, None) or super().data(model)


def place_in_parts(part: str, lengths: AnyArray, row: int) -> str:
    """The words for a row among consecutive parts of these lengths."""
    number = int(np.searchsorted(lengths.cumsum(), row, "right"))
    return f"{part} {number}, row {row - lengths[:number].sum()}"
