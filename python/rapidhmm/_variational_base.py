"""The base class for a variational model with emissions of your own."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _native, _priors
from ._base import BaseHMM
from ._native import Model
from ._typing import AnyArray, FloatArray, Seed

#: The letter in `params` and `init_params` of each of the chain's distributions.
CHAIN_LETTERS = {"startprob": "s", "transmat": "t"}


class VariationalBaseHMM(BaseHMM):
    """A `BaseHMM` with Dirichlet posteriors over its start and transitions, fitted by variational Bayes.

    Beside the hooks of `BaseHMM`, override `_compute_subnorm_log_likelihood`, and extend
    `_compute_lower_bound` to take off the divergence of the emissions' posterior from their prior.
    `startprob_prior` and `transmat_prior` are concentrations; by default each distribution's sum to one.
    """

    startprob_posterior_: FloatArray
    transmat_posterior_: FloatArray
    #: exp E[ln p] under the posteriors, which an E-step uses in place of the probabilities.
    startprob_subnorm_: FloatArray
    transmat_subnorm_: FloatArray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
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
    ) -> None:
        self._take_arguments(locals())

    def _init(self, X: AnyArray, lengths: Any = None) -> None:
        super()._init(X, lengths)
        states, sequences = self.n_components, 1 if lengths is None else len(lengths)
        for name, count in ("startprob", sequences), ("transmat", len(X) / states):
            guess, prior = np.asarray(getattr(self, f"{name}_")), getattr(self, f"{name}_prior")
            prior = _priors.spread(1 / states if prior is None else prior, guess.shape, f"{name}_prior")
            for attribute, value in (
                (f"{name}_prior_", prior.copy()),
                (f"{name}_posterior_", prior + count * guess),
            ):
                if CHAIN_LETTERS[name] in self.init_params or not hasattr(self, attribute):
                    setattr(self, attribute, value)
        self._take_means()

    def _compute_subnorm_log_likelihood(self, X: AnyArray) -> FloatArray:
        """E[ln p(row | state)] under the posterior, for one sequence: rows × states."""
        if type(self)._compute_subnorm_likelihood is VariationalBaseHMM._compute_subnorm_likelihood:
            raise NotImplementedError("a subclass must override _compute_subnorm_log_likelihood")
        with np.errstate(divide="ignore"):
            return np.log(self._compute_subnorm_likelihood(X))

    def _compute_subnorm_likelihood(self, X: AnyArray) -> FloatArray:
        """The exponential of that."""
        with np.errstate(under="ignore"):
            return np.exp(self._compute_subnorm_log_likelihood(X))

    def _estep_begin(self) -> None:
        self.startprob_subnorm_, self.transmat_subnorm_ = (self._dirichlet(name)[0] for name in CHAIN_LETTERS)

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        return curr_logprob - sum(self._dirichlet(name)[1] for name in CHAIN_LETTERS)

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        for name, counts in ("startprob", stats["start"]), ("transmat", stats["trans"]):
            if CHAIN_LETTERS[name] in self.params:
                setattr(self, f"{name}_posterior_", getattr(self, f"{name}_prior_") + counts)
        self._take_means()

    def _estep_chain(self) -> Model:
        return _native.weighted_chain(self.startprob_subnorm_, self.transmat_subnorm_, self.n_jobs)

    def _estep_log_likelihoods(self, X: AnyArray) -> FloatArray:
        return np.asarray(self._compute_subnorm_log_likelihood(X), float)

    def _dirichlet(self, name: str) -> tuple[FloatArray, float]:
        """exp E[ln p] under a posterior, and its divergence from the prior."""
        posterior, prior = getattr(self, f"{name}_posterior_"), getattr(self, f"{name}_prior_")
        weights, divergence = _native.dirichlet_terms(posterior, prior, self.n_components)
        return weights.reshape(np.shape(posterior)), divergence

    def _take_means(self) -> None:
        for name in CHAIN_LETTERS:
            posterior = np.asarray(getattr(self, f"{name}_posterior_"), float)
            setattr(self, f"{name}_", posterior / posterior.sum(axis=-1, keepdims=True))
