//! From named, typed columns to the data of a hidden Markov model.
//!
//! Every front end hands its columns over as a [`Table`], and this crate decides the rest, so that one table and
//! one model give one answer everywhere. A [`Reading`] settles which rows form each sequence, which column is the
//! time, in what order the rows are read and which columns are modelled. Its [`Schema`] goes into the model
//! file, and is applied to later tables. `docs/data.md` states the rules.
//!
//! ```
//! use rapidhmm::{Emission, FitOptions, Model, emission::Poisson};
//! use rapidhmm_table::{Column, FrontEnd, Reading, Request, Table};
//!
//! let (years, storms) = ([2024, 2023, 2022, 2021, 2020, 2019], [9_u8, 12, 11, 1, 0, 2]);
//! let columns = vec![Column::numbers("year", &years), Column::numbers("storms", &storms)];
//! let reading = Reading::new(Table::new(columns, FrontEnd::Python)?, &Request::for_fit())?;
//! assert_eq!((reading.time_columns(), reading.rest()), (&[0][..], &[1][..]));
//!
//! let mut model = Model::from_emissions(vec![Emission::new(Poisson, 2, 1)?.named(["storms"])?])?;
//! let encoding = reading.encode(&reading.fields(&model)?)?;
//! reading.call(&encoding, |data| model.fit(data, &FitOptions::default()))?;
//!
//! // The engine has read the oldest year first.
//! let (_, states) = reading.call(&encoding, |data| model.viterbi(data))?;
//! assert_eq!((states, reading.input_row(0)), (vec![0, 0, 0, 1, 1, 1], 5));
//! # Ok::<(), rapidhmm::Error>(())
//! ```

#![warn(missing_docs)]

mod choice;
mod column;
mod encoding;
mod fields;
mod fill_codes;
mod follower;
mod formula;
mod future;
mod grid;
mod groups;
mod labels;
mod names;
mod order;
mod panels;
mod permutation;
mod reading;
mod request;
mod roles;
pub mod store;
mod symbols;
mod table;
mod time;
mod weights;
mod wording;

pub use choice::Part;
pub use column::{Codes, Column, Number, Numbers, Text, TimeKind, Times, Values};
pub use encoding::Encoding;
pub use fields::{Field, input_columns, source_columns};
pub use follower::{Batch, Follower};
pub use formula::{Derivation, Formula, Past, Survey, covariates_at, expand};
pub use future::future_columns;
pub use grid::{Setting, Sweep};
pub use names::{canonical, find_column};
pub use permutation::Positions;
pub use rapidhmm::schema::{Alphabet, Covariates, DecimalMark, Design, RowOrder, Schema, TextFormat};
pub use reading::Reading;
pub use request::{Purpose, Request, Rest};
pub use symbols::sort_symbols;
pub use table::{Naming, Table};
pub use time::iso::parse_iso;
pub use wording::{FrontEnd, Note, quoted, shell_word};

/// Returns [`rapidhmm::Error::Input`] with the formatted message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err(rapidhmm::Error::Input(format!($($message)+)))
    };
}
pub(crate) use refuse;
