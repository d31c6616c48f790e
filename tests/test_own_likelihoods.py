"""`rapidhmm.inference`, against the enumeration of all paths and finite differences."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import sparse

import oracle as o
from rapidhmm import Kronecker, StayOrJump, inference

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
        (STEPS * np.nan, LOGS, "transmat.*nan in row 0 of matrix 0"),
        (sparse.coo_array(STEPS), LOGS, "sparse stack"),
        (StayOrJump(1.5), LOGS, "jump must be between 0 and 1"),
        (StayOrJump([0.1, 0.2]), LOGS, "one for each of 6 rows"),
        (StayOrJump(0.1, [0.5, 0.5]), LOGS, "target must have an entry for each of 3 states"),
        (StayOrJump(0.1, [0.5, 0.5, 0.5]), LOGS, "target must sum to 1"),
        (Kronecker(np.eye(2), np.eye(2)), LOGS, "2 × 2 states, but startprob has 3"),
        (Kronecker(STEPS[0], [[0.5]]), LOGS, "factor 1 of transmat must sum to 1"),
        (STEPS[0], np.where(np.arange(6)[:, None] == 4, -np.inf, LOGS), "sequence 0 is impossible.*row 4"),
    ],
)
def test_bad_input_is_named(transmat, logs, cause):
    with o.refused(cause):
        inference.forward_backward(START, transmat, logs)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"endprob": [1, 0]}, "endprob must have an entry for each"),
        ({"endprob": [1, 0, -1]}, "endprob.*-1 for state 2"),
        ({"emission_of": [0, 1]}, r"emission_of must have shape \(3,\) or \(6, 3\)"),
        ({"emission_of": [0, 1, 3]}, "emission_of holds 3"),
        ({"emission_of": np.array([0, 1, -1], np.int8)}, "emission_of holds -1"),
        ({"emission_of": [0, 1, 1.5]}, "emission_of must hold integers"),
        ({"transmat_index": [0, 1, 2]}, "transmat_index must have an entry for each of 6 rows"),
        ({"transmat_index": [0, 1, 2, -1, 0, 0]}, "transmat_index holds -1 at row 3"),
        ({"weights": [1, 2]}, "weights must have an entry for each of 1 sequences"),
        ({"weights": [np.nan]}, "weights must be finite"),
    ],
)
def test_a_bad_keyword_is_named(options, cause):
    with o.refused(cause):
        inference.log_likelihood(START, STEPS, LOGS, **options)


def test_a_start_with_two_axes_is_refused():
    with o.refused(r"startprob must have one axis.*\(3, 3\)"):
        inference.log_likelihood(np.eye(3), STEPS[0], LOGS)


def assert_alike(found, expected):
    """Two sets of arguments, each with its keywords, give the same answers. Returns the counts of both."""
    results = [inference.forward_backward(*arguments, **options) for *arguments, options in (found, expected)]
    for name in "log_likelihood", "log_likelihoods", "posteriors", "start_counts", "end_counts":
        assert_allclose(*(getattr(result, name) for result in results), atol=1e-12, err_msg=name)
    paths = [inference.viterbi(*arguments, **options) for *arguments, options in (found, expected)]
    assert paths[0][0] == approx(paths[1][0])
    assert_array_equal(paths[0][1], paths[1][1])
    return [result.transition_counts for result in results]


def test_end_weights_join_the_last_rows_but_not_a_filter():
    ended = LOGS.copy()
    ended[[1, 5]] += np.log([0.9, 0.1, 0.5])
    arguments = START, STEPS[0], LOGS, [2, 4]
    assert_alike((*arguments, {"endprob": [0.9, 0.1, 0.5]}), (START, STEPS[0], ended, [2, 4], {}))
    assert_array_equal(inference.filter(*arguments, endprob=[1, 0, 0]), inference.filter(*arguments))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
@pytest.mark.parametrize("shape", [(3,), (6, 3)])
def test_states_read_the_columns_that_they_are_given(shape, dtype):
    width = 300 if dtype is np.int64 else 2
    random = np.random.default_rng(1)
    table, columns = random.normal(size=(6, width)), random.integers(max(width - 20, 0), width, shape, dtype)
    expanded = np.take_along_axis(table, np.broadcast_to(columns, (6, 3)), 1)
    assert_alike((START, STEPS[0], table, {"emission_of": columns}), (START, STEPS[0], expanded, {}))


def test_an_index_gathers_the_counts_of_the_rows_that_share_a_matrix():
    index = np.array([-1, 1, 4, 1, 1, 0])
    shared, apart = assert_alike(
        (START, STEPS, LOGS, {"transmat_index": index}), (START, STEPS[index], LOGS, {})
    )
    assert_allclose(shared, [apart[index == number].sum(0) for number in range(5)])


def test_the_unused_matrices_of_first_rows_may_be_nan():
    by_row = np.insert(STEPS[:4], [0, 1], np.nan, axis=0)
    counts, by_step = assert_alike((START, by_row, LOGS, [2, 4], {}), (START, STEPS[:4], LOGS, [2, 4], {}))
    assert_allclose(counts, np.insert(by_step, [0, 1], 0, axis=0))


def test_logarithms_of_weights_may_be_too_large_to_exponentiate():
    plain = inference.forward_backward(START, STEPS[0], LOGS, endprob=START)
    logs = inference.forward_backward(
        np.log(START) + 900, np.log(STEPS[0]) + 2000, LOGS, endprob=np.log(START) - 800, log=True
    )
    assert logs.log_likelihood == approx(plain.log_likelihood + 900 + 5 * 2000 - 800, rel=1e-14)
    assert_allclose(logs.transition_counts, plain.transition_counts)


def test_a_chain_that_stays_or_jumps_equals_its_matrices():
    jump = np.array([np.nan, 0.1, np.nan, 0.5, 0, 0.9])
    matrices = (1 - jump)[:, None, None] * np.eye(3) + jump[:, None, None] * START
    (stays, jumps), full = assert_alike(
        (START, StayOrJump(jump, START), LOGS, [2, 4], {}), (START, matrices, LOGS, [2, 4], {})
    )
    assert_allclose(stays + jumps, full.sum((0, 1)))


def test_a_kronecker_chain_has_counts_for_each_factor():
    ring = np.array([[0.5, 0.5], [1, 0]])
    start, logs = np.full(6, 1 / 6), np.random.default_rng(2).normal(size=(9, 6))
    (first, second), full = assert_alike(
        (start, Kronecker(STEPS[0], sparse.coo_array(ring)), logs, {}),
        (start, np.kron(STEPS[0], ring), logs, {}),
    )
    assert_allclose(first, full.reshape(3, 2, 3, 2).sum((1, 3)))
    assert isinstance(second, sparse.coo_array)
    assert_allclose(second.toarray(), full.reshape(3, 2, 3, 2).sum((0, 2)))


def test_weights_scale_the_counts_and_can_drop_an_impossible_sequence():
    logs = np.vstack([LOGS, np.full((1, 3), -np.inf)])
    result = inference.forward_backward(START, STEPS[0], logs, [6, 1], weights=[-2, 0])
    alone = inference.forward_backward(START, STEPS[0], LOGS)
    assert result.log_likelihood == approx(-2 * alone.log_likelihood)
    assert_allclose(result.log_likelihoods, [alone.log_likelihood, -np.inf])
    assert_allclose(result.transition_counts, -2 * alone.transition_counts)
    assert_allclose(result.posteriors, np.vstack([alone.posteriors, np.zeros(3)]))


def test_the_counts_may_be_left_out_and_sequences_may_come_as_a_list():
    result = inference.forward_backward(START, STEPS[0], [LOGS[:2], LOGS[2:]], counts=False)
    assert result.transition_counts is None
    assert_allclose(result.posteriors, inference.forward_backward(START, STEPS[0], LOGS, [2, 4]).posteriors)
