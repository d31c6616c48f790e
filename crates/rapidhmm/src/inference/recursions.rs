//! The recursions on log-likelihoods that were worked out elsewhere, such as a neural network's outputs.

use super::{
    Choice, EmissionOf, Evidence, Filter, Output, Problem, Scale, Score, Smooth, Stack, Structure, Traceback,
    best_paths, sum_paths, sum_paths_each,
};
use crate::data::{Reader, Spans};
use crate::error::require;
use crate::limits::MAX_STATES;
use crate::simd::Row;
use crate::{Data, Error, Result, StateIndex, Support};

/// A chain, and data that hold a log-likelihood for each state at each row. Nothing large is copied.
///
/// ```
/// use rapidhmm::Data;
/// use rapidhmm::inference::{Recursions, Scale, Structure};
///
/// let likelihoods = [0.9_f64, 0.2, 0.1, 0.8].map(f64::ln);
/// let (data, even) = (Data::matrix(&likelihoods, 2)?, [0.5, 0.5]);
/// let transitions = Structure::StayOrJump { jump: &[0.2], target: &even };
/// let recursions = Recursions::new(&even, Scale::Probability, transitions, &data)?.with_end(&[0.0, 1.0])?;
///
/// let likelihood: f64 = 0.5 * (0.9 * 0.1 + 0.2 * 0.9) * 0.8;
/// assert!((recursions.log_likelihood()? - likelihood.ln()).abs() < 1e-15);
/// let mut path = [0_u8; 2];
/// recursions.viterbi_into(&mut path)?;
/// assert_eq!(path, [1, 1]);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub struct Recursions<'a> {
    start: &'a [f64],
    end: Option<&'a [f64]>,
    scale: Scale,
    transitions: Structure<'a>,
    data: &'a Data<'a>,
    emission_of: Option<EmissionOf<'a>>,
    weights: Option<&'a [f64]>,
}

/// What a forward and a backward pass find, besides the posteriors. The counts are the gradients of the
/// log-likelihood in the logarithms of the weights.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Posterior {
    /// The log-likelihood, summed over the sequences by their weights.
    pub log_likelihood: f64,
    /// The log-likelihood of each sequence.
    pub log_likelihoods: Vec<f64>,
    /// The expected number of sequences that begin in each state.
    pub start_counts: Vec<f64>,
    /// The expected number of sequences that end in each state.
    pub end_counts: Vec<f64>,
}

impl<'a> Recursions<'a> {
    /// `scale` is that of the `start`. The data's sequences, and their weights if they have any, are used.
    pub fn new(
        start: &'a [f64],
        scale: Scale,
        transitions: Structure<'a>,
        data: &'a Data<'a>,
    ) -> Result<Self> {
        let (states, rows) = (transitions.states(), data.rows());
        require!((1..=MAX_STATES).contains(&states), "a chain has 1 to {MAX_STATES} states, not {states}");
        check_vector("startprob", start, states, scale)?;
        require!(
            data.labels().is_none(),
            "the recursions take no labels: give -inf to the states that they rule out"
        );
        match &transitions {
            Structure::Computed(_) => return Err(Error::Input("computed transitions need a model".into())),
            Structure::Stack(stack) => {
                require!(stack.suits(data.sequences()), "the stack of matrices was made for other sequences");
            }
            Structure::StayOrJump { jump, target } => {
                check_vector("target", target, states, Scale::Probability)?;
                let len = jump.len();
                require!(
                    len == 1 || len == rows,
                    "jump must be one number or one for each of {rows} rows, not {len}"
                );
                if let Some(row) = jump.iter().position(|jump| !(0.0..=1.0).contains(jump)) {
                    let place = if len > 1 { format!(" at row {row}") } else { String::new() };
                    return Err(Error::parameter(
                        "jump",
                        format!("must be between 0 and 1, but holds {}{place}", jump[row]),
                    ));
                }
            }
            Structure::Kronecker(factors) => {
                require!(
                    (1..=Structure::MOST_FACTORS).contains(&factors.len()),
                    "a Kronecker product has 1 to {} factors, not {}",
                    Structure::MOST_FACTORS,
                    factors.len()
                );
            }
            Structure::Constant(_) => {}
        }
        Ok(Self { start, end: None, scale, transitions, data, emission_of: None, weights: data.weights() })
    }

    /// Weighs each sequence's last state. The weights need not sum to one, and are logarithms if the start is.
    /// [`filter_into`](Self::filter_into) does not know that a sequence ends, and ignores them.
    pub fn with_end(self, end: &'a [f64]) -> Result<Self> {
        let scale = if self.scale == Scale::Log { Scale::Log } else { Scale::Weight };
        check_vector("endprob", end, self.states(), scale)?;
        Ok(Self { end: Some(end), ..self })
    }

    /// Lets the states share the data's columns.
    pub fn with_emission_of(self, emission_of: EmissionOf<'a>) -> Result<Self> {
        emission_of.check(self.data.rows(), self.states(), self.data.width())?;
        Ok(Self { emission_of: Some(emission_of), ..self })
    }

    /// Multiplies each sequence's part of the log-likelihood and of the counts by any finite number, as the
    /// gradient of a loss does. A sequence whose weight is zero may be impossible.
    pub fn with_weights(self, weights: &'a [f64]) -> Result<Self> {
        let (count, given) = (self.data.sequences().count(), weights.len());
        require!(given == count, "weights must have an entry for each of {count} sequences, but has {given}");
        if let Some(sequence) = weights.iter().position(|weight| !weight.is_finite()) {
            return Err(Error::parameter(
                "weights",
                format!("must be finite, but entry {sequence} is {}", weights[sequence]),
            ));
        }
        Ok(Self { weights: Some(weights), ..self })
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.start.len()
    }

    /// The transitions.
    pub fn transitions(&self) -> &Structure<'a> {
        &self.transitions
    }

    /// The log-likelihood, summed over the sequences by their weights; -∞ if one that counts is impossible.
    pub fn log_likelihood(&self) -> Result<f64> {
        Ok(self.solve(|problem| sum_paths(problem, &Score))?.score)
    }

    /// The log-likelihood of each sequence.
    pub fn log_likelihoods(&self) -> Result<Vec<f64>> {
        Ok(self.solve(|problem| sum_paths_each(problem, &Score))?.1)
    }

    /// Writes p(state at t | data up to t), rows × states.
    pub fn filter_into(&self, filtered: &mut [f64]) -> Result<()> {
        let out = Output::table(self.data, self.states(), filtered)?;
        // SAFETY: no two threads have the same row at once.
        let job = Filter(&|tile, table| unsafe { out.scatter(tile, table) });
        self.solve(|problem| sum_paths(problem, &job))?.total().map(drop)
    }

    /// Writes the most probable path, and returns ln p(path, data).
    pub fn viterbi_into<T: StateIndex>(&self, path: &mut [T]) -> Result<f64> {
        let out = Output::paths(self.data, self.states(), 1, path)?;
        // SAFETY: no two threads have the same row at once.
        let write = |_, row, states: &[u64]| unsafe { out.write_states(row, states) };
        self.solve(|problem| {
            best_paths(problem, &Traceback { paths: 1, choice: Choice::Best, write: &write })
        })?
        .total()
    }

    /// Writes p(state at t | the whole sequence), rows × states, and the [expected counts](Structure::count_len) of
    /// the moves if they are wanted. An impossible sequence whose weight is zero gets zeros.
    pub fn forward_backward(
        &self,
        posteriors: &mut [f64],
        mut counts: Option<&mut [f64]>,
    ) -> Result<Posterior> {
        let (states, len, sequences) = (self.states(), self.transitions.count_len(), self.data.sequences());
        let given = counts.as_ref().map_or(len, |counts| counts.len());
        require!(given == len, "the counts must hold {len} values, not {given}");
        // A matrix that one row has to itself needs no sum, and the sums of a whole stack would be large.
        let by_matrix = match &self.transitions {
            Structure::Stack(stack @ Stack { is_shared: false, .. }) => counts.take().map(|counts| {
                let is_cleared =
                    |sequence: usize| self.weights.is_some_and(|weights| weights[sequence] == 0.0);
                stack.clear_unwritten(sequences, is_cleared, counts);
                Output::new(counts)
            }),
            _ => None,
        };
        let sum_lens = [states, states, if by_matrix.is_some() { 0 } else { len }];
        let out = Output::table(self.data, states, &mut *posteriors)?;
        let job = Smooth {
            states,
            posteriors: Some(&out),
            sum_lens: if counts.is_some() || by_matrix.is_some() { &sum_lens } else { &[] },
            by_matrix: by_matrix.as_ref(),
            ..Smooth::default()
        };
        let (outcome, log_likelihoods) = self.solve(|problem| sum_paths_each(problem, &job))?;
        let log_likelihood = outcome.total_of_counted()?;
        counts.into_iter().for_each(|counts| counts.copy_from_slice(&outcome.sums[2]));

        let (mut start_counts, mut end_counts) = (vec![0.0; states], vec![0.0; states]);
        for (sequence, rows) in sequences.iter().enumerate() {
            if log_likelihoods[sequence] == f64::NEG_INFINITY {
                posteriors[rows.start * states..rows.end * states].fill(0.0);
            }
            let weight = self.weights.map_or(1.0, |weights| weights[sequence]);
            for (row, counts) in [(rows.start, &mut start_counts), (rows.end - 1, &mut end_counts)] {
                counts
                    .iter_mut()
                    .zip(&posteriors[row * states..])
                    .for_each(|(count, gamma)| *count += weight * gamma);
            }
        }
        Ok(Posterior { log_likelihood, log_likelihoods, start_counts, end_counts })
    }

    /// Sets up the engine's problem for `solve`, and fails if the data turned out to be bad.
    fn solve<T>(&self, solve: impl FnOnce(Problem) -> Result<T>) -> Result<T> {
        let (data, states, width) = (self.data, self.states(), self.data.width());
        require!(
            self.emission_of.is_some() || width == states,
            "log_likelihoods must have a column for each of {states} states, but has {width}; if states share \
             columns, give emission_of"
        );
        let evidence = Given {
            reader: Reader::new(data.columns(0..width).map(|block| (block, Support::LogLikelihood))),
            width,
        };
        let outcome = solve(Problem {
            stays: None,
            start: self.start,
            end: self.end,
            scale: self.scale,
            transitions: &self.transitions,
            evidence: &evidence,
            emission_of: self.emission_of.as_ref(),
            sequences: data.sequences(),
            sequence_weights: self.weights,
            may_pack: !data.sequences().have_gaps(),
        })?;
        for row in data.sequences().iter().take_while(|_| evidence.reader.has_refused()).flatten() {
            if let Some((column, value)) =
                data.row(row).enumerate().find(|&(_, value)| !Support::LogLikelihood.admits(value))
            {
                let (name, expected) =
                    (format!("log_likelihoods[{column}]"), Support::LogLikelihood.to_string());
                return Err(Error::Observation { row, column, name, value, expected });
            }
        }
        Ok(outcome)
    }
}

/// Fails unless there is a value on this scale for each state.
fn check_vector(name: &str, values: &[f64], states: usize, scale: Scale) -> Result<()> {
    let len = values.len();
    require!(
        len == states,
        "{name} must have an entry for each of the transitions' {states} states, but has {len}"
    );
    let checked =
        scale.check(values, [values].into_iter(), |state| format!(" for state {state}"), |_| "it".into());
    checked.map(drop).map_err(|problem| Error::parameter(name, problem))
}

/// Evidence that is read from the data as it stands.
struct Given<'a> {
    reader: Reader<'a>,
    width: usize,
}

impl Evidence for Given<'_> {
    fn log_likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]) {
        self.reader.read_into(spans, steps, out);
    }

    fn log_weights(&self, _: &Spans, _: usize, _: &mut [Row]) {
        unreachable!("computed transitions are refused")
    }

    fn cost(&self) -> usize {
        8 * self.width
    }
}
