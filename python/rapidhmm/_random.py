"""The meanings of `random_state`. None draws from NumPy's global stream, as in scikit-learn."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._typing import Seed


def seed(random_state: Seed) -> int:
    """A seed for the engine."""
    if isinstance(random_state, (int, np.integer)):
        if not 0 <= int(random_state) < 1 << 64:
            raise ValueError(f"random_state must be from 0 to 2**64 - 1, not {random_state}")
        return int(random_state)
    return int(generator(random_state).random() * (1 << 53))


def generator(random_state: Seed) -> Any:
    """A NumPy source of random numbers, for a subclass's own hooks."""
    if random_state is None:
        return np.random.mtrand._rand
    if isinstance(random_state, int | np.integer):
        return np.random.RandomState(random_state)
    if not hasattr(random_state, "random"):
        raise ValueError(
            f"random_state must be None, an int, a RandomState or a Generator, not {random_state!r}"
        )
    return random_state
