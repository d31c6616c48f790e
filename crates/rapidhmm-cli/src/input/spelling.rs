//! How a file spells its numbers and its missing values.

use std::borrow::Cow;

use super::cell::{Cell, quoted};
use super::notation::{is_number, parse, short_decimal};

/// These mean "missing" in any column, in exactly this case: "None" and "?" may well be symbols.
const MISSING: [&str; 8] = ["NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A"];
/// These mean "missing" among numbers, in any case.
const MISSING_NUMBER: [&str; 22] = [
    "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "nil", "missing", "-", "--", "–", "—", ".",
    "..", "?", "\\n", "#n/a", "#div/0!", "#value!", "#num!",
];

/// The mark before a number's fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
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

#[derive(Clone, Debug)]
pub struct Spelling {
    pub decimal: Decimal,
    /// The user's own spellings of a missing value, which replace the usual ones.
    pub missing: Option<Vec<String>>,
}

impl Spelling {
    /// The cell as a finite number, or NaN if it is missing. The error says what is wrong with it.
    pub fn number(&self, cell: Cell) -> Result<f64, String> {
        self.plain_number(&cell).map_or_else(|| self.unusual_number(&cell.text()), Ok)
    }

    /// The value of a cell that has no grouping, unit or other ornament. Nearly all of the reading time is spent here.
    #[inline(always)]
    pub fn plain_number(&self, cell: &Cell) -> Option<f64> {
        let value = match *cell {
            Cell::Text(text) => self.plain_text(text.as_bytes())?,
            Cell::Number(value) => value,
            Cell::Integer(value) => value as f64,
            Cell::Empty => f64::NAN,
            Cell::Escaped(_) => return None,
        };
        (!value.is_infinite() && (self.missing.is_none() || !self.is_declared_missing(value)))
            .then_some(value)
    }

    #[inline(always)]
    fn plain_text(&self, text: &[u8]) -> Option<f64> {
        // Signs come at random, and so are taken off and put back without a branch.
        let signs = usize::from(*text.first()? == b'-');
        let digits = &text[signs..];
        let size = match self.decimal {
            Decimal::Unknown => short_decimal(digits, None)?,
            Decimal::Comma => short_decimal(digits, Some(b','))?,
            _ => match short_decimal(digits, Some(b'.')) {
                Some(size) => size,
                None if digits.first()?.is_ascii_digit() => fast_float2::parse(digits).ok()?,
                None => return None,
            },
        };
        Some(size * [1.0, -1.0][signs])
    }

    /// Declaring -999 missing also covers -999.0.
    fn is_declared_missing(&self, value: f64) -> bool {
        self.missing.iter().flatten().any(|word| fast_float2::parse(word).ok() == Some(value))
    }

    fn unusual_number(&self, text: &str) -> Result<f64, String> {
        let value = match self.decimal {
            Decimal::Point => parse(text, '.'),
            Decimal::Comma => parse(text, ','),
            unsettled => match (parse(text, '.'), parse(text, ',')) {
                (Some(a), Some(b)) if a != b && (unsettled == Decimal::Unknown || text.contains(',')) => {
                    return Err(format!(
                        "{} could be {a} or {b}; say which with --decimal point or --decimal comma",
                        quoted(text)
                    ));
                }
                (a, b) => a.or(b),
            },
        };
        match value {
            Some(value) => Ok(if self.is_declared_missing(value) { f64::NAN } else { value }),
            None if self.is_missing_number(text) => Ok(f64::NAN),
            None if text.eq_ignore_ascii_case("true") => Ok(1.0),
            None if text.eq_ignore_ascii_case("false") => Ok(0.0),
            None if is_number(text) => Err(format!(
                "{} has another decimal mark than the rest of the file; correct it, or set --decimal",
                quoted(text)
            )),
            None => Err(format!(
                "{} is not a finite number; correct it, name it in --missing, leave its line out with --skip, \
                 or read the column as symbols with --family categorical",
                quoted(text)
            )),
        }
    }

    /// The cell as a symbol, unless it is missing.
    pub fn symbol<'a>(&self, cell: Cell<'a>) -> Option<Cow<'a, str>> {
        Some(cell.text()).filter(|text| !self.is_missing(text, || MISSING.contains(&&**text)))
    }

    pub fn is_missing_number(&self, text: &str) -> bool {
        self.is_missing(text, || MISSING_NUMBER.iter().any(|word| word.eq_ignore_ascii_case(text)))
    }

    fn is_missing(&self, text: &str, is_usual: impl Fn() -> bool) -> bool {
        text.is_empty()
            || self.missing.as_ref().map_or_else(is_usual, |words| words.iter().any(|word| word == text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, decimal: Decimal) -> Result<f64, String> {
        Spelling { decimal, missing: None }.number(Cell::Text(text))
    }

    #[test]
    fn numbers_are_read_as_spreadsheets_show_them() {
        for text in ["-1234.5", "-1,234.5", "−1 234.5", "($1,234.50)", "-1'234.5", "-1.2345E3", "-1234.5 %"]
        {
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
        for text in ["8O1", "1,23", "12 34", "1.2.3", "--1", "inf", "1e999", "0,123", "e5", "$"] {
            assert!(read(text, Decimal::Point).is_err(), "{text}");
        }
    }

    #[test]
    fn an_unsettled_mark_is_refused_only_where_it_matters() {
        assert_eq!(read("1,5", Decimal::Unknown), Ok(1.5));
        assert_eq!(read("1.234", Decimal::LikelyPoint), Ok(1.234));
        assert!(read("1.234", Decimal::Unknown).unwrap_err().contains("--decimal"));
        assert!(read("1,234", Decimal::LikelyPoint).unwrap_err().contains("--decimal"));
    }
}
