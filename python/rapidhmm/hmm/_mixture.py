"""Gaussian mixture emissions."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .. import _priors
from .._built_in import BuiltInHMM
from .._native import Model
from .._typing import AnyArray, Covariates, Fixed, FloatArray, Matrix, Seed
from ..families import GaussianMixture


class GMMHMM(BuiltInHMM):
    """A hidden Markov model with a mixture of normal distributions in each state.

    The parameters are `startprob_` ("s" in `params`), `transmat_` ("t"), `weights_` ("w"), `means_` ("m") and
    `covars_` ("c"). The shape of `covars_` is states × components ("spherical"), followed by columns ("diag")
    or by columns × columns ("full"); or states × columns × columns ("tied").

    Args:
        n_mix: The number of components in each state.
        min_covar: The least variance in any direction. By default a floor far below the data's own spread.
        weights_prior: The Dirichlet concentration of the weights.
        means_prior, means_weight: A prior worth `means_weight` observations at `means_prior`.
        covars_prior, covars_weight: The shape and scale of an inverse gamma prior ("spherical", "diag"), or
            the scale and degrees of freedom of an inverse Wishart prior ("full", "tied").

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    _attributes: ClassVar = {"mean": "means_", "covariance": "covars_", "weights": "weights_"}
    _letters: ClassVar = BuiltInHMM._letters | {"means_": "m", "covars_": "c", "weights_": "w"}

    n_mix: int
    covariance_type: str
    min_covar: float | None
    weights_prior: Any
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any
    weights_: FloatArray
    means_: FloatArray
    covars_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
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

    def _family(self, **values: Any) -> GaussianMixture:
        return GaussianMixture(self.n_mix, self.covariance_type, min_covar=self.min_covar, **values)

    def _set_priors(self, model: Model) -> None:
        _priors.dirichlet(model, "weights", self.weights_prior, "weights_prior")
        if not _priors.is_just(self.means_weight, 0):
            weight = _priors.spread(self.means_weight, model.shape("weights"), "means_weight")
            _priors.normal_mean(model, "mean", self.means_prior, weight[..., None])
        if self.covars_prior is not None or self.covars_weight is not None:
            model.set_prior("covariance", *self._covariance_prior(model))

    def _covariance_prior(self, model: Model) -> tuple[FloatArray, FloatArray]:
        """What the posterior mode adds to the scatter and to the count. A setting left out adds nothing."""
        kind, shape, width = (
            self.covariance_type,
            model.shape("covariance"),
            model.shape("mean")[-1],
        )
        total, weight = np.zeros(shape), np.zeros(shape)
        if kind in ("full", "tied"):
            if self.covars_prior is not None:
                total += _priors.spread(self.covars_prior, shape, "covars_prior").swapaxes(-1, -2)
            if self.covars_weight is not None:
                freedom = _priors.spread(self.covars_weight, shape[:-2], "covars_weight")[..., None, None]
                weight += freedom + width + 1 + (self.n_mix if kind == "tied" else 1)
        else:
            pooled = width if kind == "spherical" else 1
            if self.covars_weight is not None:
                total += 2 * _priors.spread(self.covars_weight, shape, "covars_weight") / pooled
            if self.covars_prior is not None:
                weight += 1 + 2 * (_priors.spread(self.covars_prior, shape, "covars_prior") + 1) / pooled
        return total, weight

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        return {"post_sum": posteriors.sum(axis=0)}
