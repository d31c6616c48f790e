//! Observations, borrowed in the caller's own layout and number type.

mod block;
mod frames;
mod sequences;
mod support;
mod views;

use std::borrow::Cow;
use std::ops::Range;

pub use block::{Block, Number};
pub use frames::Frames;
pub(crate) use frames::{Reader, Spans};
pub use sequences::Sequences;
pub use support::Support;

use crate::Result;
use crate::error::require;

/// The greatest weight of a sequence. Past 2⁵³, one more copy would make no difference.
const MOST_WEIGHT: f64 = 1e15;

/// A table of observations with one frame a row, split into sequences. NaN is a missing value.
///
/// Its columns are those of its [`Block`]s, side by side, in the order of
/// [`Model::columns`](crate::Model::columns).
///
/// ```
/// use rapidhmm::{Block, Data};
///
/// let (steps, turns) = ([0.4, 2.5, f64::NAN, 0.3], [1_u8, 0, 0, 1]);
/// let data = Data::new([Block::column(&steps[..]), Block::column(&turns[..])])?.with_lengths(&[3, 1])?;
/// assert_eq!((data.rows(), data.width(), data.sequences().count()), (4, 2, 2));
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Data<'a> {
    blocks: Vec<Block<'a>>,
    labels: Option<Block<'a>>,
    sequences: Sequences<'a>,
    weights: Option<Cow<'a, [f64]>>,
    rows: usize,
}

impl<'a> Data<'a> {
    /// One sequence, with the columns of these blocks.
    pub fn new(blocks: impl IntoIterator<Item = Block<'a>>) -> Result<Self> {
        let blocks: Vec<_> = blocks.into_iter().collect();
        let rows = blocks.first().map_or(0, Block::rows);
        require!(rows > 0, "the data are empty: at least one row and one column are needed");
        for block in &blocks {
            require!(block.rows() == rows, "the columns differ in length: {rows} and {} rows", block.rows());
        }
        Ok(Self { blocks, labels: None, weights: None, sequences: Sequences::from_lengths([rows])?, rows })
    }

    /// One sequence with a single column.
    pub fn column<T: Number>(values: &'a [T]) -> Result<Self> {
        Self::new([Block::column(values)])
    }

    /// One sequence, stored row after row with `width` values each.
    pub fn matrix<T: Number>(values: &'a [T], width: usize) -> Result<Self> {
        Self::new([Block::matrix(values, width)?])
    }

    /// Splits the rows into consecutive sequences of these lengths.
    pub fn with_lengths(self, lengths: &[usize]) -> Result<Self> {
        self.with_sequences(Sequences::from_lengths(lengths.iter().copied())?)
    }

    /// Splits the rows into these sequences, which must hold them all.
    pub fn with_sequences(self, sequences: Sequences<'a>) -> Result<Self> {
        let (total, rows) = (sequences.frames(), self.rows);
        require!(total == rows, "the lengths sum to {total}, but the data have {rows} rows");
        require!(sequences.last().end == rows, "the sequences run past the data's {rows} rows");
        require!(self.weights.is_none(), "the sequences must be set before their weights");
        Ok(Self { sequences, ..self })
    }

    /// Adds each row's known state, counted from 0; it is missing where unknown. Unless the block has a code
    /// for missing values, -1 is one.
    pub fn with_labels(self, labels: Block<'a>) -> Result<Self> {
        require!(
            labels.width() == 1 && labels.rows() == self.rows,
            "labels must hold one state for each of the {} rows, but have {} values",
            self.rows,
            labels.width() * labels.rows()
        );
        Ok(Self { labels: Some(labels.missing_by_default(-1.0)), ..self })
    }

    /// Gives each sequence a weight. One of weight 3 counts as three copies, and one of weight 0 is left out.
    pub fn with_weights(self, weights: impl Into<Cow<'a, [f64]>>) -> Result<Self> {
        let (weights, count) = (weights.into(), self.sequences.count());
        require!(
            weights.len() == count,
            "weights must hold one value for each of the {count} sequence(s), but have {}",
            weights.len()
        );
        for (sequence, weight) in weights.iter().enumerate() {
            require!(
                (0.0..=MOST_WEIGHT).contains(weight),
                "weights must be from 0 to {MOST_WEIGHT:e}, but that of sequence {sequence} is {weight:?}"
            );
        }
        Ok(Self { weights: Some(weights), ..self })
    }

    /// The weight of each sequence, if any were given.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// Each row of the sequences, with the weight of its own.
    pub fn weighted_rows(&self) -> impl Iterator<Item = (usize, f64)> {
        let own =
            |(sequence, rows): (usize, Range<usize>)| rows.zip(std::iter::repeat(self.weight(sequence)));
        self.sequences.iter().enumerate().flat_map(own)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of rows that belong to a sequence: all of them, except in an [excerpt](Self::excerpt).
    pub fn frames(&self) -> usize {
        self.sequences.frames()
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.blocks.iter().map(Block::width).sum()
    }

    /// The rows of each sequence.
    pub fn sequences(&self) -> &Sequences<'a> {
        &self.sequences
    }

    /// The known states, if any were given.
    pub fn labels(&self) -> Option<&Block<'a>> {
        self.labels.as_ref()
    }

    /// The values of one row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        self.blocks.iter().flat_map(move |block| (0..block.width()).map(move |column| block.get(row, column)))
    }

    /// The same table, copying nothing, in which only these ascending runs of rows count as sequences. Each
    /// has the weight of the sequence in which it begins.
    pub fn excerpt(&self, runs: Vec<Range<usize>>) -> Result<Data<'_>> {
        let sequences = Sequences::from_runs(&runs)?;
        require!(
            sequences.last().end <= self.rows,
            "an excerpt must lie within the data's {} rows",
            self.rows
        );
        let home = |run: &Range<usize>| self.sequences.containing(run.start).min(self.sequences.count() - 1);
        Ok(Data {
            weights: self.weights().map(|weights| runs.iter().map(|run| weights[home(run)]).collect()),
            blocks: self.columns(0..self.width()).collect(),
            labels: self.labels.as_ref().map(|labels| labels.select(0..1)),
            sequences,
            rows: self.rows,
        })
    }

    /// Views of a range of the columns.
    pub(crate) fn columns(&self, range: Range<usize>) -> impl Iterator<Item = Block<'_>> {
        let mut end = 0;
        self.blocks.iter().filter_map(move |block| {
            let first = end;
            end += block.width();
            let part = range.start.max(first)..range.end.min(end);
            (!part.is_empty()).then(|| block.select(part.start - first..part.end - first))
        })
    }
}
