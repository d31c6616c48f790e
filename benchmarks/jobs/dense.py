"""Jobs on dense chains: matrices that change by row, slow forgetting, large vocabularies, and short calls."""

from functools import cache, partial

import numpy as np
from hmmlearn import hmm as hmmlearn

from . import dense_loops as loops
from .cells import (
    Cell,
    along,
    close,
    each,
    estimator,
    normalized,
    same_best_path,
    score_and_posteriors,
    stays,
)
from .loop_tools import log


def copy_number(rng, rows, states, gaps):
    """Probes at uneven distances, with a matrix for each size of gap."""
    change = np.geomspace(1e-5, 0.05, gaps)[:, None, None] * rng.uniform(0.5, 2, (states, 1))
    matrices = (1 - change) * np.eye(states) + change * rng.dirichlet(np.full(states, 3.0), states)
    start, index = np.full(states, 1 / states), rng.integers(gaps, size=rows)
    depth = stays(rng, rows, states, 300) + rng.normal(0, 0.8, rows)
    table = -0.5 * ((depth[:, None] - np.arange(states)) / 0.8) ** 2

    smooth, decode = loops.few_posteriors(states), loops.few_viterbi(states)
    logs = log(start), log(matrices)
    yield Cell(
        "posterior",
        lambda rh: score_and_posteriors(
            rh.inference.forward_backward(start, matrices, table, transmat_index=index, counts=False)
        ),
        lambda: smooth(start, matrices, index, table, np.empty(table.shape), np.empty(table.shape)),
    )
    yield Cell(
        "viterbi",
        lambda rh: rh.inference.viterbi(start, matrices, table, transmat_index=index),
        lambda: decode(*logs, index, table, np.empty(table.shape, np.uint8), np.empty(rows, int)),
        same_best_path(
            lambda z: log(start[z[0]]) + log(matrices[index[1:], z[:-1], z[1:]]).sum() + along(table, z)
        ),
    )


def map_route(rng, rows, roads):
    """Map matching: each fix has its own candidate roads, and each move a log weight from its detour."""
    log_weights, table = -rng.exponential(5, (rows, roads, roads)), -2 * rng.normal(size=(rows, roads)) ** 2
    decode = loops.lattice_viterbi(roads)
    yield Cell(
        "viterbi",
        lambda rh: rh.inference.viterbi(np.zeros(roads), log_weights, table, log=True),
        lambda: decode(log_weights, table, np.empty(table.shape), np.empty(rows, int)),
        same_best_path(lambda z: log_weights[np.arange(1, rows), z[:-1], z[1:]].sum() + along(table, z)),
    )


def map_score(rng, rows, roads):
    """The same lattice with plain weights, summed over all routes."""
    weights, table = (
        np.exp(-rng.exponential(5, (rows, roads, roads))),
        -2 * rng.normal(size=(rows, roads)) ** 2,
    )
    score = loops.lattice_score(roads)
    yield Cell(
        "score",
        lambda rh: rh.inference.log_likelihood(np.ones(roads), weights, table, normalized=False),
        lambda: score(weights, table),
        close,
    )


def coalescent(rng, rows, states, memory):
    """As in PSMC: a dense chain of ages that moves once in about `memory` rows, seen in rare differences."""
    age = np.geomspace(0.03, 6, states)
    leave = (age / memory)[:, None]
    transmat = (1 - leave) * np.eye(states) + leave * normalized(age * np.exp(-age / np.sqrt(age[:, None])))
    start, differs = normalized(age * np.exp(-age)), -np.expm1(-0.05 * age)
    emissionprob = np.c_[1 - differs, differs]
    x = (rng.random(rows) < differs[stays(rng, rows, states, memory)]).astype(np.uint8)

    def ours(rh):
        model = estimator(
            rh.hmm.CategoricalHMM,
            states,
            {"n_iter": 1, "n_features": 2},
            startprob=start.copy(),
            transmat=transmat.copy(),
            emissionprob=emissionprob.copy(),
        ).fit(x[:, None])
        return model.startprob_, model.transmat_, model.emissionprob_

    step = loops.em_step(states)
    yield Cell("em step", ours, lambda: step(start, transmat, emissionprob, x, np.empty((rows, states))))


def tagger(rng, tokens, tags, words):
    """Every token's tag is known, so a fit is counting, with a tenth added to each count."""
    lengths = 1 + rng.poisson(rng.gamma(3, 8, tokens // 25))
    x = rng.zipf(1.1, lengths.sum()) % words
    z = (7 * x + rng.geometric(0.8, len(x))) % tags

    def ours(rh):
        priors = dict.fromkeys(["startprob_prior", "transmat_prior", "emissionprob_prior"], 1.1)
        model = rh.hmm.CategoricalHMM(tags, n_features=words, **priors).fit(x[:, None], lengths, labels=z)
        return model.startprob_, model.transmat_, model.emissionprob_

    def peer():
        firsts, moves = np.cumsum(lengths) - lengths, z[:-1] * tags + z[1:]
        within = np.bincount(moves, minlength=tags**2) - np.bincount(moves[firsts[1:] - 1], minlength=tags**2)
        emitted = np.bincount(z * words + x, minlength=tags * words).reshape(tags, words) + 0.1
        emitted /= emitted.sum(1, keepdims=True)
        starts = np.bincount(z[firsts], minlength=tags)
        return normalized(starts + 0.1), normalized(within.reshape(tags, tags) + 0.1), emitted

    yield Cell("fit", ours, peer)


def sentences(rng, calls, tags, words):
    """A tagger with a large vocabulary, called on one sentence at a time. The peer is hmmlearn."""
    p = {
        "startprob": rng.dirichlet(np.ones(tags)),
        "transmat": rng.dirichlet(np.ones(tags), tags),
        "emissionprob": rng.dirichlet(np.full(words, 0.5), tags),
    }
    texts = [rng.zipf(1.1, (n, 1)) % words for n in rng.integers(5, 45, calls)]
    model = cache(lambda hmm: estimator(hmm.CategoricalHMM, tags, {"n_features": words}, **p))

    def log_joint(x, z):
        return log(
            np.r_[p["startprob"][z[0]], p["transmat"][z[:-1], z[1:]], p["emissionprob"][z, x[:, 0]]]
        ).sum()

    yield Cell(
        "viterbi",
        lambda rh: [model(rh.hmm).decode(x) for x in texts],
        lambda: [model(hmmlearn).decode(x) for x in texts],
        each([same_best_path(partial(log_joint, x)) for x in texts]),
        "hmmlearn",
    )


def crf(rng, batch, rows, tags):
    """Each padded sequence's log partition, and its gradient. The rest of the loss needs no chain."""
    log_start, log_transmat, log_end = (
        rng.normal(size=tags),
        rng.normal(size=(tags, tags)),
        rng.normal(size=tags),
    )
    scores, lengths = rng.normal(0, 3, (batch, rows, tags)), rng.integers(rows // 4, rows + 1, batch)

    def ours(rh):
        is_real, gradient = np.arange(rows) < lengths[:, None], np.zeros(scores.shape)
        found = rh.inference.forward_backward(
            log_start, log_transmat, scores[is_real], lengths, endprob=log_end, log=True
        )
        gradient[is_real] = found.posteriors
        return found.log_likelihoods, gradient, found.transition_counts, found.start_counts

    loop = loops.crf_gradient(tags)
    weights = log_start, log_transmat, log_end
    yield Cell("gradient", ours, lambda: loop(*weights, scores, lengths, np.zeros(scores.shape)))


def short_series(rng, calls, rows, states):
    """A small Gaussian model, called on one series at a time."""
    start, means, variances = (
        np.full(states, 1 / states),
        1.5 * np.arange(states),
        rng.uniform(0.5, 1.5, states),
    )
    transmat = 0.95 * np.eye(states) + 0.05 * rng.dirichlet(np.full(states, 5.0), states)
    paths = [stays(rng, rows, states, 20) for _ in range(calls)]
    series = [rng.normal(means[z], np.sqrt(variances[z])) for z in paths]
    columns = [x[:, None] for x in series]
    model = cache(
        lambda hmm: estimator(
            hmm.GaussianHMM,
            states,
            startprob=start,
            transmat=transmat,
            means=means[:, None],
            covars=variances[:, None],
        )
    )

    smooth, decode = loops.gaussian_loops(states)
    plain, logs = (
        (start, transmat[None], means, variances),
        (log(start), log(transmat[None]), means, variances),
    )
    yield Cell(
        "posterior",
        lambda rh: list(map(model(rh.hmm).predict_proba, columns)),
        lambda: [smooth(*plain, x) for x in series],
    )
    yield Cell(
        "viterbi",
        lambda rh: list(map(model(rh.hmm).predict, columns)),
        lambda: [decode(*logs, x) for x in series],
    )
