//! The forms in which the recursions take the transitions.

use crate::error::require;
use crate::simd::{LANES, Mask, Row, Vector};
use crate::{Moves, Result, Sequences, runtime, vectorized};

/// How far from one a sum of probabilities may be.
const SUM_TOLERANCE: f64 = 1e-5;
/// The weights that one task checks.
const CHECKED_TOGETHER: usize = 1 << 19;

/// The transitions of a chain. Each form has its own product, which costs no more than the form needs.
///
/// Expected counts of moves follow the form too: see [`count_len`](Self::count_len).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Structure<'a> {
    /// The same weights at every row, whether dense, banded or sparse.
    Constant(WeightedMoves<'a>),
    /// Weights that a model computes from each row's columns.
    Computed(&'a Moves),
    /// A full matrix for each row, out of a stack of them.
    Stack(&'a Stack<'a>),
    /// With probability `jump`, the next state is drawn from `target`; otherwise it stays.
    StayOrJump {
        /// One probability, or one for the move into each row.
        jump: &'a [f64],
        /// A probability for each state, which may be the present one.
        target: &'a [f64],
    },
    /// Independent chains, whose states make up the row-major index of the whole chain's state.
    Kronecker(Vec<WeightedMoves<'a>>),
}

impl Structure<'_> {
    /// The most factors in a Kronecker product.
    pub const MOST_FACTORS: usize = 16;

    /// The number of states.
    pub fn states(&self) -> usize {
        match self {
            Self::Constant(WeightedMoves { moves, .. }) | Self::Computed(moves) => moves.states(),
            Self::Stack(stack) => stack.moves.states(),
            Self::StayOrJump { target, .. } => target.len(),
            Self::Kronecker(factors) => {
                factors.iter().fold(1, |states, factor| factor.moves.states().saturating_mul(states))
            }
        }
    }

    /// Calls `visit` with every state that a move may lead into, once or more.
    pub(crate) fn each_entered(&self, mut visit: impl FnMut(usize)) {
        match self {
            Self::Constant(WeightedMoves { moves, weights, scale }) => {
                let moves = moves.iter().zip(*weights).filter(|(_, weight)| **weight > scale.zero());
                moves.for_each(|((_, target), _)| visit(target));
            }
            Self::Computed(moves) => moves.iter().for_each(|(_, target)| visit(target)),
            _ => (0..self.states()).for_each(visit),
        }
    }

    /// The number of expected counts. There is one for each move, for each entry of a stack, or for each move of
    /// each factor in turn followed by the arrivals in each state. A chain that stays or jumps has the stays in each state, and then the jumps to each.
    pub fn count_len(&self) -> usize {
        match self {
            Self::Constant(WeightedMoves { moves, .. }) | Self::Computed(moves) => moves.count(),
            Self::Stack(stack) => stack.matrices.len(),
            Self::StayOrJump { target, .. } => 2 * target.len(),
            Self::Kronecker(factors) => {
                factors.iter().map(|factor| factor.moves.count()).sum::<usize>() + self.states()
            }
        }
    }
}

/// What some weights are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scale {
    /// Probabilities, which sum to one over a state's moves or over the first states.
    Probability,
    /// Weights from 0 to 1.
    Weight,
    /// The logarithms of weights of any size.
    Log,
}

impl Scale {
    /// The number that rules an event out.
    pub(super) fn zero(self) -> f64 {
        if self == Self::Log { f64::NEG_INFINITY } else { 0.0 }
    }

    /// The logarithm of the weight that a number stands for.
    pub(super) fn ln(self, value: f64) -> f64 {
        if self == Self::Log { value } else { value.ln() }
    }

    /// The range of the values, or the rest of a sentence that says what is wrong with them. Each of the `rows`
    /// of probabilities must sum to one. `place` describes where the value with an index is, and `row_name` a row.
    pub(super) fn check<'v>(
        self,
        values: &[f64],
        rows: impl Iterator<Item = &'v [f64]>,
        place: impl Fn(usize) -> String,
        row_name: impl Fn(usize) -> String,
    ) -> std::result::Result<Extent, String> {
        let (least, most, expected) = match self {
            Self::Log => (f64::NEG_INFINITY, 1e150, "logarithms (finite numbers up to 1e150, or -inf)"),
            _ => (0.0, 1.0 + SUM_TOLERANCE, "between 0 and 1"),
        };
        let extent = Extent::of(values, self.zero());
        if (extent.has_nan || extent.least < least || extent.most > most)
            && let Some(index) = values.iter().position(|value| !(least..=most).contains(value))
        {
            return Err(format!("must be {expected}, but holds {}{}", values[index], place(index)));
        }
        let mut sums = rows.take_while(|_| self == Self::Probability).map(crate::simd::sum).enumerate();
        match sums.find(|(_, sum)| (sum - 1.0).abs() > SUM_TOLERANCE) {
            Some((row, sum)) => Err(format!("must sum to 1, but {} sums to {sum}", row_name(row))),
            None => Ok(extent),
        }
    }
}

/// The range of some weights, leaving out those that rule a move out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub least: f64,
    pub most: f64,
    /// How many were left out.
    pub zeros: usize,
    has_nan: bool,
}

impl Extent {
    const EMPTY: Self = Self { least: f64::INFINITY, most: f64::NEG_INFINITY, zeros: 0, has_nan: false };

    pub fn of(values: &[f64], zero: f64) -> Self {
        let (rows, rest) = values.as_chunks::<LANES>();
        let last = Row::padded(rest, zero);
        vectorized!(s => {
            let (mut least, mut most) = (Vector::splat(s, f64::INFINITY), Vector::splat(s, f64::NEG_INFINITY));
            let (mut zeros, mut has_nan) = (Vector::splat(s, 0.0), Mask::splat(s, false));
            for row in rows.iter().chain([&last.0]) {
                let row = Vector::from_slice(s, row);
                least = least.min(row.eq(zero).select(f64::INFINITY, row));
                most = most.max(row);
                zeros += row.eq(zero).select(1.0, 0.0);
                has_nan = has_nan | row.is_nan();
            }
            let zeros = zeros.sum() as usize - (LANES - rest.len());
            Self { least: -(-least).largest(), most: most.largest(), zeros, has_nan: has_nan.any() }
        })
    }

    fn and(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            zeros: self.zeros + other.zeros,
            has_nan: self.has_nan || other.has_nan,
        }
    }
}

/// A weight for each of some moves.
#[derive(Clone, Copy, Debug)]
pub struct WeightedMoves<'a> {
    pub(super) moves: &'a Moves,
    pub(super) weights: &'a [f64],
    pub(super) scale: Scale,
}

impl<'a> WeightedMoves<'a> {
    /// Checks the weights, and calls them `name` if they are refused.
    pub fn new(name: &str, moves: &'a Moves, weights: &'a [f64], scale: Scale) -> Result<Self> {
        let (count, given) = (moves.count(), weights.len());
        require!(given == count, "{name} must have a value for each of {count} moves, but has {given}");
        let rows = (0..moves.states()).map(|origin| &weights[moves.out_of(origin)]);
        let place = |index| moves.iter().nth(index).map_or(String::new(), |step| format!(" at {step:?}"));
        match scale.check(weights, rows, place, |row| format!("row {row}")) {
            Ok(_) => Ok(Self { moves, weights, scale }),
            Err(problem) => Err(crate::Error::parameter(name, problem)),
        }
    }

    /// Weights that are known to lie from 0 to 1, as a model's do.
    pub(crate) fn trusted(moves: &'a Moves, weights: &'a [f64]) -> Self {
        Self { moves, weights, scale: Scale::Weight }
    }
}

/// Full matrices, one after another, and the one that makes the move into each row. They are read in place.
#[derive(Clone, Debug)]
pub struct Stack<'a> {
    pub(super) moves: Moves,
    pub(super) matrices: &'a [f64],
    pub(super) scale: Scale,
    /// For each row the number of its matrix, or [`NO_MATRIX`](Self::NO_MATRIX) at the first row of a sequence.
    pub(super) index: Vec<u32>,
    /// Whether several rows may have the same matrix.
    pub(super) is_shared: bool,
    /// The range of the matrices that are used.
    pub(super) extent: Extent,
}

impl<'a> Stack<'a> {
    pub(super) const NO_MATRIX: u32 = u32::MAX;

    /// A matrix for each row, of which those of the sequences' first rows may hold anything; or a matrix for each
    /// row but those.
    pub fn by_row(matrices: &'a [f64], states: usize, scale: Scale, sequences: &Sequences) -> Result<Self> {
        let (rows, count) = (sequences.last().end, matrices.len() / (states * states).max(1));
        let steps = sequences.frames() - sequences.count();
        require!(
            count == rows || count == steps,
            "transmat must have shape ({rows}, {states}, {states}) or ({steps}, {states}, {states}), but has \
             {count} matrices; to share matrices among rows, give transmat_index"
        );
        let mut step = 0..;
        let number = |row: usize| Ok(if count == rows { row } else { step.next().unwrap_or_default() });
        Self::new(matrices, states, scale, sequences, false, number)
    }

    /// The matrices that `index` picks for each row. Its entries at the sequences' first rows are ignored.
    pub fn by_index(
        matrices: &'a [f64],
        states: usize,
        scale: Scale,
        sequences: &Sequences,
        index: &[i64],
    ) -> Result<Self> {
        let (rows, count) = (sequences.last().end, matrices.len() / (states * states).max(1));
        require!(
            index.len() == rows,
            "transmat_index must have an entry for each of {rows} rows, but has {}",
            index.len()
        );
        let number = |row: usize| {
            let number = index[row];
            require!(
                (number as u64) < count as u64,
                "transmat_index holds {number} at row {row}, but transmat has {count} matrices, numbered from 0"
            );
            Ok(number as usize)
        };
        Self::new(matrices, states, scale, sequences, true, number)
    }

    /// Whether it has a matrix for every move of these sequences, and for no other.
    pub(super) fn suits(&self, sequences: &Sequences) -> bool {
        self.index.len() == sequences.last().end
            && sequences.starts().iter().all(|&row| self.index[row] == Self::NO_MATRIX)
            && self.index.iter().filter(|&&number| number != Self::NO_MATRIX).count()
                == sequences.frames() - sequences.count()
    }

    /// Where each row has its own matrix, zeroes the counts that no row will write: those of matrices that are not
    /// used, and those of the sequences that `may_fail`.
    pub(super) fn clear_unwritten(
        &self,
        sequences: &Sequences,
        may_fail: impl Fn(usize) -> bool,
        counts: &mut [f64],
    ) {
        let (size, mut next) = (self.moves.count(), 0);
        for (_, rows) in
            sequences.iter().enumerate().filter(|(sequence, rows)| rows.len() > 1 && !may_fail(*sequence))
        {
            counts[next * size..self.index[rows.start + 1] as usize * size].fill(0.0);
            next = self.index[rows.end - 1] as usize + 1;
        }
        counts[next * size..].fill(0.0);
    }

    fn new(
        matrices: &'a [f64],
        states: usize,
        scale: Scale,
        sequences: &Sequences,
        is_shared: bool,
        mut number: impl FnMut(usize) -> Result<usize>,
    ) -> Result<Self> {
        let moves = Moves::all(states)?;
        let (size, count) = (moves.count(), matrices.len() / moves.count());
        require!(
            count * size == matrices.len() && count < Self::NO_MATRIX as usize,
            "transmat must hold fewer than 2^32 whole matrices of {states} × {states}, but has {} values",
            matrices.len()
        );
        let rows = sequences.last().end;
        let mut index =
            crate::memory::filled(rows, Self::NO_MATRIX, format_args!("the matrices of {rows} rows"))?;
        let mut is_used = vec![false; count];
        for rows in sequences.iter() {
            for (row, entry) in rows.clone().zip(&mut index[rows]).skip(1) {
                let number = number(row)?;
                (*entry, is_used[number]) = (number as u32, true);
            }
        }

        let together = CHECKED_TOGETHER.div_ceil(size);
        let check = |task: usize| {
            runtime::poll()?;
            let (mut extent, mut first) = (Extent::EMPTY, task * together);
            for run in is_used[first..count.min(first + together)].chunk_by(|a, b| a == b) {
                if run[0] {
                    let values = &matrices[first * size..][..run.len() * size];
                    let row_name = |row| format!("row {} of matrix {}", row % states, first + row / states);
                    let place = |index| format!(" in {}", row_name(index / states));
                    let checked = scale.check(values, values.chunks(states), place, row_name);
                    extent =
                        extent.and(checked.map_err(|problem| crate::Error::parameter("transmat", problem))?);
                }
                first += run.len();
            }
            Ok(extent)
        };
        let extent =
            runtime::map(count.div_ceil(together), check)?.into_iter().fold(Extent::EMPTY, Extent::and);
        Ok(Self { moves, matrices, scale, index, is_shared, extent })
    }
}
