//! Totals and footnotes below a table, which would pass for more observations.

use std::collections::{HashSet, VecDeque};

use anyhow::{Result, bail};

use super::Dialect;
use super::block::{Block, shown};
use super::habits::Oddity;
use super::records::Records;
use super::totals::{Agreement, Totals, numbers};
use crate::input::notation::count_words;
use crate::input::{Batch, Cell};
use crate::terminal::note;

/// The most rows of a footer, footnotes aside.
const FOOTER_ROWS: usize = 8;
/// How many of the last rows are studied.
const TAIL_ROWS: usize = 200;

struct Row<'a> {
    line: u64,
    /// Its offset in the block.
    position: usize,
    cells: Vec<Cell<'a>>,
}

/// Removes any footer from a file's last block, and fails if it cannot tell. `blocks` reads the file anew.
pub fn cut_off<I: Iterator<Item = Result<Block>>>(
    block: &mut Block,
    blocks: impl Fn() -> Result<I>,
) -> Result<()> {
    let dialect = &*block.dialect;
    let tail = last_rows(block);
    let oddity = |row: &Row| dialect.habits.oddity(&row.cells);
    // What stands beside a total, such as the least and the greatest value, goes with it.
    let is_labelled = |row: &&Row| match oddity(row) {
        Some(Oddity::NoTime(column)) => {
            row.cells.iter().take(column + 1).any(|cell| count_words(&cell.text()) > 0)
        }
        other => other.is_some(),
    };
    let ending = tail.iter().rev().take_while(is_labelled);
    let has_total = ending.clone().any(|row| oddity(row) == Some(Oddity::Subtotal));
    let summary = ending.last().filter(|_| has_total).map_or(u64::MAX, |row| row.line);
    let is_note = |row: &Row| {
        row.line >= summary
            || matches!(oddity(row), Some(Oddity::Note | Oddity::NoteOrGap | Oddity::Subtotal))
    };
    let (notes, rows): (Vec<_>, Vec<_>) =
        tail.iter().partition(|row| is_note(row) && !dialect.options.keeps(row.line));
    let free = rows.iter().rev().take_while(|row| !dialect.options.keeps(row.line)).take(FOOTER_ROWS).count();
    let first = (rows.len() - free).max(2).min(rows.len());
    let is_odd: Vec<_> = (0..rows.len()).map(|row| row >= first && is_odd(dialect, &rows, row)).collect();

    // Adding up a large file takes time, so there has to be a reason.
    let (mut nearby, mut is_huge) = (Totals::new(&dialect.habits), Vec::new());
    for (index, row) in rows.iter().enumerate() {
        is_huge.push(index >= first && nearby.is_dwarfed_by(&row.cells));
        nearby.add(&row.cells);
    }
    let is_worth_adding = !dialect.habits.measures.is_empty()
        && (block.line == 1 || is_huge.contains(&true) || is_odd.last() == Some(&true));
    let totals =
        rows.get(first).filter(|_| is_worth_adding).and_then(|row| totals_above(block, row, blocks).ok());
    let found = totals.and_then(|totals| start_of_totals(totals, &rows[first..], &is_odd[first..]));
    let data = found.map_or(rows.len(), |start| first + start);

    let odd_run = data - is_odd[..data].iter().rev().take_while(|&&is_odd| is_odd).count();
    let is_doubtful = |&row: &usize| is_huge[row] || dialect.habits.is_timeless(&rows[row].cells);
    if let (Some(row), Some(last)) = ((odd_run..data).find(is_doubtful).map(|row| rows[row]), tail.last()) {
        let lines = span(row.line, last.line);
        bail!(
            "line {}: {} looks like a row of totals or a footnote; leave it out with --skip {lines}, or take it as data with --keep {lines}",
            row.line,
            shown(&row.cells)
        );
    }
    let last_data = rows[..data].last().map_or(u64::MAX, |row| row.line);
    let footer =
        rows[data..].iter().chain(&notes).filter(|row| row.line > last_data).min_by_key(|row| row.line);
    if let Some(Row { line, position, cells }) = footer {
        let what = if found.is_some() || has_total { "totals" } else { "footnotes" };
        dialect.tell_of_footer.call_once(|| {
            note(format_args!(
                "the {what} from line {line} on ({}) are left out; --keep takes lines as data",
                shown(cells)
            ))
        });
        let end = dialect.last_value(&block.text[..*position]);
        let end = block.text[end..*position].find('\n').map_or(end, |rest| end + rest + 1);
        block.text.truncate(end);
    }
    Ok(())
}

fn span(first: u64, last: u64) -> String {
    if last > first { format!("{first}-{last}") } else { first.to_string() }
}

/// The last rows that hold anything; none if the block is faulty, which reading it will report.
fn last_rows(block: &Block) -> Vec<Row<'_>> {
    let (dialect, mut rows, mut cells) = (&*block.dialect, VecDeque::<Row>::new(), Vec::new());
    let mut records = Records::new(&block.text, dialect.delimiter, block.line);
    while !records.is_done() {
        let (line, position) = (records.line, records.position);
        if dialect.skips(line) {
            records.skip_line();
        } else if records.read(&mut cells).is_err() {
            return Vec::new();
        } else if cells.iter().any(|cell| *cell != Cell::Empty) {
            let spare = if rows.len() == TAIL_ROWS { rows.pop_front().map(|row| row.cells) } else { None };
            rows.push_back(Row {
                line,
                position,
                cells: std::mem::replace(&mut cells, spare.unwrap_or_default()),
            });
        }
    }
    rows.into()
}

/// Whether a row lacks a time, or has a label: a word in a column that has had none, or only the same few.
fn is_odd(dialect: &Dialect, rows: &[&Row], row: usize) -> bool {
    let (habits, cells) = (&dialect.habits, &rows[row].cells);
    let word = |cell: &Cell| {
        Some(cell.text().into_owned())
            .filter(|text| count_words(text) > 0 && !habits.spelling.is_missing_number(text))
    };
    let is_label = |(column, cell): (usize, &Cell)| {
        word(cell).is_some_and(|label| {
            let above: HashSet<_> =
                rows[..row].iter().filter_map(|row| word(row.cells.get(column)?)).collect();
            !above.contains(&label) && 2 * above.len() <= row
        })
    };
    habits.is_timeless(cells)
        || (numbers(habits, cells).next().is_some() && cells.iter().enumerate().any(is_label))
}

/// The totals of all rows above this one of the last block.
fn totals_above<'a, I: Iterator<Item = Result<Block>>>(
    last: &'a Block,
    row: &Row,
    blocks: impl Fn() -> Result<I>,
) -> Result<Totals<'a>> {
    let mut totals = Totals::new(&last.dialect.habits);
    for block in blocks()? {
        let mut block = block?;
        if block.is_last {
            block.text = last.text[..row.position].to_owned();
        }
        block.rows(&mut |_, cells| {
            totals.add(cells);
            Ok(())
        })?;
    }
    Ok(totals)
}

/// The first of these rows from which on all sum up the rows before it, given the totals of those above them all.
fn start_of_totals(mut totals: Totals, rows: &[&Row], is_odd: &[bool]) -> Option<usize> {
    let mut found = None;
    for start in 0..rows.len() {
        let footer = || rows[start..].iter().map(|row| totals.agreement(&row.cells)).zip(&is_odd[start..]);
        let fits = |(agreement, &is_odd): (Agreement, &bool)| is_odd || agreement >= Agreement::Close;
        let convinces = |(agreement, &is_odd): (Agreement, &bool)| {
            agreement == Agreement::Certain || (is_odd && agreement == Agreement::Close)
        };
        if footer().all(fits) && footer().any(convinces) {
            found = Some(start);
        }
        totals.add(&rows[start].cells);
    }
    found
}
