//! Standard errors from the curvature of the log-likelihood.

mod delta;
mod directions;
mod estimates;
mod objective;
mod sandwich;
mod surface;

use nalgebra::{DMatrix, DVector};

use self::directions::Directions;
pub use self::estimates::{EstimatedValue, Estimates};
pub(super) use self::estimates::{estimates, normal_reach, shifted};
use self::objective::Objective;
use self::surface::{Probe, Surface, stationary_len};
use crate::joint::Joint;
use crate::regression::laplace::{Laplace, places};
use crate::{Data, Model, Result, runtime};

/// On a unit diagonal, a curvature below `WEAK` is measured again along its own direction, and one below `FLAT`
/// cannot be told from rounding.
const WEAK: f64 = 1e-2;
const FLAT: f64 = 1e-6;
/// How often weak curvatures are measured again.
const REFINEMENTS: usize = 3;

/// Where standard errors come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorMethod {
    /// The inverse of the observed information. It trusts the model, and takes a weight as a number of copies.
    #[default]
    Information,
    /// The sandwich estimate over sequences, or over the sets of them that random effects link. It holds when the
    /// model is wrong about the dependence within those, and takes weights as those of a survey, whose scale does not
    /// matter. It needs some dozens of sequences.
    Sandwich,
}

impl ErrorMethod {
    /// The sandwich if it `is_wanted`, and otherwise the information.
    pub fn sandwich_if(is_wanted: bool) -> Self {
        if is_wanted { Self::Sandwich } else { Self::Information }
    }
}

/// How sure an estimate is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Uncertainty {
    /// Its standard error.
    Error(f64),
    /// It is not estimated: it is held, it was given as zero, or the data never showed its event.
    Fixed,
    /// It is on the edge of its range, as a probability of zero is, where a standard error has no meaning.
    /// The others' errors take it as known.
    Boundary,
    /// The likelihood has no peak in it: the data say nothing of it, or the model is not at a maximum.
    Undetermined,
}

impl Uncertainty {
    /// The standard error: 0 if the value is fixed, and NaN if it has none.
    pub fn value(self) -> f64 {
        match self {
            Self::Error(error) => error,
            Self::Fixed => 0.0,
            Self::Boundary | Self::Undetermined => f64::NAN,
        }
    }
}

/// The uncertainty of one parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ParameterErrors {
    /// The emission that it belongs to; none for the start and the transitions.
    pub emission: Option<usize>,
    /// The parameter's name.
    pub name: &'static str,
    /// The parameter's shape.
    pub shape: Vec<usize>,
    /// One for each of its values.
    pub errors: Vec<Uncertainty>,
}

/// The uncertainty of every parameter, in the order of [`Model::parameters`]. A stationary start is there
/// too, as `startprob`.
#[derive(Clone, Debug, PartialEq)]
pub struct StandardErrors(pub Vec<ParameterErrors>);

impl StandardErrors {
    /// Those of one parameter of an emission, or of the chain if `emission` is none.
    pub fn get(&self, emission: Option<usize>, name: &str) -> Option<&[Uncertainty]> {
        self.0.iter().find(|one| one.emission == emission && one.name == name).map(|one| &one.errors[..])
    }
}

impl Model {
    /// Standard errors from the inverse Hessian of the log-likelihood, for the data that the model was
    /// fitted to. Random effects are integrated out, and their own errors are those of predictions. A family's
    /// [penalty](crate::Family::penalty) adds to the curvature, but priors play no part. Without random effects, it takes
    /// about four E-steps for each free parameter.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, emission::Categorical};
    ///
    /// let coin = Emission::new(Categorical { symbols: 2 }, 1, 1)?.with("probabilities", &[0.5, 0.5])?;
    /// let errors = Model::from_emissions(vec![coin])?.standard_errors(&Data::column(&[0_u8, 1].repeat(50))?)?;
    /// assert!((errors.get(Some(0), "probabilities").unwrap()[0].value() - 0.05).abs() < 1e-6);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn standard_errors(&self, data: &Data) -> Result<StandardErrors> {
        self.standard_errors_by(data, ErrorMethod::default())
    }

    /// The [`standard_errors`](Self::standard_errors) by either method.
    pub fn standard_errors_by(&self, data: &Data, method: ErrorMethod) -> Result<StandardErrors> {
        Ok(standard_errors(self, data, method)?.swap_remove(0))
    }
}

/// The standard errors of each member.
pub(super) fn standard_errors(
    model: &impl Joint,
    data: &Data,
    method: ErrorMethod,
) -> Result<Vec<StandardErrors>> {
    let mut all = Curvature::of(model, data, method)?.directions.uncertainties.into_iter();
    let mut stationary = Some(stationary_len(model)).filter(|&states| states > 0);
    let of_member = |member: &Model| {
        let stationary = stationary.take().map(|states| (None, "startprob", vec![states]));
        let named = member
            .owned_parameters()
            .map(|(owner, one)| (owner.emission(), one.name(), one.shape().to_vec()));
        let parameters = stationary.into_iter().chain(named).map(|(emission, name, shape)| {
            let errors = all.by_ref().take(shape.iter().product()).collect();
            ParameterErrors { emission, name, shape, errors }
        });
        StandardErrors(parameters.collect())
    };
    Ok(model.members().iter().map(of_member).collect())
}

/// The curvature of the log-likelihood at a model, along its principal axes.
pub(super) struct Curvature {
    directions: Directions,
    /// A row for each of the directions' places, and a column for each axis.
    axes: DMatrix<f64>,
    curvatures: DVector<f64>,
}

impl Curvature {
    pub fn of(model: &impl Joint, data: &Data, method: ErrorMethod) -> Result<Self> {
        let directions = Directions::of(model)?;
        Objective::with(model, data, |objective| {
            let mut curvature = Self::measured(model, objective, directions, data.frames())?;
            if method == ErrorMethod::Sandwich {
                curvature.make_sandwich(model, objective)?;
            }
            let Self { directions, axes, curvatures } = &mut curvature;
            let errors = axes.row_iter().map(|loads| standard_error(loads.iter().copied(), curvatures));
            directions.record(&errors.collect::<Vec<_>>());
            if let Some(laplace) = &objective.laplace {
                curvature.record_predictions(laplace)?;
            }
            Ok(curvature)
        })
    }

    fn measured(
        model: &impl Joint,
        objective: &Objective,
        mut directions: Directions,
        frames: usize,
    ) -> Result<Self> {
        let surface = Surface::new(model, objective, directions.places.clone(), directions.rooms.clone())?;
        let probes =
            runtime::map(directions.len(), |index| surface.probe(directions.first_step(index, frames)))?;
        let probes = directions.keep_interior(probes);
        let (axes, curvatures) = if probes.is_empty() {
            (DMatrix::zeros(0, 0), DVector::zeros(0))
        } else {
            principal_axes(&surface, probes)?
        };
        Ok(Self { directions, axes, curvatures })
    }

    /// Gives each random effect its error: its variance given the data, plus that of its mode as a function of the
    /// estimates.
    fn record_predictions(&mut self, laplace: &Laplace) -> Result<()> {
        let (list, place) = (Vec::from_iter(laplace.model.parameters()), places(&laplace.model));
        let predictions = Vec::from_iter(laplace.predictions());
        let errors = self.errors_of(&laplace.model, &vec![false; predictions.len()], |model| {
            let moved = laplace.moved_to(model.clone())?;
            let list = Vec::from_iter(moved.model.parameters());
            Ok(predictions.iter().map(|one| list[one.slot.parameter].values()[one.slot.index]).collect())
        })?;
        for (one, error) in predictions.iter().zip(errors) {
            let spread = list[one.spread.parameter].values()[one.spread.index];
            self.directions.uncertainties[self.directions.first_of_parameters + place(one.slot)] =
                match error.hypot(spread * one.variance.sqrt()) {
                    _ if spread == 0.0 => Uncertainty::Boundary,
                    error if error > 0.0 => Uncertainty::Error(error),
                    _ => Uncertainty::Undetermined,
                };
        }
        Ok(())
    }

    /// How far one of the model's values moves along each axis; NaN if it has no standard error.
    fn loads(&self, place: usize) -> DVector<f64> {
        let Directions { places, uncertainties, .. } = &self.directions;
        match (uncertainties[place], places.iter().position(|&moving| moving == place)) {
            (Uncertainty::Error(_), Some(slot)) => self.axes.row(slot).transpose(),
            (uncertainty, _) => DVector::from_element(self.curvatures.len(), uncertainty.value()),
        }
    }

    /// The covariance of quantities that have these loads.
    fn covariance(&self, loads: &[DVector<f64>]) -> Vec<f64> {
        let scaled = DMatrix::from_fn(loads.len(), self.curvatures.len().max(1), |row, axis| {
            match self.curvatures.get(axis) {
                Some(&curvature) if curvature > FLAT => loads[row][axis] / curvature.sqrt(),
                Some(_) => 0.0 * loads[row][axis],
                None => f64::NAN,
            }
        });
        (&scaled * scaled.transpose()).as_slice().to_vec()
    }
}

/// The standard error of a quantity that changes by these `loads` along the principal axes.
fn standard_error(loads: impl Iterator<Item = f64> + Clone, curvatures: &DVector<f64>) -> f64 {
    let (mut peaked, mut flat) = (0.0, 0.0);
    let unit = loads.clone().map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
    for (load, &curvature) in loads.zip(curvatures) {
        let sum = if curvature > FLAT { &mut peaked } else { &mut flat };
        *sum += (load / unit).powi(2) / curvature.abs().max(FLAT * FLAT);
    }
    // A quantity that loads on a flat axis has no peak, and so no standard error.
    if flat <= 0.01 * peaked { unit * f64::sqrt(peaked) } else { f64::NAN }
}

/// The principal axes of the information, each as a step in the surface's places, and the curvature along each.
///
/// Parameters that move together, as an intercept does with the slope on a covariate far from zero, leave a
/// curvature that is a small difference of large ones. Stepping along the principal axes measures it directly.
fn principal_axes(
    surface: &Surface<impl Joint>,
    mut probes: Vec<Probe>,
) -> Result<(DMatrix<f64>, DVector<f64>)> {
    let mut round = 0;
    loop {
        let mut information = surface.information(&probes)?;
        let scales =
            information.map_diagonal(|curvature| curvature.abs().max(surface::FAINTEST).sqrt().recip());
        information.component_mul_assign(&(&scales * scales.transpose()));
        let steps: Vec<DVector<f64>> =
            probes.iter().zip(&scales).map(|(probe, &scale)| &probe.step * scale).collect();
        let principal = information.symmetric_eigen();
        let (axes, curvatures) =
            (DMatrix::from_columns(&steps) * principal.eigenvectors, principal.eigenvalues);
        if curvatures.amin() > WEAK || round == REFINEMENTS {
            return Ok((axes, curvatures));
        }
        let length = |axis: usize| (surface.wanted_drop() / curvatures[axis].abs().max(FLAT)).sqrt();
        probes = runtime::map(probes.len(), |axis| surface.probe(axes.column(axis) * length(axis)))?;
        round += 1;
    }
}
