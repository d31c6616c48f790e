"""The argument `fixed`, which names the parameters that a fit leaves alone."""

from __future__ import annotations

from collections.abc import Mapping

from ._native import Model
from ._settings import names_of
from ._typing import Fixed


def wholly(fixed: Fixed) -> list[str]:
    """The names of the parameters that keep the values that are set. An attribute's name will do too."""
    return [name.strip("_") for name in names_of(fixed)]


def chain_names(model: Model) -> dict[str, str]:
    """The native name of each parameter of the chain, by the names that the user may call it."""
    names = {name: name for name in model.chain_parameters()}
    return names | {"transmat": "transition_coefficients"} if model.covariates else names


def native_name(name: str, names: Mapping[str, str], argument: str) -> str:
    """The native name of a parameter that this argument names."""
    if name.strip("_") not in names:
        raise ValueError(f"{argument} names {name!r}, but the parameters are {', '.join(names)}")
    return names[name.strip("_")]


def hold(model: Model, fixed: Fixed, names: Mapping[str, str]) -> None:
    """Holds what `fixed` names. `names` gives each parameter's native name."""
    for name in wholly(fixed):
        parameter = native_name(name, names, "fixed")
        if not model.is_given(parameter):
            raise ValueError(f"fixed names {name!r}, but it has been given no value")
        model.hold(parameter)
