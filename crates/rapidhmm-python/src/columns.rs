//! The arrays that Python hands over, as the table layer's typed columns.

use pyo3::prelude::*;
use rapidhmm_table::{Codes, Column, Text, TimeKind, Times, Values};

use crate::array::{Numbers, Packed};
use crate::error::{Result, invalid};

/// The fields of `rapidhmm._table.values.Columns`.
#[derive(FromPyObject)]
pub struct Handed<'py> {
    names: Vec<String>,
    kind: String,
    values: Bound<'py, PyAny>,
    nulls: Option<Bound<'py, PyAny>>,
    texts: Vec<String>,
    nanoseconds: i64,
    is_index: bool,
}

/// Keeps alive what columns borrow. Nothing in it is ever changed, and its contents stay in place when it moves.
#[derive(Default)]
pub struct Keeper {
    arrays: Vec<Numbers>,
    dictionaries: Vec<Vec<String>>,
}

impl Keeper {
    /// The columns of one array.
    ///
    /// # Safety
    ///
    /// The columns must not be used once `self` has been dropped.
    pub unsafe fn columns(&mut self, handed: Handed<'_>) -> Result<Vec<Column<'static>>> {
        let Handed { names, kind, values, nulls, texts, nanoseconds, is_index } = handed;
        let mut keep = |array: &Bound<'_, PyAny>| -> Result<(Packed<'static>, Vec<_>)> {
            let numbers = Numbers::new(array, "a column")?;
            // SAFETY: the values belong to a NumPy array, to which `self` holds a reference.
            let packed =
                unsafe { std::mem::transmute::<Packed<'_>, Packed<'static>>(numbers.packed(array.py())) };
            let columns = packed.columns(numbers.shape(array.py()), numbers.is_by_rows(array.py()));
            self.arrays.push(numbers);
            Ok((packed, columns))
        };
        let nulls = match nulls.as_ref().map(&mut keep).transpose()? {
            Some((Packed::U8(mask), _)) => Some(mask),
            Some(_) => return Err(invalid("a mask must hold booleans")),
            None => None,
        };
        let (packed, numbers) = keep(&values)?;
        // SAFETY: the strings lie on the heap, where they stay when their vector moves into `self`.
        let dictionary = unsafe { std::slice::from_raw_parts(texts.as_ptr(), texts.len()) };
        self.dictionaries.push(texts);

        let times = |ticks: &'static [i64], kind| {
            vec![Values::Times(Times { ticks: ticks.into(), nanoseconds, kind })]
        };
        let values = match (&*kind, packed) {
            ("numbers", _) => numbers.into_iter().map(Values::Numbers).collect(),
            ("booleans", _) => numbers.into_iter().map(Values::Booleans).collect(),
            ("text" | "categories", Packed::I32(codes)) => {
                vec![Values::Text(Text {
                    codes: Codes::Wide(codes),
                    dictionary,
                    is_ordered: kind == "categories",
                })]
            }
            ("dates", Packed::I64(ticks)) => times(ticks, TimeKind::Date),
            ("clock", Packed::I64(ticks)) => times(ticks, TimeKind::Clock),
            ("durations", Packed::I64(ticks)) => times(ticks, TimeKind::Duration),
            ("other", _) => vec![Values::Other(dictionary.concat())],
            _ => return Err(invalid(format!("the array does not suit a column of {kind}"))),
        };
        Ok(names
            .into_iter()
            .zip(values)
            .map(|(name, values)| Column { name, values, nulls, is_index })
            .collect())
    }
}
