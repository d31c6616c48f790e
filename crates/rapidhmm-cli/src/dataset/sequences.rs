//! Which rows belong to which sequence.

use anyhow::Result;

use super::symbols::Dictionary;
use crate::store::{Spool, Store};

/// The sequences, in the order of their first rows.
pub struct Sequences {
    /// Empty if the data are one sequence with no name.
    pub names: Vec<String>,
    pub lengths: Vec<usize>,
    /// The sequence of each row of the file, unless each sequence's rows are adjacent.
    owners: Option<Store<i32>>,
    /// Whether the file holds each sequence from its end to its start.
    pub are_reversed: bool,
}

impl Sequences {
    pub fn adjacent(names: Vec<String>, lengths: Vec<usize>) -> Self {
        Self { names, lengths, owners: None, are_reversed: false }
    }

    pub fn name(&self, sequence: usize) -> &str {
        self.names.get(sequence).map_or("", String::as_str)
    }

    /// Whether any row's position differs from its place in the file.
    pub fn are_moved(&self) -> bool {
        self.owners.is_some() || self.are_reversed
    }

    /// Where each row of the file goes when the sequences are laid end to end.
    pub fn positions(&self) -> impl Iterator<Item = usize> + Send {
        let starts = self.lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
        let first =
            |(start, length): (usize, &usize)| if self.are_reversed { start + length - 1 } else { start };
        let (mut next, owners): (Vec<_>, _) =
            (starts.zip(&self.lengths).map(first).collect(), self.owners.as_deref());
        let (step, mut sequence, mut end) = (if self.are_reversed { -1 } else { 1 }, 0, 0);
        (0..self.lengths.iter().sum()).map(move |row| {
            let next = match owners {
                Some(owners) => &mut next[owners[row] as usize],
                None => {
                    while row == end {
                        (sequence, end) = (sequence + 1, end + self.lengths[sequence]);
                    }
                    &mut next[sequence - 1]
                }
            };
            std::mem::replace(next, next.wrapping_add_signed(step))
        })
    }
}

/// Follows the group column.
pub struct Grouper {
    dictionary: Dictionary,
    lengths: Vec<usize>,
    /// Kept only once a sequence has come back after another.
    owners: Option<Spool<i32>>,
    heap_bytes: usize,
}

impl Grouper {
    pub fn new(heap_bytes: usize) -> Self {
        Self { dictionary: Dictionary::default(), lengths: Vec::new(), owners: None, heap_bytes }
    }

    /// Takes one batch's group names, none of them missing.
    pub fn append(&mut self, dictionary: &Dictionary, codes: &mut [i32]) -> Result<()> {
        self.dictionary.absorb(dictionary, codes);
        // Sequences are numbered as they appear, so the numbers of adjacent ones never fall.
        let goes_back = codes.first().is_some_and(|&first| first as usize + 1 < self.lengths.len());
        if self.owners.is_none() && (goes_back || !codes.is_sorted()) {
            self.owners = Some(self.owners_so_far()?);
        }
        self.lengths.resize(self.dictionary.len(), 0);
        codes.chunk_by(|a, b| a == b).for_each(|run| self.lengths[run[0] as usize] += run.len());
        self.owners.as_mut().map_or(Ok(()), |owners| owners.extend(codes))
    }

    fn owners_so_far(&self) -> Result<Spool<i32>> {
        let runs = (0..).zip(&self.lengths).flat_map(|(code, &length)| std::iter::repeat_n(code, length));
        let mut owners = Spool::new(self.heap_bytes);
        owners.extend_with(runs)?;
        Ok(owners)
    }

    pub fn finish(self) -> Result<Sequences> {
        let Self { dictionary, lengths, owners, .. } = self;
        Ok(Sequences {
            names: dictionary.into_names(),
            lengths,
            owners: owners.map(Spool::finish).transpose()?,
            are_reversed: false,
        })
    }
}
