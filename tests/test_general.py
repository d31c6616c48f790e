"""The general model: mixed columns, every family, structure, files and the choice of the state count."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import sparse, stats
from scipy.special import expit
from sklearn.base import clone

import oracle as o
import rapidhmm as rh
from cases import CASES, CHAIN

#: Each family at known parameters, with SciPy's distribution of its two states.
FAMILIES = {
    "gaussian": (rh.Gaussian(mean=[0, 6], covariance=[1, 4]), stats.norm([0, 6], [1, 2])),
    "student": (rh.StudentT(mean=[0, 9], scale=[1, 2], df=4), stats.t(4, [0, 9], [1, 2])),
    "log-normal": (
        rh.LogNormal(log_mean=[0, 3], log_variance=0.25),
        stats.lognorm(0.5, scale=np.exp([0, 3])),
    ),
    "gamma": (rh.Gamma(mean=[1, 12], shape=[2, 6]), stats.gamma([2, 6], scale=[0.5, 2])),
    "weibull": (rh.Weibull(scale=[1, 12], shape=[0.8, 4]), stats.weibull_min([0.8, 4], scale=[1, 12])),
    "beta": (rh.Beta(mean=[0.2, 0.8], concentration=10), stats.beta([2, 8], [8, 2])),
    "von-mises": (rh.VonMises(mean=[-1, 2], concentration=[3, 5]), stats.vonmises([3, 5], [-1, 2])),
    "bernoulli": (rh.Bernoulli(probability=[0.05, 0.9]), stats.bernoulli([0.05, 0.9])),
    "poisson": (rh.Poisson(rate=[1, 9]), stats.poisson([1, 9])),
    "negative-binomial": (rh.NegativeBinomial(mean=[2, 30], shape=10), stats.nbinom(10, [10 / 12, 10 / 40])),
    "categorical": (rh.Categorical(probabilities=[[0.9, 0.1], [0.2, 0.8]]), stats.bernoulli([0.1, 0.8])),
    "mixture": (rh.GaussianMixture(weights=0.5, mean=[[0, 0], [7, 7]], covariance=1), stats.norm([0, 7])),
}


def by_hand(emissions, **options):
    return rh.HMM(2, emissions, startprob=[0.5, 0.5], transmat=CHAIN, random_state=0, **options)


@pytest.fixture(scope="module")
def tracks():
    """Animals whose chance of setting off rises with the wind."""
    rng = np.random.default_rng(0)
    wind, z = rng.normal(size=3000), [0]
    for gust, draw in zip(wind[1:], rng.random(2999), strict=True):
        z.append(int(draw < (0.8 if z[-1] else expit(-2 + 1.5 * gust))))
    z = np.array(z)
    return pd.DataFrame(
        {
            "id": np.arange(3000) // 1000,
            "wind": wind,
            "step": rng.gamma(3, np.array([0.1, 2])[z]),
            "ground": np.where(rng.random(3000) < np.array([0.9, 0.2])[z], "wood", "field"),
        }
    )


@pytest.fixture(scope="module")
def movement(tracks):
    emissions = {"step": rh.Gamma(), "ground": rh.Categorical()}
    return rh.HMM(2, emissions, transition_covariates=["wind"], random_state=0).fit(tracks, groups="id")


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_has_its_density_and_is_recovered_from_a_sample(name):
    family, law = FAMILIES[name]
    truth = by_hand({"x": family})
    X, _ = truth.sample(600)
    logs = law.logpmf(X) if hasattr(law.dist, "pmf") else law.logpdf(X)
    assert truth.score(X) == approx(rh.inference.log_likelihood([0.5, 0.5], CHAIN, logs), rel=1e-10)
    gappy = {"x": np.where(np.arange(600) % 9, X[:, 0], np.nan)}
    fitted = rh.HMM(2, {"x": type(family)()}, random_state=0).fit(gappy)
    assert truth.score(gappy) - 0.5 < fitted.log_likelihood_ == approx(fitted.score(gappy))


def test_mixed_columns_and_covariates_are_recovered(movement, tracks):
    step, ground = movement.emissions_["step"], movement.emissions_["ground"]
    slow, fast = step.mean.argsort()
    assert_allclose(step.mean[[slow, fast]], [0.3, 6], rtol=0.1)
    assert ground.symbols == ["field", "wood"] and ground.probabilities[slow, 1] == approx(0.9, abs=0.03)
    assert_allclose(movement.transition_coefficients_[slow, fast], [-2, 1.5], atol=0.25)
    assert_allclose(movement.transmat_, movement.transmat_at({"wind": tracks["wind"].mean()}))
    assert movement.emissions["step"].mean is None
    # One start, four logit terms, and for each state a mean, a shape and a share: no mass at zero.
    assert movement.aic(tracks) == approx(2 * 11 - 2 * movement.log_likelihood_)


def test_a_sample_takes_its_covariates_from_future(movement):
    fast = movement.emissions_["step"].mean.argmax()
    X, states = movement.sample(500, future={"wind": np.full(500, 9.0)})
    assert np.mean(states == fast) > 0.75 and set(X[:, 1]) == {"field", "wood"}
    with o.refused("wind"):
        movement.sample(5)


def test_a_missing_covariate_is_refused(movement, tracks):
    with o.refused('row 1200, column "wind": a missing value is not'):
        movement.score(tracks.assign(wind=tracks["wind"].mask(tracks.index == 1200)))
    with o.refused('no column "wind"'):
        movement.score(tracks.drop(columns="wind"))


def test_hmmlearns_estimators_take_covariates_too(tracks):
    logs = tracks.assign(step=np.log(tracks["step"])).drop(columns="ground")
    narrow = rh.hmm.GaussianHMM(2, transition_covariates="wind", random_state=0).fit(logs, groups="id")
    general = rh.HMM(2, transition_covariates=["wind"], random_state=0).fit(logs, groups="id")
    assert narrow.score(logs) == approx(general.score(logs[["step", "wind"]].to_numpy(), [1000] * 3))


def test_a_switching_regression_is_recovered():
    family = rh.Gaussian(
        lags=1, covariates=["x"], mean=[0, 3], covariance=0.1, coefficients=[[2, 0.5], [-1, 0.1]]
    )
    x = {"x": np.random.default_rng(0).normal(size=1500)}
    table = x | {"y": by_hand({"y": family}).sample(1500, future=x)[0][:, 0]}
    found = rh.HMM(2, rh.Gaussian(lags=1, covariates=["x"]), random_state=0).fit(table).emissions_["y"]
    assert_allclose(found.coefficients[found.mean.argsort()], family.coefficients, atol=0.05)


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full"])
def test_a_group_of_columns_is_the_same_model_as_gaussian_hmm(kind):
    case = CASES[f"gaussian-{kind}"]
    X, _ = case.simulate(200)
    expected = case.fresh().fit(X)
    for emissions in rh.Gaussian(kind), {(0, 1): rh.Gaussian(kind)}, {("u", "v"): rh.Gaussian(kind)}:
        model = rh.HMM(2, emissions, random_state=0).fit(X)
        assert_array_equal(next(iter(model.emissions_.values())).mean, expected.means_)
        assert model.score(X) == expected.score(X)


def test_by_default_numbers_are_gaussian_and_text_is_categorical(tracks):
    model = rh.HMM(2, n_init=1, random_state=0).fit(tracks, groups="id")
    kinds = {columns: type(family) for columns, family in model.emissions_.items()}
    assert kinds == {("wind", "step"): rh.Gaussian, "ground": rh.Categorical}


def test_fixed_parameters_keep_the_values_that_were_passed_or_assigned(tracks):
    fixed = ["transmat", "step.mean"]
    passed = rh.HMM(2, {"step": rh.Gamma(mean=[6, 0.3])}, transmat=CHAIN, fixed=fixed, random_state=0)
    assigned = rh.HMM(2, {"step": rh.Gamma()}, fixed=fixed, random_state=0)
    assigned.transmat_, assigned.emissions_["step"].mean = CHAIN, [6, 0.3]
    for model in clone(passed), assigned:
        model.fit(tracks).fit(tracks)
        assert model.transmat_.tolist() == CHAIN and model.emissions_["step"].mean.tolist() == [6, 0.3]
        assert_allclose(model.emissions_["step"].shape, 3, rtol=0.2)
    with o.refused("'step.sd', but the parameters are startprob, transmat, step.mean"):
        rh.HMM(2, {"step": rh.Gamma()}, fixed=["step.sd"]).fit(tracks)
    with o.refused("step.shape must be finite and above zero"):
        rh.HMM(2, {"step": rh.Gamma(shape=[1, -1])}).fit(tracks)


def test_a_second_fit_starts_afresh_unless_it_is_a_warm_start(tracks):
    model = rh.HMM(2, {"step": rh.Gamma()}, n_iter=1, n_init=1, random_state=0)
    first = model.fit(tracks).log_likelihood_
    assert pickle.loads(pickle.dumps(model)).fit(tracks).log_likelihood_ == first
    assert model.set_params(warm_start=True).fit(tracks).monitor_.history[0] == approx(first)


def test_select_finds_the_number_of_states():
    case = CASES["poisson"]
    X, unseen = case.simulate(300)[0], case.simulate(300, 1)[0]
    choice = rh.select(case.fresh(), X, n_components=range(1, 4))
    assert choice.best.n_components == 2
    assert pd.DataFrame(choice.table)["bic"].tolist() == [model.bic(X) for model in choice.models]
    held = rh.select(
        rh.HMM(emissions=rh.Poisson()), X, n_components=[1, 2], criterion="held-out", held_out=unseen
    )
    assert held.best.n_components == 2 and held.table[1]["held_out"] == held.best.score(unseen)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.json")
    return rh.load(tmp_path / "model.json")


def test_a_saved_estimator_comes_back_whole(case, tmp_path):
    X, _ = case.simulate(100)
    model = case.fresh(n_iter=5, transmat_prior=2.0, algorithm="map").fit(X)
    twin = reloaded(model, tmp_path)
    assert type(twin) is type(model) and twin.get_params() == model.get_params()
    o.assert_parameters(twin, o.read(model), rtol=0)
    assert twin.log_likelihood_ == model.log_likelihood_
    assert_array_equal(twin.sample(5)[0], model.sample(5)[0])


def test_a_saved_general_model_comes_back_whole(movement, tracks, tmp_path):
    twin = reloaded(movement, tmp_path)
    assert twin.bic(tracks) == movement.bic(tracks)
    assert_array_equal(twin.transmat_, movement.transmat_)
    assert twin.fit(tracks, groups="id").log_likelihood_ == movement.log_likelihood_


def test_a_saved_sparse_chain_stays_sparse(tmp_path):
    model = rh.HMM(2, rh.Poisson(rate=[1, 5]), start="stationary")
    model.transmat_ = sparse.csr_array([[0.5, 0.5], [1, 0]])
    twin = reloaded(model, tmp_path)
    assert twin.transmat_.nnz == 3 and twin.score([1, 4, 0]) == model.score([1, 4, 0])


def test_a_file_that_is_missing_or_damaged_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        rh.load(tmp_path / "model.json")
    CASES["poisson"].built().save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    for text in "{", json.dumps(document | {"notes": {"python": {"estimator": "GMMHMM"}}}):
        (tmp_path / "model.json").write_text(text)
        with o.refused("model.json"):
            rh.load(tmp_path / "model.json")
