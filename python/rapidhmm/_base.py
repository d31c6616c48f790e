"""The base class of hmmlearn's estimators, which runs the hooks that a subclass overrides.

The subclass gives the likelihoods of one sequence at a time, and the engine runs the recursions on them.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any, ClassVar, NoReturn, Self, Unpack

import numpy as np

from . import _chain, _constraints, _hooks, _log, _native, _priors, _random
from ._analysis import Analysable
from ._estimator import Estimator
from ._fitting import Draft, warn_if_scarce
from ._lattice import Lattice
from ._native import Data, Model
from ._settings import names_of
from ._stream import Stream, read_rows
from ._table import Table, are_leading
from ._typing import AnyArray, Covariates, Fixed, FloatArray, IntArray, Keywords, Matrix, Observations, Seed

_ALL_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#: The log-likelihood that the start and the transitions each give up, so that an estimate rules nothing out.
_ROOM = 1e-5


class BaseHMM(Analysable):
    """A hidden Markov model whose emissions a subclass defines, while the recursions run in the engine.

    To infer states, override `_compute_log_likelihood` (or `_compute_likelihood`). To fit, extend `_init`,
    `_initialize_sufficient_statistics`, `_accumulate_sufficient_statistics` and `_do_mstep`, each by calling
    `super()` first. To sample, override `_generate_sample_from_state`.

    Args:
        n_components: The number of states.
        startprob_prior, transmat_prior: Dirichlet concentrations; 1 is no prior.
        algorithm: The decoder that `predict` uses: "viterbi" or "map".
        random_state: A seed or a NumPy generator.
        n_iter: The most steps that each start takes. By default the fit runs to convergence.
        tol: Stops a fit at the first step that gains less than this.
        verbose: Prints the progress of a fit to standard error.
        params: The letters of the parameters that a fit updates: "s" for `startprob_`, "t" for `transmat_`.
        init_params: The letters of those that it guesses anew even if they are set.
        implementation: "log" or "scaling". Results are the same; hooks get their tables in these terms.
        n_init: The number of starts. By default, as many as the problem needs.
        n_jobs: The number of threads. By default `OMP_NUM_THREADS`, or else one a core.
        start: "free" to estimate `startprob_`, or "stationary" to tie it to `transmat_`.
        transition_mask: States × states, dense or sparse: true where a move is allowed.
        transition_covariates: The columns whose values in a row drive the move into that row, or a formula.
        fixed: The names of parameters that keep the values that are set, such as "transmat"; or a dict of
            single values to hold, in which None is free.
    """

    #: The letter in `params` of each attribute that holds a parameter.
    _letters: ClassVar[dict[str, str]] = {
        "startprob_": "s",
        "transmat_": "t",
        "transition_coefficients_": "t",
        "transition_shared_coefficients_": "t",
    }
    _watched: ClassVar = (*Estimator._watched, "feature_names_in_", "symbols_", "_positions")
    _reads_as_given: ClassVar = True
    #: Whether the emissions are of a built-in family.
    _has_family: ClassVar[bool] = False
    #: The hooks that come from outside this package.
    _foreign_hooks: ClassVar[frozenset[str]] = frozenset()

    params: str
    init_params: str
    implementation: str
    n_features: int
    #: The names of the observed columns, if the training data had any.
    feature_names_in_: AnyArray
    #: The text of each symbol, if the observations are strings.
    symbols_: AnyArray
    #: The positions of the observed columns in an array, if covariates came before or between them.
    _positions: list[str] | None = None

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = _ALL_LETTERS,
        init_params: str = _ALL_LETTERS,
        implementation: str = "log",
        *,
        n_init: int | None = None,
        n_jobs: int | None = None,
        start: str = "free",
        transition_mask: Matrix = None,
        transition_covariates: Covariates = None,
        fixed: Fixed = None,
    ) -> None:
        self._take_arguments(locals())

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._watched = (*{*cls._watched, *cls._letters},)
        cls._foreign_hooks = _hooks.foreign_in(cls)

    @property
    def n_parameters_(self) -> int:
        """The number of values that the fit was free to change, which `aic` and `bic` charge for."""
        if not self._overrides(_hooks.COUNTING):
            return super().n_parameters_
        counts = self._get_n_fit_scalars_per_param()
        if counts is None:
            raise NotImplementedError(
                "aic and bic need the subclass to override _get_n_fit_scalars_per_param"
            )
        return sum(counts.values())

    def fit(self, X: Observations, lengths: Any = None, **keywords: Unpack[Keywords]) -> Self:
        """Estimates the parameters. If it fails or is interrupted, the estimator stays as it was."""
        if self.implementation not in ("log", "scaling"):
            raise ValueError(f'implementation must be "log" or "scaling", not {self.implementation!r}')
        if self.init_params and not hasattr(self, "log_likelihood_"):
            self._warn_of_lost_values()
        if not self._overrides(_hooks.FIT):
            return super().fit(X, lengths, **keywords)
        table = self._table(X, lengths, keywords, "fit", columns=self._covariates(), rest="all")
        _hooks.fit(self, table)
        return self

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
        if self._has_family and not self._overrides({"_generate_sample_from_state"}):
            return super().sample(n_samples, random_state, currstate, future=future)
        self._check()
        generator = _random.generator(self.random_state if random_state is None else random_state)
        model, seed = self._chain_model(_chain.NO_EMISSIONS), _random.seed(generator)
        states = _native.sample(model, n_samples, seed, currstate, self._future(model, future, n_samples))[1]
        draws = [self._generate_sample_from_state(state, random_state=generator) for state in states]
        return np.atleast_2d(draws), states

    def stream(self, lag: int = 0, *, time: str | None = None) -> Stream:
        """An object whose `update(x)` gives the probabilities of `filter` as the rows arrive.

        With a `lag`, each row's answer comes that many rows later, and takes those rows into account.
        """
        if not self._overrides(_hooks.LIKELIHOOD):
            return super().stream(lag, time=time)
        twin = _hooks.copy_of(self)
        twin._check()
        model, schema = twin._likelihood_model(), twin._full_schema()
        if schema.has_lags:
            raise NotImplementedError(
                "a subclass with its own likelihood cannot stream with lag() in a formula"
            )
        width = getattr(twin, "n_features", 1) + len(schema.sources(model.covariates or []))

        def data(rows: Observations, past: object) -> Data:
            return twin._likelihood_data(read_rows(rows, schema, True, **twin._columns_read()))

        return Stream(model, lag, data, width, twin._symbols() or ())

    # The hooks

    def _init(self, X: AnyArray, lengths: Any = None) -> None:
        """Gives each parameter that `_needs_init` its first value."""
        self._check_and_set_n_features(X)
        states, generator = self.n_components, _random.generator(self.random_state)
        if self._needs_init("s", "startprob_"):
            self.startprob_ = np.full(states, 1 / states)
        if self._needs_init("t", "transmat_"):
            # Chance tells apart states whose emissions start alike; no move starts out near zero.
            model = _chain.model(
                self, dict.fromkeys(_chain.ATTRIBUTES), _chain.NO_EMISSIONS, None, draft=True
            )
            uniform = _chain.as_matrix(model, model.values("transmat").ravel())
            weights = uniform * (generator.uniform(0.5, 1.5, uniform.shape) + states * np.eye(states))
            self.transmat_ = weights / weights.sum(axis=1, keepdims=True)
        if (counts := self._get_n_fit_scalars_per_param()) is not None:
            warn_if_scarce(sum(counts.get(letter, 0) for letter in self.params), X.size)

    def _needs_init(self, code: str, name: str) -> bool:
        """Whether `_init` is to set the attribute `name`, whose letter is `code`."""
        if name == "startprob_" and self.start == "stationary":
            return False
        is_fixed = name.strip("_") in _constraints.whole(self.fixed)
        return not hasattr(self, name) or (code in self.init_params and not is_fixed)

    def _check_and_set_n_features(self, X: AnyArray) -> None:
        """Takes `n_features` from the training data."""
        self.n_features = X.shape[1]

    def _check(self) -> None:
        """Raises ValueError unless the parameters are valid, and makes arrays of them."""
        self._chain_model()
        for name in self._letters:
            if isinstance(value := vars(self).get(name), list | tuple):
                vars(self)[name] = np.array(value, float)

    def _check_sum_1(self, name: str) -> None:
        """Raises ValueError unless the attribute `name` sums to one along its last axis."""
        sums = np.sum(getattr(self, name), axis=-1)
        if not np.allclose(sums, 1):
            raise ValueError(f"{name} must sum to 1, but sums to {sums}")

    def _get_n_fit_scalars_per_param(self) -> dict[str, int] | None:
        """The number of free values under each letter of `params`. `aic` and `bic` need it."""
        return None

    def _compute_log_likelihood(self, X: AnyArray) -> FloatArray:
        """ln p(row | state) for one sequence: rows × states."""
        if not self._overrides({"_compute_likelihood"}):
            raise NotImplementedError(
                "a subclass must override _compute_log_likelihood or _compute_likelihood"
            )
        with np.errstate(divide="ignore"):
            return np.log(self._compute_likelihood(X))

    def _compute_likelihood(self, X: AnyArray) -> FloatArray:
        """p(row | state) for one sequence: rows × states."""
        with np.errstate(under="ignore"):
            return np.exp(self._compute_log_likelihood(X))

    def _generate_sample_from_state(self, state: int, random_state: Any) -> Any:
        """One row drawn from a state's distribution, with this NumPy generator."""
        return ()

    def _initialize_sufficient_statistics(self) -> dict[str, Any]:
        """Empty sums: `nobs` counts sequences, `start` their first states and `trans` their moves."""
        states = self.n_components
        return {"nobs": 0, "start": np.zeros(states), "trans": np.zeros((states, states))}

    def _accumulate_sufficient_statistics(
        self,
        stats: dict[str, Any],
        X: AnyArray,
        lattice: FloatArray,
        posteriors: FloatArray,
        fwdlattice: Any,
        bwdlattice: Any,
    ) -> None:
        """Adds one sequence to `stats`. `lattice` holds its likelihoods, and `posteriors` its state
        probabilities; all four tables are rows × states."""
        stats["nobs"] += 1
        stats["start"] += posteriors[0]
        stats["trans"] += self._transition_counts(lattice, fwdlattice)

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        """Updates the parameters that `params` lists from the sums of all sequences."""
        model = self._chain_model()
        names = _constraints.chain_names(model)
        fixed = dict.fromkeys(_constraints.whole(self.fixed), True) | _constraints.single(self.fixed)
        _constraints.hold(model, {name: fixed[name] for name in fixed if name in names}, names, for_fit=True)
        self._configure_chain(model)
        starts, moves = stats["start"], _chain.on_moves(model, np.asarray(stats["trans"]))
        if not model.starts_stationary:
            starts = starts + self._room("s", model.values("startprob"))
        _native.maximize_chain(model, starts, moves + self._room("t", model.values("transmat").ravel()))
        self._assign(_chain.attributes(model, model.values_by_part()[0], self))

    def _estep_begin(self) -> None:
        """Called before each E-step."""

    def _do_estep(
        self, X: AnyArray, lengths: Any, labels: AnyArray | None = None
    ) -> tuple[dict[str, Any], float]:
        """The sums of all sequences, and their log-likelihood."""
        stats, total = self._initialize_sufficient_statistics(), 0.0
        self._estep_begin()
        model, sequences = self._estep_chain(), _hooks.split(X, lengths)
        known = [None] * len(sequences) if labels is None else _hooks.split(labels, lengths)
        for sequence, states in zip(sequences, known, strict=True):
            logs = self._estep_log_likelihoods(sequence)
            log_likelihood, posteriors, counts = _native.expect(model, Data((logs,), None, states))
            forward, backward = Lattice.pair(
                model, logs, self.implementation, _chain.as_matrix(model, counts)
            )
            self._accumulate_sufficient_statistics(
                stats, sequence, forward.frames, posteriors, forward, backward
            )
            total += log_likelihood
        return stats, total

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        """What the monitor is told of a step that began at this log-likelihood."""
        return curr_logprob

    # What the hooks are built on

    def _overrides(self, hooks: Set[str]) -> bool:
        """Whether the user has replaced any of these hooks, in a subclass or on this object."""
        return not (self._foreign_hooks.isdisjoint(hooks) and self.__dict__.keys().isdisjoint(hooks))

    def _end_fit_by_hooks(self, rows: AnyArray, lengths: IntArray, labels: AnyArray | None) -> None:
        """Called after steps that were not plain ones from given values."""

    def _likelihood_model(self) -> Model:
        """The chain, for data that are log-likelihoods."""
        return self._chain_model((("precomputed", {}, self.n_components, None, {}, {}),))

    def _estep_chain(self) -> Model:
        return self._likelihood_model()

    def _estep_log_likelihoods(self, X: AnyArray) -> FloatArray:
        return _hooks.log_likelihoods(self, X)

    def _transition_counts(self, frames: FloatArray, forward: object) -> FloatArray:
        """The expected number of each move in one sequence."""
        if isinstance(forward, Lattice):
            return forward.transition_counts
        with np.errstate(divide="ignore"):
            logs = np.log(frames) if self.implementation == "scaling" else frames
        model = self._estep_chain()
        counts: FloatArray = _chain.as_matrix(model, _native.expect(model, Data((logs,)))[2])
        return counts

    def _room(self, letter: str, probabilities: FloatArray) -> AnyArray:
        """Counts that keep possible whatever is possible now. Plain steps from given values get none."""
        is_plain = self.n_iter is not None and letter not in self.init_params
        return (probabilities > 0) * (0.0 if is_plain else _ROOM / probabilities.size)

    def _configure_chain(self, model: Model) -> None:
        """Tells the model of the chain's priors, and holds what `params` leaves out."""
        _priors.on_chain(model, self.startprob_prior, self.transmat_prior)
        self._hold_chain(model)

    def _hold_chain(self, model: Model) -> None:
        if "s" in self.params and "t" in self.params:
            return
        for name in model.chain_parameters():
            if self._letters[f"{name}_"] not in self.params:
                model.hold(name)

    def _training_symbols(self, table: Table) -> list[str] | None:
        """The symbols of a fit to this table, if it has any. It fails if the table's columns do not suit."""
        return None

    def _warn_of_lost_values(self) -> None:
        for attribute, letter in self._letters.items():
            if attribute in vars(self) and self._needs_init(letter, attribute):
                name = attribute.lstrip("_")
                _log.warn(f"{name} is set, but will be overwritten because init_params contains {letter!r}.")

    # What `Estimator` asks for

    def _bind(
        self, X: Observations, lengths: Any, keywords: Keywords, purpose: str = "decode", remote: bool = False
    ) -> tuple[Model, Data]:
        attributes = self.__dict__
        if (
            self._foreign_hooks
            or "_compute_log_likelihood" in attributes
            or "_compute_likelihood" in attributes
        ):
            self._check()
            if self._overrides(_hooks.LIKELIHOOD):
                table = self._table(
                    X, lengths, keywords, purpose, schema=self._full_schema(), **self._columns_read()
                )
                return self._likelihood_model(), self._likelihood_data(table)
        return Estimator._bind(self, X, lengths, keywords, purpose, remote)

    def _likelihood_data(self, table: Table) -> Data:
        """The log-likelihoods of a table's rows, followed by the covariates of the transitions."""
        covariates = self._chain_model().covariates or []
        logs = _hooks.log_likelihoods(
            self, table.matrix(self._names() or table.rest, self._symbols()), table.lengths()
        )
        names = [*(f"log-likelihood of state {state}" for state in range(self.n_components)), *covariates]
        return table.wrap(names, [logs, table.encode(covariates, {}).values()] if covariates else [logs])

    def _observed(
        self, X: Observations, lengths: Any, keywords: Keywords
    ) -> tuple[Table, dict[str, list[str] | None]]:
        table = self._table(X, lengths, keywords, "decode", schema=self._schema, **self._columns_read())
        return table, dict.fromkeys(self._names() or table.rest, self._symbols())

    def _criteria(self, X: Observations, lengths: Any, keywords: Keywords) -> dict[str, float]:
        own = self.n_parameters_ if self._overrides(_hooks.COUNTING) else None
        model, data = self._bind(X, lengths, keywords, "score", True)
        return _native.criteria(model if self._overrides(_hooks.LIKELIHOOD) else self._current(), data, own)

    def _current(self) -> Model:
        if self._overrides(_hooks.LIKELIHOOD):
            self._refuse_own_emissions()
        return super()._current()

    def _build(self, for_fit: bool = False) -> Model:
        self._refuse_own_emissions()

    def _draft(self, X: Observations, lengths: Any, keywords: Keywords) -> Draft:
        self._refuse_own_emissions()

    def _refuse_own_emissions(self) -> NoReturn:
        raise NotImplementedError(
            f"this needs a built-in family of emissions, and those of {type(self).__name__} are its own"
        )

    def _names(self) -> list[str] | None:
        return names_of(getattr(self, "feature_names_in_", self._positions)) or None

    def _column_attributes(
        self, columns: Sequence[str], are_named: bool, symbols: Sequence[str] | None
    ) -> dict[str, Any]:
        """The attributes that tell of the observed columns and their symbols."""
        is_placed = are_named or are_leading(columns)
        return {
            "feature_names_in_": np.array(columns, object) if are_named else None,
            "_positions": None if is_placed else list(columns),
            "symbols_": np.array(symbols, object) if symbols else None,
        }

    def _symbols(self) -> list[str] | None:
        return names_of(getattr(self, "symbols_", None)) or None

    def _columns_read(self) -> dict[str, Any]:
        """The options of `read` that pick the columns which the hooks get, and the covariates."""
        names = self._names()
        return {"columns": [*(names or ()), *self._covariates()], "rest": False if names else "all"}
