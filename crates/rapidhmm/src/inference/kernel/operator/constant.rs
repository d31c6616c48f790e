//! Weights that are the same at every step: dense, banded or sparse.
//!
//! They are packed for a direction and a layout when that is first needed, straight from the caller's array. So a
//! dense chain costs one copy of its matrix for each direction that a job goes in.

use std::marker::PhantomData;
use std::sync::OnceLock;

use super::conversion::Conversion;
use super::product::{FEW_STATES, FewWeights};
use super::{Counting, Direction, Edge, Edges, Operator, Packed, Profile, Step};
use crate::inference::kernel::batch::LaneLayout;
use crate::inference::structure::{Extent, Scale, WeightedMoves};
use crate::simd::{
    BandedMatrix, Columns, GROUP, LANES, Mask, MaxPlus, Row, Scratch, Semiring, SumProduct, TallMatrix,
    Vector, WideMatrix, add_gram,
};
use crate::{Result, memory, vectorized};

/// Up to so many weights, a further copy in the form that suits tracing paths back takes little memory.
const FEW_WEIGHTS: usize = 1 << 18;
/// The least factor in [`Constant::multiply_by_exponentials`], so that no product is subnormal, and its logarithm.
const LEAST_FACTOR: f64 = 1e-150;
const LN_LEAST_FACTOR: f64 = -345.0;
/// A sum this large owes nothing to the factors that were below the least.
const LEAST_EXACT_SUM: f64 = 1e-125;

pub struct Constant<'a, R> {
    given: WeightedMoves<'a>,
    conversion: Conversion,
    profile: Profile,
    /// These are indexed by [`Direction`].
    edges: [OnceLock<Edges>; 2],
    few: [OnceLock<FewWeights>; 2],
    tall: [OnceLock<TallMatrix>; 2],
    wide: [OnceLock<Wide>; 2],
    lines: OnceLock<Vec<[f64; GROUP]>>,
    /// For log-sum-exp, the same weights in ordinary arithmetic.
    plain: OnceLock<Box<Constant<'a, SumProduct>>>,
    arithmetic: PhantomData<R>,
}

/// The weights packed for the states in the lanes.
enum Wide {
    Columns(WideMatrix),
    Diagonals(BandedMatrix),
}

impl<'a, R: Semiring> Constant<'a, R> {
    pub fn new(given: WeightedMoves<'a>, floor: f64) -> Self {
        let (states, extent) = (given.moves.states(), Extent::of(given.weights, given.scale.zero()));
        let (terms, conversion) =
            (given.weights.len() - extent.zeros, Conversion::new::<R>(given.scale, extent.most, floor));
        let profile = Profile {
            states,
            terms,
            cost_alone: Some(0),
            is_sparse: 4 * terms < states * states,
            least_weight: if terms == states * states { conversion.least(&extent) } else { 0.0 },
            log_factor: conversion.log_factor,
            ..Profile::default()
        };
        Self {
            given,
            conversion,
            profile,
            edges: Default::default(),
            few: Default::default(),
            tall: Default::default(),
            wide: Default::default(),
            lines: OnceLock::new(),
            plain: OnceLock::new(),
            arithmetic: PhantomData,
        }
    }

    /// The number of weights that were given, zeros included.
    pub fn move_count(&self) -> usize {
        self.given.weights.len()
    }

    /// Whether the weights were given as a full matrix, and are best treated as one.
    fn is_dense(&self) -> bool {
        !self.given.moves.is_listed() && !self.profile.is_sparse
    }

    /// For each state, the moves that its entry of a product sums over.
    fn edges(&self, direction: Direction) -> &Edges {
        let WeightedMoves { moves, weights, scale } = self.given;
        self.edges[direction as usize].get_or_init(|| match direction {
            Direction::Forward => self.edges(Direction::Backward).reversed(),
            Direction::Backward => {
                let weight = |number: usize| Some(weights[number]).filter(|&weight| weight > scale.zero());
                let mut edges = Edges::outgoing(moves, weight);
                self.conversion.edges(edges.all_mut());
                edges
            }
        })
    }

    /// The weights, packed for a direction and a layout.
    pub fn packed(&self, direction: Direction, layout: LaneLayout) -> Packed<'_> {
        match (layout, self.profile.states) {
            (LaneLayout::Segments, states @ 2..=FEW_STATES) => Packed::Few(states, self.few(direction)),
            (LaneLayout::Segments, _) => Packed::Tall(self.tall(direction)),
            (LaneLayout::States, _) => match self.wide(direction) {
                Wide::Columns(matrix) => matrix.as_one_row().map_or(Packed::Wide(matrix), Packed::OneRow),
                Wide::Diagonals(matrix) => Packed::Banded(matrix),
            },
        }
    }

    /// An entry of the matrix that multiplies a column, as it was given, if it was given in full.
    fn entry(&self, direction: Direction, row: usize, column: usize) -> f64 {
        let (origin, target) = if direction == Direction::Forward { (column, row) } else { (row, column) };
        self.given.weights[origin * self.profile.states + target]
    }

    /// The columns and weights of one row of that matrix, in the arithmetic.
    fn row(&self, direction: Direction, state: usize) -> impl Iterator<Item = (usize, f64)> {
        self.edges(direction).of(state).iter().map(|edge| (edge.other as usize, edge.weight))
    }

    fn few(&self, direction: Direction) -> &FewWeights {
        self.few[direction as usize].get_or_init(|| {
            let mut few = [[self.given.scale.zero(); FEW_STATES]; FEW_STATES];
            for ((origin, target), &weight) in self.given.moves.iter().zip(self.given.weights) {
                let (row, column) =
                    if direction == Direction::Forward { (target, origin) } else { (origin, target) };
                few[row][column] = weight;
            }
            self.conversion.slice(few.as_flattened_mut());
            few
        })
    }

    /// The weights, packed for a segment in each lane.
    pub fn tall(&self, direction: Direction) -> &TallMatrix {
        let (Profile { states, terms, .. }, zero) = (self.profile, self.given.scale.zero());
        self.tall[direction as usize].get_or_init(|| {
            if !self.is_dense() {
                return TallMatrix::listed(states, terms, R::ZERO, |state| self.row(direction, state));
            }
            let mut matrix =
                TallMatrix::dense(states, states, zero, |row, column| self.entry(direction, row, column));
            self.conversion.slice(matrix.weights_mut());
            matrix
        })
    }

    fn wide(&self, direction: Direction) -> &Wide {
        let (states, zero) = (self.profile.states, self.given.scale.zero());
        self.wide[direction as usize].get_or_init(|| {
            if !self.is_dense() {
                let row = |state| self.row(direction, state);
                let banded = (states > 2 * LANES).then(|| BandedMatrix::new(states, R::ZERO, row)).flatten();
                let by_columns = || Wide::Columns(WideMatrix::listed(states, states, R::ZERO, row));
                return banded.map_or_else(by_columns, Wide::Diagonals);
            }
            let mut matrix =
                WideMatrix::dense(states, zero, |row, column| self.entry(direction, row, column));
            self.conversion.slice(matrix.weights_mut());
            Wide::Columns(matrix)
        })
    }

    /// The weights in ordinary arithmetic, if log-sum-exp products are quicker by way of them.
    fn plain(&self) -> Option<&Constant<'a, SumProduct>> {
        let is_quicker = R::LOGARITHMIC && R::SUMS && !self.profile.is_sparse;
        is_quicker.then(|| &**self.plain.get_or_init(|| Box::new(Constant::new(self.given, LEAST_FACTOR))))
    }

    /// A log-sum-exp product with one `exp` and one `ln` for each state rather than for each move. Returns false
    /// where underflow could have changed it, which leaves the slow way to the few steps that need it.
    fn multiply_by_exponentials(
        &self,
        direction: Direction,
        layout: LaneLayout,
        column: &[Row],
        out: &mut [Row],
    ) -> bool {
        let Some(plain) = self.plain() else { return false };
        let mut factors = Scratch::new(column.len());
        vectorized!(s => {
            let mut largest = Vector::splat(s, f64::MIN);
            for row in column {
                largest = largest.max(row.load(s));
            }
            let largest = layout.over_states::<MaxPlus, _>(largest);
            for (factor, row) in factors.iter_mut().zip(column) {
                let log = row.load(s) - largest;
                *factor = log.ge(LN_LEAST_FACTOR).select(log.exp(), 0.0).row();
            }
            plain.multiply(direction, layout, Step::default(), &factors, out);

            let mut is_inexact = Mask::splat(s, false);
            for (index, sum) in out.iter_mut().enumerate() {
                let is_state = layout.holds_state(s, index, self.profile.states);
                is_inexact = is_inexact | sum.load(s).lt(LEAST_EXACT_SUM) & is_state;
                *sum = (sum.load(s).ln() + plain.profile.log_factor + largest).row();
            }
            !(is_inexact & largest.gt(f64::MIN)).any()
        })
    }
}

impl<R: Semiring> Operator<R> for Constant<'_, R> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn prepare(&self, direction: Direction, layout: LaneLayout) -> Result<Option<Packed<'_>>> {
        let is_packed = match layout {
            LaneLayout::Segments => self.tall[direction as usize].get().is_some(),
            LaneLayout::States => self.wide[direction as usize].get().is_some(),
        };
        let Profile { states, terms, .. } = self.profile;
        if !is_packed && terms > FEW_WEIGHTS {
            // A packed matrix also lists its columns, and listed moves are packed by way of their edges.
            let len = if self.is_dense() { states * states / 4 * 5 } else { 8 * terms };
            memory::check_room::<f64>(len, format_args!("the transitions among {states} states"))?;
        }
        let packed = self.packed(direction, layout);
        self.plain().map(|plain| plain.prepare(direction, layout)).transpose()?;
        Ok(Some(packed))
    }

    fn multiply(
        &self,
        direction: Direction,
        layout: LaneLayout,
        step: Step,
        column: &[Row],
        out: &mut [Row],
    ) {
        if !(R::LOGARITHMIC && R::SUMS && self.multiply_by_exponentials(direction, layout, column, out)) {
            self.packed(direction, layout).write::<R>(step, column, out);
        }
    }

    fn stored_origins(&self) -> Option<&Edges> {
        (!self.is_dense() || self.move_count() <= FEW_WEIGHTS / 16).then(|| self.edges(Direction::Forward))
    }

    fn stored_lines(&self) -> Option<&[[f64; GROUP]]> {
        let (WeightedMoves { moves, weights, scale }, states) = (self.given, self.profile.states);
        let lines = || {
            let stride = states.next_multiple_of(GROUP);
            let mut lines = vec![[scale.zero(); GROUP]; states * stride / GROUP];
            for origin in 0..states {
                for (target, &weight) in moves.targets(origin).zip(&weights[moves.out_of(origin)]) {
                    lines.as_flattened_mut()[target * stride + origin] = weight;
                }
            }
            self.conversion.slice(lines.as_flattened_mut());
            lines
        };
        let are_useful = states <= LANES || !self.profile.is_sparse && states * states <= 4 * FEW_WEIGHTS;
        are_useful.then(|| &self.lines.get_or_init(lines)[..])
    }

    fn origins<'s>(&'s self, _: Step, _: usize, target: usize, spare: &'s mut Vec<Edge>) -> &'s [Edge] {
        if let Some(stored) = self.stored_origins() {
            return stored.of(target);
        }
        let (states, weights) = (self.profile.states, self.given.weights);
        spare.clear();
        spare.extend((0..states).map(|origin| Edge::from(origin, weights[origin * states + target])));
        self.conversion.edges(spare);
        spare
    }

    /// In ordinary arithmetic the weights are left out here, and multiplied in once at the finish.
    fn count(&self, counting: &Counting, _: &mut [Row], counts: &mut [f64]) {
        let (&Counting { before, ratios, .. }, states) = (counting, self.profile.states);
        if !R::LOGARITHMIC && self.is_dense() {
            let weighted = counting.sequence_weights.map(|weights| super::super::weighted(before, weights));
            return add_gram(
                Columns::new(weighted.as_deref().unwrap_or(before), states),
                Columns::new(ratios, states),
                counts,
            );
        }
        let WeightedMoves { moves, weights, scale } = self.given;
        vectorized!(s => for origin in 0..states {
            for (number, target) in moves.out_of(origin).zip(moves.targets(origin)) {
                if weights[number] == scale.zero() {
                    continue;
                }
                let (log_weight, mut sum) = (if R::LOGARITHMIC { scale.ln(weights[number]) } else { 0.0 }, Vector::splat(s, 0.0));
                for first in (0..before.len()).step_by(states) {
                    let both = R::times(before[first + origin].load(s), ratios[first + target].load(s));
                    sum += if R::LOGARITHMIC { (both + log_weight).exp() } else { both };
                }
                counts[number] += counting.total(sum);
            }
        });
    }

    fn finish_counts(&self, counts: &mut [f64]) {
        if !R::LOGARITHMIC {
            let (is_log, log_factor) = (self.given.scale == Scale::Log, self.profile.log_factor);
            for (count, &weight) in counts.iter_mut().zip(self.given.weights) {
                *count *= if is_log { (weight - log_factor).exp() } else { weight };
            }
        }
    }

    fn persistence(&self) -> f64 {
        let WeightedMoves { moves, weights, scale } = self.given;
        let likeliest = |state| weights[moves.out_of(state)].iter().copied().fold(scale.zero(), f64::max);
        let sum: f64 = (0..moves.states()).map(likeliest).sum();
        if scale == Scale::Log { 1.0 } else { sum / moves.states() as f64 }
    }

    fn may_go_back(&self) -> bool {
        let WeightedMoves { moves, weights, scale } = self.given;
        moves.iter().zip(weights).any(|((origin, target), &weight)| target < origin && weight > scale.zero())
    }
}
