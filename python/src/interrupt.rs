//! Ends the library's waits on Ctrl-C, or on whatever else a signal handler raises.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;

thread_local! {
    /// What a handler raised during a wait, until the interrupted call raises it.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The `MXInterruptCheck`: runs the handlers of pending signals.
pub extern "C" fn run_signal_handlers(_: *mut c_void) -> c_int {
    // Only the main thread runs handlers. Another one that took the GIL at exit would be ended inside the library.
    // SAFETY: these calls only return numbers.
    if unsafe { libc::syscall(libc::SYS_gettid) != i64::from(libc::getpid()) } {
        return 0;
    }
    let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) else { return 0 };
    RAISED.set(Some(error));
    // The caller may be another extension, which knows nothing of `take_raised`.
    // SAFETY: the function stays mapped, and the call needs no GIL.
    unsafe { ffi::Py_AddPendingCall(Some(raise_if_untaken), ptr::null_mut()) };
    1
}

extern "C" fn raise_if_untaken(_: *mut c_void) -> c_int {
    let Some(error) = take_raised() else { return 0 };
    Python::attach(|py| error.restore(py));
    -1
}

pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}
