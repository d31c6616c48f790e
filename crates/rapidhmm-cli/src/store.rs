//! Arrays that move from the heap to a mapped temporary file when they grow large.
//!
//! The file has no name, so the system reclaims it however the process ends. Every byte is written
//! before the file is mapped, so a full disk is an error here and never a fault later.

use std::fs::File;
use std::io::Write;
use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use memmap2::MmapMut;

/// How much of one array may stay on the heap.
pub const HEAP_BYTES: usize = 8 << 20;

/// An array that is still growing.
pub struct Spool<T> {
    values: Vec<T>,
    file: Option<File>,
    heap_bytes: usize,
}

impl<T: Pod> Spool<T> {
    pub fn new(heap_bytes: usize) -> Self {
        Self { values: Vec::new(), file: None, heap_bytes }
    }

    pub fn extend(&mut self, values: &[T]) -> Result<()> {
        if self.file.is_none() && size_of_val(&*self.values) + size_of_val(values) > self.heap_bytes {
            self.file = Some(temporary_file()?);
            let held = std::mem::take(&mut self.values);
            self.extend(&held)?;
        }
        match &mut self.file {
            Some(file) => file.write_all(cast_slice(values)).with_context(no_room)?,
            None => self.values.extend_from_slice(values),
        }
        Ok(())
    }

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

    pub fn finish(self) -> Result<Store<T>> {
        let Some(file) = self.file else { return Ok(Store::Heap(self.values)) };
        // SAFETY: the file has no name, so nothing else can change it or cut it short.
        Ok(Store::Mapped(unsafe { MmapMut::map_mut(&file) }.with_context(no_room)?))
    }
}

/// An array of fixed length, wherever it lives.
pub enum Store<T> {
    Heap(Vec<T>),
    Mapped(MmapMut),
}

impl<T: Pod> Store<T> {
    pub fn zeroed(length: usize) -> Result<Self> {
        let block = vec![T::zeroed(); length.clamp(1, 1 << 17)];
        let mut spool = Spool::new(if length * size_of::<T>() > HEAP_BYTES { 0 } else { HEAP_BYTES });
        for start in (0..length).step_by(block.len()) {
            spool.extend(&block[..block.len().min(length - start)])?;
        }
        spool.finish()
    }

    /// Takes the array as rows of this width, and moves each to its position.
    pub fn reorder(&mut self, width: usize, positions: impl Iterator<Item = usize>) -> Result<()> {
        let mut moved = Self::zeroed(self.len())?;
        let target = &mut *moved;
        for (row, position) in self.chunks_exact(width).zip(positions) {
            match row {
                [value] => target[position] = *value,
                _ => target[position * width..][..width].copy_from_slice(row),
            }
        }
        *self = moved;
        Ok(())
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

pub fn temporary_file() -> Result<File> {
    tempfile::tempfile().with_context(no_room)
}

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
