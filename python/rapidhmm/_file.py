"""Estimators from the model file.

The library reads the model itself. The file's notes add the class and its settings.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from . import _chain, _native, families, hmm
from ._emissions import Families, key
from ._estimator import Estimator
from ._general import HMM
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
#: With more states than this, listed moves are loaded as a sparse matrix.
_MOST_DENSE_STATES = 2000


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
    layout = _families(emissions, own)
    if kind is HMM:
        given = {columns: type(family)(**family.get_params()) for columns, family in layout.items()}
        is_unnamed = len(emissions) == 1 and not emissions[0]["columns"]
        settings["emissions"] = next(iter(given.values())) if is_unnamed else given
        settings.setdefault(
            "fixed", [name for name in model.chain_parameters() if model.is_held(name)] or None
        )
    elif [emission["family"] for emission in emissions] != [_ESTIMATORS[kind]]:
        raise ValueError(f"its emissions are not those of a {kind.__name__}")
    estimator = kind(**settings)
    typical = np.array(own["typical_transmat"], float) if "typical_transmat" in own else None
    estimator._adopt(model, layout, typical)
    group = notes.pop("group", None)
    schema = {"groups": group and [group], "states": notes.pop("states", None)}
    estimator._assign(
        {"_schema": schema, "log_likelihood_": own.get("log_likelihood"), "_notes": notes or None}
    )
    estimator._current()
    return estimator


def _families(emissions: list[dict[str, Any]], own: dict[str, Any]) -> Families:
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
            layout[key(emission["columns"] or range(first, first + emission["width"]))] = family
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
