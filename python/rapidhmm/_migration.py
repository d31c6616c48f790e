"""Bringing the attributes in an earlier release's pickle up to date. `tests/pickles` holds such pickles."""

from __future__ import annotations

from typing import Any

from ._results import Search

#: The version of the attributes' layout, which every estimator carries. The first release had none.
VERSION = 2
_RETIRED = ("groups_", "state_names_", "_is_degenerate", "_uninformed")


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes as this release keeps them."""
    if "_version" in state:
        return state
    new = {name: value for name, value in state.items() if name not in _RETIRED}
    groups = state.get("groups_")
    if "log_likelihood_" in state:
        new["search_"] = Search.of_one_start(state["log_likelihood_"], state.get("_is_degenerate", False))
    if state.get("start") == "stationary" and "startprob" in state:
        new["startprob"] = None
    # The first release read the rows as they came, whatever their dates said.
    schema = {"groups": groups and [groups], "states": state.get("state_names_"), "order": "rows"}
    return new | {"_schema": {name: value for name, value in schema.items() if value}, "_version": VERSION}


def uninformed(state: dict[str, Any]) -> list[tuple[int, str]]:
    """The emission and name of each parameter that an earlier release's fit held, for want of data."""
    return list(state.get("_uninformed", ()))
