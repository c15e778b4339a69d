//! Calls into Python from places where PyO3's own idea of the interpreter's state does not hold.

use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

unsafe extern "C-unwind" {
    /// Declared here because it may unwind: before Python 3.14, an exiting interpreter ends a daemon thread that way.
    pub fn PyObject_CallObject(callable: *mut ffi::PyObject, arguments: *mut ffi::PyObject) -> *mut ffi::PyObject;
}

/// Calls an object that may run bytecode. PyO3's own calls would abort the process where [`call_or_park`] parks.
pub fn call<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, arguments) = (callable.py(), arguments.into_pyobject(callable.py()).map_err(Into::into)?);
    // SAFETY: the GIL is held, both objects are alive, and the result is a new reference or NULL.
    unsafe { Bound::from_owned_ptr_or_err(py, call_or_park(callable.as_ptr(), arguments.as_ptr())) }
}

/// Calls a Python object. If an exiting interpreter ends the thread meanwhile, the thread sleeps here until the process
/// is gone, as it would in Python 3.14. Unwinding any further through Rust's frames would abort the process.
///
/// # Safety
///
/// The GIL must be held. `callable` must be a live object, and `arguments` a live tuple.
pub unsafe fn call_or_park(callable: *mut ffi::PyObject, arguments: *mut ffi::PyObject) -> *mut ffi::PyObject {
    struct ParkOnUnwind;
    impl Drop for ParkOnUnwind {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let guard = ParkOnUnwind;
    // SAFETY: the GIL is held, and both objects are alive.
    let result = unsafe { PyObject_CallObject(callable, arguments) };
    std::mem::forget(guard);
    result
}

/// Takes the GIL in a callback from the library. Returns `None` once the interpreter is finalizing, when no Python
/// object may be touched.
///
/// `Python::try_attach` alone is not enough. If the extension has called Python code, and that code has released the
/// GIL for a ctypes call, PyO3 still believes that the GIL is held.
pub fn with_gil<R>(work: impl FnOnce(Python) -> R) -> Option<R> {
    // SAFETY: any thread may take the GIL of a running interpreter, and the thread's earlier state is restored.
    unsafe {
        if ffi::Py_IsInitialized() == 0 {
            return None;
        }
        let state = ffi::PyGILState_Ensure();
        let result = Python::try_attach(work);
        ffi::PyGILState_Release(state);
        result
    }
}

/// Runs `free` with any exception in flight set aside. Freeing may reach a producer's deleter that runs Python code,
/// which would fail on that exception or clear it.
///
/// # Safety
///
/// The GIL must be held.
#[allow(deprecated, reason = "the replacements of PyErr_Fetch and PyErr_Restore need Python 3.12")]
#[inline(always)]
pub unsafe fn preserving_exception(free: impl FnOnce()) {
    let (mut class, mut value, mut traceback) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: the GIL is held, and `PyErr_Restore` takes back the three references that `PyErr_Fetch` gave.
    unsafe {
        if !ffi::PyErr_Occurred().is_null() {
            ffi::PyErr_Fetch(&mut class, &mut value, &mut traceback);
        }
        free();
        if !class.is_null() {
            ffi::PyErr_Restore(class, value, traceback);
        }
    }
}
