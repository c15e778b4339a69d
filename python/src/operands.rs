//! Calls operators on what NumPy takes as operands: numbers, lists and other libraries' arrays, besides our own.

use std::ffi::CStr;
use std::ops::ControlFlow;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::Object;
use crate::array::{Array, adopt_dense};
use crate::cached::name;
use crate::gil::call;
use crate::invoke::Operator;
use crate::package::package;
use crate::parameters::{List, Parameter, Value, with_keywords};

/// The parameters of an elementwise operator that stand for arguments which are numbers.
const NUMBER_KEYS: [&CStr; 3] = [c"a", c"b", c"c"];

fn is_numpy_scalar(value: &Object) -> PyResult<bool> {
    let py = value.py();
    if !value.hasattr(name!(py, "__array_interface__"))? {
        return Ok(false);
    }
    value.getattr_opt(name!(py, "shape"))?.map_or(Ok(false), |shape| shape.eq(PyTuple::empty(py)))
}

/// A Python or NumPy scalar as an exact `int` or `float`, whose `str` the library can read. None for any other value.
#[pyfunction]
pub fn as_number<'py>(value: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    let (py, mut value) = (value.py(), value.clone());
    if value.is_exact_instance_of::<PyInt>() || value.is_exact_instance_of::<PyFloat>() {
        return Ok(Some(value));
    }
    if value.is_instance_of::<Array>() {
        return Ok(None);
    }
    if is_numpy_scalar(&value)? {
        value = value.call_method0(name!(py, "item"))?;
    }
    if value.is_instance_of::<PyInt>() {
        return py.get_type::<PyInt>().call1((value,)).map(Some);
    }
    value.is_instance_of::<PyFloat>().then(|| py.get_type::<PyFloat>().call1((value,))).transpose()
}

/// As [`as_number`], but the `str` of a bool or a NumPy scalar also tells its dtype, which takes part in promotion.
fn as_typed_number<'py>(value: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    let (py, Some(number)) = (value.py(), as_number(value)?) else { return Ok(None) };
    if number.is(value) || value.is_instance_of::<PyBool>() {
        return Ok(Some(value.clone()));
    }
    if !is_numpy_scalar(value)? {
        return Ok(Some(number));
    }
    let (_, dtype, has_operators): (i32, String, bool) =
        call(package().resolve_dtype.bind(py), (value.getattr(name!(py, "dtype"))?,))?.extract()?;
    Ok(has_operators.then(|| PyString::new(py, &format!("np.{dtype}({number})")).into_any()))
}

/// Whether a list or tuple holds one of our scalars at any depth. A loop in Python would cost more than converting it.
#[pyfunction]
pub fn holds_scalar(value: &Object) -> bool {
    const NUMPY_MAX_RANK: usize = 64;

    /// Breaks with true at a scalar, and with false at a depth that NumPy refuses.
    fn search(value: &Object, depth: usize) -> ControlFlow<bool> {
        if depth > NUMPY_MAX_RANK {
            ControlFlow::Break(false)
        } else if value.is_exact_instance_of::<PyFloat>() || value.is_exact_instance_of::<PyInt>() {
            ControlFlow::Continue(())
        } else if let Ok(list) = value.cast::<PyList>() {
            list.iter().try_for_each(|item| search(&item, depth + 1))
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            tuple.iter().try_for_each(|item| search(&item, depth + 1))
        } else if value.cast::<Array>().is_ok_and(|array| array.get().stands_for_scalar()) {
            ControlFlow::Break(true)
        } else {
            ControlFlow::Continue(())
        }
    }
    search(value, 0) == ControlFlow::Break(true)
}

/// As `invoke`, where an input that is not ours is first copied to the context of the others.
#[pyfunction]
#[pyo3(signature = (name, /, *inputs, out = None, **parameters))]
pub fn compute<'py>(
    name: &Bound<'py, PyString>,
    inputs: &Bound<'py, PyTuple>,
    out: Option<Object<'py>>,
    parameters: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    let operator = Operator::named(name)?;
    with_keywords(parameters, |parameters| compute_on(inputs.py(), operator, inputs.iter().collect(), parameters, out))
}

/// [`compute`], for callers in Rust. A foreign input is never shared, since its owner may change it while the operator
/// is still queued.
pub fn compute_on<'py>(
    py: Python<'py>,
    operator: Operator,
    mut inputs: List<Object<'py>>,
    parameters: &[Parameter<'_, 'py>],
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let is_ours = |array: &Object| array.is_instance_of::<Array>();
    if !inputs.iter().all(is_ours) {
        let mut model = inputs.iter().chain(&out).find(|array| is_ours(array)).cloned();
        for input in inputs.iter_mut().filter(|input| !is_ours(input)) {
            *input = call(package().copy_operand.bind(py), (&*input, &model))?;
            model.get_or_insert_with(|| input.clone());
        }
    }
    let may_give_scalar = out.is_none() && operator.gives_scalars;
    let result = operator.run(py, &inputs, parameters, out)?;
    if may_give_scalar
        && let Ok(array) = result.cast::<Array>()
        && array.get().is_scalar()?
    {
        array.get().stand_for_scalar();
    }
    Ok(result)
}

/// Runs an elementwise operator of up to three arguments, any of which may be a number.
#[pyfunction]
#[pyo3(signature = (name, /, *arguments, out = None))]
pub fn apply<'py>(
    name: &Bound<'py, PyString>,
    arguments: &Bound<'py, PyTuple>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let owned: List<_> = arguments.iter().collect();
    apply_to(arguments.py(), Operator::named(name)?, &owned.iter().collect::<List<_>>(), out)
}

/// [`apply`], for callers in Rust.
#[inline(always)]
pub fn apply_to<'py>(
    py: Python<'py>,
    operator: Operator,
    arguments: &[&Object<'py>],
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    match try_briefly(py, operator, arguments, out.as_ref())? {
        Some(result) => Ok(result),
        None => convert_and_apply(py, operator, arguments, out),
    }
}

/// Tries the usual call, in which each argument is a plain number or an array with axes, and none needs converting.
#[inline(always)]
fn try_briefly<'py>(
    py: Python<'py>,
    operator: Operator,
    arguments: &[&Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Option<Object<'py>>> {
    let (mut inputs, mut numbers) = (List::new(), List::new());
    for (key, argument) in NUMBER_KEYS.into_iter().zip(arguments) {
        if let Some(number) = Value::of_number(argument) {
            numbers.push(number.to_c(key)?);
        } else if let Ok(array) = argument.cast::<Array>()
            && !array.get().is_scalar().unwrap_or(true)
        {
            inputs.push(array.get().handle());
        } else {
            return Ok(None);
        }
    }
    // SAFETY: numbers hold no pointer but their static keys.
    let Some(result) = (unsafe { operator.try_briefly(&inputs, &numbers, out) })? else { return Ok(None) };
    let adopt = || adopt_dense(py, result).inspect(|result| result.get().note_axes()).map(Bound::into_any);
    out.cloned().map_or_else(adopt, Ok).map(Some)
}

#[inline(never)]
fn convert_and_apply<'py>(
    py: Python<'py>,
    operator: Operator,
    arguments: &[&Object<'py>],
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (mut inputs, mut numbers) = (List::new(), List::new());
    for (position, (key, &argument)) in NUMBER_KEYS.into_iter().zip(arguments).enumerate() {
        // An operator needs an input, so the last of only numbers becomes an array.
        let is_needed = inputs.is_empty() && position + 1 == arguments.len();
        match as_typed_number(argument)? {
            Some(number) if !is_needed => numbers.push((key, Value::of(&number)?)),
            _ => inputs.push(argument.clone()),
        }
    }
    let is_scalar = out.is_none() && stand_for_scalars(&inputs)?;
    let result = compute_on(py, operator, inputs, &numbers, out)?;
    if is_scalar {
        result.cast::<Array>()?.get().stand_for_scalar();
    }
    Ok(result)
}

/// Whether the result stands for a scalar even if it has shape `(1,)`, as in `labels.max() + 1`.
fn stand_for_scalars(inputs: &[Object]) -> PyResult<bool> {
    let ours = || inputs.iter().map(|input| input.cast::<Array>().ok());
    if !ours().flatten().any(|array| array.get().stands_for_scalar()) {
        return Ok(false);
    }
    ours().try_fold(true, |all, array| Ok(all && array.map_or(Ok(false), |array| array.get().is_scalar())?))
}
