//! The M-step of transitions driven by covariates: one damped Newton step.
//!
//! With z = (1, covariates - centre), n = Σⱼ ξ(i, j) and p the probability of a move, the statistics are each
//! move's gradient Σ (ξ - np) z and curvature Σ np(1 - p) zzᵀ. Twice those curvatures bound the whole Hessian,
//! and equal it where an origin has two moves, so the step needs no sum over pairs of moves.

use nalgebra::{DMatrix, DVector};

use super::{Logit, Moves};
use crate::simd::{Columns, Row, Scratch, Vector, add_gram};
use crate::{Frames, vectorized};

/// Added to a curvature whose diagonal is one, for covariates that repeat each other.
const RIDGE: f64 = 1e-10;
/// The largest change of a logit over the data is taken as this many times its root mean square.
const REACH: f64 = 2.0;

/// Where each kind of sum lies in the statistics.
struct Layout {
    moves: usize,
    terms: usize,
    /// The products zₐz_b with a ≤ b. The first `terms` of them are z itself.
    pairs: usize,
}

impl Layout {
    fn gradient(&self, number: usize) -> std::ops::Range<usize> {
        number * self.terms..(number + 1) * self.terms
    }

    /// After the moves' curvatures comes Σ n zzᵀ for each origin.
    fn square(&self, number: usize) -> std::ops::Range<usize> {
        let first = self.moves * self.terms + number * self.pairs;
        first..first + self.pairs
    }

    fn matrix(&self, number: usize, statistics: &[f64]) -> DMatrix<f64> {
        let mut matrix = DMatrix::zeros(self.terms, self.terms);
        for ((a, b), &sum) in self.pairs().zip(&statistics[self.square(number)]) {
            (matrix[(a, b)], matrix[(b, a)]) = (sum, sum);
        }
        matrix
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.terms).flat_map(|a| (a..self.terms).map(move |b| (a, b)))
    }

    /// The statistics end with a count and that many times the centre, so they can be read without knowing
    /// the model that made them.
    fn centre(&self, statistics: &[f64]) -> Vec<f64> {
        let tail = &statistics[statistics.len() - self.terms..];
        tail[1..].iter().map(|sum| sum / tail[0].max(f64::MIN_POSITIVE)).collect()
    }
}

impl Logit {
    fn layout(&self, moves: &Moves) -> Layout {
        let terms = self.centre.len() + 1;
        Layout { moves: moves.count(), terms, pairs: terms * (terms + 1) / 2 }
    }

    /// Takes sums about these covariates from now on.
    pub(crate) fn set_centre(&mut self, centre: Vec<f64>) {
        // Single precision is near enough, and leaves room for multiples of the centre to be exact.
        self.centre = centre.into_iter().map(|value| f64::from_bits(value.to_bits() >> 29 << 29)).collect();
    }

    /// How many sums [`accumulate`](Self::accumulate) keeps.
    pub(crate) fn statistics_len(&self, moves: &Moves) -> usize {
        let layout = self.layout(moves);
        layout.square(moves.count() + moves.states()).start + layout.terms
    }

    /// Adds the steps of `covariates`, given `joint`: ξₜ of every move, for each step.
    pub(crate) fn accumulate(
        &self,
        moves: &Moves,
        covariates: &Frames,
        joint: &[Row],
        statistics: &mut [f64],
    ) {
        let (layout, steps) = (self.layout(moves), covariates.len());
        let (count, squares) = (moves.count(), moves.count() + moves.states());
        let mut residuals = Scratch::new(steps * count);
        let (mut weights, mut products) = (Scratch::new(steps * squares), Scratch::new(steps * layout.pairs));
        self.log_probabilities(moves, covariates, &mut residuals);
        vectorized!(s => for (step, covariates) in covariates.steps().enumerate() {
            let (joint, residuals) = (&joint[step * count..], &mut residuals[step * count..]);
            let (weights, products) = (&mut weights[step * squares..], &mut products[step * layout.pairs..]);
            for origin in 0..moves.states() {
                let mut visits = Vector::splat(s, 0.0);
                for number in moves.out_of(origin) {
                    visits += joint[number].load(s);
                }
                weights[count + origin] = visits.row();
                for number in moves.out_of(origin) {
                    let probability = residuals[number].load(s).exp();
                    let expected = visits * probability;
                    residuals[number] = (joint[number].load(s) - expected).row();
                    weights[number] = (expected - expected * probability).row();
                }
            }
            products[0] = Row::splat(1.0);
            for (term, (covariate, &centre)) in covariates.iter().zip(&self.centre).enumerate() {
                products[term + 1] = (covariate.load(s) - centre).row();
            }
            for (place, (a, b)) in layout.pairs().enumerate().skip(layout.terms) {
                products[place] = (products[a].load(s) * products[b].load(s)).row();
            }
        });
        let products = Columns::new(&products, layout.pairs);
        add_gram(Columns::new(&residuals, count), products.select(0..layout.terms), statistics);
        add_gram(Columns::new(&weights, squares), products, &mut statistics[layout.square(0).start..]);
        let tail = &mut statistics[layout.square(squares).start..];
        tail.iter_mut().zip([1.0].iter().chain(&self.centre)).for_each(|(sum, term)| *sum += term);
    }

    /// The gradient of the log-likelihood in `transition_coefficients`, from
    /// [`Statistics::covariates`](crate::Statistics::covariates).
    pub fn gradient(&self, moves: &Moves, statistics: &[f64]) -> Vec<f64> {
        let layout = self.layout(moves);
        let (centre, mut gradient) =
            (layout.centre(statistics), statistics[..layout.square(0).start].to_vec());
        for terms in gradient.chunks_exact_mut(layout.terms) {
            let intercept = terms[0];
            terms[1..].iter_mut().zip(&centre).for_each(|(term, centre)| *term += centre * intercept);
        }
        gradient
    }

    /// Moves the coefficients towards the maximum of Q, and rewrites the gradients about their new values.
    pub(super) fn maximize(&mut self, moves: &Moves, statistics: &mut [f64]) {
        let layout = self.layout(moves);
        let centre = layout.centre(statistics);
        for origin in 0..moves.states() {
            let numbers = moves.out_of(origin);
            let gradient = |number| DVector::from_column_slice(&statistics[layout.gradient(number)]);
            let solved = |number| solve(layout.matrix(number, statistics) * 2.0, gradient(number));
            let steps: Vec<_> = numbers.clone().map(solved).collect();
            let reference = &steps[Self::reference(moves, origin) - numbers.start];

            // Where logits change by up to r, curvature grows by up to eʳ, and Q is sure to rise over the
            // first ln(1 + r) / r of the step.
            let spread = layout.matrix(moves.count() + origin, statistics);
            let square = |step: DVector<f64>| (&spread * &step).dot(&step) / spread[(0, 0)];
            let largest = steps.iter().map(|step| square(step - reference)).fold(0.0, f64::max);
            let change = REACH * largest.sqrt();
            if !change.is_normal() {
                continue;
            }
            let share = change.ln_1p() / change;

            for (number, step) in numbers.zip(&steps) {
                let step = (step - reference) * share;
                let coefficients = &mut self.coefficients.values_mut()[layout.gradient(number)];
                coefficients.iter_mut().zip(&step).for_each(|(coefficient, step)| *coefficient += step);
                coefficients[0] -= step.iter().skip(1).zip(&centre).map(|(step, at)| step * at).sum::<f64>();
                statistics[layout.gradient(number)].iter_mut().for_each(|sum| *sum *= 1.0 - share);
            }
        }
    }
}

/// Solves on a unit diagonal, so that the covariates' units do not matter. No curvature gives no step.
fn solve(mut curvature: DMatrix<f64>, gradient: DVector<f64>) -> DVector<f64> {
    let scales =
        curvature.map_diagonal(|sum| if sum >= f64::MIN_POSITIVE { sum.sqrt().recip() } else { 0.0 });
    for (a, b) in (0..scales.len()).flat_map(|a| (0..scales.len()).map(move |b| (a, b))) {
        curvature[(a, b)] = if a == b { 1.0 + RIDGE } else { curvature[(a, b)] * scales[a] * scales[b] };
    }
    let step = curvature.cholesky().map(|factor| factor.solve(&gradient.component_mul(&scales)));
    let step = step.map(|step| step.component_mul(&scales)).filter(|step| step.iter().all(|x| x.is_finite()));
    step.unwrap_or_else(|| DVector::zeros(scales.len()))
}
