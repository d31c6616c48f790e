"""Specialists' loops for large chains with a structure. Each fills in the arrays that it is given last."""

import numpy as np

from .loop_tools import NEVER, compiled, larger


@compiled
def beats_viterbi(first, last, beat_states, log_tempo, table, emission_of, exits, path):
    """A row shifts every cycle by one. Only its first state has a choice, which the traceback repeats."""
    rows, states, tempi, cycles = len(table), len(emission_of), len(log_tempo), len(first)
    old, new, entry = table[0][emission_of] - np.log(states), np.empty(states), np.empty(tempi)
    for t in range(1, rows):
        between, shifted = table[t, 0], new[1:]
        for s in range(states - 1):
            shifted[s] = old[s] + between
        for source in range(0, cycles, tempi):
            entry[:] = NEVER
            for i in range(tempi):
                exits[t, source + i] = leaving = old[last[source + i]]
                for j in range(tempi):
                    entry[j] = larger(entry[j], leaving + log_tempo[i, j])
            target = (source + tempi) % cycles
            for j in range(tempi):
                new[first[target + j]] = entry[j] + between
        for s in beat_states:
            new[s] += table[t, emission_of[s]] - between
        old, new = new, old
    s = np.argmax(old)
    score, cycle = old[s], np.searchsorted(last, s)
    for t in range(rows - 1, 0, -1):
        path[t] = s
        s -= 1
        if s < np.int64(first[cycle]):
            source = (cycle - cycle % tempi - tempi) % cycles
            cycle = source + np.argmax(exits[t, source : source + tempi] + log_tempo[:, cycle % tempi])
            s = np.int64(last[cycle])
    path[0] = s
    return score, path


@compiled
def beats_score(first, last, beat_states, tempo, table, emission_of):
    """Likelihoods are relative to the one between beats, so most states only shift."""
    rows, states, tempi, cycles = len(table), len(emission_of), len(tempo), len(first)
    old, new, entry = np.exp(table[0] - table[0, 0])[emission_of] / states, np.empty(states), np.empty(tempi)
    score, scale, ratios = table[:, 0].sum(), 1.0, np.empty(table.shape[1])
    for t in range(1, rows):
        total, shifted = 0.0, new[1:]
        for s in range(states - 1):
            shifted[s] = old[s] * scale
            total += shifted[s]
        for source in range(0, cycles, tempi):
            entry[:] = 0.0
            for i in range(tempi):
                leaving = old[last[source + i]] * scale
                for j in range(tempi):
                    entry[j] += leaving * tempo[i, j]
            target = (source + tempi) % cycles
            for j in range(tempi):
                new[first[target + j]] = entry[j]
        for e in range(1, len(ratios)):
            ratios[e] = np.exp(table[t, e] - table[t, 0])
        for s in beat_states:
            new[s] *= ratios[emission_of[s]]
        score -= np.log(scale)
        old, new, scale = new, old, 1 / total
    return score + np.log(old.sum())


@compiled
def alignment_viterbi(log_moves, table, emission_of, ends, steps, path):
    """`log_moves[d, s]` is the move from s - d. A row visits only states that lie on some whole path."""
    rows, states = steps.shape
    old, new = np.full(states + 2, NEVER), np.full(states + 2, NEVER)
    old[2] = table[0, emission_of[0]]
    for t in range(1, rows):
        low, high = max(0, states - ends - 2 * (rows - 1 - t)), min(states, 2 * t + 1)
        stay, advance, skip = log_moves[0, low:high], log_moves[1, low:high], log_moves[2, low:high]
        same, one_back, two_back, out = old[low + 2 :], old[low + 1 :], old[low:], new[low + 2 :]
        row, columns, taken = table[t], emission_of[low:high], steps[t, low:high]
        for s in range(high - low):
            a, b, c = same[s] + stay[s], one_back[s] + advance[s], two_back[s] + skip[s]
            out[s] = larger(larger(a, b), c)
            taken[s] = max(np.uint8(b > a), np.uint8(c > larger(a, b)) * np.uint8(2))
        for s in range(high - low):
            out[s] += row[columns[s]]
        old, new = new, old
    s = states - ends + np.argmax(old[-ends:])
    score = old[s + 2]
    for t in range(rows - 1, 0, -1):
        path[t] = s
        s -= steps[t, s]
    path[0] = s
    return score, path


@compiled
def pitch_viterbi(log_switch, log_window, log_totals, table, best, path):
    """The switch, and then the band: one window for all bins, less the logarithm of each origin's total."""
    rows, bins, width = len(table), len(log_totals), len(log_window)
    reach = width // 2
    padded, window = np.full(bins + width + 3, NEVER), np.concatenate((log_window, np.full(3, NEVER)))
    best[0] = table[0] - np.log(2 * bins)
    for t in range(1, rows):
        voiced, silent, inner = best[t - 1, :bins], best[t - 1, bins:], padded[reach:]
        for half in range(2):
            a, b, out = log_switch[0, half], log_switch[1, half], best[t, half * bins :]
            for i in range(bins):
                inner[i] = larger(voiced[i] + a, silent[i] + b) - log_totals[i]
                out[i] = NEVER
            for d in range(0, width, 4):
                w0, w1, w2, w3, near = window[d], window[d + 1], window[d + 2], window[d + 3], padded[d:]
                for j in range(bins):
                    low, high = (
                        larger(near[j] + w0, near[j + 1] + w1),
                        larger(near[j + 2] + w2, near[j + 3] + w3),
                    )
                    out[j] = larger(out[j], larger(low, high))
        for s in range(2 * bins):
            best[t, s] += table[t, s]
    path[-1] = np.argmax(best[-1])
    for t in range(rows - 1, 0, -1):
        (half, j), most = divmod(path[t], bins), NEVER
        for origin in range(2):
            for i in range(max(0, j - reach), min(bins, j + reach + 1)):
                value = best[t - 1, origin * bins + i] + log_switch[origin, half]
                value += log_window[i - j + reach] - log_totals[i]
                if value > most:
                    most, path[t - 1] = value, origin * bins + i
    return best[-1, path[-1]], path


@compiled
def copying_step(message, keep, arrive, alleles, allele, error):
    """Moves and then emits, in place. Returns the new total."""
    total, match = 0.0, 1 - error
    for s in range(len(message)):
        message[s] = (message[s] * keep + arrive) * (match if alleles[s] == allele else error)
        total += message[s]
    return total


@compiled
def copying_posteriors(panel, query, jump, error, posteriors):
    sites, n = panel.shape
    totals, message, total = np.empty(sites), np.full(n, 1 / n), 1.0
    for t in range(sites):
        totals[t] = total = copying_step(
            message, (1 - jump[t]) / total, jump[t] / n, panel[t], query[t], error
        )
        row = posteriors[t]
        for s in range(n):
            row[s] = message[s]
    keep, arrive = 0.0, 1 / total
    for t in range(sites - 1, -1, -1):
        row = posteriors[t]
        for s in range(n):
            row[s] *= message[s] * keep + arrive
        total = copying_step(message, keep, arrive, panel[t], query[t], error)
        keep, arrive = (1 - jump[t]) / totals[t - 1], total * jump[t] / n / totals[t - 1]
    return np.log(totals).sum(), posteriors


@compiled
def copying_viterbi(panel, query, jump, error, jumped, path):
    """Keeps a flag for each state, and for each site the leader that all jumps come from."""
    sites, n = panel.shape
    match, mismatch = np.log(1 - error), np.log(error)
    best, leaders = np.where(panel[0] == query[0], match, mismatch) - np.log(n), np.empty(sites, np.int64)
    leader = np.argmax(best)
    for t in range(1, sites):
        stay, arrive = np.log(1 - jump[t] + jump[t] / n), best[leader] + np.log(jump[t] / n)
        allele, alleles, flags, most, leaders[t] = query[t], panel[t], jumped[t], NEVER, leader
        for s in range(n):
            stayed = best[s] + stay
            flags[s] = arrive > stayed
            best[s] = value = larger(stayed, arrive) + (match if alleles[s] == allele else mismatch)
            most = larger(most, value)
        if best[leader] < most:
            leader = np.argmax(best)
    s = leader
    for t in range(sites - 1, 0, -1):
        path[t] = s
        if jumped[t, s]:
            s = leaders[t]
    path[0] = s
    return best[leader], path
