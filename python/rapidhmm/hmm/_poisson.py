"""Poisson emissions."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .. import _priors
from .._built_in import BuiltInHMM
from .._native import Model
from .._typing import AnyArray, Covariates, Fixed, FloatArray, Matrix, Seed
from ..families import Poisson


class PoissonHMM(BuiltInHMM):
    """A hidden Markov model of counts, with a Poisson distribution for each state and column.

    The parameters are `startprob_` ("s" in `params`), `transmat_` ("t") and `lambdas_` ("l").

    Args:
        lambdas_prior, lambdas_weight: A gamma prior worth `lambdas_prior` events in `lambdas_weight` rows:
            one number, one for each state, or one for each state and column.

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    _attributes: ClassVar = {"rate": "lambdas_"}
    _letters: ClassVar = BuiltInHMM._letters | {"lambdas_": "l"}

    lambdas_prior: Any
    lambdas_weight: Any
    lambdas_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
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

    def _family(self, **values: Any) -> Poisson:
        return Poisson(**values)

    def _set_priors(self, model: Model) -> None:
        if not (_priors.is_just(self.lambdas_prior, 0) and _priors.is_just(self.lambdas_weight, 0)):
            total, weight = (
                _priors.not_negative(
                    _priors.spread(getattr(self, name), model.shape("rate"), name, True), name
                )
                for name in ("lambdas_prior", "lambdas_weight")
            )
            model.set_prior("rate", total, weight)

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        return {"post": posteriors.sum(axis=0), "obs": posteriors.T @ X}

    def _stand_ins(self, stats: dict[str, Any]) -> tuple[FloatArray, FloatArray]:
        return stats["obs"] / np.maximum(stats["post"], np.finfo(float).tiny)[:, None], np.diag(stats["post"])
