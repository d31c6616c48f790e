"""The cost of a Baum-Welch step on a Dask cluster of one-thread workers on this machine.

python benchmarks/cluster.py [--workers 1 2] [--frames 1e8] [--partitions 16]
"""

import argparse
import logging
import pickle
import time

import numpy as np
from dask import bag
from distributed import Client, LocalCluster, wait

from rapidhmm import _native, hmm

STATES, COLUMNS, SEQUENCES_A_PARTITION, STEPS = 8, 1, 10, 3


def model(**options: object) -> hmm.GaussianHMM:
    """The model that draws the data, and from which each fit starts."""
    truth = hmm.GaussianHMM(STATES, init_params="").set_params(**options)
    truth.startprob_ = np.full(STATES, 1 / STATES)
    truth.transmat_ = 0.9 * np.eye(STATES) + 0.1 / STATES
    truth.means_ = 2.0 * np.arange(STATES).repeat(COLUMNS).reshape(STATES, COLUMNS)
    truth.covars_ = np.ones((STATES, COLUMNS))
    return truth


def draw(seed: int, rows: int) -> np.ndarray:
    return model().sample(rows, random_state=seed)[0]


def seconds_a_step(frames: int, partitions: int, steps: int) -> tuple[float, float]:
    """The time of one step, and of all that a fit does besides its steps."""
    count = partitions * SEQUENCES_A_PARTITION
    sequences = bag.from_sequence(range(count), npartitions=partitions).map(draw, frames // count).persist()
    wait(sequences)
    times = []
    for n_iter in (1, 1 + steps):
        began = time.perf_counter()
        fitted = model(n_iter=n_iter, tol=-np.inf).fit(sequences)
        times.append(time.perf_counter() - began)
        assert fitted.monitor_.iter == n_iter
    step = (times[1] - times[0]) / steps
    return step, times[0] - step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--frames", type=float, default=1e8)
    parser.add_argument("--partitions", type=int, default=16)
    options = parser.parse_args()

    packed = _native.pack(model()._current())
    sums = _native.expect_packed(packed, _native.Data((draw(0, 100),)))
    print(f"bytes a task: {len(packed)} out, {len(pickle.dumps(sums))} back")
    for workers in options.workers:
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        )
        with cluster, Client(cluster):
            seconds_a_step(
                options.partitions * 100, options.partitions, 1
            )  # The workers import what they need.
            idle, _ = seconds_a_step(options.partitions * 100, options.partitions, 20)
            step, rest = seconds_a_step(int(options.frames), options.partitions, STEPS)
        print(
            f"{workers} worker(s): {step:.3f} s a step, {idle:.3f} s of it scheduling; {rest:.2f} s besides"
        )


if __name__ == "__main__":
    main()
