//! Calls the library's operators by name.

use std::ffi::{c_char, c_int};
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use crate::Object;
use crate::array::{Array, adopt, adopt_all};
use crate::cached::name;
use crate::gil::call;
use crate::library::{Handle, check, error, fetch, list, mx};
use crate::sys::{MXErrorKind_Type, MXErrorKind_Value};
use crate::wait::blocking;

pub type List<T> = SmallVec<[T; 8]>;

fn handles(arrays: &[Object], role: &str) -> PyResult<List<Handle>> {
    let handle = |(position, array): (usize, &Object)| match array.cast::<Array>() {
        Ok(array) => Ok(array.get().handle()),
        Err(_) => {
            let found = array.get_type().fully_qualified_name()?;
            let message = format!("{role} {position} is a {found}; make it an NDArray with asarray or array");
            Err(error(array.py(), MXErrorKind_Type, message))
        }
    };
    arrays.iter().enumerate().map(handle).collect()
}

/// C strings, one after another in one allocation.
#[derive(Default)]
struct CStrings {
    bytes: SmallVec<[u8; 256]>,
    starts: List<usize>,
}

impl CStrings {
    fn push(&mut self, py: Python, text: &str) -> PyResult<()> {
        if text.contains('\0') {
            return Err(error(py, MXErrorKind_Value, format!("{text:?} holds a NUL character")));
        }
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(0);
        Ok(())
    }

    fn pointers(&self) -> List<*const c_char> {
        self.starts.iter().map(|&start| self.bytes[start..].as_ptr().cast()).collect()
    }
}

/// One of our arrays as a Python number or list, and any other value as it is.
fn without_arrays<'py>(value: &Object<'py>) -> PyResult<Object<'py>> {
    match value.is_instance_of::<Array>() {
        true => call(&value.getattr(name!(value.py(), "_as_python"))?, ()),
        false => Ok(value.clone()),
    }
}

fn as_text<'py>(value: &Object<'py>) -> PyResult<Bound<'py, PyString>> {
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

/// Runs the operator that has this name in MXNet. Parameters are passed as their `str`, and left out if None.
///
/// Returns `out` if that is given, as an array or a list of them. Otherwise it returns the new array, or a list
/// if there are several.
#[pyfunction]
#[pyo3(signature = (name, /, *inputs, out = None, **parameters))]
pub fn invoke<'py>(
    name: &Object<'py>,
    inputs: &Bound<'py, PyTuple>,
    out: Option<Object<'py>>,
    parameters: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    let (py, name) = (name.py(), as_text(name)?);
    with_parameters(parameters, |given| run(py, name.to_str()?, &inputs.iter().collect::<List<_>>(), given, out))
}

/// Passes `then` the keyword arguments that are not None.
pub fn with_parameters<'py>(
    parameters: Option<&Bound<'py, PyDict>>,
    then: impl FnOnce(&[(&str, &Object<'py>)]) -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (mut items, mut given) = (List::new(), List::new());
    items.extend(parameters.into_iter().flatten());
    for (key, value) in items.iter().filter(|(_, value)| !value.is_none()) {
        given.push((key.extract()?, value));
    }
    then(&given)
}

/// [`invoke`], for callers in Rust.
pub fn run<'py>(
    py: Python<'py>,
    name: &str,
    inputs: &[Object<'py>],
    parameters: &[(&str, &Object<'py>)],
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (mut c_name, mut keys, mut values) = (CStrings::default(), CStrings::default(), CStrings::default());
    for (key, value) in parameters {
        keys.push(py, key)?;
        values.push(py, as_text(value)?.to_str()?)?;
    }
    c_name.push(py, name)?;
    // SAFETY: the bytes are one C string.
    let operator = fetch(|out| unsafe { (mx().NNGetOpHandle)(c_name.bytes.as_ptr().cast(), out) })?;

    // These references keep the outputs alive if another thread empties the caller's list during the call.
    let given: List<_> = match &out {
        Some(out) if out.is_instance_of::<PyList>() || out.is_instance_of::<PyTuple>() => {
            out.try_iter()?.collect::<PyResult<_>>()?
        }
        _ => out.iter().cloned().collect(),
    };
    let (mut inputs, mut outputs) = (handles(inputs, "input")?, handles(&given, "output")?);
    let (input_count, mut count) = (c_int::try_from(inputs.len())?, c_int::try_from(outputs.len())?);
    let is_given = out.is_some();

    // An operator on a GPU first waits for host-side work, which may need the GIL.
    let status = blocking(py, || {
        let (mut keys, mut values) = (keys.pointers(), values.pointers());
        let (mut results, mut stypes) = (if is_given { outputs.as_mut_ptr() } else { ptr::null_mut() }, ptr::null());
        // SAFETY: each list is at least as long as its count. New handles come in a list that is valid until this
        // thread's next call, and are copied before that.
        unsafe {
            let status = (mx().MXImperativeInvoke)(
                operator,
                input_count,
                inputs.as_mut_ptr(),
                &mut count,
                &mut results,
                values.len() as c_int,
                keys.as_mut_ptr(),
                values.as_mut_ptr(),
                &mut stypes,
            );
            if status == 0 && !is_given {
                outputs.extend_from_slice(list(results, count as usize));
            }
            status
        }
    });
    check(status)?;
    match (out, &outputs[..]) {
        (Some(out), _) => Ok(out),
        (None, &[handle]) => Ok(adopt(py, handle)?.into_any()),
        (None, handles) => Ok(adopt_all(py, handles)?.into_any()),
    }
}
