"""What the estimators of `hmm` have in common: each is an adapter around an `HMM` of one family."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from . import _chain, _constraints, _emissions, _native, _notes, _random, _renumbering
from ._base import _FIT_HOOKS, BaseHMM, column_attributes
from ._emissions import Families
from ._estimator import Estimator
from ._fitting import Draft
from ._general import HMM
from ._native import Data, Model, Options
from ._settings import names_of, not_fitted
from ._table import Table
from ._typing import AnyArray, FloatArray, Keywords, Matrix, Observations
from .families import Family

#: The native name of each of the family's parameters.
Names: TypeAlias = Mapping[str, str]


class BuiltInHMM(BaseHMM):
    """Translates hmmlearn's arguments and attributes for the `HMM` that it contains.

    That runs wholly in the engine. The hooks here are for a user's subclass that overrides some of them.
    """

    _has_family: ClassVar = True
    #: The attribute that holds each of the family's parameters. The last axis of the first is `n_features`.
    _attributes: ClassVar[dict[str, str]]

    _general: HMM | None = None
    _n_features: int | None = None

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

    def _set_priors(self, model: Model, names: Names) -> None:
        """Tells the model of the family's priors."""

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        """The sums that hmmlearn keeps in `stats` for this family, over one sequence."""
        raise NotImplementedError

    def _stand_ins(self, stats: dict[str, Any]) -> tuple[FloatArray, FloatArray]:
        """A few rows, and their weight in each state, that have the moments in `stats`."""
        raise ValueError(f"the M-step of {type(self).__name__} cannot take changed stats; override _do_mstep")

    # The `HMM` inside

    def _contained(
        self, values: Mapping[str, Any], columns: list[str] | None, symbols: list[str] | None
    ) -> HMM:
        """An `HMM` of these columns, with these values of the attributes."""
        family = self._family(**{name: values[attribute] for name, attribute in self._attributes.items()})
        if symbols:
            family.set_params(symbols=symbols)
        general = HMM(
            self.n_components,
            family if columns is None else {tuple(columns): family},
            start=self.start,
            transition_mask=_chain.mask_for_fit(self, values["transmat_"]),
            transition_covariates=self.transition_covariates,
            startprob=values["startprob_"],
            transmat=values["transmat_"],
            fixed=self.fixed,
            n_jobs=self.n_jobs,
        )
        general._aliases = self._aliases()
        general._fitted = None if self._general is None else self._general._fitted
        if self._covariates():
            general._assign({"transition_coefficients_": values["transition_coefficients_"]})
        return general

    def _present(self) -> HMM:
        """An `HMM` with the present parameters."""
        general = self._contained(_chain.values_of(self) | self._values(), self._names(), self._symbols())
        general._schema = self._schema
        return general

    def _starting(self, symbols: list[str] | None) -> HMM:
        """An `HMM` with the values that a fit starts from."""
        values = {attribute: self._start_value(attribute) for attribute in self._letters}
        return self._contained(values, None, symbols)

    def _start_value(self, attribute: str) -> Any:
        if self._letters[attribute] in self.init_params and attribute.strip("_") not in _constraints.whole(
            self.fixed
        ):
            return None
        is_derived = attribute == "startprob_" and self.start == "stationary"
        return None if is_derived else getattr(self, attribute, None)

    def _training_symbols(self, table: Table) -> list[str] | None:
        first = next(iter(self._attributes.values()))
        if (given := self._start_value(first)) is not None:
            own, width = _native.last_axis(given, self.n_components), len(table.rest)
            if own != width:
                raise ValueError(f"{first} describes {own} column(s), but the data have {width}")
        return None

    def _values(self) -> dict[str, Any]:
        return {attribute: getattr(self, attribute) for attribute in self._attributes.values()}

    def _aliases(self) -> dict[str, str]:
        return {name: attribute.lstrip("_") for name, attribute in self._attributes.items()}

    def _configured(self, model: Model) -> Model:
        """The model, told of hmmlearn's priors and of what `params` leaves out."""
        self._configure_chain(model)
        names = model.emission_parameters()[0]
        for name, attribute in self._attributes.items():
            if self._letters[attribute] not in self.params:
                model.hold(names[name])
        self._set_priors(model, names)
        return model

    def _parameter_attributes(self, model: Model) -> dict[str, Any]:
        names = model.emission_parameters()[0]
        values = {attribute: model.values(names[name]) for name, attribute in self._attributes.items()}
        return values | {"_n_features": None}

    # What `Estimator` asks for

    def _build(self) -> Model:
        self._general = self._present()
        return self._configured(self._general._build())

    def _draft(self, X: Observations, lengths: Any, keywords: Keywords) -> Draft:
        self._refuse_hooks()
        return self._draft_for(
            self._table(
                X, lengths, keywords, "fit", columns=self._covariates(), rest="all", allow_remote=True
            )
        )

    def _draft_for(self, table: Table) -> Draft:
        draft = self._starting(self._training_symbols(table))._draft_for(table)
        self._configured(draft.model)
        return draft

    def _resume(self, table: Table) -> Draft:
        self._refuse_hooks()
        draft = self._present()._resume(table)
        self._configured(draft.model)
        return draft

    def _refuse_hooks(self) -> None:
        if self._overrides(_FIT_HOOKS):
            raise NotImplementedError("partial_fit cannot run the hooks of a subclass")

    def _adopt(self, model: Model, families: Families, typical: Matrix = None) -> None:
        ((columns, family),) = families.items()
        is_named = isinstance(columns[0] if isinstance(columns, tuple) else columns, str)
        names = column_attributes(names_of(columns) if is_named else None, family._symbols())
        self._assign(_chain.attributes(model, self, typical) | self._parameter_attributes(model) | names)
        self._adopt_marks(model)

    def _adopt_marks(self, model: Model) -> None:
        self._general = self._present()
        self._general._fitted = model

    def _families(self) -> Families:
        return self._present()._families()

    def _parameter_names(self, model: Model) -> dict[str, str]:
        return self._present()._parameter_names(model)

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
        return _chain.laid_out(model, arrays, self) | own

    def _file_notes(self) -> dict[str, Any]:
        kind = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("rapidhmm.hmm."))
        return _notes.of(self, kind)

    # The hooks

    def _emission_model(self) -> Model:
        """A new model of the family at its present parameters, whose chain need not be set."""
        states, transmat = self.n_components, getattr(self, "transmat_", None)
        try:
            family = self._family(**dict(zip(self._attributes, self._values().values(), strict=True)))
        except AttributeError as error:
            raise not_fitted(error) from None
        emissions = _emissions.described(
            _emissions.for_positions(family, states), states, False, self._aliases()
        )
        moves = transmat if _chain.is_sparse(transmat) else None
        return Model(states, "free", None, moves, None, None, emissions, self.n_jobs, True)

    def _init(self, X: AnyArray, lengths: Any = None) -> None:
        self._check_and_set_n_features(X)
        # The symbols have been turned into numbers already.
        draft = self._starting(None)._draft_for(self._table(X, lengths, {}, "fit", rest="all"))
        model = self._configured(draft.model)
        _native.fit(model, draft.data, Options(n_iter=0, seed=self._seed()))
        self._assign(_chain.attributes(model, self) | self._parameter_attributes(model))

    def _check(self) -> None:
        super()._check()
        Estimator._current(self)

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        model, counts = self._present()._build(), dict.fromkeys(self._letters.values(), 0)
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
        super()._do_mstep(stats)
        model = self._configured(self._present()._build(for_fit=True))
        frames = [np.concatenate(part) for part in zip(*stats["_frames"], strict=True)]
        # Raw moments lose digits far from zero and know nothing of missing values, so the frames themselves
        # are used unless the subclass has changed the moments.
        untouched = all(
            np.array_equal(stats[key], sums, equal_nan=True) for key, sums in stats["_moments"].items()
        )
        rows, weights = frames if frames and untouched else self._stand_ins(stats)
        _native.maximize_emission(model, rows, weights, frames[0] if frames else ())
        self._assign(self._parameter_attributes(model))
