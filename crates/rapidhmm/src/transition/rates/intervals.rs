//! The weights of the moves over the intervals between rows, and the expected jumps and times within them.
//!
//! Each step works on sixteen intervals in ordinary arithmetic. If a weight comes near to underflow, as that of staying
//! for a thousand mean stays does, the step is redone in logarithms.

use super::pattern::{Pattern, reachable};
use super::series::{LaneSeries, SharedSeries, lift};
use super::squaring::{Squares, blank, halve};
use crate::simd::{Columns, LogSumExp, Mask, Row, Scratch, Semiring, Simd, SumProduct, Vector, add_gram};
use crate::{Moves, vectorized};

/// A weight above this owes nothing that matters to the terms which have underflowed.
const LEAST_WEIGHT: f64 = 1e-200;

/// A chain in continuous time, ready for many intervals.
pub(super) struct Intervals {
    pattern: Pattern,
    /// The largest λh that the series takes. Squaring costs more beside a term, the more states there are.
    longest: f64,
    /// For each state, whether the chain is seen to enter it.
    is_exact: Vec<bool>,
    /// For each cell, whether rates above zero lead there.
    is_possible: Vec<bool>,
    /// The rates, if they are the same over every interval.
    shared: Option<(Uniformized, SharedSeries)>,
}

/// Rates as a pace λ and the matrix R = I + Q / λ, which has a row for each direct move.
struct Uniformized {
    pace: Row,
    jumps: Vec<Row>,
}

impl Uniformized {
    /// `rates` has a row for each direct move. Those of staying are ignored.
    #[inline(always)]
    fn new<S: Simd>(s: S, pattern: &Pattern, rates: &[Row]) -> Self {
        let (mut jumps, mut pace) = (rates.to_vec(), Vector::splat(s, 0.0));
        for (origin, links) in pattern.outgoing.iter().enumerate() {
            let (mut leaving, mut staying) = (Vector::splat(s, 0.0), 0);
            for link in links {
                match link.other == origin {
                    true => staying = link.number,
                    false => leaving += rates[link.number].load(s),
                }
            }
            (jumps[staying], pace) = (leaving.row(), pace.max(leaving));
        }
        let pace = pace.gt(0.0).select(pace, 1.0);
        for (jump, (origin, target)) in jumps.iter_mut().zip(&pattern.direct) {
            *jump = (if origin == target { pace - jump.load(s) } else { jump.load(s) } / pace).row();
        }
        Self { pace: pace.row(), jumps }
    }
}

/// Sixteen intervals.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub elapsed: &'a Row,
    /// The rate of each direct move, unless the rates are shared.
    pub rates: &'a [Row],
}

/// The forward calculation for one step, in some arithmetic.
struct Forward {
    /// h, and λh.
    time: Row,
    x: Row,
    series: Option<LaneSeries>,
    squares: Squares,
}

impl Intervals {
    /// `rates` has one for each `direct` move, if they are the same over every interval.
    pub fn new(direct: &Moves, moves: &Moves, exact: &[usize], rates: Option<&[f64]>) -> Self {
        let (pattern, states) = (Pattern::new(direct, moves), moves.states());
        let longest = if rates.is_some() { (states as f64 / 2.0).clamp(2.0, 8.0) } else { 0.5 };
        let is_reached = reachable(direct, |number| rates.is_none_or(|rates| rates[number] > 0.0));
        let shared = rates.map(|rates| {
            let rates = Vec::from_iter(rates.iter().copied().map(Row::splat));
            let chain = vectorized!(s => Uniformized::new(s, &pattern, &rates));
            let jumps = Vec::from_iter(chain.jumps.iter().map(|jump| jump[0]));
            let series = SharedSeries::new(&pattern, &jumps, chain.pace[0], longest);
            (chain, series)
        });
        Self {
            is_exact: (0..states).map(|state| exact.contains(&state)).collect(),
            is_possible: moves.iter().map(|(origin, target)| is_reached[origin * states + target]).collect(),
            pattern,
            longest,
            shared,
        }
    }

    /// Writes the logarithm of each move's probability. `with_entries`, a move into an exact state gets the density of
    /// entering it at the end of the interval instead.
    pub fn log_weights(&self, step: Step, with_entries: bool, out: &mut [Row]) {
        self.with_chain(step, |chain| {
            if !vectorized!(s => self.write::<SumProduct, _>(s, chain, step, with_entries, out)) {
                vectorized!(s => self.write::<LogSumExp, _>(s, chain, step, with_entries, out));
            }
        });
    }

    /// Writes the expected jumps along each direct move, and for staying the expected time in the state, given ξ of
    /// each move. They are for each step and lane; but with shared rates only their sums over all of those count.
    pub fn expect<'a>(&self, steps: impl ExactSizeIterator<Item = Step<'a>>, joint: &[Row], out: &mut [Row]) {
        let (cells, direct) = (self.pattern.cells.len(), self.pattern.direct.len());
        let (terms, kept) = self.shared.as_ref().map_or((0, 0), |(_, series)| (series.terms(), cells));
        let (mut powers, mut slopes) = (Scratch::new(steps.len() * terms), Scratch::new(steps.len() * kept));
        for (at, (step, out)) in steps.zip(out.chunks_exact_mut(direct)).enumerate() {
            let (powers, slopes) = (&mut powers[at * terms..][..terms], &mut slopes[at * kept..][..kept]);
            let joint = &joint[at * cells..][..cells];
            self.with_chain(step, |chain| {
                if !vectorized!(s => self.pull_back::<SumProduct, _>(s, chain, step, joint, (powers, slopes), out)) {
                    powers.iter_mut().chain(&mut *slopes).for_each(|row| *row = Row::default());
                    vectorized!(s => self.pull_back::<LogSumExp, _>(s, chain, step, joint, (powers, slopes), out));
                }
            });
        }
        if let Some((_, series)) = &self.shared {
            let (mut in_coefficients, mut expected) = (vec![0.0; terms * cells], vec![0.0; direct]);
            add_gram(Columns::new(&powers, terms), Columns::new(&slopes, cells), &mut in_coefficients);
            series.pull_back(&self.pattern, &in_coefficients, &mut expected);
            out.iter_mut().zip(expected).for_each(|(out, expected)| out[0] += expected);
        }
    }

    fn with_chain(&self, step: Step, work: impl FnOnce(&Uniformized)) {
        match &self.shared {
            Some((chain, _)) => work(chain),
            None => work(&vectorized!(s => Uniformized::new(s, &self.pattern, step.rates))),
        }
    }

    #[inline(always)]
    fn forward<R: Semiring, S: Simd>(&self, s: S, chain: &Uniformized, step: Step) -> Forward {
        let (time, count) = halve(step.elapsed.load(s), chain.pace.load(s), self.longest);
        let (x, mut sum) = (time * chain.pace.load(s), blank::<R>(&self.pattern));
        let series = match &self.shared {
            Some((_, series)) if !R::LOGARITHMIC => {
                series.sum(&self.pattern, x, &mut sum);
                None
            }
            _ => Some(LaneSeries::sum::<R, S>(&self.pattern, &chain.jumps, x, &mut sum)),
        };
        Forward {
            time: time.row(),
            x: x.row(),
            series,
            squares: Squares::new::<R, S>(&self.pattern, sum, count),
        }
    }

    /// Writes each move's weight in this arithmetic, and returns whether all are clear of underflow.
    #[inline(always)]
    fn weights<R: Semiring, S: Simd>(
        &self,
        s: S,
        (chain, step): (&Uniformized, Step),
        matrix: &[Row],
        with_entries: bool,
        out: &mut [Row],
    ) -> bool {
        let (states, mut is_faint) = (self.pattern.states, Mask::splat(s, false));
        for ((&(origin, target), out), &is_possible) in
            self.pattern.cells.iter().zip(out).zip(&self.is_possible)
        {
            let line = &matrix[origin * states..][..states];
            let mut weight = line[target].load(s);
            if with_entries && self.is_exact[target] && origin != target {
                weight = Vector::splat(s, R::ZERO);
                for link in self.pattern.incoming[target].iter().filter(|link| link.other != target) {
                    weight =
                        R::times_plus(line[link.other].load(s), chain.rate::<R, S>(s, link.number), weight);
                }
            }
            *out = weight.row();
            if is_possible {
                is_faint = is_faint | weight.lt(LEAST_WEIGHT);
            }
        }
        R::LOGARITHMIC || !(is_faint & step.elapsed.load(s).gt(0.0)).any()
    }

    /// [`log_weights`](Self::log_weights) in one arithmetic, and whether that was enough.
    #[inline(always)]
    fn write<R: Semiring, S: Simd>(
        &self,
        s: S,
        chain: &Uniformized,
        step: Step,
        with_entries: bool,
        out: &mut [Row],
    ) -> bool {
        let Forward { squares, .. } = self.forward::<R, S>(s, chain, step);
        let is_exact = self.weights::<R, S>(s, (chain, step), &squares.matrix, with_entries, out);
        for weight in out.iter_mut().filter(|_| !R::LOGARITHMIC) {
            *weight = weight.load(s).ln().row();
        }
        is_exact
    }

    /// One step of [`expect`](Self::expect) in one arithmetic, and whether that was enough. The shared series leaves its
    /// part for later, as the `powers` of x and the derivative in each cell of its sum.
    #[inline(always)]
    fn pull_back<R: Semiring, S: Simd>(
        &self,
        s: S,
        chain: &Uniformized,
        step: Step,
        joint: &[Row],
        (powers, in_cells): (&mut [Row], &mut [Row]),
        out: &mut [Row],
    ) -> bool {
        let (pattern, states) = (&self.pattern, self.pattern.states);
        let Forward { time, x, series, squares } = self.forward::<R, S>(s, chain, step);
        let mut weights = Scratch::new(joint.len());
        if !self.weights::<R, S>(s, (chain, step), &squares.matrix, true, &mut weights) {
            return false;
        }
        let (mut slopes, mut entries) =
            (Scratch::filled(pattern.size(), R::ZERO), Scratch::filled(out.len(), 0.0));
        for ((&(origin, target), joint), weight) in pattern.cells.iter().zip(joint).zip(&*weights) {
            let (slope, line) =
                (R::times(lift::<R, S>(joint.load(s)), R::inverse(weight.load(s))), origin * states);
            if !self.is_exact[target] {
                slopes[line + target] = R::plus(slopes[line + target].load(s), slope).row();
                continue;
            }
            // An entry is one more jump, from the state that the chain was in just before.
            for link in
                pattern.incoming[target].iter().filter(|link| link.other != target && origin != target)
            {
                let (at, slope) = (line + link.other, R::times(slope, chain.rate::<R, S>(s, link.number)));
                slopes[at] = R::plus(slopes[at].load(s), slope).row();
                let jumps = R::probability(R::times(slope, squares.matrix[at].load(s)));
                entries[link.number] = (entries[link.number].load(s) + jumps).row();
            }
        }
        squares.pull_back::<R, S>(s, pattern, &mut slopes);
        match series {
            Some(series) => series.pull_back::<R, S>(pattern, &slopes, time.load(s), out),
            None => {
                let mut power = Vector::splat(s, 1.0);
                for out in powers {
                    // Subnormal numbers are slow, and no weight that is clear of underflow depends on them.
                    (*out, power) = (power.row(), power.gt(1e-270).select(power * x.load(s), 0.0));
                }
                for (out, (origin, target)) in in_cells.iter_mut().zip(&pattern.cells) {
                    *out = slopes[origin * states + target];
                }
                out.fill(Row::default());
            }
        }
        for (out, entries) in out.iter_mut().zip(&*entries) {
            *out = (out.load(s) + entries.load(s)).row();
        }
        true
    }
}

impl Uniformized {
    /// The rate of a direct move to another state.
    #[inline(always)]
    fn rate<R: Semiring, S: Simd>(&self, s: S, number: usize) -> Vector<S> {
        lift::<R, S>(self.jumps[number].load(s) * self.pace.load(s))
    }
}
