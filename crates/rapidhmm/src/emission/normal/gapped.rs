//! Takes the partly missing frames out of a tile, so that the others cost no more than in a complete one.

use crate::simd::{LANES, Mask, Row, Scratch, Simd, Vector};
use crate::{Frames, vectorized};

/// A step with fewer complete frames than this is not worth running for them alone.
const FEWEST_PLAIN: u32 = 5;

/// The frames of a tile that have gaps. One that lacks a regressor, or all its columns, counts as missing and
/// is neither among them nor plain.
pub(super) struct Gapped {
    /// Their places, by how many columns they lack, so that few lanes of a step need padding.
    places: Vec<usize>,
    /// For each step, 1 in the lanes whose frame is complete and left where it is.
    plain: Scratch,
}

impl Gapped {
    /// `None` for a complete tile. The first `width` columns are the observed ones.
    pub fn of(frames: &Frames, width: usize) -> Option<Self> {
        if frames.is_complete() {
            return None;
        }
        let (mut plain, mut taken) = (Scratch::new(frames.len()), Vec::new());
        vectorized!(s => for (t, (step, plain)) in frames.steps().zip(&mut *plain).enumerate() {
            let mut lacks = Vector::splat(s, 0.0);
            for x in &step[..width] {
                lacks += x.load(s).is_nan().select(1.0, 0.0);
            }
            let mut counted = lacks.lt(width as f64);
            for u in &step[width..] {
                counted = counted & !u.load(s).is_nan();
            }
            let complete = counted & lacks.eq(0.0);
            let stays = complete & Mask::splat(s, complete.bits().count_ones() >= FEWEST_PLAIN);
            *plain = stays.select(1.0, 0.0).row();
            let lacks = lacks.indices();
            taken.extend((counted & !stays).lanes().map(|lane| (lacks[lane], t * LANES + lane)));
        });
        let (mut next, mut places) = (vec![0; width + 1], vec![0; taken.len()]);
        taken.iter().for_each(|&(lacks, _)| next[lacks + 1] += 1);
        (1..width).for_each(|lacks| next[lacks] += next[lacks - 1]);
        for (lacks, place) in taken {
            places[next[lacks]] = place;
            next[lacks] += 1;
        }
        Some(Self { places, plain })
    }

    /// The lanes of a step that hold plain frames.
    #[inline(always)]
    pub fn plain<S: Simd>(&self, s: S, step: usize) -> Mask<S> {
        self.plain[step].load(s).gt(0.0)
    }

    /// The steps that the frames fill.
    pub fn steps(&self) -> usize {
        self.places.len().div_ceil(LANES)
    }

    /// Their part of a table of the tile, which has `width` rows a step. The lanes left over hold zeros.
    pub fn take(&self, table: &[Row], width: usize) -> Scratch {
        let mut part = Scratch::new(self.steps() * width);
        part.iter_mut().rev().take(width).for_each(|row| *row = Row::default());
        self.places.iter().enumerate().for_each(|(to, &from)| copy_frame(table, from, &mut part, to, width));
        part
    }

    /// Writes their part back to a table of the tile, and zeros for the frames that count as missing.
    pub fn put_back(&self, part: &[Row], table: &mut [Row], width: usize) {
        vectorized!(s => for (step, rows) in table.chunks_exact_mut(width).take(self.plain.len()).enumerate() {
            for row in rows {
                *row = self.plain(s, step).select(row.load(s), 0.0).row();
            }
        });
        self.places.iter().enumerate().for_each(|(from, &to)| copy_frame(part, from, table, to, width));
    }
}

#[inline(always)]
fn copy_frame(source: &[Row], from: usize, target: &mut [Row], to: usize, width: usize) {
    let rows = target[to / LANES * width..][..width].iter_mut().zip(&source[from / LANES * width..]);
    rows.for_each(|(target, source)| target[to % LANES] = source[from % LANES]);
}
