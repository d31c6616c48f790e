"""An input with its sequences, from which a model picks the columns that it reads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._typing import AnyArray
from .groups import group_rows
from .sources import one_column, source
from .values import as_codes, as_numbers, is_text, symbols_of


class Fields(NamedTuple):
    """The columns that one emission reads."""

    #: The observed columns; None for all those that have no other use.
    observed: Sequence[str] | None = None
    covariates: Sequence[str] = ()
    #: The text of each symbol, if the observations are strings.
    symbols: Sequence[str] | None = None


class Table:
    """The arguments `X`, `lengths`, `groups` and `labels` of a call.

    `covariates` names the columns that drive the transitions. The column `usual_groups` tells the sequences
    apart if X has it and the call says nothing else.
    """

    def __init__(
        self,
        X: Any,
        lengths: Any = None,
        groups: Any = None,
        labels: Any = None,
        covariates: Sequence[str] = (),
        usual_groups: str | None = None,
    ) -> None:
        self._source = source(X)
        self._names = self._source.names
        #: The first column of each name, once one has been asked for.
        self._places: dict[str, int] = {}
        self._covariates = covariates
        self._keys: list[str] = []
        self._group_keys: list[AnyArray] = []
        #: The input's rows, sequence after sequence; None if they are in that order already.
        self.order: AnyArray | None = None
        self._lengths = lengths
        if usual_groups is not None and self.named and usual_groups in self._names:
            self._keys.append(usual_groups)
            if lengths is None and groups is None and self._source.lengths is None:
                groups = usual_groups
        #: The name of the column that tells the sequences apart, if one does.
        self.groups = groups if isinstance(groups, str) and self.named else None
        if self._source.lengths is not None:
            if lengths is not None or groups is not None:
                raise ValueError("X holds its sequences apart already, so it takes no lengths or groups")
            self._lengths = self._source.lengths
        elif groups is not None:
            if lengths is not None:
                raise ValueError("give lengths or groups, not both")
            is_list = isinstance(groups, list | tuple) and 0 < len(groups) <= len(self._names)
            several = is_list and all(isinstance(key, str) and key in self._names for key in groups)
            self._group_keys = [self._key(key, "groups") for key in (groups if several else [groups])]
            self._lengths, self.order = group_rows(self._group_keys)
        self._labels = None if labels is None else self._key(labels, "labels")

    @property
    def named(self) -> bool:
        """Whether the columns have names of the user's own."""
        return self._source.named

    def spare(self, taken: Sequence[str] = ()) -> list[str]:
        """The columns that are not groups, labels, covariates or dates, nor among those `taken`."""
        used = {*self._keys, *self._covariates, *taken}
        if self._source.matrix is not None and not used:
            return self._names
        is_time = self._source.is_time
        spare = [name for index, name in enumerate(self._names) if name not in used and not is_time(index)]
        if not spare:
            raise ValueError(f"X has no column left to observe among {_listing(self._names)}")
        return spare

    def expect(self, names: Sequence[str]) -> None:
        """Lets columns without names of their own stand for these, in order, if they are as many."""
        wanted = list(dict.fromkeys([*names, *self._covariates]))
        if not self._source.positional or set(names or wanted) <= set(self._names):
            return
        places = [index for index, name in enumerate(self._names) if name not in self._keys]
        if len(places) != len(wanted):
            raise ValueError(
                f"the model reads the columns {_listing(wanted)}, but X has {len(places)} column(s)"
            )
        renamed = dict(zip(places, wanted, strict=True))
        self._names = [renamed.get(index, "") for index in range(len(self._names))]
        self._places = {}

    def column(self, name: str) -> AnyArray:
        """The values of one column, in the order of the input's rows."""
        if not self._places:
            self._places = {name: index for index, name in reversed(list(enumerate(self._names)))}
        if name not in self._places:
            raise ValueError(f'X has no column "{name}"; its columns are {_listing(self._names)}')
        return self._source.column(self._places[name])

    def mean(self, name: str) -> float:
        """The mean of a column of numbers."""
        return float(self.column(name).astype(float, copy=False).mean())

    def time_axis(self) -> tuple[str, AnyArray] | None:
        """The name and values of a column of dates, or else of the index, if they rise throughout."""
        source = self._source
        axes = [
            (name, source.column(index)) for index, name in enumerate(source.names) if source.is_time(index)
        ]
        for name, values in filter(None, [*axes, source.index()]):
            if values.dtype.kind in "Miuf" and (values[1:] > values[:-1]).all():
                return name, values
        return None

    def group_keys(self) -> list[AnyArray]:
        """For each column that tells the sequences apart, its value in each sequence."""
        if not self._group_keys:
            return []
        firsts = self._lengths.cumsum() - self._lengths
        return [key[firsts if self.order is None else self.order[firsts]] for key in self._group_keys]

    def holds_text(self, name: str) -> bool:
        """Whether a column holds strings."""
        return is_text(self.column(name))

    def symbols(self, name: str) -> list[str] | None:
        """The distinct strings of a column in order, or None if it holds numbers."""
        return symbols_of(self.column(name))

    def state_names(self) -> list[str] | None:
        """The distinct labels in order, if they are strings."""
        return None if self._labels is None else symbols_of(self._labels)

    def lengths(self) -> list[int]:
        """The length of each sequence."""
        return _native.Data((np.empty(len(self._source.column(0)), np.uint8),), self._lengths).lengths

    def labels(self, state_names: Sequence[str] | None) -> AnyArray | None:
        """The known states as numbers, sequence after sequence."""
        if self._labels is None:
            return None
        labels = self._numbers(self._labels, state_names if is_text(self._labels) else None, "labels")
        return labels if self.order is None else labels[self.order]

    def arrays(self, fields: Sequence[Fields]) -> tuple[list[str], list[AnyArray]]:
        """The names of the columns that these emissions and the transitions read, and their values as
        numbers, sequence after sequence. An array may hold several columns."""
        if all(field.observed is not None for field in fields):
            self.expect([name for field in fields for name in (*(field.observed or ()), *field.covariates)])
        names: list[str] = []
        symbols: dict[int, Sequence[str]] = {}
        for field in fields:
            observed = self.spare(field.covariates) if field.observed is None else field.observed
            if field.symbols is not None:
                symbols.update(dict.fromkeys(range(len(names), len(names) + len(observed)), field.symbols))
            names += [*observed, *field.covariates]
        names += self._covariates
        if not names:
            raise ValueError("the model has no covariates to read")
        if self._source.matrix is not None and names == self._names and not symbols:
            arrays = [self._source.matrix]
        else:
            arrays = [
                self._numbers(self.column(name), symbols.get(index), f'column "{name}"')
                for index, name in enumerate(names)
            ]
        return names, arrays if self.order is None else [array[self.order] for array in arrays]

    def data(self, fields: Sequence[Fields], state_names: Sequence[str] | None = None) -> _native.Data:
        """What the engine reads for these emissions."""
        return self.wrap(*self.arrays(fields), state_names)

    def matrix(self, fields: Sequence[Fields]) -> AnyArray:
        """The columns of `arrays` as one array."""
        arrays = self.arrays(fields)[1]
        return arrays[0] if arrays[0].ndim == 2 else np.column_stack(arrays)

    def wrap(
        self, names: list[str], arrays: list[AnyArray], state_names: Sequence[str] | None = None
    ) -> _native.Data:
        """Engine data from arrays whose rows are in the order that `arrays` gives."""
        places, order = None, self.order
        if order is not None:
            places = np.empty_like(order)
            places[order] = np.arange(len(order))

        def locate(row: int, column: int) -> str:
            what = f'column "{names[column]}"' if column < len(names) else "labels"
            return self._locate(what, row if order is None else int(order[row]))

        return _native.Data(tuple(arrays), self._lengths, self.labels(state_names), places, locate)

    def _key(self, key: Any, what: str) -> AnyArray:
        """Groups or labels, given as the name of a column or as a value for each row."""
        if isinstance(key, str | int | np.integer):
            self._keys.append(str(key))
            return self.column(str(key))
        if self._source.lengths is not None and isinstance(key, list | tuple) and np.ndim(key[0]) == 1:
            values = np.concatenate([one_column(part, what) for part in key])
        elif self._source.lengths is not None and np.ndim(key) == 2:
            values = np.ravel(key)
        else:
            values = one_column(key, what)
        rows = len(self._source.column(0))
        if len(values) != rows:
            raise ValueError(f"{what} must have a value for each of the {rows} rows, but has {len(values)}")
        return values

    def _numbers(self, values: AnyArray, symbols: Sequence[str] | None, what: str) -> AnyArray:
        locate = partial(self._locate, what)
        return as_numbers(values, locate) if symbols is None else as_codes(values, symbols, locate)

    def _locate(self, what: str, row: int) -> str:
        lengths = self._source.lengths
        if lengths is None:
            return f"row {row}, {what}"
        sequence = int(np.searchsorted(lengths.cumsum(), row, "right"))
        return f"sequence {sequence}, row {row - lengths[:sequence].sum()}, {what}"


def _listing(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:12]) + (", ..." if len(names) > 12 else "")
