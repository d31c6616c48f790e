"""Learning a batch at a time."""

import pickle

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from pytest import approx

import oracle as o
import rapidhmm as rh
from cases import CASES


def test_batches_come_close_to_the_truth_and_a_pickle_goes_on_alike(case):
    X, _ = case.simulate(3000)
    model, twin = case.fresh(), case.fresh()
    for batch in np.split(X, 15):
        model.partial_fit(batch)
        twin = pickle.loads(pickle.dumps(twin.partial_fit(batch)))
    assert model.score(X) / len(X) > o.loglik(case.truth, X) / len(X) - 0.01
    o.assert_parameters(twin, o.read(model), rtol=0)


def test_with_labels_and_no_decay_the_batches_add_up_to_a_whole_fit():
    case = CASES["gaussian-full"]
    (X, z), model = case.simulate(400), case.fresh()
    for batch in np.split(np.arange(400), [100, 130]):
        model.partial_fit(X[batch], labels=z[batch], decay=1)
    whole = case.fresh().fit(X, [100, 30, 270], labels=z)
    assert_allclose(model.means_, whole.means_)
    assert_allclose(model.covars_, whole.covars_)


def test_a_small_batch_does_not_undo_a_large_fit(case):
    X, _ = case.simulate(3010)
    model = case.fresh(n_init=3).fit(X[:3000])
    before = model.log_likelihood_
    assert before - 5 < model.partial_fit(X[3000:]).score(X[:3000]) != before


def test_least_weight_follows_a_drift_and_the_model_keeps_its_names():
    model = rh.hmm.PoissonHMM().fit(pd.DataFrame({"calls": [2] * 1000, "id": 0}), groups="id")
    for _ in range(20):
        model.partial_fit([9, 9], least_weight=0.5)
    assert model.lambdas_ == approx(9, abs=1e-3)
    assert model.feature_names_in_.tolist() == ["calls"] and model.groups_ == "id"
