"""What a fit found of the terms `random(id)`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from . import _native
from ._native import Model, Schema
from ._typing import FloatArray


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """One random term, on the scale of its regression's link."""

    #: The standard deviation for each state, or states × states for the moves. A shared term has one.
    sd: FloatArray
    #: The levels in the training data, as text.
    levels: list[str] = field(repr=False)
    #: The likeliest effects: the shape of `sd`, with a last axis of levels.
    effects: FloatArray = field(repr=False)


def of(model: Model, schema: Schema, names: Mapping[str, str]) -> dict[str, dict[str, RandomEffects]]:
    """The model's random terms by parameter and by factor. `names` gives the user's name for a native one."""
    found: dict[str, dict[str, RandomEffects]] = {}
    for parameter, factor, sd, effects in _native.random_terms(model):
        sd.flags.writeable = effects.flags.writeable = False
        term = RandomEffects(sd, schema.random_levels(factor), effects)
        found.setdefault(names.get(parameter, parameter), {})[factor] = term
    return found
