"""Exact, fast hidden Markov models.

`rapidhmm.hmm` has hmmlearn's estimators, and `rapidhmm.HMM` takes a family for each column. Everything is
loaded on first use, so that the command line starts without NumPy.
"""

from importlib import import_module

# Importing `typing` for this one name would slow every run of the command.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from . import base, families, hmm, inference, textbook, utils, vhmm
    from ._file import load
    from ._general import HMM
    from ._mixture import Mixture
    from ._native import __version__
    from ._selection import Selection, select
    from ._settings import NotFittedError
    from .chains import Kronecker, Rates, StayOrJump
    from .families import (
        Bernoulli,
        Beta,
        Binomial,
        Categorical,
        Gamma,
        Gaussian,
        GaussianMixture,
        LogNormal,
        Multinomial,
        NegativeBinomial,
        Observed,
        Poisson,
        StudentT,
        VonMises,
        Weibull,
        WrappedCauchy,
    )

__all__ = [
    "HMM",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "Kronecker",
    "LogNormal",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "NotFittedError",
    "Observed",
    "Poisson",
    "Rates",
    "Selection",
    "StayOrJump",
    "StudentT",
    "VonMises",
    "Weibull",
    "WrappedCauchy",
    "__version__",
    "base",
    "families",
    "hmm",
    "inference",
    "load",
    "select",
    "textbook",
    "utils",
    "vhmm",
]

#: The module of each name that is neither a submodule (in lower case) nor a family.
_HOMES = {
    "HMM": "_general",
    "Kronecker": "chains",
    "Mixture": "_mixture",
    "NotFittedError": "_settings",
    "Rates": "chains",
    "Selection": "_selection",
    "StayOrJump": "chains",
    "__version__": "_native",
    "load": "_file",
    "select": "_selection",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name.islower() and name not in _HOMES:
        return import_module(f".{name}", __name__)
    globals()[name] = getattr(import_module(f".{_HOMES.get(name, 'families')}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
