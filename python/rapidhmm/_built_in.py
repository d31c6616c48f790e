"""What the estimators of `hmm` have in common: one built-in family, with its parameters in attributes."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from . import _chain, _native, _random
from ._base import _LIKELIHOOD_HOOKS, BaseHMM
from ._data import Fields, Table
from ._estimator import Address, Draft, Estimator, chain_addresses
from ._inference import names_of
from ._native import Data, Model, Options
from ._settings import not_fitted
from ._typing import AnyArray, Emissions, FloatArray, IntArray, Key, Observations, Seed


class BuiltInHMM(BaseHMM):
    """Runs wholly in the engine, unless the user overrides a hook. The hooks here are for that case.

    A subclass names its family and attributes, and supplies `_emission` and `_emissions`.
    """

    #: What the user calls each of the family's parameters. The last axis of the first is `n_features`.
    _attributes: ClassVar[dict[str, str]]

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

    def sample(
        self,
        n_samples: int = 1,
        random_state: Seed = None,
        currstate: int | None = None,
        *,
        future: Observations = None,
    ) -> tuple[AnyArray, IntArray]:
        """A simulated sequence (rows × columns) and its states.

        `currstate` is the first state, and `future` holds the covariates of each row, if the model has any.
        """
        sampler = BaseHMM if self._overrides({"_generate_sample_from_state"}) else Estimator
        return sampler.sample(self, n_samples, random_state, currstate, future=future)

    def _emission(self, width: int, values: dict[str, Any]) -> Emissions:
        """The emission of `width` columns or symbols, holding these values."""
        raise NotImplementedError

    def _set_priors(self, model: Model) -> None:
        """Tells the model of the family's priors and floors."""

    def _moments(self, X: AnyArray, posteriors: FloatArray) -> dict[str, FloatArray]:
        """The sums that hmmlearn keeps in `stats` for this family, over one sequence."""
        raise NotImplementedError

    def _stand_ins(self, stats: dict[str, Any]) -> tuple[FloatArray, FloatArray]:
        """A few rows, and their weight in each state, that have the moments in `stats`."""
        raise ValueError(f"the M-step of {type(self).__name__} cannot take changed stats; override _do_mstep")

    # What `Estimator` asks for

    def _bind(self, X: Observations, lengths: Any, groups: Key) -> tuple[Model, Data]:
        attributes = self.__dict__
        if self._foreign_hooks or "_compute_log_likelihood" in attributes:
            if self._overrides(_LIKELIHOOD_HOOKS):
                return super()._bind(X, lengths, groups)
            self._check()
        if groups is None and self.transition_covariates is None and "symbols_" not in attributes:
            data = Data.plain(X, lengths)
            if data is not None:
                return self._model(), data
        return Estimator._bind(self, X, lengths, groups)

    def _named_model(self) -> Model:
        if self._overrides(_LIKELIHOOD_HOOKS):
            BaseHMM._emissions(self)
        return super()._named_model()

    def _draft(self, table: Table) -> Draft:
        fields, state_names = self._draft_fields(table), self._draft_state_names(table)
        data = table.data(fields, state_names)
        return Draft(self._draft_whole(fields[0], data), data, fields[0], table, state_names)

    def _layout(self) -> Fields:
        return self._fields()[0]

    def _draft_whole(self, field: Fields, data: Data) -> Model:
        values = {name: self._start_value(attribute) for name, attribute in self._stores().items()}
        model = self._draft_model(self._emission(self._draft_width(field, data, values), values))
        self._configure_emissions(model)
        return model

    def _draft_width(self, field: Fields, data: Data, values: dict[str, Any]) -> int:
        width, given = len(field.observed or ()), next(iter(values.values()))
        if given is not None and (own := _native.last_axis(given, self.n_components)) != width:
            attribute = next(iter(self._attributes.values()))
            raise ValueError(f"{attribute} describes {own} column(s), but the data have {width}")
        return width

    def _stores(self) -> dict[str, str]:
        """The attribute that holds each parameter in the engine's own shape."""
        return self._attributes

    def _addresses(self) -> dict[str, Address]:
        return {attribute[:-1]: (0, name) for name, attribute in self._attributes.items()}

    def _configure_emissions(self, model: Model) -> None:
        if self.fixed is not None:
            self._check_fixed(model, self._addresses())
            self._hold_fixed(model, self._addresses())
        for name, attribute in self._stores().items():
            if self._letters[attribute] not in self.params:
                model.hold(0, name)
        self._set_priors(model)

    def _emission_attributes(self, model: Model, layout: Fields, named: bool) -> dict[str, Any]:
        return self._parameter_attributes(model) | self._column_attributes(layout, named)

    def _emission_arrays(self, arrays: dict[tuple[int | None, str], FloatArray]) -> dict[str, Any]:
        return {attribute[:-1]: arrays[0, name] for name, attribute in self._attributes.items()}

    def _parameter_attributes(self, model: Model) -> dict[str, Any]:
        values = {attribute: model.values(0, name) for name, attribute in self._stores().items()}
        return values | {"_n_features": None}

    def _emission_alone(self) -> Model:
        """The emission at its present parameters, in a model whose chain does not matter."""
        transmat = getattr(self, "transmat_", None)
        moves = transmat if _chain.is_sparse(transmat) else None
        try:
            return Model(
                self.n_components, "free", None, moves, None, None, self._emissions(), self.n_jobs, True
            )
        except AttributeError as error:
            raise not_fitted(error) from None

    # The hooks

    def _init(self, X: AnyArray, lengths: Any = None) -> None:
        self._check_and_set_n_features(X)
        data = Data((X,), lengths)
        model = self._draft_whole(Fields(names_of(range(data.width))), data)
        _native.fit(model, data, Options(n_iter=0, seed=self._seed()))
        self._assign(self._chain_attributes(model) | self._parameter_attributes(model))

    def _check(self) -> None:
        super()._check()
        self._model()

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        model = self._model()
        addresses, counts = (
            chain_addresses(model) | self._addresses(),
            dict.fromkeys(self._letters.values(), 0),
        )
        self._hold_fixed(model, addresses)
        for attribute, letter in self._letters.items():
            if address := addresses.get(attribute.strip("_")):
                before = model.free_parameters()
                model.hold(*address)
                counts[letter] += before - model.free_parameters()
        return counts

    def _compute_log_likelihood(self, X: Observations) -> FloatArray:
        data = Data.plain(X, None) or Table(X).data(self._fields())
        return _native.log_densities(self._emission_alone(), data)

    def _generate_sample_from_state(self, state: int, random_state: Any = None) -> AnyArray:
        model = self._emission_alone()
        row: AnyArray = _native.sample(model, 1, _random.seed(random_state), state, None)[0][0]
        return row.astype(np.int64) if model.observed_columns()[0][1] else row

    def _initialize_sufficient_statistics(self) -> dict[str, Any]:
        width = self._emissions()[0][2]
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
        model = self._emission_alone()
        self._configure_emissions(model)
        frames = [np.concatenate(part) for part in zip(*stats["_frames"], strict=True)]
        # Raw moments lose digits far from zero and know nothing of missing values, so the frames themselves
        # are used unless the subclass has changed the moments.
        untouched = all(
            np.array_equal(stats[key], sums, equal_nan=True) for key, sums in stats["_moments"].items()
        )
        rows, weights = frames if frames and untouched else self._stand_ins(stats)
        _native.maximize_emission(model, rows, weights, frames[0] if frames else ())
        self._assign(self._parameter_attributes(model))
