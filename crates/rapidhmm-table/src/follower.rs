//! Rows that arrive in batches, and have to be answered before the rest is known.

use foldhash::HashMap;
use rapidhmm::{Block, Data, Error, Model, Result, Role};

use crate::fill_codes::Extent;
use crate::formula::Before;
use crate::time::kind_of;
use crate::wording::Setting;
use crate::{Encoding, Past, Reading, Request, RowOrder, Table, TimeKind, canonical};

/// Reads one batch after another in the order of their rows, and keeps a few bytes for each sequence.
pub struct Follower<'m> {
    model: &'m Model,
    request: Request,
    checks_time: bool,
    /// The number of each sequence that has begun, by its name.
    numbers: HashMap<Box<str>, usize>,
    /// The time at which each sequence was last seen.
    latest: Vec<Option<i64>>,
    /// The column whose times must not fall, once a batch has shown one.
    time: Option<usize>,
    extents: Vec<Extent>,
    /// What the lags of formulas and the rates remember of each sequence. It stays empty if there are neither.
    pasts: Vec<Past>,
}

/// A batch whose values are ready for the engine.
pub struct Batch<'a> {
    reading: Reading<'a>,
    encoding: Encoding,
    /// The follower's number for each of the batch's sequences.
    numbers: Vec<usize>,
}

impl<'m> Follower<'m> {
    /// A follower for tables that all have the same columns. Unless the request takes rows as they come, times
    /// that fall are refused, since the rows before them have been answered already.
    pub fn new(model: &'m Model, mut request: Request) -> Self {
        let checks_time = request.schema().order != Some(RowOrder::Rows);
        request.told.order = Some(RowOrder::Rows);
        Self {
            model,
            request,
            checks_time,
            numbers: HashMap::default(),
            latest: Vec::new(),
            time: None,
            extents: Vec::new(),
            pasts: Vec::new(),
        }
    }

    /// Takes in the next rows.
    pub fn read<'a>(&mut self, table: Table<'a>) -> Result<Batch<'a>> {
        let reading = Reading::new(table, &self.request)?;
        let (table, fields) = (reading.table(), reading.fields(self.model)?);
        // A later batch may be too short to show which columns count the rows, so the first one settles it.
        let inputs = reading.inputs(self.model, reading.schema())?;
        self.request.columns = inputs.into_iter().map(|column| Some(table.name(column).into())).collect();
        if let Some(time) = fields.iter().find(|field| field.role == Some(Role::Elapsed))
            && self.request.told.time.is_empty()
        {
            let columns = if reading.time_columns().contains(&time.column) {
                reading.time_columns()
            } else {
                &[time.column]
            };
            self.request.told.time = table.names(columns).into_iter().map(String::from).collect();
        }
        let number = |sequence| {
            let (name, next) = (reading.sequence_name(sequence).unwrap_or_default(), self.numbers.len());
            *self.numbers.entry(canonical(name.into()).into()).or_insert(next)
        };
        let numbers: Vec<_> = (0..reading.sequences().count()).map(number).collect();
        let pasts =
            Vec::from_iter(numbers.iter().map(|&number| self.pasts.get(number).cloned().unwrap_or_default()));
        let encoding = reading.convert(&fields, Before::Pasts(&pasts))?;
        if let Some(complaint) = reading.find_fill_code(&fields, &mut self.extents) {
            return Err(complaint);
        }
        if self.model.transitions.is_continuous() || fields.iter().any(|field| field.derivation.is_some()) {
            self.pasts.resize(self.numbers.len(), Past::default());
            for (&number, past) in numbers.iter().zip(reading.pasts(&encoding, Some(&pasts))?) {
                self.pasts[number] = past;
            }
        }
        if self.checks_time {
            self.check_time(&reading, &numbers)?;
        }
        Ok(Batch { reading, encoding, numbers })
    }

    fn check_time(&mut self, reading: &Reading, numbers: &[usize]) -> Result<()> {
        let table = reading.table();
        let axis = reading.axis.as_ref().filter(|axis| axis.is_certain && !axis.is_cyclic);
        self.time = self.time.or(axis.map(|axis| axis.columns[0]));
        let Some((index, column)) = self.time.and_then(|index| Some((index, table.columns.get(index)?)))
        else {
            return Ok(());
        };
        self.latest.resize(self.numbers.len(), None);
        for (rows, &number) in reading.grouping.each().zip(numbers) {
            for (row, time) in rows.filter_map(|row| Some((row, column.key(row)?))) {
                if self.latest[number].replace(time) > Some(time) {
                    let kind = if kind_of(column) == Some(TimeKind::Date) { "date" } else { "time" };
                    let problem = format!(
                        "the {kind} {} is earlier than the one before, and rows that come newest first or out of \
                         order cannot be answered as they arrive; sort them, or add {} to take them as they come",
                        column.spelled(row),
                        table.front_end.spell(Setting::RowOrder)
                    );
                    return Err(table.bad_cell(row, index, problem));
                }
            }
        }
        Ok(())
    }
}

impl<'a> Batch<'a> {
    /// How the batch was read.
    pub fn reading(&self) -> &Reading<'a> {
        &self.reading
    }

    /// Shows `visit` each sequence that the batch continues: its number among all so far, its new data, and the
    /// batch's row for each row of those data.
    pub fn for_each_sequence(
        &self,
        mut visit: impl FnMut(usize, &Data, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (reading, whole) = (&self.reading, self.reading.data(&self.encoding)?);
        for (positions, &number) in reading.sequences().iter().zip(&self.numbers) {
            let rows: Vec<_> = reading.grouping.rows_at(positions.clone()).collect();
            let outcome = if self.numbers.len() == 1 {
                visit(number, &whole, &rows)
            } else {
                let values: Vec<_> = positions.clone().flat_map(|position| whole.row(position)).collect();
                let data = Data::new([Block::matrix(values, whole.width())?])?;
                let labels = whole
                    .labels()
                    .map(|labels| Vec::from_iter(positions.clone().map(|at| labels.get(at, 0))));
                visit(
                    number,
                    &labels.map(Block::column).into_iter().try_fold(data, Data::with_labels)?,
                    &rows,
                )
            };
            outcome.map_err(|mut error| {
                match &mut error {
                    Error::Observation { row, .. } => *row += positions.start,
                    Error::Impossible { sequence, .. } => {
                        *sequence = reading.sequences().containing(positions.start)
                    }
                    _ => {}
                }
                reading.explain(&self.encoding, error)
            })?;
        }
        Ok(())
    }
}
