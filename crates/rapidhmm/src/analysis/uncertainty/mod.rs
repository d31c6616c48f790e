//! Standard errors from the curvature of the log-likelihood.

mod coordinates;
mod gradient;
mod surface;

use nalgebra::{DMatrix, DVector};

use self::coordinates::Coordinates;
use self::surface::{Probe, Surface};
use crate::{Data, Model, Result, Start, runtime};

/// On a unit diagonal, a curvature below `WEAK` is measured again along its own direction, and one below `FLAT`
/// cannot be told from rounding.
const WEAK: f64 = 1e-2;
const FLAT: f64 = 1e-6;
/// How often weak curvatures are measured again.
const REFINEMENTS: usize = 3;

/// How sure an estimate is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Uncertainty {
    /// Its standard error.
    Error(f64),
    /// It is not estimated: it is held fixed, or the model's form dictates it.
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
    /// fitted to. Priors play no part. It takes about four E-steps for each free parameter.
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
        self.check()?;
        let mut coordinates = Coordinates::of(self)?;
        let surface = Surface::new(self, data, coordinates.places.clone(), coordinates.rooms.clone())?;
        let probes = runtime::map(coordinates.len(), |index| {
            surface.probe(coordinates.first_step(index, data.frames()))
        })?;
        let probes = coordinates.keep_interior(probes);
        if !probes.is_empty() {
            coordinates.record(&errors(&surface, probes)?);
        }

        let stationary =
            matches!(self.start, Start::Stationary).then(|| (None, "startprob", vec![self.states()]));
        let owners = self.emissions.iter().enumerate().flat_map(|(index, emission)| {
            std::iter::repeat_n(Some(index), emission.parameters().list().len())
        });
        let chain = std::iter::repeat_n(None, self.parameters().count() - owners.clone().count());
        let named = chain
            .chain(owners)
            .zip(self.parameters())
            .map(|(owner, one)| (owner, one.name(), one.shape().to_vec()));
        let mut all = coordinates.uncertainties.into_iter();
        let parameters = stationary.into_iter().chain(named).map(|(emission, name, shape)| {
            let errors = all.by_ref().take(shape.iter().product()).collect();
            ParameterErrors { emission, name, shape, errors }
        });
        Ok(StandardErrors(parameters.collect()))
    }
}

/// The standard error at each of the surface's places; NaN where the likelihood has no peak.
///
/// Parameters that move together, as an intercept does with the slope on a covariate far from zero, leave a
/// curvature that is a small difference of large ones. Stepping along the principal axes measures it directly.
fn errors(surface: &Surface, mut probes: Vec<Probe>) -> Result<Vec<f64>> {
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
            let error = |place: usize| {
                let (mut peaked, mut flat) = (0.0, 0.0);
                let unit = axes.row(place).amax().max(f64::MIN_POSITIVE);
                for (load, &curvature) in axes.row(place).iter().zip(&curvatures) {
                    let sum = if curvature > FLAT { &mut peaked } else { &mut flat };
                    *sum += (load / unit).powi(2) / curvature.abs().max(FLAT * FLAT);
                }
                if flat <= 0.01 * peaked { unit * f64::sqrt(peaked) } else { f64::NAN }
            };
            return Ok((0..axes.nrows()).map(error).collect());
        }
        let length = |axis: usize| (surface.wanted_drop() / curvatures[axis].abs().max(FLAT)).sqrt();
        probes = runtime::map(probes.len(), |axis| surface.probe(axes.column(axis) * length(axis)))?;
        round += 1;
    }
}
