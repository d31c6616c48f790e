"""The wait until some states are reached, against chains that are stepped one row at a time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import linalg, stats

import oracle as o
import rapidhmm as rh
from stays import FAMILIES, Stays

LEVELS = [0.01, 0.3, 0.5, 0.95]


def observed(transmat, **options):
    states = len(transmat)
    family = rh.Categorical(probabilities=np.eye(states))
    return rh.HMM(states, {"y": family}, startprob=np.ones(states) / states, transmat=transmat, **options)


def assert_law(wait, arrived):
    """`arrived` is rows × sequences, and goes on until it has settled."""
    assert_allclose(wait.probability(np.arange(60) + 0.5), arrived[:60], atol=1e-11)
    assert_allclose(wait.probability([1e18, np.inf]), arrived[[-1, -1]], atol=1e-9)
    is_sure = arrived[-1] > 1 - 1e-9
    assert_allclose(wait.mean, np.where(is_sure, (1 - arrived).sum(0), np.inf), rtol=1e-8, atol=1e-9)
    expected = [np.where(arrived[-1] > level, (arrived < level).sum(0), np.inf) for level in LEVELS]
    assert_array_equal(wait.quantile(LEVELS), expected)


@pytest.mark.parametrize("seed", range(12))
def test_an_ordinary_chain_arrives_as_its_powers_say(seed):
    rng, states = np.random.default_rng(seed), 3 + seed % 4
    transmat = rng.uniform(0.2, 1, (states, states)) * (rng.random((states, states)) < 0.45) + np.eye(states)
    transmat /= transmat.sum(1, keepdims=True)
    family = rh.Gaussian(mean=np.arange(states), covariance=1.0)
    model = rh.HMM(states, {"y": family}, startprob=np.eye(states)[-1], transmat=transmat)
    lengths, goal = rng.integers(1, 5, 40), [0, 1][: 1 + seed % 2]
    X = {"y": rng.normal(states / 2, 1, lengths.sum())}
    shares, stopped, arrived = model.filter(X, lengths)[lengths.cumsum() - 1], transmat.copy(), []
    stopped[goal] = np.eye(states)[goal]
    for _ in range(4000):
        arrived.append(shares[:, goal].sum(1))
        shares = shares @ stopped
    assert_law(model.time_to(goal, X, lengths), np.array(arrived))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("has_rival", [False, True])
def test_a_chain_with_durations_arrives_as_its_forecast_says(family, has_rival):
    stays = Stays.random(np.random.default_rng(1), 4, family, 4, absorbing=True)
    stays.jumps[:3] = [[0, 0.6, 0.2, 0.2], [0.5, 0, 0.1, 0.4], [0, 0, 1, 0] if has_rival else [1, 0, 0, 0]]
    X = [pd.DataFrame({"y": np.random.default_rng(rows).normal(1, 1, rows)}) for rows in (1, 4, 40)]
    now = [stays.model().filter(frame)[-1, 3] for frame in X]
    ahead = stays.model().forecast(X, 1500, each=True).state_probabilities[:, :, 3]
    assert_law(stays.model().time_to(3, X), np.vstack([now, ahead.T]))


def test_a_stay_under_way_has_less_left():
    model = observed([[0, 1], [0, 1]], durations=rh.Poisson(rate=100.0))
    wait, law = model.time_to(1, {"y": np.zeros(91, int)}, [1, 90]), stats.poisson(100)
    assert_allclose(wait.mean, [101, law.expect(lambda age: age - 88, lb=89, conditional=True)], rtol=1e-9)
    assert_array_equal(wait.quantile(0.5), [law.median() + 1, law.isf(law.sf(88) / 2) - 88])


def test_a_state_that_is_hardly_ever_left_keeps_its_digits():
    wait = observed([[1 - 1e-15, 1e-15], [0, 1]]).time_to(1, {"y": [0]})
    assert wait.mean == approx(1e15, rel=1e-12)
    assert wait.quantile(0.5) == approx(np.log(2) * 1e15, rel=1e-12)


def test_the_end_comes_after_a_geometric_number_of_rows_and_may_forestall_a_state():
    model = observed([[0.5, 0.5], [0, 1]], end="free", endprob=[0.2, 0.2])
    wait = model.time_to("end", {"y": [0]})
    assert_law(wait, stats.geom(0.2, loc=-1).cdf(np.arange(400))[:, None])
    assert model.time_to(1, {"y": [0]}).probability() == approx(0.4 / 0.6)


def test_covariates_keep_the_values_of_each_last_row():
    model = observed([[0.5, 0.5], [0.5, 0.5]], transition_covariates=["load"])
    model.transition_coefficients_ = [[[0, 0], [-2, 1]], [[0, 0], [0, 0]]]
    model.state_names_ = ["sound", "broken"]
    X = pd.DataFrame({"id": [5, 3, 5, 4], "y": 0, "load": [9.0, 1, 0, 1]})
    assert_allclose(model.time_to("broken", X, groups="id").mean, 1 + np.exp([2, 1, 1]))


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ([], "at least one state"),
        (2, "only 2 state"),
        (-1, "whole number"),
        ("end", "free"),
        ("x", "named 'x'"),
    ],
)
def test_a_goal_that_does_not_exist_is_refused(goal, cause):
    with o.refused(cause):
        observed(o.sticky(2, 0.9)).time_to(goal, {"y": [0]})


@pytest.mark.parametrize("formula", ["load", "load + shared(site)"])
@pytest.mark.parametrize("goal", [[2], [1, 2], [0]])
def test_rates_keep_the_covariates_of_each_last_row_and_arrive_as_their_exponential_says(formula, goal):
    rng, mask = np.random.default_rng(0), np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0]], bool)
    family = rh.Gaussian(mean=[0, 1, 2], covariance=1.0)
    chain = {"transitions": rh.Rates(), "transition_mask": mask, "transition_covariates": formula}
    model = rh.HMM(3, {"y": family}, startprob=[0.6, 0.4, 0], **chain)
    coefficients, shared = rng.normal(-0.5, 0.7, (3, 3, 2)) * mask[..., None], 0.6 * ("site" in formula)
    model.transition_coefficients_ = coefficients
    if shared:
        model.transition_shared_coefficients_ = [shared]
    X = pd.DataFrame(rng.normal(size=(9, 3)), columns=["y", "load", "site"])
    X = X.assign(id=[5, 3, 5, 4, 3, 5, 7, 3, 4], t=[0, 1, 2.5, 0, 1.2, 4, 9, 3, 0.1])
    last, keywords = [5, 7, 8, 6], {"groups": "id", "time": "t"}
    wait, shares = model.time_to(goal, X, **keywords), model.filter(X, **keywords)[last]
    for place, (load, site) in enumerate(X.loc[last, ["load", "site"]].to_numpy()):
        rates = np.exp(coefficients @ [1, load] + shared * site) * mask
        rates -= np.diag(rates.sum(1))
        rates[goal] = 0

        def arrived(time, rates=rates, now=shares[place]):
            return (now @ linalg.expm(rates * time))[goal].sum()

        assert_allclose(wait.probability([0, 0.3, 4])[:, place], [*map(arrived, [0, 0.3, 4])], atol=1e-11)
        assert wait.probability()[place] == approx(arrived(1e4))
        if 2 in goal:
            rest = [state for state in range(3) if state not in goal]
            stays = np.linalg.inv(-rates[np.ix_(rest, rest)]).sum(1)
            assert wait.mean[place] == approx(shares[place, rest] @ stays, rel=1e-10)
            assert arrived(wait.quantile(0.99)[place]) == approx(max(0.99, arrived(0)))
        else:
            assert wait.mean[place] == np.inf
