//! Whether a record sums up the rows above it.

use super::kind::ColumnType;

/// What spreadsheets and their users call a row of totals.
const TOTALS: &str = "total totals subtotal subtotals sum average mean ytd summe zwischensumme gesamt gesamtsumme \
    ergebnis gesamtergebnis mittelwert somme moyenne suma promedio soma totale totaal subtotaal eindtotaal summa \
    итог итого всего 合计 小计 总计 合計 小計 総計 합계 소계";

/// The text's runs of letters. One letter alone is no word.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|run| run.chars().nth(1).is_some())
}

pub fn has_total(text: &str) -> bool {
    words(text).map(str::to_lowercase).any(|word| TOTALS.split(' ').any(|total| total == word))
}

/// What one column of numbers comes to. Its tests take a value, and the worth of that value's last digit.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    sum: f64,
    count: f64,
    nonzero: usize,
    /// The largest magnitude.
    peak: f64,
}

impl Totals {
    pub fn add(self, value: f64) -> Self {
        let (nonzero, peak) = (self.nonzero + usize::from(value != 0.0), self.peak.max(value.abs()));
        if value.is_nan() {
            self
        } else {
            Self { sum: self.sum + value, count: self.count + 1.0, nonzero, peak }
        }
    }

    /// The totals of each column of these rows.
    pub fn of<'a>(rows: impl Iterator<Item = &'a Vec<String>> + Clone, types: &[ColumnType]) -> Vec<Self> {
        let values =
            |column: usize| rows.clone().filter_map(move |cells| types[column].number(cells.get(column)?));
        (0..types.len()).map(|column| values(column).fold(Self::default(), Self::add)).collect()
    }

    /// Whether the value is the sum, beyond what chance would give. A spreadsheet adds up digits that it hides.
    pub fn is_sum(&self, value: f64, unit: f64) -> bool {
        let slack = unit * (0.5 + self.count.sqrt() / 2.0) + 1e-9 * value.abs();
        let is_telling = value.abs() > 1.5 * self.peak.max(slack) || 1e3 * slack < self.peak;
        self.nonzero >= 5 && (value - self.sum).abs() <= slack && is_telling
    }

    pub fn is_mean(&self, value: f64, unit: f64) -> bool {
        (value - self.sum / self.count).abs() <= unit / 2.0 && 1e2 * unit < self.peak
    }

    pub fn is_huge(&self, value: f64, unit: f64) -> bool {
        self.count >= 5.0 && value.abs() > 4.0 * self.peak.max(unit)
    }
}

/// Whether at least half of a record's numbers pass a test against the totals of their columns. Some may be ratios.
pub fn agrees(
    cells: &[String],
    types: &[ColumnType],
    totals: &[Totals],
    test: fn(&Totals, f64, f64) -> bool,
) -> bool {
    let passes = |((text, column), totals): ((&String, &ColumnType), &Totals)| {
        let value = column.number(text).filter(|_| totals.count > 0.0)?;
        let decimals = value.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
        Some(test(totals, value, 0.1_f64.powi(decimals as i32)))
    };
    let (passed, failed): (Vec<_>, Vec<_>) =
        cells.iter().zip(types).zip(totals).filter_map(passes).partition(|&passes| passes);
    passed.len() >= failed.len().max(1)
}

/// Whether the first two rows with a word such as "Total" in the `label` column add up the rows above them. The
/// word alone proves nothing, since "average" may as well be a symbol.
pub fn shows_subtotals(rows: &[Vec<String>], label: usize, types: &[ColumnType]) -> bool {
    let is_marked = |cells: &Vec<String>| cells.get(label).is_some_and(|text| has_total(text));
    // Two sums in a row are convincing even if each has only two terms.
    let is_sum =
        |totals: &Totals, value, unit| Totals { nonzero: 3 * totals.nonzero, ..*totals }.is_sum(value, unit);
    let adds_up = |(last, above): &(&Vec<String>, &[Vec<String>])| {
        is_marked(last) && agrees(last, types, &Totals::of(above.iter(), types), is_sum)
    };
    rows.split_inclusive(is_marked).take(2).filter_map(<[_]>::split_last).filter(adds_up).count() == 2
}
