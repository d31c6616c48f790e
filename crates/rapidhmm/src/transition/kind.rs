//! What a kind of transition has to provide. A kind sees moves and their expected counts, never a recursion.

use std::any::Any;
use std::borrow::Cow;
use std::fmt::Debug;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use nalgebra::DVector;

use super::stationary::{stationary_distribution, stationary_gradient};
use crate::error::require;
use crate::inference::Structure;
use crate::parameter::{ascend, central_differences};
use crate::simd::{LANES, Row};
use crate::{Frames, Moves, Parameter, Parameters, Result, Support};

/// A way to give each move its probability, with its options but without its parameters.
///
/// Three methods are enough for probabilities that are the same at every row: [`name`](Self::name),
/// [`parameters`](Self::parameters) and [`probabilities`](Self::probabilities). The M-step, the gradient and the
/// first guess are then numerical. `examples/own_transitions.rs` defines such a kind.
pub trait TransitionKind: Debug + Send + Sync {
    /// The name under which the kind is saved, such as `logit`.
    fn name(&self) -> &'static str;

    /// The options that are saved with the name: a JSON object, none of whose values is an object.
    fn options(&self) -> serde_json::Value {
        serde_json::json!({})
    }

    /// Declares the parameters of a chain that has these moves.
    fn parameters(&self, moves: &Moves) -> Result<Vec<Parameter>>;

    /// The probability of each move, in the order of [`Moves::iter`]. Those out of each state should sum to one.
    /// `columns` holds the values of the kind's [`columns`](Self::columns) in the row that the move leads into, and
    /// is empty for a constant kind.
    fn probabilities<'a>(&self, parameters: &'a ChainParameters, columns: &[f64]) -> Cow<'a, [f64]>;

    /// The names of the columns that the probabilities depend on.
    fn covariates(&self) -> &[String] {
        &[]
    }

    /// How many columns the kind reads, and the values that they may hold. If it reads none, it is *constant*.
    fn columns(&self, _moves: &Moves) -> (usize, Support) {
        (self.covariates().len(), Support::Covariate)
    }

    /// Writes the logarithm of every move's probability, for each step of `columns`. By default it asks for the
    /// [`probabilities`](Self::probabilities) one lane at a time.
    fn log_probabilities(&self, parameters: &ChainParameters, columns: &Frames, out: &mut [Row]) {
        for (step, out) in columns.steps().zip(out.chunks_exact_mut(parameters.moves().count())) {
            for lane in 0..LANES {
                let columns: Vec<_> = step.iter().map(|column| column[lane]).collect();
                let probabilities = self.probabilities(parameters, &columns);
                out.iter_mut()
                    .zip(&*probabilities)
                    .for_each(|(out, probability)| out[lane] = probability.ln());
            }
        }
    }

    /// How many sums [`accumulate`](Self::accumulate) keeps. A constant kind needs none beside the counts.
    fn statistics_len(&self, _parameters: &ChainParameters) -> usize {
        0
    }

    /// Adds the steps of `columns` to the kind's own sums. `joint` holds ξₜ of every move, for each step.
    fn accumulate(
        &self,
        _parameters: &ChainParameters,
        _columns: &Frames,
        _joint: &[Row],
        _sums: &mut [f64],
    ) {
    }

    /// The form in which the recursions should take a constant kind, if that is quicker than a probability for each
    /// move. The expected counts are then [those of that form](Structure::count_len), so such a kind also needs its own
    /// [`gather_counts`](Self::gather_counts), [`arrivals`](Self::arrivals), M-step and gradient.
    fn structure<'a>(&'a self, _parameters: &'a ChainParameters) -> Option<Structure<'a>> {
        None
    }

    /// The family of the stays' lengths. Only the built-in semi-Markov kind has one.
    #[doc(hidden)]
    fn durations(&self) -> Option<super::Durations> {
        None
    }

    /// The expected counts in the form of the [`structure`](Self::structure), given one for each move.
    fn gather_counts(&self, _parameters: &ChainParameters, by_move: Vec<f64>) -> Vec<f64> {
        by_move
    }

    /// The expected number of moves into each state, given the expected `counts` of the moves.
    fn arrivals(&self, parameters: &ChainParameters, counts: &[f64]) -> Vec<f64> {
        let mut arrivals = vec![0.0; parameters.states()];
        parameters.moves().iter().zip(counts).for_each(|((_, target), count)| arrivals[target] += count);
        arrivals
    }

    /// The M-step: moves the free values to or towards the maximum of Q, the expected complete-data log-likelihood.
    /// If `sums` depend on the parameters, as a gradient does, it must update them to match the new values. By
    /// default, a constant kind maximises Q numerically.
    fn maximize(&self, parameters: &mut ChainParameters, counts: Counts, _sums: &mut [f64]) -> Result<()> {
        if parameters.list().iter().any(|parameter| parameter.free_count() > 0) {
            require_numerical(self, parameters)?;
            let mut trial = parameters.clone();
            ascend(parameters.list_mut(), |list| {
                trial.list_mut().clone_from_slice(list);
                counts.objective(trial.moves(), &self.probabilities(&trial, &[]))
            });
        }
        Ok(())
    }

    /// Whether an M-step can lower the likelihood, as a Newton step can. A fit then checks it, and shortens it.
    fn may_overshoot(&self) -> bool {
        false
    }

    /// The term that the priors add to the objective which [`maximize`](Self::maximize) raises.
    fn log_prior(&self, _parameters: &ChainParameters) -> f64 {
        0.0
    }

    /// The gradient of Q, which equals that of the log-likelihood. It has the partial derivative for every value of
    /// every parameter, concatenated in order and ignoring all constraints. By default, a constant kind
    /// differentiates its probabilities numerically.
    fn gradient(&self, parameters: &ChainParameters, counts: Counts, _sums: &[f64]) -> Result<Vec<f64>> {
        let mut gradient = Vec::new();
        for (index, parameter) in parameters.list().iter().enumerate() {
            require_numerical(self, parameters)?;
            let slopes = counts.slopes(parameters.moves(), &self.probabilities(parameters, &[]))?;
            let mut trial = parameters.clone();
            gradient.extend(&central_differences(
                &DVector::from_column_slice(parameter.values()),
                |values| {
                    trial.list_mut()[index].values_mut().copy_from_slice(values.as_slice());
                    self.probabilities(&trial, &[])
                        .iter()
                        .zip(&slopes)
                        .map(|(value, slope)| value * slope)
                        .sum()
                },
            ));
        }
        Ok(gradient)
    }

    /// A first guess at the free values, from a positive count for each move. By default, an M-step on the counts.
    fn guess(&self, parameters: &mut ChainParameters, counts: &[f64]) -> Result<()> {
        let counts = &self.gather_counts(parameters, counts.to_vec());
        self.maximize(parameters, Counts { moves: counts, stationary_starts: None }, &mut [])
    }

    /// The moves from one row to the next, given the `direct` ones for which the parameters are declared. They differ
    /// if the chain can take several steps between two rows.
    fn reach(&self, direct: &Moves) -> Result<Moves> {
        Ok(direct.clone())
    }

    /// Whether the chain runs in continuous time. The last of its [`columns`](Self::columns) is then the time since the
    /// row before.
    fn is_continuous(&self) -> bool {
        false
    }

    /// In continuous time, the rate of each direct move at these covariates. That of staying is zero.
    fn rates(&self, _parameters: &ChainParameters, _covariates: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// The absorbing states whose entry is seen at its very time.
    fn exact_states(&self) -> &[usize] {
        &[]
    }

    /// Writes what the likelihood takes for each move. That is its [log-probability](Self::log_probabilities), except
    /// for a move into an [exact state](Self::exact_states), which has the log-density of entering it at the row's time.
    fn log_weights(&self, parameters: &ChainParameters, columns: &Frames, out: &mut [Row]) {
        self.log_probabilities(parameters, columns, out);
    }

    /// Writes the exponentials of the [`log_weights`](Self::log_weights) and returns true, if that is cheaper. Each is
    /// raised to at least `floor`, unless its move is impossible.
    fn weights(
        &self,
        _parameters: &ChainParameters,
        _columns: &Frames,
        _floor: f64,
        _out: &mut [Row],
    ) -> bool {
        false
    }

    /// The kind once old state `order[k]` is state k, if its options speak of single states.
    fn renumbered(&self, _order: &[usize]) -> Option<Arc<dyn TransitionKind>> {
        None
    }
}

/// Fails unless the numerical defaults suit the kind.
fn require_numerical(kind: &(impl TransitionKind + ?Sized), parameters: &ChainParameters) -> Result<()> {
    let name = kind.name();
    require!(
        parameters.width() == 0,
        "the {name} transitions read columns, so they need an M-step, a gradient and a guess of their own"
    );
    require!(
        parameters.list().iter().all(|parameter| parameter.prior().is_none()),
        "the {name} transitions take no prior"
    );
    Ok(())
}

/// The parameters of the transitions, with the moves that they describe. It dereferences to the [`Parameters`].
#[derive(Clone, Debug)]
pub struct ChainParameters {
    parameters: Parameters,
    pub(super) moves: Moves,
    pub(super) direct: Moves,
    /// What the kind has worked out from the values. Every change to them discards it.
    derived: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl ChainParameters {
    pub(super) fn new(parameters: Parameters, direct: Moves, moves: Moves) -> Self {
        Self { parameters, moves, direct, derived: OnceLock::new() }
    }

    /// The moves that exist from one row to the next.
    pub fn moves(&self) -> &Moves {
        &self.moves
    }

    /// The moves for which the parameters were declared. See [`TransitionKind::reach`].
    pub fn direct_moves(&self) -> &Moves {
        &self.direct
    }

    /// What `derive` gives, worked out once for as long as the values stay as they are.
    pub(super) fn derived<T: Any + Send + Sync>(&self, derive: impl FnOnce() -> T) -> &T {
        self.derived.get_or_init(|| Arc::new(derive())).downcast_ref().expect("a kind derives only one type")
    }
}

impl Deref for ChainParameters {
    type Target = Parameters;

    fn deref(&self) -> &Parameters {
        &self.parameters
    }
}

impl DerefMut for ChainParameters {
    fn deref_mut(&mut self) -> &mut Parameters {
        self.derived.take();
        &mut self.parameters
    }
}

/// What an E-step found of the chain.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Counts<'a> {
    /// Σ ξₜ: the expected number of times that each move is made, or the counts of the kind's own structure.
    pub moves: &'a [f64],
    /// If sequences begin in the stationary distribution, the expected number that begin in each state. These then
    /// bear on the transitions too.
    pub stationary_starts: Option<&'a [f64]>,
}

impl Counts<'_> {
    /// Q = Σ countᵢⱼ ln Aᵢⱼ, plus Σ startⱼ ln πⱼ(A) under a stationary start.
    pub fn objective(&self, moves: &Moves, probabilities: &[f64]) -> f64 {
        let of_start = |starts| {
            let shares = stationary_distribution(moves, probabilities);
            shares.map_or(f64::NAN, |shares| weighted_logs(starts, &shares))
        };
        weighted_logs(self.moves, probabilities) + self.stationary_starts.map_or(0.0, of_start)
    }

    /// The gradient of the [`objective`](Self::objective) in each move's probability.
    pub fn slopes(&self, moves: &Moves, probabilities: &[f64]) -> Result<Vec<f64>> {
        let mut slopes = log_slopes(self.moves, probabilities);
        if let Some(starts) = self.stationary_starts {
            let through_start = stationary_gradient(moves, probabilities, starts)?;
            slopes.iter_mut().zip(through_start).for_each(|(slope, term)| *slope += term);
        }
        Ok(slopes)
    }
}

/// Σ count · ln p, to which an outcome with no count adds nothing.
pub(crate) fn weighted_logs(counts: &[f64], probabilities: &[f64]) -> f64 {
    let terms = counts.iter().zip(probabilities).filter(|(count, _)| **count > 0.0);
    terms.map(|(count, probability)| count * probability.ln()).sum()
}

/// The gradient of Σ count · ln p.
pub(crate) fn log_slopes(counts: &[f64], probabilities: &[f64]) -> Vec<f64> {
    let slope = |(&count, probability): (&f64, &f64)| if count > 0.0 { count / probability } else { 0.0 };
    counts.iter().zip(probabilities).map(slope).collect()
}
