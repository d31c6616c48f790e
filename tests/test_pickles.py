"""Estimators that earlier releases pickled open, and give the answers that they gave then."""

import json
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.base import clone

import rapidhmm as rh
from pickles.examples import FITS, OTHERS, PAIR, after_a_batch, answers

FOLDER = Path(__file__).with_name("pickles") / "v1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


def opened(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_old_answers(model, name, X):
    for question, answer in answers(model, X).items():
        assert_allclose(answer, ANSWERS[name][question], rtol=1e-9, atol=1e-12, err_msg=question)


@pytest.mark.parametrize("name", FITS)
def test_a_fitted_estimator_gives_its_old_answers(name):
    model, X = opened(name)[1], FITS[name][1]
    assert model.log_likelihood_ == ANSWERS[name]["log_likelihood"]
    assert_old_answers(model, name, X)
    assert_old_answers(pickle.loads(pickle.dumps(model)), name, X)


@pytest.mark.parametrize("name", [name for name in FITS if not name.startswith(("own", "variational"))])
def test_a_fitted_estimator_can_be_saved_as_a_model_file(name, tmp_path):
    opened(name)[1].save(tmp_path / "model.json")
    loaded, X = rh.load(tmp_path / "model.json"), FITS[name][1]
    assert (loaded.score(X), loaded.aic(X)) == approx((ANSWERS[name]["score"], ANSWERS[name]["aic"]))


@pytest.mark.parametrize("name", FITS)
def test_an_old_estimator_fits_as_a_new_one_does(name):
    (unfitted, fitted), (make, X, keywords) = opened(name), FITS[name]
    best = make().fit(X, **keywords).log_likelihood_
    assert repr(clone(fitted)) == repr(unfitted) == repr(make())
    assert unfitted.fit(X, **keywords).log_likelihood_ == fitted.fit(X, **keywords).log_likelihood_ == best


@pytest.mark.parametrize("name", OTHERS)
def test_parameters_set_by_hand_or_learnt_in_batches_give_their_old_answers(name):
    model, X = opened(name), OTHERS[name][1]
    assert_old_answers(model, name, X)
    if "after_a_batch" in ANSWERS[name]:
        assert after_a_batch(model, X) == approx(ANSWERS[name]["after_a_batch"], abs=0.01)


def test_a_selection_keeps_its_fits():
    choice = opened("selection")
    assert choice.best is choice.models[1]
    assert [model.bic(PAIR) for model in choice.models] == approx([row["bic"] for row in choice.table])
