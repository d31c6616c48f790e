"""The forward recursion as a differentiable JAX function. It needs `pip install rapidhmm[jax]`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import _padded

__all__ = ["log_likelihood"]


def log_likelihood(log_start: Any, log_transmat: Any, log_likelihoods: Any, lengths: Any = None) -> jax.Array:
    """The log-weight of all paths through each sequence of a padded batch: an HMM's log-likelihood, or a
    CRF's log partition function. It works under `jit` and `vmap`, and can be differentiated once in reverse
    mode, in its first three arguments.

    The arithmetic is in double precision on the CPU. The result has the type of `log_likelihoods`.

    Args:
        log_start: The log-weight of each first state.
        log_transmat: States × states log-weights of the moves. No weights need to be normalised.
        log_likelihoods: Sequences × rows × states. The padding may hold anything.
        lengths: The rows in each sequence; by default, all.
    """
    inputs = [jnp.asarray(values) for values in (log_start, log_transmat, log_likelihoods)]
    start, moves, batch = (array.astype(jnp.result_type(array, float)) for array in inputs)
    lengths = jnp.asarray(list(batch.shape[1:2]) * len(batch) if lengths is None else lengths)
    _padded.check_shapes(start, moves, batch, lengths)
    result: jax.Array = _log_likelihood(start, moves, batch, lengths)
    return result


def _on_host(function: Callable[..., Any], results: Any, *arguments: jax.Array) -> Any:
    """Calls a NumPy function, whose results have the shapes and types of `results`."""

    def call(*arrays: Any) -> Any:
        # NumPy has no `bfloat16` of its own.
        widened = (np.asarray(a, np.float32 if a.dtype == jnp.bfloat16 else None) for a in arrays)
        return jax.tree.map(
            lambda found, like: found.astype(like.dtype, copy=False), function(*widened), results
        )

    return jax.pure_callback(call, results, *arguments, vmap_method="sequential")


@jax.custom_vjp
def _log_likelihood(start: jax.Array, moves: jax.Array, batch: jax.Array, lengths: jax.Array) -> Any:
    result = jax.ShapeDtypeStruct(batch.shape[:1], batch.dtype)  # type: ignore[no-untyped-call, unused-ignore]
    return _on_host(_padded.values, result, start, moves, batch, lengths)


def _forward(*inputs: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    found = _log_likelihood(*inputs)
    return found, (*inputs, found)


def _backward(saved: tuple[jax.Array, ...], factors: jax.Array) -> tuple[jax.Array | None, ...]:
    results = tuple(jax.ShapeDtypeStruct(array.shape, array.dtype) for array in saved[:3])  # type: ignore[no-untyped-call, unused-ignore]
    return (*_on_host(_padded.gradients, results, *saved, factors), None)


_log_likelihood.defvjp(_forward, _backward)
