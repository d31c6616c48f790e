//! State probabilities for the rows of many sequences, as they arrive.

use super::Stream;
use super::live_filter::Position;
use super::stay_filter::StayFilter;
use crate::error::require;
use crate::simd::Row;
use crate::{Data, Model, Result};

/// Follows many sequences as a [`Stream`] with no lag would, and keeps only a few numbers of each: one for
/// each state, the rows that an emission looks back on, and the open stays of a chain with durations.
///
/// ```
/// use rapidhmm::{Data, Emission, Model, emission::Categorical};
///
/// let coins = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[0.5, 0.5, 0.0, 1.0])?;
/// let mut streams = Model::from_emissions(vec![coins])?.streams()?;
/// assert_eq!(streams.update(0, &Data::column(&[0_u8])?)?, [1.0, 0.0]);
/// assert!(streams.update(1, &Data::column(&[1_u8])?)?[1] > 0.5);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone)]
pub struct Streams {
    /// Lent to one sequence at a time.
    stream: Stream,
    /// For each sequence, its filtered distribution and then its past rows, in `stride` numbers.
    slots: Vec<f64>,
    stride: usize,
    /// How much of each slot is in use; none before the first row.
    used: Vec<usize>,
    /// If the chain has durations: the open stays of each sequence, and then those of one that has not begun.
    stays: Vec<StayFilter>,
}

impl Model {
    /// Streams for any number of sequences.
    pub fn streams(&self) -> Result<Streams> {
        let lags = self.most_lags();
        let stride = self.states() + lags * self.columns().len();
        let stream = self.stream(0)?;
        let stays = Vec::from_iter(stream.position.stays.as_deref().cloned());
        Ok(Streams { stream, slots: Vec::new(), stride, used: Vec::new(), stays })
    }
}

impl Streams {
    /// Takes in more rows of one sequence, and returns their state probabilities as rows × states. Sequences are
    /// numbered from 0 in the order in which they begin. If any row is refused, nothing changes.
    pub fn update(&mut self, sequence: usize, rows: &Data) -> Result<Vec<f64>> {
        let Self { stream, slots, stride, used, stays } = self;
        let (states, count) = (stream.model().states(), used.len());
        require!(sequence <= count, "sequence {sequence} cannot begin before sequence {count}");
        let slot = slots.get(sequence * *stride..).zip(used.get(sequence)).map(|(slot, &used)| &slot[..used]);
        stream.position = Position::new(stays.get(sequence).cloned().map(Box::new));
        stream.past.clear();
        if let Some((filtered, past)) = slot.and_then(|slot| slot.split_at_checked(states)) {
            stream.position.filtered.clone_from(&stream.filter.chain().start);
            Row::flatten_mut(&mut stream.position.filtered)[..states].copy_from_slice(filtered);
            stream.past.extend(past);
        }
        let answers = stream.update(rows)?;

        if let Some(own) = stream.position.stays.take() {
            if sequence == count {
                stays.insert(sequence, *own);
            } else {
                stays[sequence] = *own;
            }
        }
        used.resize(count.max(sequence + 1), 0);
        slots.resize(used.len() * *stride, 0.0);
        let kept = Row::flatten(&stream.position.filtered).iter().chain(std::iter::repeat(&0.0));
        let kept = kept.take(states).chain(&stream.past);
        used[sequence] = kept.clone().count();
        slots[sequence * *stride..].iter_mut().zip(kept).for_each(|(slot, &value)| *slot = value);
        Ok(answers)
    }
}
