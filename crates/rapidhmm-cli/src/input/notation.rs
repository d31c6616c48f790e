//! Numbers and dates, as they are written in one cell.

use super::cell::half_width;

pub const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
const DIGIT_GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Up to 15 digits make an exact whole number, and one division by an exact power of ten rounds correctly.
#[inline(always)]
pub fn short_decimal(text: &[u8], mark: Option<u8>) -> Option<f64> {
    const POWERS: [f64; 15] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    if text.len() > POWERS.len() || !text.last()?.is_ascii_digit() {
        return None;
    }
    let (mut whole, mut decimals) = (0_i64, 0);
    for (index, &byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => whole = 10 * whole + i64::from(digit),
            _ if Some(byte) == mark && decimals == 0 => decimals = text.len() - 1 - index,
            _ => return None,
        }
    }
    Some(whole as f64 / POWERS[decimals])
}

/// Whether the text is a number under either decimal mark.
pub fn is_number(text: &str) -> bool {
    parse(text, '.').or_else(|| parse(text, ',')).is_some()
}

/// Whether the text is a date, a time of day or a period: 2024-03-01, 1/3/24 9:30, 1954Q3, Mar 2024.
pub fn is_date(text: &str) -> bool {
    let digits: Vec<_> = digit_runs(text).collect();
    let text = text.to_lowercase();
    let words: Vec<_> = text.split(|c: char| !c.is_alphabetic()).filter(|run| !run.is_empty()).collect();
    let is_month = |word: &&str| month(word).is_some();
    let is_marker = |word: &&str| ["t", "z", "q", "w", "m", "am", "pm", "utc", "gmt"].contains(word);
    let has_year = digits.iter().any(|run| run.len() == 4);
    let is_numeric_date = digits.len() >= 3 || (digits.len() == 2 && (has_year || text.contains(':')));
    !is_number(&text)
        && !digits.is_empty()
        && (words.iter().any(is_month) || (is_numeric_date && words.iter().all(is_marker)))
}

/// Whether the text is the English name of a month or of a day of the week, or its first three letters or more.
pub fn is_month_or_weekday(text: &str) -> bool {
    const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let text = text.trim_end_matches('.').to_lowercase();
    text.len() >= 3 && MONTHS.iter().chain(&DAYS).any(|name| name.starts_with(&text))
}

/// The month, from 1, of which this is the English name, or its first three letters or more in lower case.
pub fn month(word: &str) -> Option<u64> {
    (1..).zip(MONTHS).find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|(month, _)| month)
}

/// The text's runs of two letters or more.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|run| run.chars().nth(1).is_some())
}

/// The text's runs of digits.
pub fn digit_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty())
}

pub fn count_words(text: &str) -> usize {
    words(text).count()
}

/// A number and the letters after it: `12kg`, `2.48 M`.
pub fn split_suffix(text: &str) -> Option<(&str, &str)> {
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '°');
    (number.len() < text.len() && is_number(number)).then(|| (number.trim_end(), &text[number.len()..]))
}

/// Whether the text can only be a unit of measurement: `(m3/s)`, `[kg]`, `°C`, `km/h`, `mm`.
pub fn is_unit(text: &str) -> bool {
    const BARE: &str = "kg mg km cm mm m2 m3 ml ms sec Hz kHz mV mA Volts kW MW kWh MWh Pa hPa kPa bar mbar psi ppm ppb \
        rpm dB lux deg degC degF USD EUR";
    let is_bracketed = text.starts_with(['(', '[']) && text.ends_with([')', ']']);
    let has_sign =
        text.len() <= 12 && (text.contains(['/', '°', '%', '²', '³', 'µ']) || text.contains(CURRENCIES));
    is_bracketed || has_sign || BARE.split(' ').any(|unit| unit.eq_ignore_ascii_case(text))
}

/// Reads a number as a spreadsheet shows it: `1 234,5`, `$1,234.50`, `12%` (as 12), `−3` or `(3)`.
pub fn parse(text: &str, decimal: char) -> Option<f64> {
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
    let text = half_width(text.into());
    let text = bare(&text);
    let negated = text.strip_prefix(['-', '−']).or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    // Accounting programs put the sign last. "12-" may as well be an open range, so it takes a fraction.
    let negated = negated
        .or_else(|| text.strip_suffix('-').filter(|text| text.contains(decimal) && !text.ends_with(decimal)));
    let text = bare(negated.or(text.strip_prefix('+')).unwrap_or(text));

    let (whole, rest) = text.split_at(text.find([decimal, 'e', 'E']).unwrap_or(text.len()));
    let is_grouper = |c: char| c == '.' || c == ',' || DIGIT_GROUPERS.contains(&c);
    let mut plain = String::with_capacity(text.len());
    let groups = whole.split(is_grouper).count();
    for (index, group) in whole.split(is_grouper).enumerate() {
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
mod tests {
    use super::*;

    #[test]
    fn dates_are_told_from_numbers_and_symbols() {
        for text in ["2024-03-01", "01.03.2024", "1/3/24 9:30 PM", "1954Q3", "Mar 2024", "09:30", "2024-03"] {
            assert!(is_date(text), "{text}");
        }
        for text in ["2024", "2024.5", "1.234.567", "elk-115", "May", "10-20", "marker 3"] {
            assert!(!is_date(text), "{text}");
        }
    }
}
