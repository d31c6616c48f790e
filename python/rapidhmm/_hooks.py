"""Running the hooks that a subclass of `BaseHMM` overrides. Each function takes such an estimator."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

import numpy as np

from . import _fitting, _native
from ._monitor import follow
from ._native import Data
from ._results import Search
from ._settings import argument_names
from ._table import Table
from ._typing import AnyArray, FloatArray

E = TypeVar("E")

LIKELIHOOD = frozenset(("_compute_likelihood", "_compute_log_likelihood"))
FIT = LIKELIHOOD | {
    "_init",
    "_check",
    "_check_and_set_n_features",
    "_estep_begin",
    "_do_estep",
    "_initialize_sufficient_statistics",
    "_accumulate_sufficient_statistics",
    "_compute_lower_bound",
    "_do_mstep",
}
COUNTING = LIKELIHOOD | {"_get_n_fit_scalars_per_param"}
_ALL = FIT | {"_generate_sample_from_state", "_get_n_fit_scalars_per_param"}


def foreign_in(kind: type) -> frozenset[str]:
    """The hooks of a class that come from outside this package."""
    owners = {hook: next(owner for owner in kind.__mro__ if hook in vars(owner)) for hook in _ALL}
    return frozenset(hook for hook, owner in owners.items() if not owner.__module__.startswith("rapidhmm."))


def fit(estimator: Any, table: Table) -> None:
    """Baum-Welch through the hooks. If it fails or is interrupted, the estimator stays as it was."""
    if estimator.transition_covariates is not None:
        raise ValueError("transition_covariates cannot be fitted by a subclass that overrides hooks")
    if table.weights() is not None:
        raise ValueError("weights cannot be used in the fit of a subclass that overrides hooks")
    attributes = vars(estimator)
    before = dict(attributes)
    # A hook may change a parameter in place, and the array may be the caller's own.
    attributes.update({name: value for name, value in vars(copy_of(estimator)).items() if name.endswith("_")})
    try:
        _run(estimator, table)
    except BaseException:
        attributes.clear()
        attributes.update(before)
        raise


def log_likelihoods(estimator: Any, rows: AnyArray, lengths: Any = None) -> FloatArray:
    """ln p(row | state), from whichever hook the subclass has."""
    overrides = estimator._overrides
    is_linear = overrides({"_compute_likelihood"}) and not overrides({"_compute_log_likelihood"})
    tables = []
    for sequence in split(rows, lengths):
        if is_linear:
            with np.errstate(divide="ignore"):
                table = np.log(estimator._compute_likelihood(sequence))
        else:
            table = np.asarray(estimator._compute_log_likelihood(sequence), float)
        if table.shape != (shape := (len(sequence), estimator.n_components)):
            raise ValueError(f"the likelihoods must have shape {shape}, but have {table.shape}")
        tables.append(table)
    return tables[0] if len(tables) == 1 else np.concatenate(tables)


def copy_of(estimator: E) -> E:
    """A copy that shares no array or container with the original, bar its constructor's arguments."""
    kind: type = type(estimator)
    twin, arguments = copy.copy(estimator), argument_names(kind)
    for name, value in vars(estimator).items():
        if name not in arguments and isinstance(value, np.ndarray | list | dict | set):
            vars(twin)[name] = value.copy()
    return twin


def split(rows: AnyArray, lengths: Any) -> list[AnyArray]:
    """The rows of each sequence."""
    return [rows] if lengths is None else np.split(rows, np.cumsum(lengths)[:-1])


def _run(estimator: Any, table: Table) -> None:
    """One start runs on the estimator itself, and several on copies."""
    symbols, schema = estimator._training_symbols(table), _fitting.schema_of(table, estimator.n_components)
    rows, lengths, labels = table.matrix(table.rest, symbols), np.array(table.lengths()), table.labels()
    columns = estimator._column_attributes(table.rest, table.named, symbols)
    estimator._assign(columns | {"_schema": schema, "_remarks": table.notes or None})
    fitter, random_state = estimator._fitter(), estimator.random_state
    own = (name for name in estimator._letters if name != "transition_coefficients_")
    is_given = not any(estimator._needs_init(estimator._letters[name], name) for name in own)
    is_plain = is_given and (fitter.n_iter is not None or fitter.users_monitor is not None)
    # A hook that was put on this object itself would not follow a copy of it.
    has_one_start = set(estimator.init_params) <= set("st") or not _ALL.isdisjoint(vars(estimator))
    if fitter.users_monitor or (has_one_start and not estimator.n_init):
        fitter.n_init = 1

    def begin(index: int, seed: int) -> Any:
        start = estimator if fitter.n_init == 1 else copy_of(estimator)
        start.random_state = seed >> 32 if index else random_state
        start._init(rows, lengths)
        start._check()
        return start

    def step(start: Any) -> float:
        stats, log_likelihood = start._do_estep(rows, lengths, *(() if labels is None else (labels,)))
        bound: float = start._compute_lower_bound(log_likelihood)
        start._do_mstep(stats)
        return bound

    if fitter.users_monitor:
        winner, outcome = begin(0, 0), {}
        follow(fitter.users_monitor, lambda: step(estimator), estimator.n_iter)
    else:
        winner, report = _native.fit_with(begin, step, len(rows), fitter.options())
        outcome = fitter.outcome(report, estimator.n_components)
    vars(estimator).update(vars(winner), **outcome, random_state=random_state)
    if not is_plain:
        estimator._end_fit_by_hooks(rows, lengths, labels)
    data = Data((log_likelihoods(estimator, rows, lengths),), lengths, labels)
    estimator.log_likelihood_ = _native.score(estimator._likelihood_model(), data)
    estimator.search_ = outcome.get("search_") or Search.of_one_start(estimator.log_likelihood_, False)
