"""Semi-Markov models: against enumeration, against a recursion that leaves nothing out, and in fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import special, stats

import oracle as o
import rapidhmm as rh
from stays import FAMILIES, Stays, by_state

each_family = pytest.mark.parametrize("family", FAMILIES)


def simulated(stays, rows, seed=0):
    return {"y": stays.model().sample(rows, seed)[0][:, 0]}


def blank(stays):
    family = stays.family
    return (
        rh.Categorical(family.probabilities.shape[1])
        if isinstance(family, rh.Categorical)
        else type(family)()
    )


@each_family
@pytest.mark.parametrize("seed", range(8))
def test_every_answer_equals_the_sum_over_all_paths(family, seed):
    rng = np.random.default_rng(seed)
    stays = Stays.random(rng, 2 + seed % 2, family, absorbing=seed % 4 == 3)
    rows, steps = rng.integers(1, 6), 2
    y = np.where(rng.random(rows) < 0.2, np.nan, rng.normal(1.5, 1.5, rows))
    model, X = stays.model(), {"y": y}

    paths, chances = stays.paths(rows + steps)
    given = [by_state(paths, stays.joint(paths, chances, y[:seen])) for seen in range(rows + 1)]
    assert model.score(X) == approx(np.log(stays.joint(paths, chances, y).sum()), abs=1e-12)
    assert_allclose(model.predict_proba(X), given[-1][:rows], atol=1e-12)
    assert_allclose(model.filter(X), [given[t + 1][t] for t in range(rows)], atol=1e-12)
    assert_allclose(model.one_step(X).state_probabilities, [given[t][t] for t in range(rows)], atol=1e-12)
    assert_allclose(model.forecast(X, steps).state_probabilities, given[-1][rows:], atol=1e-12)
    stream = model.stream(lag=2)
    answers = np.vstack([*(stream.update({"y": [value]}) for value in y), stream.flush()])
    assert_allclose(answers, [given[min(t + 3, rows)][t] for t in range(rows)], atol=1e-12)

    paths, chances = stays.paths(rows)
    joint = stays.joint(paths, chances, y)
    assert model.decode(X)[0] == approx(np.log(joint.max()), abs=1e-12)
    for algorithm in ("viterbi", "map"):
        score, path = model.decode(X, algorithm=algorithm)
        assert np.exp(score) == approx(joint[(paths == path).all(1)][0], rel=1e-11)
    drawn = model.sample_paths(X, n=4000, random_state=0)
    shares = (drawn[:, None] == paths).all(2).mean(0)
    assert_allclose(shares, joint / joint.sum(), atol=0.03)
    assert not shares[joint == 0].any()


@each_family
def test_labels_and_a_known_end_leave_only_their_paths(family):
    stays, y = Stays.random(np.random.default_rng(1), 3, family), [0.3, 1.2, 2.0, 2.9, 1.1]
    paths, chances = stays.paths(5)
    joint = stays.joint(paths, chances, y) * (paths[:, 1] == 1) * (paths[:, -1] != 1)
    model, labels = stays.model(end=[0, 2]), [-1, 1, -1, -1, -1]
    assert model.score({"y": y}, labels=labels) == approx(np.log(joint.sum()), abs=1e-12)
    assert_allclose(model.predict_proba({"y": y}, labels=labels), by_state(paths, joint), atol=1e-12)
    assert model.score({"y": y}, labels=paths[joint.argmax()]) == approx(np.log(joint.max()), abs=1e-12)


@each_family
@pytest.mark.parametrize(("states", "scale"), [(2, 3), (3, 40), (18, 5)])
def test_closing_old_stays_loses_nothing_even_where_the_model_is_wrong(family, states, scale):
    rng = np.random.default_rng(states)
    stays = Stays.random(rng, states, family, scale)
    y = simulated(stays, 500)["y"]
    y[100:280], y[350], y[400:430] = rng.normal(-4, 1, 180), 1e4, np.nan
    model, forward = stays.model(), stays.forward(y)
    assert model.score({"y": y}) == approx(special.logsumexp(forward[-1]), rel=1e-13)
    assert_allclose(model.filter({"y": y}), special.softmax(forward, axis=1), atol=1e-7)
    assert model.decode({"y": y})[0] == approx(stays.forward(y, np.max)[-1].max(), rel=1e-13)
    stream = model.stream(lag=40)
    answers = np.vstack([stream.update({"y": y[:333]}), stream.update({"y": y[333:]}), stream.flush()])
    assert_allclose(answers[-41:], model.predict_proba({"y": y})[-41:], atol=1e-10)
    assert_allclose(answers[200], model.predict_proba({"y": y[:241]})[200], atol=1e-10)


def test_a_shape_of_one_is_an_ordinary_chain_even_with_lags():
    transmat, mean = np.array([[0.9, 0.1], [0.25, 0.75]]), np.array([9.0, 3.0])
    durations = {"transmat": 1 - np.eye(2), "durations": rh.NegativeBinomial(mean=mean, shape=1.0)}
    levels = rh.Gaussian(lags=1, mean=[0, 2], covariance=1.0, coefficients=[[0.5], [-0.3]])
    symbols = rh.Categorical(lags=1, probabilities=[[[0.9, 0.1], [0.3, 0.7]], [[0.2, 0.8], [0.6, 0.4]]])
    semi, plain = (
        rh.HMM(2, {"y": levels, "s": symbols}, startprob=[0.3, 0.7], **chain)
        for chain in (durations, {"transmat": transmat})
    )
    X = pd.DataFrame(plain.sample(3000, 0)[0], columns=["y", "s"])
    assert semi.score(X, [1000, 1, 1999]) == approx(plain.score(X, [1000, 1, 1999]), rel=1e-12)
    assert_allclose(semi.residuals(X), plain.residuals(X), atol=1e-8)
    ours, theirs = semi.forecast(X, 6), plain.forecast(X, 6)
    assert_allclose(ours.mean, theirs.mean, atol=1e-10)
    assert_allclose(ours.probabilities["s"], theirs.probabilities["s"], atol=1e-10)
    assert_allclose(ours.quantile(0.8)[:, 0], theirs.quantile(0.8)[:, 0], atol=0.04)
    assert_allclose(semi.get_stationary_distribution(), plain.get_stationary_distribution())
    assert_allclose(semi.stay_probabilities(30), plain.stay_probabilities(30))


@each_family
def test_simulated_stays_follow_their_laws(family):
    stays = Stays.random(np.random.default_rng(2), 3, family)
    states = stays.model().sample(100_000, 0)[1]
    firsts = np.flatnonzero(np.diff(states, prepend=-1))
    for state, law in enumerate(stays.laws):
        lengths = np.diff(firsts)[states[firsts[:-1]] == state]
        assert_allclose(stays.model().stay_probabilities(8)[state], law.pmf(range(8)), atol=1e-13)
        assert_allclose(np.bincount(lengths, minlength=9)[1:9] / len(lengths), law.pmf(range(8)), atol=0.02)


@each_family
@pytest.mark.parametrize("seed", range(3))
def test_no_step_of_em_lowers_the_likelihood(family, seed):
    rng = np.random.default_rng(seed)
    truth, start = Stays.random(rng, 3, family, 6), Stays.random(rng, 3, family, 6)
    model = start.model(n_iter=40, tol=-np.inf).fit(simulated(truth, 300), [7] * 20 + [160])
    assert len(model.monitor_.history) == 40
    assert np.diff(model.monitor_.history).min() > -1e-9


@each_family
@pytest.mark.parametrize("lengths", [[1500], [12_000], [20] * 150])
def test_a_default_fit_is_at_least_as_likely_as_one_from_the_truth(family, lengths):
    stays = Stays.random(np.random.default_rng(4), 3, family, 8)
    X = {"y": np.concatenate([simulated(stays, rows, seed)["y"] for seed, rows in enumerate(lengths)])}
    model = rh.HMM(3, {"y": rh.Gaussian()}, durations=blank(stays), random_state=0).fit(X, lengths)
    assert model.log_likelihood_ > stays.model().fit(X, lengths).log_likelihood_ - 1
    assert model.log_likelihood_ == approx(model.score(X, lengths), rel=1e-12)
    assert not model.transmat_.diagonal().any()


def test_regular_stays_in_states_that_overlap_are_found_in_a_long_sequence():
    emissions, chain = {"y": rh.Gaussian(mean=[0, 0.5], covariance=1.0)}, {"transmat": [[0, 1], [1, 0]]}
    truth = rh.HMM(2, emissions, startprob=[1, 0], durations=rh.Poisson(rate=[19, 39]), **chain)
    X = {"y": truth.sample(10_000, 0)[0][:, 0]}
    model = rh.HMM(2, durations=rh.Poisson(), random_state=0).fit(X)
    assert model.log_likelihood_ > truth.fit(X).log_likelihood_ - 0.01
    assert model.search_.counts[0] > 1


def test_standard_errors_are_those_of_the_likelihoods_curvature():
    stays = Stays.random(np.random.default_rng(5), 2, "negative-binomial", 6)
    X, held = simulated(stays, 3000), ["startprob", "y.mean", "y.covariance"]
    model = stays.model(fixed=held).fit(X, [1000] * 3)
    best = np.concatenate([model.durations_.mean, model.durations_.shape])

    def score(values):
        return stays.model(durations=rh.NegativeBinomial(mean=values[:2], shape=values[2:])).score(
            X, [1000] * 3
        )

    steps = 1e-3 * np.diag(best)
    bends = [
        [score(best + a + b) - score(best + a - b) - score(best - a + b) + score(best - a - b) for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(-np.array(bends)))) * 2e-3 * best
    table = model.estimates(X, [1000] * 3).table
    assert [row["parameter"] for row in table] == 2 * ["durations.mean"] + 2 * ["durations.shape"]
    assert_allclose([row["se"] for row in table], errors, rtol=0.01)
    assert model.n_parameters_ == 4


def test_a_weight_counts_a_sequence_so_many_times():
    stays = Stays.random(np.random.default_rng(6), 2, "poisson", 5)
    first, second = simulated(stays, 200, 1), simulated(stays, 90, 2)
    frames = [pd.DataFrame(one) for one in (first, second)]
    weighted = stays.model(n_iter=5).fit(frames, weights=[1, 3])
    repeated = stays.model(n_iter=5).fit([frames[0], *3 * frames[1:]])
    assert_allclose(weighted.durations_.rate, repeated.durations_.rate, rtol=1e-7)


def test_durations_are_held_shared_assigned_and_renumbered_like_other_parameters():
    stays = Stays.random(np.random.default_rng(7), 3, "negative-binomial", 6)
    X, fixed = simulated(stays, 1500), {"durations.mean": [None, 5.0, None]}
    model = stays.model(fixed=fixed, shared=["durations.shape"]).fit(X)
    assert model.durations_.mean[1] == 5 and np.ptp(model.durations_.shape) == 0
    assert model.n_parameters_ == 2 + 2 + 6 + 2 + 1  # One of the given moves is zero.
    assert_array_equal(model.durations.mean, stays.family.mean)
    score, means = model.score(X), model.durations_.mean
    assert model.permute([1, 2, 0]).score(X) == approx(score, rel=1e-12)
    assert_array_equal(model.durations_.mean, means[[1, 2, 0]])
    assert model.fit(X).durations_.mean[0] == 5
    model.durations_.mean[1] *= 3
    assert model.score(X) < score - 1


@each_family
def test_a_saved_or_pickled_model_gives_the_same_answers(family, tmp_path):
    stays = Stays.random(np.random.default_rng(8), 3, family, 4)
    X = simulated(stays, 400)
    mask = np.roll(np.eye(3), 1, axis=1) + np.eye(3, k=2)
    model = rh.HMM(3, {"y": rh.Gaussian()}, durations=blank(stays), transition_mask=mask, random_state=0).fit(
        X
    )
    model.save(tmp_path / "stays.json")
    for twin in rh.load(tmp_path / "stays.json"), pickle.loads(pickle.dumps(model)):
        assert (twin.score(X), twin.n_parameters_) == (model.score(X), model.n_parameters_)
        assert str(twin.summary()) == str(model.summary())
        assert twin.fit(X).log_likelihood_ == approx(model.log_likelihood_, abs=1e-6)
    assert "Durations" in str(model.summary(X))


def test_a_state_that_is_never_left_has_no_durations_to_estimate():
    rng, wear = np.random.default_rng(9), np.eye(3, k=1) + np.diag([0, 0, 1])
    paths = [np.repeat([0, 1, 2], [1 + rng.poisson(30), 1 + rng.poisson(10), 5]) for _ in range(60)]
    X = [pd.DataFrame({"y": rng.normal(3.0 * path)}) for path in paths]
    held = {"transmat": [[None] * 3, [None] * 3, [0, 0, 1]]}
    for chain, moves in ({"transition_mask": wear}, 0), ({"transmat": wear}, 0), ({"fixed": held}, 2):
        model = rh.HMM(3, {"y": rh.Gaussian()}, durations=rh.Poisson(), random_state=0, **chain).fit(X)
        assert_allclose(np.sort(model.durations_.rate[:2]), [10, 30], rtol=0.1)
        assert model.n_parameters_ == 2 + moves + 6 + 2


def test_selection_finds_the_number_of_states():
    stays = Stays.random(np.random.default_rng(10), 3, "poisson", 10)
    blank_model = rh.HMM(2, {"y": rh.Gaussian()}, durations=rh.Poisson(), random_state=0)
    assert rh.select(blank_model, simulated(stays, 800), n_components=range(1, 5)).best.n_components == 3


def test_a_stay_far_beyond_its_mean_keeps_its_probability():
    family = rh.Gaussian(mean=[0, 100], covariance=1.0)
    model = rh.HMM(2, {"y": family}, startprob=[1, 0], transmat=1 - np.eye(2), durations=rh.Poisson(rate=2.0))
    expected = 1001 * stats.norm.logpdf(0) + stats.poisson.logpmf(999, 2)
    assert model.score({"y": [0.0] * 1000 + [100]}) == approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"transmat": o.sticky(2, 0.9)}, "zero diagonal"),
        ({"start": "stationary", "startprob": None}, "cannot be stationary"),
        ({"end": "free", "endprob": [0.1, 0.1]}, "no probability of stopping"),
        ({"transition_covariates": ["y"]}, "cannot be combined with transition_covariates"),
        ({"transitions": rh.StayOrJump(0.1), "transmat": None}, "cannot be combined with transitions"),
        ({"durations": rh.Categorical()}, "needs n"),
        ({"durations": rh.Poisson(rate=2.0, covariates=["y"])}, "takes no covariates"),
        ({"durations": rh.Poisson(rate=[-1, 2])}, r"durations_\.rate"),
        ({"durations": rh.Poisson(rate=1e300)}, "at most"),
    ],
)
def test_what_durations_cannot_do_is_refused_by_name(options, cause):
    model = Stays.random(np.random.default_rng(0), 2, "poisson").model(**options)
    for call in model.score, model.fit:
        with o.refused(cause):
            call({"y": np.arange(20.0)})


def test_a_family_of_real_numbers_is_no_law_of_stays():
    with pytest.raises(TypeError, match="durations must be Poisson"):
        rh.HMM(2, {"y": rh.Gaussian()}, durations=rh.Gamma()).fit({"y": np.arange(20.0)})
