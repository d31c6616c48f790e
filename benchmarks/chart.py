"""Draws the race's result."""

import matplotlib.pyplot as plt
import numpy as np
from contenders import OPERATIONS

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")


def draw(leads, path):
    """`leads` maps each workload to its lead on the fastest peer in each operation."""
    figure, axes = plt.subplots(figsize=(7.5, 0.3 * len(leads) + 1.3), layout="constrained")
    rows, table = np.arange(len(leads)), np.array(list(leads.values()))
    for column, (operation, colour, marker) in enumerate(zip(OPERATIONS, COLOURS, "osD^", strict=True)):
        axes.scatter(table[:, column], rows, label=operation, color=colour, marker=marker, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=(0.9, None), xlabel="times as fast as the faster of hmmlearn and dynamax")
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_yticks(rows, list(leads))
    axes.invert_yaxis()
    axes.grid(color="#dddddd")
    axes.spines[:].set_visible(False)
    axes.tick_params(which="both", length=0)
    figure.legend(loc="outside upper center", ncols=len(OPERATIONS), frameon=False)
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rapidhmm"}):
        figure.savefig(path, metadata={"Date": None})
