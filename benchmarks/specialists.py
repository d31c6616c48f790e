"""Races rapidhmm against a specialist's loop for each shape of model, after checking that the answers agree.

Prints a Markdown table. The peer has one thread, and its compile time is left out.
"""

import argparse
import logging
import statistics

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
    row, leads = tables.table("job", "operation", "peer (ms)", "rapidhmm (ms)", "lead"), []
    for name in names:
        for cell in JOBS[name](np.random.default_rng(0)):
            cell.check(cell.ours(rapidhmm), cell.peer())
            peer, ours = times(cell)
            leads.append(peer / ours)
            row(
                name,
                cell.operation,
                tables.rounded(peer),
                tables.rounded(ours),
                f"{tables.rounded(leads[-1])}×",
            )
    print(f"\nGeometric mean {statistics.geometric_mean(leads):.2f}×; worst {min(leads):.2f}×.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help=", ".join(JOBS))
    logging.disable(logging.WARNING)
    race(parser.parse_args().names or JOBS)
