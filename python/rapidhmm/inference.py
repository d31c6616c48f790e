"""The tuned recursions on likelihoods of your own, such as a neural network's outputs.

`log_likelihoods` is rows × states, and `lengths` splits its rows into sequences. `transmat` is one of:

- states × states, dense or SciPy sparse;
- a matrix for each row, that of the move into it, so that the matrix of a sequence's first row is not used;
- a matrix for each step, that is, for each row but the first of each sequence;
- a stack of matrices, from which `transmat_index` picks one for each row;
- a `StayOrJump` or a `Kronecker`.

Every function takes the keywords in `Options`.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypedDict, Unpack

from . import _native
from ._recursions import read
from ._typing import FloatArray, IntArray, Matrix, Observations

__all__ = ["Options", "Posterior", "filter", "forward_backward", "log_likelihood", "viterbi"]


class Options(TypedDict, total=False):
    """The keywords of every function."""

    #: A weight for each last state of a sequence. They need not sum to one, and `filter` ignores them.
    endprob: Any
    #: The column of `log_likelihoods` for each state, or rows × states of them. Bytes are read in place.
    emission_of: Any
    #: For each row, which of the matrices in `transmat` makes the move into it.
    transmat_index: Any
    #: For each sequence, a factor on its part of the total log-likelihood and of the counts.
    weights: Any
    #: If false, `startprob` and `transmat` are weights from 0 to 1 that need not sum to one.
    normalized: bool
    #: If true, `startprob`, `endprob` and the matrices of `transmat` are logarithms of weights, of any size.
    log: bool
    #: The most threads to use.
    n_jobs: int | None


class Posterior(NamedTuple):
    """What the data say of the states. The counts are gradients of `log_likelihood` in the log-weights."""

    log_likelihood: float
    #: The probability of each state at each row: the gradient of its sequence's log-likelihood in that
    #: state's log-likelihood at the row.
    posteriors: FloatArray
    #: The expected number of each move, in the shape and form of `transmat`; None with `counts=False`.
    #: A `Kronecker` has a matrix for each factor. A `StayOrJump` has two rows: the stays in each state, and
    #: the jumps to each.
    transition_counts: Matrix
    #: The expected number of sequences that begin in each state.
    start_counts: FloatArray
    #: The expected number of sequences that end in each state.
    end_counts: FloatArray
    #: The log-likelihood of each sequence.
    log_likelihoods: FloatArray


def forward_backward(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    *,
    counts: bool = True,
    **options: Unpack[Options],
) -> Posterior:
    """The log-likelihood, the state probabilities and the expected counts."""
    inputs = read(startprob, transmat, log_likelihoods, lengths, **options)
    count_len = inputs.transitions.count_len() if counts else 0
    total, posteriors, moves, vectors = _native.own_forward_backward(inputs, count_len)
    return Posterior(total, posteriors, inputs.transitions.shape_counts(moves) if counts else None, *vectors)


def viterbi(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    **options: Unpack[Options],
) -> tuple[float, IntArray]:
    """The log joint probability of the data and the likeliest path, and that path."""
    return _native.own_viterbi(read(startprob, transmat, log_likelihoods, lengths, **options))


def log_likelihood(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    **options: Unpack[Options],
) -> float:
    """The log-likelihood alone; -inf if no path can produce the data."""
    return _native.own_log_likelihood(read(startprob, transmat, log_likelihoods, lengths, **options))


def filter(
    startprob: Any,
    transmat: Matrix,
    log_likelihoods: Observations,
    lengths: Any = None,
    **options: Unpack[Options],
) -> FloatArray:
    """The probability of each state at each row, given the rows up to it."""
    return _native.own_filter(read(startprob, transmat, log_likelihoods, lengths, **options))
