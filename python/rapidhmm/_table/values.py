"""NumPy arrays and Python objects as typed columns."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from contextlib import suppress
from numbers import Complex, Integral, Number, Real
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._typing import AnyArray

NUMERIC_KINDS = "biuf"
#: The nanoseconds in each unit that times keep. Those in any other unit are converted to seconds.
_TICKS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Columns(NamedTuple):
    """One typed column, or a matrix of numbers, as the native layer takes it."""

    #: "numbers", "booleans", "text", "categories", "dates", "clock", "durations" or "other".
    kind: str
    #: The numbers, or places in `texts` with -1 for missing, or the ticks of times.
    values: AnyArray
    #: True where a value is missing.
    nulls: AnyArray | None = None
    #: The dictionary of text or categories, or a description of other values.
    texts: Sequence[str] = ()
    #: The length of a tick.
    nanoseconds: int = 0
    names: Sequence[str] = ()
    is_index: bool = False


def other(description: str) -> Columns:
    """A column whose values are not handed over."""
    return Columns("other", np.empty(0), texts=[description])


def from_array(array: AnyArray, nulls: AnyArray | None = None) -> Columns:
    """A flat array of any type, or a matrix of numbers."""
    if hasattr(array, "mask"):
        array, nulls = np.asarray(array), np.ma.getmaskarray(array)
    if nulls is not None and not nulls.any():
        nulls = None
    kind = array.dtype.kind
    if kind in NUMERIC_KINDS:
        # Keys as large as hashes stay exact as signed integers, and would not as floats.
        if array.dtype == np.uint64 and array.max(initial=0) < 2**63:
            array = array.view(np.int64)
        return Columns("booleans" if kind == "b" else "numbers", array, nulls)
    if kind in "Mm":
        return _from_times(array if nulls is None else np.where(nulls, array.dtype.type("NaT"), array))
    if kind in "SU" and array.dtype.itemsize == (4 if kind == "U" else 1) and nulls is None:
        return _from_characters(array)
    if kind not in "OSUT":
        return other(f"values of type {array.dtype}")
    return _from_objects(array if nulls is None else np.where(nulls, None, array.astype(object)))  # type: ignore[call-overload]


def from_codes(codes: AnyArray, distinct: Sequence[Any], kind: str = "text") -> Columns:
    """A column whose rows are places among distinct objects, with -1 for missing."""
    kinds = set(map(type, distinct))

    def all_are(*classes: type) -> bool:
        return all(issubclass(one, classes) for one in kinds)

    if kinds and all_are(datetime.date, np.datetime64):
        return _from_times(np.array([*map(_in_utc, distinct), "NaT"], "datetime64[us]")[codes])
    if kind == "text":
        if kinds and all_are(datetime.timedelta, np.timedelta64):
            return _from_times(np.array([*distinct, "NaT"], "timedelta64[us]")[codes])
        if kinds and all_are(datetime.time):
            moments = [datetime.datetime.combine(datetime.date(1970, 1, 1), time, None) for time in distinct]
            return from_codes(codes, moments)._replace(kind="clock")
        if any(issubclass(one, Complex) and not issubclass(one, Real) for one in kinds):
            return other("complex numbers")
        # Integers beyond 64 bits are keys, which stay apart as text and might not as floats.
        are_keys = all_are(Integral) and not all(-(2**63) <= value < 2**63 for value in distinct)
        if all_are(Number, np.bool_) and not are_keys:
            dtype = bool if kinds and all_are(bool, np.bool_) else np.int64 if all_are(Integral) else float
            return from_array(np.array([*distinct, 0], dtype)[codes], codes < 0)
    texts = [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        for value in distinct
    ]
    return Columns(kind, codes.astype(np.int32, copy=False), texts=texts)


def as_array(column: Columns) -> AnyArray:
    """The values of a typed column as one array, in which None, NaN or NaT is missing."""
    if column.kind in ("text", "categories"):
        array: AnyArray = np.array([*column.texts, None], object)[column.values]
        return array
    if column.nanoseconds:
        unit = next(unit for unit, length in _TICKS.items() if length == column.nanoseconds)
        return column.values.view(f"{'m' if column.kind == 'durations' else 'M'}8[{unit}]")
    return column.values if column.nulls is None else np.where(column.nulls, np.nan, column.values)


def joined(pieces: Sequence[Columns]) -> Columns:
    """One column that holds the rows of these, one after another."""
    first = pieces[0]
    if unread := [piece for piece in pieces if piece.kind == "other"]:
        return unread[0]
    if all(
        (piece.kind, piece.texts, piece.nanoseconds) == (first.kind, first.texts, first.nanoseconds)
        for piece in pieces
    ):
        masks = [
            np.zeros(len(piece.values), bool) if piece.nulls is None else piece.nulls for piece in pieces
        ]
        nulls = np.concatenate(masks) if any(piece.nulls is not None for piece in pieces) else None
        return first._replace(values=np.concatenate([piece.values for piece in pieces]), nulls=nulls)
    if all(piece.kind == "categories" for piece in pieces):
        # The first piece's categories keep their order, and those that it lacks come after them.
        texts = list(dict.fromkeys(text for piece in pieces for text in piece.texts))
        place = {text: code for code, text in enumerate(texts)}
        codes = [np.array([*map(place.get, piece.texts), -1], np.int32)[piece.values] for piece in pieces]
        return Columns("categories", np.concatenate(codes), texts=texts)
    arrays = [as_array(piece) for piece in pieces]
    is_mixed = len({"f" if array.dtype.kind in NUMERIC_KINDS else array.dtype.kind for array in arrays}) > 1
    return from_array(np.concatenate([array.astype(object) for array in arrays] if is_mixed else arrays))


def _from_objects(array: AnyArray) -> Columns:
    if isinstance(array[0], float) and array[0] == array[0]:
        with suppress(TypeError, ValueError):
            return Columns("numbers", array.astype(float))
    try:
        return from_codes(*_native.factorize(array))
    except TypeError:
        return other("lists or other containers")


def _from_characters(array: AnyArray) -> Columns:
    """Single characters, which a genome has by the million, coded without making an object of each."""
    points = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).view(f"u{array.dtype.itemsize}")
    is_present = np.bincount(points) > 0
    texts = [chr(point) if point else "" for point in np.flatnonzero(is_present)]
    return Columns("text", (is_present.cumsum(dtype=np.int32) - 1)[points], texts=texts)


def _from_times(array: AnyArray) -> Columns:
    unit, kind = np.datetime_data(array.dtype)[0], array.dtype.kind
    unit = unit if unit in _TICKS else "s"
    ticks = array.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
    return Columns("dates" if kind == "M" else "durations", ticks, nanoseconds=_TICKS[unit])


def _in_utc(moment: Any) -> Any:
    is_zoned = getattr(moment, "tzinfo", None) is not None
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if is_zoned else moment
