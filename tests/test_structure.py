"""Tied emissions, ends, held and shared values, weights, and the numbers of the states."""

import copy
import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import sparse, stats
from sklearn.base import clone

import oracle as o
import rapidhmm as rh
from cases import CASES

START = np.array([0.5, 0.3, 0.2])
MIXING = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])
RING = np.array([[0.7, 0.3, 0], [0, 0.8, 0.2], [0.1, 0, 0.9]])
SHORT = np.array([0.3, 1.9, 2.4, -0.2, 1.1])
ORDER = [2, 0, 1]


def by_hand(mean=(0, 1, 2), **options):
    return rh.HMM(3, {"y": rh.Gaussian(mean=mean, covariance=1)}, startprob=START, transmat=MIXING, **options)


def fresh(family=None, **options):
    return rh.HMM(3, {"y": family or rh.Gaussian()}, random_state=0, **options)


@pytest.fixture(scope="module")
def rows():
    """Forty sequences of uneven lengths, whose states lie far apart and differ in spread."""
    truth = by_hand([0, 20, 40]).set_params(transmat=RING)
    truth.emissions_["y"].covariance = [4, 0.25, 1]
    parts = [truth.sample(5 + seed % 17, seed) for seed in range(40)]
    frames = (pd.DataFrame({"id": id, "y": y[:, 0], "z": z}) for id, (y, z) in enumerate(parts))
    return pd.concat(frames, ignore_index=True)


def paths(means, factor=lambda path: 1):
    """Every path through SHORT, and its joint probability with the data, times a factor."""
    every = np.array(list(itertools.product(range(3), repeat=len(SHORT))))
    densities = stats.norm.pdf(SHORT, np.take(means, every)).prod(1)
    joint = START[every[:, 0]] * MIXING[every[:, :-1], every[:, 1:]].prod(1) * densities
    return every, joint * [factor(path) for path in every]


def assert_enumerated(model, every, joint, **keywords):
    assert model.score(SHORT, **keywords) == approx(np.log(joint.sum()))
    assert_array_equal(model.predict(SHORT, **keywords), every[joint.argmax()])
    marginals = [np.bincount(column, joint) / joint.sum() for column in every.T]
    assert_allclose(model.predict_proba(SHORT, **keywords), marginals, atol=1e-12)


def test_states_with_one_emission_equal_states_with_copies_of_it():
    assert_enumerated(by_hand([0, 2], emission_of=[0, 1, 0]), *paths([0, 2, 0]))


def test_paths_end_in_the_states_of_end():
    assert_enumerated(by_hand(end=[0, 2]), *paths([0, 1, 2], lambda path: path[-1] != 1))


def test_a_free_end_weighs_going_on_and_stopping():
    stop = np.array([0.1, 0.2, 0.6])
    expected = paths([0, 1, 2], lambda path: (1 - stop[path[:-1]]).prod() * stop[path[-1]])
    assert_enumerated(by_hand(end="free", endprob=stop), *expected)


@pytest.mark.parametrize(
    "chain, matrix",
    [
        (rh.StayOrJump(0.2), 0.8 * np.eye(6) + 0.2 / 6),
        (
            rh.Kronecker([[0.9, 0.1], [0.3, 0.7]], sparse.csr_array(RING)),
            np.kron([[0.9, 0.1], [0.3, 0.7]], RING),
        ),
    ],
    ids=["stay or jump", "kronecker"],
)
def test_a_kind_of_chain_equals_its_matrix_and_is_fitted_in_its_own_form(chain, matrix, tmp_path):
    model, dense = (
        rh.HMM(6, rh.Gaussian(mean=4 * np.arange(6), covariance=1), start="stationary", **options)
        for options in ({"transitions": chain}, {"transmat": matrix})
    )
    X, _ = dense.sample(3000, 0)
    assert model.score(X) == approx(dense.score(X)) and model.transmat_ == approx(matrix)
    model.fit(X).save(tmp_path / "model.json")
    assert type(model.transitions_) is type(chain) and model.transmat_at() == approx(matrix, abs=0.05)
    assert rh.load(tmp_path / "model.json").aic(X) == model.aic(X)
    with o.refused("set transitions_"):
        model.transmat_ = matrix


def test_labels_bind_the_paths_of_a_call_that_gives_them():
    expected = paths([0, 1, 2], lambda path: path[1] == 0 and path[3] == 2)
    assert_enumerated(by_hand(), *expected, labels=[-1, 0, -1, 2, -1])


def test_remembered_labels_count_in_the_score_but_not_in_decoding(rows):
    blurred = rows.assign(y=rows["y"] + np.random.default_rng(0).normal(0, 15, len(rows)))
    model = fresh().fit(blurred, groups="id", labels="z")
    assert model.score(blurred) == approx(model.log_likelihood_) != model.score(blurred[["id", "y"]])
    assert_array_equal(model.filter(blurred), model.filter(blurred[["id", "y"]]))
    assert (model.predict(blurred) != rows["z"]).any()
    assert_array_equal(model.predict(blurred, labels="z"), rows["z"])


def test_the_probability_of_stopping_is_each_states_share_of_last_rows(rows):
    model = fresh(end="free").fit(rows, groups="id")
    lasts = np.bincount(rows.groupby("id")["z"].last())
    assert_allclose(model.endprob_, lasts / np.bincount(rows["z"]), atol=1e-5)


def test_a_held_mean_stays_and_the_variance_is_taken_about_it(rows):
    family = fresh(fixed={"y.mean": [None, 21, None]}).fit(rows, groups="id").emissions_["y"]
    assert family.mean[1] == 21 and family.covariance[1] == approx(
        ((rows["y"][rows["z"] == 1] - 21) ** 2).mean()
    )


@pytest.mark.parametrize("mask", [None, RING > 0, sparse.csr_array(RING)], ids=["dense", "mask", "sparse"])
def test_a_held_move_stays_under_any_mask(rows, mask):
    held = [[None, 0.4, None], [None] * 3, [None] * 3]
    model = fresh(rh.Gaussian(mean=[0, 20, 40]), transition_mask=mask, fixed={"transmat": held})
    assert model.fit(rows, groups="id").transmat_[0, 1] == approx(0.4, abs=1e-12)
    assert model.partial_fit(rows).transmat_[0, 1] == approx(0.4, abs=1e-12)


def test_hmmlearns_estimators_hold_single_values_under_their_own_names(rows):
    model = rh.hmm.GaussianHMM(3, fixed={"means": [None, 21, None]}, random_state=0).fit(rows[["y"]])
    assert model.means_[1, 0] == 21 and model.n_parameters_ == 2 + 6 + 5
    assert {row["parameter"] for row in model.estimates(rows).table} == {
        "startprob",
        "transmat",
        "means",
        "covars",
    }


def test_a_shared_variance_is_the_pooled_one_and_must_stay_alike(rows):
    model = fresh(shared=["y.covariance"]).fit(rows, groups="id")
    pooled = ((rows["y"] - rows.groupby("z")["y"].transform("mean")) ** 2).mean()
    assert_allclose(model.emissions_["y"].covariance, pooled, rtol=1e-5)
    model.emissions_["y"].covariance[0] = 1
    with o.refused("y.covariance is shared"):
        model.score(rows)


STRUCTURES = {
    "plain": ({}, 2 + 6 + 6),
    "zeros": ({"transmat": RING}, 2 + 3 + 6),
    "mask": ({"transition_mask": RING > 0, "transmat_prior": 1 + RING}, 2 + 3 + 6),
    "held": ({"fixed": {"y.mean": [0.0, None, None], "transmat": True}, "transmat": MIXING}, 2 + 5),
    "shared": ({"shared": ["y.covariance"], "start": "stationary"}, 6 + 4),
    "tied": ({"emission_of": [0, 1, 1]}, 2 + 6 + 4),
    "stopping": ({"end": "free"}, 2 + 6 + 3 + 6),
    "jumping": ({"transitions": rh.StayOrJump(0.5)}, 2 + 1 + 6),
    "jumping to a target": ({"transitions": rh.StayOrJump(0.5, START)}, 2 + 3 + 6),
    "ending": ({"end": [0, 1]}, 2 + 6 + 6),
}


@pytest.fixture(scope="module", params=STRUCTURES)
def structured(request, rows):
    options, count = STRUCTURES[request.param]
    return fresh(n_init=3, **options).fit(rows, groups="id"), count


def test_only_free_values_are_counted_and_each_has_an_estimate(structured, rows):
    model, count = structured
    estimates = model.estimates(rows)
    assert model.n_parameters_ == len(estimates.table) == len(estimates.covariance) == count
    assert model.bic(rows) == approx(np.log(len(rows)) * count - 2 * model.log_likelihood_)


def test_a_structure_survives_files_pickles_and_clones(structured, rows, tmp_path):
    model, count = structured
    model.save(tmp_path / "python.json")
    document = json.loads((tmp_path / "python.json").read_text())
    del document["notes"]
    (tmp_path / "bare.json").write_text(json.dumps(document))
    for twin in (
        rh.load(tmp_path / "python.json"),
        rh.load(tmp_path / "bare.json"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert (twin.score(rows), twin.n_parameters_) == (model.score(rows), count)
    assert clone(model).fit(rows, groups="id").log_likelihood_ == model.log_likelihood_


def test_permuting_renumbers_the_structure_too(structured, rows):
    model, count = structured
    moved = copy.deepcopy(model).permute(ORDER)
    assert_allclose(moved.predict_proba(rows), model.predict_proba(rows)[:, ORDER], atol=1e-10)
    assert (moved.score(rows), moved.n_parameters_) == (approx(model.log_likelihood_), count)
    moved.set_params(warm_start=True).fit(rows, groups="id")
    assert moved.log_likelihood_ == approx(model.log_likelihood_, abs=0.01)


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"]], ids=["numbers", "text"])
def test_labels_keep_their_meaning_when_the_states_are_renumbered(rows, names):
    labelled = rows.assign(z=np.take(names, rows["z"]))
    model = fresh().fit(labelled, groups="id", labels="z").permute(ORDER)
    assert model.state_names_ == [str(names[state]) for state in ORDER]
    assert model.score(labelled) == approx(model.log_likelihood_)


def test_hmmlearns_estimators_are_permuted_and_aligned(case):
    (X, _), original = case.simulate(50), case.built()
    model = case.built().permute([1, 0])
    assert_allclose(model.predict_proba(X), original.predict_proba(X)[:, ::-1], atol=1e-12)
    o.assert_parameters(model.align(original), case.truth, rtol=0)


def test_a_variational_estimators_posteriors_follow_its_states():
    model = rh.vhmm.VariationalGaussianHMM(2, random_state=0).fit(CASES["gaussian-full"].simulate(100)[0])
    moved = copy.deepcopy(model).permute([1, 0])
    assert_array_equal(moved.scale_posterior_, model.scale_posterior_[::-1])
    assert_array_equal(moved.means_posterior_, model.means_[::-1])
    assert_array_equal(moved.transmat_posterior_, model.transmat_posterior_[::-1, ::-1])


def test_order_by_sorts_the_states_by_a_parameter(rows):
    family = fresh(order_by="y.covariance").fit(rows, groups="id").emissions_["y"]
    assert_allclose(family.mean, [20, 40, 0], atol=0.5)


def test_a_weight_counts_as_that_many_copies(rows):
    weighted = rows.assign(w=rows["id"] % 3)
    copies = pd.concat(
        [weighted[weighted["w"] > n].assign(id=lambda part, n=n: part["id"] + 50 * n) for n in (0, 1)]
    )
    model, plain = fresh().fit(weighted, groups="id", weights="w"), fresh().fit(copies, groups="id")
    assert model.bic(weighted) == approx(plain.bic(copies), abs=0.01)
    assert model.score(rows, weights=np.arange(40) % 3) == approx(model.log_likelihood_)
    assert_allclose(
        model.standard_errors(weighted)["y.mean"], plain.standard_errors(copies)["y.mean"], rtol=0.01
    )


def test_the_estimate_of_a_mean_has_the_textbook_interval(rows):
    estimates = fresh().fit(rows, groups="id").estimates(rows, level=0.9)
    table = pd.DataFrame(estimates.table)
    means, by_state = table[table["parameter"] == "y.mean"], rows.groupby("z")["y"]
    assert_allclose(means["se"], by_state.sem(ddof=0), rtol=1e-3)
    assert_allclose(means["upper"], by_state.mean() + stats.norm.ppf(0.95) * by_state.sem(ddof=0), rtol=1e-3)
    assert_allclose(np.sqrt(estimates.covariance.diagonal()), table["se"], rtol=1e-3)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"emission_of": [0, 1]}, "emission_of must give an emission for each of the 3"),
        ({"emission_of": [0, 2, 2]}, "emission_of gives emission 1 to no state"),
        ({"emission_of": [0, -1, 1]}, "emission_of"),
        ({"transitions": rh.StayOrJump(0.1), "transition_mask": RING}, "combined with transition_mask"),
        ({"transitions": rh.StayOrJump([0.1, 0.2])}, "jump must be one number"),
        ({"transitions": rh.Kronecker(np.eye(2), np.eye(2))}, "Kronecker"),
        ({"end": [3]}, "end names state 3"),
        ({"end": "open"}, 'end must be "free" or a list'),
        ({"endprob": 0.1}, "endprob would have no effect"),
        ({"shared": ["y.spread"]}, "shared names 'y.spread', but the parameters are"),
        ({"shared": ["startprob"]}, "startprob.*cannot be shared"),
        ({"order_by": "y.spread"}, "order_by names 'y.spread'"),
        ({"fixed": {"y.mean": [None, 0]}}, r"y\.mean'\] must have shape"),
        ({"fixed": {"y.mean": "low"}}, r"y\.mean'\] must hold numbers"),
        ({"fixed": {"y.covariance": [None, -1, None]}}, r"y\.covariance.*above zero"),
        (
            {"fixed": {"transmat": MIXING}, "transition_mask": RING > 0},
            r"\(0, 2\), a move that transition_mask",
        ),
    ],
)
def test_a_structure_that_does_not_suit_is_refused_by_name(rows, options, cause):
    with o.refused(cause):
        fresh(**options).fit(rows[["y"]])


def test_a_permutation_that_is_refused_changes_nothing():
    model = by_hand()
    for order in [0, 1], [0, 1, 1], [0, 1, -1]:
        with o.refused("order"):
            model.permute(order)
    assert model.score(SHORT) == by_hand().score(SHORT)
    with o.refused("lambdas_prior"):
        CASES["poisson"].built(lambdas_prior=[1, 2]).permute([1, 0])


def test_a_held_move_stays_between_the_states_that_the_start_values_describe():
    rng = np.random.default_rng(0)
    z = np.cumsum(rng.choice(3, 900, p=[0.7, 0.25, 0.05])) % 3
    held = {"transmat": [[None, None, 0.3], [None] * 3, [None] * 3]}
    model = rh.HMM(3, rh.Gaussian(mean=[0, 20, 40]), fixed=held, random_state=0).fit(X := rng.normal(20 * z))
    assert np.array_equal(model.predict(X), z)
