"""Chains with a structure, whose steps cost less than states²."""

from __future__ import annotations

from typing import Any

from ._typing import Matrix

__all__ = ["Kronecker", "StayOrJump"]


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
