//! Calls that may block. They let other Python threads run, and Ctrl-C ends them.

use std::cell::Cell;
use std::ffi::c_int;

use pyo3::prelude::*;

use crate::gil::with_gil;
use crate::library::{Handle, check, fetch, mx};

thread_local! {
    /// What a signal handler raised during a wait, until the interrupted call raises it.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The `MXInterruptCheck`.
extern "C" fn run_signal_handlers() -> c_int {
    // Only the main thread runs handlers. Another one that took the GIL at exit would be ended inside the library.
    // SAFETY: these calls only return numbers.
    if unsafe { libc::syscall(libc::SYS_gettid) != i64::from(libc::getpid()) } {
        return 0;
    }
    let Some(Err(error)) = with_gil(|py| py.check_signals()) else { return 0 };
    RAISED.set(Some(error));
    1
}

pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

/// Lets signal handlers run during the library's waits in `calls`. If one raises, the call fails, and
/// [`check`] raises that exception.
#[inline]
pub fn interruptibly<R>(calls: impl FnOnce() -> R) -> R {
    let mut previous = None;
    (mx().MXSetInterruptCheck)(Some(run_signal_handlers), Some(&mut previous));
    let result = calls();
    (mx().MXSetInterruptCheck)(previous, None);
    result
}

/// Runs calls that may block, without the GIL and [`interruptibly`].
#[inline]
pub fn blocking<R: Send>(py: Python, calls: impl FnOnce() -> R + Send) -> R {
    interruptibly(|| py.detach(calls))
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

#[inline]
pub fn on_host(py: Python, array: Handle, access: Access) -> PyResult<()> {
    let (poll, wait) = match access {
        Access::Read => (mx().MXNDArrayWaitToReadFor, mx().MXNDArrayWaitToRead),
        Access::Write => (mx().MXNDArrayWaitToWriteFor, mx().MXNDArrayWaitToWrite),
    };
    // Most arrays are ready, and giving up the GIL could cost a whole switch interval.
    if fetch(py, |done| poll(array, 0, done))? != 0 {
        return Ok(());
    }
    check(py, blocking(py, || wait(array)))
}

/// Makes `stream` wait for the array. The host waits only for host-side work, which may need the GIL.
pub fn on_stream(py: Python, array: Handle, stream: i64) -> PyResult<()> {
    check(py, blocking(py, || (mx().MXPushStreamDep64)(array, stream)))
}

/// Waits for all queued work. Raises the oldest error that no wait has reported.
#[pyfunction]
pub fn wait_all(py: Python) -> PyResult<()> {
    check(py, blocking(py, || (mx().MXNDArrayWaitAll)()))
}
