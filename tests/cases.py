"""A model with two clearly separate states for each estimator of `hmm` and each covariance type."""

from dataclasses import dataclass, field

import numpy as np

import oracle as o
from rapidhmm import hmm

CHAIN = [[0.9, 0.1], [0.15, 0.85]]


@dataclass
class Case:
    truth: dict
    options: dict = field(default_factory=dict)

    @property
    def kind(self):
        return self.options.get("covariance_type", "diag")

    def built(self, parameters=None, **options):
        """An estimator that holds the parameters."""
        return o.build(parameters or self.truth, **self.options | options)

    def fresh(self, states=2, **options):
        """An estimator without parameters."""
        mixture = {"n_mix": 2} if "weights" in self.truth else {}
        return getattr(hmm, self.truth["family"])(
            states, **{"random_state": 0} | mixture | self.options | options
        )

    def simulate(self, rows, seed=0):
        return o.simulate(self.truth, rows, seed, self.options.get("n_trials"))

    def blurred(self):
        """Parameters near the truth, from which EM has some way to go."""
        p = self.truth | {"transmat": o.sticky(2, 0.6)}
        if "means" in p:
            return p | {"means": p["means"] + 0.7, "covars": p["covars"] * 4}
        if "lambdas" in p:
            return p | {"lambdas": (p["lambdas"] + p["lambdas"].mean(0)) / 2}
        return p | {"emissionprob": (p["emissionprob"] + 2 / p["emissionprob"].shape[1]) / 3}


SHAPES = {
    "spherical": [np.eye(2), np.eye(2) / 2],
    "diag": [np.diag([1, 0.5]), np.diag([0.7, 1.2])],
    "tied": [[[1, 0.4], [0.4, 0.8]]] * 2,
    "full": [[[1, 0.4], [0.4, 0.8]], [[0.7, -0.3], [-0.3, 1.2]]],
}
CASES = {
    "poisson": Case(o.model("PoissonHMM", CHAIN, lambdas=[[2, 30], [25, 4]])),
    "categorical": Case(
        o.model("CategoricalHMM", CHAIN, emissionprob=[[0.6, 0.36, 0.02, 0.02], [0.03, 0.01, 0.31, 0.65]])
    ),
    "multinomial": Case(
        o.model("MultinomialHMM", CHAIN, emissionprob=[[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]), {"n_trials": 20}
    ),
}
for kind, covars in SHAPES.items():
    gaussian = o.model("GaussianHMM", CHAIN, means=[[0, 0], [9, -8]], covars=covars)
    mixture = o.model(
        "GMMHMM",
        CHAIN,
        weights=[[0.4, 0.6], [0.7, 0.3]],
        means=[[[0, 0], [6, 0]], [[0, 14], [6, 14]]],
        covars=np.repeat(np.array(covars)[:, None], 2, 1),
    )
    CASES[f"gaussian-{kind}"] = Case(gaussian, {"covariance_type": kind})
    CASES[f"mixture-{kind}"] = Case(mixture, {"covariance_type": kind})
