//! The C callbacks through which a store calls a Python updater.
//!
//! A ctypes callback would not do. It prints and drops a `KeyboardInterrupt` that arrives on the way into or out of its
//! Python function. And before Python 3.14, an exiting interpreter ends a daemon thread by unwinding its stack, which
//! aborts the process on reaching the library's frames.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::adopt;
use crate::library::{Handle, mx};

/// The addresses of an `MXKVStoreUpdater` and an `MXKVStoreStrUpdater`. Their argument is the address of a `_Relay` of
/// `mxbridge.kv`, which must stay alive while they are set.
#[pyfunction]
pub fn updater_callbacks() -> (usize, usize) {
    (by_integer as *const () as usize, by_string as *const () as usize)
}

#[derive(IntoPyObject)]
enum Key<'a> {
    Integer(c_int),
    String(&'a str),
}

unsafe extern "C" fn by_integer(key: c_int, pushed: Handle, stored: Handle, relay: *mut c_void) {
    // SAFETY: the store passes on the argument that it was given.
    unsafe { update(Key::Integer(key), [pushed, stored], relay.cast()) }
}

unsafe extern "C" fn by_string(key: *const c_char, pushed: Handle, stored: Handle, relay: *mut c_void) {
    // SAFETY: as above, and the key is a C string.
    unsafe { update(Key::String(&CStr::from_ptr(key).to_string_lossy()), [pushed, stored], relay.cast()) }
}

/// # Safety
///
/// `relay` must be a live object.
unsafe fn update(key: Key, handles: [Handle; 2], relay: *mut ffi::PyObject) {
    // PyO3 cannot know that ctypes gave up the GIL for the push, so the GIL is taken here, and PyO3 is told that it is
    // held only while our own code runs. The updater may make further ctypes calls.
    // SAFETY: the caller's promise. The GIL is held throughout, and the result is a new reference or NULL.
    unsafe {
        let state = ffi::PyGILState_Ensure();
        let result = match Python::attach_unchecked(|py| arguments(py, key, handles).map_err(|error| error.restore(py)))
        {
            Ok(arguments) => {
                let result = call_or_park(relay, arguments.as_ptr());
                Python::attach_unchecked(|py| arguments.drop_ref(py));
                result
            }
            Err(()) => ptr::null_mut(),
        };
        Python::attach_unchecked(|py| {
            if let Err(error) = Bound::from_owned_ptr_or_err(py, result) {
                fail(&Borrowed::from_ptr(py, relay), error);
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

/// Calls a Python object. If the interpreter ends the thread meanwhile, the thread sleeps here until the process is gone,
/// as it would in Python 3.14.
///
/// # Safety
///
/// As for `PyObject_CallObject`.
unsafe fn call_or_park(callable: *mut ffi::PyObject, arguments: *mut ffi::PyObject) -> *mut ffi::PyObject {
    unsafe extern "C-unwind" {
        fn PyObject_CallObject(callable: *mut ffi::PyObject, arguments: *mut ffi::PyObject) -> *mut ffi::PyObject;
    }
    struct ParkOnUnwind;
    impl Drop for ParkOnUnwind {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let guard = ParkOnUnwind;
    // SAFETY: the caller's promise.
    let result = unsafe { PyObject_CallObject(callable, arguments) };
    std::mem::forget(guard);
    result
}

/// Fails the push, and keeps the exception for it to raise. No bytecode runs before it is kept.
fn fail(relay: &Bound<PyAny>, error: PyErr) {
    let py = relay.py();
    let keep = |error: PyErr| {
        let list = relay.getattr("pushes").and_then(|pushes| pushes.getattr("raised"));
        // There is no list if C made the push.
        if list.and_then(|list| list.call_method1("append", (error.clone_ref(py).into_value(py),))).is_err() {
            error.write_unraisable(py, Some(relay));
        }
    };
    let exception = error.value(py).clone();
    keep(error);
    // `repr` runs the handlers of pending signals, and what they raise must not be lost either.
    let message =
        exception.repr().map_err(keep).ok().and_then(|text| CString::new(text.to_string_lossy().as_bytes()).ok());
    // SAFETY: the message is NULL or a C string.
    unsafe { (mx().MXKVStoreFailUpdate)(message.as_deref().map_or(ptr::null(), CStr::as_ptr), true) };
}
