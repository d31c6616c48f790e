//! The density of a regression in a family whose columns are independent.

use std::f64::consts::TAU;
use std::marker::PhantomData;

use super::response::{Linked, MOST_LINKED, Response};
use crate::emission::binomial::Trials;
use crate::emission::univariate::DerivedFrames;
use crate::emission::{Density, Tails, Value, settled};
use crate::regression::{Design, Linear, Link, Sums};
use crate::simd::{LANES, Mask, Row, Scratch, Simd, Vector};
use crate::{Frames, Rng, Support, vectorized};

/// One parameter in every cell.
pub(super) enum Source {
    /// Its values, which no covariate changes.
    Plain(Vec<f64>),
    Predicted(Linear<'static>),
}

/// All that a [`ColumnDensity`] is made from.
pub(in crate::emission) struct Predictors {
    pub(super) states: usize,
    pub(super) width: usize,
    pub(super) support: Support,
    pub(super) parts: Vec<(Source, Design, Sums)>,
    pub(super) centre: Vec<f64>,
    /// A binomial's trials, which follow its parameter as if they were a second one.
    pub(super) trials: Option<Trials>,
    /// During a fit to continuous data, each column's least standard deviation.
    pub(super) least_deviations: Vec<f64>,
}

/// The statistics are each parameter's [`Sums`], and then two numbers for each cell: the weight of its rows, and the
/// weight of those whose density is as high as the column's resolution allows.
pub(super) struct ColumnDensity<R> {
    of: Predictors,
    law: PhantomData<fn() -> R>,
}

/// A tile's observations as the law wants them, and each predicted parameter as steps × cells.
struct Prepared<'a> {
    values: DerivedFrames<'a>,
    predicted: [Scratch; MOST_LINKED],
}

impl<R: Response> ColumnDensity<R> {
    pub fn new(of: Predictors) -> Self {
        Self { of, law: PhantomData }
    }

    fn cells(&self) -> usize {
        self.of.states * self.of.width
    }

    fn prepare<'a>(&self, frames: &'a Frames) -> Prepared<'a> {
        let width = self.of.width;
        let predicted = std::array::from_fn(|place| match self.of.parts.get(place) {
            Some((Source::Predicted(linear), ..)) => {
                let mut table = Scratch::new(frames.len() * self.cells());
                linear.predict(frames, width, &mut table);
                table
            }
            _ => Scratch::new(0),
        });
        Prepared { values: vectorized!(s => DerivedFrames::new::<R, _>(s, frames, width)), predicted }
    }

    /// The parameter in this place of a cell, if it has no covariates. Otherwise it is a stand-in.
    #[inline(always)]
    fn plain<S: Simd, const PLACE: usize>(&self, s: S, cell: usize) -> Linked<S> {
        let (true, Some((Source::Plain(values), ..))) = (PLACE < R::LINKS.len(), self.of.parts.get(PLACE))
        else {
            return Linked::new(Link::Identity, Vector::splat(s, 0.0));
        };
        // This runs once for many steps, and inlining it would double the kernels.
        s.vectorize(
            #[inline(always)]
            || {
                let (link, value) = (R::LINKS[PLACE], values[cell]);
                let linked = Vector::splat(s, link.of(value).clamp(f64::MIN, f64::MAX));
                R::expand(PLACE, Linked { value: Vector::splat(s, value), ..Linked::new(link, linked) })
            },
        )
    }

    /// The parameter in this place at one entry of its table of predictors, if it has one.
    #[inline(always)]
    fn predicted<S: Simd, const PLACE: usize>(tile: &Prepared, at: usize, plain: Linked<S>) -> Linked<S> {
        let (Some(&link), Some(row)) = (R::LINKS.get(PLACE), tile.predicted[PLACE].get(at)) else {
            return plain;
        };
        let (least, most) = if link == Link::Log { R::log_range(PLACE) } else { (f64::MIN, f64::MAX) };
        R::expand(PLACE, Linked::new(link, row.load(plain.value.simd()).max(least).min(most)))
    }

    /// Calls `visit` for each step of one cell, with the value, the lanes in which it is missing, and the parameters.
    #[inline(always)]
    fn for_each_step<S: Simd>(
        &self,
        s: S,
        tile: &Prepared,
        cell: usize,
        mut visit: impl FnMut(usize, Value<S>, Mask<S>, &[Linked<S>; MOST_LINKED]),
    ) {
        // The places are spelled out, since a loop would keep the parameters in memory and work out every link.
        let (cells, column) = (self.cells(), cell % self.of.width);
        let plain = [self.plain::<S, 0>(s, cell), self.plain::<S, 1>(s, cell), self.plain::<S, 2>(s, cell)];
        for (step, inputs) in tile.values.frames.steps().enumerate() {
            let at = step * cells + cell;
            let parameters = [
                Self::predicted::<S, 0>(tile, at, plain[0]),
                match &self.of.trials {
                    Some(trials) if R::LINKS.len() == 1 => {
                        Linked::new(Link::Identity, trials.in_lanes(s, &inputs[self.of.width..]))
                    }
                    _ => Self::predicted::<S, 1>(tile, at, plain[1]),
                },
                Self::predicted::<S, 2>(tile, at, plain[2]),
            ];
            let (value, missing) = tile.values.observed::<R, S>(s, step, column);
            visit(step, value, missing, &parameters);
        }
    }

    /// The parameters of one cell, given the value of the covariate in each place.
    fn values(
        &self,
        state: usize,
        column: usize,
        covariate: impl Fn(usize) -> f64 + Copy,
    ) -> [f64; MOST_LINKED] {
        let (cell, mut values) = (state * self.of.width + column, [0.0; MOST_LINKED]);
        for (place, (&link, (source, ..))) in R::LINKS.iter().zip(&self.of.parts).enumerate() {
            let (least, most) = if link == Link::Log { R::log_range(place) } else { (f64::MIN, f64::MAX) };
            values[place] = match source {
                Source::Plain(values) => values[cell],
                Source::Predicted(linear) => link.inverse(linear.at(cell, covariate).max(least).min(most)),
            };
        }
        self.of.trials.iter().for_each(|trials| values[1] = trials.given(covariate));
        values
    }

    /// The law with those parameters.
    fn law(&self, state: usize, column: usize, covariate: impl Fn(usize) -> f64 + Copy) -> R {
        R::new(
            &self.values(state, column, covariate)[..R::LINKS.len() + usize::from(self.of.trials.is_some())],
        )
    }
}

impl<R: Response> Density for ColumnDensity<R> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        let (tile, Predictors { states, width, .. }) = (self.prepare(frames), &self.of);
        vectorized!(s => {
            let bases = tile.values.bases::<R, _>(s);
            for (step, out) in out.chunks_exact_mut(*states).enumerate() {
                out.fill(bases.get(step).copied().unwrap_or_default());
            }
            for cell in 0..self.cells() {
                let state = cell / width;
                self.for_each_step(s, &tile, cell, #[inline(always)] |step, value, missing, parameters| {
                    let (out, term) = (&mut out[step * states + state], R::log_density_at(value, parameters));
                    *out = settled(out.load(s) + missing.select(0.0, term)).row();
                });
            }
        });
    }

    fn has_probability(&self) -> bool {
        // A plain probability may be exactly zero, which only its logarithm tells from a tiny one.
        R::HAS_PROBABILITY && self.of.width == 1 && matches!(self.of.parts[0].0, Source::Predicted(_))
    }

    fn probability(&self, frames: &Frames, floor: f64, out: &mut [Row]) {
        if R::HAS_PROBABILITY {
            let (tile, states) = (self.prepare(frames), self.of.states);
            vectorized!(s => for state in 0..states {
                self.for_each_step(s, &tile, state, #[inline(always)] |step, value, missing, parameters| {
                    out[step * states + state] = missing.select(1.0, R::probability_at(value, parameters).max(floor)).row();
                });
            });
        }
    }

    fn admits(&self, frames: &Frames) -> bool {
        self.of.trials.as_ref().is_none_or(|trials| trials.admit(frames, self.of.width))
    }

    fn statistics_len(&self) -> usize {
        self.of.parts.iter().map(|(_, _, sums)| sums.len()).sum::<usize>() + 2 * self.cells()
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        let (tile, cells, Predictors { states, width, .. }) = (self.prepare(frames), self.cells(), &self.of);
        let table = |place: usize, rows: usize| {
            Scratch::new(if place < R::LINKS.len() { frames.len() * rows } else { 0 })
        };
        let mut scores: [_; MOST_LINKED] = std::array::from_fn(|place| table(place, cells));
        let mut informations: [_; MOST_LINKED] = std::array::from_fn(|place| table(place, cells + 1));
        let (mut statistics, tallies) = statistics.split_at_mut(self.statistics_len() - 2 * cells);
        let mut totals = Scratch::filled(frames.len(), 0.0);
        vectorized!(s => for (cell, tallies) in tallies.chunks_exact_mut(2).enumerate() {
            // The density of a normal distribution that is a little wider than the least, at its mean.
            let highest = self.of.least_deviations.get(cell % width).map(|least| -(1.1 * least * TAU.sqrt()).ln());
            let (state, mut rows, mut peaked) = (cell / width, Vector::splat(s, 0.0), Vector::splat(s, 0.0));
            self.for_each_step(s, &tile, cell, #[inline(always)] |step, value, missing, parameters| {
                let weight = missing.select(0.0, weights[step * states + state].load(s));
                macro_rules! weigh {
                    ($($place:literal)*) => {$(
                        if $place < R::LINKS.len() {
                            let (slope, counts) = (R::slope_at($place, value, parameters), weight.gt(0.0));
                            scores[$place][step * cells + cell] = counts.select(weight * slope.score, 0.0).row();
                            informations[$place][step * (cells + 1) + cell] = counts.select(weight * slope.information, 0.0).row();
                        }
                    )*};
                }
                weigh!(0 1 2);
                totals[step] = (totals[step].load(s) + weight).row();
                rows += weight;
                if let (false, Some(highest)) = (R::IS_DISCRETE, highest) {
                    let log = R::log_density_at(value, parameters) + R::log_base(value).unwrap_or(Vector::splat(s, 0.0));
                    let is_atom = value.x.eq(0.0) & Mask::splat(s, self.of.support == Support::NonNegative);
                    peaked += (log.gt(highest) & !is_atom).select(weight, 0.0);
                }
            });
            tallies[0] += rows.sum();
            tallies[1] += peaked.sum();
        });
        for (((_, design, sums), scores), informations) in
            self.of.parts.iter().zip(&scores).zip(&mut informations)
        {
            informations[cells..]
                .iter_mut()
                .step_by(cells + 1)
                .zip(&*totals)
                .for_each(|(to, from)| *to = *from);
            let own = statistics.split_off_mut(..sums.len()).unwrap_or_default();
            sums.add((frames, *width), (design, &self.of.centre), (scores, informations), own);
        }
    }

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        for (column, out) in out.iter_mut().enumerate() {
            for lane in 0..if regressors.is_empty() { 1 } else { LANES } {
                let law = self.law(state, column, |place| regressors[place][lane]);
                out[lane..].copy_from_slice(&vectorized!(s => law.sample_in_lanes(s, rng).row())[lane..]);
            }
        }
    }

    fn sample(&self, state: usize, regressors: &[f64], rng: &mut Rng, out: &mut [f64]) {
        for (column, out) in out.iter_mut().enumerate() {
            let law = self.law(state, column, |place| regressors[place]);
            *out = vectorized!(s => law.sample_in_lanes(s, rng).row())[0];
        }
    }

    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64 {
        let is_known = !regressors.iter().any(|regressor| regressor.is_nan());
        if is_known { self.law(state, column, |place| regressors[place]).mean() } else { f64::NAN }
    }

    fn resultant(&self, state: usize, column: usize) -> f64 {
        self.law(state, column, |place| self.of.centre[place]).resultant()
    }

    fn tails_in_lanes(&self, state: usize, column: usize, regressors: &[Row], values: &Row) -> Tails<Row> {
        let of_lane = |lane: usize, values: &Row| {
            let law = self.law(state, column, |place| regressors[place][lane]);
            vectorized!(s => law.tails_in_lanes(values.load(s)).rows())
        };
        if regressors.iter().all(|row| *row == Row::splat(row[0])) {
            return of_lane(0, values);
        }
        let lanes: [_; LANES] =
            std::array::from_fn(|lane| self.values(state, column, |place| regressors[place][lane]));
        let [first, second, third] = std::array::from_fn(|place| Row(lanes.map(|values| values[place])));
        vectorized!(s => {
            let Some(tails) = R::tails_at(values.load(s), [first.load(s), second.load(s), third.load(s)]) else {
                return Tails::from_lanes(|lane| of_lane(lane, &Row::splat(values[lane])).lane(0));
            };
            tails.rows()
        })
    }
}
