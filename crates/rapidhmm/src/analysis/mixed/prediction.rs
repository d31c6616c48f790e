//! The predictions of a mixture's clusters, weighed into one.

use nalgebra::Complex;

use crate::analysis::predictive::{PredictedRows, Predictive, invert};
use crate::analysis::{Forecast, OneStep, Prediction};
use crate::emission::Tails;
use crate::error::require;
use crate::simd::{LANES, Row, Simd, Vector};
use crate::{Mixture, Result, Support, memory, runtime, vectorized};

/// How many rows' quantiles one thread works out at a time.
const TASK_ROWS: usize = 16 * LANES;

/// One cluster's prediction.
pub(super) enum Part {
    Forecast(Forecast),
    OneStep(OneStep),
}

impl Part {
    fn own(&self) -> &dyn Prediction {
        match self {
            Self::Forecast(own) => own,
            Self::OneStep(own) => own,
        }
    }

    fn rows(&self) -> &PredictedRows {
        match self {
            Self::Forecast(own) => &own.predicted,
            Self::OneStep(own) => &own.rows,
        }
    }
}

/// A mixture's forecast or its one-step predictions, which answer as a [`Prediction`].
pub struct MixedPrediction {
    /// Each cluster that the data have not ruled out, with its prediction.
    parts: Vec<(usize, Part)>,
    clusters: usize,
    /// Rows × clusters.
    weights: Vec<f64>,
    state_probabilities: Vec<f64>,
    log_density: Vec<f64>,
}

impl MixedPrediction {
    pub(super) fn new(
        mixture: &Mixture,
        parts: Vec<(usize, Part)>,
        weights: Vec<f64>,
        log_density: Vec<f64>,
    ) -> Result<Self> {
        let (clusters, states) = (mixture.clusters(), mixture.states());
        let rows = weights.len() / clusters;
        let mut state_probabilities =
            memory::zeros(rows * states, format_args!("{rows} rows of {states} states"))?;
        for (cluster, part) in &parts {
            let shares = weights[*cluster..].iter().step_by(clusters).copied().enumerate();
            mixture.spread(*cluster, part.own().state_probabilities(), shares, &mut state_probabilities);
        }
        Ok(Self { parts, clusters, weights, state_probabilities, log_density })
    }

    /// The probability of each cluster, given the earlier rows: rows × clusters.
    pub fn cluster_probabilities(&self) -> &[f64] {
        &self.weights
    }

    fn len(&self) -> usize {
        self.weights.len() / self.clusters
    }

    fn weight(&self, cluster: usize, row: usize) -> f64 {
        self.weights[row * self.clusters + cluster]
    }

    /// The mean over the clusters of a table that has a line for each row.
    fn weighed(&self, table: impl Fn(&Part) -> Result<Vec<f64>>) -> Result<Vec<f64>> {
        let mut sums = Vec::new();
        for (cluster, part) in &self.parts {
            let own = table(part)?;
            sums.resize(own.len(), 0.0);
            let width = own.len() / self.len();
            for (row, (sums, own)) in sums.chunks_mut(width).zip(own.chunks(width)).enumerate() {
                // A cluster that is ruled out may have no answer.
                if let weight @ f64::MIN_POSITIVE.. = self.weight(*cluster, row) {
                    sums.iter_mut().zip(own).for_each(|(sum, value)| *sum += weight * value);
                }
            }
        }
        Ok(sums)
    }

    /// The mean direction of a column of angles in one row.
    fn direction(&self, column: usize, row: usize) -> f64 {
        let parts = self.parts.iter().filter(|(cluster, _)| self.weight(*cluster, row) > 0.0);
        let arrows = parts.map(|(cluster, part)| part.rows().arrow(column, row) * self.weight(*cluster, row));
        arrows.sum::<Complex<f64>>().arg()
    }

    /// One quantile of one column, in these rows.
    #[inline(always)]
    fn quantile<S: Simd>(&self, s: S, column: usize, level: f64, rows: [usize; LANES]) -> Row {
        let inputs = Vec::from_iter(self.parts.iter().map(|(_, part)| part.rows().in_lanes(column, rows)));
        let weights = self.parts.iter().map(|(cluster, _)| Row(rows.map(|row| self.weight(*cluster, row))));
        let (weights, mut support) =
            (Vec::from_iter(weights), self.parts[0].1.rows().columns[column].support);
        if self.parts.iter().any(|(_, part)| part.rows().columns[column].support != support) {
            support = if support.is_discrete() { Support::Count } else { Support::Real };
        }
        let tails = |values: Vector<S>| {
            Tails::mixed(s, weights.iter().copied(), |place| {
                let (predicted, (shares, regressors)) = (self.parts[place].1.rows(), &inputs[place]);
                let observed = predicted.columns[column];
                let density = &*predicted.prepared.densities()[observed.emission];
                let own =
                    Predictive { density, column: observed.column, regressors, weights: shares, table: &[] };
                let (Tails { below, above }, counts) = (own.tails(values), weights[place].load(s).gt(0.0));
                Tails { below: counts.select(below, 0.0), above: counts.select(above, 0.0) }
            })
        };
        let is_known = |row: usize| {
            let mut parts = self.parts.iter().filter(|(cluster, _)| self.weight(*cluster, row) > 0.0);
            parts.all(|(_, part)| part.rows().is_known(part.rows().columns[column].emission, row))
        };
        let found = invert(tails, Vector::splat(s, level), support).row();
        Row(std::array::from_fn(|lane| if is_known(rows[lane]) { found[lane] } else { f64::NAN }))
    }
}

impl Prediction for MixedPrediction {
    fn state_probabilities(&self) -> &[f64] {
        &self.state_probabilities
    }

    fn mean(&self) -> Result<Vec<f64>> {
        let (mut means, columns) = (self.weighed(|part| part.own().mean())?, &self.parts[0].1.rows().columns);
        for (column, _) in columns.iter().enumerate().filter(|(_, one)| one.support == Support::Angle) {
            let own = means[column..].iter_mut().step_by(columns.len()).enumerate();
            own.filter(|(_, mean)| !mean.is_nan())
                .for_each(|(row, mean)| *mean = self.direction(column, row));
        }
        Ok(means)
    }

    fn quantiles(&self, levels: &[f64]) -> Result<Vec<f64>> {
        let looks_back =
            |part: &Part| matches!(part, Part::Forecast(_)) && part.rows().model().most_lags() > 0;
        require!(
            self.len() == 1 || !self.parts.iter().any(|(_, part)| looks_back(part)),
            "a mixture of models with lags has quantiles only one step ahead; forecast with one cluster's model"
        );
        let first = self.parts[0].1.rows();
        let (mut out, width, last) = (first.room_for_quantiles(levels)?, first.columns.len(), self.len() - 1);
        for (out, &level) in out.chunks_mut(self.len() * width).zip(levels) {
            runtime::for_each(out.chunks_mut(TASK_ROWS * width), |task, out| {
                runtime::poll()?;
                for (first, out) in (task * TASK_ROWS..).step_by(LANES).zip(out.chunks_mut(LANES * width)) {
                    let rows = std::array::from_fn(|lane| last.min(first + lane));
                    for column in 0..width {
                        let found = vectorized!(s => self.quantile(s, column, level, rows));
                        out[column..].iter_mut().step_by(width).zip(found.0).for_each(|(out, x)| *out = x);
                    }
                }
                Ok(())
            })?;
        }
        Ok(out)
    }

    fn probabilities(&self, column: usize) -> Result<Vec<f64>> {
        self.weighed(|part| part.own().probabilities(column))
    }

    fn log_density(&self) -> &[f64] {
        &self.log_density
    }
}
