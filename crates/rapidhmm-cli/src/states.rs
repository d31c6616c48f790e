//! The hidden states of a whole data set: the likeliest path, and the probabilities.

use std::ops::Range;

use anyhow::Result;
use rapidhmm::{AnyModel, Sequences};
use rapidhmm_table::store::Store;

use crate::dataset::Dataset;
use crate::output::Rows;
use crate::terminal::Progress;

/// Each state's label, or else its number; and in a mixture, its cluster.
pub struct StateNames(pub Vec<String>, Option<Vec<usize>>);

impl StateNames {
    pub fn new(model: &AnyModel, labels: &[String]) -> Self {
        let clusters = model
            .mixture()
            .map(|mixture| (0..model.states()).map(|state| mixture.cluster_of(state)).collect());
        let own = model
            .models()
            .iter()
            .enumerate()
            .flat_map(|(cluster, own)| (0..own.states()).map(move |state| (cluster, state)));
        let name = |(number, (cluster, state)): (usize, (usize, usize))| match (
            labels.get(state),
            model.mixture(),
        ) {
            (Some(label), Some(_)) => format!("{cluster}:{label}"),
            (Some(label), None) => label.clone(),
            (None, _) => number.to_string(),
        };
        Self(own.enumerate().map(name).collect(), clusters)
    }

    /// The headings of the cells that [`write`](Self::write) adds.
    pub fn columns(&self) -> impl Iterator<Item = String> {
        self.1.iter().map(|_| "cluster".into()).chain(["state".into()])
    }

    pub fn write(&self, rows: &mut Rows, state: usize) {
        self.1.iter().for_each(|clusters| rows.integer(clusters[state]));
        rows.text(&self.0[state]);
    }

    pub fn probability_columns(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|name| format!("p_{name}"))
    }
}

/// The Viterbi path, in as few bytes a row as the model allows.
pub enum StatePath {
    Narrow(Store<u8>),
    Wide(Store<u32>),
}

/// A stretch of one sequence in one state.
pub struct Segment {
    pub sequence: usize,
    /// The row on which the sequence begins.
    pub origin: usize,
    pub rows: Range<usize>,
    pub state: usize,
}

impl StatePath {
    pub fn decode(model: &AnyModel, dataset: &Dataset) -> Result<Self> {
        let (_progress, rows) = (Progress::new("decoding", None), dataset.rows());
        let mut path = if model.states() < 256 {
            Self::Narrow(Store::zeroed(rows)?)
        } else {
            Self::Wide(Store::zeroed(rows)?)
        };
        dataset.call(|data| match &mut path {
            Self::Narrow(states) => model.viterbi_into(data, &mut states[..]),
            Self::Wide(states) => model.viterbi_into(data, &mut states[..]),
        })?;
        Ok(path)
    }

    pub fn get(&self, row: usize) -> usize {
        match self {
            Self::Narrow(states) => states[row].into(),
            Self::Wide(states) => states[row] as usize,
        }
    }

    pub fn segments(&self, sequences: &Sequences) -> impl Iterator<Item = Segment> {
        sequences.iter().enumerate().flat_map(move |(sequence, Range { start: origin, end })| {
            let mut next = origin;
            std::iter::from_fn(move || {
                let start = Some(next).filter(|&start| start < end)?;
                next += match self {
                    Self::Narrow(states) => run_length(&states[start..end]),
                    Self::Wide(states) => run_length(&states[start..end]),
                };
                Some(Segment { sequence, origin, rows: start..next, state: self.get(start) })
            })
        })
    }
}

/// The place of the first of the largest probabilities.
pub fn likeliest(probabilities: &[f64]) -> Option<usize> {
    probabilities.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1)).map(|(place, _)| place)
}

fn run_length<T: PartialEq>(states: &[T]) -> usize {
    states.iter().take_while(|&state| *state == states[0]).count()
}

/// p(state | all the data), with one row of the table after another.
pub fn posteriors(model: &AnyModel, dataset: &Dataset) -> Result<(Store<f64>, f64)> {
    let _progress = Progress::new("smoothing", None);
    let mut table = Store::zeroed(dataset.rows() * model.states())?;
    let log_likelihood = dataset.call(|data| model.posteriors_into(data, &mut table))?;
    Ok((table, log_likelihood))
}
