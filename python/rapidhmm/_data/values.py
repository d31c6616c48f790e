"""The values of one column, as numbers or as numbered symbols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .. import _native
from .._typing import AnyArray
from .sources import NUMERIC_KINDS

#: Says where a row of the column is in the user's input.
Locate = Callable[[int], str]


def is_text(values: AnyArray) -> bool:
    """Whether a column holds strings."""
    if values.dtype == object:
        return any(issubclass(kind, str | bytes) for kind in set(map(type, values)))
    return values.dtype.kind in "SUT"


def factorize(values: AnyArray) -> tuple[AnyArray, list[Any]]:
    """Each row's place among the distinct values, or -1 where it is missing; and those values."""
    if values.dtype.kind in "OT":
        return _native.factorize(values.astype(object, copy=False))
    if values.dtype.kind == "i" and len(values) and int(values.max()) - int(values.min()) < len(values):
        offsets = values.astype(np.intp) - values.min()
        is_present = np.bincount(offsets) > 0
        return (is_present.cumsum() - 1)[offsets], (np.flatnonzero(is_present) + values.min()).tolist()
    distinct = np.unique(values)
    distinct = distinct[distinct == distinct]  # drops NaN and NaT
    codes = np.searchsorted(distinct, values)
    codes[codes == len(distinct)] = -1
    return codes, distinct.tolist()


def symbols_of(values: AnyArray) -> list[str] | None:
    """The distinct strings of a column in order, or None if it holds numbers."""
    return sorted(set(map(_text, factorize(values)[1]))) if is_text(values) else None


def as_numbers(values: AnyArray, locate: Locate) -> AnyArray:
    """The column as numbers, with NaN where one is missing."""
    if values.dtype.kind in NUMERIC_KINDS:
        return values
    if values.dtype.kind not in "OSUT":
        raise ValueError(f"{locate(0)}: {values[0]} is not a real number")
    with suppress(TypeError, ValueError):
        return values.astype(float)
    return _translate(values, float, locate, "a number", float)


def as_codes(values: AnyArray, symbols: Sequence[str], locate: Locate) -> AnyArray:
    """Each value's place among the symbols, with NaN where one is missing.

    Numbers are matched by value if every symbol spells one, and are otherwise taken to be places already.
    """
    examples = ", ".join(map(repr, map(str, symbols[:8]))) + (", ..." if len(symbols) > 8 else "")
    expected = f"one of the model's {len(symbols)} symbols ({examples})"
    if is_text(values):
        by_text = {str(symbol): code for code, symbol in enumerate(symbols)}
        return _translate(values, lambda value: by_text[_text(value)], locate, expected, np.int32)
    try:
        by_value = {float(symbol): code for code, symbol in enumerate(symbols)}
    except ValueError:
        return as_numbers(values, locate)
    return _translate(values, by_value.__getitem__, locate, expected, np.int32)


def _translate(
    values: AnyArray, meaning: Callable[[Any], float], locate: Locate, expected: str, dtype: type
) -> AnyArray:
    """Looks up the meaning of each distinct value once. The result has this `dtype` unless it needs NaN."""
    codes, distinct = factorize(values)
    meanings = np.full(len(distinct) + 1, np.nan)
    for code, value in enumerate(distinct):
        try:
            meanings[code] = meaning(value)
        except (KeyError, TypeError, ValueError):
            raise ValueError(
                f"{locate(int(np.argmax(codes == code)))}: {value!r} is not {expected}"
            ) from None
    result: AnyArray = (meanings if codes.min() < 0 else meanings[:-1].astype(dtype))[codes]
    return result


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
