"""Gaussian emissions."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .. import _priors
from .._built_in import BuiltInHMM
from .._native import Model
from .._typing import AnyArray, Covariates, Fixed, FloatArray, Matrix, Seed
from ..families import Gaussian
from ..utils import fill_covars

COVARIANCE_TYPES = frozenset(("spherical", "diag", "full", "tied"))


class GaussianHMM(BuiltInHMM):
    """A hidden Markov model with a normal distribution in each state.

    The parameters are `startprob_` ("s" in `params`), `transmat_` ("t"), `means_` ("m") and `covars_` ("c").

    Args:
        covariance_type: "spherical" (one variance a state), "diag" (one for each state and column), "full"
            (a matrix a state) or "tied" (one matrix for all states).
        min_covar: The least variance in any direction. By default a floor far below the data's own spread.
        means_prior, means_weight: A prior worth `means_weight` observations at `means_prior`.
        covars_prior, covars_weight: What a prior adds to the scatter, and its degrees of freedom.

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    _attributes: ClassVar = {"mean": "means_", "covariance": "_covars_"}
    _letters: ClassVar = BuiltInHMM._letters | {"means_": "m", "_covars_": "c"}

    covariance_type: str
    min_covar: float | None
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any
    means_: FloatArray
    #: The covariances in the compact shape of their type.
    _covars_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = 0,
        covars_weight: Any = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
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

    @property
    def covars_(self) -> FloatArray:
        """One full matrix a state. It can be set in that form, or in the compact shape of its type."""
        compact, kind = self._covars_, self.covariance_type
        if kind == "full":
            return compact
        full = compact.base
        if full is None or not _is_view(compact, full, kind):
            full = fill_covars(
                compact, kind, self.n_components, self.n_features if kind == "spherical" else 1
            )
            # The compact form becomes a view of the matrices, so that a change to them in place is seen.
            self._covars_ = _compact(full, kind)
        return full

    @covars_.setter
    def covars_(self, covars: Any) -> None:
        values, kind = np.array(covars, float), self.covariance_type
        if kind != "full" and values.ndim == 3 and values.shape[1] == values.shape[2]:
            compact = _compact(values, kind)
            if not np.allclose(fill_covars(compact, kind, *values.shape[:2]), values, atol=0, equal_nan=True):
                raise ValueError(f"covars_ must be {kind} matrices, as covariance_type says")
            values = compact
        elif kind == "spherical" and values.ndim > 1:
            rows = values.reshape(len(values), -1)
            if (rows != rows[:, :1]).any():
                raise ValueError("spherical covars_ must have one variance a state")
            values = rows[:, 0].copy()
        elif kind == "diag" and values.ndim == 1:
            values = values.reshape(self.n_components, -1)
        elif values.ndim < 2 and kind in ("full", "tied"):
            values = values.reshape((-1, 1, 1) if kind == "full" else (-1, 1))
        self._covars_ = values

    def _family(self, **values: Any) -> Gaussian:
        return Gaussian(self.covariance_type, min_covar=self.min_covar, **values)

    def _as_attributes(self, model: Model, arrays: dict[str, FloatArray]) -> dict[str, Any]:
        named = super()._as_attributes(model, arrays)
        return named | {"covars": fill_covars(named["covars"], self.covariance_type, *named["means"].shape)}

    def _set_priors(self, model: Model) -> None:
        _priors.normal_mean(model, "mean", self.means_prior, self.means_weight)
        if _priors.is_just(self.covars_prior, 0) and _priors.is_just(self.covars_weight, 1):
            return
        kind, shape = self.covariance_type, model.shape("covariance")
        states, width = model.shape("mean")
        if kind == "spherical":
            total = _priors.spread(self.covars_prior, (states, width), "covars_prior").mean(axis=1)
        else:
            total = _priors.spread(self.covars_prior, shape, "covars_prior")
        freedom = _priors.spread(self.covars_weight, shape, "covars_weight", by_state=True)
        weight = np.maximum(freedom - (width if kind in ("full", "tied") else 1), 0)
        model.set_prior("covariance", total, weight)

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        X = X.astype(float, copy=False)
        moments = {"post": posteriors.sum(axis=0), "obs": posteriors.T @ X, "obs**2": posteriors.T @ X**2}
        if self.covariance_type in ("full", "tied"):
            moments["obs*obs.T"] = np.stack([X.T @ (X * weights[:, None]) for weights in posteriors.T])
        return moments

    def _stand_ins(self, stats: dict[str, Any]) -> tuple[FloatArray, FloatArray]:
        """For each state, a pair of points about its mean on each principal axis."""
        counts = np.maximum(stats["post"], np.finfo(float).tiny)[:, None]
        means = stats["obs"] / counts
        if "obs*obs.T" in stats:
            variances, axes = np.linalg.eigh(
                stats["obs*obs.T"] / counts[..., None] - means[..., None] * means[:, None]
            )
            steps = (axes * np.sqrt(np.maximum(variances, 0) * means.shape[1])[:, None]).swapaxes(1, 2)
        else:
            steps = np.sqrt(np.maximum(stats["obs**2"] / counts - means**2, 0))[:, None]
        points = means[:, None] + np.concatenate([steps, -steps], axis=1)
        each = points.shape[1]
        return points.reshape(-1, means.shape[1]), np.repeat(np.diag(stats["post"] / each), each, axis=0)


def _compact(full: FloatArray, kind: str) -> FloatArray:
    """A view of the entries of one matrix a state that a covariance of this type is made of."""
    view: FloatArray = (
        np.einsum("kii->ki", full) if kind == "diag" else full[0] if kind == "tied" else full[:, 0, 0]
    )
    return view


def _is_view(compact: FloatArray, full: FloatArray, kind: str) -> bool:
    return np.ndim(full) == 3 and _compact(full, kind).__array_interface__ == compact.__array_interface__
