//! Arrays that move from the heap to a mapped temporary file when they grow large.
//!
//! The file has no name, so the system reclaims it however the process ends. Every byte is written
//! before the file is mapped, so a full disk is an error here and never a fault later.

use std::fs::File;
use std::io::Write;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use memmap2::MmapMut;
use rapidhmm::{Error, Result};

/// How much of one array may stay on the heap.
pub const HEAP_BYTES: usize = 8 << 20;

/// An array that is still growing.
pub struct Spool<T> {
    values: Vec<T>,
    file: Option<File>,
    heap_bytes: usize,
}

impl<T: Pod> Spool<T> {
    /// An empty array that stays on the heap up to this size.
    pub fn new(heap_bytes: usize) -> Self {
        Self { values: Vec::new(), file: None, heap_bytes }
    }

    /// Appends these values.
    pub fn extend(&mut self, values: &[T]) -> Result<()> {
        if self.file.is_none() && size_of_val(&*self.values) + size_of_val(values) > self.heap_bytes {
            self.file = Some(temporary_file()?);
            let held = std::mem::take(&mut self.values);
            self.extend(&held)?;
        }
        match &mut self.file {
            Some(file) => file.write_all(cast_slice(values)).map_err(lack_of_room)?,
            None => self.values.extend_from_slice(values),
        }
        Ok(())
    }

    /// Appends the values of an iterator.
    pub fn extend_with(&mut self, mut values: impl Iterator<Item = T>) -> Result<()> {
        let mut block = Vec::new();
        loop {
            block.clear();
            block.extend(values.by_ref().take(1 << 17));
            if block.is_empty() {
                return Ok(());
            }
            self.extend(&block)?;
        }
    }

    /// The array, for reading and changing in place.
    pub fn finish(self) -> Result<Store<T>> {
        let Some(file) = self.file else { return Ok(Store::Heap(self.values)) };
        // SAFETY: the file has no name, so nothing else can change it or cut it short.
        Ok(Store::Mapped(unsafe { MmapMut::map_mut(&file) }.map_err(lack_of_room)?))
    }
}

/// An array of fixed length, wherever it lives.
pub enum Store<T> {
    /// In memory.
    Heap(Vec<T>),
    /// In a temporary file.
    Mapped(MmapMut),
}

impl<T: Pod> Store<T> {
    /// An array of zeros, which is mapped if it has over [`HEAP_BYTES`].
    pub fn zeroed(length: usize) -> Result<Self> {
        Self::zeroed_within(length, HEAP_BYTES)
    }

    pub(crate) fn zeroed_within(length: usize, heap_bytes: usize) -> Result<Self> {
        if length.saturating_mul(size_of::<T>()) <= heap_bytes {
            let values = bytemuck::try_zeroed_vec(length);
            return values.map(Self::Heap).map_err(|()| Error::OutOfMemory {
                bytes: length.saturating_mul(size_of::<T>()),
                purpose: "a copy of a column".into(),
            });
        }
        let (block, mut spool) = (vec![T::zeroed(); length.min(1 << 17)], Spool::new(0));
        for start in (0..length).step_by(block.len()) {
            spool.extend(&block[..block.len().min(length - start)])?;
        }
        spool.finish()
    }
}

impl<T: Pod> Deref for Store<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped(bytes) => cast_slice(bytes),
        }
    }
}

impl<T: Pod> DerefMut for Store<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped(bytes) => cast_slice_mut(bytes),
        }
    }
}

/// A new file that has no name.
pub fn temporary_file() -> Result<File> {
    tempfile::tempfile().map_err(lack_of_room)
}

fn lack_of_room(cause: std::io::Error) -> Error {
    Error::Input(format!("{}: {cause}", no_room()))
}

/// What to tell the user when a temporary file cannot be written.
pub fn no_room() -> String {
    let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    let folder = std::env::temp_dir();
    format!("cannot keep working data in {} (set {variable} to a folder with room)", folder.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_order_across_the_move_to_disk() {
        let values: Vec<f64> = (0..1000).map(f64::from).collect();
        let mut spool = Spool::new(100);
        values.chunks(7).for_each(|chunk| spool.extend(chunk).unwrap());
        let store = spool.finish().unwrap();
        assert!(matches!(store, Store::Mapped(_)));
        assert_eq!(*store, values);
    }
}
