//! The C callbacks through which a store calls a Python updater.
//!
//! A ctypes callback has two faults. It prints and drops a `KeyboardInterrupt` that arrives on the way into or out of
//! its Python function. And before Python 3.14, an exiting interpreter ends a daemon thread by unwinding its stack,
//! which aborts the process on reaching the library's frames.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::adopt;
use crate::gil::call_or_park;
use crate::library::{Handle, mx};
use crate::sys::{MXKVStoreStrUpdater, MXKVStoreUpdater};

/// The last three arguments of `MXKVStoreSetUpdaterEx`, as addresses. `target` must stay alive while they are set.
///
/// `target` is a pair of the updater and a getter. The getter runs no bytecode, and returns the list that collects the
/// exceptions of this thread's current push, or None if C code made the push.
#[pyfunction]
pub fn updater_arguments(target: &Bound<PyTuple>) -> (Option<usize>, Option<usize>, usize) {
    let (by_integer, by_string): (MXKVStoreUpdater, MXKVStoreStrUpdater) = (Some(by_integer), Some(by_string));
    (by_integer.map(|callback| callback as usize), by_string.map(|callback| callback as usize), target.as_ptr().addr())
}

#[derive(IntoPyObject)]
enum Key<'a> {
    Integer(c_int),
    String(&'a str),
}

unsafe extern "C" fn by_integer(key: c_int, pushed: Handle, stored: Handle, target: *mut c_void) {
    // SAFETY: the store passes on the argument that it was given.
    unsafe { update(Key::Integer(key), [pushed, stored], target.cast()) }
}

unsafe extern "C" fn by_string(key: *const c_char, pushed: Handle, stored: Handle, target: *mut c_void) {
    // SAFETY: the store passes on the argument that it was given, and the key is a C string.
    unsafe { update(Key::String(&CStr::from_ptr(key).to_string_lossy()), [pushed, stored], target.cast()) }
}

/// # Safety
///
/// `target` must be the live pair that [`updater_arguments`] was given.
unsafe fn update(key: Key, handles: [Handle; 2], target: *mut ffi::PyObject) {
    // PyO3 cannot know that ctypes released the GIL for the push, so the GIL is taken here, and PyO3 is told that it is
    // held only while our own code runs. The updater may make further ctypes calls.
    // SAFETY: `target` is a live pair, the GIL is held throughout, and the result is a new reference or NULL.
    unsafe {
        let state = ffi::PyGILState_Ensure();
        let result = match Python::attach_unchecked(|py| arguments(py, key, handles).map_err(|error| error.restore(py)))
        {
            Ok(arguments) => {
                let result = call_or_park(ffi::PyTuple_GetItem(target, 0), arguments.as_ptr());
                Python::attach_unchecked(|py| arguments.drop_ref(py));
                result
            }
            Err(()) => ptr::null_mut(),
        };
        Python::attach_unchecked(|py| {
            if let Err(error) = Bound::from_owned_ptr_or_err(py, result) {
                fail(&Borrowed::from_ptr(py, target), error);
            }
        });
        ffi::PyGILState_Release(state);
    }
}

fn arguments(py: Python, key: Key, handles: [Handle; 2]) -> PyResult<Py<PyTuple>> {
    // Both handles get an owner before either failure is looked at.
    let [pushed, stored] = handles.map(|handle| adopt(py, handle));
    Ok((key, pushed?, stored?).into_pyobject(py)?.unbind())
}

/// Fails the push, and stores the exception for the push to raise. No bytecode runs before the exception is stored.
fn fail(target: &Bound<PyAny>, error: PyErr) {
    let py = target.py();
    let store = |error: PyErr| {
        let list = target.get_item(1).and_then(|getter| getter.call0());
        if list.and_then(|list| list.call_method1("append", (error.clone_ref(py).into_value(py),))).is_err() {
            error.write_unraisable(py, Some(target));
        }
    };
    let exception = error.value(py).clone();
    store(error);
    // `repr` runs the handlers of pending signals, and what they raise must not be lost either.
    let message =
        exception.repr().map_err(store).ok().and_then(|text| CString::new(text.to_string_lossy().as_bytes()).ok());
    // SAFETY: the message is NULL or a C string.
    unsafe { (mx().MXKVStoreFailUpdate)(message.as_deref().map_or(ptr::null(), CStr::as_ptr), true) };
}
