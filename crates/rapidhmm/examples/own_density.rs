//! A family of your own from its log-density alone: Weibull lifetimes. Run it with `cargo run --example own_density`.
//!
//! Fitting, missing values, held and shared values and standard errors then work. `own_family.rs` shows the next
//! step, a family that runs in vector lanes and has an M-step of its own.

use rapidhmm::emission::{LogDensity, Scalar};
use rapidhmm::{Data, Domain, Emission, Model, Start, Support, Transitions};

#[derive(Debug)]
struct Weibull;

impl LogDensity for Weibull {
    const NAME: &'static str = "weibull";
    const SUPPORT: Support = Support::Positive;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("scale", Domain::Positive, 1.0), ("shape", Domain::Positive, 1.0)];

    fn log_density(x: f64, parameters: &[f64]) -> f64 {
        let (ratio, shape) = (x / parameters[0], parameters[1]);
        (shape / x).ln() + shape * ratio.ln() - ratio.powf(shape)
    }

    // These two are optional. With them, the model can also be sampled and forecast, and has residuals.

    fn cumulative(x: f64, parameters: &[f64]) -> Option<f64> {
        Some(-(-(x / parameters[0]).powf(parameters[1])).exp_m1())
    }

    fn mean(parameters: &[f64]) -> Option<f64> {
        Some(parameters[0] * libm::tgamma(1.0 + 1.0 / parameters[1]))
    }
}

fn main() -> rapidhmm::Result<()> {
    let lives =
        Emission::new(Scalar(Weibull), 2, 1)?.with("scale", &[50.0, 400.0])?.with("shape", &[2.0, 2.0])?;
    let batches = Model::new(Start::free(2)?, Transitions::dense(&[0.95, 0.05, 0.05, 0.95])?, vec![lives])?;
    let hours = batches.sample(2000, 1)?.values;
    let data = Data::column(&hours)?;

    let mut model = Model::from_emissions(vec![Emission::new(Scalar(Weibull), 2, 1)?])?;
    model.share("shape")?;
    model.fit(&data, &Default::default())?;
    println!("{}", model.summary_with(&model.standard_errors(&data)?));
    Ok(())
}
