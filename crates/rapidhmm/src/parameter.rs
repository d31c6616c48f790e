//! Named arrays of numbers. Fitting, files, summaries and bindings all see a model through these.

use std::cell::Cell;
use std::ops::Index;

use crate::emission::Resolution;
use crate::limits::MAX_VALUES;
use crate::{Error, Result};

/// How far from one the probabilities that a user gives may sum.
const SUM_TOLERANCE: f64 = 1e-5;

thread_local! {
    static MOST_VALUES: Cell<usize> = const { Cell::new(MAX_VALUES) };
}

/// Runs `build` with a lower limit on the size of a new parameter. Only a family knows what shapes its
/// options imply, so this is how a reader refuses them before the memory is taken.
pub(crate) fn with_most_values<T>(most: usize, build: impl FnOnce() -> T) -> T {
    let before = MOST_VALUES.replace(most.min(MAX_VALUES));
    let built = build();
    MOST_VALUES.set(before);
    built
}

/// The values that a parameter may take. All are finite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Any number.
    Real,
    /// An angle in radians.
    Angle,
    /// Above zero.
    Positive,
    /// Zero or more.
    NonNegative,
    /// From 0 to 1.
    Probability,
    /// Probabilities that sum to one along the last axis.
    Simplex,
    /// Symmetric positive definite matrices in the last two axes.
    Covariance,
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
    domain: Domain,
    shape: Vec<usize>,
    values: Vec<f64>,
    shared: bool,
    prior: Option<Prior>,
    /// Whether the values were set by hand or by a fit, so that a fit starts from them.
    pub given: bool,
    /// Whether a fit leaves the values as they are.
    pub fixed: bool,
    /// The least value that a fit may give, one for each observed column; empty for no floor.
    pub floor: Vec<f64>,
}

impl Parameter {
    /// An array whose first axis is the state, holding neutral values: uniform probabilities, unit
    /// matrices, ones where values are positive and zeros elsewhere.
    pub fn new(name: &'static str, domain: Domain, shape: &[usize]) -> Result<Self> {
        let size = shape.iter().try_fold(1_usize, |size, &axis| size.checked_mul(axis));
        let most = MOST_VALUES.get();
        let Some(size) = size.filter(|size| (1..=most).contains(size)) else {
            return Err(Error::parameter(
                name,
                format!("has shape {shape:?}, but must hold 1 to {most} values"),
            ));
        };
        let last = shape.last().copied().unwrap_or(1);
        let values = match domain {
            Domain::Real | Domain::Angle => vec![0.0; size],
            Domain::Positive | Domain::NonNegative => vec![1.0; size],
            Domain::Probability => vec![0.5; size],
            Domain::Simplex => vec![1.0 / last as f64; size],
            Domain::Covariance => (0..size).map(|i| f64::from(i / last % last == i % last)).collect(),
        };
        let (shape, floor) = (shape.to_vec(), Vec::new());
        Ok(Self {
            name,
            domain,
            shape,
            values,
            shared: false,
            prior: None,
            given: false,
            fixed: false,
            floor,
        })
    }

    /// Marks the array as common to all states: it has no state axis.
    pub fn shared(self) -> Self {
        Self { shared: true, ..self }
    }

    /// The plain name, such as `mean`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The values that it may take.
    pub fn domain(&self) -> Domain {
        self.domain
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether all states have the array in common.
    pub fn is_shared(&self) -> bool {
        self.shared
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
        self.prior.as_ref()
    }

    /// Replaces the values, if they are as many as before and in the domain.
    pub fn set(&mut self, values: &[f64]) -> Result<()> {
        self.check(values)?;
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
        self.prior = Some(prior);
        Ok(())
    }

    /// Fails unless `values` could be this parameter's.
    pub fn check(&self, values: &[f64]) -> Result<()> {
        if values.len() != self.values.len() {
            return Err(self.error(format!(
                "must have shape {:?}, but has {} values",
                self.shape,
                values.len()
            )));
        }
        let (least, most, expected) = match self.domain {
            Domain::Real | Domain::Angle | Domain::Covariance => (f64::MIN, f64::MAX, "finite"),
            Domain::Positive => (f64::MIN_POSITIVE, f64::MAX, "finite and above zero"),
            Domain::NonNegative => (0.0, f64::MAX, "finite and not negative"),
            Domain::Probability => (0.0, 1.0, "between 0 and 1"),
            Domain::Simplex => (0.0, 1.0 + SUM_TOLERANCE, "between 0 and 1"),
        };
        let inside = |value: f64| (least <= value) & (value <= most);
        // The first pass has no early exit, so it is vectorised.
        if !crate::vectorized!(_ => values.iter().fold(true, |all, &value| all & inside(value)))
            && let Some(value) = values.iter().find(|&&value| !inside(value))
        {
            return Err(self.error(format!("must be {expected}, but holds {value}")));
        }
        let last = self.shape.last().copied().unwrap_or(1);
        match self.domain {
            Domain::Simplex => self.check_sums(values.chunks(last)),
            Domain::Covariance => {
                values.chunks(last * last).try_for_each(|matrix| self.check_definite(matrix, last))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless each row sums to one.
    pub(crate) fn check_sums<'a>(&self, rows: impl ExactSizeIterator<Item = &'a [f64]>) -> Result<()> {
        let several = rows.len() > 1;
        for (index, row) in rows.enumerate() {
            let sum = crate::simd::sum(row);
            if (sum - 1.0).abs() > SUM_TOLERANCE {
                let which = if several { format!("row {index}") } else { "it".into() };
                return Err(self.error(format!("must sum to 1, but {which} sums to {sum}")));
            }
        }
        Ok(())
    }

    fn check_definite(&self, values: &[f64], size: usize) -> Result<()> {
        let matrix = nalgebra::DMatrix::from_row_slice(size, size, values);
        let scale = |i: usize| matrix[(i, i)].abs().sqrt();
        let mirrored = |i, j| (matrix[(i, j)] - matrix[(j, i)]).abs() <= 1e-6 * scale(i) * scale(j);
        let symmetric = (0..size).all(|i| (0..i).all(|j| mirrored(i, j)));
        if symmetric && matrix.cholesky().is_some() {
            Ok(())
        } else {
            Err(self.error("must be symmetric and positive definite"))
        }
    }

    fn error(&self, problem: impl Into<String>) -> Error {
        Error::parameter(self.name, problem)
    }
}

/// The parameters of one emission. Indexing by a name that the family declared gives that one's values.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    states: usize,
    width: usize,
    list: Vec<Parameter>,
    /// Measured at the start of a fit, and empty outside one.
    pub(crate) resolutions: std::sync::Arc<[Resolution]>,
}

impl Parameters {
    pub(crate) fn new(states: usize, width: usize, list: Vec<Parameter>) -> Self {
        Self { states, width, list, resolutions: Default::default() }
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.states
    }

    /// The number of observed columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// During a fit, the resolution of each observed column. Counts and symbols have none.
    pub fn resolutions(&self) -> &[Resolution] {
        &self.resolutions
    }

    /// All of them, in the order that the family declared.
    pub fn list(&self) -> &[Parameter] {
        &self.list
    }

    /// All of them, for a family's own updates.
    pub fn list_mut(&mut self) -> &mut [Parameter] {
        &mut self.list
    }

    /// The one with this name.
    pub fn get(&self, name: &str) -> Result<&Parameter> {
        Ok(&self.list[self.position(name)?])
    }

    /// The one with this name, for changing.
    pub fn get_mut(&mut self, name: &str) -> Result<&mut Parameter> {
        let position = self.position(name)?;
        Ok(&mut self.list[position])
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.list.iter().position(|parameter| parameter.name == name).ok_or_else(|| {
            let names: Vec<_> = self.list.iter().map(Parameter::name).collect();
            Error::parameter(
                name,
                format!("is not a parameter of this family, which has {}", names.join(", ")),
            )
        })
    }
}

impl Index<&str> for Parameters {
    type Output = [f64];

    fn index(&self, name: &str) -> &[f64] {
        self.get(name).expect("a family asks only for the parameters that it declared").values()
    }
}
