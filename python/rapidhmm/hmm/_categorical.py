"""Categorical emissions."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .. import _native, _priors
from .._built_in import BuiltInHMM
from .._native import Data, Model
from .._table import Table
from .._typing import AnyArray, Covariates, Fixed, FloatArray, Matrix, Seed
from ..families import Categorical


class CategoricalHMM(BuiltInHMM):
    """A hidden Markov model of one column of symbols: the numbers 0, 1, 2, ..., or strings.

    The parameters are `startprob_` ("s" in `params`), `transmat_` ("t") and `emissionprob_` ("e"). Strings
    are numbered in sorted order or in that of their categories, and listed in `symbols_`.

    Args:
        emissionprob_prior: The Dirichlet concentration of each state's probabilities.
        n_features: The number of symbols. By default, as many as the training data need.

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    _attributes: ClassVar = {"probabilities": "emissionprob_"}
    _letters: ClassVar = BuiltInHMM._letters | {"emissionprob_": "e"}
    _watched: ClassVar = (*BuiltInHMM._watched, "_declared_symbols")

    _declared_symbols: int | None = None
    emissionprob_prior: Any
    emissionprob_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        n_init: int | None = None,
        n_jobs: int | None = None,
        start: str = "free",
        transition_mask: Matrix = None,
        transition_covariates: Covariates = None,
        fixed: Fixed = None,
    ) -> None:
        self._take_arguments(locals())

    @property  # type: ignore[override]
    def n_features(self) -> int | None:
        """The number of symbols, once it is known."""
        if self._declared_symbols is not None:
            return self._declared_symbols
        return getattr(super(), "n_features", None)

    @n_features.setter
    def n_features(self, count: int | None) -> None:
        self._declared_symbols = count

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor. A number of symbols that a fit found is not one of them."""
        params = super().get_params(deep)
        return params | {"n_features": self._declared_symbols} if "n_features" in params else params

    def _family(self, **values: Any) -> Categorical:
        declared = self._declared_symbols
        return Categorical(None if declared is None else _native.count(declared, "n_features"), **values)

    def _training_symbols(self, table: Table) -> list[str] | None:
        columns = table.rest
        if len(columns) != 1:
            raise ValueError(
                f"CategoricalHMM reads one column of symbols, but X has {len(columns)}; "
                "for counts of each symbol use MultinomialHMM"
            )
        known = self._symbols() if self._start_value("emissionprob_") is not None else None
        symbols = known or table.symbols(columns[0])
        if symbols is not None and self._declared_symbols not in (None, len(symbols)):
            raise ValueError(f"n_features is {self._declared_symbols}, but there are {len(symbols)} symbols")
        return symbols

    def _set_priors(self, model: Model) -> None:
        _priors.dirichlet(model, "probabilities", self.emissionprob_prior, "emissionprob_prior")

    def _check_and_set_n_features(self, X: AnyArray) -> None:
        self._n_features = Data((X,)).count_symbols(0)

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        seen, symbols = ~np.isnan(X[:, 0]), np.shape(self.emissionprob_)[-1]
        codes = X[seen, 0].astype(np.intp)
        return {
            "obs": np.array([np.bincount(codes, weights, symbols) for weights in posteriors[seen].T], float)
        }

    def _stand_ins(self, stats: dict[str, Any]) -> tuple[FloatArray, FloatArray]:
        return np.arange(stats["obs"].shape[1], dtype=float)[:, None], stats["obs"].T
