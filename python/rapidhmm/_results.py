"""What the analyses of a fitted model return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from . import _native
from ._native import Data, Model
from ._terminal import printable, tabulated
from ._typing import AnyArray, FloatArray, IntArray


@dataclass(eq=False)
class Search:
    """What the starts of a fit found."""

    #: The log-likelihood of each of the best few optima, with the number of starts that reached it.
    optima: list[tuple[float, int]]
    #: Whether the fit left a state unused, or resting on too few points.
    is_degenerate: bool
    #: Whether only one of several starts reached the winner, so that more starts might do better.
    is_doubtful: bool = False

    @classmethod
    def of_one_start(cls, log_likelihood: float, is_degenerate: bool) -> Self:
        """A search of which only the winner is known."""
        return cls([(log_likelihood, 1)], is_degenerate)

    @property
    def log_likelihoods(self) -> FloatArray:
        """Those of the distinct optima, the winner first and degenerate ones last."""
        return np.array([log_likelihood for log_likelihood, _ in self.optima])

    @property
    def counts(self) -> IntArray:
        """The number of starts that reached each optimum."""
        return np.array([count for _, count in self.optima])


class StandardErrors(dict[str, Any]):
    """The standard errors of each parameter, in that parameter's shape.

    A value that is not estimated has 0. A value has NaN if it is on the edge of its range, as a probability
    of zero is, or if the likelihood has no peak in it.
    """

    #: Under the same keys, whether each value is on the edge of its range.
    on_boundary: dict[str, Any]

    @classmethod
    def of(cls, values: dict[str, Any], on_boundary: dict[str, Any]) -> Self:
        """These errors, given arrays that are 1 where a value is on the edge."""
        errors = cls(values)
        errors.on_boundary = {name: flags.astype(bool) for name, flags in on_boundary.items()}
        return errors


@dataclass(frozen=True, eq=False)
class Estimates:
    """The free values of a model. Of each distribution one probability is left out, as the rest settle it."""

    #: A row for each value: `parameter`, `state`, `to`, `term`, `place`, `estimate`, `se`, `lower` and
    #: `upper`. pandas and Polars make a frame of it.
    table: list[dict[str, Any]]
    #: Rows × rows of the table, with NaN for a value that has no standard error.
    covariance: FloatArray
    #: A row for each effect of a term `random(id)`, with the table's fields and its `level`.
    random_effects: list[dict[str, Any]] = field(default_factory=list)

    def __repr__(self) -> str:
        header = list(self.table[0]) if self.table else []
        rows = tabulated(header, ([row[name] for name in header] for row in self.table))
        effects = f", and {len(self.random_effects)} .random_effects" if self.random_effects else ""
        return f"Estimates: {len(self.table)} values in .table, their .covariance{effects}\n{rows}".rstrip()


class Summary:
    """A model's tables: text when printed, and HTML in a notebook."""

    #: The tables as text. Printing gives the same, but for characters that standard output cannot encode.
    text: str

    def __init__(
        self,
        model: Model,
        data: Data | None,
        log_likelihood: float | None,
        state_names: Sequence[str] | None,
        remarks: Sequence[str],
        sandwich: bool = False,
    ) -> None:
        facts = [] if log_likelihood is None else [("Log-likelihood", f"{log_likelihood:.4f}")]
        facts.append(("Free parameters", str(model.free_parameters())))
        if state_names:
            facts.append(("States", ", ".join(f"{state} = {name}" for state, name in enumerate(state_names))))
        facts += [("Data", remark) for remark in remarks]
        if sandwich:
            if data is None:
                raise ValueError(
                    "sandwich would have no effect, because standard errors need the training data"
                )
            facts.append(("Standard errors", "sandwich"))
        self.text, self._html = _native.summary(model, data, facts, sandwich)

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_html_(self) -> str:
        return self._html


def as_observed(values: FloatArray, model: Model) -> AnyArray:
    """Drawn values in the form of the observations: counts as integers, symbols as text or booleans."""
    columns, symbols = model.observed_columns(), [emission["symbols"] for emission in model.emissions()]
    if not any(symbols):
        are_whole = all(is_whole for _, _, is_whole in columns)
        return values.astype(np.int64) if are_whole and values.max(initial=0) < 2.0**63 else values
    mixed = values.astype(object)
    for column, (_, emission, _) in enumerate(columns):
        if symbols[emission]:
            own = [False, True] if symbols[emission] == ["False", "True"] else symbols[emission]
            mixed[:, column] = np.array(own, object)[values[:, column].astype(np.intp)]
    return mixed
