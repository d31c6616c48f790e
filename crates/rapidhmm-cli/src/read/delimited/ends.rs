//! Finds where cells end. Cells are short, so 64 bytes are searched at once, and the whole text before any is read.

use wide::u8x16;

const WINDOW: usize = 64;
/// How many offsets are written at a time, wanted or not: a loop of the true length would be mispredicted.
const BURST: usize = 4;

/// The offsets of a text's delimiters and line ends, in rising order. The text is shorter than 4 GB.
pub fn ends(bytes: &[u8], delimiter: u8) -> Vec<u32> {
    let mut ends = Vec::with_capacity(bytes.len() / 2 + WINDOW);
    for start in (0..bytes.len()).step_by(WINDOW) {
        let mut marks = marks(&bytes[start..], delimiter);
        let count = ends.len() + marks.count_ones() as usize;
        while ends.len() < count {
            ends.extend_from_slice(&[(); BURST].map(|()| {
                let end = start as u32 + marks.trailing_zeros();
                marks &= marks.wrapping_sub(1);
                end
            }));
        }
        ends.truncate(count);
    }
    ends
}

#[inline]
fn marks(bytes: &[u8], delimiter: u8) -> u64 {
    let window = bytes
        .first_chunk::<WINDOW>()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|offset| bytes.get(offset).copied().unwrap_or(u8::MAX)));
    window.as_chunks().0.iter().rev().fold(0, |marks, &part| {
        let part = u8x16::new(part);
        let is_end = part.cmp_eq(u8x16::splat(delimiter)) | part.cmp_eq(u8x16::splat(b'\n'));
        marks << 16 | is_end.move_mask() as u64
    })
}
