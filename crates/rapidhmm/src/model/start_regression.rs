//! A multinomial logit for each sequence's first state.
//!
//! The recursions know of one start for all sequences. So they are given a weight of one for every state, and the
//! first state's probability enters as one more factor of the first row's likelihood.

use crate::error::require;
use crate::regression::{Design, INTERCEPT, Layout, Linear, Link, Predictor, Slot, random, softmax};
use crate::simd::{Row, Scratch};
use crate::{Axis, Domain, Frames, Parameter, Parameters, Result, Status};

/// The first state has a probability in proportion to exp(intercept + coefficients · the first row's covariates).
///
/// The parameter `start_coefficients` has a row for each state: its intercept, and then a coefficient for each
/// covariate. The row of one *reference* state is held, and is zero unless it was given. Random terms act
/// on the other states.
#[derive(Clone, Debug)]
pub struct StartRegression {
    predictor: Predictor,
    columns: Vec<String>,
    design: Design,
    pub(crate) parameters: Parameters,
    /// Whether the sequences are pieces of longer ones, which begin in all states alike whatever their covariates.
    pub(crate) is_loose: bool,
}

impl StartRegression {
    pub(super) fn new(states: usize, predictor: Predictor) -> Result<Self> {
        let shared = predictor.random.iter().filter(|term| term.shared).map(|term| &term.column);
        if let Some(name) = predictor.shared.iter().chain(&predictor.offsets).chain(shared).next() {
            return Err(crate::Error::Input(format!(
                "the start cannot take {name} as a shared term or an offset, since what acts on all states alike \
                 changes no probability; make it a plain term"
            )));
        }
        let (design, columns) = (Design::in_order(&predictor), Vec::from_iter(predictor.columns().cloned()));
        require!(!columns.is_empty(), "a start driven by covariates needs at least one covariate");
        let axes = [Axis::State(states), Axis::Term(design.terms())];
        let mut coefficients = Parameter::new("start_coefficients", Domain::Real, &axes)?;
        (0..design.terms()).for_each(|term| coefficients.set_status(term, Status::Held));
        let terms = [INTERCEPT.into()].into_iter().chain(predictor.covariates.iter().cloned()).collect();
        let mut list = vec![coefficients.standing_for("startprob", Link::Softmax, terms)];
        list.extend(random::declare(&predictor, "start", &list[0])?);
        let parameters = Parameters::new(states, columns.len(), list).with_covariates(columns.len());
        Ok(Self { predictor, columns, design, parameters, is_loose: false })
    }

    /// Its terms.
    pub fn predictor(&self) -> &Predictor {
        &self.predictor
    }

    /// The names of the columns that the probabilities depend on.
    pub fn covariates(&self) -> &[String] {
        &self.columns
    }

    fn layout(design: &Design, states: usize) -> Layout<'_> {
        let slots = (0..states * design.terms()).map(|index| Some(Slot { parameter: 0, index })).collect();
        Layout {
            design,
            slots,
            without_offsets: Vec::new(),
            sets: Vec::from_iter(std::iter::once(0..states)),
        }
    }

    fn own_layout(&self) -> Layout<'_> {
        Self::layout(&self.design, self.parameters.states())
    }

    /// Each state's log-probability, for each step of the covariates.
    pub(crate) fn log_probabilities(&self, covariates: &Frames) -> Scratch {
        let (layout, mut logs) =
            (self.own_layout(), Scratch::filled(covariates.len() * self.parameters.states(), 0.0));
        if !self.is_loose {
            Linear::new(&layout, self.parameters.list()).predict(covariates, 0, &mut logs);
        }
        softmax::normalize(&layout.sets, &mut logs);
        logs
    }

    pub(crate) fn statistics_len(&self) -> usize {
        self.own_layout().sums().len()
    }

    /// Adds first rows, given their weight in each state.
    pub(crate) fn accumulate(&self, covariates: &Frames, weights: &[Row], statistics: &mut [f64]) {
        if !self.is_loose {
            let (layout, centred) = (self.own_layout(), (&self.design, self.parameters.centre()));
            let (scores, weights) =
                softmax::scores(&layout.sets, weights, self.log_probabilities(covariates));
            layout.sums().add((covariates, 0), centred, (&scores, &weights), statistics);
        }
    }

    /// Makes old state `order[k]` state k. State 0 stays the reference, unless other values are held too.
    ///
    /// Random effects are taken against the new reference as well, whose standard deviations go to the old one.
    pub(super) fn permute(&mut self, order: &[usize]) {
        let (terms, list) = (self.design.terms(), self.parameters.list_mut());
        let keeps_reference = !list[0].fixed && list[0].marked(Status::Held).eq(0..terms);
        for parameter in list {
            let mut order = order.to_vec();
            if keeps_reference && parameter.is_spread() {
                let old = order.iter().position(|&state| state == 0).unwrap_or(0);
                order.swap(0, old);
            }
            let (permuted, len) = (parameter.permuted(&order), parameter.state_len());
            if !keeps_reference || parameter.is_spread() {
                *parameter = permuted;
                continue;
            }
            let (reference, others) = parameter.values_mut().split_at_mut(len);
            for (index, (value, moved)) in others.iter_mut().zip(&permuted.values()[len..]).enumerate() {
                *value = moved - permuted.values()[index % len] + reference[index % len];
            }
        }
    }

    pub(crate) fn maximize(&mut self, statistics: &mut [f64]) {
        Self::layout(&self.design, self.parameters.states()).maximize(self.parameters.list_mut(), statistics);
    }

    pub(crate) fn gradient(&self, statistics: &[f64]) -> Vec<f64> {
        let mut gradient = vec![0.0; self.parameters.list().iter().map(|one| one.values().len()).sum()];
        self.own_layout().add_gradient(self.parameters.list(), statistics, &mut gradient);
        gradient
    }
}
