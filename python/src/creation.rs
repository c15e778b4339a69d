//! New arrays that are uninitialized or hold one value.

use std::ffi::c_int;

use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyFloat, PyInt, PyList, PyTuple};

use crate::Object;
use crate::array::adopt_dense;
use crate::cached::name;
use crate::gil::call;
use crate::invoke::run;
use crate::library::{fetch, mx};
use crate::operands::as_number;
use crate::package::package;
use crate::views::integers;
use crate::wait::blocking;

/// The `MXDeviceType`, id and name of a `ctx` argument.
fn resolve_context<'py>(py: Python<'py>, ctx: Option<&Object<'py>>) -> PyResult<(c_int, c_int, Object<'py>)> {
    call(package().resolve_context.bind(py), (ctx,))?.extract()
}

/// The `MXDType` and name of a `dtype` argument, and whether operators take that dtype.
fn resolve_dtype<'py>(py: Python<'py>, dtype: Option<&Object<'py>>) -> PyResult<(c_int, Object<'py>, bool)> {
    call(package().resolve_dtype.bind(py), (dtype,))?.extract()
}

/// An array whose elements are not initialized. The default dtype is float32.
#[pyfunction]
#[pyo3(signature = (shape, ctx = None, dtype = None))]
pub fn empty<'py>(
    shape: &Object<'py>,
    ctx: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, (extents, rank)) = (shape.py(), integers(shape, "shape")?);
    let ((kind, id, _), (flag, ..)) = (resolve_context(py, ctx)?, resolve_dtype(py, dtype)?);
    // SAFETY: `extents` has `rank` entries.
    let create = |out: &mut _| unsafe { (mx().MXNDArrayCreate64)(extents.as_ptr(), rank, kind, id, 0, flag, out) };
    Ok(adopt_dense(py, fetch(|out| blocking(py, || create(out)))?)?.into_any())
}

/// An array of one value. The default context is `current_context()`, and the default dtype float32.
#[pyfunction]
#[pyo3(signature = (shape, val, ctx = None, dtype = None))]
pub fn full<'py>(
    shape: &Object<'py>,
    val: &Object<'py>,
    ctx: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let py = shape.py();
    let (_, dtype_name, has_operators) = resolve_dtype(py, dtype)?;
    if dtype.is_none() && !val.is_exact_instance_of::<PyFloat>() && val.extract::<i16>().is_err() {
        call(package().check_float32.bind(py), (val,))?;
    }
    let shape = shape.cast::<PyList>().map_or_else(|_| shape.clone(), |list| list.to_tuple().into_any());
    // An operator reads the shape from its `str`, which only these two types are sure to spell as a shape.
    if has_operators
        && (shape.is_exact_instance_of::<PyTuple>() || shape.is_exact_instance_of::<PyInt>())
        && let Some(number) = as_number(val)?
    {
        let (.., ctx_name) = resolve_context(py, ctx)?;
        let parameters = [("shape", &shape), ("value", &number), ("ctx", &ctx_name), ("dtype", &dtype_name)];
        return run(py, "_numpy_full", &[], &parameters, None);
    }
    let array = empty(&shape, ctx, dtype)?;
    call(&array.getattr(name!(py, "__setitem__"))?, (PyEllipsis::get(py), val)).map(|_| array)
}

/// An array of zeros. The default context is `current_context()`, and the default dtype float32.
#[pyfunction]
#[pyo3(signature = (shape, ctx = None, dtype = None))]
pub fn zeros<'py>(
    shape: &Object<'py>,
    ctx: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    full(shape, &PyInt::new(shape.py(), 0), ctx, dtype)
}

/// An array of ones. The default context is `current_context()`, and the default dtype float32.
#[pyfunction]
#[pyo3(signature = (shape, ctx = None, dtype = None))]
pub fn ones<'py>(shape: &Object<'py>, ctx: Option<&Object<'py>>, dtype: Option<&Object<'py>>) -> PyResult<Object<'py>> {
    full(shape, &PyInt::new(shape.py(), 1), ctx, dtype)
}
