"""The argument `transitions` of `HMM`: a kind of chain, to and from a native model."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from . import _chain, _rates, _renumbering
from ._native import Model
from .chains import Kronecker, Rates, StayOrJump

Structured: TypeAlias = Rates | StayOrJump | Kronecker


def described(estimator: Any, chain: Structured, coefficients: Any, is_draft: bool) -> dict[str, Any]:
    """The kind's name and options, and the values of its parameters, as the native model takes them."""
    if isinstance(estimator.transitions, Rates):
        return _rates.described(estimator, chain, coefficients, is_draft)
    if isinstance(chain, StayOrJump):
        if np.size(chain.jump) != 1:
            raise ValueError("in a model, jump must be one number; rapidhmm.inference takes one for each row")
        target = 1 / estimator.n_components if chain.target is None else chain.target
        return {"kind": "stay-or-jump", "options": {}, "values": {"jump": chain.jump, "target": target}}
    if not isinstance(chain, Kronecker):
        raise TypeError(
            f"transitions must be a kind of chain, such as Rates() or StayOrJump(0.1), not {chain!r}"
        )
    factors = [one.toarray() if _chain.is_sparse(one) else np.atleast_2d(one) for one in chain.factors]
    values = {f"factor_{place}": factor for place, factor in enumerate(factors)}
    return {"kind": "kronecker", "options": {"sizes": [len(factor) for factor in factors]}, "values": values}


def held(chain: Structured) -> list[str]:
    """The parameters that a fit of this chain leaves alone: a target that is not given stays uniform."""
    return ["target"] if isinstance(chain, StayOrJump) and chain.target is None else []


def of(model: Model) -> Structured | None:
    """A model's chain, if it is of one of these kinds."""
    if model.is_continuous:
        return _rates.of(model)
    if model.transition_kind == "stay-or-jump":
        return StayOrJump(float(model.values("jump")[0]), model.values("target"))
    if model.transition_kind == "kronecker":
        return Kronecker(
            *(model.values(name) for name in model.chain_parameters() if name.startswith("factor"))
        )
    return None


def as_argument(model: Model) -> Structured | None:
    """The argument under which a fit goes on from a model's chain."""
    chain = _rates.as_argument(model) if model.is_continuous else of(model)
    if isinstance(chain, StayOrJump) and np.allclose(model.held_values("target"), 1 / model.states, atol=0):
        chain.target = None
    return chain


def renumbered(chain: Structured | None, order: list[int]) -> Structured | None:
    """The chain once old state `order[k]` is state k. The library refuses that for a Kronecker product."""
    if isinstance(chain, Rates):
        return _rates.renumbered(chain, _renumbering.by_move(chain.rates, order), order)
    if isinstance(chain, StayOrJump):
        return StayOrJump(chain.jump, _renumbering.by_state(chain.target, order))
    return chain
