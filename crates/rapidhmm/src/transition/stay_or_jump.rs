//! A chain that stays where it is, or jumps to a state that is drawn afresh.

use std::borrow::Cow;

use super::{ChainParameters, Counts, TransitionKind, log_slopes};
use crate::error::require;
use crate::inference::Structure;
use crate::{Axis, Domain, Moves, Parameter, Result};

/// Aᵢⱼ = (1 - q) δᵢⱼ + q pⱼ, with the parameters `jump` for q and `target` for p.
///
/// Whether a step was a jump is hidden too. So the counts are the stays in each state and then the jumps to each,
/// and the M-step has a closed form. The stationary distribution is p.
#[derive(Clone, Copy, Debug)]
pub(super) struct StayOrJump;

/// q and p.
fn values(parameters: &ChainParameters) -> (f64, &[f64]) {
    (parameters.list()[0].values()[0], parameters.list()[1].values())
}

/// The numbers of stays and of jumps, and how often each state was drawn from p.
fn totals(counts: Counts) -> (f64, f64, Vec<f64>) {
    let (stays, jumps) = counts.moves.split_at(counts.moves.len() / 2);
    let mut draws = jumps.to_vec();
    draws
        .iter_mut()
        .zip(counts.stationary_starts.unwrap_or_default())
        .for_each(|(draws, starts)| *draws += starts);
    (stays.iter().sum(), jumps.iter().sum(), draws)
}

impl TransitionKind for StayOrJump {
    fn name(&self) -> &'static str {
        "stay-or-jump"
    }

    fn parameters(&self, moves: &Moves) -> Result<Vec<Parameter>> {
        require!(
            !moves.is_listed(),
            "a chain that stays or jumps takes no mask; give its target zeros instead"
        );
        Ok(vec![
            Parameter::new("jump", Domain::Probability, &[Axis::Other(1)])?,
            Parameter::new("target", Domain::Simplex, &[Axis::Target(moves.states())])?,
        ])
    }

    fn probabilities<'a>(&self, parameters: &'a ChainParameters, _: &[f64]) -> Cow<'a, [f64]> {
        let (jump, target) = values(parameters);
        let probability = |(origin, to)| jump * target[to] + if origin == to { 1.0 - jump } else { 0.0 };
        parameters.moves().iter().map(probability).collect()
    }

    fn structure<'a>(&'a self, parameters: &'a ChainParameters) -> Option<Structure<'a>> {
        Some(Structure::StayOrJump { jump: parameters.list()[0].values(), target: values(parameters).1 })
    }

    fn gather_counts(&self, parameters: &ChainParameters, by_move: Vec<f64>) -> Vec<f64> {
        let ((jump, target), states) = (values(parameters), parameters.states());
        let mut counts = vec![0.0; 2 * states];
        for ((origin, to), count) in parameters.moves().iter().zip(by_move) {
            let stays = if origin == to && jump < 1.0 {
                count * (1.0 - jump) / (1.0 - jump + jump * target[to])
            } else {
                0.0
            };
            counts[to] += stays;
            counts[states + to] += count - stays;
        }
        counts
    }

    fn arrivals(&self, parameters: &ChainParameters, counts: &[f64]) -> Vec<f64> {
        let (stays, jumps) = counts.split_at(parameters.states());
        stays.iter().zip(jumps).map(|(stays, jumps)| stays + jumps).collect()
    }

    fn maximize(&self, parameters: &mut ChainParameters, counts: Counts, _: &mut [f64]) -> Result<()> {
        let ((stays, jumps, draws), [jump, target]) = (totals(counts), parameters.list_mut()) else {
            unreachable!("there are two parameters")
        };
        let (extra, extra_steps) = jump.prior().map_or((0.0, 0.0), |prior| (prior.total[0], prior.weight[0]));
        if let steps @ f64::MIN_POSITIVE.. = stays + jumps + extra_steps
            && !jump.is_held(0)
        {
            jump.values_mut()[0] = ((jumps + extra) / steps).clamp(0.0, 1.0);
        }
        target.set_in_proportion(&target.with_prior(&draws, false));
        Ok(())
    }

    fn log_prior(&self, parameters: &ChainParameters) -> f64 {
        let (jump, list) = (values(parameters).0, parameters.list());
        let staying = list[0].prior().filter(|_| jump < 1.0).map(|prior| prior.weight[0] - prior.total[0]);
        list.iter().map(Parameter::dirichlet_log_prior).sum::<f64>()
            + staying.map_or(0.0, |extra| extra * (-jump).ln_1p())
    }

    fn gradient(&self, parameters: &ChainParameters, counts: Counts, _: &[f64]) -> Result<Vec<f64>> {
        let ((jump, target), (stays, jumps, draws)) = (values(parameters), totals(counts));
        let slopes = log_slopes(&[jumps, stays], &[jump, 1.0 - jump]);
        Ok([vec![slopes[0] - slopes[1]], log_slopes(&draws, target)].concat())
    }
}
