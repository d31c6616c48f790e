"""Multinomial emissions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .. import _native
from .._built_in import BuiltInHMM
from .._data import Fields, Table
from .._estimator import Draft
from .._native import Model
from .._typing import AnyArray, Emissions, FloatArray, IntArray, Matrix, Observations, Seed


class MultinomialHMM(BuiltInHMM):
    """A hidden Markov model of rows that count how often each outcome came up.

    The parameters are `startprob_` ("s" in `params`), `transmat_` ("t") and `emissionprob_` ("e").

    Args:
        n_trials: The sum of each row, which a fit checks: one number, or one for each row. Sampling needs one
            number, and by default takes that of the training rows if they all have the same.

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    _attributes: ClassVar = {"probabilities": "emissionprob_"}
    _letters: ClassVar = BuiltInHMM._letters | {"emissionprob_": "e"}

    _training_trials: int | None = None
    n_trials: Any
    emissionprob_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        n_init: int | None = None,
        n_jobs: int | None = None,
        start: str = "free",
        transition_mask: Matrix = None,
        transition_covariates: Sequence[str | int] | None = None,
        fixed: Sequence[str] | None = None,
    ) -> None:
        self._take_arguments(locals())

    def sample(
        self,
        n_samples: int = 1,
        random_state: Seed = None,
        currstate: int | None = None,
        *,
        future: Observations = None,
    ) -> tuple[AnyArray, IntArray]:
        """A simulated sequence (rows × outcomes), with `n_trials` trials a row, and its states."""
        if self._trials() is None:
            raise ValueError("sampling needs n_trials to be a single number")
        return super().sample(n_samples, random_state, currstate, future=future)

    def _trials(self) -> int | None:
        if self.n_trials is None:
            return self._training_trials
        return (
            _native.count(self.n_trials, "n_trials") if np.isscalar(self.n_trials) else _common(self.n_trials)
        )

    def _emission(self, width: int, values: dict[str, Any]) -> Emissions:
        return (("multinomial", {"trials": self._trials()}, width, values, self._attributes),)

    def _emissions(self) -> Emissions:
        width = _native.last_axis(self.emissionprob_, self.n_components)
        return self._emission(width, {"probabilities": self.emissionprob_})

    def _check_and_set_n_features(self, X: AnyArray) -> None:
        super()._check_and_set_n_features(X)
        self._training_trials = self._check_trials(X.sum(axis=1))

    def _draft(self, table: Table) -> Draft:
        draft = super()._draft(table)
        if self.n_trials is not None:
            self._check_trials(_sums(draft), by_row=isinstance(draft.data, _native.Data))
        return draft

    def _keep(self, draft: Draft, **outcome: Any) -> None:
        super()._keep(draft, **outcome)
        self._training_trials = _common(_sums(draft))

    def _emission_attributes(self, model: Model, layout: Fields, named: bool) -> dict[str, Any]:
        trials = model.emissions()[0]["options"]["trials"]
        return super()._emission_attributes(model, layout, named) | {"_training_trials": trials}

    def _check_trials(self, sums: AnyArray, by_row: bool = True) -> int | None:
        """Data on a cluster give only the sums that occur, not one for each row."""
        if self.n_trials is not None:
            if not by_row and np.size(self.n_trials) > 1:
                raise ValueError("with a Dask collection, n_trials must be one number or None")
            if np.size(self.n_trials) not in (1, len(sums)):
                raise ValueError(f"n_trials has {np.size(self.n_trials)} values, but X has {len(sums)} rows")
            trials = np.broadcast_to(np.ravel(self.n_trials), sums.shape)
            for row in np.flatnonzero((sums != trials) & ~np.isnan(sums))[:1]:
                place = f"row {row}" if by_row else "in one row"
                raise ValueError(f"{place}: the counts sum to {sums[row]:g}, but n_trials is {trials[row]}")
        return _common(sums)

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        return {"obs": posteriors.T @ X}

    def _stand_ins(self, stats: dict[str, Any]) -> tuple[FloatArray, FloatArray]:
        return np.eye(stats["obs"].shape[1]), stats["obs"].T


def _sums(draft: Draft) -> AnyArray:
    """The trials of each row, in the order of the input."""
    return draft.data.row_sums(draft.model.shape(0, "probabilities")[1])


def _common(trials: Any) -> int | None:
    """The number of trials that all complete rows have, if there is one."""
    least, most = np.fmin.reduce(np.ravel(trials)), np.fmax.reduce(np.ravel(trials))
    return int(least) if least == most else None
