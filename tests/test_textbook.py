"""The textbook recursions from Python."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rapidhmm import textbook

START, MOVES = [0.2, 0.8], [[0.7, 0.3], [0.4, 0.6]]
B = np.array([[0.9, 0.2], [0.1, 0.8], [0.5, 0.4], [0.3, 0.0]])
PATHS = np.array(list(itertools.product(range(2), repeat=4)))
JOINT = (
    np.take(START, PATHS[:, 0])
    * np.array(MOVES)[PATHS[:, :-1], PATHS[:, 1:]].prod(1)
    * B[range(4), PATHS].prod(1)
)


@pytest.mark.parametrize("method", ["plain", "scaled", "log"])
@pytest.mark.parametrize("log", [False, True])
def test_each_recursion_sums_over_all_paths(method, log):
    with np.errstate(divide="ignore"):
        table = np.log(B) if log else B
    forward = textbook.forward(START, MOVES, table, method, log=log)
    backward = textbook.backward(START, MOVES, table, method, log=log)
    assert_allclose([forward.log_likelihood, backward.log_likelihood], np.log(JOINT.sum()))
    assert forward.alpha.shape == backward.beta.shape == B.shape
    assert (forward.scale is not None) == (method == "scaled")


def test_expectations_and_the_best_path_match_enumeration():
    expected, visits = textbook.expectations(START, MOVES, B), np.eye(2)[PATHS]
    weights = JOINT / JOINT.sum()
    assert_allclose(expected.gamma, np.einsum("p,ptj->tj", weights, visits))
    assert_allclose(expected.xi, np.einsum("p,pti,ptj->tij", weights, visits[:, :-1], visits[:, 1:]))
    assert textbook.viterbi(START, MOVES, B)[1].tolist() == PATHS[JOINT.argmax()].tolist()


def test_one_frame_has_no_moves():
    expected = textbook.expectations(START, MOVES, B[:1])
    assert expected.xi.shape == (0, 2, 2)
    assert textbook.maximize(expected, [1], 2)[2].tolist() == [[0, 1], [0, 1]]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"likelihoods must have shape \(frames, 2\)"):
        textbook.forward(START, MOVES, B.T)
    with pytest.raises(ValueError, match="method"):
        textbook.forward(START, MOVES, B, "scaling")
    with pytest.raises(ValueError, match="-1 is not a symbol"):
        textbook.maximize(textbook.expectations(START, MOVES, B), [0, 1, -1, 0], 2)
