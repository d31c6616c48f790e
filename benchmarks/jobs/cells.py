"""A cell of the specialists' race, the checks of its answers, and what the jobs share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

close = partial(np.testing.assert_allclose, rtol=1e-10)


def same_values(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        close(a, b, atol=1e-8)


def same_best_path(log_joint):
    """Tied paths may differ, so each is scored afresh."""

    def check(ours, theirs):
        close([ours[0], log_joint(ours[1]), log_joint(theirs[1])], theirs[0])

    return check


def each(checks):
    """For a cell that makes several calls."""

    def check(ours, theirs):
        for one, a, b in zip(checks, ours, theirs, strict=True):
            one(a, b)

    return check


@dataclass(frozen=True)
class Cell:
    operation: str
    ours: Callable  # of the package
    peer: Callable
    check: Callable = same_values
    #: The published package that is the peer, if that is not a loop of our own.
    tool: str | None = None


def score_and_posteriors(found):
    return found.log_likelihood, found.posteriors


def normalized(weights):
    return weights / weights.sum(-1, keepdims=True)


def along(table, columns):
    """The sum of one entry from each row."""
    return table[np.arange(len(table)), columns].sum()


def stays(rng, rows, states, mean):
    """A path that draws a new state about every `mean` rows."""
    return rng.integers(states, size=rows)[np.cumsum(rng.random(rows) < 1 / mean) % rows]


def estimator(kind, states, options=(), **parameters):
    model = kind(states, init_params="", **dict(options))
    for name, value in parameters.items():
        setattr(model, name + "_", value)
    return model
