"""A native model's start and transitions, as the attributes of an estimator."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._native import Model
from ._typing import AnyArray, FloatArray, Matrix


def on_moves(model: Model, matrix: AnyArray) -> AnyArray:
    """The entry of a states × states array for each move that the model has."""
    moves = model.moves()
    return matrix.reshape(-1, *matrix.shape[2:]) if moves is None else matrix[moves]


def as_matrix(model: Model, values: FloatArray, like: Matrix = None) -> Matrix:
    """One value for each move, laid out by origin and target; sparse if `like` is."""
    states, moves = model.states, model.moves()
    if moves is None:
        return values.reshape(states, states, *values.shape[1:])
    if is_sparse(like):
        return type(like)(type(like.tocsr())((values, moves), shape=(states, states)))
    matrix = np.zeros((states, states, *values.shape[1:]))
    matrix[moves] = values
    return matrix


def is_sparse(matrix: Matrix) -> bool:
    """Whether this is one of SciPy's sparse arrays or matrices."""
    return hasattr(matrix, "tocsr")


def attributes(model: Model, like: Matrix = None) -> dict[str, Any]:
    """`startprob_`, and `transmat_` (sparse if `like` is) or `transition_coefficients_`."""
    if model.covariates is None:
        name, values = "transmat_", as_matrix(model, model.values(None, "transmat").ravel(), like)
    else:
        name, values = (
            "transition_coefficients_",
            as_matrix(model, model.values(None, "transition_coefficients")),
        )
    return {"startprob_": model.startprob(), name: values}
