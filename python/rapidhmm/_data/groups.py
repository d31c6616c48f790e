"""Sequences that are told apart by a key on each row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._typing import AnyArray
from .values import factorize


class Grouping(NamedTuple):
    """Sequences in the order of their first rows, each with its rows in their own order."""

    lengths: AnyArray
    #: The input's rows, sequence after sequence; None if they are in that order already.
    order: AnyArray | None


def group_rows(keys: list[AnyArray]) -> Grouping:
    """Gathers the rows that agree in every key."""
    keys = [_comparable(key) for key in keys]
    rows = len(keys[0])
    # Rows mostly come in long runs of one key, so only the first row of each run is sorted.
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
    run_lengths = np.diff(starts, append=rows)
    numbers = group_numbers([key[starts] for key in keys])
    if numbers[-1] == len(starts) - 1:
        return Grouping(run_lengths, None)
    # NumPy sorts narrow integers in linear time.
    sequences = np.repeat(numbers.astype(np.min_scalar_type(numbers.max())), run_lengths)
    return Grouping(np.bincount(sequences), sequences.argsort(kind="stable"))


def group_numbers(keys: list[AnyArray]) -> AnyArray:
    """The number of each row's group, in the order of the groups' first rows."""
    codes, distinct = factorize(keys[0])
    for key in keys[1:]:
        own, values = factorize(key)
        codes, distinct = factorize(codes.astype(np.int64) * len(values) + own)
    firsts = np.full(len(distinct), len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    numbers: AnyArray = firsts.argsort().argsort()[codes]
    return numbers


def _comparable(key: AnyArray) -> AnyArray:
    if key.dtype.kind in "OT":
        key = factorize(key)[0]
        missing = key < 0
    else:
        missing = key != key  # finds NaN and NaT
    if missing.any():
        raise ValueError(f"row {missing.argmax()}: its group is missing, so it belongs to no sequence")
    return key
