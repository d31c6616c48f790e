//! NumPy's `.npy`: a series, a table, or a stack of equally long sequences.

use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result, bail};
use memmap2::Mmap;
use npyz::{DType, NpyHeader, TypeChar};

use super::cell::{BATCH_CELLS, Batch, Batches, Cell, Grid, Visit};
use super::head::{Declared, Head};

pub struct Array {
    bytes: Mmap,
    data_offset: usize,
    element: Element,
    /// Sequences, rows and columns.
    shape: [usize; 3],
    strides: [usize; 3],
    /// Whether the array has a third dimension, which becomes a first column that numbers the sequences.
    pub is_stack: bool,
}

struct Element {
    size: usize,
    is_big_endian: bool,
    /// Takes the element's bytes as the low bytes of a word.
    read: fn(u64) -> Cell<'static>,
}

impl Array {
    pub fn open(mut file: &File) -> Result<Self> {
        file.rewind()?;
        let header = NpyHeader::from_reader(file).context("this is not a readable .npy file")?;
        let data_offset = usize::try_from(file.stream_position()?)?;
        let element = Element::of(&header.dtype())?;
        let spread = |values: &[u64], filler| match *values {
            [rows] => Ok([filler, rows as usize, filler]),
            [rows, columns] => Ok([filler, rows as usize, columns as usize]),
            [sequences, rows, columns] => Ok([sequences, rows, columns].map(|value| value as usize)),
            _ => bail!("the array has {} dimensions; save one with 1, 2 or 3", values.len()),
        };
        let (shape, strides) = (spread(header.shape(), 1)?, spread(header.strides(), 0)?);
        // SAFETY: the map is only read. As with any program, the file must not change while it runs.
        let bytes = unsafe { Mmap::map(file) }?;
        let size = shape.iter().try_fold(element.size, |size, &length| size.checked_mul(length));
        match size {
            Some(0) => bail!("the array is empty"),
            Some(size) if size <= bytes.len() - data_offset => {}
            _ => bail!("the file is shorter than its header says; it may have been cut off"),
        }
        Ok(Self { bytes, data_offset, element, shape, strides, is_stack: header.shape().len() == 3 })
    }

    pub fn head(&self) -> Head {
        let names = (1..=self.shape[2]).map(|column| format!("x{column}"));
        let head = Head::new(self.is_stack.then(|| "sequence".into()).into_iter().chain(names), false);
        Head { declared: vec![Declared::Numbers; self.width()], ..head }
    }

    pub fn width(&self) -> usize {
        self.shape[2] + usize::from(self.is_stack)
    }

    pub fn batches(&self) -> Batches<'_> {
        let (rows, step) = (self.shape[0] * self.shape[1], BATCH_CELLS.div_ceil(self.width()));
        let batch = move |start| ArrayRows { array: self, rows: start..rows.min(start + step) };
        Box::new((0..rows).step_by(step).map(move |start| Ok(Box::new(batch(start)) as Box<dyn Batch>)))
    }

    fn cell(&self, index: [usize; 3]) -> Cell<'static> {
        let Element { size, is_big_endian, read } = self.element;
        let position: usize = index.iter().zip(self.strides).map(|(index, stride)| index * stride).sum();
        let mut word = [0; 8];
        word[..size].copy_from_slice(&self.bytes[self.data_offset + position * size..][..size]);
        read(if is_big_endian {
            u64::from_be_bytes(word) >> (64 - 8 * size)
        } else {
            u64::from_le_bytes(word)
        })
    }
}

impl Element {
    fn of(dtype: &DType) -> Result<Self> {
        let refusal =
            || format!("the array holds {}; save it as plain integers, float32 or float64", dtype.descr());
        let DType::Plain(plain) = dtype else { bail!(refusal()) };
        let read: fn(u64) -> Cell<'static> = match (plain.type_char(), plain.size_field()) {
            (TypeChar::Float, 8) => |bits| Cell::Number(f64::from_bits(bits)),
            (TypeChar::Float, 4) => |bits| Cell::Single(f32::from_bits(bits as u32)),
            (TypeChar::Int, 8) => |bits| Cell::Integer(bits as i64),
            (TypeChar::Int, 4) => |bits| Cell::Integer((bits as i32).into()),
            (TypeChar::Int, 2) => |bits| Cell::Integer((bits as i16).into()),
            (TypeChar::Int, 1) => |bits| Cell::Integer((bits as i8).into()),
            (TypeChar::Uint | TypeChar::Bool, 1..=8) => {
                |bits| i64::try_from(bits).map_or(Cell::Number(bits as f64), Cell::Integer)
            }
            _ => bail!(refusal()),
        };
        Ok(Self {
            size: plain.size_field() as usize,
            is_big_endian: plain.endianness() == npyz::Endianness::Big,
            read,
        })
    }
}

struct ArrayRows<'a> {
    array: &'a Array,
    rows: std::ops::Range<usize>,
}

impl Batch for ArrayRows<'_> {
    fn grids(&self, visit: &mut Visit) -> Result<()> {
        let (Self { array, rows }, [_, length, columns]) = (self, self.array.shape);
        Grid::visit_all(array.width(), rows.start as u64 + 1..rows.end as u64 + 1, visit, |row, cells| {
            let (sequence, step) = ((rows.start + row) / length, (rows.start + row) % length);
            cells.extend(array.is_stack.then_some(Cell::Integer(sequence as i64)));
            cells.extend((0..columns).map(|column| array.cell([sequence, step, column])));
        })
    }
}
