"""The choice of the number of states."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, Unpack

from . import _native
from ._estimator import Estimator
from ._typing import Key, Keywords, Observations

M = TypeVar("M", bound=Estimator)


@dataclass(frozen=True)
class Selection(Generic[M]):
    """Fits with different numbers of states, and the best of them."""

    best: M
    #: A row for each fit: `n_components`, `log_likelihood`, `parameters`, `aic`, `bic`, `held_out` if such
    #: data were given, `converged` and `degenerate`. pandas and Polars make a frame of it.
    table: list[dict[str, Any]]
    models: list[M] = field(repr=False)


def select(
    model: M,
    X: Observations,
    lengths: Any = None,
    *,
    n_components: Iterable[int] = range(1, 7),
    criterion: str = "bic",
    held_out: Observations = None,
    held_out_lengths: Any = None,
    held_out_groups: Key = None,
    **keywords: Unpack[Keywords],
) -> Selection[M]:
    """Fits a copy of `model` for each number of states, and picks the best by "bic", "aic" or "held-out".

    The last is the log-likelihood of the data `held_out`, in which the columns that `keywords` name have the
    same roles. A degenerate fit, in which a state is unused or rests on too few points, is picked only if all
    are.
    """
    if criterion not in ("bic", "aic", "held-out"):
        raise ValueError(f'criterion must be "bic", "aic" or "held-out", not {criterion!r}')
    if criterion == "held-out" and held_out is None:
        raise ValueError('the criterion "held-out" needs the data held_out')
    models, table = [], []
    for count in n_components:
        fit = type(model)(**model.get_params(deep=False) | {"n_components": count}).fit(
            X, lengths, **keywords
        )
        row = {"n_components": count, **fit._criteria(X, lengths, keywords)}
        if held_out is not None:
            row["held_out"] = fit.score(held_out, held_out_lengths, groups=held_out_groups)
        models.append(fit)
        table.append(row | {"converged": fit.monitor_.converged, "degenerate": fit.search_.is_degenerate})
    losses = [-row["held_out"] if criterion == "held-out" else row[criterion] for row in table]
    best = _native.best_of(
        [(loss, fit.search_.is_degenerate) for loss, fit in zip(losses, models, strict=True)]
    )
    return Selection(models[best], table, models)
