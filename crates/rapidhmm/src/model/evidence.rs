//! A model and its data as the engine sees them: a source of likelihoods.

use std::sync::atomic::{AtomicBool, Ordering};

use super::StartRegression;
use crate::data::{Reader, Spans};
use crate::inference::{Evidence, FLOOR, Smoothed, Tile};
use crate::simd::{Row, Scratch};
use crate::{Data, Density, Frames, Model, Parameter, Result, Support, vectorized};

/// Each emission's density with the columns that it reads. Their likelihoods multiply, and a known label is
/// one more factor, of zero or one. So is the probability of the first state, if it depends on covariates.
pub(crate) struct Observed<'a> {
    model: &'a Model,
    data: &'a Data<'a>,
    emissions: Vec<(&'a dyn Density, Reader<'a>)>,
    transitions: Reader<'a>,
    start: Option<(&'a StartRegression, Reader<'a>)>,
    labels: Option<Reader<'a>>,
    /// Whether some row may be wrong in a way that no single value shows.
    has_doubts: AtomicBool,
}

impl<'a> Observed<'a> {
    /// `densities` are the model's [own](Model::densities).
    pub fn new(model: &'a Model, densities: &'a [Box<dyn Density + 'a>], data: &'a Data<'a>) -> Result<Self> {
        model.check_width(data)?;
        model.check_entries_can_be_seen(data)?;
        let read = |columns, support| data.columns(columns).map(move |block| (block, support));
        let emissions = densities.iter().enumerate().map(|(index, density)| {
            let blocks = model.input_columns(index).flat_map(|part| {
                read(part.columns, part.support)
                    .map(move |(block, support)| (block.lagged(part.lag), support))
            });
            (&**density, Reader::new(blocks))
        });
        let moves = model.transition_columns();
        let last = moves.end - usize::from(model.transitions.is_continuous());
        Ok(Self {
            model,
            data,
            emissions: emissions.collect(),
            transitions: Reader::new(
                read(moves.start..last, model.transitions.support(0))
                    .chain(read(last..moves.end, Support::Elapsed)),
            ),
            start: model
                .start
                .logit()
                .map(|start| (start, Reader::new(read(model.start_columns(), Support::Real)))),
            has_doubts: AtomicBool::new(false),
            labels: data
                .labels()
                .map(|labels| Reader::new([(labels.select(0..1), Support::Label(model.states()))])),
        })
    }

    /// The same evidence, in which the first state's probability is no factor.
    pub fn without_start(self) -> Self {
        Self { start: None, ..self }
    }

    /// One emission's density.
    pub fn density(&self, emission: usize) -> &dyn Density {
        self.emissions[emission].0
    }

    /// One emission's inputs in a tile.
    pub fn inputs(&self, emission: usize, tile: &Tile) -> Frames {
        self.read(emission, &tile.spans, tile.steps)
    }

    fn read(&self, emission: usize, spans: &Spans, steps: usize) -> Frames {
        let (density, reader) = &self.emissions[emission];
        let frames = reader.read(spans, steps);
        if !density.admits(&frames) {
            self.has_doubts.store(true, Ordering::Relaxed);
        }
        frames
    }

    /// If the start has covariates and some lanes begin a sequence: the regression, the covariates in the first step,
    /// and a row that is one in those lanes and zero in the others.
    fn first_rows(&self, spans: &Spans) -> Option<(&StartRegression, Frames, Row)> {
        let (start, reader) = self.start.as_ref().filter(|_| spans.positions.contains(&0))?;
        let (covariates, begins) =
            (reader.read(spans, 1), Row(spans.positions.map(|position| f64::from(position == 0))));
        let lacks =
            |row: &Row| row.iter().zip(&*begins).any(|(value, &begins)| value.is_nan() && begins > 0.0);
        if !start.is_loose && covariates.rows().iter().any(lacks) {
            self.has_doubts.store(true, Ordering::Relaxed);
        }
        Some((start, covariates, begins))
    }

    /// The log-likelihoods of the rows themselves and of their labels, without the factor of the start.
    pub fn log_densities(&self, spans: &Spans, steps: usize, out: &mut [Row]) {
        self.density(0).log_density(&self.read(0, spans, steps), out);
        for emission in 1..self.emissions.len() {
            let mut terms = Scratch::new(out.len());
            self.density(emission).log_density(&self.read(emission, spans, steps), &mut terms);
            vectorized!(s => for (sum, term) in out.iter_mut().zip(&*terms) {
                *sum = (sum.load(s) + term.load(s)).row();
            });
        }
        if let Some(labels) = &self.labels {
            let labels = labels.read(spans, steps);
            vectorized!(s => for (label, out) in labels.rows().iter().zip(out.chunks_exact_mut(self.model.states())) {
                for (state, log) in out.iter_mut().enumerate() {
                    let allowed = label.load(s).is_nan() | label.load(s).eq(state as f64);
                    *log = allowed.select(log.load(s), f64::NEG_INFINITY).row();
                }
            });
        }
    }

    /// The engine's predictions for a tile with the start's own probabilities at first rows, or their logarithms, if the
    /// start has covariates and the tile has such rows.
    pub fn predictions_with_start(&self, tile: &Tile, predicted: &[Row], in_logs: bool) -> Option<Scratch> {
        let ((start, covariates, begins), mut out) =
            (self.first_rows(&tile.spans)?, Scratch::new(predicted.len()));
        out.copy_from_slice(predicted);
        let logs = start.log_probabilities(&covariates);
        vectorized!(s => for (out, log) in out.iter_mut().zip(&*logs) {
            let own = if in_logs { log.load(s) } else { log.load(s).exp() };
            *out = begins.load(s).gt(0.0).select(own, out.load(s)).row();
        });
        Some(out)
    }

    /// Fails if any value read so far was outside its support.
    pub fn check(&self) -> Result<()> {
        self.check_rows(true)
    }

    /// As [`check`](Self::check), for data that either `begin` their sequences or continue them.
    pub fn check_rows(&self, begin: bool) -> Result<()> {
        let readers = self
            .emissions
            .iter()
            .map(|(_, reader)| reader)
            .chain(self.start.iter().map(|(_, reader)| reader));
        let has_refused = readers.chain([&self.transitions]).chain(&self.labels).any(Reader::has_refused);
        if has_refused || self.has_doubts.load(Ordering::Relaxed) {
            self.model.check_rows(self.data, begin)
        } else {
            Ok(())
        }
    }

    /// The lengths of the sums that [`accumulate`](Self::accumulate) adds to.
    pub fn sum_lens(&self) -> impl Iterator<Item = usize> {
        let covariates = self.model.transitions.statistics_len();
        let start = self.start.as_ref().map_or(0, |(start, _)| start.statistics_len());
        [covariates, start]
            .into_iter()
            .chain(self.emissions.iter().map(|(density, _)| density.statistics_len()))
    }

    /// Adds a tile to the sums of the transitions' covariates, of the start's, and of each emission.
    pub fn accumulate(&self, smoothed: &Smoothed, sums: &mut [Vec<f64>]) {
        let (spans, steps) = (&smoothed.tile.spans, smoothed.tile.steps);
        if !sums[0].is_empty() {
            let (transitions, columns) = (&self.model.transitions, self.transitions.read(spans, steps));
            transitions.kind().accumulate(transitions.parameters(), &columns, smoothed.moves, &mut sums[0]);
        }
        if let Some((start, covariates, begins)) = self.first_rows(spans) {
            let mut weights = Scratch::new(self.model.states());
            vectorized!(s => for (weight, posterior) in weights.iter_mut().zip(smoothed.states) {
                *weight = (posterior.load(s) * begins.load(s)).row();
            });
            start.accumulate(&covariates, &weights, &mut sums[1]);
        }
        for ((density, reader), sums) in self.emissions.iter().zip(&mut sums[2..]) {
            if !sums.is_empty() {
                density.accumulate(&reader.read(spans, steps), smoothed.states, sums);
            }
        }
    }
}

impl Evidence for Observed<'_> {
    fn log_likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]) {
        self.log_densities(spans, steps, out);
        if let Some((start, covariates, begins)) = self.first_rows(spans) {
            let logs = start.log_probabilities(&covariates);
            vectorized!(s => for (sum, log) in out.iter_mut().zip(&*logs) {
                *sum = begins.load(s).gt(0.0).select(sum.load(s) + log.load(s), sum.load(s)).row();
            });
        }
    }

    fn likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]) -> bool {
        match (&self.emissions[..], &self.labels, &self.start) {
            ([(density, _)], None, None) if density.has_probability() => {
                density.probability(&self.read(0, spans, steps), FLOOR, out);
                true
            }
            _ => false,
        }
    }

    fn log_weights(&self, spans: &Spans, steps: usize, out: &mut [Row]) {
        self.model.log_weights(&self.transitions.read(spans, steps), out);
        if !self.model.transitions.exact_states().is_empty() {
            let mut densities = Scratch::new(steps * self.model.states());
            self.log_densities(spans, steps, &mut densities);
            self.model.separate_entries(&densities, out);
        }
    }

    fn weights(&self, spans: &Spans, steps: usize, floor: f64, out: &mut [Row]) -> bool {
        let transitions = &self.model.transitions;
        // Stopping and exact entries adjust the logarithms.
        self.model.end.parameter().is_none()
            && !transitions.is_continuous()
            && transitions.kind().weights(
                transitions.parameters(),
                &self.transitions.read(spans, steps),
                floor,
                out,
            )
    }

    fn cost(&self) -> usize {
        // A table is looked up, whereas every number of any other family takes part in every frame.
        let costs = self.model.emissions.iter().map(|emission| match emission.family().support() {
            Support::Symbol(_) if emission.family().covariates().is_empty() => self.model.states(),
            _ => emission.parameters().list().iter().map(Parameter::values_in_a_row).sum(),
        });
        costs.sum::<usize>() + 8 * self.data.width()
    }
}
