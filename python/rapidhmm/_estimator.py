"""Fitting: from an estimator's settings to a native model, and from the fitted model back to attributes."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from . import _chain, _log, _native, _priors
from ._analysis import Analysis
from ._data import Table, is_remote
from ._inference import names_of
from ._monitor import ConvergenceMonitor, FitMonitor, follow, is_users
from ._native import Data, Model, Options
from ._typing import Emissions, Key, Matrix, Observations

#: A parameter of the emission with this index, or with None of the start or the transitions.
Address = tuple[int | None, str]


class Draft(NamedTuple):
    """A model that is ready to be fitted, with its data. The estimator is left alone until it is."""

    model: Model
    data: Data
    #: Which columns each emission reads, in the estimator's own terms.
    layout: Any
    table: Table
    state_names: list[str] | None


class Estimator(Analysis):
    """The methods that estimate a model's parameters.

    A subclass says which columns and families a table calls for, where each parameter starts, and where the
    results go.
    """

    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    n_iter: int | None = None
    tol: float | None = None
    n_init: int | None = None
    verbose: bool = False
    fixed: Sequence[str] | None = None

    monitor_: ConvergenceMonitor
    #: The log-likelihood of the training data at the fitted parameters.
    log_likelihood_: float
    #: Whether the last fit left a state unused, or resting on too few points.
    _is_degenerate = False
    #: What `partial_fit` remembers of the rows so far.
    _online: _native.Online | None = None
    #: What other programs keep in the model file that this estimator was loaded from.
    _notes: Mapping[str, Any] | None = None

    def fit(self, X: Observations, lengths: Any = None, *, groups: Key = None, labels: Key = None) -> Self:
        """Estimates the parameters. If it fails or is interrupted, the estimator stays as it was.

        `labels` gives each row's known state, or names the column that does; -1 or null is unknown.
        """
        arguments = X, lengths, groups, labels, self._covariates() or ()
        if is_remote(X):
            from ._dask import RemoteTable

            self._fit(self._draft(RemoteTable(*arguments, keep=True)))
        else:
            self._fit(self._draft(Table(*arguments)))
        return self

    def partial_fit(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        groups: Key = None,
        labels: Key = None,
        decay: float = 0.7,
        least_weight: float = 0.0,
    ) -> Self:
        """Takes one batch of sequences into the fit by online EM. Without parameters, it gets a whole fit.

        A batch that is a share s of all rows so far gets the weight s ** `decay`, or `least_weight` if that
        is more.
        """
        self._require_plain_steps()
        table, kept = self._table(X, lengths, groups, labels), {}
        try:
            model = self._named_model()
        except AttributeError:
            draft = self._draft(table)
        else:
            state_names = self.state_names_ or self._draft_state_names(table)
            draft = Draft(model, table.data(self._fields(), state_names), self._layout(), table, state_names)
            kept = {name: getattr(self, name, None) for name in ("feature_names_in_", "groups_")}
        options = self._fit_options(self.n_init)[1]
        score, online = _native.partial_fit(
            draft.model, draft.data, options, self._online, decay, least_weight
        )
        self._keep(draft, log_likelihood_=score, _online=online, **kept)
        return self

    def aic(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> float:
        """Akaike's information criterion on these data. Lower is better."""
        return self._criteria(X, lengths, groups)["aic"]

    def bic(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> float:
        """The Bayesian information criterion on these data. Lower is better."""
        return self._criteria(X, lengths, groups)["bic"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as JSON, for `rapidhmm.load` and the command line."""
        from ._file import save

        save(self, path)

    def _take_arguments(self, arguments: dict[str, Any]) -> None:
        """Keeps the arguments of a constructor, given its `locals()`."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)
        self.monitor_ = FitMonitor(self.tol, self.n_iter, self.verbose)

    def _draft(self, table: Table) -> Draft:
        """A model for the columns of this table, holding the values that the fit starts from."""
        raise NotImplementedError

    def _layout(self) -> Any:
        """The layout of a draft that goes on from the present parameters."""
        raise NotImplementedError

    def _start_value(self, attribute: str) -> Any:
        """The value that a fit starts this attribute from; None if it makes its own guess."""
        raise NotImplementedError

    def _configure_emissions(self, model: Model) -> None:
        """Tells the model of the emissions' priors and floors, and of the parameters to hold."""
        raise NotImplementedError

    def _emission_attributes(self, model: Model, layout: Any, named: bool) -> dict[str, Any]:
        """The attributes that describe these emissions. `named` tells whether the columns have names."""
        raise NotImplementedError

    def _require_plain_steps(self) -> None:
        """Fails if this estimator is fitted by other steps than the engine's own EM."""

    def _configure_chain(self, model: Model) -> None:
        _priors.dirichlet(model, None, "startprob", self.startprob_prior, "startprob_prior")
        _priors.dirichlet(model, None, "transmat", self.transmat_prior, "transmat_prior")
        if self.fixed is not None:
            self._hold_fixed(model, chain_addresses(model))

    def _hold_fixed(self, model: Model, addresses: Mapping[str, Address]) -> None:
        """Holds those of these parameters that `fixed` names."""
        for name, address in addresses.items():
            if self._is_fixed(name):
                if not model.is_given(*address):
                    raise ValueError(f"fixed names {name!r}, but it has been given no value")
                model.hold(*address)

    def _check_fixed(self, model: Model, addresses: Mapping[str, Address]) -> None:
        """Fails if `fixed` names a parameter that is neither the chain's nor one of these."""
        known = [*chain_addresses(model), *addresses]
        for name in names_of(self.fixed):
            if name.strip("_") not in known:
                raise ValueError(f"fixed names {name!r}, but the parameters are {', '.join(known)}")

    def _is_fixed(self, name: str) -> bool:
        return self.fixed is not None and name.strip("_") in (
            fixed.strip("_") for fixed in names_of(self.fixed)
        )

    def _criteria(self, X: Observations, lengths: Any, groups: Key) -> dict[str, float]:
        model, data = self._bind_anywhere(X, lengths, groups)
        log_likelihood, parameters = _native.score(model, data), self._count_parameters()
        return {
            "log_likelihood": log_likelihood,
            "parameters": parameters,
            "aic": 2 * parameters - 2 * log_likelihood,
            "bic": math.log(data.rows) * parameters - 2 * log_likelihood,
        }

    def _count_parameters(self) -> int:
        return self._named_model().free_parameters()

    def _named_model(self) -> Model:
        model = super()._named_model()
        self._configure_chain(model)
        self._configure_emissions(model)
        return model

    def _draft_state_names(self, table: Table) -> list[str] | None:
        names = table.state_names()
        if names is not None and len(names) > self.n_components:
            raise ValueError(f"the labels name {len(names)} states, but n_components is {self.n_components}")
        return names

    def _draft_model(self, emissions: Emissions) -> Model:
        """A model with these emissions, and the chain that a fit starts from."""
        startprob, transitions = self._start_value("startprob_"), self._start_value("transmat_")
        covariates = self._covariates()
        mask = self.transition_mask if covariates else self._draft_mask(transitions)
        if covariates:
            coefficients = self._start_value("transition_coefficients_")
            transitions = (
                _as_intercepts(transitions, len(covariates)) if coefficients is None else coefficients
            )
        model = Model(
            self.n_components,
            self.start,
            startprob,
            transitions,
            mask,
            covariates,
            emissions,
            self.n_jobs,
            True,
        )
        self._configure_chain(model)
        return model

    def _draft_mask(self, start_value: Matrix) -> Matrix:
        """The moves of a sparse `transmat_` stay the only ones even when its values are guessed anew."""
        present: Matrix = getattr(self, "transmat_", None)
        if start_value is not None or self.transition_mask is not None or not _chain.is_sparse(present):
            return self.transition_mask
        pattern = present.tocsr(copy=True)
        pattern.data[:] = 1
        return pattern

    def _fit(self, draft: Draft) -> None:
        model, data = draft.model, draft.data
        warn_if_scarce(model.free_parameters(), data.rows * data.width)
        # Plain Baum-Welch steps are often taken in a loop, and are spared the work for a later partial_fit.
        is_plain = self.n_iter is not None and model.is_complete
        if is_users(getattr(self, "monitor_", None)):
            monitor, step = self.monitor_, Options(n_iter=1)
            if not model.is_complete:
                # The monitor can follow only one start, so it takes over from the best that a search finds.
                search = Options(0 if self.n_init == 1 else self.n_iter, self.tol, self.n_init, self._seed())
                _native.fit(model, data, search)
            follow(monitor, lambda: _native.fit(model, data, step).history[0], self.n_iter)
            log_likelihood = _native.score(model, data)
        else:
            monitor, options = self._fit_options(self.n_init)
            report = _native.fit(model, data, options)
            self._conclude(monitor, report)
            log_likelihood = report.log_likelihood
        online = None if is_plain else _native.remember(model, data, self._start_value("startprob_") is None)
        self._keep(draft, monitor_=monitor, log_likelihood_=log_likelihood, _online=online)

    def _fit_options(self, n_init: int | None) -> tuple[FitMonitor, Options]:
        """A new monitor, and the options of a fit that shows its progress through it."""
        monitor = FitMonitor(self.tol, self.n_iter, self.verbose)
        progress = partial(_show, monitor) if self.verbose else None
        return monitor, Options(self.n_iter, self.tol, n_init, self._seed(), progress)

    def _conclude(self, monitor: FitMonitor, report: _native.Report) -> None:
        monitor._conclude(report.history, report.converged)
        self._is_degenerate = report.degenerate
        if self.n_iter is None and not report.converged:
            _log.warn(f"The fit had not converged after {monitor.iter} steps; n_iter allows more.")
        if self.n_iter is None and report.degenerate:
            _log.warn(f"Of the {self.n_components} states, one is unused or rests on too few points.")

    def _chain_attributes(self, model: Model) -> dict[str, Any]:
        present = getattr(self, "transmat_", None)
        return _chain.attributes(model, present if _chain.is_sparse(present) else self.transition_mask)

    def _keep(self, draft: Draft, **outcome: Any) -> None:
        """Takes on a fitted draft."""
        model, table = draft.model, draft.table
        fitted = {"transition_coefficients_": None} | self._chain_attributes(model)
        if covariates := model.covariates:
            typical = [table.mean(name) for name in covariates]
            fitted["transmat_"] = _chain.as_matrix(model, model.transitions_at(typical))
        fitted |= self._emission_attributes(model, draft.layout, table.named)
        fitted["groups_"], fitted["state_names_"] = table.groups, draft.state_names
        self._assign(fitted | outcome)

    def _assign(self, attributes: dict[str, Any]) -> None:
        """Sets attributes; None removes one."""
        for name, value in attributes.items():
            if value is None:
                vars(self).pop(name, None)
            else:
                setattr(self, name, value)


def chain_addresses(model: Model) -> dict[str, Address]:
    """The parameters of the start and the transitions, by name."""
    moves = "transmat" if model.covariates is None else "transition_coefficients"
    start: dict[str, Address] = {} if model.starts_stationary else {"startprob": (None, "startprob")}
    return start | {"transmat": (None, moves), moves: (None, moves)}


def warn_if_scarce(parameters: int, values: int) -> None:
    """Warns of a fit that has more to estimate than to go by."""
    if values < parameters:
        _log.warn(
            f"Fitting {parameters} free parameters to only {values} values will give a degenerate solution."
        )


def _as_intercepts(transmat: Matrix, covariates: int) -> Any:
    """The coefficients under which these are the probabilities whatever the covariates."""
    if transmat is None:
        return None
    logs = np.log(np.maximum(transmat.toarray() if _chain.is_sparse(transmat) else transmat, 1e-12))
    return np.dstack([logs - logs.diagonal()[:, None], np.zeros((*logs.shape, covariates))])


def _show(monitor: ConvergenceMonitor, starts: int | None, log_likelihood: float) -> None:
    if starts is None:
        monitor.report(log_likelihood)
    else:
        print(f"{starts:>10d} starts tried, the best at {log_likelihood:.4f}", file=sys.stderr)
