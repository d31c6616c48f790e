"""Attributes that are worked out on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """As `functools.cached_property`, which in Python 3.11 holds one lock for all objects of a class.

    Under that lock, threads would read their tables one after another.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, holder: object, owner: type | None = None) -> T:
        if holder is None:
            return self  # type: ignore[return-value]
        value = holder.__dict__[self._compute.__name__] = self._compute(holder)
        return value
