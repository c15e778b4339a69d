//! Turns Python values into the typed parameters of an operator.

use std::ffi::{CStr, c_int};
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use crate::Object;
use crate::array::Array;
use crate::cached::name;
use crate::gil::call;
use crate::library::error;
use crate::sys::*;

pub type List<T> = SmallVec<[T; 4]>;

/// A parameter's key and value.
pub type Parameter<'a, 'py> = (&'a CStr, Value<'py>);

pub enum Value<'py> {
    Text(Bound<'py, PyString>),
    Bool(bool),
    Integer(i64),
    Real(f64),
    Integers(List<i64>),
    DType(c_int),
    Context(MXContext),
}

impl<'py> Value<'py> {
    /// A value that means what the object's `str` does.
    pub fn of(object: &Object<'py>) -> PyResult<Self> {
        if let Some(number) = Self::of_number(object) {
            return Ok(number);
        }
        if let Ok(truth) = object.cast_exact::<PyBool>() {
            return Ok(Self::Bool(truth.is_true()));
        }
        Self::of_integers(object).map_or_else(|| as_text(object).map(Self::Text), Ok)
    }

    /// `None` unless the object is an exact `float`, or an exact `int` that fits in 64 signed bits.
    #[inline(always)]
    pub fn of_number(object: &Object) -> Option<Self> {
        match object.cast_exact::<PyFloat>() {
            Ok(real) => Some(Self::Real(real.value())),
            Err(_) => exact_integer(object).map(Self::Integer),
        }
    }

    /// `None` unless the object is a plain tuple or list of such integers.
    pub fn of_integers(object: &Object) -> Option<Self> {
        let mut numbers = List::new();
        let mut add = |item: &Object| exact_integer(item).map(|number| numbers.push(number));
        match object.cast_exact::<PyTuple>() {
            Ok(tuple) => tuple.iter_borrowed().try_for_each(|item| add(&item))?,
            Err(_) => object.cast_exact::<PyList>().ok()?.iter().try_for_each(|item| add(&item))?,
        }
        Some(Self::Integers(numbers))
    }

    /// The result points into `self` and `key`.
    #[inline(always)]
    pub fn to_c(&self, key: &CStr) -> PyResult<MXParameter> {
        let of_kind = |kind| MXParameter { key: key.as_ptr(), kind, integer: 0, real: 0.0, data: ptr::null() };
        Ok(match self {
            Self::Text(text) => MXParameter { data: c_string(text)?.as_ptr().cast(), ..of_kind(MXParameterKind_Text) },
            &Self::Bool(truth) => MXParameter { integer: truth.into(), ..of_kind(MXParameterKind_Bool) },
            &Self::Integer(integer) => MXParameter { integer, ..of_kind(MXParameterKind_Integer) },
            &Self::Real(real) => MXParameter { real, ..of_kind(MXParameterKind_Real) },
            Self::Integers(numbers) => {
                let (integer, data) = (numbers.len() as i64, numbers.as_ptr().cast());
                MXParameter { integer, data, ..of_kind(MXParameterKind_Integers) }
            }
            &Self::DType(flag) => MXParameter { integer: flag.into(), ..of_kind(MXParameterKind_DType) },
            Self::Context(context) => {
                MXParameter { data: ptr::from_ref(context).cast(), ..of_kind(MXParameterKind_Context) }
            }
        })
    }
}

#[inline(always)]
pub fn exact_integer(object: &Object) -> Option<i64> {
    object.cast_exact::<PyInt>().ok()?.extract().ok()
}

/// The string's own UTF-8.
pub fn c_string<'a>(text: &'a Bound<PyString>) -> PyResult<&'a CStr> {
    let utf8 = text.to_str()?;
    // SAFETY: `to_str` borrows the buffer of `PyUnicode_AsUTF8AndSize`, which has a NUL after the text.
    let with_nul = unsafe { std::slice::from_raw_parts(utf8.as_ptr(), utf8.len() + 1) };
    let refuse = |_| error(text.py(), MXErrorKind_Value, format!("{utf8:?} holds a NUL character"));
    CStr::from_bytes_with_nul(with_nul).map_err(refuse)
}

/// One of our arrays as a Python number or list, and any other value as it is.
fn without_arrays<'py>(value: &Object<'py>) -> PyResult<Object<'py>> {
    match value.is_instance_of::<Array>() {
        true => call(&value.getattr(name!(value.py(), "_as_python"))?, ()),
        false => Ok(value.clone()),
    }
}

pub fn as_text<'py>(value: &Object<'py>) -> PyResult<Bound<'py, PyString>> {
    if let Ok(text) = value.cast_exact::<PyString>() {
        Ok(text.clone())
    } else if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() {
        value.str()
    } else if value.is_instance_of::<Array>() {
        without_arrays(value)?.str()
    } else if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyList>() {
        let items = value.try_iter()?.map(|item| without_arrays(&item?)).collect::<PyResult<List<_>>>()?;
        PyTuple::new(value.py(), items)?.str()
    } else {
        // The `str` of another type, such as `Context`, may run bytecode.
        Ok(call(&value.py().get_type::<PyString>(), (value,))?.cast_into()?)
    }
}

/// Passes `then` the keyword arguments that are not None.
pub fn with_keywords<'py>(
    keywords: Option<&Bound<'py, PyDict>>,
    then: impl FnOnce(&[Parameter<'_, 'py>]) -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    let items: List<_> = keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()).collect();
    let mut parameters = List::new();
    for (key, value) in &items {
        parameters.push((c_string(key.cast()?)?, Value::of(value)?));
    }
    then(&parameters)
}
