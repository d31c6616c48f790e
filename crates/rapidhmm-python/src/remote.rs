//! Data that lie on other machines: both ends of the exchange of models and statistics.

use std::ops::Range;

use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use rapidhmm::fit::Dataset;
use rapidhmm::{AnyModel, Block, Error, Mixture, ModelFile, Sequences, Statistics};

use crate::array::Floats;
use crate::data::{Data, read_lengths};
use crate::error::{Result, external};
use crate::model::Model;

/// Runs `work` on a [`Data`], or else on an object like `rapidhmm._distributed.RemoteData`.
pub fn with_dataset<T>(
    data: &Bound<'_, PyAny>,
    work: impl FnOnce(&dyn Dataset) -> rapidhmm::Result<T>,
) -> Result<T> {
    if let Ok(local) = data.cast::<Data>() {
        let (py, local) = (data.py(), local.get());
        return work(&local.view(py)?).map_err(|error| local.explain(py, error));
    }
    let sequences = read_lengths(&data.getattr("lengths")?)?;
    let width = data.getattr("width")?.extract()?;
    let weights = data.getattr("weights")?.extract()?;
    Ok(work(&Remote { object: data.clone().unbind(), sequences, weights, width })?)
}

struct Remote {
    object: Py<PyAny>,
    sequences: Sequences<'static>,
    weights: Option<Vec<f64>>,
    width: usize,
}

/// What a worker answers: the log-likelihood followed by the arrays of sums, or an impossible sequence
/// and how far into it the last path dies.
#[derive(FromPyObject)]
enum Sums<'py> {
    Impossible(usize, usize),
    Arrays(Vec<Bound<'py, PyAny>>),
}

impl Dataset for Remote {
    fn sequences(&self) -> &Sequences<'_> {
        &self.sequences
    }

    fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    fn sample_size(&self, model: &rapidhmm::Model) -> rapidhmm::Result<f64> {
        self.ask("sample_size", AnyModel::Single(model.clone()))
    }

    fn excerpt(&self, runs: Vec<Range<usize>>) -> rapidhmm::Result<rapidhmm::Data<'_>> {
        let starts: Vec<i64> = runs.iter().map(|run| run.start as i64).collect();
        let lengths: Vec<usize> = runs.iter().map(Range::len).collect();
        let of_runs =
            |all: &[f64]| Vec::from_iter(runs.iter().map(|run| all[self.sequences.containing(run.start)]));
        let weights = self.weights().map(of_runs);
        Python::attach(|py| {
            let runs =
                (PyArray1::from_vec(py, starts), PyArray1::from_iter(py, lengths.iter().map(|&n| n as i64)));
            let table =
                Floats::new(&self.object.bind(py).call_method1("excerpt", runs).map_err(external)?, "rows")?;
            let rows = || table.values().chunks(table.shape().last().copied().unwrap_or(1).max(self.width));
            let values: Vec<f64> = rows().flat_map(|row| row.iter().take(self.width)).copied().collect();
            let labels: Vec<f64> = rows().filter_map(|row| row.get(self.width)).copied().collect();
            let data = rapidhmm::Data::new([Block::matrix(values, self.width)?])?.with_lengths(&lengths)?;
            let data = weights.into_iter().try_fold(data, rapidhmm::Data::with_weights)?;
            if labels.is_empty() { Ok(data) } else { data.with_labels(Block::column(labels)) }
        })
    }

    fn labelled_rows(&self, wanted: &[bool], most: usize) -> rapidhmm::Result<Vec<usize>> {
        let states: Vec<_> = (0..wanted.len()).filter(|&state| wanted[state]).collect();
        Python::attach(|py| self.object.call_method1(py, "labelled_rows", (states, most))?.extract(py))
            .map_err(external)
    }

    fn is_blank(&self, column: usize) -> bool {
        // If the workers cannot answer this, the fit's next question fails and tells the user why.
        Python::attach(|py| self.object.call_method1(py, "is_blank", (column,))?.is_truthy(py))
            .unwrap_or(false)
    }

    fn expect(&self, model: &rapidhmm::Model) -> rapidhmm::Result<Statistics> {
        Ok(statistics(&mut self.sums(AnyModel::Single(model.clone()))?.into_iter(), model.emissions.len()))
    }

    fn log_likelihood(&self, model: &rapidhmm::Model) -> rapidhmm::Result<f64> {
        self.ask("score", AnyModel::Single(model.clone()))
    }

    fn expect_mixture(&self, mixture: &Mixture) -> rapidhmm::Result<Vec<Statistics>> {
        let mut arrays = self.sums(AnyModel::Mixture(mixture.clone()))?.into_iter();
        let counts = [1].into_iter().chain(mixture.models().iter().map(|model| model.emissions.len()));
        Ok(counts.map(|emissions| statistics(&mut arrays, emissions)).collect())
    }

    fn mixture_log_likelihood(&self, mixture: &Mixture) -> rapidhmm::Result<f64> {
        self.ask("score", AnyModel::Mixture(mixture.clone()))
    }
}

/// The statistics in the next arrays, for a model with so many emissions.
fn statistics(arrays: &mut impl Iterator<Item = Vec<f64>>, emissions: usize) -> Statistics {
    let [score, start, end, moves, covariates, start_covariates] =
        std::array::from_fn(|_| arrays.next().unwrap_or_default());
    let (log_likelihood, emissions) = (score.iter().sum(), arrays.take(emissions).collect());
    Statistics { log_likelihood, start, end, moves, covariates, start_covariates, emissions }
}

fn arrays(statistics: Statistics) -> impl Iterator<Item = Vec<f64>> {
    let Statistics { log_likelihood, start, end, moves, covariates, start_covariates, emissions } =
        statistics;
    [vec![log_likelihood], start, end, moves, covariates, start_covariates].into_iter().chain(emissions)
}

impl Remote {
    /// The arrays of the workers' E-step.
    fn sums(&self, model: AnyModel) -> rapidhmm::Result<Vec<Vec<f64>>> {
        let packed = packed(model)?;
        Python::attach(|py| {
            let answer =
                self.object.bind(py).call_method1("expect", (packed,)).and_then(|sums| sums.extract());
            match answer.map_err(external)? {
                Sums::Arrays(arrays) => arrays
                    .iter()
                    .map(|array| Ok(Floats::new(array, "statistics")?.values().to_vec()))
                    .collect(),
                Sums::Impossible(sequence, position) => {
                    Err(Error::Impossible { sequence, row: self.sequences().rows(sequence).start + position })
                }
            }
        })
    }

    /// The number that a method gives for a model.
    fn ask(&self, method: &str, model: AnyModel) -> rapidhmm::Result<f64> {
        let packed = packed(model)?;
        Python::attach(|py| self.object.call_method1(py, method, (packed,))?.extract(py)).map_err(external)
    }
}

/// The model file's text, with what else decides the statistics.
fn packed(model: AnyModel) -> rapidhmm::Result<String> {
    // A fit steps back from parameters that give no density, and has to hear of them in the library's terms.
    model
        .models()
        .iter()
        .flat_map(|own| &own.emissions)
        .try_for_each(|emission| emission.density().map(drop))?;
    let centres = model.mixture().map_or_else(|| vec![model.layout().centre()], Mixture::centres);
    let mut file = ModelFile::new(model);
    file.notes.insert("centres".into(), centres.into());
    file.to_json()
}

/// The model as text for a worker.
#[pyfunction]
pub fn pack(model: &Model) -> Result<String> {
    Ok(packed(model.any())?)
}

/// The model that was packed, to be run on one thread.
#[pyfunction]
pub fn unpack(text: &str) -> Result<Model> {
    let ModelFile { mut model, notes, .. } = ModelFile::any_from_json(text)?;
    let lists = notes.get("centres").and_then(|centres| centres.as_array()).into_iter().flatten();
    let centres =
        Vec::from_iter(lists.filter_map(|list| list.as_array()?.iter().map(|x| x.as_f64()).collect()));
    match &mut model {
        AnyModel::Single(model) => centres.iter().for_each(|centre: &Vec<f64>| model.set_centre(centre)),
        AnyModel::Mixture(mixture) => mixture.set_centres(&centres),
    }
    Ok(Model::of(model, Some(1)))
}

/// A worker's E-step, as [`Sums`]. Those of a mixture have the arrays of one member after another.
#[pyfunction]
pub fn expect_packed(py: Python<'_>, text: &str, data: &Data) -> Result<Py<PyAny>> {
    let model = unpack(text)?;
    let expect = |data: &rapidhmm::Data| match &model.mixture {
        Some(mixture) => mixture.expect(data),
        None => Ok(vec![model.inner.expect(data)?]),
    };
    let outcome = model.call(py, data, |data| match expect(data) {
        Err(Error::Impossible { sequence, row }) => {
            Ok(Err((sequence, row - data.sequences().rows(sequence).start)))
        }
        outcome => outcome.map(Ok),
    })?;
    Ok(match outcome {
        Err(place) => place.into_py_any(py)?,
        Ok(each) => {
            let arrays = each.into_iter().flat_map(arrays).map(|sums| PyArray1::from_vec(py, sums));
            arrays.collect::<Vec<_>>().into_py_any(py)?
        }
    })
}
