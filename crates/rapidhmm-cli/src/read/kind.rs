//! The type of each column, found by parsing its first cells.

use std::cmp::Ordering;
use std::collections::HashSet;

use anyhow::{Result, bail};
use rapidhmm_table::{RowOrder, Schema, TimeKind, Times, find_column, quoted};

use super::cell::Cell;
use super::head::{Declared, Head};
use super::number::{CURRENCIES, NumberFormat, is_number, split_suffix};
use super::time::TimeFormat;

/// What a command says of the columns, each given by its place.
#[derive(Clone, Default)]
pub struct Uses {
    /// The columns that the model reads, in its order. A cell of theirs that does not parse is an error.
    pub needed: Vec<usize>,
    /// Whether any other column may turn out to be needed.
    pub may_need_all: bool,
    pub numbers: Vec<usize>,
    pub symbols: Vec<usize>,
    pub groups: Vec<usize>,
    pub times: Vec<usize>,
    pub labels: Option<usize>,
}

#[derive(Clone)]
pub enum Kind {
    Numbers,
    /// Times, with the nanoseconds of a tick. There are several formats only if no cell so far tells them apart.
    Times {
        formats: Vec<TimeFormat>,
        kind: TimeKind,
        nanoseconds: i64,
    },
    Text,
    Unread,
}

/// How to parse one column.
#[derive(Clone)]
pub struct ColumnType {
    pub kind: Kind,
    /// Every kind has one, since it knows the words for a missing value.
    pub numbers: NumberFormat,
}

impl ColumnType {
    /// The type of each column. `cells` holds the first cells of each.
    pub fn of_all(
        head: &Head,
        cells: &[Vec<&str>],
        schema: &Schema,
        uses: &Uses,
        is_live: bool,
    ) -> Result<Vec<Self>> {
        let is_money = |text: &&str| (text.contains('(') || text.contains(CURRENCIES)) && is_number(text);
        let has_money = cells.iter().flatten().any(is_money);
        let [as_numbers, as_symbols] = [&uses.numbers, &uses.symbols].map(HashSet::<&usize>::from_iter);
        let column_type = |(column, cells): (usize, &Vec<&str>)| {
            let own = schema
                .missing_in
                .iter()
                .filter(|(name, _)| find_column(&head.names, name).ok() == Some(column));
            let missing =
                schema.missing.iter().chain(own.map(|(_, words)| words)).flatten().cloned().collect();
            let (decimal, zero, has_magnitudes) = (head.decimal, schema.zero.clone(), schema.magnitudes);
            let numbers = NumberFormat { decimal, missing, zero, has_magnitudes, is_dash_unclear: false }
                .fitted_to(cells, has_money);
            let is_unknown_label = |text: &str| uses.labels == Some(column) && text == "-1";
            let filled: Vec<_> = cells
                .iter()
                .copied()
                .filter(|text| !numbers.is_missing(text) && !is_unknown_label(text))
                .collect();
            let pattern = schema.text.time_format.clone().map(TimeFormat::Pattern);
            let mut formats = TimeFormat::fitting(&filled, pattern.into_iter());
            // A format such as %Y fits many a measurement, so numbers are times only in the column named as such.
            let is_spelled_time =
                !formats.is_empty() && (uses.times.is_empty() || uses.times.contains(&column));
            let kind = match head.declared.get(column) {
                Some(Declared::Unread) => Kind::Unread,
                _ if as_symbols.contains(&column) || uses.groups.contains(&column) => Kind::Text,
                _ if as_numbers.contains(&column) => Kind::Numbers,
                Some(&Declared::Times(kind, nanoseconds)) => {
                    Kind::Times { formats: Vec::new(), kind, nanoseconds }
                }
                Some(Declared::Categories(_)) => Kind::Text,
                Some(Declared::Numbers) if !is_spelled_time => Kind::Numbers,
                None if holds_numbers(&filled)
                    && !(is_spelled_time && (uses.times.contains(&column) || filled[0].len() > 5)) =>
                {
                    Kind::Numbers
                }
                _ => {
                    if formats.is_empty() {
                        formats = TimeFormat::fitting(&filled, TimeFormat::all());
                    }
                    if formats.len() > 1 && !is_live {
                        formats = vec![steadiest(formats, &filled, &head.names[column], schema)?];
                    }
                    let kind = formats.first().map(|format| format.kind(&filled));
                    kind.map_or(Kind::Text, |kind| Kind::Times { formats, kind, nanoseconds: 1000 })
                }
            };
            Ok(Self { kind, numbers })
        };
        cells.iter().enumerate().map(column_type).collect()
    }

    /// A cell of a column of times as ticks, if it is a time or is missing.
    pub fn ticks(&self, cell: Cell) -> Option<i64> {
        let Kind::Times { formats, .. } = &self.kind else { return None };
        if let Cell::Time(ticks, _) = cell {
            return Some(ticks);
        }
        let text = cell.text();
        let parsed = formats.iter().find_map(|format| format.parse(&text));
        parsed.or_else(|| self.numbers.is_missing(&text).then_some(Times::MISSING))
    }

    /// The number that a cell of a column of numbers spells, if any.
    pub fn number(&self, text: &str) -> Option<f64> {
        let Kind::Numbers = self.kind else { return None };
        self.numbers.parse(Cell::of_text(text)).ok().filter(|value| !value.is_nan())
    }

    /// Whether a cell is a number or a time, as its column asks.
    pub fn has_value(&self, cell: Cell) -> bool {
        match self.kind {
            Kind::Numbers => {
                self.numbers.parse(cell).map_or_else(|_| is_number(&cell.text()), |value| !value.is_nan())
            }
            _ => self.ticks(cell).is_some_and(|ticks| ticks != Times::MISSING),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::Unread)
    }
}

/// Whether most of these cells are numbers. A mistyped cell must not turn its column into symbols.
fn holds_numbers(cells: &[&str]) -> bool {
    let most =
        |test: &dyn Fn(&str) -> bool| 2 * cells.iter().filter(|text| test(text)).count() >= cells.len();
    most(&is_number) || {
        let (numbers, words): (HashSet<&str>, HashSet<&str>) = cells.iter().partition(|text| is_number(text));
        let (amounts, units): (HashSet<_>, HashSet<_>) =
            words.iter().filter_map(|text| split_suffix(text)).unzip();
        // However often it comes, one word among many different numbers most likely means "missing". Amounts such
        // as "2.48M" and "12 kg" are numbers too, though a few codes such as "1B" and "2B" are not.
        let has_amounts = amounts.len() >= 10 || amounts.iter().any(|amount| amount.contains(['.', ',']));
        let is_amount = |text: &str| split_suffix(text).is_some_and(|_| has_amounts || text.contains(' '));
        (words.len() == 1 && numbers.len() >= 10)
            || (units.len() <= 5
                && most(&|text| is_number(text) || is_amount(text))
                && !super::time::is_time(cells[0]))
    }
}

/// Of several formats that fit, as day-first and month-first do up to the 12th, the one under which the times turn
/// back least. Fails if the order of the rows would depend on the choice.
fn steadiest(formats: Vec<TimeFormat>, cells: &[&str], name: &str, schema: &Schema) -> Result<TimeFormat> {
    let steps = |format: TimeFormat| {
        let times: Vec<_> = cells.iter().filter_map(|text| format.parse(text)).collect();
        let steps: Vec<_> = times.windows(2).map(|pair| pair[1].cmp(&pair[0])).collect();
        let [falls, rises] =
            [Ordering::Less, Ordering::Greater].map(|way| steps.iter().filter(|&&step| step == way).count());
        (falls.min(rises), steps, format)
    };
    let mut readings: Vec<_> = formats.into_iter().map(steps).collect();
    readings.sort_by_key(|reading| reading.0);
    let (turns, best, format) = readings.remove(0);
    let is_rival = |(other_turns, steps, _): &(usize, Vec<Ordering>, _)| match schema.order {
        Some(RowOrder::Time) => turns > 0 || (*other_turns == 0 && *steps != best),
        Some(_) => false,
        None => *other_turns == 0 && *steps != best,
    };
    if readings.iter().any(is_rival) {
        bail!(
            "column {}: in dates such as {}, the day or the month could come first; say which with --time-format, \
             as in --time-format %d/%m/%Y",
            quoted(name),
            quoted(cells[0])
        );
    }
    Ok(format)
}
