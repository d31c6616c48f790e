"""How time and memory grow: with threads, frames, sequences and states, and for a whole default fit."""

import multiprocessing
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tables
import workloads
from contenders import best
from scipy import sparse

from rapidhmm import hmm

BY_NAME = {w.name: w for w in workloads.WORKLOADS + workloads.AWKWARD}


def score_and_step(w, p, x, lengths, **options):
    model = workloads.model(hmm, w, p, **options)
    step = best(lambda: workloads.model(hmm, w, p, 10, **options).fit(x, lengths)) / 10
    return np.array([best(lambda: model.score(x, lengths)), step])


def threads():
    """The gain from a second thread."""
    row = tables.table("workload", "score", "EM step")
    for w in (w for w in BY_NAME.values() if w.name not in ("tiny", "daily")):
        case = workloads.build(w)
        gains = score_and_step(w, *case, n_jobs=1) / score_and_step(w, *case, n_jobs=2)
        row(w.name, *(f"{gain:.2f}×" for gain in gains))


def growth():
    """The cost of ten times the data."""
    row = tables.table("workload", "ten times the", "score", "EM step")
    for name, field in (
        ("genome", "length"),
        ("regimes", "length"),
        ("textbook", "sequences"),
        ("sensors", "sequences"),
        ("clicks", "sequences"),
        ("wear", "length"),
    ):
        small = BY_NAME[name]
        large = replace(small, **{field: 10 * getattr(small, field)})
        costs = score_and_step(large, *workloads.build(large)) / score_and_step(
            small, *workloads.build(small)
        )
        row(name, field, *(f"{cost:.1f}×" for cost in costs))


def gaps():
    """The cost of 20% missing values."""
    row = tables.table("workload", "score", "EM step")
    for w in BY_NAME["regimes"], BY_NAME["sensors"], BY_NAME["neural"]:
        p, x, lengths = workloads.build(w)
        holed = np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x)
        costs = score_and_step(w, p, holed, lengths) / score_and_step(w, p, x, lengths)
        row(f"{w.name} ({w.family})", *(f"{cost:.2f}×" for cost in costs))


def banded():
    """Left-to-right chains with three moves a state, on sequences that pass through all of them."""
    row = tables.table("states", "score", "posteriors", "Viterbi")
    for states in 50, 500, 5000:
        leave = states / 20_000 / 3
        moves = sparse.diags([1 - 2 * leave, leave, leave], [0, 1, 2], (states, states))
        model = hmm.GaussianHMM(states, init_params="")
        model.startprob_, model.transmat_ = np.eye(1, states)[0], sparse.csr_array(moves / moves.sum(1))
        model.means_, model.covars_ = np.random.default_rng(0).normal(0, 2, (states, 1)), np.ones((states, 1))
        x = model.sample(20_000, random_state=0)[0]
        times = (best(lambda op=op, x=x: op(x)) for op in (model.score, model.predict_proba, model.predict))
        row(states, *(f"{1e6 * ms / len(x) / states:.1f} ns" for ms in times))


def fitting():
    """A default fit beside hmmlearn's, each with its log-likelihood less the generating model's."""
    from hmmlearn import hmm as hmmlearn

    row = tables.table("workload", "rapidhmm", "log-likelihood", "hmmlearn", "log-likelihood")
    names = "genome counts regimes sensors neural speech prime patients sticky spikes wear voices panel"
    for w in map(BY_NAME.get, names.split()):
        p, x, lengths = workloads.build(w)
        truth, cells = workloads.model(hmm, w, p), []
        options = {"full": {"covariance_type": "full"}, "gmm": {"n_mix": 4}}.get(w.family, {})
        for package in hmm, hmmlearn:
            model, start = (
                getattr(package, type(truth).__name__)(w.states, random_state=0, **options),
                time.time(),
            )
            model.fit(x, lengths)
            cells += [
                f"{time.time() - start:.2f} s",
                f"{model.score(x, lengths) - truth.score(x, lengths):+,.0f}",
            ]
        row(w.name, *cells)


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def extra_megabytes(operation, chain):
    """What one operation on 10^7 frames and 8 states takes beyond its input and output (Linux only)."""
    w = workloads.Workload("long", "diag", 8, 1, 1, 10**7, band=2 * (chain == "left-to-right"))
    p = workloads.parameters(w, np.random.default_rng(0))
    x = workloads.model(hmm, w, p).sample(w.length, random_state=0)[0]
    if chain == "log space":
        x[::1000] = 300
        p["transmat_"] = np.roll(np.eye(8), 1, 1)
    model = (
        hmm.GaussianHMM(8, random_state=0, n_iter=20) if operation == "fit" else workloads.model(hmm, w, p)
    )
    lengths = np.full(w.length // 2, 2) if chain == "sequences of 2" else None
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_megabytes()
    result = getattr(model, operation)(x, lengths)
    return peak_megabytes() - before - getattr(result, "nbytes", 0) / 2**20


def memory():
    """Each measurement has a process of its own."""
    operations = "score", "filter", "predict_proba", "predict", "fit"
    row = tables.table("chain", *operations)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for chain in "mixing", "left-to-right", "log space", "sequences of 2":
            row(chain, *(f"{pool.apply(extra_megabytes, (op, chain)):.0f} MB" for op in operations))


if __name__ == "__main__":
    tables.run(__doc__, threads, growth, gaps, banded, fitting, memory)
