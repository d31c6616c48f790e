"""The argument `elapsed`: lengths of continuous time."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._native import Model
from ._typing import FloatArray


def lengths_of_time(elapsed: Any) -> FloatArray:
    """One length of time or a list of them, as numbers. Time deltas count in days."""
    times = np.asarray(elapsed)
    try:
        is_delta = times.dtype.kind == "m" or (times.dtype == object and hasattr(times.flat[0], "days"))
        days = times.astype("m8[us]") if is_delta and times.dtype == object else times
        numbers: FloatArray = np.asarray(days / np.timedelta64(1, "D") if is_delta else times)
        if numbers.dtype.kind in "iuf" and numbers.ndim < 2 and numbers.size:
            return numbers.astype(float)
    except (IndexError, TypeError, ValueError):
        pass
    raise ValueError(f"elapsed must be a length of time, or a list of them, not {elapsed!r}")


def times_ahead(model: Model, elapsed: Any, steps: int) -> FloatArray:
    """The time of each step of a forecast since the last row."""
    if not model.is_continuous:
        raise ValueError("elapsed needs a chain in continuous time, as transitions=Rates() is")
    times = lengths_of_time(elapsed).ravel()
    if steps not in (1, len(times)):
        raise ValueError(f"elapsed has {len(times)} time(s), but steps is {steps}; leave steps out")
    if not (np.diff(times, prepend=0) >= 0).all():
        raise ValueError(f"elapsed must be times from 0 up that never fall, not {elapsed!r}")
    return times
