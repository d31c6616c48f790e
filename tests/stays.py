"""Random semi-Markov models, and slow references for them."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import rapidhmm as rh

FAMILIES = ("poisson", "negative-binomial", "categorical")


@dataclass
class Stays:
    """A model whose state k emits normal values about 1.5k, with the law of each state's stay less one."""

    start: np.ndarray
    jumps: np.ndarray
    family: object
    laws: list

    @classmethod
    def random(cls, rng, states, family, scale=2.0, absorbing=False):
        jumps = rng.random((states, states)) * (rng.random((states, states)) < 0.7)
        jumps += 0.2 * np.roll(np.eye(states), 1, axis=1)
        np.fill_diagonal(jumps, 0)
        if absorbing:
            jumps[-1] = np.eye(states)[-1]
        mean, shape = scale * rng.uniform(0.3, 2, states), rng.choice([0.3, 1, 2.5, 40], states)
        if family == "poisson":
            own, laws = rh.Poisson(rate=mean), [stats.poisson(one) for one in mean]
        elif family == "negative-binomial":
            own = rh.NegativeBinomial(mean=mean, shape=shape)
            laws = [stats.nbinom(size, size / (size + one)) for one, size in zip(mean, shape, strict=True)]
        else:
            weights = rng.random((states, int(2 * scale))) ** 2
            weights[0, 1] = weights[1, -1] = 0
            weights /= weights.sum(1, keepdims=True)
            own = rh.Categorical(probabilities=weights)
            laws = [stats.rv_discrete(values=(range(len(row)), row)) for row in weights]
        return cls(rng.dirichlet(np.ones(states)), jumps / jumps.sum(1, keepdims=True), own, laws)

    @property
    def means(self):
        return 1.5 * np.arange(len(self.start))

    def model(self, family=None, **options):
        emissions = {"y": family or rh.Gaussian(mean=self.means, covariance=1.0)}
        values = {"startprob": self.start, "transmat": self.jumps, "durations": self.family}
        return rh.HMM(len(self.start), emissions, **values | options)

    def log_densities(self, y):
        return np.nan_to_num(stats.norm.logpdf(np.asarray(y)[:, None], self.means))

    def tables(self, rows):
        """States × ages: the log-probabilities that a stay ends at an age, and that it reaches it."""
        with np.errstate(divide="ignore"):
            ending = np.array([law.logpmf(np.arange(rows + 4000)) for law in self.laws])
        lasting = np.logaddexp.accumulate(ending[:, ::-1], axis=1)[:, ::-1]
        is_absorbing = self.jumps.diagonal() > 0
        ending[is_absorbing], lasting[is_absorbing] = -np.inf, 0
        return ending[:, :rows], lasting[:, :rows]

    def paths(self, rows):
        """Every path of so many rows, and its probability."""
        paths = np.array(list(itertools.product(range(len(self.start)), repeat=rows)))
        (ending, lasting), chances = np.exp(self.tables(rows)), []
        for path in paths.tolist():
            stays = [(state, len(list(run)) - 1) for state, run in itertools.groupby(path)]
            chance = self.start[path[0]] * lasting[stays[-1]]
            for stay, (state, _) in itertools.pairwise(stays):
                chance *= ending[stay] * self.jumps[stay[0], state]
            chances.append(chance)
        return paths, np.array(chances)

    def joint(self, paths, chances, y):
        """The probability of each path together with these first values."""
        return chances * np.exp(self.log_densities(y)[np.arange(len(y)), paths[:, : len(y)]].sum(1))

    def forward(self, y, add=special.logsumexp):
        """Rows × states: the log-weight of the values so far and of the state, with no stay left out."""
        (ending, lasting), out = self.tables(len(y)), []
        with np.errstate(divide="ignore"):
            entry, jumps = np.log(self.start), np.log(self.jumps)
        weights = np.zeros((len(entry), 0))
        for row, logs in enumerate(self.log_densities(y), 1):
            weights = np.column_stack([entry, weights]) + logs[:, None]
            out.append(add(weights + lasting[:, :row], axis=1))
            entry = add(add(weights + ending[:, :row], axis=1)[:, None] + jumps, axis=0)
        return np.array(out)


def by_state(paths, weights):
    """Rows × states: the share of the weight that has each state at each row."""
    return np.einsum("p,ptk->tk", weights, np.eye(paths.max() + 1)[paths]) / weights.sum()
