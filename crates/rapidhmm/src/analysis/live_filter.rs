//! The forward recursion for a caller that cannot go back.
//!
//! The tuned engine runs scaled, and redoes a stretch once it finds that a state had underflowed. Here each
//! row is seen once, so the state is kept in logarithms as well.

use std::ops::Range;

use super::belief::{Belief, Chances, Step, largest};
use super::inputs::Inputs;
use super::prepared::Prepared;
use crate::simd::{LANES, Row, Scratch};
use crate::transition::Rule;
use crate::{Data, Frames, Model, Result, runtime};

/// How many numbers a tile of rows may take in any one table.
const TILE: usize = 4096;

/// A model made ready for filtering.
pub(super) struct LiveFilter {
    pub prepared: Prepared,
    start: Belief,
    /// The logarithms of constant transition probabilities.
    log_moves: Vec<f64>,
}

/// Where a filter has got to.
#[derive(Clone)]
pub(super) struct Position {
    pub filtered: Belief,
    pub log_likelihood: f64,
    /// Whether a row has been seen.
    begun: bool,
    inputs: Vec<Inputs>,
}

/// Consecutive rows, laid out for the families.
pub(super) struct Tile {
    /// Each emission's inputs, row after row.
    pub inputs: Vec<Vec<f64>>,
    /// The columns that the transitions read, row after row.
    drivers: Vec<f64>,
}

impl LiveFilter {
    pub fn new(model: &Model) -> Result<Self> {
        let prepared = Prepared::of(model)?;
        let start = Belief::new(model.start_probabilities()?.into_owned());
        let log_moves = model.transitions.constant().unwrap_or_default().iter().map(|p| p.ln()).collect();
        Ok(Self { prepared, start, log_moves })
    }

    /// The position before a sequence's first row.
    pub fn beginning(&self) -> Position {
        let inputs = Inputs::of(self.prepared.model());
        Position { filtered: self.start.clone(), log_likelihood: 0.0, begun: false, inputs }
    }

    /// The most rows to [`run`](Self::run) at once, so that their tables stay in the cache.
    pub fn tile_rows(&self, position: &Position) -> usize {
        let model = self.prepared.model();
        let varying = model.transitions.moves().count() - self.log_moves.len();
        let inputs = position.inputs.iter().map(|inputs| inputs.values.len()).sum();
        (TILE / model.states().max(varying).max(inputs)).max(1).next_multiple_of(LANES)
    }

    /// Filters runs of checked rows, each marked with whether it begins a sequence, and shows `visit` every
    /// step. If a row is impossible, this stops and gives the index of its run.
    pub fn run(
        &self,
        position: &mut Position,
        data: &Data,
        runs: &[(Range<usize>, bool)],
        mut visit: impl FnMut(Step),
    ) -> Result<std::result::Result<Tile, usize>> {
        runtime::poll()?;
        let (model, tile) = (self.prepared.model(), self.read(position, data, runs));
        let (states, moves, rows) =
            (model.states(), model.transitions.moves(), runs.iter().map(|run| run.0.len()).sum());
        let (mut evidence, peaks) = self.evidence(&tile, rows);
        let varying = varying_chances(model, &tile.drivers, rows);
        let (mut predicted, mut before) = (self.start.clone(), self.start.clone());

        let steps = runs.iter().enumerate().flat_map(|(run, (rows, begins))| {
            rows.clone().map(move |row| (run, row, *begins && row == rows.start))
        });
        for (index, ((run, row, begins), evidence)) in
            steps.zip(evidence.chunks_exact_mut(states)).enumerate()
        {
            if let Some(label) =
                data.labels().map(|labels| labels.get(row, 0)).filter(|label| !label.is_nan())
            {
                (0..states).filter(|&j| j != label as usize).for_each(|j| evidence[j] = f64::NEG_INFINITY);
            }
            let chances = match model.transitions.constant() {
                Some(probabilities) => Chances { probabilities, logs: &self.log_moves },
                None => {
                    let part = index * moves.count()..(index + 1) * moves.count();
                    Chances { probabilities: &varying.probabilities[part.clone()], logs: &varying.logs[part] }
                }
            };
            std::mem::swap(&mut before, &mut position.filtered);
            let arrival = (position.begun && !begins).then_some((&before, chances));
            let predicted = match arrival {
                Some(_) => {
                    predicted.predict(&before, moves, chances);
                    &predicted
                }
                None => &self.start,
            };
            let Some(log_scale) = position.filtered.update(predicted, evidence) else { return Ok(Err(run)) };
            position.log_likelihood += peaks[index] + log_scale;
            position.begun = true;
            visit(Step { predicted, filtered: &position.filtered, arrival });
        }
        Ok(Ok(tile))
    }

    fn read(&self, position: &mut Position, data: &Data, runs: &[(Range<usize>, bool)]) -> Tile {
        let (drivers, mut whole) = (self.prepared.model().transition_columns(), vec![0.0; data.width()]);
        let mut tile = Tile { inputs: vec![Vec::new(); position.inputs.len()], drivers: Vec::new() };
        for (rows, begins) in runs {
            if *begins {
                position.inputs.iter_mut().for_each(|inputs| inputs.values.fill(f64::NAN));
            }
            for row in rows.clone() {
                data.row(row).enumerate().for_each(|(column, value)| whole[column] = value);
                for (inputs, table) in position.inputs.iter_mut().zip(&mut tile.inputs) {
                    inputs.advance(&whole);
                    table.extend(inputs.values.iter().copied());
                }
                tile.drivers.extend_from_slice(&whole[drivers.clone()]);
            }
        }
        tile
    }

    /// ln bₜ(j) less a number for each row, and those numbers. Each emission's largest term is taken out by
    /// itself, so that an outlier in one column leaves the other columns their say.
    fn evidence(&self, tile: &Tile, rows: usize) -> (Vec<f64>, Vec<f64>) {
        let states = self.prepared.model().states();
        let (mut evidence, mut peaks) = (vec![0.0; rows * states], vec![0.0; rows]);
        let mut logs = Scratch::new(rows.div_ceil(LANES) * states);
        for (density, table) in self.prepared.densities().iter().zip(&tile.inputs) {
            density.log_density(&Frames::from_table(table, table.len() / rows), &mut logs);
            for (row, (evidence, taken)) in evidence.chunks_exact_mut(states).zip(&mut peaks).enumerate() {
                let peak = largest(lane(&logs, states, row));
                evidence.iter_mut().zip(lane(&logs, states, row)).for_each(|(sum, log)| *sum += log - peak);
                *taken += peak;
            }
        }
        (evidence, peaks)
    }
}

/// One row of a table in lane order.
fn lane(table: &[Row], width: usize, row: usize) -> impl Iterator<Item = f64> {
    table[row / LANES * width..][..width].iter().map(move |lanes| lanes[row % LANES])
}

/// The probability of each move into each row; nothing for constant transitions.
fn varying_chances(model: &Model, drivers: &[f64], rows: usize) -> Belief {
    let (moves, Rule::Logit(logit)) = (model.transitions.moves(), model.transitions.rule()) else {
        return Belief::new(drivers.to_vec());
    };
    let mut table = Scratch::new(rows.div_ceil(LANES) * moves.count());
    logit.log_probabilities(moves, &Frames::from_table(drivers, drivers.len() / rows), &mut table);
    let logs: Vec<f64> = (0..rows).flat_map(|row| lane(&table, moves.count(), row)).collect();
    Belief { probabilities: logs.iter().map(|log| log.exp()).collect(), logs }
}
