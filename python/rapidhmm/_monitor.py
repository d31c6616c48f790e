"""Records of a fit's progress, and the rule that stops it."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable

#: The limits of a monitor that is given None, as an estimator's own settings are by default.
DEFAULT_TOL = 1e-4
DEFAULT_N_ITER = 1000


class ConvergenceMonitor:
    """Stops a fit after `n_iter` steps, or at the first step that gains less than `tol`.

    For a rule of your own, override `converged` and assign an instance to an estimator's `monitor_` before
    `fit`. `history` holds the log-likelihood before each step, and `iter` counts the steps.
    """

    _template = "{iter:>10d} {log_prob:>16.8f} {delta:>+16.8f}"

    def __init__(self, tol: float | None, n_iter: int | None, verbose: bool) -> None:
        self.tol = DEFAULT_TOL if tol is None else tol
        self.n_iter = DEFAULT_N_ITER if n_iter is None else n_iter
        self.verbose = verbose
        self.history: deque[float] = deque()
        self.iter = 0

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        shown["history"] = list(self.history)
        lines = "".join(f"    {name}={shown[name]},\n" for name in sorted(shown))
        return f"{type(self).__name__}(\n{lines})"

    def _reset(self) -> None:
        self.iter = 0
        self.history.clear()

    def report(self, log_prob: float) -> None:
        """Records a step. If `verbose`, prints its number, log-likelihood and gain to standard error."""
        gain = log_prob - self.history[-1] if self.history else math.nan
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            print(self._template.format(iter=self.iter, log_prob=log_prob, delta=gain), file=sys.stderr)

    @property
    def converged(self) -> bool:
        """Whether the fit should stop."""
        return self.iter == self.n_iter or self._has_settled()

    def _has_settled(self) -> bool:
        return len(self.history) > 1 and self.history[-1] - self.history[-2] < self.tol


class FitMonitor(ConvergenceMonitor):
    """An estimator's own monitor: it tells of the winning start. Running out of steps is not convergence."""

    _verdict: bool | None = None

    def __init__(self, tol: float | None, n_iter: int | None, verbose: bool) -> None:
        super().__init__(tol, n_iter, verbose)
        self._limits = self.tol, self.n_iter, self.verbose

    @property
    def converged(self) -> bool:
        """Whether the gains had died away."""
        return self._has_settled() if self._verdict is None else self._verdict

    def _reset(self) -> None:
        super()._reset()
        self._verdict = None

    def _conclude(self, history: Iterable[float], converged: bool) -> None:
        self.history = deque(history)
        self.iter = len(self.history)
        self._verdict = converged


def is_users(monitor: ConvergenceMonitor | None) -> bool:
    """Whether the user put this monitor in place or changed its limits, so that it decides when to stop."""
    if type(monitor) is FitMonitor:
        return monitor._limits != (monitor.tol, monitor.n_iter, monitor.verbose)
    return monitor is not None


def follow(monitor: ConvergenceMonitor, step: Callable[[], float], n_iter: int | None) -> None:
    """Takes steps, each of which returns the log-likelihood before it, until the monitor has seen enough."""
    monitor._reset()
    for _ in range(monitor.n_iter if n_iter is None else n_iter):
        monitor.report(step())
        if monitor.converged:
            break
