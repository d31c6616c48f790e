"""Kinds of chain: one in continuous time, and those with a structure whose steps cost less than states²."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._typing import Matrix

__all__ = ["Kronecker", "Rates", "StayOrJump"]


class Rates:
    """A chain in continuous time, whose transition matrix over a gap of length t is exp(Qt).

    The gaps come from the table's `time`, in its units; dates count in days. The model's `transition_mask`
    lists the direct moves, and a state that has none is absorbing. Its `transition_covariates` scale the
    rates log-linearly, and are taken from the row at which a gap begins.

    Args:
        rates: The matrix Q, whose diagonal may be left at zero. Without a mask, its zeros are the moves that
            do not exist. With covariates, it is Q where all their terms are zero.
        exact: The absorbing states whose entry is seen at its very time, as a death is. A row is such an
            entry if its values or its label rule out all other states.
    """

    def __init__(self, rates: Matrix = None, exact: Sequence[int] = ()) -> None:
        self.rates = rates
        self.exact = exact

    def __repr__(self) -> str:
        rates = [] if self.rates is None else [repr(self.rates)]
        exact = [] if repr(self.exact) in ("()", "[]") else [f"exact={self.exact!r}"]
        return f"Rates({', '.join(rates + exact)})"


class StayOrJump:
    """A chain that stays where it is or, with probability `jump`, draws its next state afresh from `target`.

    A step costs as much as the number of states. Li and Stephens's model of haplotypes is such a chain.

    Args:
        jump: One probability or, in `rapidhmm.inference`, one for the move into each row.
        target: The probability of each state after a jump, which may be the same state. It is
            uniform by default.
    """

    def __init__(self, jump: Any, target: Any = None) -> None:
        self.jump = jump
        self.target = target

    def __repr__(self) -> str:
        target = "" if self.target is None else f", target={self.target!r}"
        return f"StayOrJump({self.jump!r}{target})"


class Kronecker:
    """Independent chains side by side, whose transition matrix is the Kronecker product of the `factors`.

    A state of the whole chain is the row-major index of the factors' states, as `numpy.unravel_index`
    reads it. A step costs the number of states times the sum of the factors' moves a state.

    Args:
        factors: The transition matrix of each chain, dense or SciPy sparse.
    """

    def __init__(self, *factors: Matrix) -> None:
        if not factors:
            raise ValueError("Kronecker needs at least one factor")
        self.factors = factors

    def __repr__(self) -> str:
        return f"Kronecker({', '.join(map(repr, self.factors))})"
