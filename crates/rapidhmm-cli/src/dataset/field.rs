//! The parts of a table that a command needs, on their way from cells to arrays.

use anyhow::{Result, bail};
use rapidhmm::Block;

use super::symbols::{Dictionary, Symbols};
use crate::input::{Extent, Grid, Table, canonical};
use crate::store::{Spool, Store};

/// More than any vocabulary. A column with more is likely one of identifiers, and would fill the memory.
const MAX_SYMBOLS: usize = 2_000_000;

/// Some columns, and how to read them.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Numbers(Vec<usize>),
    Symbols(usize),
    /// Text that is only shown, such as dates: the cells of these columns, joined.
    Captions(Vec<usize>),
}

impl Request {
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Numbers(columns) | Self::Captions(columns) => columns,
            Self::Symbols(column) => std::slice::from_ref(column),
        }
    }
}

/// What one batch holds for one request.
#[derive(Default)]
pub struct Parsed {
    pub numbers: Vec<f64>,
    pub codes: Vec<i32>,
    pub dictionary: Dictionary,
    /// One for each column of numbers.
    pub extents: Vec<Extent>,
    /// Room for one column of a grid.
    column: Vec<f64>,
    text: String,
    ends: Vec<u64>,
}

impl Parsed {
    pub fn append(&mut self, request: &Request, table: &Table, grid: &Grid) -> Result<()> {
        match *request {
            Request::Numbers(ref columns) => {
                let (start, width, rows) = (self.numbers.len(), columns.len(), grid.places.len());
                self.numbers.resize(start + rows * width, 0.0);
                let numbers = &mut self.numbers[start..];
                self.extents.resize_with(width, Extent::default);
                if let [column] = columns[..] {
                    table.numbers(grid, column, numbers)?;
                    self.extents[0].add(numbers, &grid.places);
                    return Ok(());
                }
                self.column.resize(rows, 0.0);
                for (offset, &column) in columns.iter().enumerate() {
                    table.numbers(grid, column, &mut self.column)?;
                    self.extents[offset].add(&self.column, &grid.places);
                    numbers
                        .chunks_exact_mut(width)
                        .zip(&self.column)
                        .for_each(|(row, &value)| row[offset] = value);
                }
            }
            Request::Symbols(column) => {
                let symbols = grid.column(column).map(|&cell| table.spelling.symbol(cell));
                self.codes
                    .extend(symbols.map(|symbol| symbol.map_or(-1, |name| self.dictionary.code(&name))));
            }
            Request::Captions(ref columns) => {
                let joints: Vec<_> = columns.windows(2).map(|pair| table.joint(pair[0], pair[1])).collect();
                for (_, cells) in grid.rows() {
                    self.text += &cells[columns[0]].text();
                    for (&joint, &column) in joints.iter().zip(&columns[1..]) {
                        let text = cells[column].text();
                        self.text.push(joint);
                        self.text.extend((joint != ' ' && text.len() == 1).then_some('0'));
                        self.text += &text;
                    }
                    self.ends.push(self.text.len() as u64);
                }
            }
        }
        Ok(())
    }

    /// Takes the names of the rows' sequences.
    pub fn append_groups(&mut self, column: usize, table: &Table, grid: &Grid) -> Result<()> {
        for (&place, cell) in grid.places.iter().zip(grid.column(column)) {
            if let Some(code) = self.dictionary.expected(cell) {
                self.codes.push(code);
                continue;
            }
            // "NA" may be North America, so only an empty cell fails to name a sequence.
            let name = cell.text();
            if name.is_empty() {
                return Err(table.bad_cell(
                    place,
                    column,
                    "the cell is empty; every row must name its sequence",
                ));
            }
            self.codes.push(self.dictionary.code(&canonical(name)));
        }
        Ok(())
    }
}

/// What all batches so far hold for one request.
pub enum Growing {
    Numbers(Spool<f64>, usize),
    Symbols(Spool<i32>, Dictionary),
    Captions { text: Spool<u8>, spans: Spool<[u64; 2]>, length: u64 },
}

impl Growing {
    pub fn new(request: &Request, heap_bytes: usize) -> Self {
        match request {
            Request::Numbers(columns) => Self::Numbers(Spool::new(heap_bytes), columns.len()),
            Request::Symbols(_) => Self::Symbols(Spool::new(heap_bytes), Dictionary::default()),
            Request::Captions(_) => Self::Captions {
                text: Spool::new(heap_bytes / 2),
                spans: Spool::new(heap_bytes / 2),
                length: 0,
            },
        }
    }

    pub fn append(&mut self, mut parsed: Parsed) -> Result<()> {
        match self {
            Self::Numbers(values, _) => values.extend(&parsed.numbers),
            Self::Symbols(codes, dictionary) => {
                dictionary.absorb(&parsed.dictionary, &mut parsed.codes);
                if dictionary.len() > MAX_SYMBOLS {
                    bail!(
                        "a column has over {MAX_SYMBOLS} different symbols; choose the columns to model with --columns"
                    );
                }
                codes.extend(&parsed.codes)
            }
            Self::Captions { text, spans, length } => {
                let offset = *length;
                let span = |end: &u64| [std::mem::replace(length, offset + end), offset + end];
                spans.extend(&parsed.ends.iter().map(span).collect::<Vec<_>>())?;
                text.extend(parsed.text.as_bytes())
            }
        }
    }

    pub fn finish(self) -> Result<Field> {
        Ok(match self {
            Self::Numbers(values, width) => Field::Numbers(values.finish()?, width),
            Self::Symbols(codes, dictionary) => {
                Field::Symbols(Symbols::wide(codes.finish()?, dictionary.into_names()))
            }
            Self::Captions { text, spans, .. } => {
                Field::Captions(Captions { text: text.finish()?, spans: spans.finish()? })
            }
        })
    }
}

/// All that a file holds for one request.
pub enum Field {
    /// Row after row, each with this many values.
    Numbers(Store<f64>, usize),
    Symbols(Symbols),
    Captions(Captions),
}

impl Field {
    /// The values as the library takes them; captions have none.
    pub fn block(&self) -> Option<Block<'_>> {
        match self {
            Self::Numbers(values, width) => Block::matrix(&values[..], *width).ok(),
            Self::Symbols(symbols) => Some(symbols.block()),
            Self::Captions(_) => None,
        }
    }

    /// How many values each column lacks.
    pub fn count_missing(&self) -> Vec<usize> {
        match self {
            Self::Numbers(values, width) => {
                values.chunks_exact(*width).fold(vec![0; *width], |mut counts, row| {
                    counts
                        .iter_mut()
                        .zip(row)
                        .for_each(|(count, value)| *count += usize::from(value.is_nan()));
                    counts
                })
            }
            Self::Symbols(symbols) => vec![symbols.count_missing()],
            Self::Captions(_) => vec![0],
        }
    }

    /// Moves each row to the place that `positions` gives it.
    pub fn reorder(&mut self, positions: impl Iterator<Item = usize>) -> Result<()> {
        match self {
            Self::Numbers(values, width) => values.reorder(*width, positions),
            Self::Symbols(symbols) => symbols.reorder(positions),
            Self::Captions(captions) => captions.spans.reorder(1, positions),
        }
    }
}

pub struct Captions {
    text: Store<u8>,
    spans: Store<[u64; 2]>,
}

impl Captions {
    pub fn get(&self, row: usize) -> &str {
        let [start, end] = self.spans[row];
        str::from_utf8(&self.text[start as usize..end as usize]).unwrap_or_default()
    }
}
