//! Totals and footnotes below a table, which could pass for more observations.

use anyhow::Result;

use super::cell::Cell;
use super::head::is_listed;
use super::parse::Parser;
use super::rows::{Class, OddRecord, RowRules};
use super::totals::{Totals, agrees, has_total, words};

/// The most rows of totals at the end of a table.
const FOOTER_ROWS: usize = 8;
/// Up to this many rows are added up even if nothing marks the last ones as totals.
const QUICKLY_ADDED_ROWS: usize = 100_000;

/// The totals of each column over the rows before the given one.
type TotalsBefore<'a> = &'a dyn Fn(usize) -> Vec<Totals>;

/// The first record of the footer, if there is one, given the last rows and the records below them. Fails if a
/// record may be either data or a part of the footer.
pub fn find<'a>(
    parser: &Parser,
    rows: &'a [OddRecord],
    below: &'a [OddRecord],
    totals_before: TotalsBefore,
) -> Result<Option<&'a OddRecord>> {
    let Parser { head, types, rules: Some(rules), .. } = parser else { return Ok(None) };
    let last = below.last().or(rows.last()).map_or(0, |record| record.line);
    let total = first_total(parser, rules, rows, totals_before).map_err(|row| row.refusal(head, last))?;
    let is_either = |totals: &Totals, value, unit| totals.is_sum(value, unit) || totals.is_mean(value, unit);
    let adds_up = |record: &OddRecord| {
        record.class != Class::Note && agrees(&record.cells, types, &totals_before(record.row), is_either)
    };
    let has_totals =
        total.is_some() || below.iter().any(|record| record.class == Class::Total || adds_up(record));
    let last_row = rows.iter().rfind(|row| !row.is_blank());
    let follows_blank = below.first().zip(last_row).is_some_and(|(first, row)| first.line > row.line + 1);
    let may_be_data = |record: &&OddRecord| {
        let first = record.cells.iter().find(|text| !text.is_empty()).map_or("", String::as_str);
        let is_among_totals = has_totals && first.starts_with(char::is_alphabetic);
        match record.class {
            Class::WordsOrSymbol => !has_totals && !follows_blank && !first.contains(": "),
            Class::NoTime => !is_among_totals && !adds_up(record),
            Class::Ragged => !is_among_totals,
            _ => false,
        }
    };
    below
        .iter()
        .find(may_be_data)
        .map_or(Ok(total.or(below.first())), |record| Err(record.refusal(head, last)))
}

/// The first of the last rows that is a total, though it parses as data; or, as an error, the first that may be
/// one. A row that has a time never is.
fn first_total<'a>(
    parser: &Parser,
    rules: &RowRules,
    rows: &'a [OddRecord],
    totals_before: TotalsBefore,
) -> Result<Option<&'a OddRecord>, &'a OddRecord> {
    let types = &parser.types;
    let has_value =
        |row: &OddRecord, column: usize| types[column].has_value(Cell::of_text(&row.cells[column]));
    let may_be_total = |row: &&OddRecord| {
        !rules.clock.is_some_and(|clock| has_value(row, clock)) && !is_listed(&rules.keep, row.line)
    };
    let label = |index: usize| rules.label.map_or("", |column| &rows[index].cells[column]);
    let has_own_label = |index: usize| {
        words(label(index)).next().is_some() && (0..index).all(|above| label(above) != label(index))
    };
    let has_values = |index: usize| (0..types.len()).any(|column| has_value(&rows[index], column));
    // Only other totals and footnotes may follow a total.
    let ends_table =
        |index: usize| (index + 1..rows.len()).all(|later| has_own_label(later) || !has_values(later));

    let start = rows.len() - rows.iter().rev().take_while(may_be_total).take(FOOTER_ROWS).count();
    let labels_repeat = 2 * (0..start).filter(|&index| has_own_label(index)).count() < start;
    let stands_out = |index: usize| labels_repeat && has_own_label(index);
    for index in (start.max(2)..rows.len()).filter(|&index| has_values(index) && ends_table(index)) {
        let (row, is_unusual) = (&rows[index], stands_out(index) || rules.clock.is_some());
        let nearby = Totals::of(rows[..index].iter().map(|row| &row.cells), types);
        let is_huge = agrees(&row.cells, types, &nearby, Totals::is_huge);
        let is_worth_adding = is_huge || is_unusual || row.row < QUICKLY_ADDED_ROWS;
        let totals = if is_worth_adding { totals_before(row.row) } else { Vec::new() };
        let [is_sum, is_mean] =
            [Totals::is_sum, Totals::is_mean].map(|test| agrees(&row.cells, types, &totals, test));
        if is_sum && (is_unusual || has_own_label(index) || rows[index - 1].is_blank()) {
            return Ok(Some(row));
        } else if is_sum
            || (is_unusual && (is_huge || is_mean))
            || (has_own_label(index) && has_total(label(index)))
        {
            // What stands above a total under a label of its own, such as the least value, may belong to it.
            return Err(
                &rows[(start..index).rev().take_while(|&above| stands_out(above)).last().unwrap_or(index)]
            );
        }
    }
    Ok(None)
}
