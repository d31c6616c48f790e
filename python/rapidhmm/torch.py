"""The forward recursion as a differentiable PyTorch function. It needs `pip install rapidhmm[torch]`."""

from __future__ import annotations

from typing import Any

import torch

from . import _padded
from ._typing import AnyArray

__all__ = ["log_likelihood"]


def log_likelihood(
    log_start: Any, log_transmat: Any, log_likelihoods: Any, lengths: Any = None
) -> torch.Tensor:
    """The log-weight of all paths through each sequence of a padded batch: an HMM's log-likelihood, or a
    CRF's log partition function. It can be differentiated once, in its first three arguments.

    The arithmetic is in double precision on the CPU. The result has the type and device of `log_likelihoods`.

    Args:
        log_start: The log-weight of each first state.
        log_transmat: States × states log-weights of the moves. No weights need to be normalised.
        log_likelihoods: Sequences × rows × states. The padding may hold anything.
        lengths: The rows in each sequence; by default, all.
    """
    inputs = [torch.as_tensor(values) for values in (log_start, log_transmat, log_likelihoods)]
    inputs = [
        tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype()) for tensor in inputs
    ]
    shape = inputs[2].shape
    lengths = torch.tensor(list(shape[1:2]) * len(inputs[2])) if lengths is None else torch.as_tensor(lengths)
    _padded.check_shapes(inputs[0], inputs[1], inputs[2], lengths)
    result: torch.Tensor = _LogLikelihood.apply(*inputs, lengths)
    return result


def _array(tensor: torch.Tensor) -> AnyArray:
    """The values in NumPy, which has no `bfloat16`."""
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    array: AnyArray = (tensor.float() if is_narrow else tensor).numpy(force=True)
    return array


class _LogLikelihood(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(context: Any, *inputs: torch.Tensor) -> torch.Tensor:
        context.found = _padded.values(*map(_array, inputs))
        context.save_for_backward(*inputs)
        return torch.tensor(context.found, dtype=inputs[2].dtype, device=inputs[2].device)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator, unused-ignore]
    def backward(context: Any, factors: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs = context.saved_tensors
        log_start, log_transmat, batch, lengths = map(_array, inputs)
        gradients = _padded.gradients(log_start, log_transmat, batch, lengths, context.found, _array(factors))
        return (
            *(
                torch.from_numpy(gradient).to(like)
                for gradient, like in zip(gradients, inputs[:3], strict=True)
            ),
            None,
        )
