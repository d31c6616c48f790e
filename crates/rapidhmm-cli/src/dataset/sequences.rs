//! Which rows belong to which sequence.

use anyhow::Result;

use super::symbols::Dictionary;
use crate::store::{Spool, Store};

/// The sequences, in the order of their first rows.
pub struct Sequences {
    /// Empty if the data are one sequence with no name.
    pub names: Vec<String>,
    pub lengths: Vec<usize>,
    /// Where each row of the file goes when the sequences are laid end to end, if they are not already.
    pub positions: Option<Store<u64>>,
}

impl Sequences {
    pub fn single(rows: usize) -> Self {
        Self { names: Vec::new(), lengths: vec![rows], positions: None }
    }

    pub fn name(&self, sequence: usize) -> &str {
        self.names.get(sequence).map_or("", String::as_str)
    }

    pub fn position(&self, file_row: usize) -> usize {
        self.positions.as_ref().map_or(file_row, |positions| positions[file_row] as usize)
    }
}

/// Follows the group column, as runs of rows with one name.
pub struct Grouper {
    dictionary: Dictionary,
    /// Each run's sequence and length.
    runs: Spool<[u32; 2]>,
    lengths: Vec<usize>,
    are_adjacent: bool,
}

impl Grouper {
    pub fn new(heap_bytes: usize) -> Self {
        Self {
            dictionary: Dictionary::default(),
            runs: Spool::new(heap_bytes),
            lengths: Vec::new(),
            are_adjacent: true,
        }
    }

    /// Takes one batch's group names, none of them missing.
    pub fn append(&mut self, dictionary: &Dictionary, codes: &mut [i32]) -> Result<()> {
        self.dictionary.absorb(dictionary, codes);
        let runs: Vec<_> =
            codes.chunk_by(|a, b| a == b).map(|run| [run[0] as u32, run.len() as u32]).collect();
        for &[sequence, length] in &runs {
            let sequence = sequence as usize;
            self.lengths.resize(self.lengths.len().max(sequence + 1), 0);
            self.lengths[sequence] += length as usize;
            self.are_adjacent &= sequence + 1 == self.lengths.len();
        }
        self.runs.extend(&runs)
    }

    pub fn finish(self) -> Result<Sequences> {
        let Self { dictionary, runs, lengths, are_adjacent } = self;
        let positions = if are_adjacent { None } else { Some(positions(&runs.finish()?, &lengths)?) };
        Ok(Sequences { names: dictionary.into_names(), lengths, positions })
    }
}

fn positions(runs: &[[u32; 2]], lengths: &[usize]) -> Result<Store<u64>> {
    let mut next: Vec<u64> =
        lengths.iter().scan(0, |end, &length| Some(std::mem::replace(end, *end + length as u64))).collect();
    let mut positions = Store::zeroed(lengths.iter().sum())?;
    let sequences =
        runs.iter().flat_map(|&[sequence, length]| std::iter::repeat_n(sequence as usize, length as usize));
    for (position, sequence) in positions.iter_mut().zip(sequences) {
        *position = next[sequence];
        next[sequence] += 1;
    }
    Ok(positions)
}
