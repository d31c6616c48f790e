"""hmmlearn's estimators, on rapidhmm's engine."""

from ..base import BaseHMM
from ._categorical import CategoricalHMM
from ._gaussian import COVARIANCE_TYPES, GaussianHMM
from ._mixture import GMMHMM
from ._multinomial import MultinomialHMM
from ._poisson import PoissonHMM

__all__ = [
    "COVARIANCE_TYPES",
    "GMMHMM",
    "BaseHMM",
    "CategoricalHMM",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
]
