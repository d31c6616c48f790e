//! The statistics of a regression.
//!
//! With z = (1, covariates - centre), they are each unit's Σ score · z, each unit's Σ information · zzᵀ, and
//! Σ weight · zzᵀ for each group of units that see the same rows. Then come a count and that many times the
//! centre, so they can be read without knowing the model that made them. Last is each random term's Σ score, for
//! every unit and level.

use std::ops::Range;

use super::Design;
use super::random::add_by_level;
use crate::simd::{Columns, Row, Scratch, add_gram};
use crate::{Frames, vectorized};

/// Where each kind of sum lies.
#[derive(Clone, Copy)]
pub(crate) struct Sums {
    units: usize,
    groups: usize,
    terms: usize,
    /// The products zₐz_b with a ≤ b. The first `terms` of them are z itself.
    pairs: usize,
    /// Those of all random terms together.
    levels: usize,
}

impl Sums {
    pub fn new(units: usize, groups: usize, terms: usize, levels: usize) -> Self {
        Self { units, groups, terms, pairs: terms * (terms + 1) / 2, levels }
    }

    /// The number of sums.
    pub fn len(self) -> usize {
        self.by_level().end
    }

    pub(super) fn by_level(self) -> Range<usize> {
        let first = self.square(self.units + self.groups).start + self.terms;
        first..first + self.units * self.levels
    }

    pub(super) fn scores(self, unit: usize) -> Range<usize> {
        unit * self.terms..(unit + 1) * self.terms
    }

    fn square(self, number: usize) -> Range<usize> {
        let first = self.units * self.terms + number * self.pairs;
        first..first + self.pairs
    }

    /// One entry of a unit's Σ information · zzᵀ.
    pub(super) fn information(self, statistics: &[f64], unit: usize, a: usize, b: usize) -> f64 {
        let (a, b) = (a.min(b), a.max(b));
        statistics[self.square(unit).start + a * self.terms - a * (a + 1) / 2 + b]
    }

    /// The mean square, over a group's rows, of a predictor with these coefficients of z.
    pub(super) fn mean_square(self, statistics: &[f64], group: usize, coefficients: &[f64]) -> f64 {
        let sums = &statistics[self.square(self.units + group)];
        let term = |((a, b), sum): ((usize, usize), &f64)| {
            sum * coefficients[a] * coefficients[b] * if a == b { 1.0 } else { 2.0 }
        };
        self.pairs().zip(sums).map(term).sum::<f64>() / sums[0]
    }

    fn pairs(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.terms).flat_map(move |a| (a..self.terms).map(move |b| (a, b)))
    }

    /// What was taken from each term. It is zero for the intercept.
    pub(super) fn centre(self, statistics: &[f64]) -> Vec<f64> {
        let tail = &statistics[self.by_level().start - self.terms..self.by_level().start];
        [0.0].into_iter().chain(tail[1..].iter().map(|sum| sum / tail[0].max(f64::MIN_POSITIVE))).collect()
    }

    /// Adds frames whose covariates begin at column `first` and have this `centre`. For each step, `scores` has a
    /// row for each unit, and `weights` has each unit's information and then each group's weight.
    pub fn add(
        self,
        (frames, first): (&Frames, usize),
        (design, centre): (&Design, &[f64]),
        (scores, weights): (&[Row], &[Row]),
        statistics: &mut [f64],
    ) {
        let (places, mut products) =
            (&design.places[..self.terms - 1], Scratch::new(frames.len() * self.pairs));
        vectorized!(s => for (step, products) in frames.steps().zip(products.chunks_exact_mut(self.pairs)) {
            let (terms, squares) = products.split_at_mut(self.terms);
            terms[0] = Row::splat(1.0);
            for (term, &place) in terms[1..].iter_mut().zip(places) {
                let value = step[first + place].load(s);
                *term = value.is_nan().select(0.0, value - centre[place]).row();
            }
            let mut squares = squares.iter_mut();
            for (a, left) in terms.iter().enumerate().skip(1) {
                for (right, square) in terms[a..].iter().zip(&mut squares) {
                    *square = (left.load(s) * right.load(s)).row();
                }
            }
        });
        let (products, squares) = (Columns::new(&products, self.pairs), self.units + self.groups);
        add_gram(Columns::new(scores, self.units), products.select(0..self.terms), statistics);
        add_gram(Columns::new(weights, squares), products, &mut statistics[self.square(0).start..]);
        let tail = &mut statistics[self.square(squares).start..];
        tail[0] += 1.0;
        tail[1..].iter_mut().zip(places).for_each(|(sum, &place)| *sum += centre[place]);
        let mut by_level = &mut statistics[self.by_level()];
        for (place, levels) in design.random() {
            let sums = by_level.split_off_mut(..self.units * levels).unwrap_or_default();
            add_by_level(frames, first + place, scores, levels, sums);
        }
    }
}
