"""Variational Bayes: a posterior over the parameters, in which states that are not needed fall out of use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from . import _chain, _native, _priors, _renumbering
from ._built_in import BuiltInHMM
from ._fitting import Draft
from ._monitor import follow
from ._native import Data, Model, Options
from ._results import Search
from ._typing import AnyArray, FloatArray, Matrix, Seed
from ._variational_base import CHAIN_LETTERS
from .families import Gaussian
from .hmm import CategoricalHMM, GaussianHMM

__all__ = ["VariationalCategoricalHMM", "VariationalGaussianHMM"]

_Arrays = dict[str, FloatArray]
_Shapes = dict[str, tuple[int, ...]]


class _Variational(BuiltInHMM):
    """A hyperparameter has an argument `name_prior`, and attributes `name_prior_` and `name_posterior_`."""

    #: The letter in `params` and `init_params` of each hyperparameter.
    _hyperparameters: ClassVar[dict[str, str]] = CHAIN_LETTERS

    startprob_prior_: FloatArray
    startprob_posterior_: FloatArray
    transmat_prior_: FloatArray
    transmat_posterior_: FloatArray

    def _shapes(self, model: Model) -> _Shapes:
        """The shape of each hyperparameter."""
        return {"startprob": (model.states,), "transmat": (model.states, model.states)}

    def _overrides(self, hooks: Any) -> bool:
        if found := super()._overrides(hooks):
            own = ", ".join(sorted(hook for hook in hooks if BuiltInHMM._overrides(self, {hook})))
            raise TypeError(f"the variational estimators call no hooks, but {own} is overridden")
        return found

    def partial_fit(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """Is not available for variational Bayes."""
        raise NotImplementedError("the variational estimators have no partial_fit")

    def permute(self, order: Sequence[int] | AnyArray) -> Self:
        """Renumbers the states, with their priors and posteriors, so that state k is the old `order[k]`."""
        shapes, before = self._shapes(self._current()), dict(vars(self))
        super().permute(order)
        is_tied = getattr(self, "covariance_type", None) == "tied"
        for name in shapes.keys() - ({"dof", "scale"} if is_tied else set()):
            renumbered = _renumbering.by_move if name == "transmat" else _renumbering.by_state
            for attribute in before.keys() & {f"{name}_prior_", f"{name}_posterior_"}:
                setattr(self, attribute, renumbered(before[attribute], list(order)))
        return self

    def _configure_chain(self, model: Model) -> None:
        self._hold_chain(model)

    def _set_priors(self, model: Model) -> None:
        """The priors go to the fit itself, and are not those of a point estimate."""

    def _estimate(self, draft: Draft) -> dict[str, Any]:
        model, data, shapes = draft.model, draft.data, self._shapes(draft.model)
        if not isinstance(data, Data):
            raise TypeError("the variational estimators need their data in memory")
        prior, posterior = self._kept(model, "prior"), self._kept(model, "posterior")
        for name in shapes.keys() - prior.keys():
            if (value := getattr(self, f"{name}_prior")) is not None:
                prior[name] = _flat(model, name, _priors.spread(value, shapes[name], f"{name}_prior"))

        def run(options: Options) -> _native.Report:
            nonlocal prior, posterior
            report, prior, posterior = _native.fit_variational(model, data, prior, posterior, options)
            return report

        fitter = self._fitter()
        if fitter.users_monitor is None:
            outcome = fitter.outcome(run(fitter.options()), model.states)
        else:
            step = Options(1, None, self.n_init, fitter.seed)
            follow(fitter.users_monitor, lambda: run(step).history[0], self.n_iter)
            outcome = {"search_": Search.of_one_start(fitter.users_monitor.history[-1], False)}
        beliefs = {
            f"{name}_{role}_": _chain.as_matrix(model, arrays[name])
            if name == "transmat"
            else arrays[name].reshape(shape)[()]
            for role, arrays in (("prior", prior), ("posterior", posterior))
            for name, shape in shapes.items()
        }
        return outcome | beliefs | {"log_likelihood_": _native.score(model, data)}

    def _kept(self, model: Model, role: str) -> _Arrays:
        """The priors or the posteriors that are set, and that `init_params` does not ask to make anew."""
        arrays = {}
        for name, shape in self._shapes(model).items():
            attribute = f"{name}_{role}_"
            if self._hyperparameters[name] not in self.init_params and hasattr(self, attribute):
                values = np.asarray(getattr(self, attribute), float)
                if values.shape != shape:
                    raise ValueError(f"{attribute} must have shape {shape}, but has shape {values.shape}")
                arrays[name] = _flat(model, name, values)
        return arrays


def _shape(model: Model, parameter: str) -> tuple[int, ...]:
    return tuple(model.shape(parameter))


def _flat(model: Model, name: str, values: FloatArray) -> FloatArray:
    return (_chain.on_moves(model, values) if name == "transmat" else values).ravel()


class VariationalCategoricalHMM(_Variational, CategoricalHMM):
    """A hidden Markov model of symbols, with Dirichlet posteriors over its probabilities.

    `startprob_`, `transmat_` and `emissionprob_` are the posterior means, which inference uses.
    `monitor_.history` holds the lower bound on the log evidence.

    Args:
        startprob_prior, transmat_prior, emissionprob_prior: Dirichlet concentrations. By default, those of
            each distribution are equal and sum to one.

    The other arguments are those of `rapidhmm.hmm.CategoricalHMM`.
    """

    _hyperparameters: ClassVar = _Variational._hyperparameters | {"emissionprob": "e"}

    emissionprob_prior_: FloatArray
    emissionprob_posterior_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        emissionprob_prior: Any = None,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        n_init: int | None = None,
        n_jobs: int | None = None,
        transition_mask: Matrix = None,
    ) -> None:
        self._take_arguments(locals())

    def _shapes(self, model: Model) -> _Shapes:
        return super()._shapes(model) | {"emissionprob": _shape(model, "probabilities")}


class VariationalGaussianHMM(_Variational, GaussianHMM):
    """A Gaussian hidden Markov model, with normal-Wishart posteriors over its means and precisions.

    `means_` is `means_posterior_`, and `covars_` is `scale_posterior_` over `dof_posterior_`; inference
    uses them. `monitor_.history` holds the lower bound on the log evidence.

    Args:
        startprob_prior, transmat_prior: Dirichlet concentrations. By default, those of each distribution are
            equal and sum to one.
        means_prior, beta_prior: A prior worth `beta_prior` observations (by default one) at `means_prior` (by
            default the mean of the data).
        dof_prior: The Wishart degrees of freedom; by default the number of columns.
        scale_prior: The inverse Wishart scale, in the compact shape of `covariance_type`. By default it is
            diagonal: 0.001, times the column's variance where that is below one.

    The other arguments are those of `rapidhmm.hmm.GaussianHMM`.
    """

    _hyperparameters: ClassVar = _Variational._hyperparameters | {
        "means": "m",
        "beta": "m",
        "dof": "c",
        "scale": "c",
    }

    means_prior_: FloatArray
    beta_prior_: FloatArray
    beta_posterior_: FloatArray
    dof_prior_: FloatArray | float
    dof_posterior_: FloatArray | float
    scale_prior_: FloatArray
    scale_posterior_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        means_prior: Any = None,
        beta_prior: Any = None,
        dof_prior: Any = None,
        scale_prior: Any = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        n_init: int | None = None,
        n_jobs: int | None = None,
        transition_mask: Matrix = None,
    ) -> None:
        self._take_arguments(locals())

    @property
    def means_posterior_(self) -> FloatArray:
        """The centre of each state's posterior over its mean: another name for `means_`."""
        return self.means_

    @means_posterior_.setter
    def means_posterior_(self, means: Any) -> None:
        self.means_ = means

    def _family(self, **values: Any) -> Gaussian:
        return Gaussian(self.covariance_type, **values)

    def _shapes(self, model: Model) -> _Shapes:
        return super()._shapes(model) | {
            "means": _shape(model, "mean"),
            "beta": (model.states,),
            "dof": () if self.covariance_type == "tied" else (model.states,),
            "scale": _shape(model, "covariance"),
        }
