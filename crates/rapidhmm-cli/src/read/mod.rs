//! From the bytes of a file to typed columns. What the columns mean is left to `rapidhmm-table`.
//!
//! 1. [`Source`] tells the format by its first bytes, and gives a `Head`: the names and the first rows.
//! 2. [`Parser`] types each column by parsing those rows, unless the file declares its types.
//! 3. Each format yields batches of cells, which threads parse side by side. Only a row that fails to parse is
//!    looked at again, by `rows`, to see whether it is a note or a total.
//! 4. [`Loaded`] gathers the values in arrays, which go to temporary files when they are large.

mod bed;
mod bytes;
mod cell;
mod delimited;
mod dictionary;
mod fasta;
mod footer;
mod head;
mod header;
mod kind;
mod load;
mod npy;
mod number;
mod parquet;
mod parse;
mod plain;
mod rows;
mod signature;
mod source;
mod time;
mod time_type;
mod totals;
mod workbook;

pub use self::bytes::{is_standard_stream, unpacked};
pub use self::cell::{Batch, Cell, number_text};
pub use self::delimited::NO_DELIMITER;
pub use self::head::Head;
pub use self::kind::Uses;
pub use self::load::Loaded;
pub use self::number::is_number;
pub use self::parse::Parser;
pub use self::source::Source;
