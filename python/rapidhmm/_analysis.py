"""What an estimator says after its fit: forecasts, checks, uncertainty, tables and figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from . import _native, _random
from ._effects import Effects, effects
from ._estimator import Estimator
from ._native import Model
from ._predictions import Forecast, OneStep
from ._results import Estimates, StandardErrors, Summary
from ._settings import names_of
from ._time_to import TimeTo
from ._times import times_ahead
from ._typing import FloatArray, Keywords, Observations, Seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Analysable(Estimator):
    """An estimator with the methods that analyse its model."""

    def forecast(
        self,
        X: Observations,
        steps: int = 1,
        lengths: Any = None,
        *,
        future: Observations = None,
        each: bool = False,
        elapsed: Any = None,
        **keywords: Unpack[Keywords],
    ) -> Forecast:
        """The distribution of the `steps` rows after the last sequence, or with `each` after every sequence.

        `future` holds the covariates of those rows, if the model has any. It is the same for all sequences,
        and a single value in a dict stands for every step.

        With `Rates` it holds their times too, unless `elapsed` lists them as times since each sequence's last
        row; there is then a step for each of those.
        """
        model, data = self._bind_family(X, lengths, keywords, "decode")
        # Lags, the gaps of rates and the levels of random terms give each sequence covariates of its own.
        has_lags = self._schema is not None and self._schema.has_lags
        looks_back = has_lags or model.is_continuous or model.has_random_effects
        pasts = data.pasts()[0 if each else -1 :] if looks_back else [_native.Past()]
        times = None if elapsed is None else times_ahead(model, elapsed, steps)
        steps = steps if times is None else len(times)
        futures = [self._future(model, future, steps, past, times) for past in pasts]
        native = _native.Forecast(model, data, steps, futures, bool(each))
        return Forecast(native, model, squeeze=not each)

    def time_to(
        self,
        states: int | str | Sequence[int | str],
        X: Observations,
        lengths: Any = None,
        **keywords: Unpack[Keywords],
    ) -> TimeTo:
        """For each sequence, the wait from its last row until the chain is first in one of these `states`.

        A state is given by its number or its name, and "end" waits for the sequence to stop. Each sequence is
        taken to be unfinished, and its covariates keep the values of its last row.
        """
        names, given = self.state_names_ or [], list(states) if np.ndim(states) else [states]  # type: ignore[arg-type]
        waits_for_end = isinstance(states, str) and states == "end"
        if waits_for_end and "end" in names:
            raise ValueError('a state is named "end"; wait for it with ["end"], or rename it')
        for name in () if waits_for_end else given:
            if isinstance(name, str) and name not in names:
                advice = f"they are {names}" if names else "give its number, from 0, or assign state_names_"
                if name in (symbols := self._observed_symbols()):
                    advice = (
                        f"the one with that symbol is state {symbols.index(name)}, as states count from 0"
                    )
                raise ValueError(f"no state is named {name!r}; {advice}")
        numbers = (
            names.index(one) if isinstance(one, str) else _native.count(one, "a state") for one in given
        )
        model, data = self._bind(X, lengths, keywords)
        present = None
        if model.is_continuous and model.covariates:
            # The rates read each row's covariates in the row after it, so the data lack those of the last.
            table = self._table(X, lengths, keywords, "decode", model=model, schema=self._schema)
            present = table.encode(model.covariates, {})
        return TimeTo(_native.TimeTo(model, data, None if waits_for_end else list(numbers), present))

    def one_step(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> OneStep:
        """The distribution of every row, given the earlier rows of its sequence. It takes one pass."""
        model, data = self._bind_family(X, lengths, keywords, "decode")
        return OneStep(_native.OneStep(model, data), model, squeeze=False)

    def residuals(
        self, X: Observations, lengths: Any = None, *, random_state: Seed = 0, **keywords: Unpack[Keywords]
    ) -> FloatArray:
        """One-step-ahead normal pseudo-residuals: rows × columns, with NaN for a missing value.

        If the model is right, each column's residuals are independent and standard normal. A value that can
        tie, such as a count or a zero, is placed at random within its own probability.
        """
        return _native.residuals(
            *self._bind_family(X, lengths, keywords, "decode"), _random.seed(random_state)
        )

    def standard_errors(
        self, X: Observations, lengths: Any = None, *, sandwich: bool = False, **keywords: Unpack[Keywords]
    ) -> StandardErrors:
        """Standard errors from the curvature of the log-likelihood, given the training data.

        The keys are the parameters' names as in `fixed`, such as "transmat", "means" or "step.mean".
        With `sandwich`, they come from how the sequences differ, and weights are those of a survey.
        """
        model, data = self._bind_family(X, lengths, keywords, "score")
        values, on_boundary = _native.standard_errors(model, data, sandwich)
        return StandardErrors.of(self._as_attributes(model, values), self._as_attributes(model, on_boundary))

    def estimates(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        level: float = 0.95,
        sandwich: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Estimates:
        """Each free value with its standard error and its confidence interval, given the training data."""
        model, data = self._bind_family(X, lengths, keywords, "score")
        table, covariance, predicted = _native.estimates(model, data, level, sandwich)
        names, schema = self._usual_names(model), self._full_schema()
        for row in (*table, *predicted):
            row["parameter"] = names.get(row["parameter"], row["parameter"])
        terms = {row["term"] for row in predicted}
        levels = {term: schema.random_levels(schema.factor_of(term) or "") for term in terms}
        for row in predicted:
            row["level"] = levels[row["term"]][row["level"]]
        return Estimates(table, covariance, predicted)

    def _usual_names(self, model: Model) -> dict[str, str]:
        """What the user calls each native parameter. A parameter's first name is its usual one."""
        return {native: name for name, native in reversed(self._parameter_names(model).items())}

    def effects(
        self,
        X: Observations,
        covariate: str | int,
        lengths: Any = None,
        *,
        at: Mapping[Any, Any] | None = None,
        level: float = 0.95,
        sandwich: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Effects:
        """The model along a grid of one column, with confidence bands, given the training data.

        The other columns that it depends on have the values in `at`, or else their means and their commonest
        levels. Along a `cyclic` term, the occupancy is that of a chain which keeps going round the cycle.
        """
        model, _ = self._bind_family(X, lengths, keywords, "score")
        table = self._table(X, lengths, keywords, "score", model=model, schema=self._schema)
        return effects(model, table, covariate, at, level, sandwich)

    def summary(
        self,
        X: Observations = None,
        lengths: Any = None,
        *,
        sandwich: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Summary:
        """The parameters, dwell times and stationary distribution as tables.

        Given the training data, it also shows standard errors.
        """
        model, data = (
            (self._current(), None) if X is None else self._bind_family(X, lengths, keywords, "score")
        )
        score = getattr(self, "log_likelihood_", None) if data is None else _native.score(model, data)
        if data is not None and model.has_random_effects:
            score = _native.criteria(model, data)["log_likelihood"]
        return Summary(model, data, score, self.state_names_, self._remarks, sandwich)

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
        table, observed = self._observed(X, lengths, keywords)
        return plot(table, observed, names_of(columns), states, probabilities, self.state_names_)

    def plot_effects(
        self,
        X: Observations,
        covariate: str | int,
        lengths: Any = None,
        *,
        at: Mapping[Any, Any] | None = None,
        level: float = 0.95,
        sandwich: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Figure:
        """A matplotlib figure of the `effects` of one column on every part of the model that it acts on."""
        from ._plot_model import plot_effects

        found = self.effects(X, covariate, lengths, at=at, level=level, sandwich=sandwich, **keywords)
        return plot_effects(found, self._current(), self.state_names_)

    def plot_densities(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        columns: str | Sequence[str | int] | None = None,
        **keywords: Unpack[Keywords],
    ) -> Figure:
        """A matplotlib figure of each column's histogram, under each state's weighted density and their sum.

        It shows these `columns`, or else the first six that the model observes.
        """
        from ._plot_model import plot_densities

        model, data = self._bind_family(X, lengths, keywords, "decode")
        return plot_densities(model, data, names_of(columns), self.state_names_)

    def plot_residuals(
        self,
        X: Observations,
        lengths: Any = None,
        *,
        columns: str | Sequence[str | int] | None = None,
        random_state: Seed = 0,
        **keywords: Unpack[Keywords],
    ) -> Figure:
        """A matplotlib figure of the quantiles and the autocorrelations of each column's `residuals`.

        It shows these `columns`, or else the first six that hold numbers. The residuals of a categorical or
        binary column depend on the order of its symbols, so they are drawn only if it is named.
        """
        from ._plot_model import plot_residuals

        model, data = self._bind_family(X, lengths, keywords, "decode")
        return plot_residuals(model, data, names_of(columns), _random.seed(random_state))
