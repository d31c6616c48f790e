//! State probabilities for rows as they arrive.

use std::ops::Range;
use std::sync::Arc;

use super::live_filter::{LiveFilter, Position};
use super::smoother::Smoother;
use super::stay_filter::StayFilter;
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::{Block, Data, Error, Model, Result};

/// Roughly how many numbers are kept of the rows that are filtered in one go.
const BLOCK: usize = 1 << 18;

/// Follows one sequence, exactly and in constant memory. A clone is cheap, and goes on by itself.
///
/// ```
/// use rapidhmm::{Data, Emission, Model, emission::Categorical};
///
/// let coins = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[0.5, 0.5, 0.0, 1.0])?;
/// let mut stream = Model::from_emissions(vec![coins])?.stream(0)?;
/// assert_eq!(stream.update(&Data::column(&[0_u8])?)?, [1.0, 0.0]);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream {
    pub(super) filter: Arc<LiveFilter>,
    pub(super) position: Position,
    /// Nothing if the lag is zero, or if the chain has durations.
    smoother: Option<Smoother>,
    /// The last rows, as far as any emission looks back.
    pub(super) past: Vec<f64>,
}

impl Model {
    /// A stream that answers for each row once `lag` more have arrived. With a lag of 0 its answers are those
    /// of [`filter`](Self::filter); a longer lag trades delay for certainty.
    pub fn stream(&self, lag: usize) -> Result<Stream> {
        let filter = Arc::new(LiveFilter::new(self)?);
        let most = MAX_VALUES / filter.chain().plain.profile().terms.max(self.states());
        require!(lag <= most, "the lag of a stream on this model is at most {most}, not {lag}");
        let (chain, start) = (self.transitions.semi_markov()?, self.start_weights()?);
        let stays = chain.map(|chain| Box::new(StayFilter::new(chain, &start, lag)));
        let smoother =
            (lag > 0 && stays.is_none()).then(|| Smoother::new(filter.clone(), lag)).transpose()?;
        Ok(Stream { filter, position: Position::new(stays), smoother, past: Vec::new() })
    }
}

impl Stream {
    /// Takes in more rows, and returns the state probabilities of each row that now has `lag` after it, as
    /// rows × states. If any row is refused, the stream stays as it was before the call.
    pub fn update(&mut self, rows: &Data) -> Result<Vec<f64>> {
        require!(rows.sequences().count() == 1, "a stream follows one sequence; use one stream for each");
        let (model, run) = (self.model(), rows.sequences().last());
        model.check_width(rows)?;
        let lags = model.most_lags();
        let block =
            (BLOCK / (2 * model.states() + self.filter.varying_weights() + rows.width())).max(64).max(lags);
        // A block changes nothing until all of it is accepted, so only a later one can leave something to undo.
        let (mut out, before) =
            (Vec::with_capacity(run.len() * model.states()), (run.len() > block).then(|| self.clone()));
        let outcome = run.clone().step_by(block).try_for_each(|first| {
            let part = first..run.end.min(first + block);
            if first > run.start || self.past.is_empty() {
                return self.follow(rows, part, &mut out);
            }
            let joined = self.after_past(rows, part.clone())?;
            let past = joined.rows() - part.len();
            self.follow(&joined, past..joined.rows(), &mut out).map_err(|error| match error {
                Error::Impossible { sequence, row } => {
                    Error::Impossible { sequence, row: first + row - past }
                }
                other => other,
            })
        });
        if let Err(error) = outcome {
            before.into_iter().for_each(|before| *self = before);
            if !matches!(error, Error::Interrupted) {
                // This names a bad value by the caller's own row.
                self.model().check_rows(rows, !self.position.has_begun())?;
            }
            return Err(error);
        }
        self.past.extend((run.end - lags.min(run.len())..run.end).flat_map(|row| rows.row(row)));
        self.past.drain(..self.past.len().saturating_sub(lags * rows.width()));
        Ok(out)
    }

    /// Takes in one block of rows.
    fn follow(&mut self, data: &Data, rows: Range<usize>, out: &mut Vec<f64>) -> Result<()> {
        let mut position = self.position.clone();
        if let Some(stays) = &mut position.stays {
            self.filter.run_stays(stays, data, rows, out)?;
        } else if let Some(smoother) = &mut self.smoother {
            self.filter.run(&mut position, data, rows.clone(), &mut smoother.expect(rows.len()))?;
            smoother.answer(rows.len(), out)?;
        } else {
            self.filter.run(&mut position, data, rows, &mut |step| {
                out.extend(step.filtered.iter().map(|share| share.max(0.0)))
            })?;
        }
        self.position = position;
        Ok(())
    }

    /// A copy of some rows, behind the earlier ones that their lags reach back to.
    fn after_past(&self, data: &Data, rows: Range<usize>) -> Result<Data<'static>> {
        let mut values = self.past.clone();
        rows.clone().for_each(|row| values.extend(data.row(row)));
        let joined = Data::new([Block::matrix(values, data.width())?])?;
        let Some(labels) = data.labels() else { return Ok(joined) };
        let unknown = std::iter::repeat_n(f64::NAN, joined.rows() - rows.len());
        joined
            .with_labels(Block::column(unknown.chain(rows.map(|row| labels.get(row, 0))).collect::<Vec<_>>()))
    }

    /// Answers for the rows that are still waiting, given all rows so far. Later rows continue the sequence.
    pub fn flush(&mut self) -> Vec<f64> {
        match &mut self.position.stays {
            Some(stays) => stays.flush(),
            None => self.smoother.as_mut().map_or(Vec::new(), Smoother::flush),
        }
    }

    /// The log-likelihood of all rows so far.
    pub fn log_likelihood(&self) -> f64 {
        self.position.log_likelihood()
    }

    /// The model that the stream follows.
    pub fn model(&self) -> &Model {
        self.filter.model()
    }
}
