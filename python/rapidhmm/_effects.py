"""What a model implies along one of its covariates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._native import Model
from ._predictions import observed_names
from ._table import Table
from ._typing import AnyArray, FloatArray


class Band(NamedTuple):
    """An array whose first axis is the grid, with the edges of its pointwise confidence band.

    The edges are NaN where the value depends on a parameter that the data do not determine.
    """

    estimate: FloatArray
    lower: FloatArray
    upper: FloatArray


class Dependence(NamedTuple):
    """The parts of a model that depend on a covariate."""

    start: bool
    transitions: bool
    columns: list[str | int]


@dataclass(frozen=True, eq=False)
class Effects:
    """A model along a grid of one covariate, with the others at one value each."""

    #: The column that runs along the grid.
    covariate: str
    #: Its value at each point: numbers, or the levels of a factor.
    grid: AnyArray = field(repr=False)
    #: The value of each other column that the model depends on.
    at: dict[str, float | str]
    #: Whether the grid is one turn of a cycle, and `occupancy` that of a chain which keeps going round it.
    is_periodic: bool
    #: The probability of each first state: grid × states.
    start: Band = field(repr=False)
    #: The transition matrix: grid × states × states.
    transitions: Band = field(repr=False)
    #: The long-run probability of each state: grid × states.
    occupancy: Band = field(repr=False)
    #: For each observed column that is not categorical, its mean: grid × states.
    means: dict[str | int, Band] = field(repr=False)
    #: For each categorical or binary column, the probability of each symbol: grid × states × symbols.
    probabilities: dict[str | int, Band] = field(repr=False)
    _dependence: Dependence = field(repr=False)


def effects(
    model: Model,
    table: Table,
    covariate: str | int,
    at: Mapping[Any, Any] | None,
    level: float,
    sandwich: bool,
) -> Effects:
    """The effects of one column of the table that the model was fitted to."""
    if not isinstance(covariate, str | int | np.integer):
        raise TypeError(f"effects takes the name of one covariate, not {covariate!r}")
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at must be a dict of values by column, not {at!r}")
    held = [(str(name), _setting(value)) for name, value in (at or {}).items()]
    found = _native.effects(model, table._reading, table.data(model), str(covariate), held, level, sandwich)
    names, (start, transitions, columns) = observed_names(model), found["depends"]

    def by_column(bands: list[FloatArray | None]) -> dict[str | int, FloatArray]:
        return {name: band for name, band in zip(names, bands, strict=True) if band is not None}

    return Effects(
        covariate=str(covariate),
        grid=np.array(found["levels"], object) if found["levels"] else np.array(found["values"]),
        at=dict(found["held"]),
        is_periodic=found["is_periodic"],
        start=Band(*found["start"][..., 0]),
        transitions=Band(*found["transitions"]),
        occupancy=Band(*found["occupancy"][..., 0]),
        means={name: Band(*band[..., 0]) for name, band in by_column(found["means"]).items()},
        probabilities={name: Band(*band) for name, band in by_column(found["probabilities"]).items()},
        _dependence=Dependence(start, transitions, [names[place] for place in np.flatnonzero(columns)]),
    )


def _setting(value: Any) -> float | str:
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    return float(value) if is_number else str(value)
