//! Finds where cells end. Cells are short, so 64 bytes are searched at once and their answers are kept.

use wide::u8x16;

const WINDOW: usize = 64;

/// The offsets of a text's delimiters and line ends, in rising order.
pub struct Ends<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    /// The offset of the window that `marks` describes.
    start: usize,
    /// A bit for each end in the window that has not been passed.
    marks: u64,
}

impl<'a> Ends<'a> {
    pub fn new(bytes: &'a [u8], delimiter: u8) -> Self {
        Self { bytes, delimiter, start: 0, marks: marks(bytes, delimiter) }
    }

    /// The first end at or after `position` that has not been returned yet, or else the text's length.
    #[inline(always)]
    pub fn next_from(&mut self, position: usize) -> usize {
        loop {
            while self.marks == 0 {
                self.start += WINDOW;
                let Some(rest) = self.bytes.get(self.start..) else { return self.bytes.len() };
                self.marks = marks(rest, self.delimiter);
            }
            let end = self.start + self.marks.trailing_zeros() as usize;
            self.marks &= self.marks - 1;
            if end >= position {
                return end;
            }
        }
    }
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
