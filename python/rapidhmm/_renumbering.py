"""The arguments that speak of single states, once old state `order[k]` has become state k."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _chain, _constraints, _durations, _priors
from ._native import Model
from ._typing import Fixed
from .families import Categorical, Family, Observed

#: Plain Python numbers, since they go into arguments that are saved.
Order = list[int]


def by_state(values: Any, order: Order) -> Any:
    """Values whose first axis is the state. One number stands for all states, and stays."""
    return values if np.ndim(values) == 0 or len(values) != len(order) else np.asarray(values)[order]


def by_move(matrix: Any, order: Order) -> Any:
    """Values whose first two axes are the origin and the target, dense or sparse."""
    if _chain.is_sparse(matrix):
        return type(matrix)(matrix.tocsr()[order][:, order])
    return matrix if np.ndim(matrix) < 2 else np.asarray(matrix)[order][:, order]


def chain_arguments(estimator: Any, order: Order) -> dict[str, Any]:
    """The mask and the priors of the start and the transitions."""
    states, prior = len(order), estimator.transmat_prior
    return {
        "transition_mask": by_move(estimator.transition_mask, order),
        "startprob_prior": by_state(estimator.startprob_prior, order),
        "transmat_prior": (
            by_move(_priors.spread(prior, (states, states), "transmat_prior"), order)
            if np.ndim(prior)
            else prior
        ),
    }


def fixed(given: Fixed, names: Mapping[str, str], model: Model, order: Order) -> Fixed:
    """The argument `fixed`, where `names` gives each parameter's name in the model."""
    if not isinstance(given, Mapping):
        return given

    def renumbered(name: str, values: Any) -> Any:
        parameter = _constraints.native_name(name, names, "fixed")
        if np.ndim(values) == 0 or not model.moves_with_states(parameter):
            return values
        return (by_move if parameter in _chain.MOVE_PARAMETERS else by_state)(values, order).tolist()

    return {name: renumbered(name, values) for name, values in given.items()}


def family(given: Family, names: Mapping[str, str], model: Model, order: Order) -> Family:
    """A copy of a family, whose parameters have these native `names` in the model."""
    moved = [name for name, native in names.items() if model.moves_with_states(native)]
    twin, values = copy.copy(given), given._values()
    for name in {alias for own in moved for alias in given._aliases(own)} & values.keys():
        twin._set(name, by_state(values[name], order))
    if moved and isinstance(twin, Observed):
        twin.probabilities = given._native_values(len(order))["probabilities"][order]
    if moved and isinstance(twin, Categorical) and np.ndim(twin.prior):
        twin.prior = _priors.spread(twin.prior, model.shape(names["probabilities"]), "prior")[order]
    return twin


def durations(given: Family | None, model: Model, order: Order) -> Family | None:
    """A copy of the family of the stays' lengths."""
    names = {name: _durations.PREFIX + name for name in _durations.values_of(given)}
    return None if given is None else family(given, names, model, order)


def state_names(names: Sequence[str], order: Order) -> list[str]:
    """The names of the states. One that had no name is called by its old number."""
    return [names[state] if state < len(names) else str(state) for state in order]
