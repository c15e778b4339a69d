//! Takes the GIL in a callback from the library.

use pyo3::ffi;
use pyo3::prelude::*;

/// Returns `None` once the interpreter is finalizing, when nothing of Python may be touched.
///
/// `Python::try_attach` alone would not do. If this module has called Python code, and that has let go of the GIL for a
/// ctypes call, PyO3 still takes the GIL to be held.
pub fn with_gil<R>(work: impl FnOnce(Python) -> R) -> Option<R> {
    // SAFETY: any thread may ask for the GIL of a running interpreter, and it is given back in the same state.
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
