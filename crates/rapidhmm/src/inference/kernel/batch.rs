//! Segments that run together, and the two ways to lay their vectors out.

use crate::data::Spans;
use crate::simd::{GROUP, LANES, Mask, Row, Scratch, Semiring, Simd, Vector, into_lanes, out_of_lanes};
use crate::vectorized;

/// A set of lanes, a bit for each.
pub type Lanes = u16;

/// The most steps in a tile of a batch.
pub const MOST_TILE_STEPS: usize = 32;

/// Consecutive rows of one sequence, or of several that are packed end to end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Segment {
    /// The sequence that `row` is in.
    pub sequence: usize,
    pub row: usize,
    /// How far `row` is from the start of the sequence.
    pub position: usize,
    pub len: usize,
    /// Whether the sequence ends with this segment.
    pub is_last: bool,
}

/// What the lanes run across in a *column* of a lattice, which holds its vectors for one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneLayout {
    /// A row for each state, and a segment in each lane.
    Segments,
    /// One segment alone, with its states spread over the lanes.
    States,
}

impl LaneLayout {
    /// The most segments in a batch.
    pub fn width(self) -> usize {
        if self == Self::States { 1 } else { LANES }
    }

    /// The lanes that one of a batch's segments takes.
    pub fn lanes_of(self, segment: usize) -> Lanes {
        if self == Self::States { Lanes::MAX } else { 1 << segment }
    }

    /// The rows in a column.
    pub fn height(self, states: usize) -> usize {
        if self == Self::States { states.div_ceil(LANES) } else { states }
    }

    /// Where a segment's entry for a state is among the numbers of a column.
    #[inline(always)]
    pub fn index(self, lane: usize, state: usize) -> usize {
        if self == Self::States { state } else { state * LANES + lane }
    }

    /// Copies one segment's vector out of a column.
    pub fn read(self, lane: usize, column: &[Row], vector: &mut [f64]) {
        match self {
            Self::Segments => vector.iter_mut().zip(column).for_each(|(value, row)| *value = row[lane]),
            Self::States => vector.copy_from_slice(&Row::flatten(column)[..vector.len()]),
        }
    }

    /// Copies one segment's vector into a column.
    pub fn write(self, lane: usize, vector: &[f64], column: &mut [Row]) {
        match self {
            Self::Segments => column.iter_mut().zip(vector).for_each(|(row, &value)| row[lane] = value),
            Self::States => Row::flatten_mut(column)[..vector.len()].copy_from_slice(vector),
        }
    }

    /// The lanes of a column's row that hold a state rather than padding.
    #[inline(always)]
    pub fn holds_state<S: Simd>(self, s: S, row: usize, states: usize) -> Mask<S> {
        Row::NUMBERS.load(s).lt(float(if self == Self::States { states - row * LANES } else { LANES }))
    }

    /// Completes a sum over a column's rows, so that each lane holds the sum over all states of its segment.
    #[inline(always)]
    pub fn over_states<R: Semiring, S: Simd>(self, sum: Vector<S>) -> Vector<S> {
        if self == Self::States { R::total(sum) } else { sum }
    }
}

/// Up to [`LANES`] segments that advance in step.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub segments: &'a [Segment],
    pub layout: LaneLayout,
    pub states: usize,
    /// The length of the longest segment.
    pub len: usize,
    /// The first segment's first row.
    pub row: usize,
    /// The lanes that begin a sequence at the first step, and those that begin a packed one at each later step.
    opening: Lanes,
    restarts: &'a [Lanes],
}

/// A range of a lattice's columns whose likelihoods are computed together, in `steps` steps of sixteen lanes. With a
/// segment in each lane, each step is one column. When one segment runs alone, its frames are split into runs of
/// `steps` consecutive frames, and each lane takes one run.
pub struct Tile {
    pub columns: std::ops::Range<usize>,
    pub steps: usize,
    pub spans: Spans,
    /// How many of the steps are real frames in each lane.
    pub lengths: Row,
}

impl Tile {
    /// A tile of `len` consecutive frames from `row`, which is at `position` in its sequence.
    pub fn along(row: usize, position: usize, len: usize) -> Self {
        let steps = len.div_ceil(LANES);
        let mut spans = Spans::along(row, position, steps);
        for lane in len.div_ceil(steps)..LANES {
            (spans.rows[lane], spans.positions[lane]) = (spans.rows[0], spans.positions[0]);
        }
        let lengths = Row(std::array::from_fn(|lane| float(len.saturating_sub(lane * steps).min(steps))));
        Self { columns: 0..len, steps, spans, lengths }
    }
}

impl<'a> Batch<'a> {
    pub fn new(segments: &'a [Segment], restarts: &'a [Lanes], layout: LaneLayout, states: usize) -> Self {
        let len = segments.iter().map(|segment| segment.len).max().unwrap_or(0);
        let mut batch = Self { segments, layout, states, len, row: segments[0].row, opening: 0, restarts };
        for lane in 0..layout.width() {
            batch.opening |= if batch.segment(lane).position == 0 { layout.lanes_of(lane) } else { 0 };
        }
        batch
    }

    /// The lanes in which step `t` is the first frame of a sequence.
    #[inline(always)]
    pub fn begins(&self, t: usize) -> Lanes {
        if t == 0 { self.opening } else { self.restarts.get(t).copied().unwrap_or(0) }
    }

    /// The steps of a tile's table that hold the first frame of a sequence, and in which lanes.
    #[inline(always)]
    pub fn begins_in(&self, tile: &Tile) -> impl Iterator<Item = (usize, Lanes)> {
        let steps = if self.restarts.is_empty() { usize::from(tile.columns.start == 0) } else { tile.steps };
        let lanes = move |step: usize| match self.layout {
            LaneLayout::Segments => self.begins(tile.columns.start + step),
            LaneLayout::States => {
                let columns = tile.columns.clone().skip(step).step_by(tile.steps);
                (0..).zip(columns).fold(0, |lanes, (lane, t)| lanes | (self.begins(t) & (1 << lane)))
            }
        };
        (0..steps).map(move |step| (step, lanes(step))).filter(|&(_, lanes)| lanes != 0)
    }

    /// The steps of a tile's table that hold the last frame of a sequence, and in which lanes.
    pub fn ends_in(&self, tile: &Tile) -> impl Iterator<Item = (usize, Lanes)> + use<> {
        let mut ends = [0; MOST_TILE_STEPS];
        let mut mark = |t: usize, lanes: Lanes| {
            let column = t - tile.columns.start;
            match self.layout {
                LaneLayout::Segments => ends[column] |= lanes,
                LaneLayout::States => ends[column % tile.steps] |= 1 << (column / tile.steps),
            }
        };
        for (t, &lanes) in tile.columns.clone().zip(self.restarts.iter().skip(tile.columns.start + 1)) {
            if lanes != 0 {
                mark(t, lanes);
            }
        }
        for (lane, segment) in self.segments.iter().enumerate() {
            if segment.is_last && tile.columns.contains(&(segment.len - 1)) {
                mark(segment.len - 1, 1 << lane);
            }
        }
        (0..tile.steps).zip(ends).filter(|&(_, lanes)| lanes != 0)
    }

    /// The rows in a column.
    pub fn height(&self) -> usize {
        self.layout.height(self.states)
    }

    /// The segment that a lane belongs to. A lane with no segment of its own gets the batch's first segment.
    #[inline]
    fn segment(&self, lane: usize) -> &Segment {
        self.segments.get(lane).unwrap_or(&self.segments[0])
    }

    /// A number for each lane, from the segment that it belongs to.
    #[inline]
    pub fn per_lane(&self, value: impl Fn(&Segment) -> usize) -> Row {
        match self.layout {
            LaneLayout::Segments => Row(std::array::from_fn(|lane| float(value(self.segment(lane))))),
            LaneLayout::States => Row::splat(float(value(&self.segments[0]))),
        }
    }

    /// The length of each lane's segment.
    #[inline]
    pub fn lengths(&self) -> Row {
        self.per_lane(|segment| segment.len)
    }

    /// A number for each lane, from the index of its segment; `idle` in the lanes that have none.
    pub fn per_segment(&self, idle: f64, value: impl Fn(usize) -> f64) -> Row {
        match self.layout {
            LaneLayout::Segments => {
                Row(std::array::from_fn(|i| if i < self.segments.len() { value(i) } else { idle }))
            }
            LaneLayout::States => Row::splat(value(0)),
        }
    }

    /// The columns in a tile that goes to a job: enough to repay a sum across the lanes for every statistic.
    pub fn job_tile_len(&self) -> usize {
        self.tile_len((8192 / self.states).clamp(2, MOST_TILE_STEPS))
    }

    /// The most columns in a tile of at most `steps` steps.
    pub fn tile_len(&self, steps: usize) -> usize {
        self.len.min(if self.layout == LaneLayout::States { steps * LANES } else { steps })
    }

    /// Covers the lattice with tiles of at most `most` columns.
    pub fn tiles(&self, most: usize) -> impl DoubleEndedIterator<Item = Tile> {
        (0..self.len).step_by(most).map(move |first| {
            let len = most.min(self.len - first);
            if self.layout == LaneLayout::States {
                let Segment { row, position, .. } = self.segments[0];
                return Tile {
                    columns: first..first + len,
                    ..Tile::along(row + first, position + first, len)
                };
            }
            let mut tile = Tile {
                columns: first..first + len,
                steps: len,
                spans: Spans::default(),
                lengths: Row::default(),
            };
            for lane in 0..LANES {
                let segment = self.segment(lane);
                let skipped = if first < segment.len { first } else { 0 };
                tile.spans.rows[lane] = segment.row + skipped;
                tile.spans.positions[lane] = segment.position + skipped;
                if lane < self.segments.len() {
                    tile.lengths[lane] = float(segment.len.saturating_sub(first).min(len));
                }
            }
            tile
        })
    }

    /// Has `write` make a table of the tile, one row a state for each step, and stores it as `columns`.
    pub fn fill_columns(&self, tile: &Tile, columns: &mut [Row], write: impl FnOnce(&mut [Row])) {
        if self.layout == LaneLayout::Segments {
            return write(columns);
        }
        let mut table = Scratch::new(tile.steps * self.states);
        write(&mut table);
        let groups_in_column = self.height() * LANES / GROUP;
        let groups = Row::flatten_mut(columns).as_chunks_mut::<GROUP>().0;
        vectorized!(s => {
            groups.chunks_exact_mut(groups_in_column).for_each(|column| column[groups_in_column - 1] = [0.0; GROUP]);
            for (step, rows) in table.chunks_exact(self.states).enumerate() {
                out_of_lanes(s, rows, #[inline(always)] |lane, state, values| {
                    if let Some(group) = groups.get_mut((lane * tile.steps + step) * groups_in_column + state / GROUP) {
                        *group = values;
                    }
                });
            }
        });
    }

    /// The tile's `columns` as a table, one row a state for each step. Lanes left over hold `padding`.
    pub fn table<'c>(&self, tile: &Tile, columns: &'c [Row], padding: f64) -> LaneTable<'c> {
        if self.layout == LaneLayout::Segments {
            return LaneTable::Borrowed(columns);
        }
        let mut table = Scratch::new(tile.steps * self.states);
        let groups_in_column = self.height() * LANES / GROUP;
        let (groups, padding) = (Row::flatten(columns).as_chunks::<GROUP>().0, [padding; GROUP]);
        vectorized!(s => for (step, rows) in table.chunks_exact_mut(self.states).enumerate() {
            into_lanes(s, rows, #[inline(always)] |lane, state| {
                *groups.get((lane * tile.steps + step) * groups_in_column + state / GROUP).unwrap_or(&padding)
            });
        });
        LaneTable::Made(table)
    }
}

/// A count as a float, by way of a signed integer, which any processor converts in one step.
#[inline(always)]
fn float(count: usize) -> f64 {
    count as i64 as f64
}

/// Rows that are either part of a lattice or were rearranged from it.
pub enum LaneTable<'a> {
    Borrowed(&'a [Row]),
    Made(Scratch),
}

impl std::ops::Deref for LaneTable<'_> {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        match self {
            Self::Borrowed(rows) => rows,
            Self::Made(rows) => rows,
        }
    }
}
