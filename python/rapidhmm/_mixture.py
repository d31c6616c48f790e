"""Mixtures of whole models: clusters of sequences."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NoReturn, Self, Unpack

import numpy as np

from . import _chain, _native, _notes
from ._analysis import Analysable
from ._fitting import Draft, Fitter, warn_if_scarce
from ._general import HMM
from ._lazy import lazy
from ._native import Data, Model, Schema
from ._results import StandardErrors
from ._settings import names_of, not_fitted, written
from ._table import Table, columns_of
from ._typing import Covariates, FloatArray, IntArray, Keywords, Observations, Seed, Written

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The settings that a mixture takes from its first model, unless it has its own.
_INHERITED = ("random_state", "n_iter", "tol", "n_init", "n_jobs")
#: What describes the fit of a model by itself, and so is untrue of a cluster's.
_OWN_FIT = ("log_likelihood_", "search_", "_online")


def _of_each_cluster(name: str) -> Any:
    """An attribute or a method that only a single model has."""
    advice = f"a Mixture has no {name}; each cluster's model has, as in models_[0].{name}"

    def read(mixture: object) -> NoReturn:
        raise AttributeError(advice)

    def write(mixture: object, value: object) -> NoReturn:
        raise ValueError(advice)

    return property(read, write)


class Mixture(Analysable):
    """Draws each whole sequence from one of several hidden Markov models, and finds those clusters.

    The fit is kept in `models_` and `cluster_weights_`. The mixture's states are those of cluster 0, then
    those of cluster 1, and so on; `cluster_of_` gives the cluster of each. Copies of one model are numbered
    from the largest cluster to the smallest, and a list of different models keeps its order.

    Args:
        model: An `HMM` that every cluster has a copy of, or a list with one for each cluster. They must
            describe the same columns, and may differ in everything else.
        n_clusters: The number of clusters: by default 2, or the length of the list.
        covariates: The columns of a sequence's first row that its cluster depends on, or a formula. They act
            through a multinomial logit, whose fit is `cluster_coefficients_`.
        cluster_weights: The probability of each cluster, which is where a fit from given models starts.
        warm_start: Whether a fit starts from the one before.

    The other arguments are those of `HMM`. Any that is None is taken from the first model.
    """

    model: HMM | Sequence[HMM]
    n_clusters: int | None
    covariates: Covariates
    cluster_weights: Any
    warm_start: bool

    #: The probability of each cluster. With covariates, it is the mean over the training sequences.
    cluster_weights_: FloatArray
    #: With covariates, clusters × `cluster_terms_`: the coefficients of the log-odds against cluster 0.
    cluster_coefficients_: FloatArray

    #: The native mixture, after the native models and the values that it was built from.
    _built: tuple[list[Model], object, Model] | None = None

    startprob_ = _of_each_cluster("startprob_")
    transmat_ = _of_each_cluster("transmat_")
    endprob_ = _of_each_cluster("endprob_")
    rates_ = _of_each_cluster("rates_")
    transitions_ = _of_each_cluster("transitions_")
    durations_ = _of_each_cluster("durations_")
    transition_coefficients_ = _of_each_cluster("transition_coefficients_")
    start_coefficients_ = _of_each_cluster("start_coefficients_")
    emissions_ = _of_each_cluster("emissions_")
    rates_at = _of_each_cluster("rates_at")
    rate_estimates = _of_each_cluster("rate_estimates")
    stay_probabilities = _of_each_cluster("stay_probabilities")
    transmat_at = _of_each_cluster("transmat_at")
    startprob_at = _of_each_cluster("startprob_at")
    get_stationary_distribution = _of_each_cluster("get_stationary_distribution")
    permute = _of_each_cluster("permute")
    align = _of_each_cluster("align")
    effects = _of_each_cluster("effects")
    plot_effects = _of_each_cluster("plot_effects")
    plot_densities = _of_each_cluster("plot_densities")
    time_to = _of_each_cluster("time_to")
    partial_fit = _of_each_cluster("partial_fit")

    def __init__(
        self,
        model: HMM | Sequence[HMM],
        n_clusters: int | None = None,
        covariates: Covariates = None,
        random_state: Seed = None,
        *,
        cluster_weights: Any = None,
        warm_start: bool = False,
        algorithm: str = "viterbi",
        n_iter: int | None = None,
        tol: float | None = None,
        n_init: int | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._take_arguments(locals())

    @lazy
    def models_(self) -> list[HMM]:
        """The model of each cluster. Before a fit, they are copies of the models that were given."""
        return [copy.deepcopy(model) for model in self._given()]

    @property
    def cluster_of_(self) -> IntArray:
        """The cluster of each of the mixture's states."""
        return np.repeat(np.arange(len(self.models_)), [model.n_components for model in self.models_])

    @property
    def cluster_terms_(self) -> list[str]:
        """The name of each term along the last axis of `cluster_coefficients_`."""
        return ["intercept", *self._terms(self.covariates, "covariates")]

    def fit(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> Self:
        """Estimates the clusters and their models. If it fails, the estimator stays as it was."""
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        models = [copy.deepcopy(model) for model in (self.models_ if is_warm else self._given())]
        for model in models:
            model.warm_start |= is_warm
        table = self._table_for(models, X, lengths, keywords)
        are_copies = isinstance(self.model, HMM) and not is_warm
        drafts = [model._draft_for(table) for model in models[: 1 if are_copies else None]]
        drafts *= len(models) // len(drafts)
        if len({draft.order_by for draft in drafts}) > 1:
            raise ValueError("the models of a Mixture must all have the same order_by")

        earlier = _merged([draft.schema for draft in drafts])
        table.learn(self._own_formulas(), earlier.with_design_of(self._full_schema()) if is_warm else earlier)
        table.schema = schema = earlier.with_design_of(table.schema)
        values = self._values() if is_warm else (self.cluster_weights, None)
        mixture = self._mixture([draft.model for draft in drafts], schema, *values)
        data, fitter = table.data(mixture), self._fitter(drafts[0].order_by)
        outcome = fitter.outcome(_native.fit(mixture, data, fitter.options()), mixture.states)
        warn_if_scarce(mixture.free_parameters(), data.rows * data.width)

        parts = _native.mixture_parts(mixture)
        assert parts is not None
        for model, draft, own in zip(models, drafts, parts["models"], strict=True):
            families = {columns: copy.copy(family) for columns, family in draft.families.items()}
            model._keep(Draft(own, data, table, families, schema), dict.fromkeys(_OWN_FIT))
        self._take(models, parts, outcome | {"_schema": schema, "_remarks": table.notes or None})
        return self

    def cluster_probabilities(
        self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]
    ) -> FloatArray:
        """The probability of each cluster, given each whole sequence: sequences × clusters.

        Groups come in the order of their first rows.
        """
        model, data = self._bind(X, lengths, keywords, remote=True)
        if isinstance(data, Data):
            return _native.cluster_probabilities(model, data)
        return data.cluster_probabilities(_native.pack(model))

    def predict_cluster(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> IntArray:
        """The likeliest cluster of each sequence."""
        clusters: IntArray = self.cluster_probabilities(X, lengths, **keywords).argmax(axis=1)
        return clusters

    def cluster_weights_at(self, covariates: Any = ()) -> FloatArray:
        """The probability of each cluster at these values of the columns in `covariates`.

        A dict or a list of single values gives one row, and a frame one for each of its own.
        """
        weights = partial(_native.cluster_weights_at, self._current())
        return _chain.at_each_row(weights, self.cluster_terms_[1:], covariates, self._full_schema())

    def standard_errors(
        self, X: Observations, lengths: Any = None, *, sandwich: bool = False, **keywords: Unpack[Keywords]
    ) -> StandardErrors:
        """Standard errors from the curvature of the whole mixture's log-likelihood, given the training data.

        The keys are "cluster_weights" or "cluster_coefficients", and "models" for a list of each cluster's.
        """
        chain, *each = _native.mixture_errors(*self._bind_family(X, lengths, keywords, "score"), sandwich)
        names = {"startprob": "cluster_weights", "start_coefficients": "cluster_coefficients"}
        errors = StandardErrors.of(
            *({names[name]: own[name] for name in names & own.keys()} for own in chain)
        )
        errors["models"] = [
            StandardErrors.of(*(model._as_attributes(model._current(), arrays) for arrays in own))
            for model, own in zip(self.models_, each, strict=True)
        ]
        return errors

    def plot(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        columns: str | Sequence[str | int] | None = None,
        **keywords: Unpack[Keywords],
    ) -> Figure:
        """A matplotlib figure of the sequences by cluster: a line of colour for each, over its states.

        It shows these `columns`, or else the first three that the model observes.
        """
        from ._plot_clusters import plot_clusters

        states = self.predict(X, lengths, **keywords)
        table, observed = self._observed(X, lengths, keywords)
        return plot_clusters(table, observed, names_of(columns), states, self.cluster_of_, self.state_names_)

    def __sklearn_is_fitted__(self) -> bool:
        return "cluster_weights_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

    # The arguments

    def _given(self) -> list[HMM]:
        """The model that was given for each cluster."""
        models = list(self.model) if isinstance(self.model, Sequence) else [self.model]
        for model in models:
            if not isinstance(model, HMM):
                raise TypeError(f"the models of a Mixture must be of the class rapidhmm.HMM, not {model!r}")
        usual = 2 if isinstance(self.model, HMM) else len(models)
        count = usual if self.n_clusters is None else _native.count(self.n_clusters, "n_clusters")
        if not 1 <= count <= _native.MOST_CLUSTERS:
            raise ValueError(f"n_clusters must be from 1 to {_native.MOST_CLUSTERS}, not {count}")
        if not isinstance(self.model, HMM) and count != usual:
            raise ValueError(f"n_clusters is {count}, but the list has {usual} model(s); leave it out")
        return models * (count // len(models))

    def _setting(self, name: str) -> Any:
        own = getattr(self, name)
        return getattr(self._given()[0], name) if own is None else own

    def _fitter(self, order_by: str | None = None) -> Fitter:
        n_iter, tol, n_init = map(self._setting, ("n_iter", "tol", "n_init"))
        return Fitter(n_iter, tol, n_init, self.verbose, self._seed(), None, order_by)

    def _seed(self, random_state: Seed = None) -> int:
        return super()._seed(self._setting("random_state") if random_state is None else random_state)

    def _own_formulas(self) -> list[Written]:
        return [formula] if (formula := written(self.covariates)) else []

    def _table_for(self, models: list[HMM], X: Observations, lengths: Any, keywords: Keywords) -> Table:
        wanted = [model._wanted() for model in models]
        if len({rest for _, rest in wanted}) > 1:
            raise ValueError("the models of a Mixture must all name their columns in emissions, or none may")
        columns = [column for own, _ in wanted for column in own] + columns_of(self._own_formulas())
        return models[0]._table(
            X, lengths, keywords, "fit", columns=columns, rest=wanted[0][1], allow_remote=True
        )

    # The native mixture

    def _values(self) -> tuple[Any, Any]:
        """The present weights and coefficients."""
        return vars(self).get("cluster_weights_", self.cluster_weights), vars(self).get(
            "cluster_coefficients_"
        )

    def _mixture(self, models: list[Model], schema: Schema, weights: Any, coefficients: Any) -> Model:
        predictor = _chain.predictor(self.covariates, schema)
        return _native.mixture(models, predictor, weights, coefficients, self._setting("n_jobs"))

    def _rebuild(self) -> Model:
        models, values = [model._current() for model in self.models_], self._values()
        if values[bool(self._own_formulas())] is None:
            name = "cluster_coefficients_" if self._own_formulas() else "cluster_weights_"
            raise not_fitted(AttributeError(name=name))
        settings = [np.asarray(own).tolist() for own in values], self.covariates, self.n_jobs
        if self._built is None or self._built[:2] != (models, settings):
            self._schema = self._full_schema()
            self._built = models, settings, self._mixture(models, self._schema, *values)
        return self._built[2]

    def _full_schema(self) -> Schema:
        schema = _merged([model._full_schema() for model in self.models_])
        if self._schema is not None:
            schema = self._schema.with_design_of(schema).replace(unknown_missing=schema.unknown_missing)
        return schema.with_formulas(self._own_formulas(), [])

    def _take(self, models: list[HMM], parts: dict[str, Any], attributes: dict[str, Any]) -> None:
        """Takes on fitted models, with the weights and coefficients among a native mixture's parts."""
        values = {"cluster_weights_": parts["weights"], "cluster_coefficients_": parts["coefficients"]}
        self._assign({"models_": models} | values | attributes)

    def _parameter_names(self, model: Model) -> dict[str, str]:
        each = (own._parameter_names(own._current()) for own in self.models_)
        return {name: native for names in each for name, native in names.items()}

    def _file_notes(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in (*_INHERITED, "algorithm", "warm_start", "verbose")}
        notes = {
            "estimator": "Mixture",
            "settings": {name: value for name, value in _notes.plain(settings).items() if value is not None},
            "log_likelihood": getattr(self, "log_likelihood_", None),
            "models": [model._file_notes() for model in self.models_],
        }
        return _notes.plain(notes)


def _merged(schemas: list[Schema]) -> Schema:
    """The schema of a mixture, from those of its models."""
    if any(schema.unknown_missing != schemas[0].unknown_missing for schema in schemas):
        raise ValueError('the models of a Mixture must all give unknown="missing" to the same columns')
    return reduce(Schema.with_design_of, schemas)
