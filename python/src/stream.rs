//! CUDA streams, as the array API numbers them.

use std::ffi::c_int;

use pyo3::prelude::*;

use crate::library::{Failure, Handle, check, fetch, mx};
use crate::wait::blocking;

/// A default stream, the address of a live `CUstream`, or [`Stream::NONE`]. The driver dereferences an address, so
/// making a `Stream` of a number is unsafe.
#[derive(Clone, Copy, PartialEq)]
pub struct Stream(i64);

impl Stream {
    /// No stream: nothing is to be ordered.
    pub const NONE: Self = Self(-1);
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);

    /// # Safety
    ///
    /// A number above 2 must be a `CUstream` that lives for as long as the result is used.
    pub unsafe fn from_raw(number: i64) -> Self {
        Self(number)
    }

    pub const fn raw(self) -> i64 {
        self.0
    }

    /// Makes the stream wait for the array. The host waits only for the array's host-side work, which may need the GIL.
    pub fn wait_for(self, py: Python, array: Handle) -> Result<(), Failure> {
        // SAFETY: a `Stream` is alive.
        check(blocking(py, || unsafe { (mx().MXPushStreamDep64)(array, self.0) }))
    }
}

/// The number of this thread's current stream on a device.
pub fn current(device_id: c_int) -> Result<i64, Failure> {
    // SAFETY: the only pointer is a reference.
    fetch(|out| unsafe { (mx().MXGetCurrentStream64)(device_id, out) })
}
