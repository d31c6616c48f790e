"""The forward and backward tables that a subclass's hook is handed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import _native
from ._lazy import lazy
from ._native import Model
from ._typing import FloatArray


@dataclass(eq=False)
class Lattice(NDArrayOperatorsMixin):
    """Acts as the array of alpha or beta, which the engine never holds and few hooks read. So it is worked
    out on first use: as logarithms, or for `implementation="scaling"` in hmmlearn's scaling."""

    model: Model
    log_likelihoods: FloatArray
    is_forward: bool
    is_scaled: bool
    transition_counts: FloatArray

    @classmethod
    def pair(
        cls, model: Model, log_likelihoods: FloatArray, implementation: str, transition_counts: FloatArray
    ) -> tuple[Lattice, Lattice]:
        """The forward and the backward table of one sequence."""
        is_scaled = implementation == "scaling"
        forward, backward = (
            cls(model, log_likelihoods, way, is_scaled, transition_counts) for way in (True, False)
        )
        return forward, backward

    @property
    def frames(self) -> FloatArray:
        """The likelihoods, in the same terms as the table."""
        with np.errstate(under="ignore"):
            return np.exp(self.log_likelihoods) if self.is_scaled else self.log_likelihoods

    @lazy
    def _table(self) -> FloatArray:
        alpha, beta = _native.log_lattices(self.model, self.log_likelihoods)
        if not self.is_scaled:
            return alpha if self.is_forward else beta
        so_far = np.logaddexp.reduce(alpha, axis=1, keepdims=True)
        before = np.vstack([[0.0], so_far[:-1]])
        with np.errstate(under="ignore"):
            table: FloatArray = np.exp(alpha - so_far if self.is_forward else beta + before - so_far[-1])
        return table

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return np.array(self._table, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(value._table if isinstance(value, Lattice) else value for value in values)

        if "out" in options:
            options["out"] = plain(options["out"])
        return getattr(ufunc, method)(*plain(inputs), **options)

    def __getitem__(self, key: Any) -> Any:
        return self._table[key]

    def __len__(self) -> int:
        return len(self.log_likelihoods)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._table, name)
