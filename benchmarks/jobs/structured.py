"""Jobs on large chains with a structure: cycles, a line, a product, and rank one."""

import numpy as np
from scipy import sparse

from . import structured_loops as loops
from . import tools
from .cells import Cell, along, close, normalized, same_best_path, same_values, stays
from .loop_tools import log


def beats(rng, rows, fastest, slowest, bar):
    """A cycle of states for each tempo and beat of the bar, which emit no beat, a beat or a downbeat."""
    intervals = np.arange(fastest, slowest + 1)
    tempo = np.exp(-100 * abs(intervals / intervals[:, None] - 1))
    tempo = normalized(np.where(tempo > 1e-16, tempo, 0))
    sizes = np.tile(intervals, bar)
    last, states = np.cumsum(sizes) - 1, sizes.sum()
    first = last - sizes + 1
    emission_of = np.concatenate([16 * np.arange(n) < n for n in sizes]).astype(int)
    emission_of[: intervals.sum()] *= min(bar, 2)
    inner, turns = np.setdiff1d(np.arange(states), last), np.kron(np.roll(np.eye(bar), 1, 1), tempo)
    i, j = turns.nonzero()
    moves = np.r_[inner, last[i]], np.r_[inner + 1, first[j]]
    start = np.full(states, 1 / states)
    transmat = sparse.csr_array((np.r_[np.ones(len(inner)), turns[i, j]], moves))

    gaps = (fastest + slowest) / 2 * (1 + 0.2 * np.sin(np.arange(rows) / 20)) + rng.normal(0, 0.7, rows)
    onsets = np.cumsum(gaps).astype(int)
    onsets = onsets[onsets < rows]
    heard = rng.uniform(0.001, 0.05, (rows, min(bar, 2)))
    heard[onsets, np.where(np.arange(len(onsets)) % bar, 0, -1)] = rng.uniform(0.3, 0.9, len(onsets))
    table = np.log(np.c_[(1 - heard.sum(1)) / 15, heard])

    layout = [a.astype(np.uint32) for a in (first, last, emission_of.nonzero()[0])]
    columns, log_tempo = emission_of.astype(np.uint8), log(tempo)
    yield Cell(
        "viterbi",
        lambda rh: rh.inference.viterbi(start, transmat, table, emission_of=emission_of),
        lambda: loops.beats_viterbi(
            *layout, log_tempo, table, columns, np.empty((rows, len(sizes))), np.empty(rows, int)
        ),
        same_best_path(
            lambda z: log(start[z[0]]) + log(transmat[z[:-1], z[1:]]).sum() + along(table, emission_of[z])
        ),
    )
    yield Cell(
        "score",
        lambda rh: rh.inference.log_likelihood(start, transmat, table, emission_of=emission_of),
        lambda: loops.beats_score(*layout, tempo, table, columns),
        close,
    )


def alignment(rng, rows, states, phones, ends):
    """A transcript's states in a line, each of which stays, advances or skips, on a network's scores."""
    emission_of = rng.integers(phones, size=states)
    weights = rng.dirichlet([30, 10, 2], states).T
    transmat = sparse.diags_array([weights[d, : states - d] for d in range(3)], offsets=range(3))
    transmat = sparse.csr_array(transmat / transmat.sum(1)[:, None])
    start, end = 1.0 * (np.arange(states) == 0), 1.0 * (np.arange(states) >= states - ends)
    table = rng.normal(0, 1.5, (rows, phones))
    table[np.arange(rows), emission_of[np.sort(rng.integers(states - 2 * ends, size=rows))]] += 5
    table = np.log(normalized(np.exp(table)))

    log_moves = log([np.r_[np.zeros(d), transmat.diagonal(d)] for d in range(3)])
    columns = emission_of.astype(np.uint32)
    yield Cell(
        "viterbi",
        lambda rh: rh.inference.viterbi(start, transmat, table, emission_of=emission_of, endprob=end),
        lambda: loops.alignment_viterbi(
            log_moves, table, columns, ends, np.empty((rows, states), np.uint8), np.empty(rows, int)
        ),
        same_best_path(
            lambda z: (
                log(start[z[0]] * end[z[-1]])
                + log(transmat[z[:-1], z[1:]]).sum()
                + along(table, emission_of[z])
            )
        ),
    )


def ctc(rng, rows, letters, alphabet):
    """A transcript with a blank around each letter, on a network's scores. The blank is symbol 0."""
    transcript = rng.integers(1, alphabet, letters)
    emission_of = np.r_[np.c_[np.zeros(letters, int), transcript].ravel(), 0]
    states, may_skip = len(emission_of), emission_of[2:] != emission_of[:-2]
    moves = sparse.csr_array(
        sparse.diags_array([np.ones(states), np.ones(states - 1), 1.0 * may_skip], offsets=range(3))
    )
    start, end = 1.0 * (np.arange(states) < 2), 1.0 * (np.arange(states) >= states - 2)
    table = rng.normal(0, 1.5, (rows, alphabet))
    table[np.arange(rows), emission_of[np.sort(rng.integers(states, size=rows))]] += 5
    table = np.log(normalized(np.exp(table)))
    yield Cell(
        "viterbi",
        lambda rh: rh.inference.viterbi(
            start, moves, table, emission_of=emission_of, endprob=end, normalized=False
        ),
        lambda: tools.forced_alignment(table, transcript),
        lambda ours, theirs: close([along(table, emission_of[ours[1]]), along(table, theirs)], ours[0]),
        "torchaudio",
    )


def pitch(rng, rows, bins, reach):
    """Voiced or not, times a pitch that moves at most `reach` bins a row."""
    switch, window = np.array([[0.99, 0.01], [0.02, 0.98]]), reach + 1.0 - abs(np.arange(-reach, reach + 1))
    band = sparse.diags_array(list(window), offsets=range(-reach, reach + 1), shape=(bins, bins))
    totals = band.sum(1)
    band, start = sparse.csr_array(band / totals[:, None]), np.full(2 * bins, 0.5 / bins)
    melody = bins // 2 + (bins // 3 * np.sin(np.cumsum(rng.normal(0, 0.03, rows)))).astype(int)
    table = rng.normal(-12, 2, (rows, 2 * bins))
    table[np.arange(rows), melody + bins * stays(rng, rows, 2, 40)] += 10

    def log_joint(z):
        half, tone = np.divmod(z, bins)
        moves = switch[half[:-1], half[1:]] * band[tone[:-1], tone[1:]]
        return log(start[z[0]]) + log(moves).sum() + along(table, z)

    def viterbi(rh):
        return rh.inference.viterbi(start, rh.Kronecker(switch, band), table)

    logs = log(switch), log(window), log(totals)
    yield Cell(
        "viterbi",
        viterbi,
        lambda: loops.pitch_viterbi(*logs, table, np.empty(table.shape), np.empty(rows, int)),
        same_best_path(log_joint),
    )
    transmat, likelihoods = np.kron(switch, band.toarray()), np.exp(table.T - table.max())
    yield Cell(
        "viterbi",
        viterbi,
        lambda: tools.dense_path(start, transmat, likelihoods),
        lambda ours, theirs: close(log_joint(theirs), ours[0]),
        "librosa",
    )


def haplotypes(rng, sites, panel_size, error):
    """Li and Stephens's model: the query copies a panel."""
    founders = rng.random((sites, 40)) < rng.beta(0.5, 1.5, (sites, 1))
    lines = [founders[np.arange(sites), stays(rng, sites, 40, 200)] for _ in range(panel_size + 1)]
    alleles = (np.transpose(lines) ^ (rng.random((sites, panel_size + 1)) < error)).astype(np.int8)
    query, panel = alleles[:, 0].copy(), alleles[:, 1:].copy()
    start, jump = np.full(panel_size, 1 / panel_size), -np.expm1(-rng.exponential(0.005, sites))

    def table():
        """Sites x alleles."""
        return np.where(query[:, None] == [0, 1], np.log1p(-error), np.log(error))

    def posteriors(rh):
        found = rh.inference.forward_backward(
            start, rh.StayOrJump(jump), table(), emission_of=panel, counts=False
        )
        return found.log_likelihood, found.posteriors

    def viterbi(rh):
        return rh.inference.viterbi(start, rh.StayOrJump(jump), table(), emission_of=panel)

    def log_joint(z):
        moves = (1 - jump[1:]) * (z[1:] == z[:-1]) + jump[1:] / panel_size
        return log(start[z[0]]) + log(moves).sum() + along(table(), panel[np.arange(sites), z])

    data = panel, query, jump, error
    yield Cell("posterior", posteriors, lambda: loops.copying_posteriors(*data, np.empty(panel.shape)))
    yield Cell(
        "viterbi",
        viterbi,
        lambda: loops.copying_viterbi(*data, np.empty(panel.shape, bool), np.empty(sites, int)),
        same_best_path(log_joint),
    )

    # Where the query and the whole panel agree, lshmm allows no error.
    excess = -np.log1p(-error) * (alleles == query[:, None]).all(1).sum()

    def as_ours(check):
        return lambda ours, theirs: check(ours, (theirs[0] - excess, theirs[1]))

    yield Cell(
        "posterior", posteriors, lambda: tools.copying_posteriors(*data), as_ours(same_values), "lshmm"
    )
    check = as_ours(same_best_path(log_joint))
    yield Cell("viterbi", viterbi, lambda: tools.copying_viterbi(*data), check, "lshmm")
