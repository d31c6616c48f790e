//! The flags that say how to read a data file.

use std::ops::RangeInclusive;

use encoding_rs::Encoding;

use super::spelling::Decimal;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the data")]
pub struct ReadOptions {
    /// The column that tells sequences apart; their rows need not be adjacent
    #[arg(short, long, value_name = "COLUMN")]
    pub group: Option<String>,

    /// The character between cells, or "tab", "space" or "none" [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,

    /// The decimal mark [default: detected]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Decimal>,

    /// Whether the first row names the columns [default: detected]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,

    /// Lines to leave out, as in 1-3,120
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = range::<u64>)]
    pub skip: Vec<RangeInclusive<u64>>,

    /// What means "missing" besides an empty cell, in place of NA, NaN, null and the like
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    pub missing: Option<Vec<String>>,

    /// The encoding of a file that has no byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,

    /// Take the rows in the file's order even if their dates run backwards
    #[arg(long)]
    pub file_order: bool,

    /// The group column of the data that the model was fitted to, for use if these data have it too.
    #[arg(skip)]
    pub usual_group: Option<String>,
}

impl ReadOptions {
    pub fn encoding(&self) -> &'static Encoding {
        self.encoding.unwrap_or(encoding_rs::UTF_8)
    }

    #[inline]
    pub fn skips(&self, line: u64) -> bool {
        self.skip.iter().any(|lines| lines.contains(&line))
    }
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
        b"none" => Ok(super::delimited::NO_DELIMITER),
        &[byte] if byte != b'"' && byte.is_ascii() => Ok(byte),
        _ => Err("give one ASCII character, or \"tab\", \"space\" or \"none\""),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("try utf-8, utf-16le, windows-1252, latin1, shift_jis or gbk")
}
