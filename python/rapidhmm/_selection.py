"""The choice of the number of states or of clusters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, Unpack

from . import _native
from ._estimator import Estimator
from ._mixture import Mixture
from ._typing import Key, Keywords, Observations

M = TypeVar("M", bound=Estimator)

_USUAL = range(1, 7)


@dataclass(frozen=True)
class Selection(Generic[M]):
    """Fits with different numbers of states or of clusters, and the best of them."""

    best: M
    #: A row for each fit: `n_components`, `log_likelihood`, `parameters`, `aic`, `bic`, `held_out` if such
    #: data were given, `converged` and `degenerate`; for a mixture, `n_clusters` too. pandas and Polars
    #: make a frame of it.
    table: list[dict[str, Any]]
    models: list[M] = field(repr=False)


def select(
    model: M,
    X: Observations,
    lengths: Any = None,
    *,
    n_components: Iterable[int] | None = None,
    n_clusters: Iterable[int] | None = None,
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

    The numbers of states are 1 to 6 by default. For a `Mixture` it tries each of `n_clusters`, by default
    1 to 6, and its model keeps its number of states unless `n_components` are given too.
    """
    if criterion not in ("bic", "aic", "held-out"):
        raise ValueError(f'criterion must be "bic", "aic" or "held-out", not {criterion!r}')
    if criterion == "held-out" and held_out is None:
        raise ValueError('the criterion "held-out" needs the data held_out')
    candidates, table = list(_candidates(model, n_components, n_clusters)), []
    # The largest goes first, so that one which is past a limit is refused before any time is spent.
    for _, candidate in sorted(candidates, key=lambda pair: [*pair[0].values()], reverse=True):
        candidate.fit(X, lengths, **keywords)
    models = [fit for _, fit in candidates]
    for sizes, fit in candidates:
        row = {**sizes, **fit._criteria(X, lengths, keywords)}
        if held_out is not None:
            row["held_out"] = fit.score(held_out, held_out_lengths, groups=held_out_groups)
        table.append(row | {"converged": fit.monitor_.converged, "degenerate": fit.search_.is_degenerate})
    losses = [-row["held_out"] if criterion == "held-out" else row[criterion] for row in table]
    best = _native.best_of(
        [(loss, fit.search_.is_degenerate) for loss, fit in zip(losses, models, strict=True)]
    )
    return Selection(models[best], table, models)


def _candidates(
    model: Any, n_components: Iterable[int] | None, n_clusters: Iterable[int] | None
) -> Iterator[tuple[dict[str, int], Any]]:
    """The sizes to try, each with an estimator of that size."""
    if not isinstance(model, Mixture):
        if n_clusters is not None:
            raise ValueError("n_clusters needs a mixture; select from Mixture(model)")
        for count in _USUAL if n_components is None else n_components:
            yield {"n_components": count}, _with(model, n_components=count)
        return
    if not isinstance(model.model, Estimator):
        raise ValueError("select needs a Mixture of one model, not of a list; compare lists by their bic")
    states = [model.model.n_components] if n_components is None else list(n_components)
    for clusters in _USUAL if n_clusters is None else n_clusters:
        for count in states:
            own = model.model if n_components is None else _with(model.model, n_components=count)
            yield (
                {"n_clusters": clusters, "n_components": count},
                _with(model, model=own, n_clusters=clusters),
            )


def _with(estimator: Any, **changes: Any) -> Any:
    return type(estimator)(**estimator.get_params(deep=False) | changes)
