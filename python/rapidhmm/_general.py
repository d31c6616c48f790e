"""The general model: a family for each column or group of columns."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from . import _chain, _emissions, _fitting, _fixed, _migration, _notes, _priors
from ._data import Fields, Table
from ._emissions import Columns, Families, full_name
from ._estimator import Estimator
from ._fitting import Draft
from ._native import Model
from ._settings import names_of
from ._typing import Emissions, Fixed, FloatArray, Keywords, Matrix, Observations, Seed
from .families import Bernoulli, Categorical, Family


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

    _watched: ClassVar = (*Estimator._watched, "emissions_")
    #: The attributes that show the argument of the same name until they are set or fitted.
    _arguments_shown: ClassVar = ("startprob_", "transmat_")

    emissions: Mapping[Any, Family] | Family | None
    startprob: Any
    transmat: Matrix
    warm_start: bool

    #: The native model as the last fit left it. It knows which values that fit was not free to change.
    _fitted: Model | None = None
    #: The values in the attributes that did not come from the user.
    _results: Sequence[object] = ()
    #: In the `HMM` inside an adapter, the attribute that the user knows each of the family's parameters as.
    _aliases: Mapping[str, str] = {}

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
        fixed: Fixed = None,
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
            families = _emissions.for_positions(self.emissions, self.n_components)
        else:
            families = _emissions.checked(self.emissions)
        self._results = [*self._results, *_emissions.values_of(families)]
        return {columns: copy.copy(family) for columns, family in families.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if uninformed := _migration.uninformed(state):
            self._fitted = self._build()
            for emission, name in uninformed:
                self._fitted.hold(self._fitted.emissions()[emission]["parameters"][name])

    # The present parameters

    def _build(self) -> Model:
        model = self._unmarked()
        if self._fitted is not None:
            model.take_marks(self._fitted)
        return self._configured(model, self.emissions_)

    def _unmarked(self) -> Model:
        self._check_start()
        families = {columns: family._with_usual_values() for columns, family in self.emissions_.items()}
        return self._chain_model(self._described(families))

    def _described(self, families: Families) -> Emissions:
        return _emissions.described(families, self.n_components, self._is_named(families), self._aliases)

    def _configured(self, model: Model, families: Families) -> Model:
        """The model, told of the priors, the floors and what to hold."""
        _priors.on_chain(model, self.startprob_prior, self.transmat_prior)
        for family, emission in zip(families.values(), model.emissions(), strict=True):
            family._configure(model, emission["parameters"])
        if self.fixed is not None:
            _fixed.hold(model, self.fixed, self._native_names(model, families))
        return model

    def _fields(self) -> list[Fields]:
        return _emissions.fields(self.emissions_, self._is_named(self.emissions_))

    def _is_named(self, families: Families) -> bool:
        """Whether the families read certain columns, as opposed to one family reading all of an array."""
        everything = _emissions.key(range(len(names_of(next(iter(families))))))
        return isinstance(self.emissions, Mapping) or list(families) != [everything]

    def _native_names(self, model: Model, families: Families) -> dict[str, str]:
        """The native name of each parameter, by the names that the user may call it."""
        names = _fixed.chain_names(model)
        for columns, name, native in _emissions.native_names(families, model):
            names |= dict.fromkeys(self._user_names(columns, name, len(families)), native)
        return names

    def _user_names(self, columns: Columns, parameter: str, families: int) -> list[str]:
        if parameter in self._aliases:
            return [self._aliases[parameter].strip("_")]
        return [full_name(columns, parameter), *([parameter] if families == 1 else [])]

    def _as_attributes(self, model: Model, arrays: dict[str, FloatArray]) -> dict[str, Any]:
        families, found = self.emissions_, _chain.laid_out(model, arrays, self)
        for columns, name, native in _emissions.native_names(families, model):
            if native in arrays:
                values = _emissions.shaped(arrays[native], columns, families[columns], name)
                found[full_name(columns, name)] = values
        return found

    def _check_start(self) -> None:
        if self.start == "stationary" and self.startprob is not None:
            raise ValueError(
                'startprob would have no effect, because start="stationary" takes it from transmat'
            )

    def _file_notes(self) -> dict[str, Any]:
        settings = [family._settings() for family in self.emissions_.values()]
        return _notes.of(self, HMM) | _notes.plain({"columns": list(self.emissions_), "families": settings})

    # A fit

    def _draft(self, X: Observations, lengths: Any, keywords: Keywords) -> Draft:
        return self._draft_for(self._table(X, lengths, keywords, "fit", remote=True))

    def _draft_for(self, table: Table) -> Draft:
        self._check_start()
        if self.emissions is None or isinstance(self.emissions, Family):
            given = _emissions.for_table(self.emissions, table)
        else:
            given = _emissions.checked(self.emissions)
        table.expect([n for field in _emissions.fields(given) for n in (*field.observed, *field.covariates)])  # type: ignore[misc]
        families = {columns: self._start_family(columns, given, table) for columns in given}
        fields, schema = _emissions.fields(families), _fitting.schema_of(table, self.n_components)
        data, first = table.data(fields, schema["states"]), 0
        for family, field in zip(families.values(), fields, strict=True):
            family._suit(data, first)
            first += len(field.observed or ()) + len(field.covariates)
        fixed = _fixed.wholly(self.fixed)
        values = {
            name: self._start_value(vars(self).get(name), getattr(self, name[:-1], None), name[:-1] in fixed)
            for name in _chain.ATTRIBUTES
        }
        model = _chain.starting_from(values, self, self._described(families))
        return Draft(self._configured(model, families), data, table, families, schema)

    def _resume(self, table: Table) -> Draft:
        families = {columns: copy.copy(family) for columns, family in self.emissions_.items()}
        states = self.state_names_ or _fitting.state_names(table, self.n_components)
        schema = {**(self._schema or {}), "states": states}
        model = self._configured(self._unmarked(), families)
        return Draft(model, table.data(self._fields(), states), table, families, schema)

    def _start_family(self, columns: Columns, given: Families, table: Table) -> Family:
        """A copy of the family that holds the values that the fit starts from, and knows its symbols."""
        family, fixed = copy.copy(given[columns]), _fixed.wholly(self.fixed)
        present = vars(self).get("emissions_", {})
        # One family for all columns is filed under their positions until a fit learns their names.
        is_only = isinstance(self.emissions, Family) and len(present) == 1
        present = next(iter(present.values())) if is_only else present.get(columns)
        if type(present) is type(family):
            for name, argument in family._values().items():
                is_fixed = any(own in fixed for own in self._user_names(columns, name, len(given)))
                setattr(family, name, self._start_value(getattr(present, name), argument, is_fixed))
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

    def _start_value(self, present: Any, argument: Any, is_fixed: bool) -> Any:
        """Where a fit starts a parameter, from what its attribute holds and what was passed for it."""
        is_users = not any(present is result for result in self._results)
        if present is not None and (self.warm_start or is_users):
            return present
        return present if argument is None and is_fixed else argument

    def _adopt(self, model: Model, families: Families, typical: Matrix = None) -> None:
        for columns, name, native in _emissions.native_names(families, model):
            family = families[columns]
            setattr(family, name, _emissions.shaped(model.values(native), columns, family, name))
        chain = _chain.attributes(model, self, typical)
        self._assign(chain | {"emissions_": families, "_fitted": model})
        self._results = [*chain.values(), *_emissions.values_of(families)]
