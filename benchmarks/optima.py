"""How often a default fit reaches the best optimum of simulated problems that have many."""

from bisect import bisect
from dataclasses import dataclass, field

import numpy as np
import tables
from scipy.linalg import expm

import rapidhmm as rh
from rapidhmm.families import Family

SEEDS = range(5)


@dataclass(frozen=True)
class Problem:
    """Data, the model to fit, and the states that generated each row. The observed columns come first."""

    x: np.ndarray
    lengths: list[int]
    states: np.ndarray
    family: Family
    options: dict = field(default_factory=dict)
    other_columns: int = 0
    #: The column of times, if the model needs one.
    time: int | None = None

    def model(self, **options) -> rh.HMM:
        emissions = {tuple(range(self.x.shape[1] - self.other_columns)): self.family}
        return rh.HMM(int(self.states.max()) + 1, emissions, n_jobs=1, **self.options, **options)

    def fitted(self, model, **keywords) -> rh.HMM:
        return model.fit(self.x, self.lengths, time=self.time, **keywords)

    def fit(self, seed, **options) -> rh.HMM:
        return self.fitted(self.model(random_state=seed, **options))

    def fit_from_truth(self) -> rh.HMM:
        """EM from the model that is fitted to the generating states."""
        model = self.fitted(self.model(random_state=0), labels=self.states)
        return self.fitted(model.set_params(warm_start=True))

    def fit_plainly(self, seed) -> rh.HMM:
        """Baum-Welch until a step gains less than 0.01, from a few random rows for each state."""
        states, labels = int(self.states.max()) + 1, np.full(len(self.x), -1)
        firsts = 20 * np.sort(np.random.default_rng(seed).choice(len(self.x) // 20, states, replace=False))
        labels[firsts[:, None] + np.arange(5)] = np.arange(states)[:, None]
        model = self.fitted(self.model(random_state=seed, n_init=1, n_iter=0), labels=labels)
        return self.fitted(model.set_params(warm_start=True, n_iter=500, tol=0.01))


def walk(transmat, firsts, length, rng) -> np.ndarray:
    """The states of one sequence for each first state."""
    rows, path = np.cumsum(transmat, 1)[:, :-1].tolist(), []
    for state in firsts:
        for draw in rng.random(length).tolist():
            path.append(state)
            state = bisect(rows[state], draw)
    return np.array(path)


def sticky(states, stay, rng) -> np.ndarray:
    moves = rng.dirichlet(np.ones(states), states) * (1 - np.eye(states))
    return stay * np.eye(states) + (1 - stay) * moves / moves.sum(1, keepdims=True)


def symbols(shares, path, rng) -> np.ndarray:
    return (np.cumsum(shares, 1)[path, :-1] < rng.random((len(path), 1))).sum(1, keepdims=True)


def stepwise(states) -> np.ndarray:
    return np.eye(states, dtype=bool) | np.eye(states, k=1, dtype=bool)


def many_states(rng) -> Problem:
    """25 Gaussian states in four columns."""
    path = walk(sticky(25, 0.9, rng), [0], 7000, rng)
    return Problem(rng.normal(rng.normal(0, 3, (25, 4))[path]), [7000], path, rh.Gaussian("diag"))


def mixtures(rng) -> Problem:
    """Six states of three scattered components each."""
    path = walk(sticky(6, 0.9, rng), [0], 5000, rng)
    x = rng.normal(rng.normal(0, 6, (6, 3, 2))[path, rng.integers(3, size=5000)])
    return Problem(x, [5000], path, rh.GaussianMixture(3))


def cycle(rng) -> Problem:
    """Eleven overlapping states that follow each other round a ring."""
    path = walk(0.95 * np.roll(np.eye(11), 1, 1) + 0.05 * np.eye(11), [0], 5000, rng)
    return Problem(rng.normal(rng.normal(0, 2, (11, 1))[path]), [5000], path, rh.Gaussian("diag"))


def change_points(rng, rows=6000) -> Problem:
    """Nine segments of very uneven length in one sequence."""
    path = np.repeat(
        np.arange(9), rows // 80 + rng.multinomial(rows - 9 * (rows // 80), rng.dirichlet([0.7] * 9))
    )
    levels = np.cumsum(rng.choice([-1, 1], 9) * rng.uniform(0.9, 2, 9))
    options = {"transition_mask": stepwise(9)}
    return Problem(rng.normal(levels[path, None]), [rows], path, rh.Gaussian("diag"), options)


def wear(rng) -> Problem:
    """Machines that enter at different stages of ten, and whose six sensors drift."""
    means = rng.normal(0, 2.5, 6) * np.linspace(0, 1, 10)[:, None] ** 2 + rng.normal(0, 0.3, (10, 6))
    stays = rng.uniform(4, 25, 10)
    paths = [
        np.repeat(np.arange(first, 10), rng.geometric(1 / stays[first:]))
        for first in rng.integers(4, size=70)
    ]
    path, options = np.concatenate(paths), {"transition_mask": stepwise(10)}
    return Problem(rng.normal(means[path]), list(map(len, paths)), path, rh.Gaussian("diag"), options)


def words(rng) -> Problem:
    """Nine states that seldom repeat, each of which uses a few of 300 symbols."""
    path = walk(0.95 * rng.dirichlet(np.full(9, 0.25), 9) + 0.05 / 9, [0], 25_000, rng)
    shares = rng.dirichlet(np.full(300, 0.04), 9)
    shares *= shares > 0.005
    return Problem(
        symbols(shares / shares.sum(1, keepdims=True), path, rng), [25_000], path, rh.Categorical()
    )


def spells(rng) -> Problem:
    """Nine long-lasting symbols, and only four states for them."""
    leave = rng.uniform(0.02, 0.1, 9)
    transmat = np.diag(1 - leave) + np.outer(leave, rng.dirichlet(np.full(9, 3.0)))
    path = walk(transmat, rng.integers(9, size=400), 50, rng)
    return Problem(path[:, None], [50] * 400, path % 4, rh.Categorical())


def life_courses(rng) -> Problem:
    """Nine stages that never go back, and only five left-to-right states for them."""
    onward = np.triu(rng.exponential(size=(9, 9)) ** 2, 1) + np.diag([0] * 8 + [1])
    path = walk(0.85 * np.eye(9) + 0.15 * onward / onward.sum(1, keepdims=True), [0] * 1500, 18, rng)
    options = {"transition_mask": np.triu(np.ones((5, 5), bool))}
    return Problem(path[:, None], [18] * 1500, path * 5 // 9, rh.Categorical(), options)


def clusters(rng) -> Problem:
    """Two kinds of sequence with three states each, which use the same six symbols."""
    mask, transmat = np.kron(np.eye(2), np.ones((3, 3))) > 0, np.zeros((6, 6))
    transmat[:3, :3], transmat[3:, 3:] = sticky(3, 0.93, rng), sticky(3, 0.9, rng)
    path = walk(transmat, rng.integers(6, size=400), 40, rng)
    x = symbols(rng.dirichlet(np.full(6, 0.15), 6), path, rng)
    return Problem(x, [40] * 400, path, rh.Categorical(), {"transition_mask": mask})


def time_of_day(rng) -> Problem:
    """Hourly counts of ten animals, in four states whose transitions follow the clock."""
    angle = 2 * np.pi * np.arange(24 * 12) / 24
    clock = np.column_stack([np.sin(angle), np.cos(angle)])
    odds = np.exp(
        rng.normal(-2.3, 0.5, (4, 4)) + np.einsum("tc,ijc->tij", clock, rng.normal(0, 1, (4, 4, 2)))
    )
    odds[:, range(4), range(4)] = 1
    rows = [rng.integers(4, size=10)]
    for matrix in odds[1:] / odds[1:].sum(2, keepdims=True):
        rows.append(symbols(matrix, rows[-1], rng).ravel())
    path = np.transpose(rows)
    means = np.geomspace(0.6, 90, 4)[path] * rng.lognormal(0, 0.5, (10, 1))
    x = np.column_stack([rng.poisson(rng.gamma(5, means / 5)).ravel(), np.tile(clock, (10, 1))])
    options = {"transition_covariates": [1, 2]}
    return Problem(x, [len(clock)] * 10, path.ravel(), rh.NegativeBinomial(), options, other_columns=2)


def strategies(rng) -> Problem:
    """Binary choices in five states, which weigh three cues differently."""
    path, cues = walk(sticky(5, 0.96, rng), rng.integers(5, size=40), 300, rng), rng.normal(size=(12_000, 3))
    weights = rng.normal(0, 2, (5, 4))[path]
    choice = rng.logistic(weights[:, 0] + (weights[:, 1:] * cues).sum(1)) > 0
    family = rh.Bernoulli(covariates=[1, 2, 3])
    return Problem(np.column_stack([choice, cues]), [300] * 40, path, family, other_columns=3)


def slopes(rng) -> Problem:
    """Seven Gaussian regressions whose lines cross."""
    path, dose = walk(sticky(7, 0.85, rng), [0], 5000, rng), rng.normal(size=(5000, 2))
    y = rng.normal(rng.normal(0, 1, 7)[path] + (rng.normal(0, 2.5, (7, 2))[path] * dose).sum(1))
    return Problem(np.column_stack([y, dose]), [5000], path, rh.Gaussian(covariates=[1, 2]), other_columns=2)


def seen_at_visits(rates, firsts, visits, rng) -> tuple[np.ndarray, np.ndarray]:
    """The states and the times of one sequence for each first state, in continuous time."""
    gaps, path = rng.gamma(2, 0.5, (visits, len(firsts))), [np.asarray(firsts)]
    for matrices in expm((rates - np.diag(rates.sum(1))) * gaps[1:, :, None, None]):
        path.append(symbols(matrices[range(len(firsts)), path[-1]], range(len(firsts)), rng).ravel())
    return np.transpose(path).ravel(), gaps.cumsum(0).T.ravel()


def stages(rng) -> Problem:
    """Two markers of a disease with seven stages, seen at uneven times."""
    rates = np.diag(rng.uniform(0.15, 0.6, 6), 1)
    path, times = seen_at_visits(rates, rng.integers(4, size=400), 12, rng)
    x = np.column_stack([rng.normal(rng.normal(0.5, 1.5, (7, 2)).cumsum(0)[path]), times])
    options = {"transitions": rh.Rates(), "transition_mask": stepwise(7)}
    return Problem(x, [12] * 400, path, rh.Gaussian("diag"), options, other_columns=1, time=2)


def relapses(rng) -> Problem:
    """Five states in continuous time, with every move allowed, which show in ten symbols."""
    path, times = seen_at_visits(sticky(5, 0, rng) * 0.25, rng.integers(5, size=300), 25, rng)
    x = np.column_stack([symbols(rng.dirichlet(np.full(10, 0.3), 5), path, rng), times])
    return Problem(
        x, [25] * 300, path, rh.Categorical(), {"transitions": rh.Rates()}, other_columns=1, time=1
    )


def phases(rng) -> Problem:
    """Five overlapping states with regular stays, in one long sequence."""
    visited = walk(sticky(5, 0, rng), [0], 600, rng)
    path = visited.repeat(1 + rng.poisson(rng.uniform(8, 40, 5)[visited]))
    x = rng.normal(rng.normal(0, 1, (5, 2))[path])
    return Problem(x, [len(path)], path, rh.Gaussian("diag"), {"durations": rh.Poisson()})


def bouts(rng) -> Problem:
    """Counts in four states with negative binomial stays, two of which have nearly the same rate."""
    visited = walk(sticky(4, 0, rng), [0], 700, rng)
    path = visited.repeat(1 + rng.negative_binomial(6, 6 / (6 + np.array([3, 25, 8, 12])[visited])))[:6000]
    x = rng.poisson(np.array([1, 1.6, 5, 9])[path, None])
    return Problem(x, [300] * 20, path, rh.Poisson(), {"durations": rh.NegativeBinomial()})


PROBLEMS = (
    many_states,
    mixtures,
    cycle,
    change_points,
    wear,
    words,
    spells,
    life_courses,
    clusters,
    time_of_day,
    strategies,
    slopes,
    stages,
    relapses,
    phases,
    bouts,
)


def hits():
    """Default fits that end within 1 + 10⁻⁵ |log-likelihood| of the best that any fit here has reached.

    The others are EM from the truth, a search of 150 starts, and ten runs of plain Baum-Welch. A default
    fit's cost is its time as a share of that of fifty such runs.
    """
    row = tables.table("problem", "hits", "worst shortfall", "best over EM from the truth", "seconds", "cost")
    for number, build in enumerate(PROBLEMS):
        problem = build(np.random.default_rng(number))
        fits, seconds = tables.timed(lambda p=problem: [p.fit(seed) for seed in SEEDS])
        plain, yardstick = tables.timed(lambda p=problem: [p.fit_plainly(seed) for seed in range(10)])
        truth, longer = problem.fit_from_truth(), problem.fit(len(SEEDS), n_init=150)
        best = max(
            fit.log_likelihood_ for fit in [*fits, *plain, truth, longer] if not fit.search_.is_degenerate
        )
        shortfalls = np.array([best - fit.log_likelihood_ for fit in fits])
        row(
            build.__name__.replace("_", " "),
            f"{np.sum(np.abs(shortfalls) <= 1 + 1e-5 * abs(best))} of {len(fits)}",
            f"{shortfalls.max():.1f}",
            f"{best - truth.log_likelihood_:+.1f}",
            tables.rounded(seconds / len(fits)),
            tables.rounded(seconds / len(fits) / (5 * yardstick)),
        )


def long_chain():
    """The time of a default fit of nine left-to-right states to one sequence."""
    row = tables.table("rows", "seconds", "over EM from the truth")
    for rows in 3000, 30_000, 300_000:
        problem = change_points(np.random.default_rng(0), rows)
        fit, seconds = tables.timed(lambda p=problem: p.fit(0))
        gain = fit.log_likelihood_ - problem.fit_from_truth().log_likelihood_
        row(f"{rows:,}", tables.rounded(seconds), f"{gain:+.1f}")


if __name__ == "__main__":
    tables.run(__doc__, hits, long_chain)
