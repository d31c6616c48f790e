"""Races rapidhmm against a specialist's loop for each shape of model, after checking that the answers agree.

Prints a Markdown table. The peer has one thread, and its compile time is left out. A published tool
is raced only if it is installed.
"""

import argparse
import logging
import statistics
from importlib.util import find_spec

import numpy as np
import tables
from contenders import best
from jobs import JOBS
from threadpoolctl import threadpool_limits

import rapidhmm

#: The sides take turns, so that a busy spell cannot fall on only one.
ROUNDS = 2


def times(cell):
    """The peer's milliseconds, and ours."""
    rounds = []
    for _ in range(ROUNDS):
        with threadpool_limits(1):
            peer = best(cell.peer)
        rounds.append((peer, best(lambda: cell.ours(rapidhmm))))
    return np.min(rounds, axis=0)


def race(names):
    row = tables.table("job", "operation", "peer", "peer (ms)", "rapidhmm (ms)", "lead")
    leads, absent = {"loops": [], "tools": []}, set()
    for name in names:
        for cell in JOBS[name](np.random.default_rng(0)):
            if cell.tool and not find_spec(cell.tool):
                absent.add(cell.tool)
                continue
            cell.check(cell.ours(rapidhmm), cell.peer())
            peer, ours = times(cell)
            leads["tools" if cell.tool else "loops"].append(peer / ours)
            figures = map(tables.rounded, (peer, ours))
            row(name, cell.operation, cell.tool or "loop", *figures, f"{tables.rounded(peer / ours)}×")
    for kind, found in leads.items():
        if found:
            mean = statistics.geometric_mean(found)
            print(f"\nOn the {kind}: geometric mean {mean:.2f}×, worst {min(found):.2f}×.")
    if absent:
        print(f"\nNot installed: {', '.join(sorted(absent))}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help=", ".join(JOBS))
    logging.disable(logging.WARNING)
    race(parser.parse_args().names or JOBS)
