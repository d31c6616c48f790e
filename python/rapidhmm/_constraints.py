"""The arguments `fixed` and `shared`, which hold parameters or make the states share them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _chain
from ._native import Model
from ._settings import names_of
from ._typing import Fixed, FloatArray


def whole(fixed: Fixed) -> list[str]:
    """The names of the parameters that keep the values that are set. An attribute's name will do too."""
    if fixed is None:
        return []
    if isinstance(fixed, Mapping):
        return [name.strip("_") for name, values in fixed.items() if values is True]
    return [name.strip("_") for name in names_of(fixed)]


def single(fixed: Fixed) -> dict[str, Any]:
    """The values that `fixed` gives, by parameter, with None for those that are free."""
    given = fixed.items() if isinstance(fixed, Mapping) else ()
    return {name.strip("_"): values for name, values in given if values is not True}


def chain_names(model: Model) -> dict[str, str]:
    """The native name of each parameter of the chain, by the names that the user may call it."""
    names = {name: name for name in model.chain_parameters()}
    if model.start_covariates:
        names["startprob"] = "start_coefficients"
    if model.covariates:
        names["rates" if model.is_continuous else "transmat"] = "transition_coefficients"
    return names


def native_name(name: str, names: Mapping[str, str], argument: str) -> str:
    """The native name of a parameter that this argument names."""
    if not isinstance(name, str) or name.strip("_") not in names:
        raise ValueError(f"{argument} names {name!r}, but the parameters are {', '.join(names)}")
    return names[name.strip("_")]


def share(model: Model, shared: Sequence[str] | None, names: Mapping[str, str], for_fit: bool) -> None:
    """Makes the states share what `shared` names. A fit starts from the average of values that differ."""
    for name in names_of(shared):
        model.share(native_name(name, names, "shared"), for_fit)


def hold(model: Model, fixed: Fixed, names: Mapping[str, str], for_fit: bool) -> None:
    """Holds what `fixed` names, where `names` gives each parameter's native name.

    For a fit, the held values become those in `fixed`. Otherwise they stay as the attributes have them.
    """
    for name in whole(fixed):
        parameter = native_name(name, names, "fixed")
        if not model.is_given(parameter):
            raise ValueError(f"fixed names {name!r}, but it has been given no value")
        if (name, parameter) in (("startprob", "start_coefficients"), ("rates", "transition_coefficients")):
            intercepts = model.values(parameter)
            intercepts[:, 1:] = np.nan
            model.hold_values(parameter, intercepts, name, False)
        else:
            model.hold(parameter)
    for name, values in single(fixed).items():
        parameter = native_name(name, names, "fixed")
        model.hold_values(parameter, _as_native(model, name, parameter, values), f"fixed[{name!r}]", for_fit)


def held_by(model: Model, parameter: str) -> Any:
    """The values that a model holds of one parameter, as the dict form of `fixed` gives them."""
    values = model.held_values(parameter)
    if parameter in _chain.MOVE_PARAMETERS:
        # A move that does not exist has no value to hold.
        per_move = values.ravel() if parameter == "transmat" else values
        exists = _chain.as_matrix(model, np.ones(per_move.shape)) == 1
        values = np.where(exists, _chain.as_matrix(model, per_move), np.nan)
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def _as_native(model: Model, name: str, parameter: str, given: Any) -> FloatArray:
    """The values in the native parameter's layout, with NaN for those that are free."""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise ValueError(f"fixed[{name!r}] must hold numbers, and None where a value is free") from None
    if (name, parameter) == ("startprob", "start_coefficients"):
        raise ValueError("with start_covariates, hold single values of start_coefficients, not startprob")
    if parameter not in _chain.MOVE_PARAMETERS or not values.ndim:
        return values
    if name != parameter:
        raise ValueError(
            f"with transition_covariates, hold single values of transition_coefficients, not {name}"
        )
    shape = (model.states, model.states, *(model.shape(parameter)[1:] if parameter != "transmat" else ()))
    if values.shape != shape:
        raise ValueError(f"fixed[{name!r}] must have shape {shape}, but has shape {values.shape}")
    if parameter == "rates":
        # The diagonal follows from the other rates.
        np.fill_diagonal(values, 0)
    on_moves = _chain.on_moves(model, values)
    for place in np.argwhere(np.nan_to_num(values) != np.nan_to_num(_chain.as_matrix(model, on_moves)))[:1]:
        move = tuple(place[:2].tolist())
        raise ValueError(f"fixed[{name!r}] holds a value at {move}, a move that transition_mask forbids")
    return on_moves.reshape(model.shape(parameter))
