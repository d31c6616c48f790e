"""The general model: a family for each column or group of columns."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._data import Fields, Table
from ._estimator import Address, Draft, Estimator
from ._inference import names_of
from ._native import Model
from ._typing import Emissions, FloatArray, Matrix, Seed
from .families import Bernoulli, Categorical, Family, Gaussian, GaussianMixture

#: One column by name or position, or a group of them.
Columns: TypeAlias = str | int | tuple[str | int, ...]


class _Given:
    """An attribute that, until it is set or fitted, shows the argument of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: HMM | None, owner: type) -> Any:
        value = self if model is None else getattr(model, self._name[:-1])
        if value is None:
            raise AttributeError(f"{self._name} is not set", name=self._name)
        return value


class HMM(Estimator):
    """A hidden Markov model in which, given the state, each column or group of columns has its own family.

    The fit is kept in `startprob_`, `transmat_` and `emissions_[column]`. Values that are passed here or to a
    family, or that you assign to those attributes, are where a fit starts; those of an earlier fit are not.

    Args:
        n_components: The number of states.
        emissions: A family for each column or tuple of columns, or one family for all columns. By default,
            numbers are Gaussian and text is categorical.
        startprob, transmat: The values of the start and the transitions.
        fixed: The parameters that keep their values, such as "transmat" or "step.mean".
        warm_start: Whether a fit starts from the one before.

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    startprob_: Any = _Given()
    transmat_: Any = _Given()

    emissions: Mapping[Any, Family] | Family | None
    startprob: Any
    transmat: Matrix
    warm_start: bool
    #: The values in the attributes that did not come from the user.
    _results: Sequence[object] = ()
    #: The emissions' parameters that the training data could not inform, and that count as not estimated.
    _uninformed: Sequence[Address] = ()

    def __init__(
        self,
        n_components: int = 2,
        emissions: Mapping[Any, Family] | Family | None = None,
        *,
        start: str = "free",
        transition_mask: Matrix = None,
        transition_covariates: Sequence[str | int] | None = None,
        startprob: Any = None,
        transmat: Matrix = None,
        fixed: Sequence[str] | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        warm_start: bool = False,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        n_init: int | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._take_arguments(locals())

    @cached_property
    def emissions_(self) -> dict[Any, Any]:
        """The family of each column or tuple of columns, holding the values of its parameters."""
        if self.emissions is None:
            raise AttributeError("emissions_ is not set", name="emissions_")
        if isinstance(self.emissions, Family):
            families = {column_key(range(self._width_of(self.emissions))): self.emissions}
        else:
            families = _checked(self.emissions)
        self._results = [*self._results, *_values_of(families)]
        return {columns: copy.copy(family) for columns, family in families.items()}

    # What `Estimator` asks for

    def _emissions(self) -> Emissions:
        return self._describe(self.emissions_, usual=True)

    def _fields(self) -> list[Fields]:
        fields = _fields_of(self.emissions_)
        only = fields[0].observed or ()
        if not isinstance(self.emissions, Mapping) and list(self.emissions_) == [
            column_key(range(len(only)))
        ]:
            return [fields[0]._replace(observed=None)]
        return fields

    def _draft(self, table: Table) -> Draft:
        families = self._draft_families(table)
        table.expect(
            [name for field in _fields_of(families) for name in (*(field.observed or ()), *field.covariates)]
        )
        families = {
            columns: self._start_family(columns, family, table) for columns, family in families.items()
        }
        fields, state_names = _fields_of(families), self._draft_state_names(table)
        data, first = table.data(fields, state_names), 0
        for family, field in zip(families.values(), fields, strict=True):
            if isinstance(family, Categorical) and family.n_symbols is None and family.probabilities is None:
                family.n_symbols = len(field.symbols) if field.symbols else data.count_symbols(first)
            first += len(field.observed or ()) + len(field.covariates)
        model = self._draft_model(self._describe(families, usual=False))
        self._configure_families(model, families)
        return Draft(model, data, families, table, state_names)

    def _layout(self) -> dict[Columns, Family]:
        return {columns: copy.copy(family) for columns, family in self.emissions_.items()}

    def _start_value(self, attribute: str) -> Any:
        name = attribute[:-1]
        return self._choose(vars(self).get(attribute), getattr(self, name, None), self._is_fixed(attribute))

    def _configure_emissions(self, model: Model) -> None:
        self._configure_families(model, self.emissions_)
        for address in self._uninformed:
            model.hold(*address)

    def _emission_attributes(
        self, model: Model, layout: dict[Columns, Family], named: bool
    ) -> dict[str, Any]:
        """`layout` holds the families, which take on the model's values."""
        uninformed = []
        for index, ((columns, family), emission) in enumerate(
            zip(layout.items(), model.emissions(), strict=True)
        ):
            for name in emission["parameters"]:
                setattr(family, name, shaped(model.values(index, name), columns, family, name))
                if model.is_held(index, name) and not self._holds(columns, name):
                    uninformed.append((index, name))
        return {"emissions_": layout, "_uninformed": uninformed}

    def _emission_arrays(self, arrays: dict[tuple[int | None, str], FloatArray]) -> dict[str, Any]:
        families = list(self.emissions_.items())
        return {
            label(families[owner][0], name): shaped(values, *families[owner], name)
            for (owner, name), values in arrays.items()
            if owner is not None
        }

    def _assign(self, attributes: dict[str, Any]) -> None:
        super()._assign(attributes)
        self._results = [*attributes.values(), *_values_of(self.emissions_)]

    def _draft_families(self, table: Table) -> dict[Columns, Family]:
        if self.emissions is not None and not isinstance(self.emissions, Family):
            return _checked(self.emissions)
        names = table.spare([] if self.emissions is None else self.emissions._covariates())
        if isinstance(self.emissions, Categorical):
            alone = names
        else:
            reads_text = isinstance(self.emissions, Bernoulli | None)
            alone = [name for name in names if reads_text and table.holds_text(name)]
        apart = set(alone)
        together = [name for name in names if name not in apart]
        groups = [(together, self.emissions or Gaussian())] if together else []
        groups += [([name], self.emissions or Categorical()) for name in alone]
        return {
            column_key(group if table.named else list(map(int, group))): family for group, family in groups
        }

    def _start_family(self, columns: Columns, given: Family, table: Table) -> Family:
        """A copy of the family that holds the values that the fit starts from, and knows its symbols."""
        family = copy.copy(given)
        present = vars(self).get("emissions_", {})
        # One family for all columns is filed under their positions until a fit learns their names.
        is_only = isinstance(self.emissions, Family) and len(present) == 1
        present = next(iter(present.values())) if is_only else present.get(columns)
        if type(present) is type(given):
            for name in family._parameters:
                is_fixed = self._holds(columns, name)
                setattr(family, name, self._choose(getattr(present, name), getattr(given, name), is_fixed))
        if isinstance(family, Categorical | Bernoulli) and family.symbols is None:
            keeps_values = getattr(family, family._parameters[0]) is not None
            known = getattr(present, "symbols", None) if keeps_values else None
            found = {symbol for name in names_of(columns) for symbol in table.symbols(name) or ()}
            family.symbols = known or sorted(found) or None
            if isinstance(family, Bernoulli) and family.symbols is not None and len(family.symbols) != 2:
                raise ValueError(
                    f"Bernoulli needs two symbols, but column {columns!r} has {len(family.symbols)}"
                )
        return family

    def _holds(self, columns: Columns, parameter: str) -> bool:
        return self._is_fixed(label(columns, parameter)) or self._is_fixed(parameter)

    def _choose(self, present: Any, argument: Any, is_fixed: bool) -> Any:
        """The start value, from what an attribute holds and what was passed for it."""
        if present is not None and (
            self.warm_start or not any(present is result for result in self._results)
        ):
            return present
        return present if argument is None and is_fixed else argument

    def _describe(self, families: Mapping[Columns, Family], usual: bool) -> Emissions:
        emissions = []
        for columns, family in families.items():
            values = {name: getattr(family, name) for name in family._parameters}
            if usual:
                values |= {
                    name: value for name, value in family._usual_values.items() if values[name] is None
                }
            labels = {name: label(columns, name) for name in values}
            width = len(columns) if isinstance(columns, tuple) else 1
            emissions.append((family._name, family._options(self.n_components), width, values, labels))
        return tuple(emissions)

    def _configure_families(self, model: Model, families: Mapping[Columns, Family]) -> None:
        addresses: dict[str, Address] = {}
        for index, (columns, family) in enumerate(families.items()):
            family._configure(model, index)
            addresses |= {label(columns, name): (index, name) for name in family._parameters}
            if len(families) == 1:
                addresses |= {name: (index, name) for name in family._parameters}
        self._check_fixed(model, addresses)
        self._hold_fixed(model, addresses)

    def _width_of(self, family: Family) -> int:
        """The number of columns that a family's values describe."""
        first = getattr(family, family._parameters[0])
        if isinstance(family, Categorical) or np.ndim(first) < (
            3 if isinstance(family, GaussianMixture) else 2
        ):
            return 1
        return _native.last_axis(first, self.n_components)


def label(columns: Columns, parameter: str) -> str:
    """The name of an emission's parameter, such as "step.mean", or "x,y.mean" for a group of columns."""
    return f"{','.join(names_of(columns))}.{parameter}"


def shaped(values: FloatArray, columns: Columns, family: Family, parameter: str) -> FloatArray:
    """A parameter as its family holds it: without the axes of columns, unless it describes a group."""
    return values if isinstance(columns, tuple) else values.squeeze(family._column_axes(parameter))


def column_key(columns: Sequence[str | int]) -> Columns:
    return columns[0] if len(columns) == 1 else tuple(columns)


def _checked(emissions: object) -> dict[Columns, Family]:
    if not isinstance(emissions, Mapping) or not emissions:
        raise TypeError(f"emissions must be a family, or a dict of them by column, not {emissions!r}")
    for columns, family in emissions.items():
        if not isinstance(family, Family):
            raise TypeError(
                f"the emission of {columns!r} must be a family such as Gaussian(), not {family!r}"
            )
    return dict(emissions)


def _fields_of(families: Mapping[Columns, Family]) -> list[Fields]:
    return [
        Fields(names_of(columns), family._covariates(), names_of(getattr(family, "symbols", None)) or None)
        for columns, family in families.items()
    ]


def _values_of(families: Mapping[Columns, Family]) -> list[object]:
    return [getattr(family, name) for family in families.values() for name in family._parameters]
