"""The tuned recursions on likelihoods of your own, such as a neural network's outputs.

`log_likelihoods` is rows × states, and `lengths` splits its rows into sequences. `transmat` is one of:

- states × states, dense or SciPy sparse;
- a matrix for each row, that of the move into it, so that the matrix of a sequence's first row is not used;
- a matrix for each step, that is, for each row but the first of each sequence.

With `normalized=False`, `startprob` and `transmat` are weights from 0 to 1 that need not sum to one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import _chain, _native
from ._data import Fields, Table
from ._native import Data, Model
from ._typing import AnyArray, FloatArray, IntArray, Matrix, Observations

__all__ = ["Posterior", "filter", "forward_backward", "log_likelihood", "viterbi"]


class Posterior(NamedTuple):
    """What the data say of the states. Each array is the gradient of `log_likelihood` in a logarithm."""

    log_likelihood: float
    #: The probability of each state at each row: the gradient in `log_likelihoods`.
    posteriors: FloatArray
    #: The expected number of each move, in the shape and form of `transmat`: the gradient in its logarithm.
    transition_counts: Matrix
    #: The expected number of sequences that begin in each state: the gradient in ln `startprob`.
    start_counts: FloatArray


def forward_backward(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    *,
    normalized: bool = True,
    n_jobs: int | None = None,
) -> Posterior:
    """The log-likelihood, the state probabilities and the expected counts."""
    model, data, steps = _bind(startprob, transmat, log_likelihoods, lengths, normalized, n_jobs)
    total, posteriors, counts, starts = _native.expect(model, data)
    if steps is None:
        return Posterior(total, posteriors, _chain.as_matrix(model, counts, transmat), starts)
    return Posterior(total, posteriors, counts.reshape(-1, model.states, model.states)[steps], starts)


def viterbi(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    *,
    normalized: bool = True,
    n_jobs: int | None = None,
) -> tuple[float, IntArray]:
    """The log joint probability of the data and the likeliest path, and that path."""
    model, data, _ = _bind(startprob, transmat, log_likelihoods, lengths, normalized, n_jobs)
    return _native.decode(model, data, "viterbi")


def log_likelihood(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    *,
    normalized: bool = True,
    n_jobs: int | None = None,
) -> float:
    """The log-likelihood alone; -inf if no path can produce the data."""
    return _native.score(*_bind(startprob, transmat, log_likelihoods, lengths, normalized, n_jobs)[:2])


def filter(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    *,
    normalized: bool = True,
    n_jobs: int | None = None,
) -> FloatArray:
    """The probability of each state at each row, given the rows up to it."""
    return _native.filter(*_bind(startprob, transmat, log_likelihoods, lengths, normalized, n_jobs)[:2])[1]


def _bind(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any,
    normalized: bool,
    n_jobs: int | None,
) -> tuple[Model, Data, AnyArray | slice | None]:
    """The model, its data, and for transitions that change with time the rows that have a matrix."""
    changes = np.ndim(transmat) == 3
    model = _native.own_model(startprob, None if changes else transmat, normalized, n_jobs)
    table, states = Table(log_likelihoods, lengths), model.states
    logs = table.matrix([Fields()])
    if logs.shape[1] != states:
        raise ValueError(
            f"log_likelihoods must have a column for each of {states} states, but has {logs.shape[1]}"
        )
    names = [f"log_likelihoods[{state}]" for state in range(states)]
    if not changes:
        return model, table.wrap(names, [logs]), None
    matrices, steps = _for_each_row(np.asarray(transmat), states, np.array(table.lengths()), normalized)
    names += [f"transmat[{origin}, {target}]" for origin in range(states) for target in range(states)]
    return model, table.wrap(names, [logs, matrices.reshape(len(logs), -1)]), steps


def _for_each_row(
    transmat: AnyArray, states: int, lengths: IntArray, normalized: bool
) -> tuple[AnyArray, AnyArray | slice]:
    """A matrix for each row, and the rows that were given one."""
    rows = int(lengths.sum())
    is_step = np.ones(rows, bool)
    is_step[lengths.cumsum() - lengths] = False
    for_rows, for_steps = (rows, states, states), (rows - len(lengths), states, states)
    if transmat.shape not in (for_rows, for_steps):
        raise ValueError(
            f"transmat must have shape {for_rows} or {for_steps}, but has shape {transmat.shape}"
        )
    if normalized:
        sums = transmat @ np.ones(states)
        is_wrong = np.abs(sums - 1) > 1e-5
        for step, origin in np.argwhere(is_wrong & is_step[:, None] if len(transmat) == rows else is_wrong)[
            :1
        ]:
            raise ValueError(
                f"transmat must sum to 1, but row {origin} of matrix {step} sums to {sums[step, origin]}"
            )
    if len(transmat) == rows:
        return transmat, slice(None)
    matrices = np.zeros(for_rows, transmat.dtype)
    matrices[is_step] = transmat
    return matrices, is_step
