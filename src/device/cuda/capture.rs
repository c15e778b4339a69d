//! Detects CUDA graph captures, which other libraries start. Work on a capturing stream is recorded and not run.
//!
//! A capture breaks if its stream waits for an event from outside, if one of its events is queried, or if its context
//! is synchronized. Some plain queries of the stream, such as `cuStreamGetId`, break it too. So every use of a caller's
//! stream begins with [`Capture::of`].

use std::ffi::c_uint;
use std::ptr::{from_mut, null_mut};

use cust::sys;

use super::driver_error::{CAPTURE_IMPLICIT, Check, DriverError};
use super::{Gpu, StreamId};
use crate::error::{ErrorDetail, Result, error};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Capture {
    None,
    /// The stream is part of the capture with this id.
    Active(u64),
    /// The stream is the legacy one, which cannot be used while a stream that synchronizes with it is captured.
    BlocksLegacy,
}

impl Capture {
    /// The capture state of `stream`, whose context must be current.
    pub fn of(stream: StreamId) -> Result<Self, DriverError> {
        // The status is read as an integer, since a newer driver's value might be invalid for `cust`'s enum.
        let (mut status, mut id, handle): (c_uint, _, _) = (0, 0, stream.handle());
        // SAFETY: the stream is alive, and the driver writes one status.
        match unsafe { sys::cuStreamIsCapturing(handle, from_mut(&mut status).cast()) }.check() {
            Err(error) if error.code == CAPTURE_IMPLICIT => return Ok(Self::BlocksLegacy),
            asked => asked?,
        }
        if status == 0 {
            return Ok(Self::None);
        }
        let status = from_mut(&mut status).cast();
        // SAFETY: the stream is alive, the driver writes one status and one id, and the null outputs are optional.
        unsafe { sys::cuStreamGetCaptureInfo_v2(handle, status, &mut id, null_mut(), null_mut(), null_mut()) }
            .check()?;
        Ok(Self::Active(id))
    }

    /// Fails unless `stream`, whose state is `self`, can run work now. `what` names the work in the error.
    pub fn refuse(self, stream: StreamId, what: &str) -> Result<()> {
        let error = match self {
            Self::None => return Ok(()),
            Self::Active(_) => error!(
                Unsupported,
                "stream {:#x} is capturing a CUDA graph, and {what} cannot be part of one; \
                 do it before the capture, during which only hand-overs work",
                stream.number()
            ),
            Self::BlocksLegacy => error!(
                Unsupported,
                "a blocking stream is capturing a CUDA graph, which {what} on the legacy default stream would break; \
                 do it before the capture, during which only hand-overs work"
            ),
        };
        Err(error.with_detail(ErrorDetail::GraphCapture))
    }
}

impl Gpu {
    /// Whether work on `stream` would be captured, or would break a capture.
    pub fn is_capturing(&self, stream: StreamId) -> Result<bool, DriverError> {
        let _entered = self.context.enter()?;
        Ok(Capture::of(stream)? != Capture::None)
    }

    /// Fails if the thread's current stream is capturing.
    pub(super) fn refuse_capture(&self, what: &str) -> Result<()> {
        let (_entered, stream) = (self.context.enter()?, self.current_stream());
        Capture::of(stream)?.refuse(stream, what)
    }
}
