//! What a model implies along a grid of its covariates, with confidence bands.

mod occupancy;

use super::prepared::{ObservedColumn, Prepared};
use super::uncertainty::{Curvature, ErrorMethod, normal_reach, shifted};
use crate::emission::Trials;
use crate::error::require;
use crate::regression::{Link, NEW_LEVEL};
use crate::{Data, Model, Result, Role, Support, memory};

/// The most rows that the typical value of a lagged column is taken from.
const TYPICAL_ROWS: usize = 100_000;

/// The values of the covariates at which to look at a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Grid {
    /// For each of the model's [columns](Model::columns) that is not observed, its value at every point.
    pub covariates: Vec<Vec<f64>>,
    /// If the points are one turn of a cycle, in order: how many rows the chain spends at each.
    pub rows_per_point: Option<usize>,
}

impl Grid {
    /// Points that stand alone.
    pub fn new(covariates: Vec<Vec<f64>>) -> Self {
        Self { covariates, rows_per_point: None }
    }

    /// Points that the chain passes through again and again, with this many rows at each.
    pub fn cycle(covariates: Vec<Vec<f64>>, rows_per_point: usize) -> Self {
        Self { covariates, rows_per_point: Some(rows_per_point.max(1)) }
    }
}

/// A table whose first axis is the grid, with a pointwise confidence band.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Band {
    /// The values at the model's parameters.
    pub estimate: Vec<f64>,
    /// The lower edge. It is NaN where the value depends on a parameter that the data do not determine.
    pub lower: Vec<f64>,
    /// The upper edge.
    pub upper: Vec<f64>,
}

/// A model along one [`Grid`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Effects {
    /// The probability of each first state: points × states.
    pub start: Band,
    /// The transition matrix: points × states × states.
    pub transitions: Band,
    /// The long-run probability of each state: points × states. Along a cycle it is that of a chain which keeps going
    /// round. Otherwise it is that of a chain whose covariates stay at the point.
    pub occupancy: Band,
    /// For each observed column, its mean as points × states, unless it is categorical.
    pub means: Vec<Option<Band>>,
    /// For each observed column, the probability of each symbol as points × states × symbols, if it is categorical or
    /// binary.
    pub probabilities: Vec<Option<Band>>,
}

impl Model {
    /// The model along each of these grids, given the data that it was fitted to. A family's own lags are held at the
    /// column's mean, or at its commonest symbol.
    ///
    /// The bands come from the full [covariance](Self::estimates) by the delta method, at confidence `level`. They are
    /// taken on the logit scale for probabilities and on the log scale for positive means, so that they stay in range.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, FitOptions, Model, analysis::Grid, emission::Gaussian};
    ///
    /// let line = Gaussian { covariates: vec!["x".into()], ..Gaussian::default() };
    /// let mut model = Model::from_emissions(vec![Emission::new(line, 1, 1)?])?;
    /// let rows = [0.0, 0.0, 2.0, 0.0, 4.0, 1.0, 6.0, 1.0].repeat(25);
    /// let data = Data::matrix(&rows, 2)?;
    /// model.fit(&data, &FitOptions::default())?;
    /// let effects = model.effects(&data, &[Grid::new(vec![vec![0.5]])], 0.95)?;
    /// let mean = effects[0].means[0].as_ref().unwrap();
    /// assert!((mean.estimate[0] - 3.0).abs() < 1e-6 && (mean.upper[0] - 3.196).abs() < 1e-3);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn effects(&self, data: &Data, grids: &[Grid], level: f64) -> Result<Vec<Effects>> {
        self.effects_by(data, grids, level, ErrorMethod::default())
    }

    /// The [`effects`](Self::effects), with bands by either method.
    pub fn effects_by(
        &self,
        data: &Data,
        grids: &[Grid],
        level: f64,
        method: ErrorMethod,
    ) -> Result<Vec<Effects>> {
        let (reach, columns) = (normal_reach(level)?, ObservedColumn::all(self)?);
        let curvature = Curvature::of(self, data, method)?;
        let typical = self.typical_row(data);
        let along = |grid: &Grid| {
            let points = Points::new(self, grid, &typical, &columns)?;
            let (tables, scales) = (points.tables(self)?, points.scales(self));
            let are_angles = tables
                .iter()
                .zip(&scales)
                .flat_map(|(table, scale)| std::iter::repeat_n(matches!(scale, Scale::Angle), table.len()));
            let errors = curvature.errors_of(self, &are_angles.collect::<Vec<_>>(), |model| {
                Ok(points.tables(model)?.concat())
            })?;
            let mut errors = &errors[..];
            let mut bands = tables.into_iter().zip(scales).map(|(table, scale)| {
                let errors = errors.split_off(..table.len()).unwrap_or_default();
                scale.band(table, errors, reach)
            });
            let [start, transitions, occupancy] = std::array::from_fn(|_| bands.next().unwrap_or_default());
            let mut next = || bands.next().filter(|band| !band.estimate.is_empty());
            let (means, probabilities) = columns.iter().map(|_| (next(), next())).unzip();
            Ok(Effects { start, transitions, occupancy, means, probabilities })
        };
        grids.iter().map(along).collect()
    }

    /// A row in which each column that a family looks back on has its mean, or its commonest symbol.
    fn typical_row(&self, data: &Data) -> Vec<f64> {
        let typical = |(place, column): (usize, &crate::Column)| {
            if !matches!(column.role, Role::Observed(index) if self.emissions[index].family().lags() > 0) {
                return f64::NAN;
            }
            let rows = super::spread_rows(data.rows(), TYPICAL_ROWS);
            let values = rows.filter_map(|row| data.row(row).nth(place)).filter(|&value| !value.is_nan());
            let values: Vec<_> = values.filter(|&value| column.support.admits(value)).collect();
            let Some(symbols) = column.support.symbols() else {
                return values.iter().sum::<f64>() / values.len().max(1) as f64;
            };
            let mut counts = vec![0_usize; symbols];
            values.iter().for_each(|&symbol| counts[symbol as usize] += 1);
            (0..symbols).rev().max_by_key(|&symbol| counts[symbol]).unwrap_or(0) as f64
        };
        self.columns().iter().enumerate().map(typical).collect()
    }
}

/// A grid as a model reads it.
struct Points<'a> {
    /// For each point, a row of all the model's columns.
    rows: Vec<Vec<f64>>,
    /// For each emission, its regressors at each point.
    regressors: Vec<Vec<Vec<f64>>>,
    rows_per_point: Option<usize>,
    columns: &'a [ObservedColumn],
}

impl<'a> Points<'a> {
    fn new(model: &Model, grid: &Grid, typical: &[f64], columns: &'a [ObservedColumn]) -> Result<Self> {
        let all = model.columns();
        let places = Vec::from_iter((0..all.len()).filter(|&at| !matches!(all[at].role, Role::Observed(_))));
        let (expected, found) = (places.len(), grid.covariates.len());
        require!(expected > 0, "the model has no covariates, and so no effects");
        require!(found == expected, "the model reads {expected} covariate(s), but the grid has {found}");
        let (points, states) = (grid.covariates[0].len(), model.states());
        let symbols: usize = columns.iter().map(|column| column.symbols().unwrap_or(0) + 1).sum();
        // Each value has a change along the axis of every free parameter.
        let values = [states, states + symbols, model.free_parameters() + 8].into_iter();
        memory::check_room::<f64>(values.fold(points, usize::saturating_mul), format_args!("these effects"))?;
        let mut rows = vec![typical.to_vec(); points];
        for (&place, values) in places.iter().zip(&grid.covariates) {
            let (name, support) = (all[place].title(place), all[place].support);
            require!(values.len() == points.max(1), "the grid needs a value of {name} at each point");
            for (row, &value) in rows.iter_mut().zip(values) {
                require!(support.admits(value), "the grid has {value:?} for {name}, which is not {support}");
                row[place] = value;
            }
        }
        for (owner, term) in
            model.owned_parameters().filter_map(|(owner, one)| Some((owner, one.random_term()?)))
        {
            require!(
                rows.iter().all(|row| row[model.codes_of(owner, term)] == NEW_LEVEL),
                "effects are those of a level whose random effects are zero, so the grid must have -1 for {}",
                term.column
            );
        }
        let regressors = (0..model.emissions.len()).map(|emission| {
            let places = Vec::from_iter(model.input_columns(emission).skip(1).flat_map(|part| part.columns));
            rows.iter().map(|row| places.iter().map(|&place| row[place]).collect()).collect()
        });
        Ok(Self { regressors: regressors.collect(), rows, rows_per_point: grid.rows_per_point, columns })
    }

    /// The start, the transitions, the occupancy, and then each column's means and probabilities. A table that a
    /// column lacks is empty.
    fn tables(&self, model: &Model) -> Result<Vec<Vec<f64>>> {
        let (prepared, moves) = (Prepared::of(model)?, model.transitions.moves());
        let (mut start, mut chances, mut matrices) = (Vec::new(), Vec::new(), Vec::new());
        for row in &self.rows {
            start.extend_from_slice(&model.start_at(&row[model.start_columns()])?);
            let own = model.transitions.at(&row[model.transition_columns()])?;
            matrices.extend(moves.to_dense(&own)?);
            chances.push(own);
        }
        let occupancy = match self.rows_per_point {
            Some(rows) => occupancy::periodic(moves, &chances, rows)?,
            None => occupancy::pointwise(moves, &chances)?,
        };
        let mut tables = vec![start, matrices, occupancy];
        for &observed in self.columns {
            let (density, points) =
                (&*prepared.densities()[observed.emission], &self.regressors[observed.emission]);
            let means = points.iter().filter(|_| observed.has_mean()).flat_map(|regressors| {
                (0..model.states()).map(move |state| observed.mean(density, state, regressors))
            });
            tables.push(means.collect());
            tables.push(match observed.symbols() {
                Some(_) if points[0].is_empty() => {
                    prepared.symbol_probabilities(observed, &[]).repeat(points.len())
                }
                Some(_) => prepared.symbol_probabilities(observed, &points.concat()),
                None => Vec::new(),
            });
        }
        Ok(tables)
    }

    /// The scale of each of the [`tables`](Self::tables).
    fn scales(&self, model: &Model) -> Vec<Scale> {
        let share = || Scale::Bounded(vec![1.0]);
        let mut scales = vec![share(), share(), share()];
        for observed in self.columns {
            let trials = self.regressors[observed.emission].iter().map(|regressors| regressors[0]);
            let mean = match (model.emissions[observed.emission].family().trials(), observed.support) {
                (Some(&Trials::Each(trials)), _) => Scale::Bounded(vec![trials as f64]),
                (Some(Trials::Column(_)), _) => Scale::Bounded(trials.collect()),
                (None, Support::Binary | Support::Proportion) => share(),
                (None, Support::Count | Support::NonNegative | Support::Positive) => Scale::Positive,
                (None, Support::Angle) => Scale::Angle,
                (None, _) => Scale::Real,
            };
            scales.extend([mean, share()]);
        }
        scales
    }
}

/// The range that a table's band has to stay in.
enum Scale {
    Real,
    /// The band surrounds the direction, and so may reach past ±π.
    Angle,
    Positive,
    /// From zero to a ceiling, of which there is one for each point, or one for all.
    Bounded(Vec<f64>),
}

impl Scale {
    fn band(&self, estimate: Vec<f64>, errors: &[f64], reach: f64) -> Band {
        let edge = |at: usize, change: f64| match self {
            Self::Real | Self::Angle => estimate[at] + change,
            // A value that has rounded to the end of its range has no place on the scale.
            _ if estimate[at] <= 0.0 => 0.0 * change.abs(),
            Self::Positive => shifted(estimate[at], Link::Log, change),
            Self::Bounded(ceilings) => match ceilings[at / (estimate.len() / ceilings.len())] {
                ceiling if estimate[at] >= ceiling * (1.0 - 1e-12) => estimate[at] + 0.0 * change,
                ceiling => ceiling * shifted(estimate[at] / ceiling, Link::Logit, change / ceiling),
            },
        };
        let [lower, upper] = [-reach, reach]
            .map(|reach| errors.iter().enumerate().map(|(at, error)| edge(at, reach * error)).collect());
        Band { estimate, lower, upper }
    }
}
