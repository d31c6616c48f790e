//! How a file spells its numbers and its missing values.

use std::borrow::Cow;

use super::cell::{Cell, quoted};
use super::notation::{is_number, parse};
use super::options::Words;
use super::plain;

/// These mean "missing" in any column, in exactly this case: "None" and "?" may well be symbols.
const MISSING: [&str; 17] = [
    "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "<NA>", "n.a.", "k.A.", "k. A.", "n/d", "N/D",
    "n.d.", "#NV", "#N/D",
];
/// These mean "missing" among numbers, in any case.
const MISSING_NUMBER: [&str; 27] = [
    "na",
    "nan",
    "null",
    "-",
    "none",
    "nil",
    "missing",
    "unknown",
    "no data",
    "not available",
    "<na>",
    "-nan",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
    "...",
    "…",
    "?",
    "\\n",
    "#n/a",
    "#div/0!",
    "#value!",
    "#num!",
    "н/д",
];
/// So do these initials, once a point, a slash or `#` shows them to be such: `k.A.`, `n/d`, `s. d.`, `#NV`.
const MISSING_INITIALS: [&str; 10] = ["na", "nd", "ka", "nv", "nb", "nc", "nr", "nvt", "sd", "bd"];

/// The mark before a number's fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
    /// Nothing settles it: 1.234 is read as a fraction, and 1,234 is refused.
    #[value(skip)]
    LikelyPoint,
    /// Nothing settles it, and both 1.234 and 1,234 are refused.
    #[value(skip)]
    Unknown,
}

impl Decimal {
    /// Lets each column of a sample vote. `fallback` stands when no cell speaks for either mark.
    pub fn detect(columns: &[Vec<&str>], fallback: Self) -> Self {
        let (mut points, mut commas, mut unsettled) = (0, 0, fallback);
        for column in columns {
            let readings = column.iter().map(|text| (text, parse(text, '.'), parse(text, ',')));
            let (mut hundreds, mut unclear) = (0, Vec::new());
            for reading in readings {
                match reading {
                    (_, Some(_), None) => points += 1,
                    (_, None, Some(_)) => commas += 1,
                    (text, Some(a), Some(b)) if a != b => unclear.push((text, a.abs().min(b.abs()))),
                    (_, Some(whole), _) if (100.0..1000.0).contains(&whole.abs()) => hundreds += 1,
                    _ => {}
                }
            }
            // Beside 963 and 987, the mark in 1,120 groups thousands.
            if hundreds * 20 >= column.len() && unclear.iter().all(|&(_, value)| value < 100.0) {
                points += unclear.iter().filter(|(text, _)| text.contains(',')).count();
                let dotted = unclear.iter().filter(|(text, _)| text.contains('.')).count();
                if fallback == Self::Unknown {
                    commas += dotted;
                } else if dotted > 0 {
                    unsettled = Self::Unknown;
                }
            }
        }
        match points.cmp(&commas) {
            std::cmp::Ordering::Greater => Self::Point,
            std::cmp::Ordering::Less => Self::Comma,
            std::cmp::Ordering::Equal => unsettled,
        }
    }
}

/// Why a cell cannot be read as a number.
#[derive(Debug, PartialEq)]
pub enum Flaw {
    /// The way out depends on the rest of its row.
    NoNumber,
    /// The cause and the way out.
    Other(String),
}

#[derive(Clone, Debug)]
pub struct Spelling {
    pub decimal: Decimal,
    pub words: Words,
    /// The missing values that are numbers: declaring -999 missing also covers -999.0.
    missing_values: Vec<f64>,
}

impl Spelling {
    pub fn new(decimal: Decimal, words: Words) -> Self {
        let missing_values = words.missing.iter().flatten().filter_map(|word| word.parse().ok()).collect();
        Self { decimal, words, missing_values }
    }

    /// The cell as a finite number, or NaN if it is missing.
    pub fn number(&self, cell: Cell) -> Result<f64, Flaw> {
        match cell.text() {
            text if self.words.zero.iter().any(|word| *word == text) => Ok(0.0),
            text if self.is_missing_number(&text) => Ok(f64::NAN),
            text => self.any_number(&text),
        }
    }

    /// Whether the user has said what this text means.
    pub fn is_declared(&self, text: &str) -> bool {
        self.words.missing.iter().flatten().chain(&self.words.zero).any(|word| word == text)
    }

    /// The flag that makes this text missing, besides those that already are.
    pub fn missing_flag(&self, text: &str) -> String {
        let words: Vec<_> = self.words.missing.iter().flatten().map(String::as_str).chain([text]).collect();
        format!("--missing {}", shell_word(&words.join(",")))
    }

    /// Reads every `stride`th cell, if it has no ornament. A value that does not [stand](Self::stands) is left
    /// to [`Self::number`].
    pub fn plain_numbers(&self, cells: &[Cell], stride: usize, values: &mut [f64]) {
        let mark = match self.decimal {
            Decimal::Point | Decimal::LikelyPoint => Some(b'.'),
            Decimal::Comma => Some(b','),
            Decimal::Unknown => None,
        };
        match mark {
            _ if plain::short(cells, stride, values, mark) => {}
            Some(b'.') => plain::with_points(cells, stride, values),
            Some(_) => plain::with_commas(cells, stride, values),
            None => values.fill(f64::NAN),
        }
    }

    /// With no early exit, this is vectorised.
    pub fn all_stand(&self, values: &[f64]) -> bool {
        self.missing_values.is_empty()
            && values.iter().fold(true, |all, value| all & (value.abs() <= f64::MAX))
    }

    #[inline]
    pub fn stands(&self, value: f64) -> bool {
        value.is_finite() && (self.missing_values.is_empty() || !self.missing_values.contains(&value))
    }

    fn any_number(&self, text: &str) -> Result<f64, Flaw> {
        let value = match self.decimal {
            Decimal::Point => parse(text, '.'),
            Decimal::Comma => parse(text, ','),
            unsettled => match (parse(text, '.'), parse(text, ',')) {
                (Some(a), Some(b)) if a != b && (unsettled == Decimal::Unknown || text.contains(',')) => {
                    return Err(Flaw::Other(format!(
                        "{} could be {a} or {b}; say which with --decimal point or --decimal comma",
                        quoted(text)
                    )));
                }
                (a, b) => a.or(b),
            },
        };
        match value {
            Some(value) => Ok(if self.missing_values.contains(&value) { f64::NAN } else { value }),
            None if text.eq_ignore_ascii_case("true") => Ok(1.0),
            None if text.eq_ignore_ascii_case("false") => Ok(0.0),
            None if is_number(text) => Err(Flaw::Other(format!(
                "{} has another decimal mark than the rest of the file; correct it, or set --decimal",
                quoted(text)
            ))),
            None => Err(Flaw::NoNumber),
        }
    }

    /// The cell as a symbol, unless it is missing. The user's words replace the usual ones, so that "NA" can be a
    /// symbol; numbers alone do not.
    pub fn symbol<'a>(&self, cell: Cell<'a>) -> Option<Cow<'a, str>> {
        let is_usual = |text: &str| {
            MISSING.contains(&text)
                && self.words.missing.iter().flatten().count() == self.missing_values.len()
        };
        Some(cell.text()).filter(|text| !self.is_listed_missing(text) && !is_usual(text))
    }

    pub fn is_missing_number(&self, text: &str) -> bool {
        let is_among = |words: &[&str], text: &str| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let has_initials = || {
            text.contains(['.', '/', '#'])
                && is_among(&MISSING_INITIALS, &text.replace(['.', '/', '#', ' '], ""))
        };
        self.is_listed_missing(text)
            || (!text.ends_with(|c: char| c.is_ascii_digit())
                && (is_among(&MISSING_NUMBER, text) || has_initials()))
    }

    fn is_listed_missing(&self, text: &str) -> bool {
        text.is_empty() || self.words.missing.iter().flatten().any(|word| word == text)
    }
}

/// The text as it would be typed after a flag.
pub fn shell_word(text: &str) -> String {
    let is_plain = text.len() <= 60 && text.chars().all(|c| c.is_alphanumeric() || "-+.,/_".contains(c));
    if is_plain { text.into() } else { quoted(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, decimal: Decimal) -> Result<f64, Flaw> {
        let (spelling, mut quick) = (Spelling::new(decimal, Words::default()), [0.0]);
        spelling.plain_numbers(&[Cell::Text(text)], 1, &mut quick);
        let general = spelling.number(Cell::Text(text));
        assert!(!spelling.stands(quick[0]) || general == Ok(quick[0]), "{text}");
        general
    }

    #[test]
    fn numbers_are_read_as_spreadsheets_show_them() {
        for text in [
            "-1234.5",
            "-1,234.5",
            "−1 234.5",
            "($1,234.50)",
            "-1'234.5",
            "-1.2345E3",
            "-1234.5 %",
            "1,234.50-",
            "－１２３４．５",
        ] {
            assert_eq!(read(text, Decimal::Point), Ok(-1234.5), "{text}");
        }
        for text in ["1234,5", "1.234,5", "1\u{a0}234,5 €", "+1,2345e+03"] {
            assert_eq!(read(text, Decimal::Comma), Ok(1234.5), "{text}");
        }
    }

    #[test]
    fn the_quick_path_rounds_as_the_standard_library_does() {
        for (index, decimals) in
            (0..20_000_u64).flat_map(|index| (0..18).map(move |decimals| (index, decimals)))
        {
            let text = format!("{:.decimals$}", (index as f64).tan() * 10_f64.powi(index as i32 % 7));
            assert_eq!(read(&text, Decimal::Point), Ok(text.parse().unwrap()));
            assert_eq!(read(&text.replace('.', ","), Decimal::Comma), Ok(text.parse().unwrap()));
        }
    }

    #[test]
    fn what_only_resembles_a_number_is_refused() {
        for text in ["8O1", "1,23", "12 34", "1.2.3", "--1", "inf", "1e999", "0,123", "e5", "$", "12-", "10²"]
        {
            assert!(read(text, Decimal::Point).is_err(), "{text}");
        }
    }

    #[test]
    fn an_unsettled_mark_is_refused_only_where_it_matters() {
        assert_eq!(read("1,5", Decimal::Unknown), Ok(1.5));
        assert_eq!(read("1.234", Decimal::LikelyPoint), Ok(1.234));
        for refusal in [read("1.234", Decimal::Unknown), read("1,234", Decimal::LikelyPoint)] {
            assert!(matches!(refusal, Err(Flaw::Other(message)) if message.contains("--decimal")));
        }
    }
}
