"""The methods that every estimator has, each written once on top of its native model."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack, cast

from . import _chain, _migration, _native, _random, _results
from ._data import Fields, Table, is_remote
from ._fitting import Draft, Fitter
from ._monitor import ConvergenceMonitor, FitMonitor
from ._native import Cache, Data, Model
from ._results import Forecast, Search, StandardErrors, Summary
from ._settings import Configurable, names_of, not_fitted, watched_names
from ._stream import Stream
from ._typing import AnyArray, Emissions, Fixed, FloatArray, IntArray, Keywords, Matrix, Observations, Seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Estimator(Configurable):
    """The common base of `HMM` and of hmmlearn's estimators.

    The parameters are attributes, which the user may assign or change in place at any time. The native model
    that answers a call is kept for as long as they stay as they were, and is built again otherwise.

    In every method, `X` is an array, a series, a frame or a list of sequences, and `lengths` splits its rows
    into consecutive sequences. `Keywords` lists what else can be said of the rows.
    """

    #: What the native model depends on, besides the arguments of the constructor.
    _watched: ClassVar[tuple[str, ...]] = ("startprob_", "transmat_", "transition_coefficients_", "_schema")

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
    transition_covariates: Sequence[str | int] | None = None
    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    fixed: Fixed = None

    startprob_ = _chain.Attribute()
    transmat_ = _chain.Attribute()
    transition_coefficients_ = _chain.Attribute()
    monitor_: ConvergenceMonitor
    #: The log-likelihood of the training data at the fitted parameters.
    log_likelihood_: float
    #: What the fit's starts found.
    search_: Search

    #: The native model, and whether a plain array is its data as it stands.
    _cache: Cache[tuple[Model, bool]] = Cache()
    #: What the fit remembers of its table, such as the columns of groups and the names of the states.
    _schema: Mapping[str, Any] | None = None
    #: What `partial_fit` remembers of the rows so far.
    _online: _native.Online | None = None
    #: What other programs keep in the model file that this estimator was loaded from.
    _notes: Mapping[str, Any] | None = None

    @property
    def groups_(self) -> str | list[str] | None:
        """The column or columns that told the training sequences apart."""
        names: list[str] = (self._schema or {}).get("groups") or []
        return names[0] if len(names) == 1 else names or None

    @property
    def state_names_(self) -> list[str] | None:
        """The name of each state, if the training labels were strings or you have assigned names."""
        return (self._schema or {}).get("states") or None

    @state_names_.setter
    def state_names_(self, names: Sequence[str] | None) -> None:
        self._schema = {**(self._schema or {}), "states": names_of(names)}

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
            self._current()
        except AttributeError:
            draft = self._draft(X, lengths, keywords)
        else:
            draft = self._resume(self._table(X, lengths, keywords))
        options = self._fitter().options()
        score, online = _native.partial_fit(
            draft.model, draft.data, options, self._online, decay, least_weight
        )
        self._keep(draft, {"log_likelihood_": score, "_online": online})
        return self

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
        """The results of `score` and `predict_proba`, in one pass."""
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

        `currstate` is the first state, and `future` holds the covariates of each row, if the model has any.
        """
        model, seed = self._current(), self._seed(random_state)
        values, states = _native.sample(model, n_samples, seed, currstate, self._future(future))
        return _results.as_observed(values, model, self._fields()), states

    def forecast(
        self,
        X: Observations,
        steps: int = 1,
        lengths: Any = None,
        *,
        future: Observations = None,
        **keywords: Unpack[Keywords],
    ) -> Forecast:
        """The distribution of the `steps` rows after the last sequence.

        `future` holds the covariates of those rows, if the model has any.
        """
        model, data = self._bind_family(X, lengths, keywords, "decode")
        return Forecast(_native.Forecast(model, data, steps, self._future(future)))

    def stream(self, lag: int = 0) -> Stream:
        """An object whose `update(x)` gives the probabilities of `filter` as the rows arrive.

        With a `lag`, each row's answer comes that many rows later, and takes those rows into account.
        """
        model, is_plain = self._cache.get(vars(self)) or self._rebuild()
        fields, covariates = self._fields(), self._covariates()
        names = {name for field in fields for name in (*(field.observed or ()), *field.covariates)}
        unnamed = sum(emission["width"] for emission in model.emissions() if not emission["columns"])

        def read(rows: Observations) -> Data:
            return self._table(rows, None, {}, "decode").data(fields)

        return Stream(model, lag, fields, read, len({*names, *covariates}) + unnamed, is_plain)

    def get_stationary_distribution(self) -> FloatArray:
        """The long-run share of time in each state."""
        return self._chain_model().stationary_distribution()

    def transmat_at(self, covariates: Mapping[str, float] | Sequence[float] = ()) -> FloatArray:
        """The transition matrix into a row that has these values of the `transition_covariates`."""
        return _chain.matrix_at(self._chain_model(), covariates)

    # Checking and showing a model

    def residuals(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> FloatArray:
        """One-step-ahead normal pseudo-residuals: rows × columns, with NaN for a missing value.

        If the model is right, each column's residuals are independent and standard normal.
        """
        return _native.residuals(*self._bind_family(X, lengths, keywords, "decode"))

    def standard_errors(
        self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]
    ) -> StandardErrors:
        """Standard errors from the curvature of the log-likelihood, given the training data.

        The keys are the parameters' names as in `fixed`, such as "transmat", "means" or "step.mean".
        """
        model, data = self._bind_family(X, lengths, keywords, "score")
        values, on_boundary = _native.standard_errors(model, data)
        errors = StandardErrors(self._as_attributes(model, values))
        errors.on_boundary = {
            name: flags.astype(bool) for name, flags in self._as_attributes(model, on_boundary).items()
        }
        return errors

    def summary(self, X: Observations = None, lengths: Any = None, **keywords: Unpack[Keywords]) -> Summary:
        """The parameters, dwell times and stationary distribution as tables.

        Given the training data, it also shows standard errors.
        """
        if X is None:
            return Summary(self._current(), None, getattr(self, "log_likelihood_", None), self.state_names_)
        model, data = self._bind_family(X, lengths, keywords, "score")
        return Summary(model, data, _native.score(model, data), self.state_names_)

    def plot(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        columns: str | Sequence[str | int] | None = None,
        **keywords: Unpack[Keywords],
    ) -> Figure:
        """A matplotlib figure of the series shaded by state, over the probability of each state.

        It shows these `columns`, or else the first six that the model observes.
        """
        from ._plot import plot

        states = self.predict(X, lengths, **keywords)
        probabilities = self.predict_proba(X, lengths, **keywords)
        table = self._table(X, lengths, keywords, "decode")
        return plot(table, self._fields(), names_of(columns), states, probabilities, self.state_names_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as JSON, for `rapidhmm.load` and the command line."""
        model = self._current()
        notes = {"group": self.groups_, "states": self.state_names_, "python": self._file_notes()}
        notes = {name: value for name, value in notes.items() if value is not None}
        _native.save(model, {**(self._notes or {}), **notes}, path)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_migration.upgraded(state))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transmat_") or hasattr(self, "transition_coefficients_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            estimator_type=None, target_tags=TargetTags(required=False), input_tags=InputTags(allow_nan=True)
        )

    # What `HMM` and the adapters each supply

    def _build(self) -> Model:
        """A new native model that holds the present parameters."""
        raise NotImplementedError

    def _fields(self) -> list[Fields]:
        """The columns that each emission reads."""
        raise NotImplementedError

    def _draft(self, X: Observations, lengths: Any, keywords: Keywords) -> Draft:
        """A model for these data, holding the values that a fit starts from."""
        raise NotImplementedError

    def _resume(self, table: Table) -> Draft:
        """A model that holds the present parameters, to be fitted further to this table."""
        raise NotImplementedError

    def _adopt(self, model: Model, families: dict[Any, Any], typical: Matrix = None) -> None:
        """Sets the attributes to the parameters of a model that has these families.

        If covariates drive its transitions, `typical` is the matrix at their means.
        """
        raise NotImplementedError

    def _as_attributes(self, model: Model, arrays: dict[str, FloatArray]) -> dict[str, Any]:
        """Arrays in the names and shapes of the native parameters, in those that the user knows."""
        raise NotImplementedError

    def _file_notes(self) -> dict[str, Any]:
        """What the model file keeps of this estimator beside its model."""
        raise NotImplementedError

    # The native model

    def _current(self) -> Model:
        """The native model at the present parameters. It is shared, so no caller may change it."""
        return (self._cache.get(vars(self)) or self._rebuild())[0]

    def _rebuild(self) -> tuple[Model, bool]:
        try:
            model = self._build()
        except AttributeError as error:
            raise not_fitted(error) from None
        built = model, _is_plain(self._fields(), self._covariates())
        kind: type = type(self)
        self._cache = Cache(built, vars(self), watched_names(kind, self._watched))
        return built

    def _chain_model(self, emissions: Emissions | None = None) -> Model:
        """A new native model of the present start and transitions, with these emissions.

        Without emissions, the start need not be set.
        """
        try:
            return _chain.present(self, emissions or _chain.NO_EMISSIONS, draft=emissions is None)
        except AttributeError as error:
            raise not_fitted(error) from None

    # The data

    def _bind(
        self, X: Observations, lengths: Any, keywords: Keywords, purpose: str = "decode", remote: bool = False
    ) -> tuple[Model, Data]:
        """A model that gives the likelihood of these data, and the data as it reads them."""
        model, is_plain = self._cache.get(self.__dict__) or self._rebuild()
        if is_plain and not keywords and (data := Data.plain(X, lengths)) is not None:
            return model, data
        return model, self._table(X, lengths, keywords, purpose, remote).data(
            self._fields(), self.state_names_
        )

    def _bind_family(
        self, X: Observations, lengths: Any, keywords: Keywords, purpose: str
    ) -> tuple[Model, Data]:
        """As `_bind`, for work that needs the emissions' distributions and not only their likelihoods."""
        return self._current(), self._bind(X, lengths, keywords, purpose)[1]

    def _table(
        self, X: Observations, lengths: Any, keywords: Keywords, purpose: str = "score", remote: bool = False
    ) -> Table:
        """The table of one call, whose `purpose` is "fit", "score" or "decode".

        With `remote`, X may be a Dask collection.
        """
        for name in keywords.keys() - Keywords.__optional_keys__:
            raise TypeError(
                f"unexpected keyword {name!r}; the data take {', '.join(Keywords.__annotations__)}"
            )
        usual = None if purpose == "fit" else cast("str | None", self.groups_)
        arguments = X, lengths, keywords.get("groups"), keywords.get("labels"), self._covariates(), usual
        if remote and is_remote(X):
            from ._dask import RemoteTable

            return RemoteTable(*arguments, keep=purpose == "fit")
        return Table(*arguments)

    def _predict_lazily(
        self, X: Observations, lengths: Any, keywords: Keywords, algorithm: str | None
    ) -> object:
        model = self._current()
        table: Any = self._table(X, lengths, keywords, "decode", remote=True)
        return table.predict(model, self._fields(), algorithm)

    def _future(self, future: Observations) -> Data | None:
        """The covariates of rows that are not observed."""
        if future is None:
            return None
        fields = [Fields((), field.covariates) for field in self._fields()]
        return Table(future, covariates=self._covariates()).data(fields)

    def _covariates(self) -> list[str]:
        return names_of(self.transition_covariates)

    # A fit

    def _take_arguments(self, arguments: dict[str, Any]) -> None:
        """Keeps the arguments of a constructor, given its `locals()`."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)
        self.monitor_ = FitMonitor(self.tol, self.n_iter, self.verbose)
        self._version = _migration.VERSION

    def _fitter(self) -> Fitter:
        monitor = getattr(self, "monitor_", None)
        return Fitter(self.n_iter, self.tol, self.n_init, self.verbose, self._seed(), monitor)

    def _estimate(self, draft: Draft) -> dict[str, Any]:
        """Fits the draft's model, and returns the attributes that tell how the fit went."""
        return self._fitter().fit(draft.model, draft.data)

    def _keep(self, draft: Draft, outcome: dict[str, Any]) -> None:
        """Takes on a draft that has been fitted."""
        model = draft.model
        means = [draft.table.mean(name) for name in self._covariates()]
        self._adopt(model, draft.families, _chain.matrix_at(model, means) if means else None)
        self._assign(outcome | {"_schema": draft.schema})

    def _assign(self, attributes: dict[str, Any]) -> None:
        """Sets attributes, in order, after removing their old values. One that is None stays removed."""
        for name in attributes:
            vars(self).pop(name, None)
        for name, value in attributes.items():
            if value is not None:
                setattr(self, name, value)

    def _criteria(self, X: Observations, lengths: Any, keywords: Keywords) -> dict[str, float]:
        model, data = self._bind(X, lengths, keywords, "score", True)
        log_likelihood, parameters = _native.score(model, data), self.n_parameters_
        return {
            "log_likelihood": log_likelihood,
            "parameters": parameters,
            "aic": 2 * parameters - 2 * log_likelihood,
            "bic": math.log(data.rows) * parameters - 2 * log_likelihood,
        }

    def _seed(self, random_state: Seed = None) -> int:
        return _random.seed(self.random_state if random_state is None else random_state)


def _is_plain(fields: Sequence[Fields], covariates: Sequence[str]) -> bool:
    """Whether the columns of an array of numbers are, in their own order, what these emissions read."""
    names = [name for field in fields for name in field.observed or ()]
    in_order = all(not name.isdigit() or name == str(place) for place, name in enumerate(names))
    is_direct = not covariates and not any(field.symbols or field.covariates for field in fields)
    return is_direct and in_order and len(set(names)) == len(names)
