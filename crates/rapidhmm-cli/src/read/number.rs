//! Numbers and missing values, as people and spreadsheets spell them.

use std::collections::HashMap;

use rapidhmm_table::{DecimalMark, canonical, quoted, shell_word};

use super::cell::{ACCOUNTING_ZERO, Cell};
use super::plain;

pub const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
const DIGIT_GROUPERS: [char; 7] = ['.', ',', ' ', '\u{202f}', '\u{2009}', '\'', '’'];
/// These mean "missing" among numbers, in any case.
#[rustfmt::skip]
const MISSING: [&str; 27] = [
    "na", "", "nan", "null", "-", "none", "nil", "missing", "unknown", "no data", "not available", "<na>", "-nan", "nat",
    "--", "---", "–", "—", ".", "..", "...", "…", "?", "\\n", "#div/0!", "#value!", "#num!",
];
/// So do these initials, once a point, a slash or `#` shows them to be such: `k.A.`, `n/d`, `s. d.`, `#NV`.
const MISSING_INITIALS: [&str; 11] = ["na", "nd", "ka", "nv", "nb", "nc", "nr", "nvt", "sd", "bd", "нд"];

/// The mark before a number's fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Decimal {
    Point,
    Comma,
    /// Nothing settles it: 1.234 is read as a fraction, and 1,234 is refused.
    #[default]
    LikelyPoint,
    /// Nothing settles it, and both 1.234 and 1,234 are refused.
    Unknown,
}

impl Decimal {
    /// The mark that the user gives, or else the one under which more cells parse, or else `self`.
    pub fn settled<'a>(
        self,
        given: Option<DecimalMark>,
        columns: impl Iterator<Item = Vec<&'a str>>,
    ) -> Self {
        let (mut lead_of_points, mut unsettled) = (0_isize, self);
        for column in columns {
            let (mut hundreds, mut unclear) = (0, Vec::new());
            for text in &column {
                match (parse(text, '.'), parse(text, ',')) {
                    (Some(_), None) => lead_of_points += 1,
                    (None, Some(_)) => lead_of_points -= 1,
                    (Some(a), Some(b)) if a != b => unclear.push((text.contains('.'), a.abs().min(b.abs()))),
                    (whole, _) => {
                        hundreds += usize::from(whole.is_some_and(|n| (1e2..1e3).contains(&n.abs())))
                    }
                }
            }
            // Beside 963 and 987, the mark in 1,120 groups thousands.
            if hundreds * 20 >= column.len() && unclear.iter().all(|&(_, value)| value < 100.0) {
                for (has_point, _) in unclear {
                    match (has_point, self) {
                        (false, _) => lead_of_points += 1,
                        (true, Self::Unknown) => lead_of_points -= 1,
                        (true, _) => unsettled = Self::Unknown,
                    }
                }
            }
        }
        match (given, lead_of_points) {
            (Some(DecimalMark::Point), _) | (None, 1..) => Self::Point,
            (Some(DecimalMark::Comma), _) | (None, ..0) => Self::Comma,
            (None, 0) => unsettled,
        }
    }
}

/// How one column spells its numbers.
#[derive(Clone, Default)]
pub struct NumberFormat {
    pub decimal: Decimal,
    /// The user's words for a missing value.
    pub missing: Vec<String>,
    /// The user's words for zero.
    pub zero: Vec<String>,
    pub has_magnitudes: bool,
    /// Whether a lone dash could be an accountant's zero as well as a missing value.
    pub is_dash_unclear: bool,
}

/// Why a cell cannot be read as a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    NoNumber,
    EitherMark(f64, f64),
    OtherMark,
    ZeroOrMissing,
    MagnitudeOrUnit,
}

impl NumberFormat {
    /// Learns what only a column as a whole can tell: whether its dashes may be zeros, and its letters magnitudes.
    pub fn fitted_to(mut self, cells: &[&str], table_has_money: bool) -> Self {
        if table_has_money && !cells.iter().any(|text| text.contains('0') && self.spelled(text) == Ok(0.0)) {
            self.is_dash_unclear = true;
        }
        // One letter alone may be a unit, as in 300K. It is none in money, or in a column that steps from one
        // power of a thousand to the next.
        let mut sizes = HashMap::<u8, Vec<f64>>::new();
        for (digits, power) in cells.iter().map(|text| magnitude(text).unwrap_or((text, 0))) {
            self.has_magnitudes |= power > 0 && digits.contains(CURRENCIES);
            sizes
                .entry(power)
                .or_default()
                .extend(self.spelled(digits).map(f64::abs).ok().filter(|&n| n < 1e3));
        }
        self.has_magnitudes |= sizes.iter().any(|(&power, below)| {
            let high = below.iter().copied().fold(0.0, f64::max);
            // Among bare numbers, one letter is more likely a slip.
            let above = sizes.get(&(power + 3)).filter(|above| power > 0 || above.len() > 1);
            above.is_some_and(|above| above.iter().any(|size| 10.0 * size < high))
        });
        self
    }

    /// Reads every `stride`th cell that has no ornament. A value that is not finite is left to [`Self::parse`].
    pub fn parse_plain(&self, cells: &[Cell], stride: usize, values: &mut [f64]) {
        let mark = if self.decimal == Decimal::Comma { b',' } else { b'.' };
        plain::read_column(cells, stride, values, (self.decimal != Decimal::Unknown).then_some(mark));
    }

    /// The cell as a finite number, or NaN if it is missing.
    pub fn parse(&self, cell: Cell) -> Result<f64, Flaw> {
        let text = match cell {
            Cell::Number(value) if !value.is_infinite() => return Ok(value),
            _ => &*cell.text(),
        };
        match text {
            _ if self.zero.iter().any(|word| word == text) => Ok(0.0),
            _ if self.missing.iter().any(|word| word == text) => Ok(f64::NAN),
            "-" if cell == Cell::Padded(ACCOUNTING_ZERO) => Ok(0.0),
            "-" | "–" | "—" if self.is_dash_unclear => Err(Flaw::ZeroOrMissing),
            _ if self.is_missing(text) => Ok(f64::NAN),
            _ => self.spelled(text).or_else(|flaw| match magnitude(text).ok_or(flaw)? {
                // Multiplying would round a second time.
                (digits, power) if self.has_magnitudes => {
                    parse(&format!("{}e{power}", self.spelled(digits)?), '.').ok_or(Flaw::NoNumber)
                }
                _ => Err(Flaw::MagnitudeOrUnit),
            }),
        }
    }

    pub fn is_missing(&self, text: &str) -> bool {
        let is_among = |words: &[&str], text: &str| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let initials = || text.replace(['.', '/', '#', ' '], "");
        self.missing.iter().any(|word| word == text)
            || (!text.ends_with(|c: char| c.is_ascii_digit())
                && (is_among(&MISSING, text)
                    || (text.contains(['.', '/', '#']) && is_among(&MISSING_INITIALS, &initials()))))
    }

    fn spelled(&self, text: &str) -> Result<f64, Flaw> {
        let value = match self.decimal {
            Decimal::Point => parse(text, '.'),
            Decimal::Comma => parse(text, ','),
            unsettled => match (parse(text, '.'), parse(text, ',')) {
                (Some(a), Some(b)) if a != b && (unsettled == Decimal::Unknown || text.contains(',')) => {
                    return Err(Flaw::EitherMark(a, b));
                }
                (a, b) => a.or(b),
            },
        };
        let truth = || ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
        let flaw = || if is_number(text) { Flaw::OtherMark } else { Flaw::NoNumber };
        value.or_else(|| Some(truth()? as f64)).ok_or_else(flaw)
    }

    /// The cause, and the way out that fits it, for a cell of the column of this name.
    pub fn explain(&self, flaw: Flaw, text: &str, name: &str) -> String {
        let missing =
            format!("--missing {}", shell_word(&[&self.missing[..], &[text.into()]].concat().join(",")));
        let problem = match flaw {
            Flaw::EitherMark(a, b) => {
                format!("could be {a} or {b}; say which with --decimal point or --decimal comma")
            }
            Flaw::OtherMark => {
                "has another decimal mark than the rest of the file; correct it, or set --decimal".into()
            }
            Flaw::ZeroOrMissing => {
                format!(
                    "could be zero or a missing value, beside sums of money; say which with --zero {text} or {missing}"
                )
            }
            Flaw::MagnitudeOrUnit => {
                "ends in a magnitude or a unit; if K, M, B and T are thousands, millions, billions \
                and trillions, add --magnitudes, or else remove the letter"
                    .into()
            }
            Flaw::NoNumber if split_suffix(text).is_some() => format!(
                "is not a finite number; remove the letters, or if the column holds codes, add --family {}=categorical",
                shell_word(name)
            ),
            Flaw::NoNumber if ["t", "tr", "trace", "bdl", "zero"].contains(&&*text.to_lowercase()) => {
                format!(
                    "is not a finite number; if it stands for a trace, add --zero {text}; if for no value, {missing}"
                )
            }
            Flaw::NoNumber => {
                format!("is not a finite number; correct it, or if it stands for no value, add {missing}")
            }
        };
        format!("{} {problem}", quoted(text))
    }
}

/// Whether the text is a number under either decimal mark.
pub fn is_number(text: &str) -> bool {
    parse(text, '.').or_else(|| parse(text, ',')).is_some()
}

/// A number and the letters after it: `12kg`, `2.48 M`.
pub fn split_suffix(text: &str) -> Option<(&str, &str)> {
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '°');
    (number.len() < text.len() && is_number(number)).then(|| (number.trim_end(), &text[number.len()..]))
}

/// The digits of `2.48M`, and its power of ten.
fn magnitude(text: &str) -> Option<(&str, u8)> {
    let (digits, suffix) = split_suffix(text)?;
    let thousands =
        [["K", "k"], ["M", "mn"], ["B", "bn"], ["T", "tn"]].iter().position(|s| s.contains(&suffix))?;
    Some((digits, 3 + 3 * thousands as u8))
}

/// Reads a number as a spreadsheet shows it: `1 234,5`, `$1,234.50`, `12%` (as 12), `−3` or `(3)`.
fn parse(text: &str, decimal: char) -> Option<f64> {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| c.is_whitespace() || c == '%' || CURRENCIES.contains(&c))
    }
    if decimal == '.'
        && let Ok(value) = text.parse::<f64>()
    {
        return Some(value).filter(|value| value.is_finite());
    }
    // An accountant's zero: `$ -`.
    if text.contains(CURRENCIES) && bare(text) == "-" {
        return Some(0.0);
    }
    let text = canonical(text.into());
    let text = bare(&text);
    let negated = text.strip_prefix(['-', '−']).or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    // Accounting programs put the sign last. "12-" may as well be an open range, so it takes a fraction.
    let negated = negated
        .or_else(|| text.strip_suffix('-').filter(|text| text.contains(decimal) && !text.ends_with(decimal)));
    let text = bare(negated.or(text.strip_prefix('+')).unwrap_or(text));

    let (whole, rest) = text.split_at(text.find([decimal, 'e', 'E']).unwrap_or(text.len()));
    let mut plain = String::with_capacity(text.len());
    let groups = whole.split(DIGIT_GROUPERS).count();
    for (index, group) in whole.split(DIGIT_GROUPERS).enumerate() {
        let fits = match index {
            0 => groups == 1 || ((1..=3).contains(&group.len()) && !group.starts_with('0')),
            // India groups by twos above the thousands: 12,34,567.
            _ => group.len() == 3 || (group.len() == 2 && index + 1 < groups && whole.contains(',')),
        };
        if !fits || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        plain += group;
    }
    plain.extend(rest.chars().map(|c| if c == decimal { '.' } else { c }));
    let value: f64 = plain.parse().ok().filter(|value: &f64| value.is_finite())?;
    Some(if negated.is_some() { -value } else { value })
}

#[cfg(test)]
mod tests;
