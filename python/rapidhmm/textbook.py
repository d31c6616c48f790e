"""The recursions as the books print them, with every intermediate table: for teaching and checking.

`likelihoods[t, j]` is b_t(j) = p(x_t | z_t = j), or its logarithm with `log=True`. The notation is that of
Bishop, *Pattern Recognition and Machine Learning*, section 13.2.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from . import _native
from ._native import Trellis
from ._typing import FloatArray, IntArray

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = [
    "Backward",
    "Expectations",
    "Forward",
    "backward",
    "expectations",
    "forward",
    "maximize",
    "q_function",
    "viterbi",
]

Method: TypeAlias = Literal["plain", "scaled", "log"]


class Forward(NamedTuple):
    """The result of the forward recursion."""

    #: p(x_1..t, z_t) if plain, p(z_t | x_1..t) if scaled, and otherwise ln p(x_1..t, z_t): frames × states.
    alpha: FloatArray
    #: The scaling factors c_t = p(x_t | x_1..t-1); None unless scaled.
    scale: FloatArray | None
    log_likelihood: float


class Backward(NamedTuple):
    """The result of the backward recursion."""

    #: p(x_t+1.. | z_t) if plain, that over all later c if scaled, and otherwise its log: frames × states.
    beta: FloatArray
    log_likelihood: float


class Expectations(NamedTuple):
    """The result of the E-step."""

    #: p(z_t = j | x): frames × states.
    gamma: FloatArray
    #: p(z_t = i, z_t+1 = j | x): (frames - 1) × states × states.
    xi: FloatArray


def forward(
    startprob: ArrayLike,
    transmat: ArrayLike,
    likelihoods: ArrayLike,
    method: Method = "scaled",
    *,
    log: bool = False,
) -> Forward:
    """The forward recursion. Where the method underflows to a wrong answer, it raises ValueError."""
    return Forward(*Trellis(startprob, transmat, likelihoods, log).forward(method))


def backward(
    startprob: ArrayLike,
    transmat: ArrayLike,
    likelihoods: ArrayLike,
    method: Method = "scaled",
    *,
    log: bool = False,
) -> Backward:
    """The backward recursion. Where the method underflows to a wrong answer, it raises ValueError."""
    return Backward(*Trellis(startprob, transmat, likelihoods, log).backward(method))


def expectations(
    startprob: ArrayLike, transmat: ArrayLike, likelihoods: ArrayLike, *, log: bool = False
) -> Expectations:
    """The E-step, worked out in logarithms so that it is right on any input."""
    return Expectations(*Trellis(startprob, transmat, likelihoods, log).expectations())


def q_function(
    expected: Expectations,
    startprob: ArrayLike,
    transmat: ArrayLike,
    likelihoods: ArrayLike,
    *,
    log: bool = False,
) -> float:
    """Q: ln p(x, z) under these parameters, averaged over the paths z that `expected` describes."""
    return Trellis(startprob, transmat, likelihoods, log).q_function(expected.gamma, expected.xi)


def maximize(
    expected: Expectations, symbols: ArrayLike, n_symbols: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The M-step for symbols: the `startprob`, `transmat` and `emissionprob` that maximise Q."""
    return Trellis.maximize(expected.gamma, expected.xi, symbols, _native.count(n_symbols, "n_symbols"))


def viterbi(
    startprob: ArrayLike, transmat: ArrayLike, likelihoods: ArrayLike, *, log: bool = False
) -> tuple[float, IntArray]:
    """ln p(x, z) for the likeliest path z, and that path."""
    return Trellis(startprob, transmat, likelihoods, log).viterbi()
