"""Inference and sampling on models that are set by hand, against the slow reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import sparse

import oracle as o
from cases import CASES

LENGTHS = [70, 1, 29]


def test_scores_and_probabilities_equal_the_reference(case):
    p, (X, _) = case.blurred(), case.simulate(100)
    model, parts = case.built(p), np.split(X, [70, 71])
    o.assert_inference(model, p, X, LENGTHS)
    assert_allclose(model.score_sequences(X, LENGTHS), [o.loglik(p, part) for part in parts], rtol=1e-10)
    assert model.score_samples(X, LENGTHS)[0] == approx(model.score(X, LENGTHS), rel=1e-12)
    assert_allclose(model._compute_log_likelihood(X), o.log_density(p, X).astype(float), rtol=1e-10)
    assert_allclose(model.filter(X)[:12], [o.smooth(p, X[: t + 1])[1][-1] for t in range(12)], atol=1e-9)


def test_both_decoders_give_the_joint_probability_of_their_path(case):
    p, (X, _) = case.blurred(), case.simulate(60)
    for algorithm, expected in ("viterbi", o.viterbi(p, X)), ("map", o.smooth(p, X)[1].argmax(1)):
        score, path = case.built(p).decode(X, algorithm=algorithm)
        assert_array_equal(path, expected)
        assert_array_equal(case.built(p, algorithm=algorithm).predict(X), expected)
        assert score == approx(o.log_joint(p, X, path), rel=1e-10)


@pytest.mark.parametrize("implementation", ["log", "scaling"])
def test_a_state_that_underflows_and_returns_is_not_lost(case, implementation):
    p = case.truth | {"startprob": np.array([1.0, 0]), "transmat": np.array([[0.99, 0.01], [0, 1]])}
    X, z = case.simulate(4000)
    X = np.concatenate([X[z == 0][:5], X[z == 1][:400], X[z == 0][:900]])
    o.assert_inference(case.built(p, implementation=implementation), p, X)


def test_a_huge_outlier_spares_the_other_rows(normal_case):
    p, (X, _) = normal_case.blurred(), normal_case.simulate(80)
    X[30, 0] = 1e4 if normal_case.kind == "tied" else 1e9
    assert_allclose(normal_case.built(p).predict_proba(X), o.smooth(p, X)[1], atol=1e-6)
    assert_array_equal(normal_case.built(p).predict(X), o.viterbi(p, X))


def test_an_impossible_sequence_scores_minus_infinity_and_has_no_posteriors():
    model = o.build(o.model("CategoricalHMM", [[0.5, 0.5], [0, 1]], [1, 0], emissionprob=np.eye(2)))
    assert model.score_sequences([0, 1, 0, 1, 0], [2, 3]).tolist() == [approx(np.log(0.5)), -np.inf]
    with o.refused("sequence 1 is impossible"):
        model.predict_proba([0, 1, 0, 1, 0], [2, 3])


def test_a_missing_row_contributes_a_factor_of_one(case):
    X = case.simulate(30)[0].astype(float)
    gappy = np.vstack([X, np.full((2, X.shape[1]), np.nan)])
    model = case.built()
    assert model.score(gappy) == approx(model.score(X), rel=1e-12)
    assert_allclose(
        model.predict_proba(gappy)[-1], model.predict_proba(X)[-1] @ model.transmat_ @ model.transmat_
    )


def test_samples_follow_the_model(case):
    X, z = case.built().sample(20_000, random_state=0)
    expected, states = case.simulate(20_000)
    assert X.dtype == expected.dtype and X.shape == expected.shape
    assert np.mean(z[1:][z[:-1] == 0]) == approx(0.1, abs=0.01)
    for state in range(2):
        assert_allclose(X[z == state].mean(0), expected[states == state].mean(0), atol=0.25)
        assert_allclose(np.cov(X[z == state].T), np.cov(expected[states == state].T), rtol=0.1, atol=0.4)


def test_a_sample_is_fixed_by_its_seed_and_can_begin_in_a_given_state():
    model = CASES["poisson"].built()
    for seed in lambda: 3, lambda: np.random.RandomState(3), lambda: np.random.default_rng(3):
        assert_array_equal(model.sample(50, seed())[0], model.sample(50, seed())[0])
    assert not np.array_equal(model.sample(50)[0], model.sample(50)[0])
    assert [model.sample(1, currstate=state)[1][0] for state in (1, 0, np.int64(1))] == [1, 0, 1]


def test_sampled_paths_follow_the_posterior():
    case = CASES["categorical"]
    p, (X, _) = case.blurred(), case.simulate(30)
    paths = case.built(p).sample_paths(X, [10, 20], n=20_000, random_state=0)
    assert_allclose(paths.mean(0), o.smooth(p, X, [10, 20])[1][:, 1], atol=0.02)


@pytest.mark.parametrize(
    "transmat",
    [[[0, 1, 0], [0.3, 0, 0.7], [0, 1, 0]], [[1, 0, 0], [0.2, 0.5, 0.3], [0, 0, 1]], o.sticky(3, 1 - 1e-12)],
    ids=["periodic", "reducible", "sticky"],
)
def test_the_chain_preserves_its_stationary_distribution(transmat):
    shares = o.build(o.model("PoissonHMM", transmat, lambdas=np.ones((3, 1)))).get_stationary_distribution()
    assert shares.min() >= 0 and shares.sum() == approx(1)
    assert_allclose(shares @ transmat, shares, atol=1e-12)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_array])
def test_sparse_transitions_act_as_dense_ones_and_stay_sparse(form):
    transmat = [[0.8, 0.2, 0], [0, 0.7, 0.3], [0.1, 0, 0.9]]
    p = o.model("PoissonHMM", transmat, lambdas=[[1], [5], [12]])
    (X, _), model = o.simulate(p, 200, 0), o.build(p, n_iter=1)
    model.transmat_ = form(p["transmat"])
    o.assert_inference(model, p, X)
    assert type(model.fit(X).transmat_) is form
    assert_allclose(model.transmat_.toarray(), o.em_step(p, X)["transmat"])
    assert model.set_params(init_params="stl", n_iter=None).fit(X).transmat_.nnz <= 6


def test_information_criteria_count_the_free_parameters(case):
    X, _ = case.simulate(100)
    emitted = {
        "PoissonHMM": 4,
        "CategoricalHMM": 6,
        "MultinomialHMM": 4,
        "GaussianHMM": 4 + {"spherical": 2, "diag": 4, "tied": 3, "full": 6}[case.kind],
        "GMMHMM": 2 + 8 + {"spherical": 4, "diag": 8, "tied": 6, "full": 12}[case.kind],
    }[case.truth["family"]]
    deviance = -2 * o.loglik(case.truth, X)
    assert case.built().aic(X) == approx(deviance + 2 * (3 + emitted))
    assert case.built().bic(X) == approx(deviance + np.log(100) * (3 + emitted))
    assert case.built().set_params(start="stationary", fixed=["transmat"]).n_parameters_ == emitted
