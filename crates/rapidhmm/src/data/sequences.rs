//! Which rows make up each sequence.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::require;
use crate::{Error, Result};

/// Ascending runs of rows: at least one, and none empty.
///
/// ```
/// let sequences = rapidhmm::Sequences::from_lengths([3, 1, 2])?;
/// assert_eq!((sequences.count(), sequences.frames(), sequences.rows(2)), (3, 6, 4..6));
/// assert_eq!(sequences.containing(3), 1);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequences<'a> {
    /// The starts and then the ends. There may be nearly as many sequences as rows, so where each begins
    /// as the one before it ends, the two lists overlap in all but one number.
    bounds: Cow<'a, [usize]>,
    count: usize,
    frames: usize,
}

impl Sequences<'_> {
    /// Sequences of these lengths, one after another from row 0.
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>) -> Result<Self> {
        let lengths = lengths.into_iter();
        let (mut bounds, mut frames) = (Vec::with_capacity(lengths.size_hint().0 + 1), 0_usize);
        bounds.push(0);
        bounds.extend(lengths.map(move |length| {
            frames = frames.wrapping_add(length);
            frames
        }));
        let count = bounds.len() - 1;
        require!(count > 0, "the lengths sum to 0: at least one sequence is needed");
        if !bounds.is_sorted_by(|start, end| start < end) {
            require!(bounds.is_sorted(), "the lengths sum to more rows than any data can have");
            return Err(Error::Input("lengths must be positive, but one is 0".into()));
        }
        Ok(Self { frames: bounds[count], bounds: bounds.into(), count })
    }

    /// These runs, which may leave rows out.
    pub fn from_runs(runs: &[Range<usize>]) -> Result<Self> {
        require!(
            !runs.is_empty()
                && !runs.iter().any(Range::is_empty)
                && runs.is_sorted_by(|a, b| a.end <= b.start),
            "sequences need ascending, non-empty runs of rows"
        );
        let have_gaps = runs.windows(2).any(|pair| pair[0].end < pair[1].start);
        let starts = runs[..if have_gaps { runs.len() } else { 1 }].iter().map(|run| run.start);
        let bounds = starts.chain(runs.iter().map(|run| run.end)).collect();
        Ok(Self { bounds, count: runs.len(), frames: runs.iter().map(Range::len).sum() })
    }

    /// The same sequences, copying nothing.
    pub fn view(&self) -> Sequences<'_> {
        Sequences { bounds: Cow::Borrowed(&self.bounds), ..*self }
    }

    /// The number of sequences.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of rows in all sequences.
    pub fn frames(&self) -> usize {
        self.frames
    }

    /// The number of rows in some of the sequences.
    pub(crate) fn frames_in(&self, chosen: Range<usize>) -> usize {
        if self.have_gaps() {
            chosen.map(|sequence| self.rows(sequence).len()).sum()
        } else {
            self.bounds[chosen.end] - self.bounds[chosen.start]
        }
    }

    /// The rows of one sequence.
    #[inline]
    pub fn rows(&self, sequence: usize) -> Range<usize> {
        self.starts()[sequence]..self.ends()[sequence]
    }

    /// The rows of the last sequence.
    pub fn last(&self) -> Range<usize> {
        self.rows(self.count - 1)
    }

    /// The rows of each sequence.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator + Clone {
        self.starts().iter().zip(self.ends()).map(|(&start, &end)| start..end)
    }

    /// The sequence that holds a row, or else the next one.
    pub fn containing(&self, row: usize) -> usize {
        self.ends().partition_point(|&end| end <= row)
    }

    /// The first row of each sequence.
    #[inline]
    pub fn starts(&self) -> &[usize] {
        &self.bounds[..self.count]
    }

    #[inline]
    fn ends(&self) -> &[usize] {
        &self.bounds[self.bounds.len() - self.count..]
    }

    /// Whether some rows between the sequences are left out.
    pub(crate) fn have_gaps(&self) -> bool {
        self.bounds.len() > self.count + 1
    }
}
