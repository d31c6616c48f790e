//! The M-step of transitions driven by covariates: one damped Newton step.
//!
//! With z = (1, covariates - centre), n = Σⱼ ξ(i, j) and p the probability of a move, the statistics are each
//! move's gradient Σ (ξ - np) z and curvature Σ np(1 - p) zzᵀ. Twice those curvatures bound the whole Hessian,
//! and equal it where an origin has two moves, so the step needs no sum over pairs of moves.

use nalgebra::{DMatrix, DVector};

use crate::simd::{Columns, Row, Scratch, Vector, add_gram};
use crate::transition::ChainParameters;
use crate::{Frames, vectorized};

/// Added to a curvature whose diagonal is one, for covariates that repeat each other.
const RIDGE: f64 = 1e-10;
/// The largest change of a logit over the data is taken as this many times its root mean square.
const REACH: f64 = 2.0;

/// Where each kind of sum lies in the statistics.
pub(super) struct SumLayout {
    states: usize,
    moves: usize,
    terms: usize,
    /// The products zₐz_b with a ≤ b. The first `terms` of them are z itself.
    pairs: usize,
}

impl SumLayout {
    pub fn of(parameters: &ChainParameters) -> Self {
        let (moves, terms) = (parameters.moves(), parameters.width() + 1);
        Self { states: moves.states(), moves: moves.count(), terms, pairs: terms * (terms + 1) / 2 }
    }

    /// The number of sums.
    pub fn len(&self) -> usize {
        self.square(self.moves + self.states).start + self.terms
    }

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

/// Adds the steps of `covariates`, given ξₜ of every move as `joint`. `residuals` comes with the moves'
/// log-probabilities, and is used as working space.
pub(super) fn accumulate(
    parameters: &ChainParameters,
    covariates: &Frames,
    joint: &[Row],
    mut residuals: Scratch,
    statistics: &mut [f64],
) {
    let (moves, layout, steps) = (parameters.moves(), SumLayout::of(parameters), covariates.len());
    let (count, squares) = (moves.count(), moves.count() + moves.states());
    let (mut weights, mut products) = (Scratch::new(steps * squares), Scratch::new(steps * layout.pairs));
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
        for (term, (covariate, &centre)) in covariates.iter().zip(parameters.centre()).enumerate() {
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
    tail.iter_mut().zip([1.0].iter().chain(parameters.centre())).for_each(|(sum, term)| *sum += term);
}

/// The gradient of the log-likelihood in the coefficients.
pub(super) fn gradient(parameters: &ChainParameters, statistics: &[f64]) -> Vec<f64> {
    let layout = SumLayout::of(parameters);
    let (centre, mut gradient) = (layout.centre(statistics), statistics[..layout.square(0).start].to_vec());
    for terms in gradient.chunks_exact_mut(layout.terms) {
        let intercept = terms[0];
        terms[1..].iter_mut().zip(&centre).for_each(|(term, centre)| *term += centre * intercept);
    }
    gradient
}

/// Moves the free coefficients towards the maximum of Q, and rewrites the gradients about their new values.
pub(super) fn maximize(parameters: &mut ChainParameters, statistics: &mut [f64]) {
    let (moves, layout) = (parameters.moves().clone(), SumLayout::of(parameters));
    let (centre, coefficients) = (layout.centre(statistics), &mut parameters.list_mut()[0]);
    for origin in 0..moves.states() {
        let numbers = moves.out_of(origin);
        let held = |number: usize| Vec::from_iter(layout.gradient(number).map(|at| coefficients.is_held(at)));
        let solved = |number: usize, held: &[bool]| {
            let directions = free_directions(held, &centre);
            let curvature = directions.tr_mul(&(layout.matrix(number, statistics) * &directions * 2.0));
            let gradient = DVector::from_column_slice(&statistics[layout.gradient(number)]);
            &directions * solve(curvature, directions.tr_mul(&gradient))
        };
        // If only the reference is held, it takes a step like the others, which is then subtracted from all.
        let constrained: Vec<_> = numbers.clone().filter(|&number| held(number).contains(&true)).collect();
        let steps: Vec<_> = match constrained[..] {
            [reference] if !held(reference).contains(&false) => {
                let none = vec![false; layout.terms];
                let of_reference = solved(reference, &none);
                numbers.clone().map(|number| solved(number, &none) - &of_reference).collect()
            }
            _ => numbers.clone().map(|number| solved(number, &held(number))).collect(),
        };

        // Where logits change by up to r, curvature grows by up to eʳ, and Q is sure to rise over the
        // first ln(1 + r) / r of the step.
        let spread = layout.matrix(moves.count() + origin, statistics);
        let square = |step: &DVector<f64>| (&spread * step).dot(step) / spread[(0, 0)];
        let change = REACH * steps.iter().map(square).fold(0.0, f64::max).sqrt();
        if !change.is_normal() {
            continue;
        }
        let share = change.ln_1p() / change;

        for (number, mut step) in numbers.zip(steps) {
            step[0] -= step.iter().skip(1).zip(&centre).map(|(step, at)| step * at).sum::<f64>();
            for (index, step) in layout.gradient(number).zip(&step) {
                if !coefficients.is_held(index) {
                    coefficients.values_mut()[index] += share * step;
                }
                statistics[index] *= 1.0 - share;
            }
        }
    }
}

/// A column for each term, which says how the centred coefficients change when that term does. It is zero for a
/// held term. With the intercept held, a change of slope moves the value at the centre too.
fn free_directions(held: &[bool], centre: &[f64]) -> DMatrix<f64> {
    DMatrix::from_fn(held.len(), held.len(), |row, term| match (row, term) {
        _ if held[term] => 0.0,
        (0, 1..) if held[0] => centre[term - 1],
        _ => f64::from(row == term),
    })
}

/// Solves `curvature` · step = `gradient`, after rescaling the matrix to have ones on its diagonal so that the units
/// of the covariates do not matter. A term with zero curvature gets a step of zero.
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
