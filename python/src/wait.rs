//! Calls that may block. They let other Python threads run, and Ctrl-C ends them.

use std::cell::Cell;
use std::ffi::c_int;

use pyo3::prelude::*;

use crate::gil::with_gil;
use crate::library::{Failure, Handle, check, fetch, mx};
use crate::sys::MXErrorDetail_GraphCapture;

thread_local! {
    /// What a signal handler raised during a wait, until the interrupted call raises it.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The `MXInterruptCheck`.
extern "C" fn run_signal_handlers() -> c_int {
    // Only the main thread runs handlers. Another thread that took the GIL at exit would be ended inside the library.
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
/// its [`Failure`] becomes that exception.
pub fn interruptibly<R>(calls: impl FnOnce() -> R) -> R {
    let mut previous = None;
    // SAFETY: the check is a function that any thread may call, and the only pointer is a reference.
    unsafe { (mx().MXSetInterruptCheck)(Some(run_signal_handlers), &mut previous) };
    let result = calls();
    // SAFETY: `previous` was this thread's check before the calls.
    unsafe { (mx().MXSetInterruptCheck)(previous, std::ptr::null_mut()) };
    result
}

/// Runs calls that may block, without the GIL and [`interruptibly`].
pub fn blocking<R: Send>(py: Python, calls: impl FnOnce() -> R + Send) -> R {
    interruptibly(|| py.detach(calls))
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    /// A consumer that may write must come after earlier reads too.
    pub fn of_consumer(is_read_only: bool) -> Self {
        if is_read_only { Self::Read } else { Self::Write }
    }
}

/// Whether the host may access the array now.
#[inline(always)]
pub fn is_ready(array: Handle, access: Access) -> Result<bool, Failure> {
    let poll = match access {
        Access::Read => mx().MXNDArrayWaitToReadFor,
        Access::Write => mx().MXNDArrayWaitToWriteFor,
    };
    // SAFETY: the only pointer is a reference.
    Ok(fetch(|done| unsafe { poll(array, 0, done) })? != 0)
}

/// Waits until the host may access the array.
pub fn on_host(py: Python, array: Handle, access: Access) -> Result<(), Failure> {
    // Most arrays are ready, and releasing the GIL could cost a whole switch interval.
    if is_ready(array, access)? {
        return Ok(());
    }
    let wait = match access {
        Access::Read => mx().MXNDArrayWaitToRead,
        Access::Write => mx().MXNDArrayWaitToWrite,
    };
    // SAFETY: the call takes only a handle.
    check(blocking(py, || unsafe { wait(array) }))
}

/// Waits for all queued work. Raises the oldest error that no wait has reported.
#[pyfunction]
pub fn wait_all(py: Python) -> Result<(), Failure> {
    // SAFETY: the call takes no arguments.
    check(blocking(py, || unsafe { (mx().MXNDArrayWaitAll)() }))
}

/// As [`wait_all`], and then ends the library's threads.
#[pyfunction]
pub fn shut_down(py: Python) -> Result<(), Failure> {
    // SAFETY: the call takes no arguments.
    match check(blocking(py, || unsafe { (mx().MXNotifyShutdown)() })) {
        // A program may end in the middle of a graph capture, during which the GPU cannot be waited for.
        Err(Failure { detail: MXErrorDetail_GraphCapture, .. }) => Ok(()),
        outcome => outcome,
    }
}
