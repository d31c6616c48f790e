//! Where each row of a table goes in the engine's data.

use rapidhmm::Result;

use crate::store::Store;
use crate::{Table, refuse};

/// The input's row at each position of the engine's data. By default every row stays where it is.
#[derive(Default)]
pub(crate) struct Permutation(Option<Store<u32>>);

/// The position in the engine's data of each row of the input.
pub struct Positions(Permutation);

impl Positions {
    /// The position of one row.
    #[inline]
    pub fn get(&self, input_row: usize) -> usize {
        self.0.get(input_row)
    }
}

impl Permutation {
    pub fn moved(&self) -> Option<&[u32]> {
        self.0.as_deref()
    }

    #[inline]
    pub fn get(&self, position: usize) -> usize {
        self.moved().map_or(position, |rows| rows[position] as usize)
    }

    /// The rows as an array that can be changed.
    pub fn to_mut(&mut self, table: &Table) -> Result<&mut [u32]> {
        let rows = match self.0.take() {
            Some(rows) => rows,
            None => {
                let mut rows = Self::allocate(table)?;
                rows.iter_mut().zip(0..).for_each(|(row, position)| *row = position);
                rows
            }
        };
        Ok(self.0.insert(rows))
    }

    /// The permutation that takes each row, in turn, to the next of these positions.
    pub fn from_positions(table: &Table, positions: impl Iterator<Item = usize>) -> Result<Self> {
        let mut rows = Self::allocate(table)?;
        let slots = &mut *rows;
        positions.zip(0..).for_each(|(position, row)| slots[position] = row);
        Ok(Self(Some(rows)))
    }

    fn allocate(table: &Table) -> Result<Store<u32>> {
        if u32::try_from(table.rows()).is_err() {
            refuse!(
                "at most {} rows can be put in order; sort the data by sequence and time first",
                u32::MAX
            );
        }
        table.allocate(table.rows())
    }

    pub fn inverse(&self, table: &Table) -> Result<Positions> {
        let Some(rows) = self.moved() else { return Ok(Positions(Self(None))) };
        Self::from_positions(table, rows.iter().map(|&row| row as usize)).map(Positions)
    }
}
