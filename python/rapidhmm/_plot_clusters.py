"""A picture of sequences by cluster: the sequence index plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ._plot import MOST_MARKS, Axes, Figure, colours_of, name_states, panels_of, pyplot
from ._table import Table
from ._typing import AnyArray, FloatArray, IntArray

#: The most columns and clusters that are drawn, and the most sequences and rows in a panel.
_MOST_COLUMNS, _MOST_CLUSTERS = 3, 8
_MOST_SEQUENCES, _MOST_ROWS = 300, 400


def plot_clusters(
    table: Table,
    observed: Mapping[str, Sequence[str] | None],
    columns: Sequence[str],
    states: IntArray,
    cluster_of: IntArray,
    state_names: Sequence[str] | None,
) -> Figure:
    """A row of panels for each column and one for the states, with a panel for each large cluster."""
    panels = panels_of(table, observed, columns or list(observed)[:_MOST_COLUMNS])
    states = states if table.order is None else states[table.order]
    lengths, given = np.array(table.lengths()), table.weights()
    firsts, weights = lengths.cumsum() - lengths, np.ones(len(lengths)) if given is None else given
    clusters = cluster_of[states[firsts]]
    sizes = np.bincount(clusters, weights, cluster_of[-1] + 1)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS])
    own_states = states - np.searchsorted(cluster_of, cluster_of)[states]
    panels.append(
        ("state in the cluster", own_states, name_states(state_names, np.bincount(cluster_of).max()))
    )

    figure, axes = pyplot.subplots(
        len(panels),
        len(shown),
        sharex=True,
        squeeze=False,
        figsize=(2.2 + 2.8 * len(shown), 0.8 + 2.1 * len(panels)),
        layout="constrained",
    )
    longest = lengths.max()
    steps = np.linspace(0, longest, min(longest, _MOST_ROWS), endpoint=False).astype(np.intp)
    places = []
    for cluster, top, bottom in zip(shown, axes[0], axes[-1], strict=True):
        chosen = _evenly(np.flatnonzero((clusters == cluster) & (weights > 0)), weights)
        own = np.where(steps < lengths[chosen, None], firsts[chosen, None] + steps, -1)
        # Sequences that go through the same states lie side by side.
        places.append(own[np.lexsort(np.where(own < 0, -1, states[own]).T[::-1])])
        top.set_title(
            f"cluster {cluster}: {sizes[cluster] / (sizes.sum() or 1):.0%} of sequences", fontsize=10
        )
        bottom.set_xlabel("row of the sequence")
    for row, (name, values, symbols) in zip(axes, panels, strict=True):
        _draw(figure, row, [np.where(own < 0, np.nan, values[own]) for own in places], symbols, longest)
        row[0].set_ylabel(name, parse_math=False)
    return figure


def _evenly(members: AnyArray, weights: FloatArray) -> AnyArray:
    """Sequences that stand for all the members, each for as much of their weight."""
    if len(members) == 0 or (len(members) <= _MOST_SEQUENCES and np.ptp(weights[members]) == 0):
        return members
    sums = weights[members].cumsum()
    places: AnyArray = np.searchsorted(sums, (np.arange(_MOST_SEQUENCES) + 0.5) / _MOST_SEQUENCES * sums[-1])
    return members[places]


def _draw(
    figure: Figure, row: Sequence[Axes], images: list[FloatArray], symbols: Sequence[str] | None, longest: int
) -> None:
    """One column's images, on one scale of colours. A missing value is blank."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize
    from matplotlib.patches import Patch

    if symbols:
        scale = ScalarMappable(Normalize(-0.5, len(symbols) - 0.5), ListedColormap(colours_of(len(symbols))))
    else:
        values = np.concatenate([image[~np.isnan(image)] for image in images])
        # A few far values would leave all the others one colour.
        scale = ScalarMappable(Normalize(*np.quantile(values, [0.01, 0.99]) if values.size else (0, 1)))
    for panel, image in zip(row, images, strict=True):
        if image.size:
            extent = (-0.5, longest - 0.5, len(image), 0)
            panel.imshow(scale.to_rgba(image), aspect="auto", interpolation="nearest", extent=extent)
        panel.set_yticks([])
        panel.locator_params(axis="x", integer=True)
    if not symbols:
        figure.colorbar(scale, ax=list(row), fraction=0.04, pad=0.01)
    elif len(symbols) <= MOST_MARKS:
        patches = [Patch(color=colour) for colour in colours_of(len(symbols))]
        options = {"frameon": False, "fontsize": 9, "ncols": 1 + (len(symbols) - 1) // 8}
        legend = row[-1].legend(patches, symbols, loc="center left", bbox_to_anchor=(1, 0.5), **options)
        pyplot.setp(legend.get_texts(), parse_math=False)
