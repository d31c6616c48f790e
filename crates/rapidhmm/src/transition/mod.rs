//! How the state moves from one frame to the next.

mod logit;
mod maximize;
mod moves;
mod newton;
mod stationary;

pub use logit::Logit;
pub(crate) use maximize::with_prior;
pub use moves::Moves;
pub use stationary::stationary_distribution;
pub(crate) use stationary::stationary_gradient;

use crate::{Domain, Parameter, Result};

/// The moves that exist, and the rule that gives their probabilities.
#[derive(Clone, Debug)]
pub struct Transitions {
    moves: Moves,
    rule: Rule,
}

/// Where the probability of each move comes from.
#[derive(Clone, Debug)]
pub enum Rule {
    /// The parameter `transmat`, the same at every step.
    Constant(Parameter),
    /// A multinomial logit of each row's covariates.
    Logit(Logit),
    /// The data themselves: each row has a column for each move into that row.
    FromData,
}

impl Transitions {
    /// Constant probabilities, not yet given, on these moves.
    pub fn new(moves: Moves) -> Result<Self> {
        let states = moves.states();
        let mut transmat = if moves.is_listed() {
            Parameter::new("transmat", Domain::NonNegative, &[moves.count()])?
        } else {
            Parameter::new("transmat", Domain::Simplex, &[states, states])?
        };
        for row in (0..states).map(|origin| moves.out_of(origin)) {
            transmat.values_mut()[row.clone()].fill(1.0 / row.len() as f64);
        }
        Ok(Self { moves, rule: Rule::Constant(transmat) })
    }

    /// A full matrix of probabilities, row after row.
    pub fn dense(probabilities: &[f64]) -> Result<Self> {
        Self::sparse(Moves::all(probabilities.len().isqrt())?, probabilities)
    }

    /// One probability for each of these moves.
    pub fn sparse(moves: Moves, probabilities: &[f64]) -> Result<Self> {
        let mut transitions = Self::new(moves)?;
        if let Rule::Constant(transmat) = &mut transitions.rule {
            transmat.set(probabilities)?;
        }
        transitions.check()?;
        Ok(transitions)
    }

    /// Fails unless the probabilities of listed moves sum to one, which their parameter cannot see for itself.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.rule {
            Rule::Constant(transmat) if transmat.domain() == Domain::NonNegative => transmat.check_sums(
                (0..self.moves.states()).map(|origin| &transmat.values()[self.moves.out_of(origin)]),
            ),
            _ => Ok(()),
        }
    }

    /// One weight from 0 to 1 for each of these moves. The weights out of a state need not sum to one.
    pub fn unnormalized(moves: Moves, weights: &[f64]) -> Result<Self> {
        let mut transmat = Parameter::new("transmat", Domain::Probability, &[moves.count()])?;
        transmat.set(weights)?;
        Ok(Self { moves, rule: Rule::Constant(transmat) })
    }

    /// Probabilities that depend on these columns, with coefficients not yet given.
    pub fn logit(moves: Moves, covariates: Vec<String>) -> Result<Self> {
        Ok(Self { rule: Rule::Logit(Logit::new(&moves, covariates)?), moves })
    }

    /// Probabilities that are read from the data. Those in a sequence's first row are not used.
    pub fn from_data(moves: Moves) -> Self {
        Self { moves, rule: Rule::FromData }
    }

    /// The moves that exist.
    pub fn moves(&self) -> &Moves {
        &self.moves
    }

    /// Where their probabilities come from.
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// The probability of each move, if it is the same at every step.
    pub fn constant(&self) -> Option<&[f64]> {
        match &self.rule {
            Rule::Constant(transmat) => Some(transmat.values()),
            _ => None,
        }
    }

    /// The rule's parameter, if it has one.
    pub fn parameter(&self) -> Option<&Parameter> {
        match &self.rule {
            Rule::Constant(transmat) => Some(transmat),
            Rule::Logit(logit) => Some(&logit.coefficients),
            Rule::FromData => None,
        }
    }

    /// The rule's parameter, for changing.
    pub fn parameter_mut(&mut self) -> Option<&mut Parameter> {
        match &mut self.rule {
            Rule::Constant(transmat) => Some(transmat),
            Rule::Logit(logit) => Some(&mut logit.coefficients),
            Rule::FromData => None,
        }
    }

    /// Tells a rule with covariates their typical values, about which its statistics are taken.
    pub fn set_centre(&mut self, centre: Vec<f64>) {
        if let Rule::Logit(logit) = &mut self.rule
            && centre.len() == logit.covariates().len()
        {
            logit.set_centre(centre);
        }
    }

    /// The number of columns that the rule reads.
    pub fn width(&self) -> usize {
        match &self.rule {
            Rule::Constant(_) => 0,
            Rule::Logit(logit) => logit.covariates().len(),
            Rule::FromData => self.moves.count(),
        }
    }

    /// The probability of each move into a row that has these values in the rule's columns.
    pub fn at(&self, columns: &[f64]) -> std::borrow::Cow<'_, [f64]> {
        match &self.rule {
            Rule::Constant(transmat) => transmat.values().into(),
            Rule::Logit(logit) => logit.probabilities(&self.moves, columns).into(),
            Rule::FromData => columns.to_vec().into(),
        }
    }
}
