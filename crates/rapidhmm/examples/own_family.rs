//! A family of your own: exponential waiting times. Run it with `cargo run --example own_family`.
//!
//! [`Univariate`] and [`Law`] describe one column in one state. Any number of states and columns, missing
//! values, fixed parameters, threads and vector instructions then come for free.

use rand::{RngExt, SeedableRng};
use rapidhmm::emission::{Cell, Law, Tails, Univariate, Value};
use rapidhmm::simd::{Simd, Vector};
use rapidhmm::{Data, Domain, Emission, Model, Rng, Support};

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

    fn sample(&self, rng: &mut Rng) -> f64 {
        -(1.0 - rng.random::<f64>()).ln() / self.rate
    }

    fn mean(&self) -> f64 {
        1.0 / self.rate
    }

    fn tails(&self, value: f64) -> Tails {
        Tails::gamma(1.0, value * self.rate)
    }
}

fn main() -> rapidhmm::Result<()> {
    // Calls come in spells: one every ten minutes, and then five a minute.
    let (mut rng, spells) = (Rng::seed_from_u64(1), [Wait::new(&[0.1]), Wait::new(&[5.0])]);
    let waits: Vec<_> = (0..4000).map(|call| spells[call / 50 % 2].sample(&mut rng)).collect();

    let mut model = Model::from_emissions(vec![Emission::new(Exponential, 2, 1)?])?;
    model.fit(&Data::column(&waits)?, &Default::default())?;
    println!("calls a minute: {:.2?}", &model.emissions[0].parameters()["rate"]);
    Ok(())
}
