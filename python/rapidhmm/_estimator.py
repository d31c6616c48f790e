"""The methods that every estimator has, each written once on top of its native model."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self, Unpack, cast

from . import _chain, _migration, _native, _random, _renumbering, _results
from ._fitting import Draft, Fitter, schema_of
from ._monitor import ConvergenceMonitor, FitMonitor
from ._native import Cache, Data, Model, Past
from ._reading import read
from ._results import Search
from ._routing import Routable
from ._settings import Configurable, names_of, not_fitted, watched_names, written
from ._stream import Stream, read_rows
from ._table import Schema, Table, Wanted, columns_of, is_remote, read_covariates
from ._typing import (
    AnyArray,
    Covariates,
    Emissions,
    Fixed,
    FloatArray,
    IntArray,
    Keywords,
    Matrix,
    Observations,
    Seed,
    Written,
)


class Estimator(Configurable, Routable):
    """The common base of `HMM` and of hmmlearn's estimators.

    The parameters are attributes, which the user may assign or change in place at any time. The native model
    that answers a call is kept for as long as they stay as they were, and is built again otherwise.

    In every method, `X` is an array, a series, a frame or a list of sequences, and `lengths` splits its rows
    into consecutive sequences. `Keywords` lists what else can be said of the rows.
    """

    #: What the native model depends on, besides the arguments of the constructor.
    _watched: ClassVar[tuple[str, ...]] = _chain.ATTRIBUTES
    #: The attributes that show the argument of the same name until they are set or fitted.
    _arguments_shown: ClassVar[tuple[str, ...]] = ()
    #: Whether tables are read as hmmlearn reads them: every column of numbers, and the rows as they come.
    _reads_as_given: ClassVar[bool] = False
    #: Whether its formulas may have `random()`.
    _takes_random_terms: ClassVar[bool] = False

    n_components: int
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_iter: int | None = None
    tol: float | None = None
    n_init: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    start: str = "free"
    transition_mask: Matrix = None
    transition_covariates: Covariates = None
    start_covariates: Covariates = None
    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    fixed: Fixed = None

    startprob_ = _chain.Attribute(_chain.why_no_startprob)
    transmat_ = _chain.Attribute(_chain.why_no_transmat)
    transition_coefficients_ = _chain.Attribute(_chain.why_no_coefficients)
    transition_shared_coefficients_ = _chain.Attribute(_chain.why_no_coefficients)
    start_coefficients_ = _chain.Attribute(_chain.why_no_start_coefficients)
    monitor_: ConvergenceMonitor
    #: The log-likelihood of the training data at the fitted parameters.
    log_likelihood_: float
    #: What the fit's starts found.
    search_: Search

    #: The native model, for as long as the attributes stay as they are.
    _cache: Cache[Model] = Cache()
    #: The native model as the last fit left it. It knows which values that fit was not free to change.
    _fitted: Model | None = None
    #: What the fit remembers of its table, such as the columns of groups and the names of the states.
    _schema: Schema | None = None
    #: Whether the states' names, or their order, are the user's choice and not that of a fit.
    _has_own_state_names = False
    #: What the fit left out of its table, reversed or took as time.
    _remarks: Sequence[str] = ()
    #: What `partial_fit` remembers of the rows so far.
    _online: _native.Online | None = None
    #: What other programs keep in the model file that this estimator was loaded from.
    _notes: Mapping[str, Any] | None = None

    @property
    def groups_(self) -> str | list[str] | None:
        """The column or columns that told the training sequences apart."""
        names = (self._schema or Schema()).groups or []
        return names[0] if len(names) == 1 else names or None

    @groups_.setter
    def groups_(self, names: str | Sequence[str] | None) -> None:
        self._schema = (self._schema or Schema()).replace(groups=None if names is None else names_of(names))

    @property
    def state_names_(self) -> list[str] | None:
        """The name of each state: as assigned, or else the text of the training labels or of `Observed`."""
        return (self._schema or Schema()).state_names or self._usual_state_names()

    @state_names_.setter
    def state_names_(self, names: Sequence[str] | None) -> None:
        self._schema = (self._schema or Schema()).replace(state_names=names_of(names))
        self._has_own_state_names = True

    @property
    def transition_terms_(self) -> list[str]:
        """The name of each term along the last axis of `transition_coefficients_`."""
        return ["intercept", *self._terms(self.transition_covariates, "covariates")]

    @property
    def transition_shared_terms_(self) -> list[str]:
        """The name of the term of each value of `transition_shared_coefficients_`."""
        return self._terms(self.transition_covariates, "shared")

    @property
    def start_terms_(self) -> list[str]:
        """The name of each term along the last axis of `start_coefficients_`."""
        return ["intercept", *self._terms(self.start_covariates, "covariates")]

    @property
    def n_parameters_(self) -> int:
        """The number of values that the fit was free to change, which `aic` and `bic` charge for."""
        return self._current().free_parameters()

    # Fitting

    def fit(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> Self:
        """Estimates the parameters. If it fails or is interrupted, the estimator stays as it was."""
        draft = self._draft(X, lengths, keywords)
        self._keep(draft, self._estimate(draft))
        return self

    def partial_fit(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        decay: float = 0.7,
        least_weight: float = 0.0,
        **keywords: Unpack[Keywords],
    ) -> Self:
        """Takes one batch of sequences into the fit by online EM. Without parameters, it gets a whole fit.

        A batch that is a share s of all rows so far gets the weight s ** `decay`, or `least_weight` if that
        is more.
        """
        try:
            present = self._current()
        except AttributeError:
            draft = self._draft(X, lengths, keywords)
        else:
            draft = self._resume(
                self._table(X, lengths, keywords, "score", model=present, schema=self._schema)
            )
        options = self._fitter(draft.order_by).options()
        score, online = _native.partial_fit(
            draft.model, draft.data, options, self._online, decay, least_weight
        )
        self._keep(draft, {"log_likelihood_": score, "_online": online})
        return self

    def permute(self, order: Sequence[int] | AnyArray) -> Self:
        """Renumbers the states, so that state k is the old state `order[k]`. No likelihood changes.

        The arguments that speak of single states, such as `transition_mask`, are renumbered too.
        """
        before, states = self._current(), [_native.count(state, "each state in order") for state in order]
        model = copy.deepcopy(before)
        model.permute(states)
        arguments = _renumbering.chain_arguments(self, states) | self._renumbered_arguments(states)
        typical = _renumbering.by_move(vars(self).get("transmat_"), states) if model.covariates else None
        families = self._families()
        vars(self).update({name: value for name, value in arguments.items() if name in vars(self)})
        if self.state_names_ or (self._schema and self._schema.labels):
            # Labels that were numbers become the states' names, and so go on meaning the same states.
            self.state_names_ = _renumbering.state_names(self.state_names_ or (), states)
        self._adopt(model, families, typical)
        self._assign({"_online": self._online and self._online.permuted(before, states)})
        return self

    def align(self, other: Estimator) -> Self:
        """Renumbers the states, so that each has the number of the most similar state of `other`."""
        if not isinstance(other, Estimator):
            raise TypeError(f"align takes another estimator, not {other!r}")
        return self.permute(self._current().alignment(other._current()))

    # Likelihoods and states

    def score(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> float:
        """The log-likelihood of the data; -inf if the model cannot produce them."""
        return _native.score(*self._bind(X, lengths, keywords, "score", True))

    def score_sequences(
        self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]
    ) -> FloatArray:
        """The log-likelihood of each sequence. Groups come in the order of their first rows."""
        return _native.score_sequences(*self._bind(X, lengths, keywords, "score"))

    def score_samples(
        self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]
    ) -> tuple[float, FloatArray]:
        """The results of `score` and `predict_proba`, in one pass. Remembered labels are not used."""
        return _native.posteriors(*self._bind(X, lengths, keywords))

    def aic(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> float:
        """Akaike's information criterion on these data. Lower is better."""
        return self._criteria(X, lengths, keywords)["aic"]

    def bic(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> float:
        """The Bayesian information criterion on these data. Lower is better."""
        return self._criteria(X, lengths, keywords)["bic"]

    def predict_proba(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> FloatArray:
        """The probability of each state at each row, given the whole sequence: rows × states."""
        if is_remote(X):
            return cast("FloatArray", self._predict_lazily(X, lengths, keywords, None))
        return _native.posteriors(*self._bind(X, lengths, keywords))[1]

    def filter(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> FloatArray:
        """The probability of each state at each row, given the rows up to it: rows × states."""
        return _native.filter(*self._bind(X, lengths, keywords))[1]

    def decode(
        self, X: Observations, lengths: Any = None, algorithm: str | None = None, **keywords: Unpack[Keywords]
    ) -> tuple[float, IntArray]:
        """The log joint probability of the data and a state path, and that path.

        With "viterbi" it is the likeliest path, and with "map" the likeliest state at each row.
        """
        model, data = self._bind(X, lengths, keywords)
        return _native.decode(model, data, algorithm or self.algorithm)

    def predict(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> IntArray:
        """The state at each row, as `decode` finds it. For a Dask frame or bag, the result is lazy."""
        if is_remote(X):
            return cast("IntArray", self._predict_lazily(X, lengths, keywords, self.algorithm))
        model, data = self._bind(X, lengths, keywords)
        return _native.decode(model, data, self.algorithm)[1]

    def sample_paths(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        n: int = 1,
        random_state: Seed = None,
        **keywords: Unpack[Keywords],
    ) -> IntArray:
        """`n` state paths drawn from the posterior: n × rows."""
        return _native.sample_paths(*self._bind(X, lengths, keywords), n, self._seed(random_state))

    # Looking ahead

    def sample(
        self,
        n_samples: int = 1,
        random_state: Seed = None,
        currstate: int | None = None,
        *,
        future: Observations = None,
    ) -> tuple[AnyArray, IntArray]:
        """A simulated sequence (rows × columns) and its states.

        `currstate` is the first state, and `future` holds the covariates of each row, if the model has any,
        and for `Rates` its time.
        """
        model, seed = self._current(), self._seed(random_state)
        values, states = _native.sample(
            model, n_samples, seed, currstate, self._future(model, future, n_samples)
        )
        return _results.as_observed(values, model), states

    def stream(self, lag: int = 0, *, time: str | None = None) -> Stream:
        """An object whose `update(x)` gives the probabilities of `filter` as the rows arrive.

        With a `lag`, each row's answer comes that many rows later, and takes those rows into account. `time`
        names the column of times for `Rates`, in place of the one that the fit remembers.
        """
        model, schema, as_given = self._current(), self._schema, self._reads_as_given
        names = _native.column_names(model, schema)
        symbols = {symbol for emission in model.emissions() for symbol in emission["symbols"]}

        def data(rows: Observations, past: Past | None) -> Data:
            plain = _native.plain_data(model, rows, None, schema)
            return plain or read_rows(rows, schema, as_given, model=model, time=time).data(model, past)

        width = len(set(names) - {None}) + names.count(None)
        return Stream(
            model, lag, data, width, symbols, model.is_continuous or (schema is not None and schema.has_lags)
        )

    def get_stationary_distribution(self) -> FloatArray:
        """The long-run share of time in each state."""
        return self._chain_model().stationary_distribution()

    def transmat_at(self, covariates: Any = ()) -> FloatArray:
        """The transition matrix into a row that has these values of the columns in `transition_covariates`.

        A dict or a list of single values gives one matrix, and a frame one for each row. The value given for
        a column also stands for its lags.
        """
        model = self._chain_model()
        matrix = partial(_chain.matrix_at, model)
        return _chain.at_each_row(matrix, model.covariates, covariates, self._full_schema())

    def startprob_at(self, covariates: Any = ()) -> FloatArray:
        """As `transmat_at`, the probabilities of the first state at these values of `start_covariates`."""
        model = self._current()
        return _chain.at_each_row(model.start_at, model.start_covariates, covariates, self._full_schema())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as JSON, for `rapidhmm.load` and the command line."""
        model = self._current()
        _native.save(
            model, self._schema or Schema(), {**(self._notes or {}), "python": self._file_notes()}, path
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_migration.upgraded(state))
        if _migration.is_first_release(state):
            # An estimator without valid parameters has no model to mark, and must open all the same.
            with suppress(AttributeError, NotImplementedError, ValueError):
                self._fitted = _migration.marked(self._build(), state)

    def __sklearn_is_fitted__(self) -> bool:
        return (
            self._is_structured() or hasattr(self, "transmat_") or hasattr(self, "transition_coefficients_")
        )

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            estimator_type=None, target_tags=TargetTags(required=False), input_tags=InputTags(allow_nan=True)
        )

    # What `HMM` and the adapters each supply

    def _build(self, for_fit: bool = False) -> Model:
        """A new native model that holds the present parameters. For a fit, `fixed` overrules them."""
        raise NotImplementedError

    def _draft(self, X: Observations, lengths: Any, keywords: Keywords) -> Draft:
        """A model for these data, holding the values that a fit starts from."""
        raise NotImplementedError

    def _adopt(self, model: Model, families: dict[Any, Any], typical: Matrix = None) -> None:
        """Sets the attributes to the parameters of a model that has these families.

        If covariates drive its transitions, `typical` is the matrix at their means.
        """
        raise NotImplementedError

    def _as_attributes(self, model: Model, arrays: dict[str, FloatArray]) -> dict[str, Any]:
        """Arrays in the names and shapes of the native parameters, in those that the user knows."""
        raise NotImplementedError

    def _families(self) -> dict[Any, Any]:
        """A copy of the family of each column or tuple of columns."""
        raise NotImplementedError

    def _parameter_names(self, model: Model) -> dict[str, str]:
        """The native name of each parameter, by the names that the user may call it."""
        raise NotImplementedError

    def _renumbered_arguments(self, order: list[int]) -> dict[str, Any]:
        """The subclass's own arguments that speak of single states, once they are in this order."""
        raise NotImplementedError

    def _file_notes(self) -> dict[str, Any]:
        """What the model file keeps of this estimator beside its model."""
        raise NotImplementedError

    # The native model

    def _current(self) -> Model:
        """The native model at the present parameters. It is shared, so no caller may change it."""
        return self._cache.get(vars(self)) or self._rebuild()

    def _rebuild(self) -> Model:
        try:
            model = self._build()
        except AttributeError as error:
            raise not_fitted(error) from None
        kind: type = type(self)
        if (schema := self._full_schema()) != (self._schema or Schema()):
            self._schema = schema
        self._cache = Cache(model, vars(self), watched_names(kind, self._watched))
        return model

    def _chain_model(self, emissions: Emissions | None = None, tied: _chain.Tied = None) -> Model:
        """A new native model of the present start and transitions, with these emissions.

        Without emissions, the start need not be set.
        """
        values = self._chain_values()
        moves = "transition_coefficients_" if self._covariates() else "transmat_"
        if values[moves] is None:
            raise not_fitted(AttributeError(name=moves))
        try:
            model = _chain.model(
                self, values, emissions or _chain.NO_EMISSIONS, tied, emissions is None, self._schema
            )
            _native.take_random_effects(model, self._fitted)
            return model
        except AttributeError as error:
            raise not_fitted(error) from None

    def _chain_values(self) -> dict[str, Any]:
        return _chain.values_of(self)

    def _observed_symbols(self) -> list[str]:
        """The symbol of each state, if a column holds the state itself as one."""
        return []

    def _usual_state_names(self) -> list[str] | None:
        """The observed symbols, unless one could be mistaken for the number of a state."""
        symbols = self._observed_symbols()
        return None if any(re.fullmatch(r"[-+]?[\d.]+", one) for one in symbols) else symbols or None

    def _starts_warm(self) -> bool:
        """Whether a fit starts the emissions from their present values."""
        return False

    def _is_structured(self) -> bool:
        """Whether the transitions are a kind of chain, from which `transmat_` follows."""
        return False

    # The data

    def _bind(
        self, X: Observations, lengths: Any, keywords: Keywords, purpose: str = "decode", remote: bool = False
    ) -> tuple[Model, Data]:
        """A model that gives the likelihood of these data, and the data as it reads them.

        The values that these data do not use may be out of date in it.
        """
        model = self._cache.get_provisionally(self.__dict__) or self._rebuild()
        if keywords or (data := _native.plain_data(model, X, lengths, self._schema)) is None:
            table = self._table(
                X, lengths, keywords, purpose, model=model, schema=self._schema, allow_remote=remote
            )
            data = table.data(model)
        return model if self._cache.holds_for(data) else self._rebuild(), data

    def _bind_family(
        self, X: Observations, lengths: Any, keywords: Keywords, purpose: str
    ) -> tuple[Model, Data]:
        """As `_bind`, for work that needs the emissions' distributions and not only their likelihoods."""
        return self._current(), self._bind(X, lengths, keywords, purpose)[1]

    def _table(
        self, X: Observations, lengths: Any, keywords: Keywords, purpose: str, **options: Any
    ) -> Table:
        """The table of one call, whose `purpose` is "fit", "score" or "decode". `Options` lists the rest."""
        is_labelled_fit = purpose == "fit" and keywords.get("labels") is not None
        if is_labelled_fit and self.state_names_ and (self._has_own_state_names or self._starts_warm()):
            # The start values belong to these names, so the labels must go on meaning the same states.
            options["schema"] = Schema(state_names=self.state_names_)
        return read(X, keywords, lengths=lengths, purpose=purpose, as_given=self._reads_as_given, **options)

    def _observed(
        self, X: Observations, lengths: Any, keywords: Keywords
    ) -> tuple[Table, dict[str, list[str] | None]]:
        """The table of a call that decodes, and the symbols of each column that the model observes in it."""
        model = self._current()
        table = self._table(X, lengths, keywords, "decode", model=model, schema=self._schema)
        symbols = [emission["symbols"] or None for emission in model.emissions()]
        names = table.fields(model)
        return table, {names[place]: symbols[index] for place, index, _ in model.observed_columns()}

    def _predict_lazily(
        self, X: Observations, lengths: Any, keywords: Keywords, algorithm: str | None
    ) -> object:
        model = self._current()
        table = self._table(
            X, lengths, keywords, "decode", model=model, schema=self._schema, allow_remote=True
        )
        return table.predict(model, algorithm)

    def _future(
        self, model: Model, future: Observations, rows: int, past: Past | None = None, elapsed: Any = None
    ) -> Data | None:
        """The covariates of rows that are not observed: those of a forecast from a `past`, or of a sample."""
        rows = _native.count(rows, "n_samples" if past is None else "steps")
        return read_covariates(model, future, self._full_schema(), rows, past, elapsed)

    # The formulas

    def _formulas(self) -> list[Written]:
        """The covariates of the transitions and of the start, if they have any."""
        given = self.transition_covariates, self.start_covariates
        return [formula for own in given if own is not None and (formula := written(own))]

    def _covariates(self) -> list[Wanted]:
        """What the transitions ask of a table."""
        return (
            []
            if self.transition_covariates is None
            else columns_of(filter(None, [written(self.transition_covariates)]))
        )

    def _terms(self, covariates: Covariates, role: str) -> list[str]:
        return (_chain.predictor(covariates, self._schema) or {}).get(role, [])

    def _full_schema(self) -> Schema:
        """The schema, with what a model that was built by hand says of its table."""
        schema, formulas = self._schema or Schema(), self._formulas()
        return schema.with_formulas(formulas, []) if formulas else schema

    # A fit

    def _take_arguments(self, arguments: dict[str, Any]) -> None:
        """Keeps the arguments of a constructor, given its `locals()`."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)
        self.monitor_ = FitMonitor(self.tol, self.n_iter, self.verbose)
        self._version = _migration.VERSION

    def _resume(self, table: Table) -> Draft:
        """A model that holds the present parameters, to be fitted further to this table."""
        model, schema = self._build(for_fit=True), schema_of(table, self.n_components, self._schema)
        return Draft(model, table.data(model), table, self._families(), schema)

    def _fitter(self, order_by: str | None = None) -> Fitter:
        monitor = getattr(self, "monitor_", None)
        return Fitter(self.n_iter, self.tol, self.n_init, self.verbose, self._seed(), monitor, order_by)

    def _estimate(self, draft: Draft) -> dict[str, Any]:
        """Fits the draft's model, and returns the attributes that tell how the fit went."""
        return self._fitter(draft.order_by).fit(draft.model, draft.data)

    def _keep(self, draft: Draft, outcome: dict[str, Any]) -> None:
        """Takes on a draft that has been fitted."""
        model = draft.model
        names = None if model.is_continuous else model.covariates
        typical = _chain.matrix_at(model, [*map(draft.table.mean, names)]) if names else None
        self._adopt(model, draft.families, typical)
        self._assign(outcome | {"_schema": draft.schema, "_remarks": draft.table.notes or None})

    def _assign(self, attributes: dict[str, Any]) -> None:
        """Sets attributes, in order, and removes those that are None."""
        present = self.__dict__
        if "transition_coefficients_" in attributes:
            # While the old coefficients are there, `transmat_` cannot be set.
            present.pop("transition_coefficients_", None)
            present.pop("start_coefficients_", None)
        for name, value in attributes.items():
            if value is not None:
                setattr(self, name, value)
            elif name in present:
                del present[name]

    def _criteria(self, X: Observations, lengths: Any, keywords: Keywords) -> dict[str, float]:
        return _native.criteria(self._current(), self._bind(X, lengths, keywords, "score", True)[1])

    def _seed(self, random_state: Seed = None) -> int:
        return _random.seed(self.random_state if random_state is None else random_state)
