//! A value that holds for as long as some attributes of an estimator stay as they were.
//!
//! A user may assign an attribute or change it in place, and neither leaves a trace. So the cache records
//! which object each attribute was and what each container within it held, and compares those on every use.
//! That costs a comparison of memory, where building a model again would check every value.
//!
//! A large table of symbols is the exception. A call on data compares only the columns of the symbols that it meets.

use std::collections::HashSet;

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple, PyType};

use rapidhmm::Support;

use crate::array::raw_bytes;
use crate::data::Data;
use crate::error::Result;
use crate::model::Model;

/// A table with fewer symbols is always compared whole. So is any, for data with a row for every so many symbols.
const MANY_SYMBOLS: usize = 1024;
const SYMBOLS_A_ROW: usize = 32;

/// Once made, it never changes, so copies of an estimator may share it. It is pickled as an empty one.
#[pyclass(frozen, generic, module = "rapidhmm._native")]
#[derive(Default)]
pub struct Cache {
    value: Option<Py<PyAny>>,
    attributes: Vec<(Py<PyString>, Option<Py<PyAny>>)>,
    contents: Vec<Contents>,
    /// If the value is a model of many symbols and nothing else, the arrays with a column for each of them.
    symbol_tables: Vec<Contents>,
}

/// A container, and what it held.
enum Contents {
    List(Py<PyList>, Vec<Py<PyAny>>),
    /// Each key is followed by its value.
    Dict(Py<PyDict>, Vec<Py<PyAny>>),
    Array(Py<PyUntypedArray>, Vec<usize>, Py<PyBytes>),
}

#[pymethods]
impl Cache {
    /// Keeps `value` while the entries of `attributes` with these `names` stay as they are. It keeps nothing
    /// without names, or if an attribute is of a type whose changes cannot be seen.
    #[new]
    #[pyo3(signature = (value=None, attributes=None, names=None))]
    fn new(
        value: Option<Py<PyAny>>,
        attributes: Option<&Bound<'_, PyDict>>,
        names: Option<Vec<Bound<'_, PyString>>>,
    ) -> PyResult<Self> {
        let Some((attributes, names)) = attributes.zip(names) else { return Ok(Self::default()) };
        let symbols = value.as_ref().and_then(|value| many_symbols(value.bind(attributes.py())));
        let (mut cache, mut pending) = (Self { value, ..Self::default() }, Vec::new());
        for name in names {
            let attribute = attributes.get_item(&name)?;
            pending.extend(attribute.clone().filter(|attribute| !attribute.is_none()));
            cache.attributes.push((name.unbind(), attribute.map(Bound::unbind)));
        }
        let mut seen = HashSet::new();
        while let Some(object) = pending.pop() {
            if is_scalar(&object) || !seen.insert(object.as_ptr()) {
                continue;
            }
            if !cache.record(&object, &mut pending)? {
                return Ok(Self::default());
            }
        }
        let is_table = |contents: &mut Contents| matches!(contents, Contents::Array(_, shape, _) if shape.len() == 2 && Some(shape[1]) == symbols);
        cache.symbol_tables = cache.contents.extract_if(.., is_table).collect();
        Ok(cache)
    }

    /// The value, unless the attributes have changed.
    fn get(&self, attributes: &Bound<'_, PyDict>) -> Result<Option<&Py<PyAny>>> {
        let value = self.get_provisionally(attributes)?;
        Ok(if value.is_some() && self.holds_for(attributes.py(), None)? { value } else { None })
    }

    /// As `get`, without a look at the tables of symbols. Confirm the value with `holds_for`.
    fn get_provisionally(&self, attributes: &Bound<'_, PyDict>) -> PyResult<Option<&Py<PyAny>>> {
        for (name, then) in &self.attributes {
            if attributes.get_item(name)?.map(|now| now.as_ptr()) != then.as_ref().map(Py::as_ptr) {
                return Ok(None);
            }
        }
        for contents in &self.contents {
            if !contents.are_unchanged(attributes.py())? {
                return Ok(None);
            }
        }
        Ok(self.value.as_ref())
    }

    /// Whether the tables of symbols are as they were, for the symbols that these data hold. Without data in memory,
    /// it looks at all symbols.
    fn holds_for(&self, py: Python<'_>, data: Option<&Bound<'_, PyAny>>) -> Result<bool> {
        for table in &self.symbol_tables {
            let is_unchanged = match data.and_then(|data| data.cast::<Data>().ok()) {
                Some(data) => table.are_unchanged_for(py, &data.get().view(py)?)?,
                None => table.are_unchanged(py)?,
            };
            if !is_unchanged {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, Bound<'py, PyTuple>) {
        (py.get_type::<Self>(), PyTuple::empty(py))
    }
}

impl Cache {
    /// Records what an object holds, and adds that to `pending`. False if its changes cannot be seen.
    fn record<'py>(
        &mut self,
        object: &Bound<'py, PyAny>,
        pending: &mut Vec<Bound<'py, PyAny>>,
    ) -> PyResult<bool> {
        let (py, first) = (object.py(), pending.len());
        let added =
            |pending: &[Bound<'py, PyAny>]| pending[first..].iter().map(|one| one.clone().unbind()).collect();
        if let Ok(array) = object.cast::<PyUntypedArray>() {
            if array.dtype().has_object() {
                // The bytes are addresses, which stand for the same objects only while those live.
                pending.push(array.call_method0(intern!(py, "tolist"))?);
            }
            self.contents.push(Contents::Array(
                array.clone().unbind(),
                array.shape().into(),
                bytes(array)?.unbind(),
            ));
        } else if let Ok(list) = object.cast::<PyList>() {
            pending.extend(list);
            self.contents.push(Contents::List(list.clone().unbind(), added(pending)));
        } else if let Ok(dict) = object.cast::<PyDict>() {
            pending.extend(dict.iter().flat_map(<[_; 2]>::from));
            self.contents.push(Contents::Dict(dict.clone().unbind(), added(pending)));
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            pending.extend(tuple);
        } else if let Some(attributes) = object.getattr_opt(intern!(py, "__dict__"))? {
            // A family or a sparse matrix is its attributes. A frame or a tensor keeps its values elsewhere.
            pending.push(attributes);
            return Ok(!object.hasattr(intern!(py, "__array__"))?);
        }
        Ok(!object.is_instance_of::<PySet>())
    }
}

impl Contents {
    fn are_unchanged(&self, py: Python<'_>) -> PyResult<bool> {
        fn are_same<'py>(now: impl Iterator<Item = Bound<'py, PyAny>>, then: &[Py<PyAny>]) -> bool {
            now.map(|one| one.as_ptr()).eq(then.iter().map(Py::as_ptr))
        }
        Ok(match self {
            Self::List(list, items) => are_same(list.bind(py).iter(), items),
            Self::Dict(dict, items) => are_same(dict.bind(py).iter().flat_map(<[_; 2]>::from), items),
            Self::Array(array, shape, _) if array.bind(py).shape() != shape => false,
            Self::Array(array, _, then) => {
                let (array, then) = (array.bind(py), then.as_bytes(py));
                match raw_bytes(array) {
                    Some(now) => now == then,
                    None => bytes(array)?.as_bytes() == then,
                }
            }
        })
    }

    /// The same for a table of symbols, in the columns that these data use.
    fn are_unchanged_for(&self, py: Python<'_>, data: &rapidhmm::Data) -> PyResult<bool> {
        let Self::Array(array, shape, then) = self else { return self.are_unchanged(py) };
        let (array, then, symbols) = (array.bind(py), then.as_bytes(py), shape[1]);
        let is_quicker = array.shape() == shape && data.rows() * SYMBOLS_A_ROW < symbols;
        let Some(now) = raw_bytes(array).filter(|now| is_quicker && now.len() == then.len()) else {
            return self.are_unchanged(py);
        };
        let size = array.dtype().itemsize();
        // A value that is no symbol stands for the nearest one here. The call itself refuses it.
        let met =
            (0..data.rows()).flat_map(|row| data.row(row)).map(|symbol| (symbol as usize).min(symbols - 1));
        let places = met.flat_map(|symbol| (symbol * size..now.len()).step_by(symbols * size));
        // With no early exit, the processor can wait for many of these scattered values at once.
        Ok(places.fold(true, |all, at| all & (now[at..at + size] == then[at..at + size])))
    }
}

/// The number of symbols, if this is a model of one column that has many, and more than it has states.
fn many_symbols(value: &Bound<'_, PyAny>) -> Option<usize> {
    let model = &value.cast::<Model>().ok()?.borrow().inner;
    match (&model.emissions[..], model.columns().len()) {
        ([emission], 1) if !emission.has_regressors() => match emission.family().support() {
            Support::Symbol(symbols) if symbols > MANY_SYMBOLS.max(model.states()) => Some(symbols),
            _ => None,
        },
        _ => None,
    }
}

fn is_scalar(object: &Bound<'_, PyAny>) -> bool {
    object.is_none()
        || object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyFloat>()
}

fn bytes<'py>(array: &Bound<'py, PyUntypedArray>) -> PyResult<Bound<'py, PyBytes>> {
    Ok(array.call_method0(intern!(array.py(), "tobytes"))?.cast_into()?)
}
