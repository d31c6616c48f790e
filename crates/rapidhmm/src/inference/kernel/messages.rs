//! What passes between neighbouring segments of a sequence.

/// A vector for each segment of a batch. A kernel reads what the segments receive, and writes over it what they
/// send on. There are none for sequences that run whole.
#[derive(Default)]
pub struct Messages<'a> {
    vectors: &'a mut [f64],
    width: usize,
}

impl<'a> Messages<'a> {
    pub fn new(vectors: &'a mut [f64], width: usize) -> Self {
        Self { vectors, width }
    }

    /// The same vectors, borrowed for a shorter time.
    pub fn reborrow(&mut self) -> Messages<'_> {
        Messages { vectors: self.vectors, width: self.width }
    }

    pub fn is_empty(&self) -> bool {
        self.vectors.is_empty()
    }

    /// One segment's vector.
    pub fn of(&mut self, segment: usize) -> Option<&mut [f64]> {
        self.iter_mut().nth(segment)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[f64]> {
        self.vectors.chunks_exact(self.width.max(1))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.vectors.chunks_exact_mut(self.width.max(1))
    }
}
