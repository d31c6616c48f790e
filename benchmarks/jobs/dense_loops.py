"""Specialists' loops for dense chains. Each function compiles a loop for exactly `k` states.

A loop fills in the arrays that it is given last.
"""

import numpy as np

from .loop_tools import NEVER, aligned, compiled, exp, larger, local, product


def exponentials(k):
    """Each row's likelihoods relative to its largest, and the sum of the logarithms taken out."""

    @compiled
    def loop(table, likelihoods):
        shift = 0.0
        for begin in range(0, len(table), 256):
            block, out = table[begin : begin + 256], likelihoods[begin : begin + 256]
            for t in range(len(block)):
                most = NEVER
                for j in range(k):
                    most = larger(most, block[t, j])
                for j in range(k):
                    out[t, j] = block[t, j] - most
                shift += most
            flat = out.reshape(-1)
            for n in range(len(flat)):
                flat[n] = exp(flat[n])
        return shift

    return loop


def few_posteriors(k):
    """With no `index`, the first matrix makes every move."""
    relative, multiply = exponentials(k), product(k)

    @compiled
    def loop(start, matrices, index, table, likelihoods, posteriors):
        rows, score = len(table), relative(table, likelihoods)
        carried, weighted = local(k), local(k)
        for j in range(k):
            carried[j] = start[j]
        for t in range(rows):
            m, total = 0 if index is None else index[min(t + 1, rows - 1)], 0.0
            for j in range(k):
                weighted[j] = carried[j] * likelihoods[t, j]
                total += weighted[j]
            multiply(weighted, matrices[m], carried)
            for j in range(k):
                posteriors[t, j] = weighted[j]
            if total < 1e-100:
                score += np.log(total)
                for j in range(k):
                    carried[j] /= total
                total = 1.0
        score += np.log(total)
        for j in range(k):
            carried[j] = 1.0
        for t in range(rows - 1, -1, -1):
            m, total, size = 0 if index is None else index[t], 0.0, 0.0
            for j in range(k):
                total += posteriors[t, j] * carried[j]
                weighted[j] = carried[j] * likelihoods[t, j]
                size += weighted[j]
            for j in range(k):
                posteriors[t, j] *= carried[j] * (1 / total)
            for i in range(k):
                value = 0.0
                for j in range(k):
                    value += matrices[m, i, j] * weighted[j]
                carried[i] = value
            if size < 1e-100:
                for j in range(k):
                    carried[j] /= size
        return score, posteriors

    return loop


def few_viterbi(k):
    """With no `index`, the first matrix makes every move."""

    @compiled
    def loop(log_start, log_matrices, index, table, origins, path):
        old, new = local(k), local(k)
        for j in range(k):
            old[j] = log_start[j] + table[0, j]
        for t in range(1, len(table)):
            m = 0 if index is None else index[t]
            for j in range(k):
                most, origin = old[0] + log_matrices[m, 0, j], 0
                for i in range(1, k):
                    value = old[i] + log_matrices[m, i, j]
                    most, origin = larger(most, value), i if value > most else origin
                new[j], origins[t, j] = most + table[t, j], origin
            for j in range(k):
                old[j] = new[j]
        s, score = 0, old[0]
        for j in range(1, k):
            s, score = j if old[j] > score else s, larger(score, old[j])
        for t in range(len(table) - 1, 0, -1):
            path[t] = s
            s = origins[t, s]
        path[0] = s
        return score, path

    return loop


def gaussian_loops(k):
    """Posteriors and the best path of one series, each in a single call."""
    smooth, decode = few_posteriors(k), few_viterbi(k)

    @compiled
    def log_densities(x, means, variances):
        table, centres, constants, slopes = np.empty((len(x), k)), local(k), local(k), local(k)
        for j in range(k):
            centres[j], slopes[j] = means[j], 0.5 / variances[j]
            constants[j] = -0.5 * np.log(2 * np.pi * variances[j])
        for t in range(len(x)):
            for j in range(k):
                table[t, j] = constants[j] - slopes[j] * (x[t] - centres[j]) ** 2
        return table

    @compiled
    def posteriors(start, matrices, means, variances, x):
        table = log_densities(x, means, variances)
        return smooth(start, matrices, None, table, np.empty_like(table), np.empty_like(table))[1]

    @compiled
    def path(log_start, log_matrices, means, variances, x):
        table = log_densities(x, means, variances)
        origins = np.empty(table.shape, np.uint8)
        return decode(log_start, log_matrices, None, table, origins, np.empty(len(x), np.int64))[1]

    return posteriors, path


def lattice_viterbi(k):
    """Keeps every row's scores, so that the traceback need only look for one origin a row."""
    multiply = product(k, best=True)

    @compiled
    def loop(log_weights, table, best, path):
        best[0], most = table[0], local(k)
        for t in range(1, len(table)):
            multiply(best[t - 1], log_weights[t], most)
            for j in range(k):
                best[t, j] = most[j] + table[t, j]
        path[-1] = np.argmax(best[-1])
        for t in range(len(table) - 1, 0, -1):
            j, top, origin = path[t], NEVER, 0
            for i in range(k):
                value = best[t - 1, i] + log_weights[t, i, j]
                top, origin = larger(top, value), i if value > top else origin
            path[t - 1] = origin
        return best[-1, path[-1]], path

    return loop


def lattice_score(k):
    multiply = product(k)

    @compiled
    def loop(weights, table):
        score, filtered, predicted = 0.0, local(k), local(k)
        for j in range(k):
            predicted[j] = 1.0
        for t in range(len(table)):
            if t:
                multiply(filtered, weights[t], predicted)
            total = 0.0
            for j in range(k):
                filtered[j] = predicted[j] * exp(table[t, j])
                total += filtered[j]
            for j in range(k):
                filtered[j] *= 1 / total
            score += np.log(total)
        return score

    return loop


def expectations(k):
    """Forward-backward on one sequence, whose row t has the likelihoods `likelihoods[symbols[t]]`.

    Leaves the posteriors in `filtered`. Adds to `pairs` what, times `transmat`, are the transition counts.
    BLAS sums those a block at a time.
    """
    multiply = product(k)

    @compiled
    def loop(start, transmat, transposed, end, likelihoods, symbols, filtered, pairs):
        rows, carried, totals = len(symbols), local(k), np.empty(len(symbols))
        for j in range(k):
            carried[j] = start[j]
        for t in range(rows):
            if t:
                multiply(filtered[t - 1], transmat, carried)
            total, row = 0.0, likelihoods[symbols[t]]
            for j in range(k):
                total += carried[j] * row[j]
            for j in range(k):
                filtered[t, j] = carried[j] * row[j] * (1 / total)
            totals[t] = total
        ending = (filtered[-1] * end).sum()
        for j in range(k):
            carried[j] = end[j] / ending
        before, after = np.empty((min(rows, 128), k)), np.empty((min(rows, 128), k))
        for t in range(rows - 1, 0, -1):
            slot, row = (t - 1) % 128, likelihoods[symbols[t]]
            for j in range(k):
                after[slot, j] = carried[j] * row[j] * (1 / totals[t])
            for j in range(k):
                filtered[t, j] *= carried[j]
            for j in range(k):
                before[slot, j] = filtered[t - 1, j]
            multiply(after[slot], transposed, carried)
            if slot == 0:
                used = min(128, rows - t)
                pairs += before[:used].T @ after[:used]
        for j in range(k):
            filtered[0, j] *= carried[j]
        return np.log(totals).sum() + np.log(ending)

    return loop


def em_step(k):
    expect = expectations(k)

    @compiled
    def loop(start, transmat, emissionprob, symbols, posteriors):
        pairs, counts = np.zeros((k, k)), np.zeros(emissionprob.T.shape)
        matrices = aligned(transmat), aligned(transmat.T)
        expect(start, *matrices, np.ones(k), aligned(emissionprob.T), symbols, posteriors, pairs)
        for t in range(len(symbols)):
            row = counts[symbols[t]]
            for j in range(k):
                row[j] += posteriors[t, j]
        pairs *= transmat
        return posteriors[0].copy(), pairs / pairs.sum(1).reshape(k, 1), (counts / counts.sum(0)).T.copy()

    return loop


def crf_gradient(k):
    relative, expect = exponentials(k), expectations(k)

    @compiled
    def loop(log_start, log_transmat, log_end, scores, lengths, gradient):
        start, transmat, end = np.exp(log_start), aligned(np.exp(log_transmat)), np.exp(log_end)
        transposed, pairs, partitions = aligned(transmat.T), np.zeros((k, k)), np.empty(len(lengths))
        likelihoods, rows = np.empty(scores.shape[1:]), np.arange(scores.shape[1])
        for b, n in enumerate(lengths):
            partitions[b] = relative(scores[b, :n], likelihoods[:n])
            partitions[b] += expect(
                start, transmat, transposed, end, likelihoods, rows[:n], gradient[b, :n], pairs
            )
        return partitions, gradient, pairs * transmat, gradient[:, 0].sum(0)

    return loop
