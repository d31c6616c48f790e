//! Families from outside the library.

use rand::RngExt;
use rapidhmm::emission::{Cell, Law, Tails, Univariate, Value};
use rapidhmm::simd::{Row, Simd, Vector};
use rapidhmm::{Data, Density, Domain, Family, Frames, Parameter, Parameters, Result, Rng, Support};

use super::*;

#[derive(Debug)]
struct Exponential(f64);

impl Univariate for Exponential {
    const NAME: &'static str = "exponential";
    const SUPPORT: Support = Support::NonNegative;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[("rate", Domain::Positive, 1.0)];
    type Law = Self;

    fn update(_: &mut Cell) {}
}

impl Law for Exponential {
    const SUMS: usize = 0;

    fn new(parameters: &[f64]) -> Self {
        Self(parameters[0])
    }

    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        value.x * -self.0 + self.0.ln()
    }

    fn accumulate<S: Simd>(&self, _: Value<S>, _: Vector<S>, _: &mut [Vector<S>]) {}

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        -Vector::draw_uniform(s, rng).ln() / self.0
    }

    fn mean(&self) -> f64 {
        self.0.recip()
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        (x * self.0).gamma_tails(1.0)
    }
}

/// Normal about zero, with a spread that grows with the row before.
#[derive(Debug)]
struct Nervous;

fn spread(state: usize, before: f64) -> f64 {
    1.0 + state as f64 + 0.5 * before.abs()
}

impl Family for Nervous {
    fn name(&self) -> &'static str {
        "nervous"
    }

    fn support(&self) -> Support {
        Support::Real
    }

    fn lags(&self) -> usize {
        1
    }

    fn parameters(&self, _: usize, _: usize) -> Result<Vec<Parameter>> {
        Ok(Vec::new())
    }

    fn density<'a>(&'a self, _: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        Ok(Box::new(Self))
    }

    fn maximize(&self, _: &mut Parameters, _: &mut [f64]) {}
}

impl Density for Nervous {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        for (index, out) in out.iter_mut().enumerate() {
            let step = &frames.rows()[index / 2 * 2..];
            *out = Row(std::array::from_fn(|lane| {
                let spread = spread(index % 2, step[1][lane]);
                Some(-0.5 * (step[0][lane] / spread).powi(2) - spread.ln())
                    .filter(|log| !log.is_nan())
                    .unwrap_or(0.0)
            }));
        }
    }

    fn statistics_len(&self) -> usize {
        0
    }

    fn accumulate(&self, _: &Frames, _: &[Row], _: &mut [f64]) {}

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        out[0] = Row(regressors[0]
            .map(|before| spread(state, before) * rng.sample::<f64, _>(rand_distr::StandardNormal)));
    }

    fn mean(&self, _: usize, _: usize, _: &[f64]) -> f64 {
        0.0
    }

    fn tails_in_lanes(&self, state: usize, _: usize, regressors: &[Row], values: &Row) -> Tails<Row> {
        Tails::from_lanes(|lane| Tails::normal(values[lane] / spread(state, regressors[0][lane])))
    }
}

#[test]
fn their_samples_have_standard_normal_residuals() {
    let waits = Emission::new(Exponential(1.0), 2, 1).unwrap().with("rate", &[0.2, 3.0]).unwrap();
    let model = two_states(Emission::new(Nervous, 2, 1).unwrap())
        .rebuilt(|parts| parts.emissions.push(waits))
        .unwrap();
    let values = model.sample(30_000, 0).unwrap().values;
    let data = Data::matrix(&values, 2).unwrap();
    let residuals = model.residuals(&data).unwrap();
    assert!(residuals[0].is_nan());
    for first in [1, 2] {
        let moments = [1, 2, 4].map(|power| {
            mean(residuals[first..].iter().step_by(2).map(|z| z.powi(power))) / f64::from(power)
        });
        assert_near(&moments, &[0.0, 0.5, 0.75], 0.04);
    }
    let medians = model.forecast(&data, 2, None).unwrap().quantile(0.5).unwrap();
    assert_near(&[medians[0], medians[2]], &[0.0; 2], 0.05);
}
