"""Bringing the attributes in an earlier release's pickle up to date. `tests/pickles` holds such pickles."""

from __future__ import annotations

from typing import Any

from ._native import Model, Schema
from ._results import Search

#: The version of the attributes' layout, which every estimator carries. The first release had none.
VERSION = 2
_RETIRED = ("groups_", "state_names_", "_is_degenerate", "_uninformed")


def is_first_release(state: dict[str, Any]) -> bool:
    """Whether these attributes are laid out as the first release had them."""
    return "_version" not in state


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes as this release keeps them."""
    if not is_first_release(state):
        return state
    new = {name: value for name, value in state.items() if name not in _RETIRED}
    groups = state.get("groups_")
    if "log_likelihood_" in state:
        new["search_"] = Search.of_one_start(state["log_likelihood_"], state.get("_is_degenerate", False))
    if state.get("start") == "stationary" and "startprob" in state:
        new["startprob"] = None
    # The first release read the rows as they came, whatever their dates said.
    schema = Schema(groups=groups and [groups], state_names=state.get("state_names_"), order="rows")
    return new | {"_schema": schema, "_version": VERSION}


def marked(model: Model, state: dict[str, Any]) -> Model:
    """The model of an estimator from the first release, marked so that its parameters are counted as then.

    That release counted every zero, apart from those of a parameter that its fit held for want of data.
    """
    for emission, name in state.get("_uninformed", ()):
        model.hold(model.emission_parameters()[emission][name])
    model.count_zeros()
    return model
