"""Single EM steps against the reference, and default fits of easy and awkward data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import oracle as o
from cases import CASES
from rapidhmm import hmm

each = pytest.mark.parametrize


def test_given_values_and_n_iter_make_plain_baum_welch_steps(case):
    p, (X, _) = case.blurred(), case.simulate(300)
    model, history = case.built(p, n_iter=1).set_params(n_iter=3).fit(X, [120, 180]), []
    for _ in range(3):
        history.append(o.loglik(p, X, [120, 180]))
        p = o.em_step(p, X, [120, 180], case.kind)
    o.assert_parameters(model, p)
    assert_allclose(model.monitor_.history, history, rtol=1e-9)
    assert model.log_likelihood_ == approx(o.loglik(p, X, [120, 180]), rel=1e-9)


def test_running_out_of_steps_is_not_convergence(case):
    X, _ = case.simulate(300)
    short = case.built(case.blurred(), n_iter=2, tol=1e-6).fit(X).monitor_
    long = case.built(case.blurred(), n_iter=500, tol=1e-3).fit(X).monitor_
    assert (short.iter, short.converged) == (2, False)
    assert (
        long.converged and long.history[-1] - long.history[-2] < 1e-3 <= long.history[-2] - long.history[-3]
    )


@each("seed", range(3))
def test_a_default_fit_does_as_well_as_the_truth(case, seed):
    X, _ = case.simulate(400, seed)
    model = case.fresh(random_state=seed).fit(X)
    o.assert_reaches(model, case.truth, X)
    assert model.monitor_.converged


def test_covariances_are_the_scatter_about_means_that_are_held(normal_case):
    p, (X, _) = normal_case.blurred(), normal_case.simulate(200)
    model = normal_case.built(p, params="stcw", n_iter=1).fit(X)
    o.assert_parameters(model, o.em_step(p, X, None, normal_case.kind, fixed_means=True))


def test_held_parameters_stay_and_given_zeros_stay_zero(case):
    X, _ = case.simulate(200)
    p = case.blurred() | {"startprob": np.array([0.3, 0.7]), "transmat": np.array([[0.9, 0.1], [0, 1]])}
    model = case.built(p, params="t").fit(X)
    o.assert_parameters(model, p | {"transmat": model.transmat_}, rtol=1e-15)
    assert model.transmat_[1, 0] == 0 and model.transmat_[0, 0] != 0.9


def test_fixed_outranks_init_params():
    case = CASES["gaussian-diag"]
    model = case.fresh(fixed=["means", "transmat"])
    model.means_, model.transmat_ = [[9, -8], [0, 0]], o.sticky(2, 0.8)
    model.fit(case.simulate(300)[0])
    assert model.means_.tolist() == [[9, -8], [0, 0]] and model.transmat_[0, 0] == 0.8
    assert_allclose(model.covars_, case.truth["covars"][::-1], atol=0.3)


def test_a_state_that_gets_no_data_keeps_valid_parameters(case):
    X, _ = case.simulate(100)
    p = case.truth | {"startprob": np.array([1.0, 0]), "transmat": np.array([[1, 0], [0.5, 0.5]])}
    o.assert_reaches(case.built(p).fit(X), p, X)


def test_sequences_of_one_row_give_a_usable_model(case):
    X, _ = case.simulate(150)
    o.assert_usable(case.fresh().fit(X, [1] * 150), X, [1] * 150)


@each("rows", [1, 30])
def test_more_states_than_constant_data_support_give_a_usable_model(case, rows):
    X = np.repeat(case.simulate(1)[0], rows, axis=0)
    o.assert_usable(case.fresh(3).fit(X), X)


def test_a_dirichlet_prior_below_one_gives_a_usable_model(case):
    X, _ = case.simulate(60)
    o.assert_usable(case.built(startprob_prior=[0.1, 0.1], transmat_prior=0.5).fit(X), X)


@each(
    "scale, offset", [(1e-6, 0), (1e6, 0), ([1e-4, 1e3], 0), (1, 1e8)], ids=["small", "large", "mixed", "far"]
)
def test_units_and_offsets_do_not_matter(normal_case, scale, offset):
    if normal_case.kind == "spherical":
        scale = np.max(scale)
    X, _ = normal_case.simulate(400)
    plain, moved = normal_case.fresh().fit(X), normal_case.fresh().fit(X * scale + offset)
    assert_array_equal(moved.predict(X * scale + offset), plain.predict(X))
    jacobian = len(X) * np.log(np.broadcast_to(scale, 2)).sum()
    assert moved.log_likelihood_ + jacobian == approx(plain.log_likelihood_, abs=0.01)


@each("extra", ["constant", "duplicate"])
def test_a_column_that_adds_nothing_does_no_harm(normal_case, extra):
    X, z = normal_case.simulate(300)
    X = np.column_stack([X, np.full(300, 3.0) if extra == "constant" else X[:, 0]])
    model = normal_case.fresh().fit(X)
    o.assert_usable(model, X)
    o.assert_segments(model, X, z)


def test_a_state_that_holds_one_point_keeps_a_valid_covariance(normal_case):
    X, z = normal_case.simulate(200)
    X = np.vstack([X[z == 0], X[z == 1][:1]])
    o.assert_reaches(normal_case.built().fit(X), normal_case.truth, X)


def test_min_covar_is_a_floor_in_every_direction(normal_case):
    model = normal_case.fresh(min_covar=2.0).fit(normal_case.simulate(300)[0])
    assert np.linalg.eigvalsh(o.read(model)["covars"]).min() == approx(2)


def test_dirichlet_priors_add_their_counts():
    case, prior = CASES["categorical"], np.array([[5.0, 1, 2, 1], [1, 1, 1, 9]])
    p, (X, _) = case.blurred(), case.simulate(80)
    _, gamma, start, moves = o.smooth(p, X)
    model = case.built(
        p, n_iter=1, startprob_prior=3, transmat_prior=np.eye(2) + 2, emissionprob_prior=prior
    ).fit(X)
    for found, counts in [
        (model.startprob_, start + 2),
        (model.transmat_, moves + np.eye(2) + 1),
        (model.emissionprob_, gamma.T @ (np.arange(4) == X) + prior - 1),
    ]:
        assert_allclose(found, counts / counts.sum(-1, keepdims=True))


@each("events, rows", [(60.0, 20.0), (np.array([30.0, 80.0]), np.array([10.0, 5.0]))], ids=["one", "each"])
def test_each_state_weighs_a_gamma_prior_against_its_own_rows(events, rows):
    case = CASES["poisson"]
    X, _ = case.simulate(100)
    gamma = o.smooth(case.truth, X)[1]
    model = case.built(n_iter=1, lambdas_prior=events, lambdas_weight=rows).fit(X)
    assert_allclose(model.lambdas_.T, (X.T @ gamma + events) / (gamma.sum(0) + rows))


@each("kind", ["spherical", "diag", "tied", "full"])
def test_gaussian_priors_give_the_posterior_mode(kind):
    case, centre = CASES[f"gaussian-{kind}"], np.array([1.0, -2.0])
    scatter = 3 * np.eye(2) if kind in ("tied", "full") else 3
    X, _ = case.simulate(60)
    priors = {"means_prior": centre, "means_weight": 4, "covars_prior": scatter, "covars_weight": 7}
    model, gamma = case.built(n_iter=1, **priors).fit(X), o.smooth(case.truth, X)[1]
    counts = gamma.sum(0)[:, None, None]
    means = (gamma.T @ X + 4 * centre) / (counts[:, 0] + 4)
    gaps, pull = X[:, None] - means, means - centre
    sums = np.einsum("tk,tki,tkj->kij", gamma, gaps, gaps) + 4 * np.einsum("ki,kj->kij", pull, pull)
    expected = {
        "spherical": (np.einsum("kii->k", sums)[:, None, None] / 2 + 3) / (counts + 6) * np.eye(2),
        "diag": (sums + 3) / (counts + 6) * np.eye(2),
        "tied": (sums.sum(0) + scatter) / (60 + 5) + 0 * sums,
        "full": (sums + scatter) / (counts + 5),
    }[kind]
    assert_allclose(model.means_, means)
    assert_allclose(model.covars_, expected)


@each(
    "kind, prior, weight, added_scatter, added_rows",
    [
        ("spherical", 2, 5, 5, 4),
        ("diag", 2, 5, 10, 7),
        ("tied", 3 * np.eye(2), 5, 3, 10),
        ("full", 3 * np.eye(2), 5, 3, 9),
    ],
)
def test_mixture_priors_give_the_posterior_mode(kind, prior, weight, added_scatter, added_rows):
    case = CASES[f"mixture-{kind}"]
    X, _ = case.simulate(90)
    plain = o.em_step(case.truth, X, None, kind)
    counts = plain["weights"] * o.smooth(case.truth, X)[1].sum(0)[:, None]
    rows = (counts.sum(1, keepdims=True) if kind == "tied" else counts)[..., None, None]
    model = case.built(n_iter=1, covars_prior=prior, covars_weight=weight, weights_prior=2).fit(X)
    expected = (plain["covars"] * rows + added_scatter * np.eye(2)) / (rows + added_rows)
    assert_allclose(o.read(model)["covars"], expected)
    assert_allclose(model.weights_, (counts + 1) / (counts + 1).sum(1, keepdims=True))


def test_labels_name_the_states(case):
    X, z = case.simulate(400)
    some = np.where(np.arange(400) % 10, -1, 1 - z)
    assert np.mean(case.fresh().fit(X, labels=some).predict(X) == 1 - z) > 0.95
    moves = np.histogram2d(z[:-1], z[1:], bins=2)[0]
    assert_allclose(case.fresh().fit(X, labels=z).transmat_, moves / moves.sum(1, keepdims=True))


def test_a_mask_forbids_moves_and_a_stationary_start_follows_the_chain():
    X = np.random.default_rng(0).poisson(np.tile(np.repeat([1, 10, 30], 8), 10))
    cycle = np.eye(3) + np.roll(np.eye(3), 1, 1)
    model = hmm.PoissonHMM(3, transition_mask=cycle, start="stationary", random_state=0).fit(X)
    assert_allclose(model.transmat_, np.eye(3) * 0.75 + cycle / 8, atol=0.03)
    assert (model.transmat_[cycle == 0] == 0).all()
    assert_allclose(model.startprob_ @ model.transmat_, model.startprob_)


def test_bytes_up_to_255_are_256_symbols():
    X = np.array([0, 255, 7, 255] * 10, np.uint8)
    assert_allclose(hmm.CategoricalHMM(1).fit(X).emissionprob_, [np.bincount(X) / 40], atol=1e-6)
