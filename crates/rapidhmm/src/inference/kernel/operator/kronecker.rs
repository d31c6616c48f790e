//! Independent chains side by side: A = A¹ ⊗ A² ⊗ … ⊗ Aⁿ.
//!
//! A vector over the states is an array with an axis for each factor, and a product goes along one axis at a time.
//!
//! ```text
//! for each factor, from the last to the first:
//!     multiply each run along the last axis by the factor
//!     make that axis the first
//! ```
//!
//! The axes end in the order in which they began. The counts go back through the same stages, as the gradient of
//! the product in each factor.

use super::{Constant, Counting, Direction, Edge, Operator, Packed, Profile, Step};
use crate::inference::WeightedMoves;
use crate::inference::kernel::batch::LaneLayout;
use crate::simd::{LANES, Row, Scratch, Semiring, Simd, Vector};
use crate::{Result, vectorized};

/// The multiply-adds that moving a state's entry between stages takes, in a row of lanes and by itself.
const MOVING_IN_LANES: usize = 16;
const MOVING_ALONE: usize = 64;

pub struct KroneckerOperator<'a, R> {
    factors: Vec<Constant<'a, R>>,
    floor: f64,
    profile: Profile,
}

impl<'a, R: Semiring> KroneckerOperator<'a, R> {
    pub fn new(factors: &[WeightedMoves<'a>], floor: f64) -> Self {
        let factors: Vec<_> = factors.iter().map(|&factor| Constant::<R>::new(factor, floor)).collect();
        let parts = || factors.iter().map(|factor| factor.profile());
        let states = parts().map(|part| part.states).product();
        let density: f64 =
            parts().map(|part| part.terms as f64 / (part.states * part.states) as f64).product();
        let profile = Profile {
            states,
            terms: parts().map(|part| states / part.states * part.terms).sum(),
            cost_in_lanes: MOVING_IN_LANES * states * factors.len(),
            cost_alone: Some(MOVING_ALONE * states * factors.len()),
            weights_per_step: 0,
            is_sparse: density < 0.25,
            least_weight: parts().map(|part| part.least_weight).product(),
            log_factor: parts().map(|part| part.log_factor).sum(),
        };
        Self { factors, floor, profile }
    }

    /// Raises the result of a stage to the floor, so that the next stage cannot underflow.
    #[inline(always)]
    fn raised<S: Simd>(&self, sum: Vector<S>) -> Vector<S> {
        if R::LOGARITHMIC { sum } else { sum.gt(0.0).select(sum.max(self.floor), 0.0) }
    }

    /// Multiplies each run of `input` by a factor, with a vector in each lane. Entry `j` of the product of a run
    /// goes to `out[run * strides.0 + j * strides.1]`.
    fn stage(
        &self,
        factor: &Constant<R>,
        direction: Direction,
        input: &[Row],
        out: &mut [Row],
        strides: (usize, usize),
    ) {
        let size = factor.profile().states;
        let (matrix, mut sums) = (factor.tall(direction), Scratch::new(size));
        vectorized!(s => for (run, input) in input.chunks_exact(size).enumerate() {
            if const { R::LOGARITHMIC && R::SUMS } {
                factor.multiply(direction, LaneLayout::Segments, Step::default(), input, &mut sums);
            } else {
                matrix.multiply::<R, _>(s, input, #[inline(always)] |j, sum| sums[j] = sum.row());
            }
            for (j, sum) in sums.iter().enumerate() {
                out[run * strides.0 + j * strides.1] = self.raised(sum.load(s)).row();
            }
        });
    }

    /// A stage for one vector. Many runs take a lane each, and a few long ones are spread over the lanes in turn.
    fn stage_alone(&self, factor: &Constant<R>, direction: Direction, input: &[f64], out: &mut [f64]) {
        let (size, layout) = (factor.profile().states, self.layout_alone(factor));
        let (runs, height) = (input.len() / size, layout.height(size));
        let (mut column, mut sums) = (Scratch::filled(height, R::ZERO), Scratch::new(height));
        for (first, input) in (0..).step_by(layout.width()).zip(input.chunks(layout.width() * size)) {
            let count = layout.width().min(runs - first);
            input.chunks_exact(size).enumerate().for_each(|(lane, run)| layout.write(lane, run, &mut column));
            factor.multiply(direction, layout, Step::default(), &column, &mut sums);
            if !R::LOGARITHMIC {
                vectorized!(s => sums.iter_mut().for_each(#[inline(always)] |sum| *sum = self.raised(sum.load(s)).row()));
            }
            match layout {
                LaneLayout::States => {
                    let places = out[first..].iter_mut().step_by(runs);
                    places.zip(&Row::flatten(&sums)[..size]).for_each(|(out, &sum)| *out = sum);
                }
                LaneLayout::Segments => {
                    for (at, sums) in (first..).step_by(runs).zip(&*sums) {
                        out[at..at + count].copy_from_slice(&sums[..count]);
                    }
                }
            }
        }
    }

    fn layout_alone(&self, factor: &Constant<R>) -> LaneLayout {
        let size = factor.profile().states;
        if self.profile.states / size < size.min(LANES / 2) {
            LaneLayout::States
        } else {
            LaneLayout::Segments
        }
    }
}

impl<R: Semiring> Operator<R> for KroneckerOperator<'_, R> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn prepare(&self, direction: Direction, layout: LaneLayout) -> Result<Option<Packed<'_>>> {
        for factor in &self.factors {
            factor.prepare(
                direction,
                if layout == LaneLayout::States { self.layout_alone(factor) } else { layout },
            )?;
        }
        Ok(None)
    }

    fn multiply(&self, direction: Direction, layout: LaneLayout, _: Step, column: &[Row], out: &mut [Row]) {
        let (states, mut staged) = (self.profile.states, None::<Scratch>);
        for (index, factor) in self.factors.iter().enumerate().rev() {
            let mut next = Scratch::new(if index > 0 { column.len() } else { 0 });
            let (input, out) =
                (staged.as_deref().unwrap_or(column), if index > 0 { &mut next[..] } else { &mut *out });
            if layout == LaneLayout::Segments {
                self.stage(factor, direction, input, out, (1, states / factor.profile().states));
            } else {
                self.stage_alone(factor, direction, &Row::flatten(input)[..states], Row::flatten_mut(out));
                Row::flatten_mut(out)[states..].fill(R::ZERO);
            }
            staged = Some(next);
        }
    }

    fn origins<'s>(&'s self, step: Step, lane: usize, target: usize, spare: &'s mut Vec<Edge>) -> &'s [Edge] {
        let (mut stride, mut listed) = (self.profile.states, Vec::new());
        spare.clear();
        spare.push(Edge::from(0, R::ONE));
        for factor in &self.factors {
            let (size, so_far) = (factor.profile().states, spare.len());
            stride /= size;
            let edges = factor.origins(step, lane, target / stride % size, &mut listed);
            for index in 0..so_far {
                let Edge { other, weight, .. } = spare[index];
                let extended = |edge: &Edge| {
                    Edge::from(other as usize + edge.other as usize * stride, R::product(weight, edge.weight))
                };
                spare.extend(edges.iter().map(extended));
            }
            spare.drain(..so_far);
        }
        spare
    }

    fn count(&self, counting: &Counting, _: &mut [Row], counts: &mut [f64]) {
        let (states, len) = (self.profile.states, counting.before.len());
        // The result of each factor's stage at every step. The first factor's comes last, and is the prediction.
        let mut inputs = Vec::<Scratch>::new();
        for factor in self.factors.iter().rev() {
            let (input, mut next) = (inputs.last().map_or(counting.before, |input| input), Scratch::new(len));
            for (input, next) in input.chunks_exact(states).zip(next.chunks_exact_mut(states)) {
                self.stage(factor, Direction::Forward, input, next, (1, states / factor.profile().states));
            }
            inputs.push(next);
        }

        let (predicted, arrivals) =
            (inputs.pop().unwrap_or_else(|| unreachable!("there is a factor")), counts.len() - states);
        vectorized!(s => for (state, count) in counts[arrivals..].iter_mut().enumerate() {
            let mut sum = Vector::splat(s, 0.0);
            for at in (state..len).step_by(states) {
                sum += R::probability(R::times(predicted[at].load(s), counting.ratios[at].load(s)));
            }
            *count += counting.total(sum);
        });

        let (mut ratios, mut turned, mut first) = (Scratch::new(len), Scratch::new(len), 0);
        ratios.copy_from_slice(counting.ratios);
        for factor in &self.factors {
            // The factor's axis is the first of the ratios, and becomes the last, as it is in the stage's input.
            let (size, input) = (factor.profile().states, inputs.pop());
            for (ratios, turned) in ratios.chunks_exact(states).zip(turned.chunks_exact_mut(states)) {
                for (j, ratios) in ratios.chunks_exact(states / size).enumerate() {
                    ratios.iter().enumerate().for_each(|(run, ratio)| turned[run * size + j] = *ratio);
                }
            }
            let stage = Counting {
                before: input.as_deref().unwrap_or(counting.before),
                ratios: &turned,
                ..*counting
            };
            factor.count(&stage, &mut [], &mut counts[first..first + factor.move_count()]);
            first += factor.move_count();
            if input.is_some() {
                self.stage(factor, Direction::Backward, &turned, &mut ratios, (size, 1));
            }
        }
    }

    fn finish_counts(&self, counts: &mut [f64]) {
        let mut first = 0;
        for factor in &self.factors {
            factor.finish_counts(&mut counts[first..first + factor.move_count()]);
            first += factor.move_count();
        }
    }

    fn persistence(&self) -> f64 {
        self.factors.iter().map(Operator::persistence).fold(0.0, f64::max)
    }

    fn may_go_back(&self) -> bool {
        self.factors.iter().any(Operator::may_go_back)
    }
}
