"""The arguments of a call, as the request and the columns that the native layer takes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import _native
from .._native import Model, Schema
from .._typing import Written
from .sources import Source, as_sequences, one_column
from .values import Columns, from_array, other

Purpose = Literal["fit", "score", "decode"]

_NOTHING_TOLD = Schema()


class Formula(NamedTuple):
    """Stands among the columns of a call for those that a formula reads."""

    text: str


#: The name of a column, None for one that has no name, or a formula.
Wanted = str | Formula | None


def columns_of(formulas: Iterable[Written]) -> list[Wanted]:
    """What a call asks of its table for these covariates."""
    return [name for one in formulas for name in ([Formula(one)] if isinstance(one, str) else one)]


class Options(NamedTuple):
    """What a call wants of its input. The last five are the keywords as the user gave them."""

    lengths: Any = None
    #: The model whose columns are to be read.
    model: Model | None = None
    #: Without a model, all the columns that the user has named.
    columns: Sequence[Wanted] = ()
    #: Whether the other columns are modelled too. With "all", an array keeps every column.
    rest: bool | Literal["all"] = False
    #: What the model remembers of the table that it was fitted to.
    schema: Schema | None = None
    #: Labels that the model remembers count for "score", and only those that are given for "decode".
    purpose: Purpose = "score"
    #: Whether to read as hmmlearn does: every column of numbers, and rows as they come.
    as_given: bool = False
    groups: Any = None
    labels: Any = None
    time: Any = None
    order: str | None = None
    weights: Any = None


class Call(NamedTuple):
    """The request that the native layer takes."""

    purpose: Purpose
    told: Schema
    remembered: Schema | None
    columns: Sequence[str | None]
    rest: Literal["unused", "chosen", "all"]
    #: One for each sequence.
    weights: Any
    as_given: bool


def request(held: Source, options: Options) -> tuple[Call, list[Columns]]:
    """The request, and the values of the keywords that do not name columns."""
    takes_all = options.as_given or options.purpose != "fit" or (options.rest == "all" and not held.named)
    has_keywords = not (
        options.groups is options.labels is options.time is options.order is options.weights is None
    )
    told, weights, extras = _keywords(held, options) if has_keywords else (_NOTHING_TOLD, None, [])
    call = Call(
        options.purpose,
        told,
        options.schema,
        _columns(held, options),
        "unused" if not options.rest else "all" if takes_all else "chosen",
        weights,
        options.as_given,
    )
    return call, extras


def _columns(held: Source, options: Options) -> list[str | None]:
    if options.model is not None:
        return _native.column_names(options.model, options.schema)
    columns: list[str | None] = []
    for wanted in options.columns:
        if isinstance(wanted, Formula):
            names = [*held.names, *held.index_names] if held.naming == "given" else None
            columns += _native.formula_sources(wanted.text, names)
        else:
            columns.append(wanted)
    return columns


def _keywords(held: Source, options: Options) -> tuple[Schema, Any, list[Columns]]:
    """What the keywords tell, any weights that are given for each sequence, and the values for each row."""
    extras: list[Columns] = []

    def names(keyword: str, given: Any) -> list[str] | None:
        if given is None or isinstance(given, str | int | np.integer):
            return None if given is None else [str(given)]
        is_list = keyword in ("groups", "time") and isinstance(given, list | tuple)
        if is_list and all(isinstance(name, str) for name in given) and _are_names(given, held):
            return list(given)
        extras.append(_values_for_rows(keyword, given, held)._replace(names=[f"{keyword}="]))
        return [f"{keyword}="]

    is_column = (
        isinstance(options.weights, str | int | np.integer | None) or np.size(options.weights) == held.rows
    )
    labels, weights = (
        names("labels", options.labels),
        names("weights", options.weights if is_column else None),
    )
    told = Schema(
        groups=names("groups", options.groups),
        labels=labels[0] if labels else None,
        time=names("time", options.time),
        weights=weights[0] if weights else None,
        order=options.order,
    )
    return told, None if is_column else options.weights, extras


def typed_columns(held: Source, skipped: set[int]) -> list[Columns]:
    """All columns and the levels of the index, without the values of those that are `skipped`."""
    if held.matrix is not None:
        return [from_array(held.matrix)._replace(names=held.names)]
    return [
        (other("text that was not read") if place in skipped else held.column(place))._replace(
            names=[name], is_index=place >= len(held.names)
        )
        for place, name in enumerate([*held.names, *held.index_names])
    ]


def idle_text(held: Source, call: Call) -> set[int]:
    """The columns of text that the call does not name, and that do not begin as times would."""
    if held.naming != "given" or call.purpose == "fit" or call.rest != "unused" or None in call.columns:
        return set()
    texts = {place: held.first_text(place) for place in range(len(held.names))}
    idle = {place for place, text in texts.items() if text and sum(map(str.isdigit, text)) < 4}
    if not idle:
        return idle
    wanted = [name for name in call.columns if name is not None]
    for schema in filter(None, (call.told, call.remembered)):
        wanted += filter(None, [*(schema.groups or ()), *(schema.time or ()), schema.labels, schema.weights])
    return idle - set(_native.find_columns(held.names, wanted))


def _are_names(given: Sequence[str], held: Source) -> bool:
    """Whether a list of strings names columns, as opposed to giving each row a value."""
    names = {*held.names, *held.index_names}
    return len(given) <= len(names) and (len(given) != held.rows or names.issuperset(given))


def _values_for_rows(keyword: str, given: Any, held: Source) -> Columns:
    """One value for each row. Where X holds its sequences apart, the values may be held apart too."""
    if held.lengths is not None and isinstance(given, list | tuple) and len(given) and np.ndim(given[0]) == 1:
        given = as_sequences(given)
    elif held.lengths is not None and np.ndim(given) == 2:
        given = np.ravel(given)
    values = one_column(given, keyword)
    if values.rows != held.rows:
        raise ValueError(
            f"{keyword} must have a value for each of the {held.rows} rows, but has {values.rows}"
        )
    return values.column(0)
