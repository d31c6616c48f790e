"""Pictures of a fitted model: its effects, its densities and its residuals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import _native
from ._effects import Band, Effects
from ._native import Data, Model
from ._plot import INK, MOST_MARKS, MOST_PANELS, Axes, Figure, add_legend, colours_of, name_states, pyplot
from ._predictions import observed_names

_ACROSS = 3
#: With more states than this, only the probabilities of staying are drawn.
_MOST_ORIGINS = 4
_GREY = "#bbbbbb"


class _Panel(NamedTuple):
    """One quantity along the grid, as grid × states, of which these `states` are drawn."""

    title: str
    label: str
    band: Band
    states: Sequence[int]


def plot_effects(effects: Effects, model: Model, state_names: Sequence[str] | None) -> Figure:
    """A panel for each quantity that depends on the covariate, with a line and a band for each state."""
    names, colours = name_states(state_names, model.states), colours_of(model.states)
    panels, is_factor = list(_effect_panels(effects, model, names)), effects.grid.dtype == object
    figure, all_axes = _figure(len(panels), 2 if len(panels) == 4 else _ACROSS)
    for axes, (title, label, band, states) in zip(all_axes, panels, strict=True):
        for place, state in enumerate(states):
            (estimate, lower, upper), colour = (table[:, state] for table in band), colours[state]
            if is_factor:
                x = np.arange(len(estimate)) + (place - (len(states) - 1) / 2) * 0.4 / len(states)
                axes.plot(x, estimate, "o", color=colour)
                axes.vlines(x, lower, upper, color=colour)
            else:
                axes.plot(effects.grid, estimate, color=colour, marker="o" if len(estimate) == 1 else "")
                axes.fill_between(effects.grid, lower, upper, color=colour, alpha=0.25, linewidth=0)
        if is_factor:
            _name_ticks(axes, list(effects.grid))
        else:
            axes.locator_params(axis="x", nbins=6)
        _label(axes, title, effects.covariate, label)
    add_legend(figure, names)
    held = [f"{name} = {at if isinstance(at, str) else f'{at:.4g}'}" for name, at in effects.at.items()]
    if held:
        figure.supxlabel("at " + ", ".join(held), fontsize="small", parse_math=False, wrap=True)
    return figure


def _effect_panels(effects: Effects, model: Model, names: Sequence[str]) -> Iterator[_Panel]:
    states, depends = range(model.states), effects._dependence
    if depends.transitions:
        title = "occupancy through the cycle" if effects.is_periodic else "long-run occupancy"
        yield _Panel(title, "probability", effects.occupancy, states)
        if model.states > _MOST_ORIGINS:
            staying = Band(*(table.diagonal(axis1=1, axis2=2) for table in effects.transitions))
            yield _Panel("staying", "probability", staying, states)
        for origin in states if model.states <= _MOST_ORIGINS else ():
            band = Band(*(table[:, origin] for table in effects.transitions))
            if targets := [to for to in states if to != origin and band.estimate[:, to].any()]:
                to = f" to {names[targets[0]]}" if len(targets) == 1 else ""
                yield _Panel(f"moves from {names[origin]}{to}", "probability", band, targets)
    if depends.start:
        yield _Panel("first state", "probability", effects.start, states)
    for column in depends.columns[:MOST_PANELS]:
        if column not in effects.probabilities:
            yield _Panel(_title(column), "mean", effects.means[column], states)
            continue
        band = effects.probabilities[column]
        symbols = _symbols(model, observed_names(model).index(column), band.estimate.shape[-1])
        # Of two symbols, the second says it all.
        for code in range(len(symbols) == 2, len(symbols))[:MOST_PANELS]:
            own = Band(*(table[..., code] for table in band))
            yield _Panel(f"{_title(column)} = {symbols[code]}", "probability", own, states)


def plot_densities(
    model: Model, data: Data, columns: Sequence[str], state_names: Sequence[str] | None
) -> Figure:
    """A histogram of each column, under each state's weighted density and their sum."""
    names, colours = observed_names(model), colours_of(model.states)
    places = _places(model, columns) or list(range(len(names)))[:MOST_PANELS]
    histograms, symbolic = _native.histograms(model, data, places), _native.symbol_columns(model)
    figure, all_axes = _figure(len(places), _ACROSS)
    for axes, place, (edges, shares, points, curves) in zip(all_axes, places, histograms, strict=True):
        width, style = edges[1] - edges[0], "o" if place in symbolic else "-"
        if place in symbolic and len(shares) <= MOST_MARKS:
            axes.bar(points, shares, color=_GREY, alpha=0.6)
            _name_ticks(axes, _symbols(model, place, len(shares)))
        else:
            axes.stairs(shares / width, edges, fill=True, color=_GREY, alpha=0.6)
        for curve, colour in zip(curves, colours, strict=True):
            axes.plot(points, curve / width, style, color=colour)
        total = curves.sum(0)
        axes.plot(points, total / width, "_" if place in symbolic else "--", color=INK, linewidth=1, ms=14)
        # A spike in one state must not flatten all else.
        axes.set_ylim(0, 1.05 * max(np.clip(total.max(), shares.max(), 1.5 * shares.max()), 1e-9) / width)
        _label(axes, "", _title(names[place]), "probability" if place in symbolic else "density")
    add_legend(figure, name_states(state_names, model.states))
    return figure


def plot_residuals(model: Model, data: Data, columns: Sequence[str], seed: int) -> Figure:
    """For each column, its residuals' quantiles against the normal's, and their autocorrelations."""
    names, symbolic = observed_names(model), _native.symbol_columns(model)
    numeric = [place for place in range(len(names)) if place not in symbolic]
    if not (places := _places(model, columns) or numeric[:MOST_PANELS]):
        raise ValueError(
            "every column holds symbols, whose residuals depend on their order; "
            f"if that order means something, give columns={names[0]!r}"
        )
    checks = _native.residual_checks(model, data, places, seed)
    figure, all_axes = _figure(2 * len(places), 2)
    for place, check, left, right in zip(places, checks, all_axes[::2], all_axes[1::2], strict=True):
        _label(left, _title(names[place]), "normal quantile", "residual")
        _label(right, _title(names[place]), "lag", "autocorrelation")
        if check is None:
            continue
        quantiles, correlations, bound = check
        left.axline((0, 0), slope=1, color=_GREY, linewidth=1)
        left.plot(*np.transpose(quantiles), ".", color=INK, markersize=4)
        right.axhspan(-bound, bound, color=_GREY, alpha=0.4, linewidth=0)
        right.bar(range(1, len(correlations) + 1), correlations, width=0.4, color=INK)
        right.use_sticky_edges = False
        right.locator_params(axis="x", integer=True, steps=[1, 5, 10])
    return figure


def _places(model: Model, columns: Sequence[str]) -> list[int]:
    """The places of these columns among the observed ones."""
    names = list(map(str, observed_names(model)))
    for name in columns:
        if name not in names:
            raise ValueError(f'the model describes no column "{name}"; it describes {", ".join(names)}')
    return list(map(names.index, columns))


def _symbols(model: Model, place: int, count: int) -> list[str]:
    emission = model.observed_columns()[place][1]
    return list(model.emissions()[emission]["symbols"] or map(str, range(count)))


def _title(column: str | int) -> str:
    return f"column {column}" if str(column).isdigit() else str(column)


def _figure(panels: int, most_across: int) -> tuple[Figure, list[Axes]]:
    across, down = min(max(panels, 1), most_across), max(-(-panels // most_across), 1)
    figure = pyplot.figure(figsize=(1.2 + 3.6 * across, 0.7 + 2.9 * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, panel + 1) for panel in range(panels)]


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set_title(title, fontsize="medium", parse_math=False)
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def _name_ticks(axes: Axes, names: Sequence[str]) -> None:
    step = -(-len(names) // MOST_MARKS)
    rotation = 90 if sum(map(len, names[::step])) > 36 else 0
    axes.set_xticks(range(0, len(names), step), names[::step], parse_math=False, rotation=rotation)
    axes.set_xlim(-0.5, len(names) - 0.5)
