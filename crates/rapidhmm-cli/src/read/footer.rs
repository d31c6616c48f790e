//! Totals and footnotes below a table, which could pass for more observations.

use anyhow::Result;

use super::cell::Cell;
use super::head::{Head, is_listed};
use super::kind::ColumnType;
use super::rows::{Fault, OddRecord, RowRules, Verdict, has_total, words};

/// How many of the last rows are studied.
pub const TAIL_ROWS: usize = 200;
/// The most rows of totals at the end of a table.
const FOOTER_ROWS: usize = 8;

/// What one column of numbers comes to.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    sum: f64,
    count: f64,
    nonzero: usize,
    /// The largest magnitude.
    peak: f64,
}

impl Totals {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        values.filter(|value| !value.is_nan()).fold(
            Self::default(),
            |Self { sum, count, nonzero, peak }, value| Self {
                sum: sum + value,
                count: count + 1.0,
                nonzero: nonzero + usize::from(value != 0.0),
                peak: peak.max(value.abs()),
            },
        )
    }

    /// Whether the value is the sum, beyond what chance would give. A spreadsheet adds up digits that it hides.
    fn is_sum(&self, (value, unit): (f64, f64)) -> bool {
        let slack = unit * (0.5 + self.count.sqrt() / 2.0) + 1e-9 * value.abs();
        let is_telling = value.abs() > 1.5 * self.peak.max(slack) || 1e3 * slack < self.peak;
        self.nonzero >= 5 && (value - self.sum).abs() <= slack && is_telling
    }

    fn is_mean(&self, (value, unit): (f64, f64)) -> bool {
        (value - self.sum / self.count).abs() <= unit / 2.0 && 1e2 * unit < self.peak
    }
}

/// A record's number in a column, and the worth of its last digit.
fn amount(cells: &[String], column: usize, types: &[ColumnType]) -> Option<(f64, f64)> {
    let value = types[column]
        .numbers
        .parse(Cell::of_text(cells.get(column)?))
        .ok()
        .filter(|value| !value.is_nan())?;
    let decimals = value.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Some((value, 0.1_f64.powi(decimals as i32)))
}

/// Whether at least half of a record's numbers pass a test against the totals of their columns. Some may be ratios.
fn agrees(
    cells: &[String],
    types: &[ColumnType],
    totals: &[(usize, Totals)],
    test: fn(&Totals, (f64, f64)) -> bool,
) -> bool {
    let each =
        totals.iter().filter_map(|(column, totals)| Some(test(totals, amount(cells, *column, types)?)));
    let (passed, failed): (Vec<_>, Vec<_>) = each.partition(|&passes| passes);
    passed.len() >= failed.len().max(1)
}

fn totals_of<'a>(
    rows: impl Iterator<Item = &'a Vec<String>> + Clone,
    columns: &[usize],
    types: &[ColumnType],
) -> Vec<(usize, Totals)> {
    let totals = |column| Totals::of(rows.clone().filter_map(|cells| Some(amount(cells, column, types)?.0)));
    columns.iter().map(|&column| (column, totals(column))).collect()
}

/// Whether the first two rows with a word such as "Total" in the `label` column add up the rows above them. The
/// word alone proves nothing, since "average" may as well be a symbol.
pub fn shows_subtotals(head: &Head, label: usize, measures: &[usize], types: &[ColumnType]) -> bool {
    let is_marked = |cells: &Vec<String>| cells.get(label).is_some_and(|text| has_total(text));
    let adds_up = |rows: &&[Vec<String>]| {
        let (last, above) = (&rows[rows.len() - 1], &rows[..rows.len() - 1]);
        let is_sum =
            |totals: &Totals, amount| Totals { nonzero: 3 * totals.nonzero, ..*totals }.is_sum(amount);
        is_marked(last) && agrees(last, types, &totals_of(above.iter(), measures, types), is_sum)
    };
    head.sample.split_inclusive(is_marked).take(2).filter(adds_up).count() == 2
}

/// The end of a table.
pub struct Ending<'a> {
    pub head: &'a Head,
    pub types: &'a [ColumnType],
    pub rules: &'a RowRules,
    /// The columns of numbers that were read, less the clock.
    pub measures: &'a [usize],
    /// The last rows that parsed.
    pub tail: &'a [OddRecord],
    /// The records below them.
    pub below: &'a [OddRecord],
    /// The totals of the measures over all rows before the given one.
    pub totals_before: &'a dyn Fn(usize) -> Vec<(usize, Totals)>,
}

impl Ending<'_> {
    /// The first record of the footer, if there is one. Fails if a record may be either data or a part of it.
    pub fn footer(&self) -> Result<Option<&OddRecord>> {
        let last = self.below.last().or(self.tail.last()).map_or(0, |record| record.line);
        let total = self.first_total_among_rows(last)?;
        let adds_up = |record: &OddRecord| {
            let is_either = |totals: &Totals, amount| totals.is_sum(amount) || totals.is_mean(amount);
            self.has_amounts(record)
                && agrees(&record.cells, self.types, &(self.totals_before)(record.row), is_either)
        };
        let has_totals = total.is_some()
            || self.below.iter().any(|record| record.verdict == Verdict::Total || adds_up(record));
        let last_row = self.tail.iter().rfind(|record| !record.cells.concat().is_empty());
        for record in self.below {
            let first = record.cells.iter().find(|text| !text.is_empty()).map_or("", String::as_str);
            let is_labelled = first.starts_with(char::is_alphabetic);
            let is_set_off = has_totals
                || first.contains(": ")
                || last_row.is_some_and(|row| self.below[0].line > row.line + 1);
            let is_footer = match record.verdict {
                Verdict::Stray(Fault::WordsOrSymbol) => is_set_off,
                Verdict::Stray(Fault::NoTime) => (is_labelled && has_totals) || adds_up(record),
                Verdict::Stray(Fault::Ragged) => is_labelled && has_totals,
                _ => true,
            };
            if !is_footer {
                return Err(record.refusal(self.head, last));
            }
        }
        Ok(total.or(self.below.first()))
    }

    /// The first of the last rows that is a total, though it parses as data. One that has a time never is.
    fn first_total_among_rows(&self, last: u64) -> Result<Option<&OddRecord>> {
        let &Self { tail, types, rules, .. } = self;
        let label = |record: &OddRecord| record.cells.get(rules.label?).cloned();
        let is_free = |record: &&OddRecord| {
            let has_time =
                rules.clock.is_some_and(|clock| types[clock].has_value(Cell::of_text(&record.cells[clock])));
            !has_time && !is_listed(&rules.keep, record.line)
        };
        let has_own_label = |index: usize| {
            let own = label(&tail[index]).filter(|own| words(own).next().is_some());
            own.is_some() && tail[..index].iter().all(|record| label(record) != own)
        };
        let start = tail.len() - tail.iter().rev().take_while(is_free).take(FOOTER_ROWS).count();
        let labels_repeat = 2 * (0..start).filter(|&index| has_own_label(index)).count() < start;
        for (index, record) in tail.iter().enumerate().skip(start.max(2)) {
            let follows_blank = tail[index - 1].cells.concat().is_empty();
            let is_marked = has_own_label(index) || rules.clock.is_some() || follows_blank;
            let nearby = totals_of(tail[..index].iter().map(|record| &record.cells), self.measures, types);
            let is_huge = agrees(&record.cells, types, &nearby, |totals, (value, unit)| {
                totals.count >= 5.0 && value.abs() > 4.0 * totals.peak.max(unit)
            });
            // Adding up a large file takes time, so there has to be a reason.
            let is_new = (has_own_label(index) && labels_repeat) || rules.clock.is_some();
            let totals = if is_huge || is_new || record.row < 100_000 {
                (self.totals_before)(record.row)
            } else {
                Vec::new()
            };
            let is_sum = agrees(&record.cells, types, &totals, Totals::is_sum);
            let is_named = has_own_label(index)
                && self.has_amounts(record)
                && label(record).is_some_and(|text| has_total(&text));
            // Only other totals and footnotes may follow a total.
            let ends_table =
                (index + 1..tail.len()).all(|later| has_own_label(later) || !self.has_amounts(&tail[later]));
            // What stands above a total under a label of its own, such as the least value, may belong to it.
            let first = (start..index)
                .rev()
                .take_while(|&above| labels_repeat && has_own_label(above))
                .last()
                .unwrap_or(index);
            if is_marked && is_sum && ends_table && first == index {
                return Ok(Some(record));
            } else if ends_table
                && (is_sum
                    || is_named
                    || (is_new && (is_huge || agrees(&record.cells, types, &totals, Totals::is_mean))))
            {
                return Err(tail[first].refusal(self.head, last));
            }
        }
        Ok(None)
    }

    fn has_amounts(&self, record: &OddRecord) -> bool {
        self.measures.iter().any(|&column| amount(&record.cells, column, self.types).is_some())
    }
}
