//! Named arrays of numbers. Fitting, files, summaries and bindings all see a model through these.
//!
//! A [`Parameter`] has [axes](Axis) and a [`Domain`]. Single values may be held, and all states may share
//! them ([`constraints`]). Those that are left are the *free* values: they are counted in AIC and BIC, get
//! standard errors, and make up one vector of unconstrained [`coordinates`], in which [`ascent`] can maximise
//! any function. [`bounds`] keeps an estimate from ruling an event out.

mod ascent;
mod axis;
mod bounds;
mod constraints;
mod coordinates;
mod domain;
mod intercepts;
mod list;
mod simplex;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use ascent::{ascend, central_differences, update_inverse_curvature};
pub use axis::Axis;
pub use constraints::Status;
pub(crate) use coordinates::Coordinates;
pub use domain::Domain;
pub use list::Parameters;

use crate::limits::MAX_VALUES;
use crate::regression::{Link, Regressed};
use crate::{Error, Result};

thread_local! {
    static MOST_VALUES: Cell<usize> = const { Cell::new(MAX_VALUES) };
}

/// Runs `build` while [`Parameter::new`] refuses any parameter with more than `most` values. A reader of model files
/// uses this to refuse options that imply a huge array before the memory is allocated, since only the family knows
/// the shapes.
pub(crate) fn with_most_values<T>(most: usize, build: impl FnOnce() -> T) -> T {
    let before = MOST_VALUES.replace(most.min(MAX_VALUES));
    let built = build();
    MOST_VALUES.set(before);
    built
}

/// A conjugate prior, as the data that it stands for: an estimate `sum / count` becomes
/// `(sum + total) / (count + weight)`. Both arrays have the shape of the parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Prior {
    /// What is added to the statistic. For a Dirichlet prior this is α - 1.
    pub total: Vec<f64>,
    /// What is added to the count. Probabilities that sum to one make no use of it.
    pub weight: Vec<f64>,
}

/// A named array whose values are in its [`Domain`], with the settings that say how it is fitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    name: &'static str,
    caption: &'static str,
    domain: Domain,
    /// The values that the arithmetic can take, if those are fewer than the domain has.
    limits: (f64, f64),
    axes: Vec<Axis>,
    shape: Vec<usize>,
    values: Vec<f64>,
    /// One for each value, or none if all are free.
    statuses: Vec<Status>,
    /// Whether every state has a copy of the same values.
    is_tied: bool,
    /// Behind a pointer, because a fit copies its model often and never changes the prior.
    prior: Option<Arc<Prior>>,
    regression: Option<Arc<Regressed>>,
    /// Whether the values were set by hand or by a fit, so that a fit starts from them.
    pub given: bool,
    /// Whether a fit leaves all the values as they are.
    pub fixed: bool,
    /// The least value that a fit may give, one for each observed column; empty for no floor.
    pub floor: Vec<f64>,
}

impl Parameter {
    /// An array of default values: uniform distributions for a simplex, identity matrices for a covariance, 0.5 for a
    /// probability, 1 for a positive or non-negative value, and 0 for a real number or an angle. With no axes, it
    /// holds one value.
    ///
    /// ```
    /// use rapidhmm::{Axis, Domain, Parameter};
    ///
    /// let shares = Parameter::new("probabilities", Domain::Simplex, &[Axis::State(2), Axis::Symbol(4)])?;
    /// assert_eq!((shares.shape(), shares.values()[0], shares.free_count()), (&[2, 4][..], 0.25, 6));
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn new(name: &'static str, domain: Domain, axes: &[Axis]) -> Result<Self> {
        let shape: Vec<_> = axes.iter().map(Axis::size).collect();
        let size = shape.iter().try_fold(1_usize, |size, &axis| size.checked_mul(axis));
        let most = MOST_VALUES.get();
        let Some(size) = size.filter(|size| (1..=most).contains(size)) else {
            return Err(Error::parameter(
                name,
                format!("has shape {shape:?}, but must hold 1 to {most} values"),
            ));
        };
        let neutral = match domain {
            Domain::Real | Domain::Angle | Domain::Simplex | Domain::Covariance => 0.0,
            Domain::Positive | Domain::NonNegative => 1.0,
            Domain::Probability => 0.5,
        };
        let mut parameter = Self {
            name,
            caption: name,
            domain,
            limits: (f64::MIN, f64::MAX),
            axes: axes.to_vec(),
            shape,
            values: Vec::new(),
            statuses: Vec::new(),
            is_tied: false,
            prior: None,
            regression: None,
            given: false,
            fixed: false,
            floor: Vec::new(),
        };
        parameter.values = vec![neutral; size];
        let blocks = parameter.blocks().len();
        for block in 0..blocks {
            let (block, side) = (parameter.block(block), parameter.row_len());
            let values = &mut parameter.values[block];
            match domain {
                Domain::Simplex => values.fill(1.0 / values.len() as f64),
                Domain::Covariance => values.iter_mut().step_by(side + 1).for_each(|value| *value = 1.0),
                _ => break,
            }
        }
        Ok(parameter)
    }

    /// One array along `axes` for each of these names, domains and initial values.
    pub(crate) fn for_each_cell(
        declared: &[(&'static str, Domain, f64)],
        axes: &[Axis],
    ) -> Result<Vec<Self>> {
        let declare = |&(name, domain, initial): &(&'static str, Domain, f64)| {
            if matches!(domain, Domain::Simplex | Domain::Covariance) {
                return Err(Error::parameter(
                    name,
                    "is a single number, so it cannot be a simplex or a matrix",
                ));
            }
            let mut parameter = Self::new(name, domain, axes)?;
            parameter.values.fill(initial);
            parameter.check(&parameter.values).map(|()| parameter)
        };
        declared.iter().map(declare).collect()
    }

    /// Sets the label that summary tables use, in place of the parameter's name, for a single value or for an entry
    /// on a matrix's diagonal.
    pub fn with_caption(self, caption: &'static str) -> Self {
        Self { caption, ..self }
    }

    /// The parameter as the coefficients of these terms, in a regression that stands for another parameter.
    pub(crate) fn standing_for(self, parameter: &'static str, link: Link, terms: Vec<String>) -> Self {
        self.with_regression(Regressed { parameter, link, terms, random: None })
    }

    pub(crate) fn with_regression(self, regression: Regressed) -> Self {
        Self { regression: Some(regression.into()), ..self }
    }

    /// What the values are coefficients of, if they belong to a regression.
    pub fn regression(&self) -> Option<&Regressed> {
        self.regression.as_deref()
    }

    /// The term of a regression that one value is the coefficient of.
    pub fn term(&self, index: usize) -> Option<&str> {
        self.regression().map(|regression| &*regression.terms[index % regression.terms.len()])
    }

    /// The plain name, such as `mean`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What tables call a single value.
    pub(crate) fn caption(&self) -> &'static str {
        self.caption
    }

    /// The values that it may take.
    pub fn domain(&self) -> Domain {
        self.domain
    }

    /// What each axis runs over.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values, last axis fastest.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The values, for a family's own updates, which must keep them in the domain.
    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// The prior, if there is one.
    pub fn prior(&self) -> Option<&Prior> {
        self.prior.as_deref()
    }

    /// Replaces the values, if they are as many as before and in the domain. A value of exactly zero rules its
    /// event out for every fit, unless it is an earlier fit's estimate that stays as it was.
    pub fn set(&mut self, values: &[f64]) -> Result<()> {
        self.check(values)?;
        for ((status, old), new) in self.statuses.iter_mut().zip(&self.values).zip(values) {
            if old != new && *status != Status::Held {
                *status = Status::Free;
            }
        }
        self.drop_free_statuses();
        self.values.copy_from_slice(values);
        self.given = true;
        Ok(())
    }

    /// Puts a prior on the values.
    pub fn set_prior(&mut self, prior: Prior) -> Result<()> {
        let fits = |part: &[f64]| part.len() == self.values.len() && part.iter().all(|x| x.is_finite());
        if !fits(&prior.total) || !fits(&prior.weight) {
            return Err(self.error(format!("needs a finite prior of shape {:?}", self.shape)));
        }
        self.prior = Some(prior.into());
        Ok(())
    }

    /// Whether the first axis is the state.
    pub fn has_states(&self) -> bool {
        matches!(self.axes.first(), Some(Axis::State(_)))
    }

    /// How many values each state has: all of them, if there is no axis of states.
    pub(crate) fn state_len(&self) -> usize {
        self.values.len() / if self.has_states() { self.shape[0] } else { 1 }
    }

    /// The state that a value belongs to. A move belongs to its origin.
    pub(crate) fn state_of(&self, index: usize) -> Option<usize> {
        let first = || index / (self.values.len() / self.shape[0]);
        match self.axes.first()? {
            Axis::State(_) => Some(first()),
            Axis::Move(moves) => Some(moves.ends(first()).0),
            _ => None,
        }
    }

    /// Each axis, with a value's place along it.
    pub(crate) fn places(&self, index: usize) -> impl Iterator<Item = (&Axis, usize)> {
        self.axes.iter().scan(self.values.len(), move |stride, axis| {
            *stride /= axis.size();
            Some((axis, index / *stride % axis.size()))
        })
    }

    /// The length of the last axis.
    pub(crate) fn row_len(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The runs of values that the domain ties together: each distribution of a simplex, and each covariance
    /// matrix. In other domains they are the rows along the last axis.
    pub(crate) fn blocks(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let count = match self.axes.last() {
            Some(Axis::Move(moves)) => moves.states(),
            _ => self.values.len() / self.block(0).len(),
        };
        (0..count).map(|index| self.block(index))
    }

    fn block(&self, index: usize) -> Range<usize> {
        if let Some(Axis::Move(moves)) = self.axes.last() {
            return moves.out_of(index);
        }
        let len = self.row_len().pow(if self.domain == Domain::Covariance { 2 } else { 1 });
        index * len..(index + 1) * len
    }

    /// The parameter once old state `order[k]` is state k.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let (mut axes, mut sources) = (Vec::new(), vec![0]);
        for axis in &self.axes {
            let (axis, places) = axis.permuted(order);
            let within = |outer: usize| places.iter().map(move |place| (outer, place));
            sources =
                sources.into_iter().flat_map(within).map(|(at, place)| at * places.len() + place).collect();
            axes.push(axis);
        }
        Self { axes, ..self.rearranged(&sources) }
    }

    /// The parameter with old value `sources[i]`, its status and its prior in place i.
    pub(crate) fn rearranged(&self, sources: &[usize]) -> Self {
        fn pick<T: Copy>(all: &[T], sources: &[usize]) -> Vec<T> {
            sources.iter().filter_map(|&source| all.get(source).copied()).collect()
        }
        let prior = |prior: &Prior| Prior {
            total: pick(&prior.total, sources),
            weight: pick(&prior.weight, sources),
        };
        Self {
            values: pick(&self.values, sources),
            statuses: pick(&self.statuses, sources),
            prior: self.prior().map(prior).map(Arc::new),
            ..self.clone()
        }
    }

    /// Whether `other` could take this parameter's place in a model.
    pub(crate) fn has_form_of(&self, other: &Self) -> bool {
        (self.name, self.domain, &self.axes) == (other.name, other.domain, &other.axes)
    }

    fn error(&self, problem: impl Into<String>) -> Error {
        Error::parameter(self.name, problem)
    }
}
