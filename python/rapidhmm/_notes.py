"""What Python keeps in a model file's notes: the estimator's class and its settings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import _chain
from ._settings import argument_names

#: The arguments that the model itself tells, or that held only the start of a fit.
_STRUCTURE = {
    "n_components",
    "emissions",
    "emission_of",
    "start",
    "end",
    "endprob",
    "startprob",
    "transmat",
    "transitions",
    "durations",
    "transition_mask",
    "transition_covariates",
    "start_covariates",
}


def of(estimator: Any, kind: type) -> dict[str, Any]:
    """The notes from which an estimator of this class, with the same settings, can be made."""
    names = argument_names(kind) - _STRUCTURE
    settings = {
        name: _plain(value) for name, value in estimator.get_params(deep=False).items() if name in names
    }
    transmat = _chain.values_of(estimator)["transmat_"]
    notes = {
        "estimator": kind.__name__,
        "settings": {name: value for name, value in settings.items() if value is not None},
        "sparse": _chain.is_sparse(transmat),
        "log_likelihood": getattr(estimator, "log_likelihood_", None),
    }
    if hasattr(estimator, "transition_coefficients_") and transmat is not None:
        notes["typical_transmat"] = transmat
    return plain(notes)


def plain(notes: dict[str, Any]) -> dict[str, Any]:
    """The notes as JSON holds them, with None for a value that it cannot, such as a random generator."""
    return {name: _plain(value) for name, value in notes.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return plain(value)
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    is_plain = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else None
