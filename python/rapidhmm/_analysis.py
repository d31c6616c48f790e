"""What every estimator can tell once it is fitted, beyond likelihoods and states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _chain, _native
from ._inference import Inference, names_of
from ._native import Data, Model
from ._results import Forecast, StandardErrors, Summary
from ._stream import Stream
from ._typing import FloatArray, Key, Observations

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Analysis(Inference):
    """The methods that look ahead, check a model and show it. A subclass supplies `_emission_arrays`."""

    def stream(self, lag: int = 0) -> Stream:
        """An object whose `update(x)` gives the probabilities of `filter` as the rows arrive.

        With a `lag`, each row's answer comes that many rows later, and takes those rows into account.
        """
        model, fields, covariates = self._model(), self._fields(), self._covariates() or []
        names = {name for field in fields for name in (*(field.observed or ()), *field.covariates)}
        unnamed = sum(
            one["width"]
            for one, field in zip(model.emissions(), fields, strict=True)
            if field.observed is None
        )

        def read(rows: Observations) -> Data:
            return self._table(rows).data(fields)

        return Stream(model, lag, fields, read, len({*names, *covariates}) + unnamed, is_plain=not covariates)

    def forecast(
        self,
        X: Observations,
        steps: int = 1,
        lengths: Any = None,
        *,
        groups: Key = None,
        future: Observations = None,
    ) -> Forecast:
        """The distribution of the `steps` rows after the last sequence.

        `future` holds the covariates of those rows, if the model has any.
        """
        return Forecast(
            _native.Forecast(*self._bind_described(X, lengths, groups), steps, self._future(future))
        )

    def residuals(self, X: Observations, lengths: Any = None, *, groups: Key = None) -> FloatArray:
        """One-step-ahead normal pseudo-residuals: rows × columns, with NaN for a missing value.

        If the model is right, each column's residuals are independent and standard normal. A count has half
        of its own probability below it.
        """
        return _native.residuals(*self._bind_described(X, lengths, groups))

    def standard_errors(
        self, X: Observations, lengths: Any = None, *, groups: Key = None, labels: Key = None
    ) -> StandardErrors:
        """Standard errors from the curvature of the log-likelihood, given the training data.

        The keys are the parameters' names as in `fixed`, such as "transmat", "means" or "step.mean".
        """
        model, data = self._bind_described(X, lengths, groups, labels)
        found = _native.standard_errors(model, data)
        errors = StandardErrors(
            self._by_name(model, {(owner, name): values for owner, name, values, _ in found})
        )
        flags = self._by_name(model, {(owner, name): values for owner, name, _, values in found})
        errors.on_boundary = {name: values.astype(bool) for name, values in flags.items()}
        return errors

    def summary(
        self, X: Observations = None, lengths: Any = None, *, groups: Key = None, labels: Key = None
    ) -> Summary:
        """The parameters, dwell times and stationary distribution as tables.

        Given the training data, it also shows standard errors.
        """
        model, data = (
            (self._named_model(), None) if X is None else self._bind_described(X, lengths, groups, labels)
        )
        score = getattr(self, "log_likelihood_", None) if data is None else _native.score(model, data)
        facts = [] if score is None else [("Log-likelihood", f"{score:.4f}")]
        facts.append(("Free parameters", str(model.free_parameters())))
        if self.state_names_:
            facts.append(
                ("States", ", ".join(f"{state} = {name}" for state, name in enumerate(self.state_names_)))
            )
        return Summary(*_native.summary(model, data, facts))

    def plot(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        groups: Key = None,
        columns: str | Sequence[str | int] | None = None,
    ) -> Figure:
        """A matplotlib figure of the series shaded by state, over the probability of each state.

        It shows these `columns`, or else the first six that the model observes.
        """
        from ._plot import plot

        table, fields = self._table(X, lengths, groups), self._fields()
        states, probabilities = (
            self.predict(X, lengths, groups=groups),
            self.predict_proba(X, lengths, groups=groups),
        )
        return plot(table, fields, names_of(columns), states, probabilities, self.state_names_)

    def _emission_arrays(self, arrays: dict[tuple[int | None, str], FloatArray]) -> dict[str, Any]:
        """Arrays in the shapes of the emissions' native parameters, in the user's names and shapes."""
        raise NotImplementedError

    def _bind_described(
        self, X: Observations, lengths: Any, groups: Key, labels: Key = None
    ) -> tuple[Model, Data]:
        """As `_bind`, for work that needs the emissions' distributions and not only their likelihoods."""
        return self._named_model(), self._table(X, lengths, groups, labels).data(
            self._fields(), self.state_names_
        )

    def _by_name(self, model: Model, arrays: dict[tuple[int | None, str], FloatArray]) -> dict[str, Any]:
        named: dict[str, Any] = {name: values for (owner, name), values in arrays.items() if owner is None}
        if model.covariates is None:
            transmat = getattr(self, "transmat_", None)
            named["transmat"] = _chain.as_matrix(model, named["transmat"].ravel(), transmat)
        else:
            named["transition_coefficients"] = _chain.as_matrix(model, named["transition_coefficients"])
        return named | self._emission_arrays(arrays)
