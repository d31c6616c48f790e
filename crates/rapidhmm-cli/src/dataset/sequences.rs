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
}

impl Sequences {
    pub fn adjacent(names: Vec<String>, lengths: Vec<usize>) -> Self {
        Self { names, lengths, owners: None }
    }

    pub fn name(&self, sequence: usize) -> &str {
        self.names.get(sequence).map_or("", String::as_str)
    }

    pub fn are_interleaved(&self) -> bool {
        self.owners.is_some()
    }

    /// Where each row of the file goes when the sequences are laid end to end.
    pub fn positions(&self) -> impl Iterator<Item = usize> + Send {
        let starts = self.lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
        let (mut next, owners): (Vec<_>, _) = (starts.collect(), self.owners.as_deref());
        (0..self.lengths.iter().sum()).map(move |row| {
            let Some(owners) = owners else { return row };
            let next = &mut next[owners[row] as usize];
            std::mem::replace(next, *next + 1)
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
        })
    }
}
