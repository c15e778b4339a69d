//! Makes a context current, or relaxes the capture mode, and restores the thread's state afterwards.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::null_mut;

use cust::context::Context;
use cust::device::Device;
use cust::sys::{self, CUcontext, CUstreamCaptureMode};

use super::driver_error::{Check, DriverError};
use super::{Gpu, StreamId};
use crate::error::{Result, ensure};

/// A live context. It may belong to another library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RawContext(usize);

impl RawContext {
    /// # Safety
    ///
    /// `handle` must be null, or a context that stays alive while the result is used.
    pub(super) unsafe fn new(handle: CUcontext) -> Option<Self> {
        (!handle.is_null()).then(|| Self(handle.expose_provenance()))
    }

    pub fn current() -> Result<Option<Self>, DriverError> {
        let mut handle = null_mut();
        // SAFETY: the driver writes one handle, which is null or a context.
        unsafe { sys::cuCtxGetCurrent(&mut handle).check().map(|()| Self::new(handle)) }
    }

    /// The context in which `stream` was created. This query may break a capture on `stream`.
    pub fn of(stream: StreamId) -> Result<Option<Self>, DriverError> {
        let mut handle = null_mut();
        // SAFETY: a `StreamId` names a live stream, whose context is therefore alive. The driver writes one handle.
        unsafe { sys::cuStreamGetCtx(stream.handle(), &mut handle).check().map(|()| Self::new(handle)) }
    }

    /// Retains the device's primary context. It is never released, since another library may have got it from mxbridge.
    pub(super) fn primary(device: Device) -> Result<Self, DriverError> {
        let previous = Self::current()?;
        let primary = Context::new(device).check()?;
        // SAFETY: `previous` was current a moment ago, until `cust` replaced it. Null pops the primary context instead.
        unsafe { sys::cuCtxSetCurrent(previous.map_or(null_mut(), Self::handle)) }.check()?;
        Ok(Self(std::mem::ManuallyDrop::new(primary).as_raw().expose_provenance()))
    }

    pub(super) fn handle(self) -> CUcontext {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// Makes this the thread's context until the guard is dropped.
    pub fn enter(self) -> Result<Entered, DriverError> {
        let pushed = Self::current()? != Some(self);
        if pushed {
            // SAFETY: a `RawContext` names a live context.
            unsafe { sys::cuCtxPushCurrent_v2(self.handle()) }.check()?;
        }
        Ok(Entered { pushed, on_this_thread: PhantomData })
    }
}

/// Restores the thread's previous context when dropped.
pub struct Entered {
    pushed: bool,
    on_this_thread: PhantomData<*mut ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: the driver writes one handle.
            unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        }
    }
}

thread_local! {
    /// One entry for each open [`push_context`]. An entry keeps its device from changing its context.
    static PUSHED: RefCell<Vec<Gpu>> = const { RefCell::new(Vec::new()) };
}

/// Makes the context of `gpu` current until [`pop_context`].
///
/// It pushes even a context that is current already, so that the pop undoes a `cudaSetDevice` in between.
pub fn push_context(gpu: Gpu) -> Result<()> {
    PUSHED.with_borrow_mut(|pushed| {
        // SAFETY: the context lives as long as `gpu`, which is kept until the pop.
        unsafe { sys::cuCtxPushCurrent_v2(gpu.context.handle()) }.check()?;
        pushed.push(gpu);
        Ok(())
    })
}

/// Undoes this thread's latest [`push_context`].
pub fn pop_context() -> Result<()> {
    let gpu = PUSHED.with_borrow_mut(Vec::pop);
    ensure!(gpu.is_some(), Value, "this thread has no MXCUDAContextPush to undo");
    // SAFETY: the driver writes one handle.
    Ok(unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) }.check()?)
}

/// Makes a driver call in relaxed capture mode. In the default mode, calls such as `cuMemAlloc` and `cuEventQuery`
/// break a CUDA graph that another thread is capturing.
pub fn in_relaxed_capture_mode<T>(call: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DriverError> {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the driver swaps one of the enum's values for another.
    let mut swap = || unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.check();
    // The call is made even if the mode could not be changed.
    let swapped = swap().is_ok();
    let result = call();
    if swapped {
        let _ = swap();
    }
    result
}
