"""An `HMM`'s families, each under the column or the tuple of columns that it describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._data import Fields, Table
from ._native import Model
from ._settings import names_of
from ._typing import Emissions, FloatArray
from .families import Bernoulli, Categorical, Family, Gaussian, GaussianMixture

#: One column by name or position, or a group of them.
Columns: TypeAlias = str | int | tuple[str | int, ...]
Families: TypeAlias = dict[Columns, Family]


def checked(emissions: object) -> Families:
    """The argument `emissions`, which must be a dict of families."""
    if not isinstance(emissions, Mapping) or not emissions:
        raise TypeError(f"emissions must be a family, or a dict of them by column, not {emissions!r}")
    for columns, family in emissions.items():
        if not isinstance(family, Family):
            raise TypeError(
                f"the emission of {columns!r} must be a family such as Gaussian(), not {family!r}"
            )
    return dict(emissions)


def for_table(family: Family | None, table: Table) -> Families:
    """This family for the columns of a table that have no other use, or without one the usual families."""
    names = table.spare([] if family is None else family._covariates())
    if isinstance(family, Categorical):
        alone = names
    else:
        reads_text = isinstance(family, Bernoulli | None)
        alone = [name for name in names if reads_text and table.holds_text(name)]
    apart = set(alone)
    together = [name for name in names if name not in apart]
    groups = [(together, family or Gaussian())] if together else []
    groups += [([name], family or Categorical()) for name in alone]
    return {key(group if table.named else list(map(int, group))): one for group, one in groups}


def for_positions(family: Family, entries: int) -> Families:
    """This family for as many columns as its values describe, given their number of entries a column."""
    first = getattr(family, family._parameters[0])
    is_single = isinstance(family, Categorical) or (
        isinstance(family, GaussianMixture) and np.ndim(first) < 3
    )
    return {key(range(1 if is_single else _native.last_axis(first, entries))): family}


def key(columns: Sequence[str | int]) -> Columns:
    """What the family of these columns is filed under."""
    return columns[0] if len(columns) == 1 else tuple(columns)


def fields(families: Families, named: bool = True) -> list[Fields]:
    """The columns that each family reads. If they are not `named`, it reads all that have no other use."""
    return [
        Fields(names_of(columns) if named else None, family._covariates(), family._symbols())
        for columns, family in families.items()
    ]


def full_name(columns: Columns, parameter: str) -> str:
    """The name of an emission's parameter, such as "step.mean", or "x,y.mean" for a group of columns."""
    return f"{','.join(names_of(columns))}.{parameter}"


def described(families: Families, entries: int, named: bool, aliases: Mapping[str, str]) -> Emissions:
    """The families as the native model takes them. An error calls a parameter by its alias, if it has one."""
    emissions = []
    for columns, family in families.items():
        values, names = family._values(), names_of(columns)
        titles = {name: aliases.get(name) or full_name(columns, name) for name in values}
        options = family._options(entries)
        emissions.append(
            (family._name, options, names if named else len(names), family._symbols(), values, titles)
        )
    return tuple(emissions)


def native_names(families: Families, model: Model) -> list[tuple[Columns, str, str]]:
    """For each parameter of the model's emissions: its family's columns, its own name and its native name."""
    return [
        (columns, name, native)
        for columns, emission in zip(families, model.emissions(), strict=True)
        for name, native in emission["parameters"].items()
    ]


def shaped(values: FloatArray, columns: Columns, family: Family, parameter: str) -> FloatArray:
    """A parameter as its family holds it: without the axes of columns, unless it describes a group."""
    return values if isinstance(columns, tuple) else values.squeeze(family._column_axes(parameter))


def values_of(families: Families) -> list[Any]:
    """The values of all the families' parameters."""
    return [value for family in families.values() for value in family._values().values()]
