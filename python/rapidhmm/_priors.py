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
    return isinstance(value, (int, float)) and value == number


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


def dirichlet(model: Model, parameter: str, concentration: Any, name: str) -> None:
    """A Dirichlet prior on probabilities, whose estimate is then the posterior mode."""
    if not is_just(concentration, 1):
        _set_concentrations(model, parameter, spread(concentration, model.shape(parameter), name), name)


def on_chain(model: Model, startprob_prior: Any, transmat_prior: Any) -> None:
    """Dirichlet priors on the start and the transitions."""
    if not is_just(startprob_prior, 1):
        if model.starts_stationary:
            raise ValueError("startprob_prior cannot be used with a stationary start")
        if model.start_covariates is not None:
            raise ValueError("startprob_prior cannot be used with start_covariates")
        dirichlet(model, "startprob", startprob_prior, "startprob_prior")
    if not is_just(transmat_prior, 1):
        if model.covariates is not None:
            raise ValueError("transmat_prior cannot be used with transition_covariates")
        matrix = spread(transmat_prior, (model.states,) * 2, "transmat_prior")
        _set_concentrations(model, "transmat", _chain.on_moves(model, matrix), "transmat_prior")


def normal_mean(model: Model, parameter: str, mean: Any, weight: Any) -> None:
    """A normal prior on the means, worth `weight` observations at `mean`."""
    if not is_just(weight, 0):
        shape = model.shape(parameter)
        weights = not_negative(spread(weight, shape, "means_weight"), "means_weight")
        model.set_prior(parameter, weights * spread(mean, shape, "means_prior"), weights)


def _set_concentrations(model: Model, parameter: str, alpha: FloatArray, name: str) -> None:
    model.set_prior(parameter, not_negative(alpha, name) - 1)
