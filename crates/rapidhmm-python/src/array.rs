//! NumPy arrays as slices, read in place wherever their layout allows.

use numpy::{
    Element, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use rapidhmm::Block;

use crate::error::{Result, invalid};

pub type Array<'py, T = f64> = Bound<'py, PyArrayDyn<T>>;

/// The kind and size of an array's elements, if they are aligned and in this machine's byte order.
fn element(array: &Bound<'_, PyUntypedArray>) -> Option<(u8, usize)> {
    let dtype = array.dtype();
    (array.is_aligned() && dtype.is_native_byteorder() != Some(false))
        .then(|| (dtype.kind(), dtype.itemsize()))
}

/// # Safety
///
/// The array must be contiguous, aligned and hold values of type `T`, and must outlive `'a`.
unsafe fn elements<'a, T: Element>(array: &Bound<'_, PyUntypedArray>) -> &'a [T] {
    if array.is_empty() {
        return &[];
    }
    // SAFETY: the caller vouches for layout and lifetime. As with NumPy's own routines, it is for the user
    // not to write to an array from one thread while a call in another reads it.
    unsafe { std::slice::from_raw_parts(array.cast_unchecked::<PyArrayDyn<T>>().data(), array.len()) }
}

/// The memory of an array in C order, whatever the type of its elements.
pub fn raw_bytes<'a>(array: &'a Bound<'_, PyUntypedArray>) -> Option<&'a [u8]> {
    let size = array.len() * array.dtype().itemsize();
    // SAFETY: a contiguous array owns this many bytes from its data pointer on, for as long as it lives.
    (array.is_c_contiguous() && size > 0)
        .then(|| unsafe { std::slice::from_raw_parts(array.cast_unchecked::<PyArrayDyn<u8>>().data(), size) })
}

/// `values` as an aligned array in C order, of the given type or else of their own.
pub fn convert<'py>(values: &Bound<'py, PyAny>, dtype: Option<&str>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let array = values.py().import("numpy")?.call_method1("asarray", (values, dtype, "C"))?;
    let array = array.cast_into::<PyUntypedArray>()?;
    Ok(if array.is_aligned() { array } else { array.call_method0("copy")?.cast_into()? })
}

/// An array of `f64` in C order.
pub struct Floats<'py>(Bound<'py, PyUntypedArray>);

impl<'py> Floats<'py> {
    /// Borrows `values`, or converts them. `name` says what they are, should that fail.
    pub fn new(values: &Bound<'py, PyAny>, name: &str) -> rapidhmm::Result<Self> {
        if let Ok(array) = values.cast::<PyUntypedArray>()
            && element(array) == Some((b'f', 8))
        {
            if array.is_c_contiguous() {
                return Ok(Self(array.clone()));
            }
            // A strided view is common enough in a parameter to be spared the general conversion.
            if let Ok(Ok(copy)) = array.cast::<PyArrayDyn<f64>>().map(|array| array.cast_array::<f64>(false))
            {
                return Ok(Self(copy.as_untyped().clone()));
            }
        }
        convert(values, Some("float64")).map(Self).map_err(|cause| {
            rapidhmm::Error::parameter(name, format!("must be an array of numbers ({cause})"))
        })
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    pub fn values(&self) -> &[f64] {
        // SAFETY: `new` made sure of the type and layout, and `self` keeps the array alive.
        unsafe { elements(&self.0) }
    }

    /// The values, if they have this shape. Axes of length one may be added or left out.
    pub fn shaped(&self, shape: &[usize], name: &str) -> rapidhmm::Result<&[f64]> {
        let is_long = |length: &&usize| **length != 1;
        if self.shape().iter().filter(is_long).eq(shape.iter().filter(is_long)) {
            return Ok(self.values());
        }
        let problem = format!("must have shape {}, but has shape {}", tuple(shape), tuple(self.shape()));
        Err(rapidhmm::Error::parameter(name, problem))
    }
}

/// A shape as Python writes it.
pub fn tuple(shape: &[usize]) -> String {
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// The values of a contiguous array, in their own type.
#[derive(Clone, Copy)]
pub enum Packed<'a> {
    U8(&'a [u8]),
    U16(&'a [u16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// Evaluates the expression with the values as a slice of their own type.
macro_rules! with_values {
    ($packed:expr, $values:ident => $body:expr) => {
        match $packed {
            Packed::U8($values) => $body,
            Packed::U16($values) => $body,
            Packed::I32($values) => $body,
            Packed::I64($values) => $body,
            Packed::F32($values) => $body,
            Packed::F64($values) => $body,
        }
    };
}

impl<'a> Packed<'a> {
    /// The columns of an array of this shape, for the table layer.
    pub fn columns(self, shape: &[usize], is_by_rows: bool) -> Vec<rapidhmm_table::Numbers<'a>> {
        use rapidhmm_table::Numbers;
        with_values!(self, values => match *shape {
            [rows, _] if !is_by_rows => values.chunks(rows).map(Numbers::new).collect(),
            [_, width] => (0..width).map(|column| Numbers::in_matrix(values, width, column)).collect(),
            _ => vec![Numbers::new(values)],
        })
    }
}

/// An array that [`Block`]s can read: one column, or rows × columns.
pub struct Numbers {
    array: Py<PyUntypedArray>,
    element: (u8, usize),
}

impl Numbers {
    /// Borrows `values`, or converts them to the narrowest type that can be read. `name` says what they are.
    pub fn new(values: &Bound<'_, PyAny>, name: &str) -> Result<Self> {
        let array = values.cast::<PyUntypedArray>().cloned().or_else(|_| convert(values, None))?;
        if array.ndim() > 2 {
            return Err(invalid(format!("{name} has too many axes: its shape is {}", tuple(array.shape()))));
        }
        let dtype = array.dtype();
        let (wanted, element_wanted) = match (dtype.kind(), dtype.itemsize()) {
            (b'b' | b'u', 1) => ("uint8", (b'u', 1)),
            (b'u', 2) => ("uint16", (b'u', 2)),
            (b'i', ..=4) => ("int32", (b'i', 4)),
            (b'i', _) => ("int64", (b'i', 8)),
            (b'f', ..=4) => ("float32", (b'f', 4)),
            (b'f' | b'u' | b'O', _) => ("float64", (b'f', 8)),
            _ => return Err(invalid(format!("{name} must hold real numbers, not values of type {dtype}"))),
        };
        let is_packed = array.is_contiguous();
        let is_readable = is_packed && (dtype.kind() == b'b' || element(&array) == Some(element_wanted));
        let array = if is_readable { array } else { convert(&array, Some(wanted))? };
        Ok(Self { array: array.unbind(), element: element_wanted })
    }

    pub fn shape<'a>(&'a self, py: Python<'a>) -> &'a [usize] {
        self.array.bind(py).shape()
    }

    /// Whether the values lie row after row, and not column after column.
    pub fn is_by_rows(&self, py: Python<'_>) -> bool {
        self.array.bind(py).is_c_contiguous()
    }

    /// All values, as they lie in memory.
    pub fn packed(&self, py: Python<'_>) -> Packed<'_> {
        let array = self.array.bind(py);
        // SAFETY: `new` made sure of the type and layout, and `self` keeps the array alive.
        unsafe {
            match self.element {
                (b'u', 1) => Packed::U8(elements(array)),
                (b'u', _) => Packed::U16(elements(array)),
                (b'i', 4) => Packed::I32(elements(array)),
                (b'i', _) => Packed::I64(elements(array)),
                (_, 4) => Packed::F32(elements(array)),
                _ => Packed::F64(elements(array)),
            }
        }
    }

    /// Adds the columns to `blocks`.
    pub fn add_blocks<'a>(&'a self, py: Python<'_>, blocks: &mut Vec<Block<'a>>) -> rapidhmm::Result<()> {
        with_values!(self.packed(py), values => match *self.shape(py) {
            [rows, _] if !self.is_by_rows(py) => blocks.extend(values.chunks(rows).map(Block::column)),
            [_, width] => blocks.push(Block::matrix(values, width)?),
            _ => blocks.push(Block::column(values)),
        });
        Ok(())
    }

    /// The only column.
    pub fn column(&self, py: Python<'_>, name: &str) -> Result<Block<'_>> {
        let mut blocks = Vec::new();
        self.add_blocks(py, &mut blocks)?;
        match blocks.pop() {
            Some(block) if blocks.is_empty() && block.width() == 1 => Ok(block),
            _ => Err(invalid(format!(
                "{name} must be one-dimensional, not of shape {}",
                tuple(self.shape(py))
            ))),
        }
    }
}

/// A new array that `fill` writes in full. NumPy allocates it, and so asks for huge pages if it is large.
pub fn filled<'py, T: Element + Copy, R>(
    py: Python<'py>,
    shape: &[usize],
    fill: impl FnOnce(&mut [T]) -> Result<R>,
) -> Result<(R, Array<'py, T>)> {
    /// Up to this many values, an allocation is taken to succeed, as any other in the program is.
    const SMALL: usize = 1 << 20;
    let array: Array<T> = if shape.iter().fold(1, |size: usize, &axis| size.saturating_mul(axis)) <= SMALL {
        // SAFETY: the elements are plain numbers, and the array is handed on only once they are written.
        unsafe { PyArrayDyn::new(py, shape, false) }
    } else {
        let empty = py.import("numpy")?.call_method1("empty", (shape, T::get_dtype(py)))?;
        empty.cast_into().map_err(PyErr::from)?
    };
    // SAFETY: nothing else refers to the new array.
    let outcome = fill(unsafe { array.as_slice_mut() }.map_err(PyErr::from)?)?;
    Ok((outcome, array))
}

/// A new array with a copy of these values, which must be as many as the shape holds.
pub fn copied<'py, T: Element + Copy>(
    py: Python<'py>,
    shape: &[usize],
    values: &[T],
) -> Result<Array<'py, T>> {
    let copy = |out: &mut [T]| {
        out.copy_from_slice(values);
        Ok(())
    };
    Ok(filled(py, shape, copy)?.1)
}

/// The number of columns that a parameter with a first axis of `states` describes: its last axis.
#[pyfunction]
pub fn last_axis(values: Option<&Bound<'_, PyAny>>, states: isize) -> usize {
    let Some(Ok(values)) = values.map(|values| Floats::new(values, "")) else { return 1 };
    match *values.shape() {
        [.., _, last] => last.max(1),
        _ => (values.values().len() / states.max(1).unsigned_abs()).max(1),
    }
}
