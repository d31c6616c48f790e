"""Small array helpers, under the names that hmmlearn gives them."""

from __future__ import annotations

import numpy as np

from ._typing import AnyArray

__all__ = ["fill_covars", "log_normalize", "normalize"]


def normalize(a: AnyArray, axis: int | None = None) -> None:
    """Scales `a` in place so that it sums to one along `axis`. What sums to zero is left as it is."""
    total = a.sum(axis, keepdims=True)
    np.divide(a, total, out=a, where=total != 0)


def log_normalize(a: AnyArray, axis: int | None = None) -> None:
    """Shifts the logarithms `a` in place so that their exponentials sum to one along `axis`."""
    if axis is not None and a.shape[axis] == 1:
        # A lone entry has all the mass, even if it is -inf.
        a[...] = 0
    else:
        with np.errstate(under="ignore"):
            a -= np.logaddexp.reduce(a, axis, keepdims=True)


def fill_covars(
    covars: AnyArray, covariance_type: str = "full", n_components: int = 1, n_features: int = 1
) -> AnyArray:
    """One full matrix a state, from covariances in the compact form of their type."""
    covars = np.asarray(covars)
    match covariance_type:
        case "full":
            return covars
        case "tied":
            return np.repeat(covars[None], n_components, axis=0)
        case "diag":
            return np.where(np.eye(covars.shape[-1], dtype=bool), covars[..., None], 0)
        case "spherical":
            return np.where(np.eye(n_features, dtype=bool), covars.reshape(-1, 1, 1), 0)
    raise ValueError(
        f"covariance_type must be 'spherical', 'diag', 'full' or 'tied', not {covariance_type!r}"
    )
