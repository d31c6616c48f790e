//! The recursions on log-likelihoods of the user's own. Large arrays are read in place.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use rapidhmm::inference::{EmissionOf, Recursions, Scale, Stack, Structure, WeightedMoves};

use crate::array::{Array, Floats, Numbers, filled};
use crate::data::read_lengths;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::runtime::{detached, threads};

type Any<'py> = Bound<'py, PyAny>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// The arguments of a call, whose shapes `rapidhmm.inference` has checked.
#[derive(FromPyObject)]
pub struct Inputs<'py> {
    startprob: Any<'py>,
    transitions: Given<'py>,
    log_likelihoods: Any<'py>,
    lengths: Option<Any<'py>>,
    endprob: Option<PyReadonlyArray1<'py, f64>>,
    emission_of: Option<Columns<'py>>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    normalized: bool,
    log: bool,
    n_jobs: Option<isize>,
}

/// The transitions, told apart by their attributes.
#[derive(FromPyObject)]
enum Given<'py> {
    /// One matrix, or the factors of a Kronecker product, each with its number of states.
    Factors {
        factors: Vec<(Any<'py>, usize)>,
    },
    Stack {
        matrices: Any<'py>,
        index: Option<PyReadonlyArray1<'py, i64>>,
    },
    StayOrJump {
        jump: PyReadonlyArray1<'py, f64>,
        target: PyReadonlyArray1<'py, f64>,
    },
}

#[derive(FromPyObject)]
enum Columns<'py> {
    Bytes(PyReadonlyArray1<'py, u8>),
    Words(PyReadonlyArray1<'py, u32>),
}

/// The transitions as slices, which can be used without the GIL.
enum Borrowed<'a> {
    Factors(Vec<(&'a rapidhmm::Moves, &'a [f64])>),
    Stack(&'a [f64], Option<&'a [i64]>),
    StayOrJump(&'a [f64], &'a [f64]),
}

fn slice<'a, T: numpy::Element>(array: &'a PyReadonlyArray1<T>) -> PyResult<&'a [T]> {
    Ok(array.as_slice()?)
}

impl<'py> Inputs<'py> {
    /// The numbers of rows and of states.
    fn shape(&self) -> PyResult<[usize; 2]> {
        Ok([self.log_likelihoods.len()?, self.startprob.len()?])
    }

    /// Checks the values and does the `work`, without the GIL.
    fn run<T: Send>(&self, work: impl FnOnce(&Recursions) -> rapidhmm::Result<T> + Send) -> Result<T> {
        let (py, start) = (self.startprob.py(), Floats::new(&self.startprob, "startprob")?);
        let (start, table, mut blocks) =
            (start.values(), Numbers::new(&self.log_likelihoods, "log_likelihoods")?, Vec::new());
        table.add_blocks(py, &mut blocks)?;
        let mut data = rapidhmm::Data::new(blocks)?;
        if let Some(lengths) = &self.lengths {
            data = data.with_sequences(read_lengths(lengths)?)?;
        }
        let (factors, stack);
        let transitions = match &self.transitions {
            Given::Factors { factors: given } => {
                let read = |(matrix, states): &(Any<'py>, usize)| Matrix::new(matrix, *states, "transmat");
                factors = given.iter().map(read).collect::<Result<Vec<_>>>()?;
                Borrowed::Factors(factors.iter().map(|factor| (&factor.moves, factor.values())).collect())
            }
            Given::Stack { matrices, index } => {
                stack = Floats::new(matrices, "transmat")?;
                Borrowed::Stack(stack.values(), index.as_ref().map(slice).transpose()?)
            }
            Given::StayOrJump { jump, target } => Borrowed::StayOrJump(slice(jump)?, slice(target)?),
        };
        let emission_of = match &self.emission_of {
            Some(Columns::Bytes(columns)) => {
                Some(EmissionOf::from_bytes(slice(columns)?, start.len(), data.width())?)
            }
            Some(Columns::Words(columns)) => {
                Some(EmissionOf::new(slice(columns)?, start.len(), data.width())?)
            }
            None => None,
        };
        let (end, weights) =
            (self.endprob.as_ref().map(slice).transpose()?, self.weights.as_ref().map(slice).transpose()?);
        let scale = match (self.log, self.normalized) {
            (true, _) => Scale::Log,
            (false, true) => Scale::Probability,
            (false, false) => Scale::Weight,
        };

        Ok(detached(py, threads(self.n_jobs)?, || {
            let (mut stack, states) = (None, start.len());
            let mut recursions =
                Recursions::new(start, scale, transitions.check(states, scale, &data, &mut stack)?, &data)?;
            recursions = end.into_iter().try_fold(recursions, Recursions::with_end)?;
            recursions = emission_of.into_iter().try_fold(recursions, Recursions::with_emission_of)?;
            work(&weights.into_iter().try_fold(recursions, Recursions::with_weights)?)
        })?)
    }
}

impl<'a> Borrowed<'a> {
    /// The structure, if its values suit the scale. A stack is kept in `stack`.
    fn check(
        self,
        states: usize,
        scale: Scale,
        data: &rapidhmm::Data,
        stack: &'a mut Option<Stack<'a>>,
    ) -> rapidhmm::Result<Structure<'a>> {
        Ok(match self {
            Self::Factors(factors) if factors.len() == 1 => {
                Structure::Constant(WeightedMoves::new("transmat", factors[0].0, factors[0].1, scale)?)
            }
            Self::Factors(factors) => {
                let check = |(index, (moves, weights))| {
                    WeightedMoves::new(&format!("factor {index} of transmat"), moves, weights, scale)
                };
                Structure::Kronecker(
                    factors.into_iter().enumerate().map(check).collect::<rapidhmm::Result<_>>()?,
                )
            }
            Self::Stack(matrices, None) => {
                Structure::Stack(stack.insert(Stack::by_row(matrices, states, scale, data.sequences())?))
            }
            Self::Stack(matrices, Some(index)) => Structure::Stack(stack.insert(Stack::by_index(
                matrices,
                states,
                scale,
                data.sequences(),
                index,
            )?)),
            Self::StayOrJump(jump, target) => Structure::StayOrJump { jump, target },
        })
    }
}

/// The log-likelihood of all sequences.
#[pyfunction]
pub fn own_log_likelihood(inputs: Inputs) -> Result<f64> {
    inputs.run(|recursions| recursions.log_likelihood())
}

/// The log-likelihood of each sequence.
#[pyfunction]
pub fn own_log_likelihoods<'py>(py: Python<'py>, inputs: Inputs) -> Result<Vector<'py>> {
    Ok(PyArray1::from_vec(py, inputs.run(|recursions| recursions.log_likelihoods())?))
}

/// The probability of each state given the rows so far.
#[pyfunction]
pub fn own_filter<'py>(py: Python<'py>, inputs: Inputs) -> Result<Array<'py>> {
    Ok(filled(py, &inputs.shape()?, |out| inputs.run(|recursions| recursions.filter_into(out)))?.1)
}

/// The log joint probability of the data and the likeliest path, and that path.
#[pyfunction]
pub fn own_viterbi<'py>(py: Python<'py>, inputs: Inputs) -> Result<(f64, Array<'py, i64>)> {
    filled(py, &inputs.shape()?[..1], |path| inputs.run(|recursions| recursions.viterbi_into(path)))
}

/// The log-likelihood, the posteriors, so many counts of moves unless that is zero, the counts of first and of last
/// states, and each sequence's log-likelihood.
#[pyfunction]
pub fn own_forward_backward<'py>(
    py: Python<'py>,
    inputs: Inputs,
    count_len: usize,
) -> Result<(f64, Array<'py>, Array<'py>, [Vector<'py>; 3])> {
    let ((found, posteriors), counts) = filled(py, &[count_len], |counts| {
        let counts = (count_len > 0).then_some(counts);
        filled(py, &inputs.shape()?, |out| inputs.run(|recursions| recursions.forward_backward(out, counts)))
    })?;
    let vectors = [found.start_counts, found.end_counts, found.log_likelihoods];
    Ok((found.log_likelihood, posteriors, counts, vectors.map(|vector| PyArray1::from_vec(py, vector))))
}
