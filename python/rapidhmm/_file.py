"""Estimators to and from the model file.

The library writes and reads the model itself. The file's notes add the class and its settings.
"""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from . import _chain, _native, families, hmm
from ._data import Fields
from ._estimator import Estimator, chain_addresses
from ._general import HMM, Columns, column_key
from ._native import Model
from ._settings import argument_names
from ._typing import Matrix

#: The estimators that a file can name, each with the family that it stands for.
_ESTIMATORS: dict[type[Estimator], str | None] = {
    HMM: None,
    hmm.CategoricalHMM: "categorical",
    hmm.GaussianHMM: "gaussian",
    hmm.GMMHMM: "gaussian-mixture",
    hmm.MultinomialHMM: "multinomial",
    hmm.PoissonHMM: "poisson",
}
#: The arguments that the model itself tells, or that held only the start of a fit.
_STRUCTURE = {
    "n_components",
    "emissions",
    "start",
    "startprob",
    "transmat",
    "transition_mask",
    "transition_covariates",
}
#: With more states than this, listed moves are loaded as a sparse matrix.
_MOST_DENSE_STATES = 2000


def save(estimator: Estimator, path: str | os.PathLike[str]) -> None:
    """Writes an estimator's model and settings."""
    model = estimator._named_model()
    kind = next((kind for kind in _ESTIMATORS if isinstance(estimator, kind)), HMM)
    names = argument_names(kind) - _STRUCTURE
    settings = {name: _plain(value) for name, value in estimator.get_params().items() if name in names}
    own = {
        "estimator": kind.__name__,
        "settings": {name: value for name, value in settings.items() if value is not None},
        "sparse": _chain.is_sparse(getattr(estimator, "transmat_", None)),
        "log_likelihood": _plain(getattr(estimator, "log_likelihood_", None)),
    }
    if model.covariates is not None and hasattr(estimator, "transmat_"):
        own["typical_transmat"] = _plain(estimator.transmat_)
    if isinstance(estimator, HMM):
        own["columns"] = _plain(list(estimator.emissions_))
        own["families"] = [_plain(family._settings()) for family in estimator.emissions_.values()]
    notes = {
        **(estimator._notes or {}),
        "group": estimator.groups_,
        "states": estimator.state_names_,
        "python": own,
    }
    _native.save(model, {name: value for name, value in notes.items() if value is not None}, path)


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file that `save` or the command line wrote. One from the command line is an `HMM`."""
    model, notes = _native.load(path)
    try:
        return _rebuild(model, notes, notes.pop("python", {}))
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)} holds no model that an estimator can take: {error}") from error


def _rebuild(model: Model, notes: dict[str, Any], own: dict[str, Any]) -> Estimator:
    emissions = model.emissions()
    kind = next((kind for kind in _ESTIMATORS if kind.__name__ == own.get("estimator")), HMM)
    settings = {
        name: value for name, value in own.get("settings", {}).items() if name in argument_names(kind)
    }
    settings |= {
        "n_components": model.states,
        "start": "stationary" if model.starts_stationary else "free",
        "transition_mask": _mask(model, own.get("sparse", model.states > _MOST_DENSE_STATES)),
        "transition_covariates": model.covariates,
    }
    layout: Any
    if kind is HMM:
        layout = _families(emissions, own)
        given = {columns: type(family)(**family.get_params()) for columns, family in layout.items()}
        is_unnamed = len(emissions) == 1 and not emissions[0]["columns"]
        settings["emissions"] = next(iter(given.values())) if is_unnamed else given
        settings.setdefault(
            "fixed", [name for name, at in chain_addresses(model).items() if model.is_held(*at)] or None
        )
    elif [emission["family"] for emission in emissions] == [_ESTIMATORS[kind]]:
        layout = Fields(emissions[0]["columns"] or None, (), emissions[0]["symbols"] or None)
    else:
        raise ValueError(f"its emissions are not those of a {kind.__name__}")
    estimator = kind(**settings)
    attributes = estimator._chain_attributes(model)
    attributes |= estimator._emission_attributes(model, layout, bool(emissions[0]["columns"]))
    if "typical_transmat" in own:
        attributes["transmat_"] = np.array(own["typical_transmat"], float)
    attributes |= {"groups_": notes.pop("group", None), "state_names_": notes.pop("states", None)}
    estimator._assign(attributes | {"log_likelihood_": own.get("log_likelihood"), "_notes": notes or None})
    estimator._model()
    return estimator


def _families(emissions: list[dict[str, Any]], own: dict[str, Any]) -> dict[Columns, families.Family]:
    kinds = {
        getattr(kind, "_name", None): kind for kind in (getattr(families, name) for name in families.__all__)
    }
    layout, first = {}, 0
    for index, emission in enumerate(emissions):
        if emission["family"] not in kinds:
            raise ValueError(f"there is no family {emission['family']!r} in Python")
        family = kinds[emission["family"]]._from_options(emission["options"])
        if emission["symbols"]:
            family.symbols = emission["symbols"]
        if "columns" in own:
            saved = own["columns"][index]
            layout[tuple(saved) if isinstance(saved, list) else saved] = family.set_params(
                **own["families"][index]
            )
        else:
            layout[column_key(emission["columns"] or range(first, first + emission["width"]))] = family
        first += emission["width"]
    return layout


def _mask(model: Model, is_sparse: bool) -> Matrix:
    moves = model.moves()
    if moves is None:
        return None
    allowed = np.ones(len(moves[0]))
    if not is_sparse:
        return _chain.as_matrix(model, allowed).astype(bool)
    from scipy.sparse import csr_array

    return csr_array((allowed, moves), shape=(model.states, model.states))


def _plain(value: Any) -> Any:
    """A value as JSON holds it; None for one that it cannot, such as a random generator."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    is_plain = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else None
