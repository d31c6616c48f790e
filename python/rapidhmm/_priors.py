"""hmmlearn's priors, as the totals and weights that the engine adds to its statistics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _chain
from ._native import Model
from ._typing import FloatArray


def is_just(value: object, number: float) -> bool:
    """Whether a setting is this plain number, as those that ask for no prior are."""
    return isinstance(value, int | float) and value == number


def spread(value: Any, shape: Sequence[int], name: str, by_state: bool = False) -> FloatArray:
    """A setting, broadcast to the shape of its parameter.

    One that fits only the leading axes, as a value for each state does, goes along those; `by_state` tries
    that first.
    """
    values = np.asarray(value, float)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, but is {value!r}")
    leading = values.reshape(values.shape + (1,) * (len(shape) - values.ndim))
    for candidate in (leading, values) if by_state else (values, leading):
        try:
            return np.broadcast_to(candidate, shape)
        except ValueError:
            continue
    raise ValueError(f"{name} has shape {values.shape}, which does not broadcast to {tuple(shape)}")


def not_negative(values: FloatArray, name: str) -> FloatArray:
    """The values, if none is below zero."""
    if values.min() < 0:
        raise ValueError(f"{name} must not be negative, but holds {values.min()}")
    return values


def dirichlet(model: Model, emission: int | None, parameter: str, concentration: Any, name: str) -> None:
    """A Dirichlet prior on probabilities, whose estimate is then the posterior mode."""
    if is_just(concentration, 1):
        return
    if parameter == "transmat":
        if model.covariates is not None:
            raise ValueError(f"{name} cannot be used with transition_covariates")
        alpha = _chain.on_moves(model, spread(concentration, (model.states,) * 2, name))
    elif parameter == "startprob" and model.starts_stationary:
        raise ValueError(f"{name} cannot be used with a stationary start")
    else:
        alpha = spread(concentration, model.shape(emission, parameter), name)
    model.set_prior(emission, parameter, not_negative(alpha, name) - 1, np.zeros(alpha.shape))


def normal_mean(model: Model, mean: Any, weight: Any, weight_by_state: bool = False) -> None:
    """A normal prior on the means, worth `weight` observations at `mean`."""
    if not is_just(weight, 0):
        shape = model.shape(0, "mean")
        weights = not_negative(spread(weight, shape, "means_weight", weight_by_state), "means_weight")
        model.set_prior(0, "mean", weights * spread(mean, shape, "means_prior"), weights)


def variance_floor(model: Model, min_covar: float | None, emission: int = 0) -> None:
    """The least variance in any direction."""
    if min_covar is not None:
        width = model.shape(emission, "mean")[-1]
        model.set_floor(
            emission,
            "covariance",
            not_negative(spread(min_covar, [width], "min_covar"), "min_covar").tolist(),
        )
