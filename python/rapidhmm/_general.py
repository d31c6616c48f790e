"""The general model: a family for each column or group of columns."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NoReturn

import numpy as np

from . import (
    _chain,
    _constraints,
    _durations,
    _emissions,
    _fitting,
    _native,
    _notes,
    _priors,
    _random_effects,
    _renumbering,
    _structured,
)
from ._emissions import Columns, Families, full_name
from ._estimator import Estimator
from ._fitting import Draft
from ._lazy import lazy
from ._native import Model, Schema
from ._rates import Continuous
from ._settings import names_of, written
from ._structured import Structured
from ._table import Table, Wanted, columns_of
from ._typing import Covariates, Emissions, Fixed, FloatArray, Keywords, Matrix, Observations, Seed
from .chains import Rates
from .families import Family, Observed


def _kept_by_the_families(name: str) -> property:
    """One of hmmlearn's attributes, which would have no effect if it could be assigned."""
    advice = "each column's parameters are attributes of its family, as in emissions_[column].mean"

    def read(estimator: object) -> NoReturn:
        raise AttributeError(f"HMM has no {name}; {advice}")

    def write(estimator: object, value: object) -> NoReturn:
        raise ValueError(f"setting {name} would have no effect, because {advice}")

    return property(read, write)


class HMM(Continuous):
    """A hidden Markov model in which, given the state, each column or group of columns has its own family.

    The fit is kept in `startprob_`, `transmat_` and `emissions_[column]`. Values that are passed here or to a
    family, or that you assign to those attributes, are where a fit starts; those of an earlier fit are not.

    Args:
        n_components: The number of states.
        emissions: A family for each column or tuple of columns, or one family for all columns. By default,
            numbers are Gaussian and text is categorical.
        emission_of: The emission of each state, if several have the same one. A family then has an entry
            for each emission.
        end: The states that every sequence must end in, or "free" to estimate `endprob_`, the probability
            that a sequence stops after a row in each state.
        transitions: A kind of chain, such as `Rates()` for continuous time or `StayOrJump(0.1)`. The fitted
            one is `transitions_`.
        durations: The family that a stay's rows after its first follow: `Poisson()`, `NegativeBinomial()` or
            `Categorical(n)`. `transmat` then has a zero diagonal. The fitted family is `durations_`.
        start_covariates: The columns of a sequence's first row that its first state depends on, or a formula.
        startprob, transmat, endprob: The values of the start, the transitions and the end.
        fixed: The parameters that keep their values, such as "transmat" or "step.mean"; or a dict of single
            values to hold, such as `{"step.mean": [None, 0.0]}`, in which None is free.
        shared: The parameters that have one value for all states.
        order_by: The parameter by which a fit sorts the states.
        warm_start: Whether a fit starts from the one before.

    The other arguments are those of `rapidhmm.base.BaseHMM`.
    """

    _watched: ClassVar = (*Estimator._watched, "emissions_", "endprob_", "transitions_", "durations_")
    _takes_random_terms: ClassVar = True
    _arguments_shown: ClassVar = ("startprob_", "transmat_", "endprob_", "transitions_")

    emissions: Mapping[Any, Family] | Family | None
    startprob: Any
    transmat: Matrix
    warm_start: bool
    emission_of: Sequence[int] | None = None
    end: str | Sequence[int] | None = None
    transitions: Structured | None = None
    durations: Family | None = None
    endprob: Any = None
    shared: Sequence[str] | None = None
    order_by: str | None = None

    endprob_ = _chain.Attribute(_chain.why_no_endprob)
    transitions_ = _chain.Attribute(_chain.why_no_transitions)
    means_ = _kept_by_the_families("means_")
    covars_ = _kept_by_the_families("covars_")
    weights_ = _kept_by_the_families("weights_")
    emissionprob_ = _kept_by_the_families("emissionprob_")
    lambdas_ = _kept_by_the_families("lambdas_")

    #: The values in the attributes that did not come from the user.
    _results: Sequence[object] = ()

    def __init__(
        self,
        n_components: int = 2,
        emissions: Mapping[Any, Family] | Family | None = None,
        *,
        emission_of: Sequence[int] | None = None,
        start: str = "free",
        end: str | Sequence[int] | None = None,
        transitions: Structured | None = None,
        durations: Family | None = None,
        transition_mask: Matrix = None,
        transition_covariates: Covariates = None,
        start_covariates: Covariates = None,
        startprob: Any = None,
        transmat: Matrix = None,
        endprob: Any = None,
        fixed: Fixed = None,
        shared: Sequence[str] | None = None,
        order_by: str | None = None,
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

    @lazy
    def emissions_(self) -> dict[Any, Any]:
        """The family of each column or tuple of columns, holding the values of its parameters."""
        if self.emissions is None:
            raise AttributeError("emissions_ is not set", name="emissions_")
        if isinstance(self.emissions, Family):
            families = _emissions.for_positions(self.emissions, self._entries())
        else:
            families = _emissions.checked(self.emissions)
        self._results = [*self._results, *_emissions.values_of(families)]
        return {columns: copy.copy(family) for columns, family in families.items()}

    @lazy
    def durations_(self) -> Any:
        """The family of the stays' lengths, holding the values of its parameters."""
        if self.durations is None:
            raise AttributeError("durations_ is not set, because the model has no durations")
        self._results = [*self._results, *_durations.values_of(self.durations).values()]
        return copy.copy(self.durations)

    def stay_probabilities(self, longest: int) -> FloatArray:
        """The probability that a stay lasts 1, 2, ..., `longest` rows: states × `longest`."""
        return self._chain_model().stay_probabilities(_native.count(longest, "longest"))

    @property
    def random_effects_(self) -> dict[str, dict[str, _random_effects.RandomEffects]]:
        """Each term `random(id)` by its parameter and its factor, as in `random_effects_["y.mean"]["id"]`."""
        model = self._current()
        return _random_effects.of(model, self._full_schema(), self._usual_names(model))

    # The present parameters

    def _build(self, for_fit: bool = False) -> Model:
        self._check_arguments()
        for family in self.emissions_.values():
            family._check_attributes()
        families = {
            columns: family._resolved(self._schema)._with_usual_values()
            for columns, family in self.emissions_.items()
        }
        model = self._chain_model(self._described(families), self._tied())
        if self.end is not None:
            model.set_end(self.end, getattr(self, "endprob_", None), False)
        return self._configured(model, families, for_fit)

    def _chain_model(self, emissions: Emissions | None = None, tied: _chain.Tied = None) -> Model:
        model = super()._chain_model(emissions, tied)
        if self.durations is not None:
            _durations.add(model, self.durations_, False)
        return model

    def _described(self, families: Families) -> Emissions:
        return _emissions.described(families, self._entries(), self._is_named(families))

    def _configured(self, model: Model, families: Families, for_fit: bool) -> Model:
        """The model, told of the last fit's marks, the priors, the floors, and what to share and hold."""
        if self._fitted is not None:
            model.take_marks(self._fitted)
        for name in () if self.transitions is None else _structured.held(self.transitions):
            model.hold(name)
        _priors.on_chain(model, self.startprob_prior, self.transmat_prior)
        for index, family in enumerate(families.values()):
            family._configure(model, index)
        if self.fixed is not None or self.shared is not None:
            names = self._native_names(model, families)
            _constraints.share(model, self.shared, names, for_fit)
            _constraints.hold(model, self.fixed, names, for_fit)
        return model

    def _full_schema(self) -> Schema:
        families = vars(self).get("emissions_", {})
        schema = super()._full_schema().replace(unknown_missing=_emissions.unknown_missing(families))
        if not schema.state_names and (names := self._usual_state_names()):
            schema = schema.replace(state_names=names)
        return schema.with_formulas(_emissions.formulas(families), [])

    def _observed_symbols(self) -> list[str]:
        families = vars(self).get("emissions_") or self.emissions
        each = families.values() if isinstance(families, Mapping) else [families]
        found = [family._symbol_of_each_state() for family in each if isinstance(family, Observed)]
        return found[0] if found and self.emission_of is None else []

    def _is_structured(self) -> bool:
        return self.transitions is not None

    def _chain_values(self) -> dict[str, Any]:
        values = super()._chain_values()
        if self._is_structured():
            coefficients = values["transition_coefficients_"]
            values["transmat_"] = _structured.described(self, self.transitions_, coefficients, False)
        return values

    def _tied(self) -> _chain.Tied:
        if self.emission_of is None:
            return None
        if np.shape(self.emission_of) != (self.n_components,):
            raise ValueError(
                f"emission_of must give an emission for each of the {self.n_components} states, "
                f"but is {self.emission_of!r}"
            )
        return [_native.count(emission, "each entry of emission_of") for emission in self.emission_of]

    def _entries(self) -> int:
        """How many distributions each family holds: one for each state, unless states share them."""
        tied = self._tied()
        return self.n_components if tied is None else max(tied, default=0) + 1

    def _families(self) -> Families:
        return {columns: copy.copy(own._resolved(self._schema)) for columns, own in self.emissions_.items()}

    def _parameter_names(self, model: Model) -> dict[str, str]:
        return self._native_names(model, self.emissions_)

    def _is_named(self, families: Families) -> bool:
        """Whether the families read certain columns, as opposed to one family reading all of an array."""
        if len(families) > 1 or not (self.emissions is None or isinstance(self.emissions, Family)):
            return True
        (columns,) = families
        return columns != (tuple(range(len(columns))) if isinstance(columns, tuple) else 0)

    def _native_names(self, model: Model, families: Families) -> dict[str, str]:
        """The native name of each parameter, by the names that the user may call it."""
        names = _constraints.chain_names(model)
        for columns, name, native in _emissions.native_names(families, model):
            for alias in families[columns]._aliases(name):
                # The engine takes values on a parameter's own scale under its own name.
                is_natural = name == f"{alias}_intercept"
                own = native.removesuffix("_intercept") if is_natural else native
                names |= dict.fromkeys(self._user_names(columns, alias, len(families)), own)
        return names

    def _user_names(self, columns: Columns, parameter: str, families: int) -> list[str]:
        return [full_name(columns, parameter), *([parameter] if families == 1 else [])]

    def _is_among(
        self, names: Collection[str], columns: Columns, family: Family, parameter: str, families: int
    ) -> bool:
        """Whether one of these names is something that the user may call a family's parameter."""
        aliases = family._aliases(parameter)
        return any(own in names for alias in aliases for own in self._user_names(columns, alias, families))

    def _as_attributes(self, model: Model, arrays: dict[str, FloatArray]) -> dict[str, Any]:
        families, found = self.emissions_, _chain.laid_out(model, _chain.part_of(model, arrays), self)
        for columns, name, native in _emissions.native_names(families, model):
            if native in arrays:
                values = _emissions.shaped(arrays[native], columns, families[columns], name)
                found[full_name(columns, name)] = values
        return found

    def _check_arguments(self) -> None:
        if self.start == "stationary" and self.startprob is not None:
            raise ValueError(
                'startprob would have no effect, because start="stationary" takes it from transmat'
            )
        if self.start != "free" and written(self.start_covariates):
            raise ValueError(f'start_covariates needs start="free", not {self.start!r}')
        if self.endprob is not None and not _chain.stops(self.end):
            raise ValueError('endprob would have no effect, because it is used only with end="free"')
        for name in () if self.durations is None else ("transitions", "transition_covariates"):
            if getattr(self, name) is not None:
                raise ValueError(f"durations cannot be combined with {name}")
        if self.transitions is not None:
            others = ["transmat"]
            others += (
                [] if isinstance(self.transitions, Rates) else ["transition_mask", "transition_covariates"]
            )
            clashing = [name for name in others if getattr(self, name) is not None]
            for name in clashing + ([] if _priors.is_just(self.transmat_prior, 1) else ["transmat_prior"]):
                raise ValueError(f"transitions cannot be combined with {name}")

    def _renumbered_arguments(self, order: list[int]) -> dict[str, Any]:
        model, tied = self._current(), self._tied()
        names = dict(zip(self.emissions_, model.emission_parameters(), strict=True))
        emissions: Any = self.emissions
        if isinstance(emissions, Family):
            emissions = _renumbering.family(emissions, next(iter(names.values())), model, order)
        elif emissions is not None:
            emissions = {
                columns: _renumbering.family(family, names.get(columns, {}), model, order)
                for columns, family in emissions.items()
            }
        last = model.last_states()
        return {
            "emissions": emissions,
            "emission_of": None if tied is None else [tied[state] for state in order],
            "end": self.end if last is None else sorted(map(order.index, last)),
            "startprob": _renumbering.by_state(self.startprob, order),
            "transmat": _renumbering.by_move(self.transmat, order),
            "transitions": _structured.renumbered(self.transitions, order),
            "durations": _renumbering.durations(self.durations, model, order),
            "endprob": _renumbering.by_state(self.endprob, order),
            "fixed": _renumbering.fixed(self.fixed, self._parameter_names(model), model, order),
        }

    def _file_notes(self) -> dict[str, Any]:
        settings = [family._settings() for family in self.emissions_.values()]
        notes = {"columns": list(self.emissions_), "families": settings}
        stays = {} if self.durations is None else {"durations": self.durations_._settings()}
        return _notes.of(self, HMM) | _notes.plain(notes | stays)

    # A fit

    def _wanted(self) -> tuple[list[Wanted], bool | Literal["all"]]:
        """The columns that a fit asks its table for, and whether it models the rest."""
        columns: list[Wanted]
        rest: bool | Literal["all"]
        if self.emissions is None:
            columns, rest = [], True
        elif isinstance(self.emissions, Family):
            columns, rest = self.emissions._covariates(), "all"
        else:
            columns, rest = _emissions.columns_read(_emissions.checked(self.emissions)), False
        return columns + columns_of(self._formulas()), rest

    def _draft(self, X: Observations, lengths: Any, keywords: Keywords) -> Draft:
        columns, rest = self._wanted()
        return self._draft_for(
            self._table(X, lengths, keywords, "fit", columns=columns, rest=rest, allow_remote=True)
        )

    def _draft_for(self, table: Table) -> Draft:
        self._check_arguments()
        if self.emissions is None or isinstance(self.emissions, Family):
            given = _emissions.for_table(self.emissions, table)
        else:
            given = _emissions.checked(self.emissions)
        families = {columns: self._start_family(columns, given, table) for columns in given}
        fixed, present = _constraints.whole(self.fixed), self.__dict__
        values = {
            name: self._start_value(present.get(name), getattr(self, name[:-1], None), name[:-1] in fixed)
            for name in (*_chain.ATTRIBUTES, "endprob_")
        }
        if self.transitions is not None:
            chain = self._start_value(present.get("transitions_"), self.transitions, False)
            values["transmat_"] = _structured.described(self, chain, values["transition_coefficients_"], True)
        # Coefficients that are kept belong to the levels and knots that they were fitted for.
        kept = [*values.items(), *(item for family in families.values() for item in family._values().items())]
        earlier = {id(value) for value in self._results if value is not None}
        keeps = any(
            name.strip("_").endswith(("coefficients", "shared")) and id(own) in earlier for name, own in kept
        )
        table.learn([*_emissions.formulas(families), *self._formulas()], self._schema if keeps else None)
        if unknown := _emissions.unknown_missing(families):
            table.schema = table.schema.replace(unknown_missing=unknown)
        families = {columns: family._resolved(table.schema) for columns, family in families.items()}
        model = _chain.model(self, values, self._described(families), self._tied(), True, table.schema)
        if self.durations is not None:
            _durations.add(model, self._start_durations(self.durations), True)
        if self.end is not None:
            model.set_end(self.end, values["endprob_"], True)
        model = self._configured(model, families, for_fit=True)
        schema = _fitting.schema_of(table, self.n_components)
        return Draft(model, table.data(model), table, families, schema, self._order_by(model, families))

    def _order_by(self, model: Model, families: Families) -> str | None:
        if self.order_by is None:
            return None
        return _constraints.native_name(self.order_by, self._native_names(model, families), "order_by")

    def _start_family(self, columns: Columns, given: Families, table: Table) -> Family:
        """A copy of the family that holds the values that the fit starts from, and knows its symbols."""
        family, fixed = copy.copy(given[columns]), _constraints.whole(self.fixed)
        present = vars(self).get("emissions_", {})
        # One family for all columns is filed under their positions until a fit learns their names.
        is_only = isinstance(self.emissions, Family) and len(present) == 1
        present = next(iter(present.values())) if is_only else present.get(columns)
        if type(present) is type(family):
            arguments, values, kept = family._values(), present._values(), {}
            for name, argument in arguments.items():
                is_fixed = bool(fixed) and self._is_among(fixed, columns, family, name, len(given))
                start = self._start_value(values.get(name), argument, is_fixed)
                if start is not argument:
                    kept[name] = start
            # A parameter and its intercept say the same, so one that is kept takes the place of both.
            replaced = [alias for name in kept for alias in family._aliases(name) if alias in arguments]
            for name, start in (dict.fromkeys(replaced) | kept).items():
                family._set(name, start)
            # Values that are kept belong to the symbols that they were given for.
            keeps_values = family._first_values() is not None
            if keeps_values and present._symbols() and (self.emissions is None or not family._symbols()):
                family.set_params(symbols=present._symbols())
        family._suit(table, names_of(columns))
        if isinstance(family, Observed):
            family._check_numbers(table, names_of(columns)[0], self._entries())
        return family

    def _start_durations(self, given: Family) -> Family:
        """A copy of the family that holds the values that the fit starts from."""
        arguments, present = _durations.values_of(given), vars(self).get("durations_")
        values = _durations.values_of(present) if type(present) is type(given) else {}
        fixed = _constraints.whole(self.fixed)
        starts = {
            name: self._start_value(values.get(name), argument, _durations.PREFIX + name in fixed)
            for name, argument in arguments.items()
        }
        return copy.copy(given).set_params(**starts)

    def _starts_warm(self) -> bool:
        return self.warm_start

    def _start_value(self, present: Any, argument: Any, is_fixed: bool) -> Any:
        """Where a fit starts a parameter, from what its attribute holds and what was passed for it."""
        if present is not None and (self.warm_start or id(present) not in map(id, self._results)):
            return present
        return present if argument is None and is_fixed else argument

    def _adopt(self, model: Model, families: Families, typical: Matrix = None) -> None:
        values, *parts = model.values_by_part()
        for index, (columns, family) in enumerate(families.items()):
            family._learn(model, index)
            _emissions.adopt(family, columns, model, index, parts[index])
        chain = _chain.attributes(model, values, self, typical)
        chain |= {"endprob_": values.get("endprob"), "transitions_": _structured.of(model)}
        stays = _durations.of(model, self.durations)
        self._assign(chain | {"emissions_": families, "durations_": stays, "_fitted": model})
        self._results = [
            *chain.values(),
            *_emissions.values_of(families),
            *_durations.values_of(stays).values(),
        ]
