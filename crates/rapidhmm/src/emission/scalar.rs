//! A family from nothing but the log-density of one value.
//!
//! The E-step differences the log-density in each parameter's unconstrained coordinate, and sums the slopes, their
//! products and the second differences. These add like any statistics. The M-step is a Newton step on them, which the
//! fit shortens if it overshoots.

use std::fmt::Debug;
use std::marker::PhantomData;

use nalgebra::{DMatrix, DVector};

use super::collapse::UNUSED;
use super::family::refuse_prior;
use super::{Collapse, Density, Family, Points, Tails};
use crate::parameter::ascend;
use crate::simd::{LANES, Row, Vector};
use crate::{Axis, Domain, Frames, Parameter, Parameters, Result, Rng, Support, vectorized};

/// A step of a difference is sized to change the log-density by about this much, whatever the parameter's units.
const WANTED_CHANGE: f64 = 1e-4;
/// The most points that a first guess is fitted to.
const GUESS_POINTS: usize = 256;

/// The distribution of one value, which [`Scalar`] turns into a [`Family`].
///
/// ```
/// use rapidhmm::emission::{LogDensity, Scalar};
/// use rapidhmm::{Data, Domain, Emission, Model, Support};
///
/// #[derive(Debug)]
/// struct Exponential;
///
/// impl LogDensity for Exponential {
///     const NAME: &'static str = "exponential";
///     const SUPPORT: Support = Support::NonNegative;
///     const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[("rate", Domain::Positive, 1.0)];
///
///     fn log_density(x: f64, parameters: &[f64]) -> f64 {
///         parameters[0].ln() - parameters[0] * x
///     }
/// }
///
/// let mut model = Model::from_emissions(vec![Emission::new(Scalar(Exponential), 1, 1)?])?;
/// model.fit(&Data::column(&[1.0, 2.0, 9.0])?, &Default::default())?;
/// assert!((model.parameter("rate")?.values()[0] - 0.25).abs() < 1e-4);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub trait LogDensity: Debug + Send + Sync + 'static {
    /// The name under which the family is saved.
    const NAME: &'static str;
    /// The values that a column may hold.
    const SUPPORT: Support;
    /// The name, domain and initial value of each parameter. Each is one number for each state and column.
    const PARAMETERS: &'static [(&'static str, Domain, f64)];

    /// ln p(x), with the parameters in the order that they were declared. NaN counts as -∞.
    fn log_density(x: f64, parameters: &[f64]) -> f64;

    /// P(X ≤ x). Samples, forecasts and residuals need this and the [`mean`](Self::mean); fitting needs neither.
    fn cumulative(_x: f64, _parameters: &[f64]) -> Option<f64> {
        None
    }

    /// The expected value.
    fn mean(_parameters: &[f64]) -> Option<f64> {
        None
    }
}

/// The family whose columns are independent, each with the distribution `D`.
///
/// It fits, holds and shares values, and gives standard errors, all numerically and one value at a time. When that is
/// too slow, write the family as a [`Univariate`](super::Univariate).
#[derive(Clone, Copy, Debug, Default)]
pub struct Scalar<D>(pub D);

/// The sums of one column in one state, in the parameters' coordinates.
struct Sums<'a> {
    count: f64,
    log_density: f64,
    slopes: &'a mut [f64],
    second_differences: &'a mut [f64],
    slope_products: &'a mut [f64],
}

impl<'a> Sums<'a> {
    fn len(size: usize) -> usize {
        2 + size * (2 + size)
    }

    fn of(sums: &'a mut [f64], size: usize) -> Self {
        let (count, log_density, (slopes, rest)) = (sums[0], sums[1], sums[2..].split_at_mut(size));
        let (second_differences, slope_products) = rest.split_at_mut(size);
        Self { count, log_density, slopes, second_differences, slope_products }
    }

    /// The products of the slopes, which are never indefinite, with the diagonal raised to the true curvature where
    /// that is greater.
    fn information(&self) -> DMatrix<f64> {
        let mut information =
            DMatrix::from_row_slice(self.slopes.len(), self.slopes.len(), self.slope_products);
        for (which, second) in self.second_differences.iter().enumerate() {
            information[(which, which)] = information[(which, which)].max(-second);
        }
        information
    }
}

/// The parameters of the cell at `index`.
fn values_at(list: &[Parameter], index: usize) -> Vec<f64> {
    list.iter().map(|parameter| parameter.values()[index]).collect()
}

impl<D: LogDensity> Scalar<D> {
    const SIZE: usize = D::PARAMETERS.len();

    /// Takes one Newton step, common to all of `cells`, in the parameters that `moves` picks.
    fn newton_step(
        list: &mut [Parameter],
        statistics: &mut [f64],
        cells: impl Iterator<Item = usize> + Clone,
        moves: impl Fn(&Parameter) -> bool,
    ) {
        let (size, len) = (Self::SIZE, Sums::len(Self::SIZE));
        let (mut information, mut slopes) = (DMatrix::zeros(size, size), DVector::zeros(size));
        for cell in cells.clone() {
            let sums = Sums::of(&mut statistics[cell * len..][..len], size);
            information += sums.information();
            slopes += DVector::from_column_slice(sums.slopes);
        }
        // On a unit diagonal, the parameters' units do not matter. One that stays gets a unit of zero.
        let unit =
            |which: usize| Some(information[(which, which)].sqrt().recip()).filter(|unit| unit.is_normal());
        let units =
            DVector::from_fn(size, |which, _| unit(which).filter(|_| moves(&list[which])).unwrap_or(0.0));
        let mut scaled = information.component_mul(&(&units * units.transpose()));
        scaled.fill_diagonal(1.0 + 1e-9);
        let Some(factor) = scaled.cholesky() else { return };
        let mut step = factor.solve(&slopes.component_mul(&units)).component_mul(&units);
        let logarithms =
            step.iter().zip(&*list).filter(|(_, parameter)| parameter.domain() == Domain::Positive);
        step /= logarithms.map(|(step, _)| step.abs()).fold(1.0, f64::max);
        for cell in cells.filter(|_| step.iter().all(|step| step.is_finite())) {
            let sums = Sums::of(&mut statistics[cell * len..][..len], size);
            let change = sums.information() * &step;
            sums.slopes.iter_mut().zip(&change).for_each(|(slope, change)| *slope -= change);
            for (parameter, &step) in list.iter_mut().zip(&step).filter(|(_, step)| **step != 0.0) {
                let (domain, value) = (parameter.domain(), &mut parameter.values_mut()[cell]);
                *value = domain.value_at(domain.coordinate(*value) + step);
            }
        }
    }

    /// The likeliest parameters of some weighted points. `cell` has one value of each parameter.
    fn fit_points(cell: &mut [Parameter], points: Points) {
        let all: Vec<_> = points.iter().collect();
        let objective = |cell: &[Parameter]| {
            let (values, some) =
                (values_at(cell, 0), all.iter().step_by(all.len().div_ceil(GUESS_POINTS).max(1)));
            let sum: f64 = some.map(|&(x, weight)| weight * D::log_density(x, &values)).sum();
            sum.max(f64::MIN)
        };
        // The initial values may be far from the data's scale, so those that suit a location, a scale, a variance
        // and a rate are tried for each parameter first.
        let (mean, variance) = (points.mean(), points.variance());
        for which in (0..2).flat_map(|_| 0..Self::SIZE) {
            for candidate in [mean, variance.sqrt(), variance, mean.recip()] {
                let mut trial = cell.to_vec();
                let is_valid = !cell[which].fixed && trial[which].set(&[candidate]).is_ok();
                if is_valid && objective(&trial) > objective(cell) {
                    cell[which].values_mut()[0] = candidate;
                }
            }
        }
        ascend(cell, objective);
    }
}

impl<D: LogDensity> Family for Scalar<D> {
    fn name(&self) -> &'static str {
        D::NAME
    }

    fn support(&self) -> Support {
        D::SUPPORT
    }

    fn has_distribution(&self) -> bool {
        let initial: Vec<_> = D::PARAMETERS.iter().map(|&(_, _, initial)| initial).collect();
        D::cumulative(0.5, &initial).and(D::mean(&initial)).is_some()
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        Parameter::for_each_cell(D::PARAMETERS, &[Axis::State(states), Axis::Column(width)])
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        parameters.list().iter().try_for_each(|parameter| refuse_prior(parameter, D::NAME))?;
        let cells =
            (0..parameters.states() * parameters.width()).map(|index| values_at(parameters.list(), index));
        Ok(Box::new(ScalarDensity::<D> {
            cells: cells.collect(),
            width: parameters.width(),
            kind: PhantomData,
        }))
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        let (cells, width, list) =
            (parameters.states() * parameters.width(), parameters.width(), parameters.list_mut());
        for cell in 0..cells {
            Self::newton_step(list, statistics, cell..cell + 1, |one| !one.is_held(cell) && !one.is_tied());
        }
        for column in 0..if list.iter().any(Parameter::is_tied) { width } else { 0 } {
            let cells = (column..cells).step_by(width);
            Self::newton_step(list, statistics, cells, |one| !one.is_held(column) && one.is_tied());
        }
    }

    fn may_overshoot(&self, _: &Parameters) -> bool {
        true
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        let slopes = parameters.list().iter().enumerate().flat_map(|(which, parameter)| {
            let (domain, cells) = (parameter.domain(), statistics.chunks_exact(Sums::len(Self::SIZE)));
            let ratios = cells
                .zip(parameter.values())
                .map(move |(sums, &value)| sums[2 + which] / domain.derivative(domain.coordinate(value)));
            ratios.map(|slope| if slope.is_finite() { slope } else { 0.0 })
        });
        Some(slopes.collect())
    }

    fn guess(&self, parameters: &mut Parameters, inputs: &[f64], weights: &[f64], _: &mut Rng) -> Result<()> {
        let (states, width, before) = (parameters.states(), parameters.width(), parameters.clone());
        for index in 0..states * width {
            let mut cell = Parameter::for_each_cell(D::PARAMETERS, &[])?;
            for (own, parameter) in cell.iter_mut().zip(before.list()) {
                (own.values_mut()[0], own.fixed) = (parameter.values()[index], parameter.is_held(index));
            }
            Self::fit_points(
                &mut cell,
                Points::new(inputs, width, index % width, weights, states, index / width),
            );
            parameters
                .list_mut()
                .iter_mut()
                .zip(&cell)
                .for_each(|(all, own)| all.values_mut()[index] = own.values()[0]);
        }
        parameters.list_mut().iter_mut().zip(before.list()).for_each(|(now, before)| now.conform_to(before));
        Ok(())
    }

    /// A state has collapsed if it has no more rows than parameters, or explains its rows better than any distribution
    /// as wide as the data's resolution could.
    fn collapse(&self, parameters: &Parameters, statistics: &[f64]) -> Vec<Collapse> {
        let (mut statistics, len) = (statistics.to_vec(), Sums::len(Self::SIZE));
        let has_collapsed = |(column, sums): (usize, &mut [f64])| {
            let Sums { count, log_density, .. } = Sums::of(sums, Self::SIZE);
            let resolution = parameters.resolutions().get(column);
            let is_spike =
                |deviation: f64| count < Self::SIZE as f64 + 0.5 || log_density / count > -deviation.ln();
            count > UNUSED && resolution.is_some_and(|resolution| is_spike(resolution.least_deviation()))
        };
        let collapse_of = |state: &mut [f64]| match state.chunks_exact_mut(len).enumerate().any(has_collapsed)
        {
            true => Collapse::Unsupported,
            false => Collapse::None,
        };
        statistics.chunks_exact_mut(len * parameters.width()).map(collapse_of).collect()
    }
}

/// The parameters of each state and column.
struct ScalarDensity<D> {
    cells: Vec<Vec<f64>>,
    width: usize,
    kind: PhantomData<D>,
}

impl<D: LogDensity> ScalarDensity<D> {
    /// The parameters a step ahead and a step behind in one coordinate, and that step. It is sized at the value `x`.
    fn neighbours(values: &[f64], which: usize, x: f64) -> ([Vec<f64>; 2], f64) {
        let (domain, here) = (D::PARAMETERS[which].1, D::log_density(x, values));
        let moved = |step: f64| {
            let mut moved = values.to_vec();
            moved[which] = domain.value_at(domain.coordinate(values[which]) + step);
            moved
        };
        let (mut step, longest) = (1e-4, if domain == Domain::Real { 1e150 } else { 1e-3 });
        for _ in 0..8 {
            let change = [step, -step].map(|step| (D::log_density(x, &moved(step)) - here).abs());
            let factor = (WANTED_CHANGE / change[0].max(change[1])).sqrt().clamp(1e-4, 1e4);
            if factor.is_nan() || (0.3..3.0).contains(&factor) {
                break;
            }
            step = (step * factor).min(longest);
        }
        ([moved(step), moved(-step)], step)
    }

    /// The least value whose cumulative probability reaches `level`, by bisection on the order of the floats.
    fn quantile(values: &[f64], level: f64) -> f64 {
        let flip = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
        let (rank, value) =
            (|x: f64| flip(x.to_bits() as i64), |rank: i64| f64::from_bits(flip(rank) as u64));
        let (mut low, mut high) = (rank(D::SUPPORT.range().0), rank(D::SUPPORT.range().1));
        while low < high {
            let middle = (low >> 1) + (high >> 1) + (low & high & 1);
            if Self::at_most(values, value(middle)) >= level { high = middle } else { low = middle + 1 }
        }
        value(low)
    }

    /// P(X ≤ x), for any x.
    fn at_most(values: &[f64], x: f64) -> f64 {
        let (x, (least, most)) = (if D::SUPPORT.is_discrete() { x.floor() } else { x }, D::SUPPORT.range());
        if x < least { 0.0 } else { D::cumulative(x.min(most), values).unwrap_or(f64::NAN) }
    }
}

impl<D: LogDensity> Density for ScalarDensity<D> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        for (step, out) in frames.steps().zip(out.chunks_exact_mut(self.cells.len() / self.width)) {
            for (out, cells) in out.iter_mut().zip(self.cells.chunks_exact(self.width)) {
                *out = Row(std::array::from_fn(|lane| {
                    let present = step.iter().zip(cells).filter(|(column, _)| !column[lane].is_nan());
                    let sum: f64 = present.map(|(column, values)| D::log_density(column[lane], values)).sum();
                    if sum.is_nan() { f64::NEG_INFINITY } else { sum.min(1e150) }
                }));
            }
        }
    }

    fn statistics_len(&self) -> usize {
        self.cells.len() * Sums::len(D::PARAMETERS.len())
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        let (size, states) = (D::PARAMETERS.len(), self.cells.len() / self.width);
        for (index, (values, all)) in
            self.cells.iter().zip(statistics.chunks_exact_mut(Sums::len(size))).enumerate()
        {
            let steps = frames.steps().zip(weights.chunks_exact(states));
            let points = steps
                .flat_map(|(step, weights)| {
                    step[index % self.width].0.into_iter().zip(weights[index / self.width].0)
                })
                .filter(|&(x, weight)| weight > 0.0 && !x.is_nan());
            let Some((typical, _)) = points.clone().max_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
            let neighbours: Vec<_> =
                (0..size).map(|which| Self::neighbours(values, which, typical)).collect();
            let (sums, mut slopes, mut totals) = (Sums::of(all, size), vec![0.0; size], [0.0; 2]);
            for (x, weight) in points {
                let here = D::log_density(x, values);
                totals = [totals[0] + weight, totals[1] + weight * here];
                for (which, (moved, step)) in neighbours.iter().enumerate() {
                    let [ahead, behind] = [0, 1].map(|side| D::log_density(x, &moved[side]) - here);
                    let is_finite = (ahead - behind).is_finite();
                    slopes[which] = if is_finite { (ahead - behind) / (2.0 * step) } else { 0.0 };
                    sums.slopes[which] += weight * slopes[which];
                    sums.second_differences[which] +=
                        if is_finite { weight * (ahead + behind) / step / step } else { 0.0 };
                }
                for (place, product) in sums.slope_products.iter_mut().enumerate() {
                    *product += weight * slopes[place / size] * slopes[place % size];
                }
            }
            all.iter_mut().zip(totals).for_each(|(sum, total)| *sum += total);
        }
    }

    fn sample_in_lanes(&self, state: usize, _: &[Row], rng: &mut Rng, out: &mut [Row]) {
        for (out, values) in out.iter_mut().zip(&self.cells[state * self.width..]) {
            let levels: [f64; LANES] = vectorized!(s => Vector::draw_uniform(s, rng).row()).0;
            *out = Row(levels.map(|level| Self::quantile(values, level)));
        }
    }

    fn mean(&self, state: usize, column: usize, _: &[f64]) -> f64 {
        D::mean(&self.cells[state * self.width + column]).unwrap_or(f64::NAN)
    }

    fn tails_in_lanes(&self, state: usize, column: usize, _: &[Row], values: &Row) -> Tails<Row> {
        let cell = &self.cells[state * self.width + column];
        Tails::from_lanes(|lane| Tails {
            below: Self::at_most(cell, values[lane].next_down()),
            above: 1.0 - Self::at_most(cell, values[lane]),
        })
    }
}
