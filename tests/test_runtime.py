"""Threads, processes, interruption and imports."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest

import oracle as o
from cases import CASES

CASE = CASES["gaussian-diag"]
LONG = np.random.default_rng(0).normal(4, 5, (200_000, 2))


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def fitted_score(n_jobs):
    return CASE.built(n_iter=2, n_jobs=n_jobs).fit(LONG).log_likelihood_


def test_the_thread_count_changes_no_bit(case):
    X = np.tile(case.simulate(1000)[0], (100, 1))
    one, *others = (
        case.built(case.blurred(), n_iter=2, n_jobs=n).fit(X, [70_001, 29_999]) for n in (1, 5, -1)
    )
    for other in others:
        o.assert_parameters(other, o.read(one), rtol=0)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_and_leaves_the_estimator_as_it_was(n_jobs):
    # The timer's thread can send the signal only because the fit has released the GIL.
    model = CASE.built(n_iter=10**9, tol=-np.inf, n_jobs=n_jobs)
    before = pickle.dumps(model)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            model.fit(LONG)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert pickle.dumps(model) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_threads_work_in_a_forked_child():
    expected = fitted_score(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_score, [2]).get(60) == expected


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_gets_the_same_fits(backend):
    fits = joblib.Parallel(2, backend=backend)(
        joblib.delayed(CASE.built(n_iter=2).fit)(LONG) for _ in range(2)
    )
    assert [fit.log_likelihood_ for fit in fits] == [fitted_score(1)] * 2


def test_arrays_need_nothing_but_numpy():
    code = "import sys; from rapidhmm import hmm; hmm.GaussianHMM(2).fit([1., 2, 8, 9] * 9).predict([1.])"
    loaded = python(code + "; print(*sys.modules)").split()
    assert not {"scipy", "sklearn", "pandas", "narwhals", "matplotlib"} & set(loaded)


def test_the_command_starts_without_numpy():
    assert "numpy" not in python("import sys, rapidhmm.__main__; print(*sys.modules)").split()


def test_threads_may_all_be_the_first_to_read_a_frame():
    code = """
import sys, pandas as pd, rapidhmm as rh
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
model = rh.HMM(1, {"x": rh.Poisson(rate=1)}, startprob=[1], transmat=[[1]])
print(sum(ThreadPoolExecutor(8).map(model.score, [pd.DataFrame({"x": [0]})] * 8)))
"""
    assert float(python(code)) == pytest.approx(-8)
