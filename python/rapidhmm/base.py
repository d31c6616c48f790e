"""The base classes for a model with emissions of your own, and the monitor of a fit."""

from ._base import BaseHMM
from ._monitor import ConvergenceMonitor
from ._variational_base import VariationalBaseHMM

__all__ = ["DECODER_ALGORITHMS", "BaseHMM", "ConvergenceMonitor", "VariationalBaseHMM"]

DECODER_ALGORITHMS = frozenset(("viterbi", "map"))
