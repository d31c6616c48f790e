//! What the cells of a time column look like, and so which cells are no times.

use crate::input::notation::{count_words, digit_runs, is_date, is_month_or_weekday, is_number, words};
use crate::input::{Cell, Kind, Table};

/// What spreadsheets and their users call a row of totals.
const TOTALS: &str = "total totals subtotal subtotals sum average mean ytd summe zwischensumme gesamt gesamtsumme \
    ergebnis gesamtergebnis mittelwert somme moyenne suma promedio soma totale totaal subtotaal eindtotaal summa \
    итог итого всего 合计 小计 总计 合計 小計 総計 합계 소계";

/// The text's word for a total, if it has one.
pub fn total_in(text: &str) -> Option<&str> {
    words(text).find(|word| {
        let word = word.to_lowercase();
        TOTALS.split(' ').any(|total| total == word)
    })
}

pub struct Times {
    pub column: usize,
    /// For dates, the most words and the fewest parts that one may have.
    date: Option<(usize, usize)>,
    /// Whether a row of data may leave the cell empty.
    pub is_optional: bool,
    shortest: usize,
    /// What follows the last digit of the times, if anything: "Z", " PM", or all of "Jan".
    endings: Vec<String>,
}

impl Times {
    pub fn new(table: &Table, column: usize, cells: &[&str]) -> Self {
        let usual = |measure: fn(&str) -> usize| {
            let mut sizes: Vec<_> =
                cells.iter().copied().filter(|text| is_date(text)).take(50).map(measure).collect();
            sizes.sort_unstable();
            sizes.get(sizes.len() / 2).copied().unwrap_or(0)
        };
        // Spreadsheets write midnight as a date alone, so three parts are always enough.
        let date =
            (table.kinds[column] == Kind::Dates).then(|| (usual(count_words), usual(count_parts).min(3)));
        // Rising numbers may be a measurement after all, and some tables give a date only where it changes.
        let gaps = cells.iter().filter(|text| table.spelling.is_missing_number(text)).count();
        let is_optional = (date.is_none() && !table.is_calendar[column]) || 4 * gaps > cells.len();
        let mut times = Self {
            column,
            date,
            is_optional,
            shortest: if date.is_some() { usize::MAX } else { 0 },
            endings: Vec::new(),
        };

        for &text in cells {
            if !times.surely_holds(&Cell::Text(text)) && times.holds(text) {
                times.shortest = times.shortest.min(text.len());
                if times.endings.iter().all(|usual| usual != ending(text)) {
                    times.endings.push(ending(text).into());
                }
            }
        }
        times
    }

    pub fn holds(&self, text: &str) -> bool {
        let Some((most_words, fewest_parts)) = self.date else {
            return is_number(text) || is_month_or_weekday(text);
        };
        // A date in another language is no date to us, but it has digits, and no more words than the rest.
        let words = count_words(text);
        text.contains(|c: char| c.is_ascii_digit())
            && count_parts(text) >= fewest_parts
            && (words <= most_words || (words <= 2 && is_date(text)))
            && total_in(text).is_none()
    }

    /// A quick test that nearly all times pass.
    #[inline]
    pub fn surely_holds(&self, cell: &Cell) -> bool {
        let Cell::Text(text) = *cell else { return false };
        let ends_as_usual = || self.endings.iter().any(|usual| usual == ending(text));
        match text.as_bytes() {
            bytes if bytes.len() < self.shortest => false,
            [b'-'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] => true,
            [b'0'..=b'9', ..] => ends_as_usual(),
            _ => ending(text) == text && ends_as_usual(),
        }
    }
}

fn ending(text: &str) -> &str {
    &text[text.bytes().rposition(|byte| byte.is_ascii_digit()).map_or(0, |last| last + 1)..]
}

/// How many numbers and words the text has.
fn count_parts(text: &str) -> usize {
    count_words(text) + digit_runs(text).count()
}
