"""The argument `durations` of `HMM`: a family for the lengths of stays, to and from a native model."""

from __future__ import annotations

from typing import Any

from . import _priors
from ._native import Model
from .families import _BY_NAME, Categorical, Family, NegativeBinomial, Poisson

PREFIX = "durations."
#: The parameters of each family that durations may have.
_PARAMETERS: dict[type, tuple[str, ...]] = {
    Poisson: ("rate",),
    NegativeBinomial: ("mean", "shape"),
    Categorical: ("probabilities",),
}


def values_of(family: Family | None) -> dict[str, Any]:
    """The value of each parameter, or None where it has none."""
    if family is not None and type(family) not in _PARAMETERS:
        raise TypeError(f"durations must be Poisson(), NegativeBinomial() or Categorical(n), not {family!r}")
    return {name: getattr(family, name) for name in _PARAMETERS.get(type(family), ())}


def add(model: Model, family: Family, draft: bool) -> None:
    """Gives a model stays of this family. Only a `draft` may leave its parameters as None."""
    values, plain = values_of(family), type(family)().get_params()
    family._check_attributes()
    for name, value in family.get_params().items():
        is_usual = value is None if plain[name] is None else value == plain[name]
        if name not in (*values, "n_symbols", "prior") and not is_usual:
            raise ValueError(f"the family of durations takes no {name}")
    options: dict[str, Any] = {"family": family._name}
    if isinstance(family, Categorical):
        if family.n_symbols is None and family.probabilities is None:
            raise ValueError("durations=Categorical(n) needs n, the most rows that a stay may last")
        options["longest"] = family._options(model.states)["symbols"]
    model.set_durations(options, {PREFIX + name: value for name, value in values.items()}, draft)
    if isinstance(family, Categorical):
        _priors.dirichlet(model, PREFIX + "probabilities", family.prior, "prior")


def empty(model: Model) -> Family | None:
    """The family of a model's durations, without values."""
    if model.transition_kind != "semi-markov":
        return None
    options = model.transition_options
    return Categorical(options["longest"]) if "longest" in options else _BY_NAME[options["family"]]()


def of(model: Model, given: Family | None) -> Family | None:
    """A model's durations with their values, and with the settings of the family that was `given`."""
    if (family := empty(model)) is None:
        return None
    settings = {} if given is None else given._settings()
    return family.set_params(**settings, **{name: model.values(PREFIX + name) for name in values_of(family)})
