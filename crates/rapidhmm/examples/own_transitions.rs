//! A kind of transition of your own: states on a line, where a jump gets rarer with its distance. Run it with
//! `cargo run --example own_transitions`.
//!
//! A kind declares its parameters and gives each move's probability. Its M-step, gradient and first guess are then
//! numerical, and every method of the model works with it.

use std::borrow::Cow;
use std::sync::Arc;

use rapidhmm::emission::Poisson;
use rapidhmm::transition::ChainParameters;
use rapidhmm::{Data, Domain, Emission, Model, Moves, Parameter, Start, TransitionKind, Transitions};

/// A move's probability is in proportion to exp(-decay · distance).
#[derive(Debug)]
struct Diffusion;

impl TransitionKind for Diffusion {
    fn name(&self) -> &'static str {
        "diffusion"
    }

    fn parameters(&self, _: &Moves) -> rapidhmm::Result<Vec<Parameter>> {
        Ok(vec![Parameter::new("decay", Domain::Positive, &[])?])
    }

    fn probabilities<'a>(&self, parameters: &'a ChainParameters, _: &[f64]) -> Cow<'a, [f64]> {
        let (moves, decay) = (parameters.moves(), parameters["decay"][0]);
        let weight = |(origin, target): (usize, usize)| (-decay * origin.abs_diff(target) as f64).exp();
        let mut weights: Vec<_> = moves.iter().map(weight).collect();
        for origin in 0..moves.states() {
            let row = &mut weights[moves.out_of(origin)];
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|weight| *weight /= total);
        }
        weights.into()
    }
}

fn main() -> rapidhmm::Result<()> {
    let line = Transitions::of(Arc::new(Diffusion), Moves::all(4)?)?;
    let calls = Emission::new(Poisson, 4, 1)?;
    let rates = calls.clone().with("rate", &[2.0, 10.0, 25.0, 50.0])?;
    let counts = Model::new(Start::Stationary, line.clone().with("decay", &[3.0])?, vec![rates])?
        .sample(3000, 1)?
        .values;
    let data = Data::column(&counts)?;

    let mut model = Model::new(Start::Stationary, line, vec![calls])?;
    model.fit(&data, &Default::default())?;
    println!("{}", model.summary_with(&model.standard_errors(&data)?));
    Ok(())
}
