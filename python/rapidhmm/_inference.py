"""What every estimator can say about data once it has parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, cast

import numpy as np

from . import _chain, _native, _random
from ._data import Fields, Table, is_remote
from ._native import Data, Model
from ._settings import Configurable, not_fitted
from ._typing import AnyArray, Emissions, FloatArray, IntArray, Key, Matrix, Observations, Seed


class Inference(Configurable):
    """The methods that use a model's parameters.

    The parameters live in attributes, where the user may change them at any time, so each call builds a
    native model afresh. A subclass supplies `_emissions` and `_fields`; a method starts from `_bind`.

    In every method, `X` is an array, a series, a frame or a list of sequences. `lengths` splits its rows
    into consecutive sequences; `groups` instead gives each row's sequence, or names the column that does.
    """

    #: Stands in for the emissions where only the chain matters.
    _silent: ClassVar[Emissions] = (("categorical", {"symbols": 1}, 1, {"probabilities": 1.0}, {}),)

    n_components: int
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_jobs: int | None = None
    start: str = "free"
    transition_mask: Matrix = None
    transition_covariates: Sequence[str | int] | None = None

    startprob_: FloatArray
    transmat_: Matrix
    transition_coefficients_: FloatArray
    #: The column that told the training sequences apart. Later calls use it too, where X has it.
    groups_: str | None = None
    #: The text of each state, if the training labels were strings.
    state_names_: list[str] | None = None

    def score(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> float:
        """The log-likelihood of the data; -inf if the model cannot produce them."""
        return _native.score(*self._bind_anywhere(X, lengths, groups))

    def score_sequences(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> FloatArray:
        """The log-likelihood of each sequence. Groups come in the order of their first rows."""
        return _native.score_sequences(*self._bind(X, lengths, groups))

    def score_samples(
        self, X: Observations, lengths: Any = None, *, groups: Key = None
    ) -> tuple[float, FloatArray]:
        """The results of `score` and `predict_proba`, in one pass."""
        return _native.posteriors(*self._bind(X, lengths, groups))

    def predict_proba(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> FloatArray:
        """The probability of each state at each row, given the whole sequence: rows × states."""
        if is_remote(X):
            return cast("FloatArray", self._predict_lazily(X, lengths, groups, None))
        return _native.posteriors(*self._bind(X, lengths, groups))[1]

    def filter(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> FloatArray:
        """The probability of each state at each row, given the rows up to it: rows × states."""
        return _native.filter(*self._bind(X, lengths, groups))[1]

    def decode(
        self, X: Observations, lengths: Any = None, algorithm: str | None = None, *, groups: Key = None
    ) -> tuple[float, IntArray]:
        """The log joint probability of the data and a state path, and that path.

        With "viterbi" it is the likeliest path, and with "map" the likeliest state at each row.
        """
        model, data = self._bind(X, lengths, groups)
        return _native.decode(model, data, algorithm or self.algorithm)

    def predict(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> IntArray:
        """The state at each row, as `decode` finds it. For a Dask frame or bag, the result is lazy."""
        if is_remote(X):
            return cast("IntArray", self._predict_lazily(X, lengths, groups, self.algorithm))
        model, data = self._bind(X, lengths, groups)
        return _native.decode(model, data, self.algorithm)[1]

    def sample_paths(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        n: int = 1,
        random_state: Seed = None,
        groups: Key = None,
    ) -> IntArray:
        """`n` state paths drawn from the posterior: n × rows."""
        model, data = self._bind(X, lengths, groups)
        return _native.sample_paths(model, data, n, self._seed(random_state))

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
        values, states = _native.sample(
            self._model(), n_samples, self._seed(random_state), currstate, self._future(future)
        )
        return self._as_observed(values), states

    def get_stationary_distribution(self) -> FloatArray:
        """The long-run share of time in each state."""
        return self._chain_alone().stationary_distribution()

    def transmat_at(self, covariates: Mapping[str, float] | Sequence[float]) -> FloatArray:
        """The transition matrix into a row that has these values of the `transition_covariates`."""
        model = self._chain_alone()
        if isinstance(covariates, Mapping):
            covariates = [covariates[name] for name in model.covariates or ()]
        matrix: FloatArray = _chain.as_matrix(model, model.transitions_at(covariates))
        return matrix

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transmat_") or hasattr(self, "transition_coefficients_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            estimator_type=None, target_tags=TargetTags(required=False), input_tags=InputTags(allow_nan=True)
        )

    def _emissions(self) -> Emissions:
        """The emissions at the present parameters."""
        raise NotImplementedError

    def _fields(self) -> list[Fields]:
        """The columns that each emission reads."""
        raise NotImplementedError

    def _model(self, emissions: Emissions | None = None, draft: bool = False) -> Model:
        """The native model at the present parameters, with other emissions if any are given."""
        covariates = self._covariates() if self.transition_covariates is not None else None
        try:
            return Model(
                self.n_components,
                self.start,
                getattr(self, "startprob_", None),
                getattr(self, "transition_coefficients_", None) if covariates else self.transmat_,
                self.transition_mask,
                covariates,
                emissions or self._emissions(),
                self.n_jobs,
                draft,
            )
        except AttributeError as error:
            raise not_fitted(error) from None

    def _chain_alone(self) -> Model:
        return self._model(self._silent, draft=True)

    def _named_model(self) -> Model:
        """The native model, told the names of its columns and symbols."""
        model = self._model()
        for index, field in enumerate(self._fields()):
            model.name(index, field.observed, field.symbols)
        return model

    def _bind(self, X: Observations, lengths: Any, groups: Key) -> tuple[Model, Data]:
        """The native model and the data that it reads."""
        return self._model(), self._table(X, lengths, groups).data(self._fields())

    def _bind_anywhere(self, X: Observations, lengths: Any, groups: Key) -> tuple[Model, Data]:
        """As `_bind`, but the data may be a Dask collection's, of which only the score can be asked."""
        if not is_remote(X):
            return self._bind(X, lengths, groups)
        from ._dask import RemoteTable

        model, covariates = self._named_model(), self._covariates() or ()
        return model, RemoteTable(X, lengths, groups, None, covariates, self.groups_).data(self._fields())

    def _predict_lazily(self, X: Observations, lengths: Any, groups: Key, algorithm: str | None) -> object:
        from ._dask import RemoteTable

        model, covariates = self._named_model(), self._covariates() or ()
        return RemoteTable(X, lengths, groups, None, covariates, self.groups_).predict(
            model, self._fields(), algorithm
        )

    def _table(self, X: Observations, lengths: Any = None, groups: Key = None, labels: Key = None) -> Table:
        return Table(X, lengths, groups, labels, self._covariates() or (), self.groups_)

    def _covariates(self) -> list[str] | None:
        return names_of(self.transition_covariates) or None

    def _future(self, future: Observations) -> Data | None:
        """The covariates of rows that are not observed."""
        if future is None:
            return None
        fields = [Fields((), field.covariates) for field in self._fields()]
        return Table(future, covariates=self._covariates() or ()).data(fields)

    def _as_observed(self, values: FloatArray) -> AnyArray:
        """Drawn values in the form of the observations: counts as integers, and symbols as text."""
        columns = self._model().observed_columns()
        fields = self._fields()
        if all(field.symbols is None for field in fields):
            are_whole = all(is_whole for _, is_whole in columns)
            return values.astype(np.int64) if are_whole and values.max(initial=0) < 2.0**63 else values
        mixed = values.astype(object)
        for column, (emission, _) in enumerate(columns):
            if (symbols := fields[emission].symbols) is not None:
                mixed[:, column] = np.array(symbols, object)[values[:, column].astype(np.intp)]
        return mixed

    def _seed(self, random_state: Seed = None) -> int:
        return _random.seed(self.random_state if random_state is None else random_state)


def names_of(columns: str | int | Iterable[str | int] | None) -> list[str]:
    """The names of one column or several. A position is the name of a column that has no other."""
    if columns is None:
        return []
    return [str(columns)] if isinstance(columns, str | int | np.integer) else list(map(str, columns))
