//! Calls operators. Through ctypes, building the lists of handles and strings would take ten times as long.

use std::ffi::{CStr, c_int};
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use crate::array::{Array, adopt};
use crate::library::{Handle, check, error, fetch, list, mx};
use crate::wait::blocking;

type List<T> = SmallVec<[T; 8]>;

fn handles<'py>(arrays: &Bound<'py, PyTuple>, role: &str) -> PyResult<List<Handle>> {
    let handle = |(position, array): (usize, Bound<'py, PyAny>)| match array.cast::<Array>() {
        Ok(array) => Ok(array.get().handle()),
        Err(_) => {
            let found = array.get_type().fully_qualified_name()?;
            let message = format!("{role} {position} is a {found}; make it an NDArray with asarray or array");
            Err(error(array.py(), "MXNetTypeError", message))
        }
    };
    arrays.iter().enumerate().map(handle).collect()
}

/// C strings, one after another in one buffer.
#[derive(Default)]
struct Texts {
    bytes: SmallVec<[u8; 256]>,
    starts: List<usize>,
}

impl Texts {
    fn push(&mut self, value: &Bound<PyAny>) -> PyResult<()> {
        let text = value.cast_exact::<PyString>().cloned().or_else(|_| value.str())?;
        let text = text.to_str()?;
        if text.contains('\0') {
            return Err(error(value.py(), "MXNetValueError", format!("{text:?} holds a NUL character")));
        }
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(0);
        Ok(())
    }

    fn pointers(&self) -> List<*const std::ffi::c_char> {
        self.starts.iter().map(|&start| self.bytes[start..].as_ptr().cast()).collect()
    }
}

/// Runs the operator that has this name in MXNet. Parameters are passed as their `str`, and left out if None.
///
/// Returns `out` if that is given, as an array or a list of them. Otherwise it returns the new array, or a list
/// if there are several.
#[pyfunction]
#[pyo3(signature = (name, /, *inputs, out = None, **parameters))]
pub fn invoke<'py>(
    name: &Bound<'py, PyAny>,
    inputs: &Bound<'py, PyTuple>,
    out: Option<Bound<'py, PyAny>>,
    parameters: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = name.py();
    let mut names = Texts::default();
    names.push(name)?;
    let name = CStr::from_bytes_until_nul(&names.bytes).unwrap_or_default();
    // SAFETY: the name is a C string.
    let operator = fetch(py, |out| unsafe { (mx().NNGetOpHandle)(name.as_ptr(), out) })?;

    let (mut keys, mut values) = (Texts::default(), Texts::default());
    for (key, value) in parameters.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        keys.push(&key)?;
        values.push(&value)?;
    }
    // A tuple of our own keeps the outputs alive while other threads run.
    let given = match &out {
        None => PyTuple::empty(py),
        Some(out) if out.is_instance_of::<PyList>() || out.is_instance_of::<PyTuple>() => {
            PyTuple::new(py, out.extract::<Vec<Bound<PyAny>>>()?)?
        }
        Some(out) => PyTuple::new(py, [out])?,
    };
    let (inputs, mut outputs) = (handles(inputs, "input")?, handles(&given, "output")?);
    let (input_count, mut count) = (c_int::try_from(inputs.len())?, c_int::try_from(outputs.len())?);
    let is_given = out.is_some();

    // An operator on a GPU first waits for host-side work, which may need the GIL.
    let status = blocking(py, || {
        let (keys, values) = (keys.pointers(), values.pointers());
        let (mut results, mut stypes) = (if is_given { outputs.as_ptr() } else { ptr::null() }, ptr::null());
        // SAFETY: each list is as long as its count says. New handles come in a list that is valid until this
        // thread's next call.
        unsafe {
            let status = (mx().MXImperativeInvoke)(
                operator,
                input_count,
                inputs.as_ptr(),
                &mut count,
                &mut results,
                keys.len() as c_int,
                keys.as_ptr(),
                values.as_ptr(),
                &mut stypes,
            );
            if status == 0 && !is_given {
                outputs.extend_from_slice(list(results, count as usize));
            }
            status
        }
    });
    check(py, status)?;
    match (out, &outputs[..]) {
        (Some(out), _) => Ok(out),
        (None, &[handle]) => Ok(adopt(py, handle)?.into_any()),
        (None, handles) => {
            // Every handle gets an owner before any failure is reported.
            let arrays: Vec<_> = handles.iter().map(|&handle| adopt(py, handle)).collect();
            Ok(PyList::new(py, arrays.into_iter().collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
    }
}
