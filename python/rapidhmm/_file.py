"""Estimators from the model file.

The library reads the model itself. The file's notes add the class and its settings.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from . import _chain, _constraints, _durations, _native, _structured, families, hmm
from ._emissions import Families, key
from ._estimator import Estimator
from ._general import HMM
from ._mixture import Mixture
from ._native import Model, Schema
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
    """The model in a file that `save` or the command line wrote. The command's is an `HMM` or a `Mixture`."""
    model, schema, notes = _native.load(path)
    try:
        if (parts := _native.mixture_parts(model)) is not None:
            return _rebuild_mixture(parts, schema, notes, notes.pop("python", {}))
        return _rebuild(model, schema, notes, notes.pop("python", {}))
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)} holds no model that an estimator can take: {error}") from error


def _rebuild(model: Model, schema: Schema, notes: dict[str, Any], own: dict[str, Any]) -> Estimator:
    emissions = model.emissions()
    kind = next((kind for kind in _ESTIMATORS if kind.__name__ == own.get("estimator")), HMM)
    settings = {
        name: value for name, value in own.get("settings", {}).items() if name in argument_names(kind)
    }
    settings |= {
        "n_components": model.states,
        "start": "stationary" if model.starts_stationary else "free",
        "transition_mask": _mask(model, own.get("sparse", model.states > _MOST_DENSE_STATES)),
        "transition_covariates": schema.written(model.transition_options) if model.covariates else None,
    }
    layout = _families(emissions, own, schema)
    if any(emission["emission_of"] != emissions[0]["emission_of"] for emission in emissions):
        raise ValueError("its emissions tie different states together, and an estimator has one emission_of")
    if kind is HMM:
        given = {columns: type(family)(**family.get_params()) for columns, family in layout.items()}
        is_unnamed = len(emissions) == 1 and not emissions[0]["columns"]
        settings["emissions"] = next(iter(given.values())) if is_unnamed else given
        if model.start_covariates:
            settings["start_covariates"] = schema.written(model.start_options)
        settings["emission_of"] = emissions[0]["emission_of"]
        settings["transitions"] = _structured.as_argument(model)
        if (durations := _durations.empty(model)) is not None:
            settings["durations"] = durations.set_params(**own.get("durations", {}))
        settings["end"] = "free" if "endprob" in model.chain_parameters() else model.last_states()
        if "settings" not in own:
            settings |= _constraints_of(model)
    elif [emission["family"] for emission in emissions] != [_ESTIMATORS[kind]]:
        raise ValueError(f"its emissions are not those of a {kind.__name__}")
    estimator = kind(**settings)
    typical = np.array(own["typical_transmat"], float) if "typical_transmat" in own else None
    estimator._adopt(model, layout, typical)
    estimator._assign(
        {"_schema": schema, "log_likelihood_": own.get("log_likelihood"), "_notes": notes or None}
    )
    native = estimator._current()
    if isinstance(estimator, HMM):
        _give_held_values(estimator, native)
    return estimator


def _give_held_values(model: HMM, native: Model) -> None:
    """Puts into the arguments the parameters that `fixed` names, so that a clone has them to hold too."""
    held, fitted = set(_constraints.whole(model.fixed)), model.emissions_
    if "startprob" in held:
        model.startprob = (
            native.start_at(_chain.at_zero(native.start_covariates, native.start_options))
            if native.start_covariates
            else model.startprob_.copy()
        )
    if "endprob" in held:
        model.endprob = model.endprob_.copy()
    # Slopes are no argument, so a matrix can stand only for coefficients that have none.
    if "transmat" in held and not (native.covariates and model.transition_coefficients_[..., 1:].any()):
        model.transmat = model.transmat_.copy() if hasattr(model, "transmat_") else None
    for name, values in _durations.values_of(vars(model).get("durations_")).items():
        if _durations.PREFIX + name in held:
            setattr(model.durations, name, copy.copy(values))
    for columns, family in fitted.items():
        given = model.emissions[columns] if isinstance(model.emissions, Mapping) else model.emissions
        for name, values in family._values().items():
            if given is not None and model._is_among(held, columns, family, name, len(fitted)):
                given._set(name, copy.copy(values))


def _rebuild_mixture(
    parts: dict[str, Any], schema: Schema, notes: dict[str, Any], own: dict[str, Any]
) -> Mixture:
    each = zip(parts["models"], own.get("models", [{}] * len(parts["models"])), strict=True)
    models = [cast("HMM", _rebuild(model, schema, {}, kept | {"estimator": "HMM"})) for model, kept in each]
    given = [HMM(**model.get_params(deep=False)) for model in models]
    settings = {
        name: value for name, value in own.get("settings", {}).items() if name in argument_names(Mixture)
    }
    covariates = schema.written({"covariates": parts["covariates"]}) if parts["covariates"] else None
    are_alike = all(repr(model) == repr(given[0]) for model in given)
    mixture = Mixture(given[0] if are_alike else given, len(given), covariates, **settings)
    mixture._take(
        models,
        parts,
        {"_schema": schema, "log_likelihood_": own.get("log_likelihood"), "_notes": notes or None},
    )
    mixture._current()
    return mixture


def _families(emissions: list[dict[str, Any]], own: dict[str, Any], schema: Schema) -> Families:
    layout, first = {}, 0
    for index, emission in enumerate(emissions):
        if emission["family"] not in families._BY_NAME:
            raise ValueError(f"there is no family {emission['family']!r} in Python")
        family = families._BY_NAME[emission["family"]]._from_options(emission["options"])
        if "families" in own and own["families"][index].pop("observed", False):
            family = families.Observed()
        family.set_params(**family._variants.get(emission["family"], {}))
        family._take_regressions(emission["options"], schema)
        if index in schema.unknown_missing:
            family.set_params(unknown="missing")
        if emission["symbols"]:
            family.set_params(symbols=emission["symbols"])
        if "columns" in own:
            saved = own["columns"][index]
            layout[tuple(saved) if isinstance(saved, list) else saved] = family.set_params(
                **own["families"][index]
            )
        else:
            layout[key(emission["columns"] or range(first, first + emission["width"]))] = family
        first += emission["width"]
    return {columns: family._resolved(schema) for columns, family in layout.items()}


def _constraints_of(model: Model) -> dict[str, Any]:
    """The arguments `fixed` and `shared` for a model that another program wrote."""
    whole, single = [], {}
    for name, values in model.parameters().items():
        is_held = ~np.isnan(model.held_values(name))
        # A fit holds a regression's origin of its own accord, and a zero stays one without being held.
        is_spread = name.endswith(")")  # No attribute gives a fit the standard deviation of a random term.
        if is_held.all() and values.any() and not (name.endswith(".origin") or is_spread):
            whole.append(name)
        elif is_held.any() and (is_spread or not is_held.all()):
            single[name] = _constraints.held_by(model, name)
    fixed = dict.fromkeys(whole, True) | single if single else whole
    return {"fixed": fixed or None, "shared": model.shared_parameters() or None}


def _mask(model: Model, is_sparse: bool) -> Matrix:
    moves = model.moves()
    if moves is None:
        return None
    allowed = np.ones(len(moves[0]))
    if not is_sparse:
        return _chain.as_matrix(model, allowed).astype(bool)
    from scipy.sparse import csr_array

    return csr_array((allowed, moves), shape=(model.states, model.states))
