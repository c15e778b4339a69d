//! Changes to a thread's CUDA state that last for one scope.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::null_mut;

use cust::context::Context;
use cust::device::Device;
use cust::sys::{self, CUcontext, CUstreamCaptureMode};

use super::fault::{Check, Fault};
use super::{Gpu, StreamId};
use crate::error::{Result, ensure};

/// A live context. It may belong to another library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RawContext(usize);

impl RawContext {
    /// # Safety
    ///
    /// `handle` must be null, or a context that stays alive while the result is used.
    pub unsafe fn new(handle: CUcontext) -> Option<Self> {
        (!handle.is_null()).then(|| Self(handle.expose_provenance()))
    }

    pub fn current() -> Result<Option<Self>, Fault> {
        let mut handle = null_mut();
        // SAFETY: the driver writes one handle, which is null or a context.
        unsafe { sys::cuCtxGetCurrent(&mut handle).check().map(|()| Self::new(handle)) }
    }

    /// The context in which `stream` was created. This query may break a capture on `stream`.
    pub fn of(stream: StreamId) -> Result<Option<Self>, Fault> {
        let mut handle = null_mut();
        // SAFETY: a `StreamId` names a live stream, whose context is therefore alive. The driver writes one handle.
        unsafe { sys::cuStreamGetCtx(stream.handle(), &mut handle).check().map(|()| Self::new(handle)) }
    }

    /// Retains the device's primary context for the life of the process, since others may have it from us.
    pub fn primary(device: Device) -> Result<Self, Fault> {
        let previous = Self::current()?;
        let primary = Context::new(device).check()?;
        // SAFETY: puts back the context that `cust` replaced; null takes ours off the stack.
        unsafe { sys::cuCtxSetCurrent(previous.map_or(null_mut(), Self::handle)) }.check()?;
        Ok(Self(std::mem::ManuallyDrop::new(primary).as_raw().expose_provenance()))
    }

    pub fn handle(self) -> CUcontext {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// Makes this the thread's context until the guard is dropped.
    pub fn enter(self) -> Result<Entered, Fault> {
        let pushed = Self::current()? != Some(self);
        if pushed {
            // SAFETY: the context is alive.
            unsafe { sys::cuCtxPushCurrent_v2(self.handle()) }.check()?;
        }
        Ok(Entered { pushed, on_this_thread: PhantomData })
    }
}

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
        unsafe { sys::cuCtxPushCurrent_v2(gpu.context().handle()) }.check()?;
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

/// Makes a call that would otherwise break a CUDA graph that some other thread is capturing.
pub fn beside_captures<T>(call: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the driver swaps one of the enum's values for another.
    let mut swap = || unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.check();
    // The call is worth making in any mode.
    let swapped = swap().is_ok();
    let result = call();
    if swapped {
        let _ = swap();
    }
    result
}
