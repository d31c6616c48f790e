"""Races rapidhmm against the fastest peer on each workload, after checking that the answers agree.

Prints a Markdown table. Each cell has our time, our lead, and the share of our time that the bound explains.
"""

import argparse
import logging
import statistics

import bounds
import chart
import contenders
import numpy as np
import tables
import workloads
from hmmlearn import hmm as hmmlearn

from rapidhmm import hmm


def log_joint(model, x, lengths, path):
    moves = model.transmat_[np.roll(path, 1), path]
    firsts = np.cumsum(lengths) - lengths
    moves[firsts] = model.startprob_[path[firsts]]
    return np.log(moves).sum() + model._compute_log_likelihood(x)[np.arange(len(x)), path].sum()


def check_answers(w, p, x, lengths):
    """Plain scaling is unsafe on left-to-right models, so those are checked against log space.

    Unscaled logarithms lose digits as a sequence grows, so the tolerance then grows with the likelihood.
    """
    theirs = workloads.model(hmmlearn, w, p, implementation="log" if w.band else "scaling")
    ours, score = workloads.model(hmm, w, p), theirs.score(x, lengths)
    close, tolerance = np.testing.assert_allclose, max(1e-8, 1e-12 * abs(score) / len(lengths) * bool(w.band))
    close(ours.score(x, lengths), score, rtol=1e-10)
    close(ours.predict_proba(x, lengths), theirs.predict_proba(x, lengths), rtol=0, atol=tolerance)
    (found, path), best = ours.decode(x, lengths), theirs.decode(x, lengths)[0]
    close([found, log_joint(theirs, x, lengths, path)], best, rtol=1e-10)  # tied paths may differ
    moves, expected = ours.fit(x, lengths).transmat_, theirs.fit(x, lengths).transmat_
    visited = expected.sum(1) > 0  # hmmlearn zeroes the row of a state that it never leaves
    close(moves[visited], expected[visited], rtol=0, atol=tolerance)


def shape(w):
    return f"{w.states} states, {w.family} {w.width}, {w.sequences:,} × {'~' * w.ragged}{w.length:,}"


def race(shapes):
    """Prints the table, and returns each workload's leads."""
    row = tables.table("workload", "shape", *contenders.OPERATIONS)
    leads = {}
    for w in shapes:
        p, x, lengths = workloads.build(w)
        check_answers(w, p, x, lengths)
        ours = np.array(contenders.ours(hmm, w, p, x, lengths))
        peers = contenders.hmmlearn("scaling", w, p, x, lengths), contenders.dynamax(w, p, x)
        leads[w.name] = np.min(peers, axis=0) / ours
        cells = zip(ours, leads[w.name], bounds.least_times(w, p, x) / ours, strict=True)
        cells = (f"{tables.rounded(time)} ms, **{lead:.1f}×**, {share:.0%}" for time, lead, share in cells)
        row(w.name, shape(w), *cells)
    everything = np.concatenate(list(leads.values()))
    print(f"\nGeometric mean {statistics.geometric_mean(everything):.1f}×; worst {everything.min():.1f}×.\n")
    return leads


if __name__ == "__main__":
    by_name = {w.name: w for w in workloads.WORKLOADS + workloads.AWKWARD + workloads.HARDEST}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(by_name))
    parser.add_argument("--chart", metavar="FILE", help="also draw the leads, as SVG")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print(", ".join(f"{rate / 1e9:.3g}e9 {name}/s" for name, rate in bounds.limits().items()), end="\n\n")
    groups = (
        [[by_name[name] for name in args.names]] if args.names else [workloads.WORKLOADS, workloads.AWKWARD]
    )
    leads = {name: lead for group in groups for name, lead in race(group).items()}
    if args.chart:
        chart.draw(leads, args.chart)
