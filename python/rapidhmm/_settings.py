"""scikit-learn's estimator protocol, without scikit-learn."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Set
from functools import cache
from typing import Any, Self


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


class Configurable:
    """An object that keeps each argument of its constructor, unchanged, in an attribute of the same name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor."""
        return {name: getattr(self, name) for name in argument_names(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Changes arguments of the constructor."""
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        kind: type = type(self)
        defaults = _defaults(kind)
        given = {name: repr(value) for name, value in self.get_params().items() if value is not None}
        changed = (f"{name}={text}" for name, text in given.items() if text != repr(defaults.get(name)))
        return f"{type(self).__name__}({', '.join(changed)})"
