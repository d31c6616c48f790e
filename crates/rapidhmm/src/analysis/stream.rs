//! State probabilities for rows as they arrive.

use std::sync::Arc;

use super::live_filter::{LiveFilter, Position};
use super::smoother::Smoother;
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::{Data, Error, Model, Result};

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
    filter: Arc<LiveFilter>,
    position: Position,
    smoother: Smoother,
}

impl Model {
    /// A stream that answers for each row once `lag` more have arrived. With a lag of 0 its answers are those
    /// of [`filter`](Self::filter); a longer lag trades delay for certainty.
    pub fn stream(&self, lag: usize) -> Result<Stream> {
        let moves = self.transitions.moves();
        let most = MAX_VALUES / moves.count();
        require!(lag <= most, "the lag of a stream on this model is at most {most}, not {lag}");
        let filter = Arc::new(LiveFilter::new(self)?);
        Ok(Stream { position: filter.beginning(), smoother: Smoother::new(moves, lag), filter })
    }
}

impl Stream {
    /// Takes in more rows, and returns the state probabilities of each row that now has `lag` after it, as
    /// rows × states. If any row is refused, the stream stays as it was before the call.
    pub fn update(&mut self, rows: &Data) -> Result<Vec<f64>> {
        let model = self.filter.prepared.model();
        if rows.sequences().count() > 1 {
            return Err(Error::Input("a stream follows one sequence; use one stream for each".into()));
        }
        let run = rows.sequences().last();
        model.check_data(rows)?;
        // A single row is refused before the smoother sees it.
        let mut spare = (run.len() > 1).then(|| self.smoother.clone());
        let (mut position, smoother) = (self.position.clone(), spare.as_mut().unwrap_or(&mut self.smoother));
        let (mut out, tile) =
            (Vec::with_capacity(run.len() * model.states()), self.filter.tile_rows(&position));
        for first in run.clone().step_by(tile) {
            let runs = [(first..run.end.min(first + tile), false)];
            let outcome =
                self.filter.run(&mut position, rows, &runs, |step| smoother.push(&step, &mut out))?;
            outcome.map_err(|sequence| Error::Impossible { sequence })?;
        }
        self.position = position;
        if let Some(smoother) = spare {
            self.smoother = smoother;
        }
        Ok(out)
    }

    /// Answers for the rows that are still waiting, given all rows so far. Later rows continue the sequence.
    pub fn flush(&mut self) -> Vec<f64> {
        self.smoother.flush(&self.position.filtered.probabilities)
    }

    /// The log-likelihood of all rows so far.
    pub fn log_likelihood(&self) -> f64 {
        self.position.log_likelihood
    }

    /// The model that the stream follows.
    pub fn model(&self) -> &Model {
        self.filter.prepared.model()
    }
}
