//! A family of your own: exponential waiting times. Run it with `cargo run --example own_family`.
//!
//! [`Univariate`] and [`Law`] describe one column in one state. Any number of states and columns, missing
//! values, fixed parameters, threads and vector instructions then come for free.

use rapidhmm::emission::{Cell, Law, Tails, Univariate, Value};
use rapidhmm::simd::{Simd, Vector};
use rapidhmm::{Data, Domain, Emission, Model, Rng, Start, Support, Transitions};

#[derive(Debug)]
struct Exponential;

impl Univariate for Exponential {
    const NAME: &'static str = "exponential";
    const SUPPORT: Support = Support::NonNegative;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[("rate", Domain::Positive, 1.0)];

    type Law = Wait;

    /// The likeliest rate is the number of waits over their total length.
    fn update(cell: &mut Cell) {
        let count = cell.count;
        let ([rate], [total]) = cell.parts_mut();
        rate.set(count / *total);
    }
}

struct Wait {
    rate: f64,
    ln_rate: f64,
}

impl Law for Wait {
    const SUMS: usize = 1;

    fn new(parameters: &[f64]) -> Self {
        Self { rate: parameters[0], ln_rate: parameters[0].ln() }
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        value.x * -self.rate + self.ln_rate
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        sums[0] += weight * value.x;
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        -Vector::draw_uniform(s, rng).ln() / self.rate
    }

    fn mean(&self) -> f64 {
        1.0 / self.rate
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        (x * self.rate).gamma_tails(1.0)
    }
}

fn main() -> rapidhmm::Result<()> {
    // Calls come in spells: one every ten minutes, and then five a minute.
    let calls = Emission::new(Exponential, 2, 1)?.with("rate", &[0.1, 5.0])?;
    let spells = Model::new(Start::free(2)?, Transitions::dense(&[0.98, 0.02, 0.02, 0.98])?, vec![calls])?;
    let waits = spells.sample(4000, 1)?.values;

    let mut model = Model::from_emissions(vec![Emission::new(Exponential, 2, 1)?])?;
    model.fit(&Data::column(&waits)?, &Default::default())?;
    println!("calls a minute: {:.2?}", &model.emissions[0].parameters()["rate"]);
    Ok(())
}
