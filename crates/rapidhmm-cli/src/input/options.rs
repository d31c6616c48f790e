//! The flags that say how to read a data file.

use std::ops::RangeInclusive;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::spelling::Decimal;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the data")]
pub struct ReadOptions {
    /// The column that tells sequences apart; their rows need not be adjacent
    #[arg(short, long, value_name = "COLUMN")]
    pub group: Option<String>,

    #[command(flatten)]
    pub words: Words,

    #[command(flatten)]
    pub form: Form,

    /// The group column of the data that the model was fitted to, for use if these data have it too.
    #[arg(skip)]
    pub usual_group: Option<String>,

    /// The file that the model was fitted to.
    #[arg(skip)]
    pub known_file: Option<KnownFile>,
}

/// What is said of the meaning of cells. It holds for every file of one source, so a model remembers it.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Words {
    /// What else means "missing"; among symbols, words replace NA, NaN, null and the like
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    pub missing: Option<Vec<String>>,

    /// What means zero among numbers, such as a dash
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    pub zero: Vec<String>,

    /// Numbers that are real values though they look like codes for "missing", such as -999
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',', allow_hyphen_values = true)]
    pub real: Vec<f64>,

    /// Read K, M, B and T after a number as thousands, millions, billions and trillions [default: detected]
    #[arg(long)]
    pub magnitudes: bool,
}

impl Words {
    /// Fills in what these leave open.
    pub fn or(self, other: Self) -> Self {
        let is_open = |word: &String| !self.missing.iter().flatten().any(|missing| missing == word);
        Self {
            zero: self.zero.into_iter().chain(other.zero.into_iter().filter(is_open)).collect(),
            missing: self.missing.or(other.missing),
            real: [self.real, other.real].concat(),
            magnitudes: self.magnitudes || other.magnitudes,
        }
    }
}

/// What is said of how one file is written. It would be wrong for the next file, and unseen.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Form {
    /// The character between cells, or "tab", "space" or "none" [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,

    /// The decimal mark [default: detected]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Decimal>,

    /// Whether a row names the columns [default: detected]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,

    /// Lines to leave out, as in 1-3,120
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = range::<u64>)]
    pub skip: Vec<RangeInclusive<u64>>,

    /// Lines that are data though they look like notes, units or totals; or "all"
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = lines_or_all)]
    keep: Vec<RangeInclusive<u64>>,

    /// The encoding of a file that has no byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,

    /// Take the rows in the file's order even if their times run backwards
    #[arg(long)]
    pub file_order: bool,

    /// Take the rows from the last to the first [default: if their times fall throughout]
    #[arg(long, conflicts_with = "file_order")]
    pub newest_first: bool,
}

/// A file, and the flags with which it was read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownFile {
    pub fingerprint: String,
    #[serde(flatten)]
    pub form: Form,
}

impl ReadOptions {
    /// If this is the file that the model knows, what was said of it fills in what the flags leave open.
    pub fn for_file(&self, fingerprint: &str) -> Self {
        let known = self.known_file.clone().filter(|known| known.fingerprint == fingerprint);
        Self { form: self.form.clone().or(known.map(|known| known.form).unwrap_or_default()), ..self.clone() }
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.form.encoding.unwrap_or(encoding_rs::UTF_8)
    }

    #[inline]
    pub fn skips(&self, line: u64) -> bool {
        self.form.skip.iter().any(|lines| lines.contains(&line))
    }

    pub fn keeps(&self, line: u64) -> bool {
        self.form.keep.iter().any(|lines| lines.contains(&line))
    }
}

impl Form {
    fn or(self, other: Self) -> Self {
        let either = |own: Vec<_>, other| if own.is_empty() { other } else { own };
        Self {
            delimiter: self.delimiter.or(other.delimiter),
            decimal: self.decimal.or(other.decimal),
            header: self.header.or(other.header),
            skip: either(self.skip, other.skip),
            keep: either(self.keep, other.keep),
            encoding: self.encoding.or(other.encoding),
            file_order: self.file_order || (other.file_order && !self.newest_first),
            newest_first: self.newest_first || (other.newest_first && !self.file_order),
        }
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
        b"none" => Ok(super::delimited::NO_DELIMITER),
        &[byte] if byte != b'"' && byte.is_ascii() => Ok(byte),
        _ => Err("give one ASCII character, or \"tab\", \"space\" or \"none\""),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("try utf-8, utf-16le, windows-1252, latin1, shift_jis or gbk")
}
