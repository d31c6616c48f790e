//! One sheet of an Excel or OpenDocument workbook. Its cells keep their types.

use std::fs::File;
use std::io::Cursor;
use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result, bail};
use calamine::{Data, Reader, SheetType, SheetVisible};
use jiff::civil::DateTime;
use memmap2::Mmap;
use rapidhmm_table::{TextFormat, quoted};

use super::cell::{BATCH_CELLS, Batch, Batches, Cell, Grid, Visit, texts};
use super::head::{Head, is_listed};
use super::header;
use super::time::DAY;
use super::time_type::{TimeStyle, TimeType};
use crate::terminal::list;

static DATE: TimeType = TimeType { nanoseconds: 1000, style: TimeStyle::Day };
static MOMENT: TimeType = TimeType { nanoseconds: 1000, style: TimeStyle::Local };
static CLOCK: TimeType = TimeType { nanoseconds: 1000, style: TimeStyle::Clock };
static DURATION: TimeType = TimeType { nanoseconds: 1000, style: TimeStyle::Duration };

pub struct Sheet {
    cells: calamine::Range<Data>,
    /// Whether any date in each column has a time of day.
    has_times: Vec<bool>,
    width: usize,
    /// The rows above the data, and those that the user leaves out.
    skip: Vec<RangeInclusive<u64>>,
}

impl Sheet {
    pub fn open(file: &File, format: &TextFormat, expected: &[&str]) -> Result<(Head, Self)> {
        let (name, cells, has_others) = choose(file, format.sheet.as_deref(), expected)?;
        let mut has_times = vec![false; cells.width()];
        for (_, column, cell) in cells.used_cells() {
            has_times[column] |= matches!(cell, Data::DateTime(time) if time.as_f64().fract() != 0.0);
        }
        let mut sheet = Self { width: cells.width(), cells, has_times, skip: format.skip.clone() };
        let records = (0..sheet.cells.height())
            .map(|row| (sheet.number(row)..sheet.number(row + 1), texts(&sheet.row(row))));
        let (mut head, first) =
            header::find(header::filled_records(records, format), Head::new([], true), format, expected)?;
        // Numbers that are cells of their own have no decimal mark, so only those that are stored as text tell it.
        let spelled = |column| {
            sheet.cells.rows().filter_map(move |row| calamine::DataType::get_string(&row[column])).take(1000)
        };
        head.decimal =
            head.decimal.settled(format.decimal, (0..sheet.width).map(|column| spelled(column).collect()));
        head.notes
            .extend(has_others.then(|| format!("sheet {} is read; --sheet names another", quoted(&name))));
        sheet.width = head.names.len();
        sheet.skip.push(0..=first - 1);
        Ok((head, sheet))
    }

    pub fn batches(&self) -> Batches<'_> {
        let (rows, step) = (self.cells.height(), BATCH_CELLS.div_ceil(self.width));
        let batch = move |start| SheetRows { sheet: self, rows: start..rows.min(start + step) };
        Box::new((0..rows).step_by(step).map(move |start| Ok(Box::new(batch(start)) as Box<dyn Batch>)))
    }

    /// The number that the spreadsheet shows beside a row.
    fn number(&self, row: usize) -> u64 {
        u64::from(self.cells.start().map_or(0, |start| start.0)) + row as u64 + 1
    }

    fn row(&self, row: usize) -> Vec<Cell<'_>> {
        self.cells[row].iter().zip(&self.has_times).map(|(data, &has_times)| cell(data, has_times)).collect()
    }
}

/// The sheet that the user names, or else the only one that holds a table; and whether it was one of several.
fn choose(
    file: &File,
    wanted: Option<&str>,
    expected: &[&str],
) -> Result<(String, calamine::Range<Data>, bool)> {
    // SAFETY: the map is only read. As with any program, the file must not change while it runs.
    let bytes = unsafe { Mmap::map(file) }?;
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(&bytes[..])).ok().context(
        "this is a zip archive or an Office file, but no workbook that can be read; unpack it, or remove its password",
    )?;
    let (all, mut sheets) = (book.sheets_metadata().to_vec(), Vec::new());
    for sheet in all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        if wanted
            .map_or(sheet.visible == SheetVisible::Visible, |name| name.eq_ignore_ascii_case(&sheet.name))
        {
            let cells = book
                .worksheet_range(&sheet.name)
                .with_context(|| format!("sheet {}", quoted(&sheet.name)))?;
            sheets.push((sheet.name.clone(), cells));
        }
    }
    if let (Some(name), []) = (wanted, &sheets[..]) {
        let names = list(all.iter().map(|sheet| quoted(&sheet.name)));
        bail!("there is no sheet {}; choose from {names} with --sheet", quoted(name));
    }
    sheets.retain(|(_, cells)| !cells.is_empty());
    let has_others = sheets.len() > 1;
    let has_names = |cells: &calamine::Range<Data>| {
        cells.rows().take(50).any(|row| expected.iter().all(|name| row.iter().any(|cell| cell == *name)))
    };
    let has_numbers = |cells: &calamine::Range<Data>| {
        cells
            .rows()
            .filter(|row| row.iter().any(|cell| matches!(cell, Data::Int(_) | Data::Float(_))))
            .nth(9)
            .is_some()
    };
    for holds_table in [&has_names as &dyn Fn(&_) -> bool, &has_numbers] {
        if sheets.iter().any(|(_, cells)| holds_table(cells)) {
            sheets.retain(|(_, cells)| holds_table(cells));
        }
    }
    if sheets.len() > 1 {
        bail!(
            "the sheets {} could each hold the data; name one with --sheet",
            list(sheets.iter().map(|sheet| quoted(&sheet.0)))
        );
    }
    let (name, cells) = sheets.pop().context("the workbook is empty")?;
    Ok((name, cells, has_others))
}

fn cell(data: &Data, has_times: bool) -> Cell<'_> {
    match data {
        Data::Int(value) => Cell::Integer(*value),
        Data::Float(value) => Cell::Number(*value),
        Data::Bool(value) => Cell::Text(if *value { "True" } else { "False" }),
        Data::String(text) | Data::DateTimeIso(text) => Cell::of_text(text),
        Data::DurationIso(text) => {
            let ticks = text.parse::<jiff::SignedDuration>().map(|length| length.as_micros() as i64);
            ticks.map_or(Cell::of_text(text), |ticks| Cell::Time(ticks, &DURATION))
        }
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            // A workbook's times are good to the millisecond.
            let ticks = ((time.as_f64() * (DAY / 1000) as f64).round() as i64).saturating_mul(1000);
            Cell::Time(ticks, if time.is_duration() { &DURATION } else { &CLOCK })
        }
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let [month, day, hour, minute, second] =
                [month, day, hour, minute, second].map(|part| part as i8);
            let moment = DateTime::new(year as i16, month, day, hour, minute, second, 0);
            let ticks = moment.and_then(|moment| jiff::tz::Offset::UTC.to_timestamp(moment));
            let time_type = if has_times { &MOMENT } else { &DATE };
            ticks.map_or(Cell::Number(time.as_f64()), |at| {
                Cell::Time(at.as_microsecond() + 1000 * i64::from(milli), time_type)
            })
        }
        Data::Error(error) => Cell::Text(match error {
            calamine::CellErrorType::Div0 => "#DIV/0!",
            calamine::CellErrorType::Value => "#VALUE!",
            calamine::CellErrorType::Num => "#NUM!",
            calamine::CellErrorType::Ref => "#REF!",
            calamine::CellErrorType::Name => "#NAME?",
            _ => "#N/A",
        }),
        Data::Empty => Cell::Empty,
    }
}

struct SheetRows<'a> {
    sheet: &'a Sheet,
    rows: Range<usize>,
}

impl Batch for SheetRows<'_> {
    fn grids(&self, visit: &mut Visit) -> Result<()> {
        let (sheet, mut grid) = (self.sheet, Grid::new(self.sheet.width));
        for row in self.rows.clone().filter(|&row| !is_listed(&sheet.skip, sheet.number(row))) {
            grid.push(sheet.number(row), &sheet.row(row));
        }
        grid.hand_to(visit)
    }
}
