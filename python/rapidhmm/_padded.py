"""Log-likelihoods and their gradients for a padded batch, in NumPy: the work behind `rapidhmm.torch` and
`rapidhmm.jax`."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _native
from ._recursions import read
from ._typing import AnyArray, FloatArray, IntArray
from .inference import forward_backward


def check_shapes(log_start: Any, log_transmat: Any, log_likelihoods: Any, lengths: Any) -> None:
    """Fails unless the arrays, of any library, have shapes that fit together."""
    shape = tuple(log_likelihoods.shape)
    if len(shape) != 3 or 0 in shape:
        raise ValueError(
            f"log_likelihoods must be sequences × rows × states, none of them 0, but has shape {shape}"
        )
    sequences, _, states = shape
    for name, array, expected in [
        ("log_start", log_start, (states,)),
        ("log_transmat", log_transmat, (states, states)),
        ("lengths", lengths, (sequences,)),
    ]:
        if tuple(array.shape) != expected:
            raise ValueError(f"{name} must have shape {expected}, but has shape {tuple(array.shape)}")


def _is_row(batch: AnyArray, lengths: IntArray) -> AnyArray:
    """Sequences × rows: whether each place holds a row rather than padding."""
    rows = batch.shape[1]
    for sequence in np.flatnonzero((lengths < 1) | (lengths > rows))[:1]:
        raise ValueError(f"lengths must be from 1 to {rows}, but entry {sequence} is {lengths[sequence]}")
    return np.arange(rows) < lengths[:, None]


def values(log_start: AnyArray, log_transmat: AnyArray, batch: AnyArray, lengths: IntArray) -> FloatArray:
    """The log-likelihood of each sequence."""
    table = batch[_is_row(batch, lengths)]
    return _native.own_log_likelihoods(read(log_start, log_transmat, table, lengths, log=True))


def gradients(
    log_start: AnyArray,
    log_transmat: AnyArray,
    batch: AnyArray,
    lengths: IntArray,
    found: AnyArray,
    factors: AnyArray,
) -> tuple[FloatArray, FloatArray, AnyArray]:
    """The gradients of the sum of `factors` times the log-likelihoods, which `values` has `found`.

    A sequence that is impossible adds nothing to them.
    """
    factors, is_row = np.where(found == -np.inf, 0, factors), _is_row(batch, lengths)
    if not np.isfinite(factors).all():
        # A loss scaler looks for these, to learn that its scale is too large.
        return (
            np.full(log_start.shape, np.nan),
            np.full(log_transmat.shape, np.nan),
            np.full_like(batch, np.nan),
        )
    result = forward_backward(log_start, log_transmat, batch[is_row], lengths, weights=factors, log=True)
    in_batch = np.zeros_like(batch)
    in_batch[is_row] = result.posteriors * np.repeat(factors, lengths)[:, None]
    return result.start_counts, result.transition_counts, in_batch
