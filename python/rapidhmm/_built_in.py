"""What the estimators of `hmm` have in common: each is an adapter from hmmlearn's names to one family."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from . import _chain, _constraints, _emissions, _fitting, _hooks, _native, _notes, _random, _renumbering
from ._base import BaseHMM
from ._emissions import Families
from ._estimator import Estimator
from ._fitting import Draft
from ._native import Data, Model, Options
from ._settings import names_of, not_fitted
from ._table import Table, are_leading
from ._typing import AnyArray, Emissions, FloatArray, IntArray, Keywords, Matrix, Observations
from .families import Family


class BuiltInHMM(BaseHMM):
    """Translates hmmlearn's arguments and attributes into a chain and one family, as `HMM` has them.

    Their model runs wholly in the engine. The hooks here are for a subclass that overrides some of them.
    """

    _has_family: ClassVar = True
    #: The attribute that holds each of the family's parameters. The last axis of the first is `n_features`.
    _attributes: ClassVar[dict[str, str]]
    #: What an error calls each of them.
    _titles: ClassVar[dict[str, str]]

    _n_features: int | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._titles = {
            name: attribute.lstrip("_") for name, attribute in getattr(cls, "_attributes", {}).items()
        }

    @property
    def n_features(self) -> int:
        """The number of columns."""
        if self._n_features is not None:
            return self._n_features
        return _native.last_axis(getattr(self, next(iter(self._attributes.values()))), self.n_components)

    @n_features.setter
    def n_features(self, count: int) -> None:
        self._n_features = count

    # What each estimator supplies

    def _family(self, **values: Any) -> Family:
        """The family, with these values of its parameters."""
        raise NotImplementedError

    def _set_priors(self, model: Model) -> None:
        """Tells the model of the family's priors."""

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        """The sums that hmmlearn keeps in `stats` for this family, over one sequence."""
        raise NotImplementedError

    def _stand_ins(self, stats: dict[str, Any]) -> tuple[FloatArray, FloatArray]:
        """A few rows, and their weight in each state, that have the moments in `stats`."""
        raise ValueError(f"the M-step of {type(self).__name__} cannot take changed stats; override _do_mstep")

    # The family and its model

    def _present_family(self) -> Family:
        """The family, with the present values and symbols."""
        family = self._family(**{name: getattr(self, own) for name, own in self._attributes.items()})
        return family.set_params(symbols=symbols) if (symbols := self._symbols()) else family

    def _described(self, family: Family, columns: list[str] | int | None) -> Emissions:
        """The family for these columns, or for this many, or for as many as its values describe."""
        states = self.n_components
        return (
            _emissions.description(
                family, columns or _emissions.width_of(family, states), states, self._titles
            ),
        )

    def _constrained(self, model: Model, family: Family, for_fit: bool) -> Model:
        """The model, told of the last fit's marks, the floors, and what `fixed` holds."""
        if self._fitted is not None:
            model.take_marks(self._fitted)
        family._configure(model, 0)
        if self.fixed is not None:
            _constraints.hold(model, self.fixed, self._parameter_names(model), for_fit)
        return model

    def _unconfigured(self, for_fit: bool = False) -> Model:
        """A new model of the present values, which knows nothing of hmmlearn's priors or of `params`."""
        family = self._present_family()
        return self._constrained(self._chain_model(self._described(family, self._names())), family, for_fit)

    def _start_value(self, attribute: str) -> Any:
        """The value that a fit starts from, or None if it is to be guessed."""
        is_guessed = self._letters[attribute] in self.init_params
        if is_guessed and attribute.strip("_") not in _constraints.whole(self.fixed):
            return None
        if attribute == "startprob_" and self.start == "stationary":
            return None
        is_unused = attribute.startswith("transition_") and self.transition_covariates is None
        return None if is_unused else getattr(self, attribute, None)

    def _training_symbols(self, table: Table) -> list[str] | None:
        first = next(iter(self._attributes.values()))
        if (given := self._start_value(first)) is not None:
            own, width = _native.last_axis(given, self.n_components), len(table.rest)
            if own != width:
                raise ValueError(f"{first} describes {own} column(s), but the data have {width}")
        return None

    def _configured(self, model: Model) -> Model:
        """The model, told of hmmlearn's priors and of what `params` leaves out."""
        self._configure_chain(model)
        for name, attribute in self._attributes.items():
            if self._letters[attribute] not in self.params:
                model.hold(name)
        self._set_priors(model)
        return model

    def _parameter_attributes(self, values: Mapping[str, FloatArray]) -> dict[str, Any]:
        """The attributes that hold these values of the family's parameters."""
        return {own: values[name] for name, own in self._attributes.items()} | {"_n_features": None}

    def _attributes_of(self, model: Model, typical: Matrix = None) -> dict[str, Any]:
        """The attributes that hold a model's parameters and its marks."""
        chain, own = model.values_by_part()
        attributes = _chain.attributes(model, chain, self, typical) | self._parameter_attributes(own)
        return attributes | {"_fitted": model}

    # What `Estimator` asks for

    def _build(self, for_fit: bool = False) -> Model:
        return self._configured(self._unconfigured(for_fit))

    def _draft(self, X: Observations, lengths: Any, keywords: Keywords) -> Draft:
        self._refuse_hooks()
        covariates = self._covariates()
        table = self._table(X, lengths, keywords, "fit", columns=covariates, rest="all", allow_remote=True)
        return self._draft_for(table, self._training_symbols(table))

    def _draft_for(self, table: Table, symbols: list[str] | None) -> Draft:
        values, columns = {name: self._start_value(name) for name in self._letters}, table.rest
        family = self._family(**{name: values[own] for name, own in self._attributes.items()})
        if symbols:
            family.set_params(symbols=symbols)
        family._suit(table, columns)
        needs_names = table.named or not are_leading(columns)
        emissions = self._described(family, columns if needs_names else len(columns))
        table.learn(self._formulas(), None if values["transition_coefficients_"] is None else self._schema)
        model = _chain.model(self, values, emissions, None, True, table.schema)
        self._configured(self._constrained(model, family, for_fit=True))
        families = {tuple(columns if table.named else map(int, columns)): family}
        return Draft(model, table.data(model), table, families, _fitting.schema_of(table, self.n_components))

    def _starts_warm(self) -> bool:
        return any(self._start_value(attribute) is not None for attribute in self._attributes.values())

    def _resume(self, table: Table) -> Draft:
        self._refuse_hooks()
        return super()._resume(table)

    def _refuse_hooks(self) -> None:
        if self._overrides(_hooks.FIT):
            raise NotImplementedError("partial_fit cannot run the hooks of a subclass")

    def _adopt(self, model: Model, families: Families, typical: Matrix = None) -> None:
        ((columns, family),) = families.items()
        are_named = isinstance(columns[0] if isinstance(columns, tuple) else columns, str)
        names = self._column_attributes(names_of(columns), are_named, family._symbols())
        self._assign(names | self._attributes_of(model, typical))

    def _families(self) -> Families:
        family = self._present_family()
        if hasattr(self, "feature_names_in_"):
            return {tuple(names_of(self.feature_names_in_)): family}
        if self._positions is not None:
            return {tuple(map(int, self._positions)): family}
        return _emissions.for_positions(family, self.n_components)

    def _parameter_names(self, model: Model) -> dict[str, str]:
        names = model.emission_parameters()[0]
        own = {attribute.strip("_"): names[name] for name, attribute in self._attributes.items()}
        return _constraints.chain_names(model) | own

    def _renumbered_arguments(self, order: list[int]) -> dict[str, Any]:
        for name, value in self.get_params().items():
            is_prior = name.endswith(("_prior", "_weight")) and not name.startswith(("startprob", "transmat"))
            if is_prior and np.shape(value)[:1] == (len(order),):
                raise ValueError(f"the states cannot be renumbered while {name} may have a value for each")
        model = self._current()
        return {"fixed": _renumbering.fixed(self.fixed, self._parameter_names(model), model, order)}

    def _as_attributes(self, model: Model, arrays: dict[str, FloatArray]) -> dict[str, Any]:
        names = model.emission_parameters()[0]
        own = {attribute.strip("_"): arrays[names[name]] for name, attribute in self._attributes.items()}
        return _chain.laid_out(model, _chain.part_of(model, arrays), self) | own

    def _file_notes(self) -> dict[str, Any]:
        kind = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("rapidhmm.hmm."))
        return _notes.of(self, kind)

    # The hooks

    def _emission_model(self) -> Model:
        """A new model of the family at its present parameters, whose chain need not be set."""
        states, transmat = self.n_components, getattr(self, "transmat_", None)
        try:
            family = self._family(**{name: getattr(self, own) for name, own in self._attributes.items()})
        except AttributeError as error:
            raise not_fitted(error) from None
        emissions = self._described(family, None)
        moves = transmat if _chain.is_sparse(transmat) else None
        return Model(states, "free", None, moves, None, None, emissions, self.n_jobs, True)

    def _init(self, X: AnyArray, lengths: Any = None) -> None:
        self._check_and_set_n_features(X)
        # The symbols have been turned into numbers already.
        draft = self._draft_for(self._table(X, lengths, {}, "fit", rest="all"), None)
        _native.fit(draft.model, draft.data, Options(n_iter=0, seed=self._seed()))
        self._assign(self._attributes_of(draft.model))

    def _check(self) -> None:
        super()._check()
        Estimator._current(self)

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        model, counts = self._unconfigured(), dict.fromkeys(self._letters.values(), 0)
        names = model.emission_parameters()[0]
        attributes = {name: f"{name}_" for name in model.chain_parameters()}
        attributes |= {names[name]: attribute for name, attribute in self._attributes.items()}
        for name, attribute in attributes.items():
            before = model.free_parameters()
            model.hold(name)
            counts[self._letters[attribute]] += before - model.free_parameters()
        return counts

    def _compute_log_likelihood(self, X: Observations) -> FloatArray:
        model = self._emission_model()
        if (data := Data.plain(X, None)) is None:
            table = self._table(X, None, {"order": "rows"}, "decode", **self._columns_read())
            data = table.encode(names := self._names() or table.rest, dict.fromkeys(names, self._symbols()))
        return _native.log_densities(model, data)

    def _generate_sample_from_state(self, state: int, random_state: Any = None) -> AnyArray:
        model = self._emission_model()
        row: AnyArray = _native.sample(model, 1, _random.seed(random_state), state, None)[0][0]
        return row.astype(np.int64) if model.observed_columns()[0][2] else row

    def _initialize_sufficient_statistics(self) -> dict[str, Any]:
        width = self._emission_model().emissions()[0]["width"]
        nothing = self._moments(np.zeros((0, width)), np.zeros((0, self.n_components)))
        untouched = {key: value.copy() for key, value in nothing.items()}
        return super()._initialize_sufficient_statistics() | nothing | {"_moments": untouched, "_frames": []}

    def _accumulate_sufficient_statistics(
        self,
        stats: dict[str, Any],
        X: AnyArray,
        lattice: FloatArray,
        posteriors: FloatArray,
        fwdlattice: Any,
        bwdlattice: Any,
    ) -> None:
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, fwdlattice, bwdlattice)
        stats["_frames"].append((X, posteriors))
        for key, value in self._moments(X, posteriors).items():
            stats[key] += value
            stats["_moments"][key] += value

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        before = Estimator._current(self)
        super()._do_mstep(stats)
        model = self._build(for_fit=True)
        frames = [np.concatenate(part) for part in zip(*stats["_frames"], strict=True)]
        # Raw moments lose digits far from zero and know nothing of missing values, so the frames themselves
        # are used unless the subclass has changed the moments.
        untouched = all(
            np.array_equal(stats[key], sums, equal_nan=True) for key, sums in stats["_moments"].items()
        )
        rows, weights = frames if frames and untouched else self._stand_ins(stats)
        _native.maximize_emission(model, rows, weights, frames[0] if frames else ())
        model.mark_estimates(before)
        self._assign(self._parameter_attributes(model.values_by_part()[1]) | {"_fitted": model})

    def _end_fit_by_hooks(self, rows: AnyArray, lengths: IntArray, labels: AnyArray | None) -> None:
        if not self._overrides(_hooks.LIKELIHOOD):
            model = self._build(for_fit=True)
            _native.keep_events_possible(model, Data((rows,), lengths, labels))
            self._assign(self._attributes_of(model))
