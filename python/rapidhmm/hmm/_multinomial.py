"""Multinomial emissions."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .. import _native
from .._built_in import BuiltInHMM
from .._emissions import Families
from .._fitting import Draft
from .._native import Model
from .._table import Table
from .._typing import AnyArray, Covariates, Fixed, FloatArray, IntArray, Matrix, Observations, Seed
from ..families import Multinomial


class MultinomialHMM(BuiltInHMM):
    """A hidden Markov model of rows that count how often each outcome came up.

    The parameters are `startprob_` ("s" in `params`), `transmat_` ("t") and `emissionprob_` ("e").

    Args:
        n_trials: The sum of each row, which a fit checks: one number, or one for each row. Sampling needs one
            number, and by default takes that of a typical training row.

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    _attributes: ClassVar = {"probabilities": "emissionprob_"}
    _letters: ClassVar = BuiltInHMM._letters | {"emissionprob_": "e"}
    _watched: ClassVar = (*BuiltInHMM._watched, "_training_trials")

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
        transition_covariates: Covariates = None,
        fixed: Fixed = None,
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
        if self._family().n_trials is None and (self.n_trials is not None or self._training_trials is None):
            raise ValueError("sampling needs n_trials to be a single number")
        return super().sample(n_samples, random_state, currstate, future=future)

    def _family(self, **values: Any) -> Multinomial:
        family = Multinomial(_common(self.n_trials) if np.ndim(self.n_trials) else self.n_trials, **values)
        family._fitted_trials = self._training_trials
        return family

    def _training_symbols(self, table: Table) -> None:
        if len(table.rest) == 1:
            raise ValueError(
                "MultinomialHMM reads a column of counts for each outcome, but X has only one column; "
                "for a column of symbols use CategoricalHMM"
            )
        super()._training_symbols(table)

    def _check_and_set_n_features(self, X: AnyArray) -> None:
        super()._check_and_set_n_features(X)
        self._training_trials = self._check_trials(X.sum(axis=1))

    def _draft_for(self, table: Table, symbols: list[str] | None) -> Draft:
        draft = super()._draft_for(table, symbols)
        if self.n_trials is not None:
            self._check_trials(_sums(draft), by_row=isinstance(draft.data, _native.Data))
        return draft

    def _adopt(self, model: Model, families: Families, typical: Matrix = None) -> None:
        options = model.emissions()[0]["options"]
        self._training_trials = options.get("fitted_trials", options["trials"])
        super()._adopt(model, families, typical)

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
    return draft.data.row_sums(draft.model.emissions()[0]["width"])


def _common(trials: Any) -> int | None:
    """The number of trials that all complete rows have, if there is one."""
    least, most = np.fmin.reduce(np.ravel(trials)), np.fmax.reduce(np.ravel(trials))
    return int(least) if least == most else None
