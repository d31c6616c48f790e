//! Which rows belong to which sequence.

use std::ops::Range;

use foldhash::HashMap;
use rapidhmm::{Result, Sequences};

use crate::permutation::Permutation;
use crate::store::Store;
use crate::{Codes, Table, Text, Values, canonical, refuse};

/// The sequences in the order of their first rows, and the input's row at each of their positions.
pub(crate) struct Grouping {
    pub sequences: Sequences<'static>,
    pub rows: Permutation,
}

/// A number for each row, which is equal for the rows that agree in some columns.
enum Keys<'a> {
    /// A text column's own codes.
    Borrowed(&'a [i32]),
    Owned(Store<i32>),
}

impl Grouping {
    /// Sequences whose rows already lie end to end.
    pub fn consecutive(sequences: Sequences<'static>) -> Self {
        Self { sequences, rows: Permutation::default() }
    }

    /// One sequence for each combination of values in these columns. Its rows keep their order.
    pub fn by_columns(table: &Table, columns: &[usize]) -> Result<Self> {
        let (keys, count) = keys(table, columns)?;
        let keys = match &keys {
            Keys::Borrowed(keys) => *keys,
            Keys::Owned(keys) => keys,
        };
        let (mut sizes, mut appearance, mut runs, mut row) = (vec![0_usize; count], Vec::new(), 0, 0);
        for run in keys.chunk_by(|a, b| a == b) {
            let Some(size) = sizes.get_mut(run[0] as usize) else {
                return Err(missing_group(table, row, columns[0]));
            };
            if *size == 0 {
                appearance.push(run[0] as usize);
            }
            *size += run.len();
            (runs, row) = (runs + 1, row + run.len());
        }
        let sequences = Sequences::from_lengths(appearance.iter().map(|&key| sizes[key]))?;
        if runs == appearance.len() {
            return Ok(Self::consecutive(sequences));
        }

        // A counting sort: each key holds the next free position of its sequence.
        let mut next = sizes;
        appearance.iter().zip(sequences.starts()).for_each(|(&key, &start)| next[key] = start);
        let position = |&key: &i32| {
            next[key as usize] += 1;
            next[key as usize] - 1
        };
        Ok(Self { sequences, rows: Permutation::from_positions(table, keys.iter().map(position))? })
    }

    /// The input's rows at some positions.
    pub fn rows_at(&self, positions: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        let moved = self.rows.moved();
        positions.map(move |position| moved.map_or(position, |rows| rows[position] as usize))
    }

    /// The input's rows of each sequence.
    pub fn each(&self) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
        self.sequences.iter().map(|positions| self.rows_at(positions))
    }
}

fn missing_group(table: &Table, row: usize, column: usize) -> rapidhmm::Error {
    table.bad_cell(row, column, "its group is missing; every row must name its sequence")
}

/// The key of each row, and a number that all keys lie below. A key outside that range is a missing group.
fn keys<'a>(table: &Table<'a>, columns: &[usize]) -> Result<(Keys<'a>, usize)> {
    let mut joined: Option<(Store<i32>, usize)> = None;
    for &index in columns {
        let column = &table.columns[index];
        let merged = match &column.values {
            Values::Other(what) => refuse!("{} holds {what}, which name no sequences", table.title(&[index])),
            Values::Text(text) => {
                let blank = text.dictionary.iter().position(String::is_empty).map(|code| code as i64);
                if let Some(row) = blank.and_then(|_| (0..table.rows()).find(|&row| column.key(row) == blank))
                {
                    return Err(missing_group(table, row, index));
                }
                first_of_same_spelling(text.dictionary)
            }
            _ => None,
        };
        if let Values::Text(Text { codes: Codes::Wide(codes), dictionary, .. }) = column.values
            && (columns.len(), column.nulls, &merged) == (1, None, &None)
        {
            return Ok((Keys::Borrowed(codes), dictionary.len()));
        }

        // Each distinct pair of the key so far and this column's value gets the next number.
        let mut keys = joined.map_or_else(|| table.allocate(table.rows()), |(keys, _)| Ok(keys))?;
        let (mut numbers, mut latest) = (HashMap::default(), None);
        for (row, key) in keys.iter_mut().enumerate() {
            let value = column.key(row).ok_or_else(|| missing_group(table, row, index))?;
            let pair = (*key, merged.as_ref().map_or(value, |merged| merged[value as usize]));
            *key = match latest {
                Some((same, number)) if same == pair => number,
                _ => {
                    let next = numbers.len() as i32;
                    *numbers.entry(pair).or_insert(next)
                }
            };
            latest = Some((pair, *key));
        }
        joined = Some((keys, numbers.len()));
    }
    let Some((keys, count)) = joined else { refuse!("no column tells the sequences apart") };
    Ok((Keys::Owned(keys), count))
}

/// For each text, the first one that looks the same; `None` if no two do.
fn first_of_same_spelling(texts: &[String]) -> Option<Vec<i64>> {
    let mut firsts = HashMap::default();
    let first =
        |(text, code): (&'_ String, i64)| *firsts.entry(canonical(text.into()).into_owned()).or_insert(code);
    if texts.iter().all(|text| text.is_ascii()) {
        return None;
    }
    let merged: Vec<_> = texts.iter().zip(0..).map(first).collect();
    (firsts.len() < texts.len()).then_some(merged)
}
