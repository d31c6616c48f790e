"""scikit-learn's estimator protocol, without scikit-learn."""

from __future__ import annotations

import copy
import inspect
import reprlib
import sys
from collections.abc import Iterable, Mapping, Set
from functools import cache
from typing import Any, Self

import numpy as np

#: The arguments that say how a call runs, and leave the model as it is.
_RUN_SETTINGS = {
    "algorithm",
    "random_state",
    "n_iter",
    "tol",
    "n_init",
    "verbose",
    "init_params",
    "implementation",
}


class NotFittedError(ValueError, AttributeError):
    """A model was used before its parameters were fitted or set."""


def not_fitted(missing: AttributeError) -> Exception:
    """The error for a model without parameters: scikit-learn's own for a program that uses that."""
    kind: type[Exception] = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    message = f"{missing.name.lstrip('_')} is not set" if missing.name else str(missing)
    return kind(f"{message}: call fit first, or set every parameter")


@cache
def _defaults(kind: type) -> dict[str, Any]:
    arguments = inspect.signature(kind).parameters.values()
    return {a.name: a.default for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)}


def argument_names(kind: type) -> Set[str]:
    """The names of the arguments of a class's constructor."""
    return _defaults(kind).keys()


@cache
def watched_names(kind: type, attributes: tuple[str, ...]) -> tuple[str, ...] | None:
    """These attributes of an estimator, and the arguments of this package's classes that it derives from.

    None if a subclass from elsewhere defines one itself, as a property may, whose changes cannot be seen.
    """
    ours = [one for one in kind.__mro__ if one.__module__.startswith("rapidhmm.")]
    names = {name for one in ours if "__init__" in vars(one) for name in argument_names(one)}
    names = names - _RUN_SETTINGS | set(attributes)
    if any(not names.isdisjoint(vars(one)) for one in kind.__mro__ if one not in ours):
        return None
    return tuple(map(sys.intern, names))


def names_of(columns: str | int | Iterable[str | int] | None) -> list[str]:
    """The names of one column or several. A position is the name of a column that has no other."""
    if columns is None:
        return []
    return [str(columns)] if isinstance(columns, (str, int, np.integer)) else list(map(str, columns))


def written(covariates: str | int | Iterable[str | int] | None) -> str | list[str]:
    """Covariates as the table layer takes them: a formula, or names. It is empty if there are none."""
    if isinstance(covariates, Mapping):
        raise TypeError(f"these covariates must be a formula or a list of columns, not {covariates!r}")
    return covariates if isinstance(covariates, str) else names_of(covariates)


class Configurable:
    """An object that keeps each argument of its constructor, unchanged, in an attribute of the same name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor.

        With `deep`, also those of the families and models among them, under names such as
        `emissions__covariance_type`, or `emissions__step__penalty` for the family of the column "step".
        """
        params = {name: getattr(self, name) for name in argument_names(type(self))}
        for name, value in list(params.items()) if deep else ():
            params |= _nested_params(name, value)
        return params

    def set_params(self, **params: Any) -> Self:
        """Changes arguments of the constructor, by any of the names that `get_params` gives them.

        A family that is changed in this way is copied first, since other models may hold it too.
        """
        for name, value in _changed(self.get_params(deep=False), params, type(self).__name__).items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        kind: type = type(self)
        defaults = _defaults(kind)
        given = {
            name: repr(value) for name, value in self.get_params(deep=False).items() if value is not None
        }
        changed = (f"{name}={text}" for name, text in given.items() if text != repr(defaults.get(name)))
        return f"{type(self).__name__}({', '.join(changed)})"


def _parts(value: Any) -> dict[str, Any]:
    """What a nested name can reach: an object's own arguments, or the objects in a dict or a list."""
    if isinstance(value, Configurable):
        return value.get_params(deep=False)
    items = (
        value.items()
        if isinstance(value, Mapping)
        else enumerate(value)
        if _is_list_of_objects(value)
        else ()
    )
    return {",".join(names_of(key)): part for key, part in items if isinstance(part, Configurable)}


def _is_list_of_objects(value: Any) -> bool:
    # The first entry tells, and a list of numbers may be long.
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Configurable)


def _nested_params(prefix: str, value: Any) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for name, part in _parts(value).items():
        params |= {f"{prefix}__{name}": part} | _nested_params(f"{prefix}__{name}", part)
    return params


def _changed(parts: dict[str, Any], params: dict[str, Any], owner: str) -> dict[str, Any]:
    """The new value of each of these `parts` that `params` name, or reach into."""
    changed = {name: value for name, value in params.items() if name in parts}
    inner: dict[str, dict[str, Any]] = {}
    for name in params.keys() - parts.keys():
        # A column's name may itself have two underscores in it.
        outer = max((own for own in parts if name.startswith(f"{own}__")), key=len, default=None)
        if outer is None:
            raise ValueError(f"{owner} has no parameter {name!r}; it has {', '.join(parts) or 'none'}")
        inner.setdefault(outer, {})[name.removeprefix(f"{outer}__")] = params[name]
    for outer, own in inner.items():
        changed[outer] = _with_params(changed.get(outer, parts[outer]), own, outer)
    return changed


def _with_params(value: Any, params: dict[str, Any], name: str) -> Any:
    """A copy of the argument `name`, with these nested parameters."""
    if isinstance(value, Configurable):
        return copy.copy(value).set_params(**params)
    changed = _changed(_parts(value), params, f"{name}={reprlib.repr(value)}")
    if isinstance(value, Mapping):
        return {key: changed.get(",".join(names_of(key)), part) for key, part in value.items()}
    return [changed.get(str(place), part) for place, part in enumerate(value)]
