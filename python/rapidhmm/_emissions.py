"""An `HMM`'s families, each under the column or the tuple of columns that it describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._native import Model
from ._settings import names_of
from ._table import Table, Wanted
from ._typing import Emission, Emissions, FloatArray, Written
from .families import _BY_NAME, Bernoulli, Categorical, Family, GaussianMixture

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
    if family is None:
        groups = [
            (columns, _BY_NAME[name]().set_params(**{"symbols": symbols} if symbols else {}))
            for name, columns, symbols in table.default_families()
        ]
    elif not isinstance(family, (Categorical, Bernoulli)):
        groups = [(table.rest, family)]
    else:
        # Each column of symbols has symbols of its own, and so an emission of its own.
        is_alone = {name: isinstance(family, Categorical) or bool(table.symbols(name)) for name in table.rest}
        together = [name for name in is_alone if not is_alone[name]]
        groups = [(together, family)] if together else []
        groups += [([name], family) for name in is_alone if is_alone[name]]
    return {key(columns if table.named else list(map(int, columns))): own for columns, own in groups}


def for_positions(family: Family, entries: int) -> Families:
    """This family for as many columns as its values describe, given their number of entries a column."""
    return {key(range(width_of(family, entries))): family}


def width_of(family: Family, entries: int) -> int:
    """The number of columns that a family's values describe."""
    first = family._first_values()
    is_single = isinstance(family, Categorical) or (
        isinstance(family, GaussianMixture) and np.ndim(first) < 3
    )
    return 1 if is_single else _native.last_axis(first, entries)


def key(columns: Sequence[str | int]) -> Columns:
    """What the family of these columns is filed under."""
    return columns[0] if len(columns) == 1 else tuple(columns)


def columns_read(families: Families) -> list[Wanted]:
    """Each family's observed columns, followed by its covariates."""
    return [
        name for columns, family in families.items() for name in (*names_of(columns), *family._covariates())
    ]


def formulas(families: Families) -> list[Written]:
    """The covariates of every parameter that has any."""
    return [formula for family in families.values() for formula in family._formulas().values()]


def unknown_missing(families: Families) -> list[int]:
    """The places of the families for which a symbol that they do not have is a missing value."""
    return [index for index, family in enumerate(families.values()) if family._takes_unknown()]


def full_name(columns: Columns, parameter: str) -> str:
    """The name of an emission's parameter, such as "step.mean", or "x,y.mean" for a group of columns."""
    return f"{','.join(names_of(columns))}.{parameter}"


def described(families: Families, entries: int, named: bool) -> Emissions:
    """The families as the native model takes them."""
    emissions = []
    for columns, family in families.items():
        names, prefix = names_of(columns), full_name(columns, "")
        titles = {name: prefix + name for name in (*family._parameters, *family._values())}
        emissions.append(description(family, names if named else len(names), entries, titles))
    return tuple(emissions)


def description(family: Family, columns: list[str] | int, entries: int, titles: dict[str, str]) -> Emission:
    """One family for these columns, or this many without names. Errors call a parameter by its title."""
    return (
        family._native_name(),
        family._options(entries) | family._regression_options(),
        columns,
        family._symbols(),
        family._native_values(entries),
        titles,
    )


def native_names(families: Families, model: Model) -> list[tuple[Columns, str, str]]:
    """For each parameter of the model's emissions: its family's columns, its own name and its native name."""
    return [
        (columns, name, native)
        for columns, names in zip(families, model.emission_parameters(), strict=True)
        for name, native in names.items()
    ]


def shaped(values: FloatArray, columns: Columns, family: Family, parameter: str) -> FloatArray:
    """A parameter as its family holds it: without the axes of columns, unless it describes a group."""
    # The values of a random term, such as "mean_sd(id)", come laid out.
    if isinstance(columns, tuple) or parameter.endswith(")"):
        return values
    own, ending = family._part(parameter) or (parameter, "intercept")
    # Coefficients have a last axis of terms.
    return values.squeeze(tuple(axis - (ending != "intercept") for axis in family._column_axes(own)))


def adopt(
    family: Family, columns: Columns, model: Model, index: int, values: Mapping[str, FloatArray]
) -> None:
    """Gives a family the values of this emission of a model."""
    if family.covariates is not None:
        family.set_params(intercept=None, coefficients=None, shared_coefficients=None)
        family._shown = ()
    for name, own in values.items():
        family._set(name, shaped(own, columns, family, name))
    for name in family._formulas():
        if name in values:
            # A closed form holds the mean at its origin.
            intercept = values[name] - values["coefficients"] @ values["origin"]
            family._show(f"{name}_intercept", shaped(intercept, columns, family, name))
        else:
            natural = model.natural_values(model.emission_parameters()[index][f"{name}_intercept"])
            family._show(name, shaped(natural, columns, family, name))


def values_of(families: Families) -> list[Any]:
    """The values of all the families' parameters."""
    return [value for family in families.values() for value in family._values().values()]
