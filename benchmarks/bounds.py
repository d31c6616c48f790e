"""The least time that each operation could take on this machine."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np


@cache
def limits():
    """Multiply-adds and exponentials a second on one core, and bytes a second through memory."""
    command = ["cargo", "bench", "--quiet", "--package", "rapidhmm-benchmarks", "--bench", "limits"]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))


def emission_work(w):
    """A frame's multiply-adds and exponentials for the densities, and multiply-adds for the statistics."""
    k, d = w.states, w.width
    return {
        "categorical": (0, 0, k),
        "poisson": (k * d, k, k * d),
        "diag": (2 * k * d, k, 2 * k * d),
        "full": (k * d * (d + 3) / 2, k, k * d * (d + 3) / 2),
        "gmm": (8 * k * d, 4 * k, 8 * k * d),
    }[w.family]


def least_times(w, p, x):
    """Milliseconds for a score, posteriors, Viterbi and an EM step: the larger of arithmetic and traffic.

    Each frame is counted once, at the peak rate of all cores. Viterbi's add and compare count as one
    multiply-add, since some processors run the two side by side.
    """
    moves, (density, exps, statistics) = np.count_nonzero(p["transmat_"]), emission_work(w)
    forward = density + moves + w.states
    multiply_adds = np.array([forward, forward + moves, forward, forward + 2 * moves + statistics])
    exponentials = np.array([exps, exps, exps if w.family == "gmm" else 0, exps])
    rates = limits()
    arithmetic = multiply_adds / rates["multiply_adds"] + exponentials / rates["exponentials"]
    traffic = (x.nbytes / len(x) + np.array([0, 8 * w.states, 8, 0])) / rates["bytes"]
    return 1e3 * len(x) * np.maximum(arithmetic / os.cpu_count(), traffic)
