"""A picture of a series and its states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ._table import Table
from ._typing import AnyArray, FloatArray, IntArray

try:
    from matplotlib import colormaps
    from matplotlib import pyplot as pyplot
    from matplotlib.axes import Axes as Axes
    from matplotlib.colors import to_rgba_array
    from matplotlib.figure import Figure as Figure
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError('plot needs matplotlib: pip install "rapidhmm[plot]"') from error

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#D55E00", "#F0E442", "#999999")
INK = "#222222"
#: A longer series is drawn in this many bins, which is about one a pixel.
_BINS = 2000
MOST_PANELS = 6
#: Past this many, legend entries, symbols and the lines between sequences would hide the picture.
MOST_MARKS = 24


def plot(
    table: Table,
    observed: Mapping[str, Sequence[str] | None],
    columns: Sequence[str],
    states: IntArray,
    probabilities: FloatArray,
    state_names: Sequence[str] | None,
) -> Figure:
    """A panel for each column and one for the probabilities, with the sequences end to end.

    `observed` has the symbols of each column that the model observes.
    """
    panels, ends = panels_of(table, observed, columns), np.cumsum(table.lengths())
    if table.order is not None:
        states, probabilities = states[table.order], probabilities[table.order]
    rows, count = probabilities.shape
    firsts = np.linspace(0, rows, min(rows, _BINS), endpoint=False).astype(np.intp)
    sizes = np.diff(firsts, append=rows)
    time_name, times = (len(ends) == 1 and rows > 1 and table.time_axis()) or ("row", np.arange(rows))
    edges, colours = _edges(times, firsts), colours_of(count)
    shades = [
        np.bincount(part, minlength=count) @ colours / len(part) for part in np.split(states, firsts[1:])
    ]

    figure, axes = pyplot.subplots(
        len(panels) + 1,
        sharex=True,
        figsize=(10, 1.9 + 1.7 * len(panels)),
        height_ratios=[*[1.0] * len(panels), 0.55],
        layout="constrained",
    )
    for panel, (name, values, symbols) in zip(axes, panels, strict=False):
        _draw(panel, times, values, firsts, symbols or _binary_symbols(values))
        _shade(panel, edges, 0.45 * np.array(shades) + 0.55)
        panel.set_ylabel(name, parse_math=False)
    shares = np.add.reduceat(probabilities, firsts) / sizes[:, None]
    axes[-1].stackplot(edges, np.vstack([shares, shares[-1:]]).T, colors=colours, step="post", linewidth=0)
    axes[-1].set(ylim=(0, 1), xlim=(edges[0], edges[-1]), ylabel="probability")
    axes[-1].set_xlabel(time_name, parse_math=False)
    for panel in axes if len(ends) <= MOST_MARKS else ():
        for end in ends[:-1]:
            panel.axvline(end - 0.5, color="black", linestyle=":", linewidth=1)
    add_legend(figure, name_states(state_names, count))
    figure.align_ylabels()
    return figure


def name_states(given: Sequence[str] | None, count: int) -> list[str]:
    """The name of each state: the given one, or else its number."""
    return [*(given or ()), *(f"state {state}" for state in range(len(given or ()), count))]


def add_legend(figure: Figure, names: Sequence[str]) -> None:
    """Names the states' colours above the panels, unless there are too many."""
    if len(names) <= MOST_MARKS:
        patches = [Patch(color=colour) for colour in colours_of(len(names))]
        across = min(len(names), max(int(0.8 * figure.get_figwidth()), 1), 8)
        legend = figure.legend(patches, names, loc="outside upper center", ncols=across, frameon=False)
        pyplot.setp(legend.get_texts(), parse_math=False)


def panels_of(
    table: Table, observed: Mapping[str, Sequence[str] | None], wanted: Sequence[str]
) -> list[tuple[str, AnyArray, Sequence[str] | None]]:
    """The name, the values and the symbols of each column to show."""
    for name in wanted:
        if name not in observed and name not in table.requested:
            raise ValueError(f'the model reads no column "{name}"')
    return [
        (
            f"column {name}" if name.isdigit() else name,
            table.matrix([name], observed)[:, 0],
            observed.get(name),
        )
        for name in wanted or list(observed)[:MOST_PANELS]
    ]


def _binary_symbols(values: AnyArray) -> list[str] | None:
    """The two symbols of a column that holds nothing but 0 and 1."""
    return ["0", "1"] if ((values == 0) | (values == 1) | np.isnan(values)).all() else None


def _draw(
    panel: Axes, times: AnyArray, values: AnyArray, firsts: AnyArray, symbols: Sequence[str] | None
) -> None:
    if len(firsts) < len(values) and symbols and len(symbols) <= MOST_MARKS:
        # A band from the least symbol to the greatest would fill the panel, so each gets a dot in its bins.
        seen = [np.logical_or.reduceat(values == code, firsts) for code in range(len(symbols))]
        codes, bins = np.nonzero(seen)
        panel.plot(times[firsts[bins]], codes, ".", markersize=4, color=INK)
    elif len(firsts) < len(values):
        least, most = (extreme.reduceat(values, firsts).astype(float) for extreme in (np.fmin, np.fmax))
        panel.fill_between(times[firsts], least, most, alpha=0.7, color=INK, linewidth=0.3)
    else:
        # A dot shows a value whose neighbours are missing, and symbols have no order for a line to follow.
        style, size = (".", 4) if symbols else (".-", 2)
        panel.plot(times, values, style, markersize=size, color=INK, linewidth=0.8)
    if symbols and len(symbols) <= MOST_MARKS:
        panel.set_yticks(range(len(symbols)), symbols, parse_math=False)
        panel.set_ylim(-0.5, len(symbols) - 0.5)


def _shade(panel: Axes, edges: AnyArray, shades: FloatArray) -> None:
    limits = panel.get_ylim()
    panel.pcolormesh(edges, limits, shades.clip(0, 1)[None], zorder=0, rasterized=True)
    panel.set_ylim(limits)


def _edges(times: AnyArray, firsts: AnyArray) -> AnyArray:
    """Where the bins begin and end: halfway between rows."""
    if len(times) == 1:
        return np.array([-0.5, 0.5])
    before, last = times[firsts[1:] - 1], times[-1]
    inner = before + (times[firsts[1:]] - before) / 2
    return np.concatenate([[times[0] - (times[1] - times[0]) / 2], inner, [last + (last - times[-2]) / 2]])


def colours_of(count: int) -> FloatArray:
    """Red, green and blue for each state."""
    colours = (
        to_rgba_array(_COLOURS[:count])
        if count <= len(_COLOURS)
        else colormaps["turbo"](np.linspace(0.05, 0.95, count))
    )
    return np.asarray(colours[:, :3])
