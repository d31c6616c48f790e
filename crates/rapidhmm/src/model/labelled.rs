//! The likelihood and the E-step when every row's state is known. No recursion is needed then, only counting.

use super::Observed;
use crate::inference::Tile;
use crate::simd::{Row, Scratch};
use crate::transition::weighted_logs;
use crate::{Block, Data, Model, Result, Statistics, memory, runtime};

/// The fewest rows that repay a task. One with many sums takes this many rows for each sum, to repay merging them.
const LEAST_TASK_ROWS: usize = 1 << 16;
const ROWS_A_SUM: usize = 4;

impl Data<'_> {
    /// Whether every row of every sequence has a label.
    pub(crate) fn is_fully_labelled(&self) -> bool {
        let runs = self.sequences();
        match self.labels() {
            Some(labels) if runs.have_gaps() => runs.iter().all(|rows| labels.is_complete(rows)),
            Some(labels) => labels.is_complete(runs.rows(0).start..runs.last().end),
            None => false,
        }
    }
}

impl Model {
    /// The statistics of fully labelled data, with those of the emissions only if they are `wanted`.
    ///
    /// There are none if a row has no label, if the transitions are not a list of constant weights, if the start
    /// has covariates, or if the data are invalid or impossible. The recursions then give the answer, or say what is wrong.
    pub(super) fn count(&self, data: &Data, wanted: bool) -> Result<Option<Statistics>> {
        let is_listed = self.transitions.structure().is_none() && self.transitions.durations().is_none();
        let Some(labels) = data.labels().filter(|_| is_listed && self.start.logit().is_none()) else {
            return Ok(None);
        };
        let Some(weights) = self.constant_weights().filter(|_| data.is_fully_labelled()) else {
            return Ok(None);
        };
        let densities = self.densities()?;
        let (observed, states) = (Observed::new(self, &densities, data)?, self.states());
        let lens: Vec<_> =
            densities.iter().map(|density| if wanted { density.statistics_len() } else { 0 }).collect();
        let rows = data.sequences().rows(0).start..data.sequences().last().end;
        let task_len = LEAST_TASK_ROWS.max(ROWS_A_SUM * (weights.len() + lens.iter().sum::<usize>()));
        let task = |index: usize| {
            let zeros = |len: usize| memory::zeros(len, format_args!("{len} sums"));
            let mut counts = Statistics {
                start: zeros(states)?,
                end: zeros(states)?,
                moves: zeros(weights.len())?,
                emissions: lens.iter().map(|&len| zeros(len)).collect::<Result<_>>()?,
                ..Statistics::default()
            };
            let first = rows.start + index * task_len;
            self.for_each_tile(data, first..rows.end.min(first + task_len), |tile| {
                self.count_tile(data, labels, &observed, tile, &mut counts);
            })?;
            Ok(counts)
        };
        let mut total: Option<Statistics> = None;
        runtime::in_order(rows.len().div_ceil(task_len), task, |part| match &mut total {
            Some(total) => total.merge(&part),
            None => total = Some(part),
        })?;
        observed.check()?;

        let mut total = total.unwrap_or_default();
        total.log_likelihood += weighted_logs(&total.start, &self.start_probabilities()?)
            + weighted_logs(&total.moves, &weights)
            + self.end_weights().map_or(0.0, |end| weighted_logs(&total.end, end));
        Ok(total.log_likelihood.is_finite().then_some(total))
    }

    /// Adds one tile to the counts, and its emissions' log-densities to the log-likelihood. A label that is no state,
    /// or a move that does not exist, makes the log-likelihood NaN.
    fn count_tile(
        &self,
        data: &Data,
        labels: &Block,
        observed: &Observed,
        tile: &Tile,
        counts: &mut Statistics,
    ) {
        let (states, moves, sequences) = (self.states(), self.transitions.moves(), data.sequences());
        let rows = tile.spans.rows[0]..tile.spans.rows[0] + tile.columns.len();
        // The path begins a row early if the tile continues a sequence.
        let mut sequence = sequences.containing(rows.start);
        let first = rows.start.saturating_sub(1).max(sequences.rows(sequence).start);
        let Some(path) = labels.indices(first..rows.end, states) else {
            return counts.log_likelihood = f64::NAN;
        };

        let mut row_weights = Vec::with_capacity(rows.len());
        while rows.start + row_weights.len() < rows.end {
            let (whole, weight) =
                (sequences.rows(sequence), data.weights().map_or(1.0, |weights| weights[sequence]));
            let part = &path[whole.start.max(first) - first..whole.end.min(rows.end) - first];
            if whole.start >= rows.start {
                counts.start[part[0]] += weight;
            }
            for pair in part.windows(2) {
                let Some(number) = moves.number(pair[0], pair[1]) else {
                    return counts.log_likelihood = f64::NAN;
                };
                counts.moves[number] += weight;
            }
            if whole.end <= rows.end {
                counts.end[part[part.len() - 1]] += weight;
            }
            row_weights.resize(whole.end.min(rows.end) - rows.start, weight);
            sequence += 1;
        }

        let (mut known, mut weights) = (Scratch::filled(tile.steps, 0.0), Scratch::filled(tile.steps, 0.0));
        let lanes = path[rows.start - first..].chunks(tile.steps).zip(row_weights.chunks(tile.steps));
        for (lane, (path, row_weights)) in lanes.enumerate() {
            for (step, (&state, &weight)) in path.iter().zip(row_weights).enumerate() {
                (known[step][lane], weights[step][lane]) = (f64::from(state as u32), weight);
            }
        }

        let mut logs = Scratch::new(tile.steps);
        for (emission, sums) in counts.emissions.iter_mut().enumerate() {
            let (density, frames) = (observed.density(emission), observed.inputs(emission, tile));
            density.log_density_in(&frames, &known, states, &mut logs);
            let terms =
                Row::flatten(&logs).iter().zip(Row::flatten(&weights)).filter(|(_, weight)| **weight > 0.0);
            counts.log_likelihood += terms.map(|(log, weight)| log * weight).sum::<f64>();
            if !sums.is_empty() {
                density.accumulate_in(&frames, &known, &weights, states, sums);
            }
        }
    }
}
