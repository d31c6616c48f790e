"""Mixtures: how often the default search finds the clusters, and what a mixture costs in CPU time."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tables

import rapidhmm as rh

#: Clusters, states, sequences, rows in each, and how the clusters differ.
PROBLEMS = (
    (2, 2, 200, 30, "moves"),
    (3, 3, 300, 30, "moves"),
    (3, 3, 300, 20, "means"),
    (3, 3, 500, 20, "symbols"),
    (5, 3, 1000, 20, "symbols"),
    (3, 2, 1000, 20, "rare"),
    (2, 3, 20, 1000, "moves"),
)
DATA_SETS = 20


def draw(rng, probabilities):
    """One place from each row of probabilities."""
    return (rng.random(len(probabilities))[:, None] > probabilities.cumsum(1)[:, :-1]).sum(1)


def simulated(seed, clusters, states, count, rows, kind):
    """A panel, the mixture that it came from, and a model without values."""
    rng = np.random.default_rng(seed)
    weights = np.array([0.67, 0.3, 0.03]) if kind == "rare" else rng.dirichlet(np.full(clusters, 8))
    stays = np.linspace(0.85, 0, clusters) if kind == "moves" else np.full(clusters, 0.6)
    stays = stays[:, None, None]
    matrices = stays * np.eye(states) + (1 - stays) * rng.dirichlet(np.full(states, 2), (clusters, states))
    means = 3.0 * np.arange(states) + (kind != "moves") * rng.normal(0, 1, (clusters, states))
    symbols = rng.dirichlet(np.full(8, 0.4), (clusters, states))
    own = rng.choice(clusters, count, p=weights)
    path = [rng.integers(states, size=count)]
    while len(path) < rows:
        path.append(draw(rng, matrices[own, path[-1]]))
    at = own.repeat(rows), np.transpose(path).ravel()
    y = draw(rng, symbols[at]) if kind == "symbols" else rng.normal(means[at])

    def model(cluster):
        if kind == "symbols":
            family = rh.Categorical(probabilities=symbols[cluster])
        else:
            family = rh.Gaussian(mean=means[cluster], covariance=np.ones(states))
        return rh.HMM(
            states, {"y": family}, startprob=np.full(states, 1 / states), transmat=matrices[cluster]
        )

    truth = rh.Mixture([model(cluster) for cluster in range(clusters)], cluster_weights=weights)
    blank = rh.HMM(states, {"y": rh.Categorical(8) if kind == "symbols" else rh.Gaussian()})
    return pd.DataFrame({"id": np.arange(count).repeat(rows), "y": y}), truth, blank


def seconds(work, repeats=1):
    """The least CPU time of some runs, with that of any process that they start."""

    def used():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once():
        before = used()
        work()
        return used() - before

    return min(once() for _ in range(repeats))


def search():
    """The default search. A hit ends less than 0.1 below where EM does from the true values."""
    row = tables.table("Clusters", "States", "Sequences", "Rows", "Differ in", "Hits", "Worst gap", "Seconds")
    for problem in PROBLEMS:
        gaps, times = [], []
        for seed in range(DATA_SETS):
            frame, truth, blank = simulated(seed, *problem)
            mixture = rh.Mixture(blank, problem[0], random_state=seed)
            times.append(seconds(lambda: mixture.fit(frame, groups="id")))  # noqa: B023
            gaps.append(truth.fit(frame, groups="id").log_likelihood_ - mixture.log_likelihood_)
        hits = f"{sum(gap < 0.1 for gap in gaps)} of {DATA_SETS}"
        row(*problem, hits, f"{max(*gaps, 0):.2f}", tables.rounded(np.median(times)))


def timings(count, folder):
    """Each task's seconds for three clusters of three states, and for its three models one by one."""
    frame, truth, blank = simulated(0, 3, 3, count, 20, "means")
    data, model, repeats = folder / "rows.csv", folder / "model.json", 3 if count > 1000 else 20
    frame.to_csv(data, index=False)
    truth.groups_ = "id"
    truth.save(model)

    def both(call):
        parts = sum(seconds(lambda own=own: call(own), repeats) for own in truth.models_)
        return seconds(lambda: call(truth), repeats), parts

    def steps(own):
        type(own)(**own.get_params(deep=False) | {"n_iter": 20}).fit(frame, groups="id")

    def command(*arguments):
        line = [sys.executable, "-m", "rapidhmm", *map(str, arguments)]
        return seconds(lambda: subprocess.run(line, check=True, capture_output=True)), None

    for method in "score_sequences", "predict", "predict_proba", "filter":
        yield method, *both(lambda own, method=method: getattr(own, method)(frame, groups="id"))
    yield "20 EM steps", *both(steps)
    yield "default fit", seconds(lambda: rh.Mixture(blank, 3, random_state=0).fit(frame, groups="id")), None
    yield "command: fit", *command("fit", data, "--states", 3, "--clusters", 3, "--group", "id")
    yield "command: score --each", *command("score", model, data, "--each")
    yield "command: decode", *command("decode", model, data)
    yield "command: forecast", *command("forecast", model, data, "-n", 1)
    yield "command: report", *command("report", model, data)


def speed():
    """Three clusters of three states, on sequences of 20 rows."""
    row = tables.table("Sequences", "Task", "Mixture (ms)", "Its models, one by one (ms)")
    with tempfile.TemporaryDirectory() as folder:
        for count in 100, 100_000:
            for task, *times in timings(count, Path(folder)):
                row(f"{count:,}", task, *("" if one is None else tables.rounded(1e3 * one) for one in times))


if __name__ == "__main__":
    tables.run(__doc__, search, speed)
