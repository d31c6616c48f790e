"""`rapidhmm.inference`, against the enumeration of all paths and finite differences."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import sparse

import oracle as o
from rapidhmm import inference

rng = np.random.default_rng(0)
START, STEPS, LOGS = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), (5, 3)), rng.normal(size=(6, 3))


def test_transitions_that_change_with_time_agree_with_enumeration():
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    moves = STEPS[np.arange(5), paths[:, :-1], paths[:, 1:]]
    weights = START[paths[:, 0]] * moves.prod(1) * np.exp(LOGS[np.arange(6), paths].sum(1))
    visits, shares = np.eye(3)[paths], weights / weights.sum()
    for transmat in STEPS, np.concatenate([np.zeros((1, 3, 3)), STEPS]):
        result = inference.forward_backward(START, transmat, LOGS)
        assert result.log_likelihood == approx(np.log(weights.sum()), rel=1e-12)
        assert_allclose(result.posteriors, np.einsum("p,ptk->tk", shares, visits))
        assert_allclose(
            result.transition_counts[-5:], np.einsum("p,pti,ptj->tij", shares, visits[:, :-1], visits[:, 1:])
        )
        assert_allclose(inference.filter(START, transmat, LOGS)[-1], result.posteriors[-1])
        score, path = inference.viterbi(START, transmat, LOGS)
        assert score == approx(np.log(weights.max())) and path.tolist() == paths[weights.argmax()].tolist()


@pytest.mark.parametrize(
    "transmat", [STEPS[0], STEPS[:4], STEPS[[0, 1, 2, 3, 4, 0]]], ids=["one", "steps", "rows"]
)
def test_the_results_are_the_gradients_in_log_space(transmat):
    def score(start, moves, logs):
        return inference.log_likelihood(np.exp(start), np.exp(moves), logs, [2, 4], normalized=False)

    result = inference.forward_backward(START, transmat, LOGS, [2, 4])
    point = [np.log(START), np.log(transmat), LOGS]
    for index, gradient in enumerate([result.start_counts, result.transition_counts, result.posteriors]):
        direction = np.random.default_rng(index).normal(size=gradient.shape)
        up, down = (
            [*point[:index], point[index] + h * direction, *point[index + 1 :]] for h in (1e-5, -1e-5)
        )
        assert (score(*up) - score(*down)) / 2e-5 == approx((gradient * direction).sum(), abs=1e-7)


def test_sparse_transitions_give_sparse_counts():
    dense = np.array([[0.5, 0.5, 0], [0, 0.9, 0.1], [0, 0, 1]])
    expected, found = (
        inference.forward_backward(START, form, LOGS) for form in (dense, sparse.csr_array(dense))
    )
    assert_allclose(found.transition_counts.toarray(), expected.transition_counts)
    assert_array_equal(
        inference.viterbi(START, sparse.csr_array(dense), LOGS)[1], inference.viterbi(START, dense, LOGS)[1]
    )


@pytest.mark.parametrize(
    "transmat, logs, cause",
    [
        (STEPS[0] / 2, LOGS, "transmat must sum to 1"),
        (STEPS / 2, LOGS, "row 0 of matrix 0 sums to 0.5"),
        (STEPS[:3], LOGS, r"shape \(6, 3, 3\) or \(5, 3, 3\)"),
        (STEPS[0], LOGS[:, :2], "a column for each of 3 states"),
        (STEPS[0], LOGS * np.nan, "row 0.*log_likelihoods"),
        (STEPS * np.nan, LOGS, "row 1.*transmat"),
    ],
)
def test_bad_input_is_named(transmat, logs, cause):
    with o.refused(cause):
        inference.forward_backward(START, transmat, logs)
