"""Inference and Baum-Welch for a subclass that overrides the hooks of `BaseHMM`.

The subclass gives the likelihoods of one sequence at a time, and the engine runs the recursions on them.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _chain, _native, _random
from ._data import Table
from ._lattice import Lattice
from ._monitor import follow, is_users
from ._native import Data, Model
from ._settings import argument_names
from ._stream import Stream
from ._typing import AnyArray, FloatArray, IntArray

if TYPE_CHECKING:
    from ._base import BaseHMM


def split(rows: AnyArray, lengths: Any) -> list[AnyArray]:
    """The rows of each sequence."""
    return [rows] if lengths is None else np.split(rows, np.cumsum(lengths)[:-1])


def precomputed(estimator: BaseHMM) -> Model:
    """The estimator's chain, for data that are log-likelihoods."""
    return estimator._model((("precomputed", {}, estimator.n_components, {}, {}),))


def log_likelihoods(estimator: BaseHMM, rows: AnyArray) -> FloatArray:
    """ln b_t(j) for one sequence, from whichever hook the subclass has."""
    if estimator._overrides({"_compute_likelihood"}) and not estimator._overrides(
        {"_compute_log_likelihood"}
    ):
        with np.errstate(divide="ignore"):
            table = np.log(estimator._compute_likelihood(rows))
    else:
        table = np.asarray(estimator._compute_log_likelihood(rows), float)
    if table.shape != (len(rows), estimator.n_components):
        raise ValueError(
            f"the likelihoods must have shape ({len(rows)}, {estimator.n_components}), but have {table.shape}"
        )
    return table


def bind(estimator: BaseHMM, table: Table) -> tuple[Model, Data]:
    """The chain, and the log-likelihoods of a table followed by the covariates of the transitions."""
    model, matrix = precomputed(estimator), table.matrix(estimator._fields())
    covariates = model.covariates or []
    rows, drivers = np.hsplit(matrix, [matrix.shape[1] - len(covariates)])
    logs = np.concatenate([log_likelihoods(estimator, part) for part in split(rows, table.lengths())])
    names = [*(f"log-likelihood of state {state}" for state in range(model.states)), *covariates]
    return model, table.wrap(names, [logs, drivers] if covariates else [logs])


def expect(
    estimator: BaseHMM, rows: AnyArray, lengths: Any, labels: AnyArray | None
) -> tuple[dict[str, Any], float]:
    """The E-step: the statistics of all sequences, and their log-likelihood."""
    stats, total = estimator._initialize_sufficient_statistics(), 0.0
    estimator._estep_begin()
    model, sequences = estimator._estep_chain(), split(rows, lengths)
    known = [None] * len(sequences) if labels is None else split(labels, lengths)
    for sequence, states in zip(sequences, known, strict=True):
        logs = estimator._estep_log_likelihoods(sequence)
        log_likelihood, posteriors, counts, _ = _native.expect(model, Data((logs,), None, states))
        forward, backward = Lattice.pair(
            model, logs, estimator.implementation, _chain.as_matrix(model, counts)
        )
        estimator._accumulate_sufficient_statistics(
            stats, sequence, forward.frames, posteriors, forward, backward
        )
        total += log_likelihood
    return stats, total


def transition_counts(estimator: BaseHMM, frames: FloatArray, forward: object) -> FloatArray:
    """The expected number of each move in one sequence."""
    if isinstance(forward, Lattice):
        return forward.transition_counts
    with np.errstate(divide="ignore"):
        logs = np.log(frames) if estimator.implementation == "scaling" else frames
    model = estimator._estep_chain()
    counts: FloatArray = _chain.as_matrix(model, _native.expect(model, Data((logs,)))[2])
    return counts


def fit(estimator: BaseHMM, table: Table, n_init: int | None) -> None:
    """Baum-Welch through the hooks. One start runs on the estimator itself, and several on copies of it."""
    if estimator.transition_covariates is not None:
        raise ValueError("transition_covariates cannot be fitted by a subclass that overrides hooks")
    fields, state_names = estimator._draft_fields(table), estimator._draft_state_names(table)
    rows, lengths, labels = table.matrix(fields), np.array(table.lengths()), table.labels(state_names)
    random_state = estimator.random_state

    def begin(index: int, seed: int) -> BaseHMM:
        start = estimator if n_init == 1 else _copy(estimator)
        start.random_state = seed >> 32 if index else random_state
        start._init(rows, lengths)
        start._check()
        return start

    def step(start: BaseHMM) -> float:
        stats, log_likelihood = start._do_estep(rows, lengths, *(() if labels is None else (labels,)))
        bound = start._compute_lower_bound(log_likelihood)
        start._do_mstep(stats)
        return bound

    with _undone_on_failure(estimator):
        estimator._assign(estimator._column_attributes(fields[0], table.named))
        estimator._assign({"groups_": table.groups, "state_names_": state_names})
        if is_users(monitor := getattr(estimator, "monitor_", None)):
            winner = begin(0, 0)
            follow(estimator.monitor_, lambda: step(winner), estimator.n_iter)
        else:
            monitor, options = estimator._fit_options(n_init)
            winner, report = _native.fit_with(begin, step, len(rows), options)
            estimator._conclude(monitor, report)
        vars(estimator).update(vars(winner), monitor_=monitor, random_state=random_state)
        logs = np.concatenate([log_likelihoods(estimator, part) for part in split(rows, lengths)])
        estimator.log_likelihood_ = _native.score(precomputed(estimator), Data((logs,), lengths, labels))


def sample(
    estimator: BaseHMM, n_samples: int, random_state: Any, currstate: int | None, future: Data | None
) -> tuple[AnyArray, IntArray]:
    """A sequence whose states the engine draws, and whose observations the subclass does."""
    generator = _random.generator(estimator.random_state if random_state is None else random_state)
    states = _native.sample(
        estimator._model(estimator._silent), n_samples, _random.seed(generator), currstate, future
    )[1]
    draws = [estimator._generate_sample_from_state(state, random_state=generator) for state in states]
    return np.atleast_2d(draws), states


def stream(estimator: BaseHMM, lag: int) -> Stream:
    """A stream to which a copy of the estimator gives the likelihoods."""
    twin = _copy(estimator)
    twin._check()
    width = getattr(twin, "n_features", 1) + len(twin._covariates() or ())
    return Stream(
        precomputed(twin), lag, twin._fields(), lambda rows: bind(twin, twin._table(rows))[1], width, False
    )


@contextmanager
def _undone_on_failure(estimator: BaseHMM) -> Iterator[None]:
    before = dict(vars(estimator))
    # A hook may change a parameter in place, and the array may be the caller's own.
    vars(estimator).update(
        {name: value for name, value in vars(_copy(estimator)).items() if name.endswith("_")}
    )
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def _copy(estimator: BaseHMM) -> BaseHMM:
    """A copy that shares no array or container with the original, bar its constructor's arguments."""
    twin, arguments = copy.copy(estimator), argument_names(type(estimator))
    for name, value in vars(estimator).items():
        if name not in arguments and isinstance(value, np.ndarray | list | dict | set):
            vars(twin)[name] = value.copy()
    return twin
