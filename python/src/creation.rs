//! New arrays that are uninitialized or hold one value.

use std::ffi::c_int;

use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyFloat, PyInt, PyTuple};

use crate::Object;
use crate::array::adopt_dense;
use crate::cached::name;
use crate::gil::call;
use crate::invoke::{Operator, operator};
use crate::library::{fetch, mx};
use crate::operands::as_number;
use crate::package::package;
use crate::parameters::{List, Value, exact_integer};
use crate::sys::{MXContext, MXDType_Float32, MXDeviceType_Cpu};
use crate::views::integers;
use crate::wait::blocking;

/// The context of a `ctx` argument. `None` stands for cpu(0), where no argument and no `with` block names one.
fn resolve_context<'py>(py: Python<'py>, ctx: Option<&Object<'py>>) -> PyResult<Option<MXContext>> {
    if ctx.is_none() && package().entered_contexts.bind(py).call0()?.cast_exact::<PyTuple>()?.is_empty() {
        return Ok(None);
    }
    let (dev_type, dev_id) = call(package().resolve_context.bind(py), (ctx,))?.extract()?;
    Ok(Some(MXContext { dev_type, dev_id }))
}

/// The `MXDType` of a `dtype` argument, and whether operators take that dtype.
fn resolve_dtype(dtype: Option<&Object>) -> PyResult<(c_int, bool)> {
    let Some(dtype) = dtype else { return Ok((MXDType_Float32, true)) };
    let (flag, _, has_operators): (_, Object, _) =
        call(package().resolve_dtype.bind(dtype.py()), (dtype,))?.extract()?;
    Ok((flag, has_operators))
}

fn shape_value<'py>(shape: &Object<'py>) -> PyResult<Value<'py>> {
    match Value::of_integers(shape).or_else(|| exact_integer(shape).map(Value::Integer)) {
        Some(plain) => Ok(plain),
        None => Ok(Value::Integers(integers(shape, "shape")?.0.into_iter().collect())),
    }
}

/// Runs an operator that makes an array. `None` if it cannot take this dtype.
#[inline(always)]
fn try_operator<'py>(
    operator: Operator,
    shape: &Object<'py>,
    value: Option<Value<'py>>,
    ctx: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Option<Object<'py>>> {
    let (flag, true) = resolve_dtype(dtype)? else { return Ok(None) };
    let mut parameters = List::new();
    parameters.push((c"shape", shape_value(shape)?));
    value.into_iter().for_each(|value| parameters.push((c"value", value)));
    resolve_context(shape.py(), ctx)?.into_iter().for_each(|ctx| parameters.push((c"ctx", Value::Context(ctx))));
    dtype.into_iter().for_each(|_| parameters.push((c"dtype", Value::DType(flag))));
    operator.run(shape.py(), &[], &parameters, None).map(Some)
}

/// Makes an array of any shape and dtype, and assigns `val` to it.
fn assigned<'py>(
    shape: &Object<'py>,
    val: &Object<'py>,
    ctx: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, array) = (shape.py(), empty(shape, ctx, dtype)?);
    call(&array.getattr(name!(py, "__setitem__"))?, (PyEllipsis::get(py), val)).map(|_| array)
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
    let (kind, id) = resolve_context(py, ctx)?.map_or((MXDeviceType_Cpu, 0), |ctx| (ctx.dev_type, ctx.dev_id));
    let (flag, _) = resolve_dtype(dtype)?;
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
    if dtype.is_none() && !val.is_exact_instance_of::<PyFloat>() && val.extract::<i16>().is_err() {
        call(package().check_float32.bind(py), (val,))?;
    }
    if let Some(number) = as_number(val)?
        && let Some(array) = try_operator(operator!(c"_numpy_full"), shape, Some(Value::of(&number)?), ctx, dtype)?
    {
        return Ok(array);
    }
    assigned(shape, val, ctx, dtype)
}

/// An array of zeros. The default context is `current_context()`, and the default dtype float32.
#[pyfunction]
#[pyo3(signature = (shape, ctx = None, dtype = None))]
pub fn zeros<'py>(
    shape: &Object<'py>,
    ctx: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let made = try_operator(operator!(c"_zeros"), shape, None, ctx, dtype)?;
    made.map_or_else(|| assigned(shape, &PyInt::new(shape.py(), 0), ctx, dtype), Ok)
}

/// An array of ones. The default context is `current_context()`, and the default dtype float32.
#[pyfunction]
#[pyo3(signature = (shape, ctx = None, dtype = None))]
pub fn ones<'py>(shape: &Object<'py>, ctx: Option<&Object<'py>>, dtype: Option<&Object<'py>>) -> PyResult<Object<'py>> {
    let made = try_operator(operator!(c"_ones"), shape, None, ctx, dtype)?;
    made.map_or_else(|| assigned(shape, &PyInt::new(shape.py(), 1), ctx, dtype), Ok)
}
