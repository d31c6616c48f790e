//! Allocations that fail with [`Error::OutOfMemory`] instead of aborting the process.
//!
//! Use these wherever the size comes from the caller: rows × states, states², a count of symbols or of samples.
//! Each takes a `purpose`, which is formatted only on failure and should name the sizes involved. Multiply
//! lengths with `saturating_mul`, so that an overflow is refused like any other size that is too large.
//!
//! ```
//! use rapidhmm::{Error, memory};
//!
//! let (rows, states) = (usize::MAX / 2, 8);
//! let table = memory::filled(rows.saturating_mul(states), 0.0, format_args!("{rows} rows of {states} states"));
//! assert!(matches!(table, Err(Error::OutOfMemory { .. })));
//! ```

use std::fmt::Display;

use crate::{Error, Result};

/// An empty vector with room for `len` values.
pub fn with_capacity<T>(len: usize, purpose: impl Display) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| out_of_memory::<T>(len, purpose))?;
    Ok(values)
}

/// A vector of `len` zeros. Like `vec![0; len]`, it takes fresh pages from the system without writing to them.
pub fn zeros<T: bytemuck::Zeroable>(len: usize, purpose: impl Display) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| out_of_memory::<T>(len, purpose))
}

/// A vector of `len` copies of `value`.
pub fn filled<T: Clone>(len: usize, value: T, purpose: impl Display) -> Result<Vec<T>> {
    let mut values = with_capacity(len, purpose)?;
    values.resize(len, value);
    Ok(values)
}

/// Fails unless `len` values of type `T` could be allocated now. Call it with the total before a job that makes
/// many allocations, or makes them in code that cannot return an error. It touches no page, so it is cheap.
pub fn check_room<T>(len: usize, purpose: impl Display) -> Result<()> {
    // Without `black_box`, the compiler may remove an allocation that is never used and assume that it succeeded.
    with_capacity::<T>(len, purpose).map(|probe| drop(std::hint::black_box(probe)))
}

fn out_of_memory<T>(len: usize, purpose: impl Display) -> Error {
    Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()), purpose: purpose.to_string() }
}

/// A number of bytes, as an error message gives it.
pub(crate) fn size_in_words(bytes: usize) -> String {
    match bytes {
        usize::MAX => "more bytes than can be addressed".into(),
        1_000_000_000.. => format!("{:.1} GB", bytes as f64 / 1e9),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
