//! Groups kinds of row into states by what precedes and follows them, with the exchange algorithm that is used for
//! word classes (Kneser and Ney, 1993).
//!
//! If each kind of row belongs to one state, the state path is known, and the best log-likelihood follows from counts:
//!
//! ```text
//! Σ n(i→j) ln n(i→j) − Σ n(i→·) ln n(i→·) + Σ n(state, symbol) ln n(state, symbol) − columns Σ n(state) ln n(state)
//! ```
//!
//! Each kind in turn moves to the state where this is highest, until none moves. EM cannot make such a move, because
//! a state that has given up a symbol never takes it back.

use std::collections::BTreeMap;
use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;

use crate::Rng;

const MOST_PASSES: usize = 12;
/// Among few kinds, a single move unbalances the states, so that only a swap of two can gain. Up to this many kinds, one
/// run in every so many tries swaps too.
const MOST_FOR_SWAPS: usize = 24;
const SWAPS_EVERY: usize = 10;

/// The rows of a sample, sorted into kinds that are kept together.
#[derive(Clone)]
pub(in crate::fit) struct RowKinds {
    /// The kind of each row.
    pub of_row: Vec<usize>,
    /// Each kind's symbol in each column. No two columns share a number.
    pub symbols: Vec<Vec<usize>>,
}

impl RowKinds {
    /// A kind for each distinct row of these columns of symbols.
    pub fn of_columns(columns: &[Vec<usize>]) -> Self {
        let (mut kinds, mut numbers, mut symbols) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let mut key = Vec::new();
        let kind_of = |row: usize| {
            key.clear();
            key.extend(columns.iter().map(|column| column[row]));
            kinds.get(&key).copied().unwrap_or_else(|| {
                let number = |pair| {
                    let next = numbers.len();
                    *numbers.entry(pair).or_insert(next)
                };
                kinds.insert(key.clone(), symbols.len());
                symbols.push(key.iter().copied().enumerate().map(number).collect());
                symbols.len() - 1
            })
        };
        Self { of_row: (0..columns[0].len()).map(kind_of).collect(), symbols }
    }

    /// The same kinds, kept apart by each row's group. The symbols stay the same.
    pub fn within(&self, groups: &[usize]) -> Self {
        let mut split = Self::of_columns(&[self.of_row.clone(), groups.to_vec()]);
        for (&kind, &old) in split.of_row.iter().zip(&self.of_row) {
            split.symbols[kind].clone_from(&self.symbols[old]);
        }
        split
    }
}

/// The counts that the log-likelihood depends on, for some assignment of kinds to states.
pub(in crate::fit) struct Exchange<'a> {
    kinds: &'a RowKinds,
    states: usize,
    /// States × states: whether each move is allowed. Empty if all are.
    allowed: &'a [bool],
    /// What a forbidden move costs, in nats. EM will explain such a row as a rare symbol of another state.
    penalty: f64,
    /// For each kind: its rows, the kinds that follow it with their counts, and those that precede it.
    rows: Vec<usize>,
    next: Vec<BTreeMap<usize, usize>>,
    previous: Vec<BTreeMap<usize, usize>>,
    /// n ln n, for every count up to the number of rows.
    n_ln_n: Vec<f64>,
}

/// The counts of the kinds that have a state so far.
struct StateCounts {
    state_of: Vec<Option<usize>>,
    moves: Vec<usize>,
    leaving: Vec<usize>,
    rows: Vec<usize>,
    /// Symbols × states.
    symbols: Vec<usize>,
}

/// The moves of one kind: to each state, from each state, to itself, and all that leave it.
struct KindMoves {
    to: Vec<usize>,
    from: Vec<usize>,
    within: usize,
    leaving: usize,
}

impl<'a> Exchange<'a> {
    /// Only the rows of the `runs` are counted.
    pub fn new(
        kinds: &'a RowKinds,
        runs: &[Range<usize>],
        states: usize,
        allowed: &'a [bool],
        penalty: f64,
    ) -> Self {
        let count = kinds.symbols.len();
        let (mut rows, mut next, mut previous) =
            (vec![0; count], vec![BTreeMap::new(); count], vec![BTreeMap::new(); count]);
        runs.iter().flat_map(|run| &kinds.of_row[run.clone()]).for_each(|&kind| rows[kind] += 1);
        for pair in runs.iter().flat_map(|run| kinds.of_row[run.clone()].windows(2)) {
            *next[pair[0]].entry(pair[1]).or_default() += 1;
        }
        for (kind, followers) in next.iter().enumerate() {
            followers.iter().for_each(|(&other, &count)| _ = previous[other].insert(kind, count));
        }
        let n_ln_n = (0..=kinds.of_row.len()).map(|n| n as f64 * (n.max(1) as f64).ln()).collect();
        Self { kinds, states, allowed, penalty, rows, next, previous, n_ln_n }
    }

    /// The state of each row after the best of several runs, in which each kind stays among its `choices`.
    pub fn best_of<'c>(
        &self,
        runs: usize,
        choices: impl Fn(usize) -> &'c [usize],
        rng: &mut Rng,
    ) -> Vec<usize> {
        let results = (1..=runs)
            .map(|run| self.run(&choices, run % SWAPS_EVERY == 0 && self.rows.len() <= MOST_FOR_SWAPS, rng));
        let (state_of, _) = results.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        self.kinds.of_row.iter().map(|&kind| state_of[kind]).collect()
    }

    /// The state of each kind after exchanges from a random assignment, and the log-likelihood there.
    fn run<'c>(
        &self,
        choices: impl Fn(usize) -> &'c [usize],
        swaps: bool,
        rng: &mut Rng,
    ) -> (Vec<usize>, f64) {
        let (states, mut order) = (self.states, Vec::from_iter(0..self.rows.len()));
        let symbols = self.kinds.symbols.iter().flatten().max().map_or(0, |last| last + 1);
        let mut counts = StateCounts {
            state_of: vec![None; order.len()],
            moves: vec![0; states * states],
            leaving: vec![0; states],
            rows: vec![0; states],
            symbols: vec![0; symbols * states],
        };
        let mut log_likelihood = 0.0;
        for &kind in &order {
            log_likelihood +=
                self.join(kind, choices(kind)[rng.random_range(0..choices(kind).len())], &mut counts);
        }
        for _ in 0..MOST_PASSES {
            let before = log_likelihood;
            order.shuffle(rng);
            for &kind in &order {
                let (Some(old), moves) = (counts.state_of[kind], self.moves_of(kind, &counts)) else {
                    continue;
                };
                self.count(kind, old, &moves, &mut counts, false);
                let stay = self.gain(kind, old, &moves, &counts);
                let gains =
                    choices(kind).iter().map(|&state| (state, self.gain(kind, state, &moves, &counts)));
                let (state, gain) =
                    gains.fold((old, stay), |best, next| if next.1 > best.1 { next } else { best });
                log_likelihood += gain - stay;
                self.count(kind, state, &moves, &mut counts, true);
            }
            for (place, &first) in order.iter().enumerate().filter(|_| swaps) {
                for &second in order[..place].iter().filter(|&&second| choices(first) == choices(second)) {
                    log_likelihood += self.swap_if_better([first, second], &mut counts);
                }
            }
            if log_likelihood - before < 1.0 {
                break;
            }
        }
        (counts.state_of.into_iter().flatten().collect(), log_likelihood)
    }

    /// Lets two kinds trade states if that raises the log-likelihood, and returns what it gains.
    fn swap_if_better(&self, pair: [usize; 2], counts: &mut StateCounts) -> f64 {
        let mut swap = || {
            let [Some(first), Some(second)] = pair.map(|kind| counts.state_of[kind]) else { return 0.0 };
            if first == second {
                return 0.0;
            }
            let lost = self.leave(pair[0], first, counts) + self.leave(pair[1], second, counts);
            self.join(pair[0], second, counts) + self.join(pair[1], first, counts) - lost
        };
        let gain = swap();
        if gain < 0.0 {
            swap();
        }
        gain.max(0.0)
    }

    /// Puts a kind in a state, and returns what the log-likelihood gains.
    fn join(&self, kind: usize, state: usize, counts: &mut StateCounts) -> f64 {
        let moves = self.moves_of(kind, counts);
        let gain = self.gain(kind, state, &moves, counts);
        self.count(kind, state, &moves, counts, true);
        gain
    }

    /// Takes a kind out of its state, and returns what it had gained there.
    fn leave(&self, kind: usize, state: usize, counts: &mut StateCounts) -> f64 {
        let moves = self.moves_of(kind, counts);
        self.count(kind, state, &moves, counts, false);
        self.gain(kind, state, &moves, counts)
    }

    fn moves_of(&self, kind: usize, counts: &StateCounts) -> KindMoves {
        let by_state = |neighbours: &BTreeMap<usize, usize>| {
            let mut sums = vec![0; self.states];
            for (&other, count) in neighbours.iter().filter(|(other, _)| **other != kind) {
                counts.state_of[other].iter().for_each(|&state| sums[state] += count);
            }
            sums
        };
        let (next, within) = (&self.next[kind], self.next[kind].get(&kind).copied().unwrap_or(0));
        KindMoves {
            to: by_state(next),
            from: by_state(&self.previous[kind]),
            within,
            leaving: next.values().sum(),
        }
    }

    /// Each cell of the table of moves that a kind adds to if it joins this state, with what it adds.
    fn cells(&self, state: usize, moves: &KindMoves) -> impl Iterator<Item = (usize, usize)> {
        let (states, own) = (self.states, moves.to[state] + moves.from[state] + moves.within);
        let others = (0..states).filter(move |&other| other != state);
        let cells = others.flat_map(move |other| {
            [(state * states + other, moves.to[other]), (other * states + state, moves.from[other])]
        });
        cells.chain([(state * states + state, own)]).filter(|&(_, count)| count > 0)
    }

    /// What the log-likelihood gains if a kind that has no state joins this one.
    fn gain(&self, kind: usize, state: usize, moves: &KindMoves, counts: &StateCounts) -> f64 {
        let growth = |count: usize, more: usize| self.n_ln_n[count + more] - self.n_ln_n[count];
        let of_move = |(cell, more): (usize, usize)| {
            let is_forbidden = self.allowed.get(cell) == Some(&false);
            growth(counts.moves[cell], more) - if is_forbidden { self.penalty * more as f64 } else { 0.0 }
        };
        let rows = self.rows[kind];
        let of_symbol = |symbol: &usize| {
            growth(counts.symbols[symbol * self.states + state], rows) - growth(counts.rows[state], rows)
        };
        self.cells(state, moves).map(of_move).sum::<f64>() - growth(counts.leaving[state], moves.leaving)
            + self.kinds.symbols[kind].iter().map(of_symbol).sum::<f64>()
    }

    /// Adds a kind to a state's counts, or takes it away.
    fn count(&self, kind: usize, state: usize, moves: &KindMoves, counts: &mut StateCounts, joins: bool) {
        let change = |count: &mut usize, by: usize| *count = if joins { *count + by } else { *count - by };
        self.cells(state, moves).for_each(|(cell, by)| change(&mut counts.moves[cell], by));
        change(&mut counts.leaving[state], moves.leaving);
        change(&mut counts.rows[state], self.rows[kind]);
        for symbol in &self.kinds.symbols[kind] {
            change(&mut counts.symbols[symbol * self.states + state], self.rows[kind]);
        }
        counts.state_of[kind] = joins.then_some(state);
    }
}
