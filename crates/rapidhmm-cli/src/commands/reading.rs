//! The flags that say how to read a data file.

use std::ops::RangeInclusive;

use encoding_rs::Encoding;
use rapidhmm_table::{DecimalMark, RowOrder, Schema, TextFormat};

use crate::read::NO_DELIMITER;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the data")]
pub struct ReadOptions {
    /// The columns that tell sequences apart; their rows need not be adjacent
    #[arg(short, long, value_name = "COLUMNS", value_delimiter = ',')]
    group: Vec<String>,

    /// Take all rows as one sequence, though a column seems to tell several apart
    #[arg(long, conflicts_with = "group")]
    one_sequence: bool,

    /// A column of known states, empty where unknown: numbers from 0, or names
    #[arg(long, value_name = "COLUMN")]
    labels: Option<String>,

    /// A column with the weight of each row's sequence; 3 counts as three copies
    #[arg(long, value_name = "COLUMN")]
    weights: Option<String>,

    /// The column of times, or its parts from the coarsest to the finest [default: detected]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    time: Vec<String>,

    /// How the times are spelled, in the codes of strftime: %d/%m/%Y [default: detected]
    #[arg(long, value_name = "CODES")]
    time_format: Option<String>,

    /// Sort the rows of each sequence by time
    #[arg(long, conflicts_with_all = ["file_order", "newest_first"])]
    sort: bool,

    /// Take the rows in the file's order, whatever their times
    #[arg(long)]
    file_order: bool,

    /// Take the rows from the last to the first [default: if their times fall throughout]
    #[arg(long, conflicts_with = "file_order")]
    newest_first: bool,

    /// What else means "missing", in any column or in one: -999,wind=99. Among symbols, words replace NA and the like
    #[arg(long, value_name = "[COLUMN=]WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Vec<String>,

    /// What means zero among numbers, such as a dash
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    zero: Vec<String>,

    /// Numbers that are real values though they look like codes for "missing", such as -999
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',', allow_hyphen_values = true)]
    real: Vec<f64>,

    /// Read K, M, B and T after a number as thousands, millions, billions and trillions [default: detected]
    #[arg(long)]
    magnitudes: bool,

    /// The sheet of a workbook [default: the only one with a table]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,

    /// The character between cells, or "tab", "space" or "none" [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,

    /// The decimal mark [default: detected]
    #[arg(long, value_name = "point|comma", value_parser = decimal_mark)]
    decimal: Option<DecimalMark>,

    /// Whether a row names the columns [default: detected]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,

    /// Lines to leave out, as in 1-3,120
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = range::<u64>)]
    skip: Vec<RangeInclusive<u64>>,

    /// Lines that are data though they look like notes, units or totals; or "all"
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = lines_or_all)]
    keep: Vec<RangeInclusive<u64>>,

    /// The encoding of a file that has no byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

impl ReadOptions {
    /// What the flags say of the table.
    pub fn schema(&self) -> Schema {
        let orders = [
            (self.sort, RowOrder::Time),
            (self.file_order, RowOrder::Rows),
            (self.newest_first, RowOrder::Reversed),
        ];
        let mut schema = Schema {
            groups: (self.one_sequence || !self.group.is_empty()).then(|| self.group.clone()),
            labels: self.labels.clone(),
            weights: self.weights.clone(),
            time: self.time.clone(),
            order: orders.into_iter().find_map(|(is_given, order)| is_given.then_some(order)),
            zero: self.zero.clone(),
            real: self.real.clone(),
            magnitudes: self.magnitudes,
            text: TextFormat {
                delimiter: self.delimiter,
                decimal: self.decimal,
                header: self.header,
                encoding: self.encoding.map(|encoding| encoding.name().into()),
                time_format: self.time_format.clone(),
                sheet: self.sheet.clone(),
                skip: self.skip.clone(),
                keep: self.keep.clone(),
                fingerprint: None,
            },
            ..Schema::default()
        };
        for word in &self.missing {
            match word.rsplit_once('=').filter(|(column, _)| !column.trim_matches(['<', '>', '=']).is_empty())
            {
                Some((column, word)) => schema.missing_in.entry(column.into()).or_default().push(word.into()),
                None => schema.missing.get_or_insert_default().push(word.clone()),
            }
        }
        schema
    }
}

fn decimal_mark(text: &str) -> Result<DecimalMark, &'static str> {
    match text {
        "point" | "." => Ok(DecimalMark::Point),
        "comma" | "," => Ok(DecimalMark::Comma),
        _ => Err("give \"point\" or \"comma\""),
    }
}

fn lines_or_all(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    // The largest whole number that every reader of JSON holds exactly.
    if text == "all" { Ok(1..=1 << 53) } else { range(text) }
}

/// Reads "3" or "2-6".
pub fn range<T: std::str::FromStr + PartialOrd + From<u8>>(
    text: &str,
) -> Result<RangeInclusive<T>, &'static str> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    match (low.trim().parse(), high.trim().parse()) {
        (Ok(low), Ok(high)) if T::from(1) <= low && low <= high => Ok(low..=high),
        _ => Err("give a whole number from 1 up, or a rising range such as 2-6"),
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        b"none" => Ok(NO_DELIMITER),
        &[byte] if byte != b'"' && byte.is_ascii() => Ok(byte),
        _ => Err("give one ASCII character, or \"tab\", \"space\" or \"none\""),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("try utf-8, utf-16le, windows-1252, latin1, shift_jis or gbk")
}
