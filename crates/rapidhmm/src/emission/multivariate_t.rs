//! Real columns that are correlated, and have their outliers together.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::collapse::judge;
use super::family::refuse_prior;
use super::normal::{Joint, NormalSet, Normals};
use super::student_t::{DEGREES, log_peak_ratio, peak_derivatives, t_tails, tail_derivatives};
use super::univariate::NEGLIGIBLE;
use super::{Collapse, CovarianceType, Density, Family, Points, Tails, fit_weighted, newton_step, settled};
use crate::simd::{Row, Scratch, Simd, Vector};
use crate::{Axis, Domain, Frames, Parameter, Parameters, Result, Rng, Support, vectorized};

/// The degrees of freedom that a fit starts from.
const FIRST_DF: f64 = 8.0;

/// The multivariate t distribution, with a `mean` (states × columns), a `scale` matrix (states × columns × columns)
/// and `df` degrees of freedom ν in each state. For ν > 2 its covariance is `scale` · ν / (ν - 2).
///
/// With covariates, the mean is a regression as a [`Gaussian`](super::Gaussian)'s is.
///
/// ```
/// use rapidhmm::{Emission, emission::MultivariateT};
///
/// let returns = Emission::new(MultivariateT::default(), 1, 2)?.with("scale", &[4.0, 1.0, 1.0, 9.0])?;
/// assert!((returns.with("df", &[1.0])?.density()?.tails(0, 1, &[], 3.0).above - 0.25).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct MultivariateT {
    /// The names of further columns that the mean depends on.
    pub covariates: Vec<String>,
}

impl MultivariateT {
    fn layout_for(&self, states: usize, width: usize) -> NormalSet {
        let (kind, regressors) = (CovarianceType::Full, self.covariates.len());
        NormalSet { kind, components: states, group: states, width, regressors }
    }

    fn layout(&self, parameters: &Parameters) -> NormalSet {
        self.layout_for(parameters.states(), parameters.width())
    }
}

/// The parameters of the normal distributions, and `df`.
fn split(parameters: &Parameters) -> (&[Parameter], &Parameter) {
    let list = parameters.list();
    (&list[..list.len() - 1], &list[list.len() - 1])
}

fn normal_part(parameters: &mut Parameters) -> &mut [Parameter] {
    parameters.list_mut().split_last_mut().map_or(&mut [], |(_, normal)| normal)
}

/// A t variable is a normal one whose precision has a random factor u. So the statistics are those of normal
/// distributions under the weights γ u. Before them come each state's Σ γ, and then its first and its second derivative
/// of Q in ln ν.
impl Family for MultivariateT {
    fn name(&self) -> &'static str {
        "multivariate-t"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn support(&self) -> Support {
        Support::Real
    }

    fn covariates(&self) -> &[String] {
        &self.covariates
    }

    fn with_covariates(&self, covariates: &[String]) -> Option<Arc<dyn Family>> {
        Some(Arc::new(Self { covariates: [&self.covariates, covariates].concat() }))
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        let (state, column) = (|| Axis::State(states), || Axis::Column(width));
        let mut list = self.layout_for(states, width).declare(&[state()])?;
        list[1] = Parameter::new("scale", Domain::Covariance, &[state(), column(), column()])?;
        list.extend(Parameter::for_each_cell(&[("df", Domain::Positive, FIRST_DF)], &[state()])?);
        Ok(list)
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        parameters.list().iter().try_for_each(|parameter| refuse_prior(parameter, self.name()))?;
        let (layout, (list, df)) = (self.layout(parameters), split(parameters));
        let peak = |df: f64, columns: usize| {
            let (slope, curvature) = peak_derivatives(df, columns as f64);
            [log_peak_ratio(df, columns as f64), slope, curvature]
        };
        let by_columns = |&df: &f64| (0..=layout.width).map(|columns| peak(df, columns)).collect();
        Ok(Box::new(Students {
            width: layout.width,
            df: df.values(),
            normals: layout.normals(list)?,
            exponents: Joint::new(layout, list)?.without_peaks(),
            normal_peaks: Joint::new(layout, list)?.peaks_only(),
            peaks: df.values().iter().map(by_columns).collect(),
        }))
    }

    /// An EM step in the mean and the scale. EM would crawl in ν, which takes a Newton step instead.
    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        let (layout, states) = (self.layout(parameters), parameters.states());
        let (counts, rest) = statistics.split_at_mut(states);
        let (slopes, rest) = rest.split_at_mut(states);
        let (curvatures, normal) = rest.split_at_mut(states);
        let Some((df, list)) = parameters.list_mut().split_last_mut() else { return };
        layout.locate(list, normal);
        layout.rescale(list, &layout.with_counts(normal, counts));

        let mut pooled = [counts.to_vec(), slopes.to_vec(), curvatures.to_vec()];
        pooled.iter_mut().for_each(|sums| df.pool(sums));
        for state in (0..states).filter(|&state| pooled[0][state] > NEGLIGIBLE) {
            let next = newton_step(df.values()[state], pooled[1][state], pooled[2][state], DEGREES);
            if !df.is_held(state) && next.is_finite() {
                (df.values_mut()[state], slopes[state]) = (next, 0.0);
            }
        }
    }

    fn may_overshoot(&self, parameters: &Parameters) -> bool {
        !split(parameters).1.fixed
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        let (layout, states, (list, df)) = (self.layout(parameters), parameters.states(), split(parameters));
        let normal = layout.with_counts(&statistics[3 * states..], &statistics[..states]);
        let mut gradient = layout.gradient(list, &normal)?;
        gradient.extend(statistics[states..].iter().zip(df.values()).map(|(slope, df)| slope / df));
        Some(gradient)
    }

    fn calibrate(&self, parameters: &mut Parameters, inputs: &[f64]) {
        self.layout(parameters).calibrate(normal_part(parameters), inputs);
    }

    fn set_floors(&self, parameters: &mut Parameters) {
        let resolutions = parameters.resolutions.clone();
        self.layout(parameters).set_floors(normal_part(parameters), &resolutions);
    }

    fn keep_to_resolution(&self, parameters: &mut Parameters) {
        self.layout(parameters).keep_to_floors(normal_part(parameters));
    }

    /// Weighs down the rows that lie far outside a state's quartiles, since one outlier can make the moments anything.
    fn guess(&self, parameters: &mut Parameters, inputs: &[f64], weights: &[f64], _: &mut Rng) -> Result<()> {
        let layout = self.layout(parameters);
        let NormalSet { components: states, width, regressors, .. } = layout;
        let (stride, mut tempered) = (width + regressors, weights.to_vec());
        for state in 0..states {
            let quartiles = |column| {
                Points::new(inputs, stride, column, weights, states, state).quantiles([0.25, 0.5, 0.75])
            };
            let quartiles: Vec<_> = (0..width).map(quartiles).collect();
            for (row, weights) in inputs.chunks_exact(stride).zip(tempered.chunks_exact_mut(states)) {
                let varying =
                    row.iter().zip(&quartiles).filter(|(x, [low, _, high])| high > low && !x.is_nan());
                let distance: f64 =
                    varying.map(|(x, [low, median, high])| ((x - median) / (high - low)).powi(2)).sum();
                weights[state] /= 1.0 + distance / FIRST_DF;
            }
        }
        layout.guess(normal_part(parameters), inputs, &tempered)?;
        fit_weighted(self, parameters, inputs, weights, 2)
    }

    /// The rows count by their weights γ u, so that distant ones in a state's tails do not support its spread.
    fn collapse(&self, parameters: &Parameters, statistics: &[f64]) -> Vec<Collapse> {
        let (normal, resolutions) = (&statistics[3 * parameters.states()..], parameters.resolutions());
        let spreads = self.layout(parameters).spreads(split(parameters).0, normal, resolutions);
        judge(&spreads, parameters.width(), resolutions)
    }
}

/// The distributions of all states. The columns that a row has are t distributed by themselves, with the same ν.
struct Students<'a> {
    width: usize,
    df: &'a [f64],
    normals: Normals<'a>,
    /// The two terms of the normal log-density: minus half the squared distance, and its value at the mean.
    exponents: Joint<'a>,
    normal_peaks: Joint<'a>,
    /// For each state and each number of columns, what the log-density at the mean has over the normal one, with its
    /// first two derivatives in ln ν.
    peaks: Vec<Vec<[f64; 3]>>,
}

impl Students<'_> {
    /// How many observed columns each frame has. One that lacks a covariate has none.
    #[inline(always)]
    fn columns_in<S: Simd>(&self, s: S, frames: &Frames, step: &[Row]) -> Vector<S> {
        let mut columns = Vector::splat(s, self.width as f64);
        for (place, x) in step.iter().enumerate().take(if frames.is_complete() { 0 } else { usize::MAX }) {
            let fewer = if place < self.width { columns - 1.0 } else { Vector::splat(s, 0.0) };
            columns = x.load(s).is_nan().select(fewer, columns);
        }
        columns
    }

    /// One of the [`peaks`](Self::peaks), for each lane's number of columns.
    #[inline(always)]
    fn peak<S: Simd>(&self, state: usize, which: usize, columns: Vector<S>) -> Vector<S> {
        let peaks = &self.peaks[state];
        if columns.eq(self.width as f64).all() {
            return Vector::splat(columns.simd(), peaks[self.width][which]);
        }
        Row(columns.indices().map(|columns| peaks[columns][which])).load(columns.simd())
    }
}

impl Density for Students<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        let states = self.df.len();
        self.exponents.log_density(frames, out);
        let mut normal_peaks = Scratch::new(if frames.is_complete() { 0 } else { frames.len() * states });
        if !frames.is_complete() {
            self.normal_peaks.log_density(frames, &mut normal_peaks);
        }
        vectorized!(s => for (t, (step, out)) in frames.steps().zip(out.chunks_exact_mut(states)).enumerate() {
            let columns = self.columns_in(s, frames, step);
            for (state, (out, &df)) in out.iter_mut().zip(self.df).enumerate() {
                let normal_peak = match normal_peaks.get(t * states + state) {
                    Some(peak) => peak.load(s),
                    None => Vector::splat(s, self.normal_peaks.log_peak(state)),
                };
                let logarithm = square(out.load(s), df).ln_1p();
                let peak = normal_peak + self.peak(state, 0, columns);
                *out = settled(logarithm.mul_add((columns + df) * -0.5, peak)).row();
            }
        });
    }

    fn statistics_len(&self) -> usize {
        3 * self.df.len() + self.normals.density().statistics_len()
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        let states = self.df.len();
        let (own, normal) = statistics.split_at_mut(3 * states);
        let mut scaled = Scratch::new(frames.len() * states);
        self.exponents.log_density(frames, &mut scaled);
        vectorized!(s => for (state, &df) in self.df.iter().enumerate() {
            let mut sums = [Vector::splat(s, 0.0); 3];
            for (t, step) in frames.steps().enumerate() {
                let (columns, scaled) = (self.columns_in(s, frames, step), &mut scaled[t * states + state]);
                let weight = columns.gt(0.0).select(weights[t * states + state].load(s), 0.0);
                let square = square(scaled.load(s), df);
                let [precision, slope, curvature] = tail_derivatives(square, square.ln_1p(), df, columns);
                *scaled = (weight * precision).row();
                sums[0] += weight;
                sums[1] += weight * (slope + self.peak(state, 1, columns));
                sums[2] += weight * (curvature + self.peak(state, 2, columns));
            }
            for (which, sum) in sums.into_iter().enumerate() {
                own[which * states + state] += sum.sum();
            }
        });
        match &self.normals {
            Normals::Apart(column) => column.accumulate(frames, &scaled, normal),
            Normals::Joint(joint) => joint.accumulate_scaled(0..states, frames, &scaled, weights, normal),
        }
    }

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        self.exponents.draw_residuals(state, rng, out);
        vectorized!(s => {
            let spread = Vector::draw_gamma(s, 0.5 * self.df[state], rng).sqrt().recip();
            for (column, out) in out.iter_mut().enumerate() {
                *out = out.load(s).mul_add(spread, self.exponents.expected(s, state, column, regressors)).row();
            }
        });
    }

    fn origin(&self) -> Option<&[f64]> {
        self.exponents.origin()
    }

    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64 {
        self.exponents.mean(state, column, regressors)
    }

    fn tails_in_lanes(&self, state: usize, column: usize, regressors: &[Row], values: &Row) -> Tails<Row> {
        let df = self.df[state];
        vectorized!(s => {
            let score = self.exponents.score(state, column, regressors, values.load(s));
            t_tails(score / df.sqrt(), df).rows()
        })
    }
}

/// The squared distance over ν, from the exponent of the normal density, and capped short of overflow.
#[inline(always)]
fn square<S: Simd>(exponent: Vector<S>, df: f64) -> Vector<S> {
    (exponent * (-2.0 / df)).max(0.0).min(1e300)
}
