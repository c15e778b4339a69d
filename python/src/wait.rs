//! Waits that let other Python threads run, and that Ctrl-C ends.

use std::ffi::c_int;

use pyo3::prelude::*;

use crate::library::{Handle, check, fetch, mx};

/// How long a signal may go unnoticed.
const SLICE_MS: u32 = 50;

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

fn in_slices(py: Python, wait: impl Fn(u32, &mut c_int) -> c_int + Sync) -> PyResult<()> {
    while fetch(py, |done| py.detach(|| wait(SLICE_MS, done)))? == 0 {
        py.check_signals()?;
    }
    Ok(())
}

#[inline]
pub fn on_host(py: Python, array: Handle, access: Access) -> PyResult<()> {
    let wait = match access {
        Access::Read => mx().MXNDArrayWaitToReadFor,
        Access::Write => mx().MXNDArrayWaitToWriteFor,
    };
    // Most arrays are ready, and giving up the GIL could cost a whole switch interval.
    if fetch(py, |done| wait(array, 0, done))? != 0 {
        return Ok(());
    }
    in_slices(py, |timeout_ms, done| wait(array, timeout_ms, done))
}

/// Makes `stream` wait for the array. The host waits only for host-side work, which may need the GIL.
pub fn on_stream(py: Python, array: Handle, stream: i64) -> PyResult<()> {
    check(py, py.detach(|| (mx().MXPushStreamDep64)(array, stream)))
}

/// Waits for all queued work. Raises the oldest error that no wait has reported.
#[pyfunction]
pub fn wait_all(py: Python) -> PyResult<()> {
    in_slices(py, |timeout_ms, done| (mx().MXNDArrayWaitAllFor)(timeout_ms, done))?;
    // Only the wait with no limit drains CUDA contexts, which frees the GPU memory that was exported.
    check(py, py.detach(|| (mx().MXNDArrayWaitAll)()))
}
