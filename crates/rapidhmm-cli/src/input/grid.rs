//! A few rows of cells at a time, so that each column is parsed in a tight loop of its own.

use std::ops::Range;

use anyhow::Result;

use super::Cell;

/// Few enough to stay in the nearest cache.
const CELLS: usize = 512;

pub type Visit<'a> = dyn FnMut(&Grid) -> Result<()> + 'a;

pub struct Grid<'a> {
    pub width: usize,
    /// Each row's place in its file.
    pub places: Vec<u64>,
    /// Row after row.
    pub cells: Vec<Cell<'a>>,
}

impl<'a> Grid<'a> {
    pub fn new(width: usize) -> Self {
        Self { width, places: Vec::new(), cells: Vec::new() }
    }

    /// Shows `visit` the rows at these places. `fill` appends the cells of each, given its index among them.
    pub fn visit_all(
        width: usize,
        places: Range<u64>,
        visit: &mut Visit,
        mut fill: impl FnMut(usize, &mut Vec<Cell<'a>>),
    ) -> Result<()> {
        let mut grid = Self::new(width);
        for (row, place) in places.enumerate() {
            fill(row, &mut grid.cells);
            grid.places.push(place);
            if grid.room() == 0 {
                grid.hand_to(visit)?;
            }
        }
        grid.hand_to(visit)
    }

    /// How many more rows it should take.
    #[inline]
    pub fn room(&self) -> usize {
        CELLS.saturating_sub(self.cells.len()).div_ceil(self.width)
    }

    /// Shows `visit` the rows, if there are any, and forgets them.
    pub fn hand_to(&mut self, visit: &mut Visit) -> Result<()> {
        let outcome = if self.places.is_empty() { Ok(()) } else { visit(self) };
        self.places.clear();
        self.cells.clear();
        outcome
    }

    pub fn rows(&self) -> impl Iterator<Item = (u64, &[Cell<'a>])> {
        self.places.iter().copied().zip(self.cells.chunks_exact(self.width))
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = &Cell<'a>> {
        self.cells[column..].iter().step_by(self.width)
    }
}
