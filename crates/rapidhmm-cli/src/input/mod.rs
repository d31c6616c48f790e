//! Data files of every format, as one kind of table whose rows arrive in batches.

mod bytes;
mod calendar;
mod cell;
mod delimited;
mod direction;
pub mod fasta;
mod fill;
mod grid;
mod identity;
mod kind;
mod notation;
mod npy;
mod options;
mod parquet;
mod parquet_pages;
mod plain;
mod relay;
mod source;
mod spelling;
mod style;
mod table;

use anyhow::Result;

pub use self::bytes::is_standard_stream;
pub use self::cell::{Cell, canonical, number_text, quoted};
pub use self::fill::Extent;
pub use self::grid::{Grid, Visit};
pub use self::identity::Identity;
pub use self::kind::Kind;
pub use self::notation::is_number;
pub use self::options::{Form, KnownFile, ReadOptions, Words, range};
pub use self::source::Source;
pub use self::spelling::shell_word;
pub use self::table::Table;

pub const CHANGED: &str = "the file changed while it was being read";

/// How many rows are studied to tell what a file holds.
const SAMPLE_ROWS: usize = 1000;
/// About how many cells a batch of a binary file holds.
const BATCH_CELLS: usize = 1 << 16;

/// Some consecutive rows, which any thread can parse.
pub trait Batch: Send + Sync {
    fn grids(&self, visit: &mut Visit) -> Result<()>;

    /// Shows `visit` each row's place in its file, and a cell for each column.
    fn rows(&self, visit: &mut dyn FnMut(u64, &[Cell]) -> Result<()>) -> Result<()> {
        self.grids(&mut |grid| grid.rows().try_for_each(|(place, cells)| visit(place, cells)))
    }
}

pub type Batches<'a> = Box<dyn Iterator<Item = Result<Box<dyn Batch + 'a>>> + Send + 'a>;

/// What the start of a file shows.
pub struct Head {
    width: usize,
    names: Option<Vec<String>>,
    /// The first rows, as text.
    sample: Vec<Vec<String>>,
    /// The decimal mark, unless the sample or the user says otherwise.
    decimal: spelling::Decimal,
    /// The columns with a dash that is padded as an accountant's zero.
    padded_dashes: Vec<usize>,
}
