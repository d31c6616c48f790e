//! Observations in lane order, a cache-sized tile at a time.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Block, Support};
use crate::simd::{Columns, LANES, Mask, Row, Scratch};
use crate::vectorized;

/// Where each lane reads: consecutive rows of the data, from its own first one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spans {
    /// Each lane's first row.
    pub rows: [usize; LANES],
    /// How far that row is from the start of its sequence.
    pub positions: [usize; LANES],
}

impl Spans {
    /// Lanes that share one stretch of a sequence, `steps` rows each.
    pub fn along(row: usize, position: usize, steps: usize) -> Self {
        let from = |first: usize| std::array::from_fn(|lane| first + lane * steps);
        Self { rows: from(row), positions: from(position) }
    }
}

/// A tile of observations: for each step, one [`Row`] a column, with another frame in every lane.
///
/// Every value is in its column's [`Support`] or is NaN. Idle lanes hold such values too, and get weight 0.
pub struct Frames {
    rows: Scratch,
    width: usize,
    complete: bool,
}

impl Frames {
    /// Lays out a table of `width` columns with frame `n` in step `n / 16` and lane `n % 16`. The last
    /// frame fills the lanes left over. The values are taken to be in their support.
    pub fn from_table(values: &[f64], width: usize) -> Self {
        let frames = values.len() / width;
        let mut rows = Scratch::new(frames.div_ceil(LANES) * width);
        for (index, row) in rows.iter_mut().enumerate() {
            let (first, column) = (index / width * LANES, index % width);
            *row = Row(std::array::from_fn(|lane| values[(first + lane).min(frames - 1) * width + column]));
        }
        Self { rows, width, complete: !values.iter().any(|value| value.is_nan()) }
    }

    /// A tile of these rows, `width` of them a step. It must not be called `complete` if a value is missing.
    pub(crate) fn from_rows(rows: Scratch, width: usize, complete: bool) -> Self {
        Self { rows, width, complete }
    }

    /// The number of steps.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rows.len() / self.width
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The number of columns.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether no value is missing.
    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// The rows of all steps, end to end.
    #[inline(always)]
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The columns of each step in turn.
    #[inline(always)]
    pub fn steps(&self) -> std::slice::ChunksExact<'_, Row> {
        self.rows.chunks_exact(self.width)
    }

    /// The tile as a factor of [`add_gram`](crate::simd::add_gram).
    pub(crate) fn columns(&self) -> Columns<'_> {
        Columns::new(&self.rows, self.width)
    }
}

/// Reads tiles from some columns and checks them on the way, which spares a separate pass over memory.
pub(crate) struct Reader<'a> {
    blocks: Vec<(Block<'a>, Support)>,
    width: usize,
    refused: AtomicBool,
}

impl<'a> Reader<'a> {
    pub fn new(blocks: impl IntoIterator<Item = (Block<'a>, Support)>) -> Self {
        let blocks: Vec<_> = blocks.into_iter().collect();
        let width = blocks.iter().map(|(block, _)| block.width()).sum();
        Self { blocks, width, refused: AtomicBool::new(false) }
    }

    /// Whether a value outside its support has been met. Such a value is read as a harmless one.
    pub fn has_refused(&self) -> bool {
        self.refused.load(Ordering::Relaxed)
    }

    pub fn read(&self, spans: &Spans, steps: usize) -> Frames {
        let mut rows = Scratch::new(steps * self.width);
        Frames { complete: self.read_into(spans, steps, &mut rows), rows, width: self.width }
    }

    /// Writes the tile's rows, and returns whether all values are present.
    pub fn read_into(&self, spans: &Spans, steps: usize, rows: &mut [Row]) -> bool {
        if let [(block, support)] = &self.blocks[..] {
            block.gather(spans, rows);
            return self.check(*support, rows);
        }
        let (mut complete, mut first) = (true, 0);
        for (block, support) in &self.blocks {
            let mut part = Scratch::new(steps * block.width());
            block.gather(spans, &mut part);
            complete &= self.check(*support, &mut part);
            for (step, part) in rows.chunks_exact_mut(self.width).zip(part.chunks_exact(block.width())) {
                step[first..first + part.len()].copy_from_slice(part);
            }
            first += block.width();
        }
        complete
    }

    /// Returns whether all values are present.
    fn check(&self, support: Support, rows: &mut [Row]) -> bool {
        let bounds = support.bounds();
        let (complete, admitted) = vectorized!(s => {
            let mut held = Mask::splat(s, true);
            for row in &*rows {
                held = held & bounds.hold(row.load(s));
            }
            let mut admitted = Mask::splat(s, bounds.may_be_missing);
            for row in if held.all() { &[] } else { &*rows } {
                admitted = admitted & (bounds.hold(row.load(s)) | row.load(s).is_nan());
            }
            (held.all(), admitted.all())
        });
        if !complete && !admitted {
            self.refused.store(true, Ordering::Relaxed);
            let harmless = if bounds.may_be_missing { f64::NAN } else { bounds.least.max(0.0) };
            Row::flatten_mut(rows)
                .iter_mut()
                .filter(|value| !support.admits(**value))
                .for_each(|value| *value = harmless);
        }
        complete
    }
}
