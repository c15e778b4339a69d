//! Error checks and result scopes for the package's ctypes calls.
//!
//! A signal handler or a finalizer may run between any two bytecodes, and may call the library. So no bytecode may lie
//! between a call and the reading of this thread's last error, and a result that Python reads later needs a scope.

use std::mem::transmute;
use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::gil::PyObject_CallObject;
use crate::library::{Failure, check, mx};
use crate::wait::interruptibly;

type RawObject = *mut ffi::PyObject;
type Unwinding = unsafe extern "C-unwind" fn(RawObject, RawObject) -> RawObject;

/// Wraps a ctypes function of the library so that Ctrl-C ends its waits, and so that it raises where it returns -1.
#[pyfunction]
pub fn checked<'py>(function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the two types differ only in whether Rust expects unwinding, and only C calls the function.
    const CALL: ffi::PyCFunction = unsafe { transmute::<Unwinding, ffi::PyCFunction>(call_checked) };
    static mut DEFINITION: ffi::PyMethodDef = ffi::PyMethodDef {
        ml_name: c"checked".as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunction: CALL },
        ml_flags: ffi::METH_VARARGS,
        ml_doc: ptr::null(),
    };
    // SAFETY: Python only reads the definition. The result is a new reference or NULL.
    unsafe {
        let wrapper = ffi::PyCFunction_NewEx(&raw mut DEFINITION, function.as_ptr(), ptr::null_mut());
        Bound::from_owned_ptr_or_err(function.py(), wrapper)
    }
}

/// Calls the wrapped function, and checks its status. This is a raw CPython function because ctypes releases the GIL
/// without telling PyO3, which would then believe that the library's callbacks hold it. An exiting interpreter ends a
/// daemon thread by unwinding through this frame.
unsafe extern "C-unwind" fn call_checked(function: RawObject, arguments: RawObject) -> RawObject {
    // SAFETY: Python passes the wrapped function and a tuple, with the GIL held.
    let status = interruptibly(|| unsafe { PyObject_CallObject(function, arguments) });
    let check_status = |py: Python| {
        // SAFETY: the call returned a new reference or NULL.
        let status = unsafe { Bound::from_owned_ptr_or_err(py, status) };
        let outcome = status.and_then(|status| Ok(check(status.extract()?)?));
        outcome.map(|()| py.None().into_ptr()).unwrap_or_else(|error| {
            error.restore(py);
            ptr::null_mut()
        })
    };
    // SAFETY: this thread holds the GIL, also if the interpreter is finalizing.
    unsafe { Python::attach_unchecked(check_status) }
}

/// A context manager. What the calls in its block return stays valid until the block ends, whatever a signal handler or
/// a finalizer calls meanwhile.
#[pyclass(frozen, module = "mxbridge._native")]
pub struct ResultScope;

#[pymethods]
impl ResultScope {
    #[new]
    fn new() -> Self {
        Self
    }

    fn __enter__(&self) -> Result<(), Failure> {
        // SAFETY: the call takes no arguments.
        check(unsafe { (mx().MXBeginResultScope)() })
    }

    #[pyo3(signature = (*_details))]
    fn __exit__(&self, _details: &Bound<PyTuple>) -> Result<(), Failure> {
        // SAFETY: the extension holds no reference to a result while Python code runs.
        check(unsafe { (mx().MXEndResultScope)() })
    }
}
