"""Behaving as an estimator: attributes, copies, scikit-learn and the monitor."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import oracle as o
import rapidhmm as rh
from cases import CASES
from rapidhmm import hmm, utils
from rapidhmm.base import BaseHMM, ConvergenceMonitor

CONTROLS = "random_state n_iter tol verbose params init_params implementation"
PRIORS = "startprob_prior transmat_prior"
NORMAL_PRIORS = "means_prior means_weight covars_prior covars_weight"


@pytest.mark.parametrize(
    "kind, order",
    [
        (BaseHMM, f"{PRIORS} algorithm {CONTROLS}"),
        (hmm.GaussianHMM, f"covariance_type min_covar {PRIORS} {NORMAL_PRIORS} algorithm {CONTROLS}"),
        (
            hmm.GMMHMM,
            f"n_mix min_covar {PRIORS} weights_prior {NORMAL_PRIORS} algorithm covariance_type {CONTROLS}",
        ),
        (hmm.PoissonHMM, f"{PRIORS} lambdas_prior lambdas_weight algorithm {CONTROLS}"),
        (hmm.MultinomialHMM, f"n_trials {PRIORS} algorithm {CONTROLS}"),
        (hmm.CategoricalHMM, PRIORS),
    ],
)
def test_positional_arguments_come_in_hmmlearns_order(kind, order):
    arguments = inspect.signature(kind).parameters.values()
    assert [a.name for a in arguments if a.kind == a.POSITIONAL_OR_KEYWORD] == [
        "n_components",
        *order.split(),
    ]


def test_a_fit_changes_no_argument_so_a_clone_fits_the_same(case):
    X, _ = case.simulate(150)
    model = case.fresh(n_init=2)
    before = model.get_params()
    assert model.fit(X).get_params() == before
    o.assert_parameters(clone(model).fit(X), o.read(model), rtol=0)


def test_a_second_fit_starts_afresh(case):
    X, _ = case.simulate(150)
    other = X // 2 if case.truth["family"] == "CategoricalHMM" else np.column_stack([X, 0 * X])
    reused = case.fresh(n_init=2).fit(other).fit(X)
    o.assert_parameters(reused, o.read(case.fresh(n_init=2).fit(X)), rtol=0)
    assert reused.n_features == case.built().n_features


def test_a_fit_leaves_the_callers_arrays_alone_and_survives_pickling(case):
    (X, _), lengths, model = case.simulate(100), np.array([60, 40]), case.built(case.blurred(), n_iter=2)
    given = [X, lengths, *(getattr(model, name + "_") for name in case.truth.keys() - {"family"})]
    before = copy.deepcopy(given)
    model.fit(X, lengths)
    for now, then in zip(given, before, strict=True):
        assert_array_equal(now, then)
    twin = pickle.loads(pickle.dumps(model))
    o.assert_inference(twin, o.read(model), X, [60, 40])
    assert twin.monitor_.history == model.monitor_.history


def test_parameters_changed_in_place_are_seen(case):
    (X, _), model, p = case.simulate(40), case.built(), case.blurred()
    model.score(X)
    for name in p.keys() - {"family"}:
        getattr(model, name + "_")[...] = getattr(case.built(p), name + "_")
    o.assert_inference(model, p, X)


def test_covars_can_be_assigned_as_they_are_read(normal_case):
    source, target = normal_case.built(), normal_case.built(normal_case.blurred())
    target.means_, target.transmat_ = source.means_.tolist(), source.transmat_.tolist()
    target.covars_ = source.covars_
    o.assert_inference(target, normal_case.truth, normal_case.simulate(30)[0])
    assert_allclose(o.read(target)["covars"], normal_case.truth["covars"])


def test_scikit_learn_can_search_a_pipeline():
    X, z = CASES["gaussian-diag"].simulate(300)
    pipeline = make_pipeline(StandardScaler(), hmm.GaussianHMM(random_state=0))
    with pytest.raises(NotFittedError):
        pipeline[-1].score(X)
    search = GridSearchCV(pipeline, {"gaussianhmm__n_components": [1, 2]}, cv=2).fit(X)
    assert search.best_params_ == {"gaussianhmm__n_components": 2}
    o.assert_segments(search.best_estimator_[-1], StandardScaler().fit_transform(X), z)
    assert search.predict_proba(X).shape == (300, 2)


def test_nested_names_reach_the_families_and_leave_the_originals_alone():
    gamma = rh.Gamma()
    model = rh.HMM(2, {"a": gamma, "a__b": gamma, ("x", "y"): rh.Gaussian()})
    params = model.get_params()
    assert (
        params["emissions__a"] is gamma
        and params["emissions__x,y__covariance_type"] == rh.Gaussian().covariance_type
    )
    assert not any("__" in name for name in model.get_params(deep=False))
    assert repr(clone(model).set_params(**params)) == repr(model)
    model.set_params(emissions__a__b__covariates="t", emissions__a=rh.Poisson(), emissions__a__penalty=2)
    assert [repr(model.emissions[name]) for name in ("a", "a__b")] == [
        "Poisson(penalty=2)",
        "Gamma(covariates='t')",
    ]
    assert gamma.covariates is None


@pytest.mark.parametrize(
    ("emissions", "name", "words"),
    [
        (None, "emissions__lags", "emissions=None has no parameter 'lags'"),
        (rh.Poisson(), "emissions__df", "Poisson has no parameter 'df'"),
        ({"y": rh.Poisson()}, "emissions__z__rate", "'z__rate'; it has y"),
    ],
)
def test_a_wrong_nested_name_changes_nothing(emissions, name, words):
    model = rh.HMM(2, emissions)
    with o.refused(words):
        model.set_params(n_components=3, **{name: 1})
    assert model.n_components == 2


def test_a_search_chooses_an_option_of_a_family():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 0.1 * rng.normal(size=(200, 2))
    grid = {"emissions__covariance_type": ["diag", "full", "spherical"]}
    search = GridSearchCV(rh.HMM(1, rh.Gaussian()), grid, cv=2).fit(X)
    assert search.best_params_ == {"emissions__covariance_type": "full"}


def test_groups_and_weights_are_routed_to_each_fold():
    X = pd.DataFrame(CASES["gaussian-diag"].simulate(240)[0]).add_prefix("x")
    groups, weights = np.repeat(range(8), 30), np.repeat([1.0, 3.0] * 4, 30)
    model, folds = rh.HMM(2, random_state=0), GroupKFold(2)
    expected = [
        clone(model).fit(X.iloc[a], groups=groups[a], weights=weights[a]).score(X.iloc[b], groups=groups[b])
        for a, b in folds.split(X, groups=groups)
    ]
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        model.set_fit_request(groups=True)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(sklearn.exceptions.UnsetMetadataPassedError):
            cross_val_score(model, X, cv=folds, params={"groups": groups})
        with pytest.raises(TypeError, match="as groups"):
            model.set_fit_request(lengths=True)
        model.set_fit_request(groups=True, weights="copies").set_score_request(groups=True)
        model = pickle.loads(pickle.dumps(model))
        assert_allclose(
            cross_val_score(model, X, cv=folds, params={"groups": groups, "copies": weights}), expected
        )


def test_a_pipeline_routes_groups_to_its_model():
    X, groups = CASES["gaussian-diag"].simulate(240)[0], np.tile(range(8), 30)
    scaled = StandardScaler().fit_transform(X)
    direct = hmm.GaussianHMM(2, random_state=0).fit(scaled, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(direct).set_fit_request(groups=True).set_predict_proba_request(groups=True)
        pipeline = make_pipeline(StandardScaler(), model.set_score_request(groups=True)).fit(X, groups=groups)
        assert_allclose(pipeline.predict_proba(X, groups=groups), direct.predict_proba(scaled, groups=groups))
        assert_allclose(pipeline.score(X, groups=groups), direct.log_likelihood_)


def test_repr_shows_what_differs_from_the_defaults():
    assert repr(hmm.GaussianHMM(3, "full")) == "GaussianHMM(n_components=3, covariance_type='full')"
    assert (
        repr(clone(rh.HMM(3, {"x": rh.StudentT(df=4)})))
        == "HMM(n_components=3, emissions={'x': StudentT(df=4)})"
    )
    with o.refused("no parameter 'states'"):
        hmm.GaussianHMM().set_params(states=2)


class StopsAtThree(ConvergenceMonitor):
    @property
    def converged(self):
        return self.iter == 3


def test_a_users_monitor_decides_when_to_stop(case):
    X, _ = case.simulate(100)
    model, plain = case.built(case.blurred()), case.built(case.blurred(), n_iter=3, tol=-np.inf).fit(X)
    model.monitor_ = monitor = StopsAtThree(model.monitor_.tol, model.monitor_.n_iter, False)
    o.assert_parameters(model.fit(X), o.read(plain), rtol=1e-12)
    assert model.monitor_ is monitor and monitor.history == plain.monitor_.history


def test_changing_the_monitors_limits_takes_effect():
    case = CASES["categorical"]
    model = case.built(case.blurred())
    model.monitor_.tol = 1e6
    assert model.fit(case.simulate(100)[0]).monitor_.iter == 2


def test_verbose_prints_each_step_of_the_winner(capsys):
    case = CASES["poisson"]
    model = case.fresh(verbose=True).fit(case.simulate(100)[0])
    out, err = capsys.readouterr()
    steps = [line.split() for line in err.splitlines() if "starts" not in line]
    assert not out and "starts tried" in err
    assert_allclose([float(step[1]) for step in steps], model.monitor_.history)


def test_doubtful_fits_are_logged(caplog):
    model = hmm.GaussianHMM(3)
    model.means_ = np.zeros((3, 1))
    model.fit([1.0, 2.0, 4.0, 8.0])
    assert "means_ is set, but will be overwritten" in caplog.text and "degenerate solution" in caplog.text


def test_utils():
    table = np.array([[1.0, 3.0], [0.0, 0.0]])
    utils.normalize(table, axis=1)
    assert table.tolist() == [[0.25, 0.75], [0, 0]]
    logs = np.log([[1.0, 3.0], [2.0, 2.0]]) - 2000
    utils.log_normalize(logs, axis=1)
    assert_allclose(np.exp(logs), [[0.25, 0.75], [0.5, 0.5]])
    assert utils.fill_covars(np.array([2, 3]), "spherical", 2, 2).tolist() == [
        [[2, 0], [0, 2]],
        [[3, 0], [0, 3]],
    ]
