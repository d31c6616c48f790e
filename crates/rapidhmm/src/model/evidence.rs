//! A model and its data as the engine sees them: a source of likelihoods.

use crate::data::{Reader, Spans};
use crate::inference::{Evidence, FLOOR, Smoothed, Tile};
use crate::simd::{Row, Scratch};
use crate::{Data, Density, Frames, Model, Result, Support, vectorized};

/// Each emission's density with the columns that it reads. Their likelihoods multiply, and a known label is
/// one more factor, of zero or one.
pub(crate) struct Observed<'a> {
    model: &'a Model,
    data: &'a Data<'a>,
    emissions: Vec<(&'a dyn Density, Reader<'a>)>,
    transitions: Reader<'a>,
    labels: Option<Reader<'a>>,
}

impl<'a> Observed<'a> {
    /// `densities` are the model's [own](Model::densities).
    pub fn new(model: &'a Model, densities: &'a [Box<dyn Density + 'a>], data: &'a Data<'a>) -> Result<Self> {
        model.check_width(data)?;
        let read = |columns, support| data.columns(columns).map(move |block| (block, support));
        let emissions = densities.iter().enumerate().map(|(index, density)| {
            let blocks = model.input_columns(index).flat_map(|part| {
                read(part.columns, part.support)
                    .map(move |(block, support)| (block.lagged(part.lag), support))
            });
            (&**density, Reader::new(blocks))
        });
        Ok(Self {
            model,
            data,
            emissions: emissions.collect(),
            transitions: Reader::new(read(model.transition_columns(), model.transitions.support())),
            labels: data
                .labels()
                .map(|labels| Reader::new([(labels.select(0..1), Support::Label(model.states()))])),
        })
    }

    /// One emission's density.
    pub fn density(&self, emission: usize) -> &dyn Density {
        self.emissions[emission].0
    }

    /// One emission's inputs in a tile.
    pub fn inputs(&self, emission: usize, tile: &Tile) -> Frames {
        self.emissions[emission].1.read(&tile.spans, tile.steps)
    }

    /// Fails if any value read so far was outside its support.
    pub fn check(&self) -> Result<()> {
        self.check_rows(true)
    }

    /// As [`check`](Self::check), for data that either `begin` their sequences or continue them.
    pub fn check_rows(&self, begin: bool) -> Result<()> {
        let mut readers =
            self.emissions.iter().map(|(_, reader)| reader).chain([&self.transitions]).chain(&self.labels);
        if readers.any(Reader::has_refused) { self.model.check_rows(self.data, begin) } else { Ok(()) }
    }

    /// The lengths of the sums that [`accumulate`](Self::accumulate) adds to.
    pub fn sum_lens(&self) -> impl Iterator<Item = usize> {
        let covariates = self.model.transitions.statistics_len();
        [covariates].into_iter().chain(self.emissions.iter().map(|(density, _)| density.statistics_len()))
    }

    /// Adds a tile to the sums of the transitions' covariates, and to those of each emission.
    pub fn accumulate(&self, smoothed: &Smoothed, sums: &mut [Vec<f64>]) {
        let (spans, steps) = (&smoothed.tile.spans, smoothed.tile.steps);
        if !sums[0].is_empty() {
            let (transitions, columns) = (&self.model.transitions, self.transitions.read(spans, steps));
            transitions.kind().accumulate(transitions.parameters(), &columns, smoothed.moves, &mut sums[0]);
        }
        for ((density, reader), sums) in self.emissions.iter().zip(&mut sums[1..]) {
            if !sums.is_empty() {
                density.accumulate(&reader.read(spans, steps), smoothed.states, sums);
            }
        }
    }
}

impl Evidence for Observed<'_> {
    fn log_likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]) {
        let (density, reader) = &self.emissions[0];
        density.log_density(&reader.read(spans, steps), out);
        for (density, reader) in &self.emissions[1..] {
            let mut terms = Scratch::new(out.len());
            density.log_density(&reader.read(spans, steps), &mut terms);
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

    fn likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]) -> bool {
        match (&self.emissions[..], &self.labels) {
            ([(density, reader)], None) if density.has_probability() => {
                density.probability(&reader.read(spans, steps), FLOOR, out);
                true
            }
            _ => false,
        }
    }

    fn log_weights(&self, spans: &Spans, steps: usize, out: &mut [Row]) {
        self.model.log_weights(&self.transitions.read(spans, steps), out);
    }

    fn cost(&self) -> usize {
        // A table is looked up, whereas every number of any other family takes part in every frame.
        let costs = self.model.emissions.iter().map(|emission| match emission.family().support() {
            Support::Symbol(_) => self.model.states(),
            _ => emission.parameters().list().iter().map(|parameter| parameter.values().len()).sum(),
        });
        costs.sum::<usize>() + 8 * self.data.width()
    }
}
