"""`rapidhmm.jax` and `rapidhmm.torch`, against each library's own gradients of the plain recursion."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oracle as o

rng = np.random.default_rng(0)
LENGTHS, FACTORS = np.array([7, 1, 4]), np.array([1.0, -2.0, 0.5])
INPUTS = rng.normal(size=3), rng.normal(size=(3, 3)), rng.normal(size=(3, 7, 3))
PADDED = (*INPUTS[:2], np.where((np.arange(7) < LENGTHS[:, None])[..., None], INPUTS[2], np.nan))


def plain_loss(logsumexp, start, moves, batch):
    total = 0
    for rows, length, factor in zip(batch, LENGTHS, FACTORS, strict=True):
        alpha = start + rows[0]
        for row in rows[1:length]:
            alpha = logsumexp(alpha[:, None] + moves, 0) + row
        total = total + factor * logsumexp(alpha, 0)
    return total


def with_library(name):
    return pytest.importorskip(name), importlib.import_module(f"rapidhmm.{name}").log_likelihood


def test_jax_gradients_are_those_of_the_plain_recursion():
    jax, log_likelihood = with_library("jax")
    expected = jax.value_and_grad(lambda *inputs: plain_loss(jax.nn.logsumexp, *inputs), (0, 1, 2))(*INPUTS)
    ours = jax.value_and_grad(lambda *inputs: log_likelihood(*inputs) @ FACTORS, (0, 1, 2))
    for found in ours(*PADDED, LENGTHS), jax.jit(ours)(*PADDED, LENGTHS):
        jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), found, expected)


def test_jax_maps_over_models_and_takes_whole_rows_by_default():
    jax, log_likelihood = with_library("jax")
    start, moves, batch = INPUTS
    found = jax.vmap(log_likelihood, (0, None, None))(np.stack([start, start + 1]), moves, batch)
    assert_allclose(found - log_likelihood(start, moves, batch, [7, 7, 7]), [[0] * 3, [1] * 3], atol=1e-5)
    with o.refused(r"log_transmat must have shape \(3, 3\)"):
        log_likelihood(start, moves[:2], batch)


def test_an_impossible_sequence_adds_nothing_to_the_gradients():
    jax, log_likelihood = with_library("jax")
    start, moves, batch = INPUTS[0], INPUTS[1], INPUTS[2].copy()
    batch[2, 3] = -np.inf
    gradient = jax.grad(lambda moves, batch: log_likelihood(start, moves, batch).sum())
    assert log_likelihood(start, moves, batch)[2] == -np.inf
    assert_allclose(gradient(moves, batch), gradient(moves, batch[:2]), atol=1e-6)


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-12), ("float32", 1e-5), ("bfloat16", 0.1)])
def test_torch_gradients_are_those_of_the_plain_recursion(dtype, tolerance):
    torch, log_likelihood = with_library("torch")
    plain = [torch.tensor(array, requires_grad=True) for array in INPUTS]
    ours = [torch.tensor(array, dtype=getattr(torch, dtype), requires_grad=True) for array in PADDED]
    expected, found = plain_loss(torch.logsumexp, *plain), log_likelihood(*ours, LENGTHS)
    assert found.dtype == ours[2].dtype
    total = found.double() @ torch.tensor(FACTORS)
    (expected + total).backward()
    assert_allclose(total.item(), expected.item(), atol=tolerance)
    for a, b in zip(ours, plain, strict=True):
        assert_allclose(a.grad.double(), b.grad, atol=tolerance)
    with o.refused("lengths must be from 1 to 7, but entry 1 is 8"):
        log_likelihood(*ours, [7, 8, 1])
    assert_allclose(*(log_likelihood(*plain, *lengths).detach() for lengths in ([], [[7, 7, 7]])))
