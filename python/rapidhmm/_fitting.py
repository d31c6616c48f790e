"""Running a fit of a native model, and recording how it went."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from . import _log, _native
from ._monitor import ConvergenceMonitor, FitMonitor, follow, is_users
from ._native import Data, Model, Options
from ._results import Search
from ._table import Schema, Table


class Draft(NamedTuple):
    """A model that is ready to be fitted, with its data. The estimator is left alone until it is."""

    model: Model
    data: Data
    table: Table
    #: The family of each column or tuple of columns.
    families: dict[Any, Any]
    #: What the estimator is to remember of the table.
    schema: Schema
    #: The native name of the parameter that sorts the states.
    order_by: str | None = None


class Fitter:
    """One fit under an estimator's settings. Its outcome is the attributes that describe it."""

    def __init__(
        self,
        n_iter: int | None,
        tol: float | None,
        n_init: int | None,
        verbose: bool,
        seed: int,
        monitor: ConvergenceMonitor | None,
        order_by: str | None,
    ) -> None:
        self.n_iter, self.tol, self.n_init, self.seed = n_iter, tol, n_init, seed
        self._order_by = order_by
        #: The user's own monitor, which is told of each plain step and decides when to stop.
        self.users_monitor = monitor if is_users(monitor) else None
        self._monitor = FitMonitor(tol, n_iter, verbose)

    def fit(self, model: Model, data: Data) -> dict[str, Any]:
        """Fits the model in place by EM."""
        # Plain Baum-Welch steps are often taken in a loop, and are spared the work for a later partial_fit.
        is_plain = self.n_iter is not None and model.is_complete
        if self.users_monitor is None:
            outcome = self.outcome(_native.fit(model, data, self.options()), model.states)
        else:
            outcome = self._follow_monitor(self.users_monitor, model, data)
        # Only now is it known which symbols occur, and so which values count.
        warn_if_scarce(model.free_parameters(), data.rows * data.width)
        return outcome | {"_online": None if is_plain else _native.remember(model, data)}

    def options(self) -> Options:
        """The options of a native fit, which prints its progress if the estimator is verbose."""
        progress = self._show if self._monitor.verbose else None
        return Options(self.n_iter, self.tol, self.n_init, self.seed, progress, self._order_by)

    def outcome(self, report: _native.Report, states: int) -> dict[str, Any]:
        """The attributes for a fit that ran with `options`. A doubtful fit gets a warning."""
        monitor = self._monitor
        monitor._conclude(report.history, report.converged)
        if self.n_iter is None and not report.converged:
            _log.warn(
                f"The fit had not converged after {monitor.iter} steps; if they ran out, n_iter allows more."
            )
        if self.n_iter is None and report.degenerate:
            _log.warn(f"Of the {states} states, one is unused or rests on too few points.")
        search = Search(report.optima or [(report.log_likelihood, 1)], report.degenerate, report.doubtful)
        return {"monitor_": monitor, "log_likelihood_": report.log_likelihood, "search_": search}

    def _follow_monitor(self, monitor: ConvergenceMonitor, model: Model, data: Data) -> dict[str, Any]:
        report, is_plain = None, model.is_complete
        if not is_plain:
            # The monitor can follow only one start, so it takes over from the best that a search finds.
            steps = 0 if self.n_init == 1 else self.n_iter
            report = _native.fit(model, data, Options(steps, self.tol, self.n_init, self.seed))

        def step() -> float:
            nonlocal report
            report = _native.fit(model, data, Options(n_iter=1, order_by=self._order_by))
            return report.history[0]

        follow(monitor, step, self.n_iter)
        log_likelihood = (_native.score if is_plain else _native.keep_events_possible)(model, data)
        search = Search.of_one_start(log_likelihood, report is not None and report.degenerate)
        return {"log_likelihood_": log_likelihood, "search_": search}

    def _show(self, starts: int | None, log_likelihood: float) -> None:
        if starts is None:
            self._monitor.report(log_likelihood)
        else:
            print(f"{starts:>10d} starts tried, the best at {log_likelihood:.4f}", file=sys.stderr)


def warn_if_scarce(parameters: int, values: int) -> None:
    """Warns of a fit that has more to estimate than to go by."""
    if values < parameters:
        _log.warn(
            f"Fitting {parameters} free parameters to only {values} values will give a degenerate solution."
        )


def schema_of(table: Table, states: int, earlier: Schema | None = None) -> Schema:
    """What a fit remembers of its table. One that goes on from an `earlier` fit keeps that schema."""
    schema = table.schema
    if earlier is not None:
        schema = earlier.replace(state_names=earlier.state_names or schema.state_names)
    if len(names := schema.state_names or ()) > states:
        raise ValueError(f"the labels name {len(names)} states, but n_components is {states}")
    return schema
