"""The base class for a model with emissions of your own."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any, ClassVar, Self

import numpy as np

from . import _chain, _hooks, _log, _native, _random
from ._data import Fields, Table
from ._estimator import Estimator, chain_addresses, warn_if_scarce
from ._inference import names_of
from ._monitor import is_users
from ._native import Data, Model
from ._stream import Stream
from ._typing import AnyArray, Emissions, FloatArray, IntArray, Key, Matrix, Observations, Seed

_ALL_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_LIKELIHOOD_HOOKS = frozenset(("_compute_likelihood", "_compute_log_likelihood"))
_FIT_HOOKS = _LIKELIHOOD_HOOKS | {
    "_init",
    "_check",
    "_check_and_set_n_features",
    "_estep_begin",
    "_do_estep",
    "_initialize_sufficient_statistics",
    "_accumulate_sufficient_statistics",
    "_compute_lower_bound",
    "_do_mstep",
}
_HOOKS = _FIT_HOOKS | {"_generate_sample_from_state", "_get_n_fit_scalars_per_param"}


class BaseHMM(Estimator):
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
        transition_covariates: The columns whose values in a row drive the move into that row.
        fixed: The names of parameters that keep the values that are set, such as "transmat".
    """

    #: The letter in `params` of each attribute that holds a parameter.
    _letters: ClassVar[dict[str, str]] = {
        "startprob_": "s",
        "transmat_": "t",
        "transition_coefficients_": "t",
    }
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
        transition_covariates: Sequence[str | int] | None = None,
        fixed: Sequence[str] | None = None,
    ) -> None:
        self._take_arguments(locals())

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        owners = {hook: next(owner for owner in cls.__mro__ if hook in vars(owner)) for hook in _HOOKS}
        cls._foreign_hooks = frozenset(
            hook for hook, owner in owners.items() if not owner.__module__.startswith("rapidhmm.")
        )

    def fit(self, X: Observations, lengths: Any = None, *, groups: Key = None, labels: Key = None) -> Self:
        """Estimates the parameters. If it fails or is interrupted, the estimator stays as it was.

        `labels` gives each row's known state, or names the column that does; -1 or null is unknown.
        """
        if self.implementation not in ("log", "scaling"):
            raise ValueError(f'implementation must be "log" or "scaling", not {self.implementation!r}')
        if self.init_params and not hasattr(self, "log_likelihood_"):
            self._warn_of_lost_values()
        if not self._overrides(_FIT_HOOKS):
            return super().fit(X, lengths, groups=groups, labels=labels)
        # A hook that was put on this object itself would not follow a copy of it.
        has_one_start = set(self.init_params) <= set("st") or not _HOOKS.isdisjoint(vars(self))
        n_init = (
            1
            if is_users(getattr(self, "monitor_", None)) or (has_one_start and not self.n_init)
            else self.n_init
        )
        _hooks.fit(self, Table(X, lengths, groups, labels), n_init)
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
        self._check()
        return _hooks.sample(self, n_samples, random_state, currstate, self._future(future))

    def stream(self, lag: int = 0) -> Stream:
        """An object whose `update(x)` gives the probabilities of `filter` as the rows arrive.

        With a `lag`, each row's answer comes that many rows later, and takes those rows into account.
        """
        return _hooks.stream(self, lag) if self._overrides(_LIKELIHOOD_HOOKS) else super().stream(lag)

    # The hooks

    def _init(self, X: AnyArray, lengths: Any = None) -> None:
        """Gives each parameter that `_needs_init` its first value."""
        self._check_and_set_n_features(X)
        states, generator = self.n_components, _random.generator(self.random_state)
        if self._needs_init("s", "startprob_"):
            self.startprob_ = np.full(states, 1 / states)
        if self._needs_init("t", "transmat_"):
            # Chance tells apart states whose emissions start alike; no move starts out near zero.
            model = Model(states, "free", None, None, self._draft_mask(None), None, self._silent, None, True)
            uniform = _chain.as_matrix(model, model.values(None, "transmat").ravel())
            weights = uniform * (generator.uniform(0.5, 1.5, uniform.shape) + states * np.eye(states))
            self.transmat_ = weights / weights.sum(axis=1, keepdims=True)
        if (counts := self._get_n_fit_scalars_per_param()) is not None:
            warn_if_scarce(sum(counts.get(letter, 0) for letter in self.params), X.size)

    def _needs_init(self, code: str, name: str) -> bool:
        """Whether `_init` is to set the attribute `name`, whose letter is `code`."""
        return not hasattr(self, name) or (code in self.init_params and not self._is_fixed(name))

    def _check_and_set_n_features(self, X: AnyArray) -> None:
        """Takes `n_features` from the training data."""
        self.n_features = X.shape[1]

    def _check(self) -> None:
        """Raises ValueError unless the parameters are valid, and makes arrays of them."""
        self._chain_alone()
        if self.start == "stationary":
            self.startprob_ = self.get_stationary_distribution()
        for name in self._letters:
            if isinstance(value := getattr(self, name, None), list | tuple):
                setattr(self, name, np.array(value, float))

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
        stats["trans"] += _hooks.transition_counts(self, lattice, fwdlattice)

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        """Updates the parameters that `params` lists from the sums of all sequences."""
        model = self._chain_alone()
        self._configure_chain(model)
        _native.maximize_chain(model, stats["start"], _chain.on_moves(model, np.asarray(stats["trans"])))
        self._assign(self._chain_attributes(model))

    def _estep_begin(self) -> None:
        """Called before each E-step."""

    def _do_estep(
        self, X: AnyArray, lengths: Any, labels: AnyArray | None = None
    ) -> tuple[dict[str, Any], float]:
        """The sums of all sequences, and their log-likelihood."""
        return _hooks.expect(self, X, lengths, labels)

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        """What the monitor is told of a step that began at this log-likelihood."""
        return curr_logprob

    # What the E-step of the hooks asks for

    def _estep_chain(self) -> Model:
        return _hooks.precomputed(self)

    def _estep_log_likelihoods(self, X: AnyArray) -> FloatArray:
        return _hooks.log_likelihoods(self, X)

    # What `Estimator` asks for

    def _overrides(self, hooks: Set[str]) -> bool:
        """Whether the user has replaced any of these hooks, in a subclass or on this object."""
        return not (self._foreign_hooks.isdisjoint(hooks) and self.__dict__.keys().isdisjoint(hooks))

    def _emissions(self) -> Emissions:
        raise NotImplementedError(
            f"this needs a built-in family of emissions, and those of {type(self).__name__} are its own"
        )

    def _fields(self) -> list[Fields]:
        names, symbols = getattr(self, "feature_names_in_", None), getattr(self, "symbols_", None)
        return [
            Fields(
                None if names is None else names_of(names), (), None if symbols is None else names_of(symbols)
            )
        ]

    def _bind(self, X: Observations, lengths: Any, groups: Key) -> tuple[Model, Data]:
        self._check()
        return _hooks.bind(self, self._table(X, lengths, groups))

    def _draft_fields(self, table: Table) -> list[Fields]:
        return [Fields(table.spare())]

    def _column_attributes(self, field: Fields, named: bool) -> dict[str, Any]:
        return {
            "feature_names_in_": np.array(field.observed, object) if named else None,
            "symbols_": None if field.symbols is None else np.array(field.symbols, object),
        }

    def _start_value(self, attribute: str) -> Any:
        if self._letters[attribute] in self.init_params and not self._is_fixed(attribute):
            return None
        return getattr(self, attribute, None)

    def _require_plain_steps(self) -> None:
        if self._overrides(_FIT_HOOKS):
            raise NotImplementedError("partial_fit cannot run the hooks of a subclass")

    def _configure_chain(self, model: Model) -> None:
        super()._configure_chain(model)
        if "s" not in self.params and not model.starts_stationary:
            model.hold(None, "startprob")
        if "t" not in self.params:
            model.hold(*chain_addresses(model)["transmat"])

    def _count_parameters(self) -> int:
        counts = self._get_n_fit_scalars_per_param()
        if counts is None:
            raise NotImplementedError(
                "aic and bic need the subclass to override _get_n_fit_scalars_per_param"
            )
        return sum(counts.values())

    def _warn_of_lost_values(self) -> None:
        for attribute, letter in self._letters.items():
            if letter in self.init_params and hasattr(self, attribute) and not self._is_fixed(attribute):
                name = attribute.lstrip("_")
                _log.warn(f"{name} is set, but will be overwritten because init_params contains {letter!r}.")
