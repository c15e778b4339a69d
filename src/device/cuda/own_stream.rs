//! The non-blocking streams that mxbridge creates for callback tasks: functions that callers push to the engine.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};
use std::sync::Arc;

use cust::stream::StreamFlags;
use cust::sys;
use parking_lot::Mutex;

use super::current::{self, CurrentStream};
use super::driver_error::{Check, DriverError};
use super::sync_point::{SyncPoint, SyncPoints};
use super::{Drain, Gpu, Region, Role, Stream, StreamId, stream};
use crate::error::Result;

/// What MXNet's run context points to: an `mshadow::Stream<gpu>`. Its first field is the `CUstream`. The
/// rest, which holds library handles and a `cudaDeviceProp`, reads as zeros.
#[repr(C)]
struct Mshadow {
    stream: StreamId,
    rest: [u64; 255],
}

struct OwnStream {
    mshadow: Mshadow,
    /// The sync point at the end of the latest callback's work. It is recorded before the stream is used again.
    last: Mutex<Option<Arc<SyncPoint>>>,
}

/// A context's streams for callbacks. A callback may complete inside a CUDA stream callback, and takes these locks. So
/// none is held across a driver call while a stream may be in use.
#[derive(Default)]
pub struct OwnStreams {
    idle: Mutex<Vec<Arc<OwnStream>>>,
}

impl OwnStreams {
    /// An idle stream, or a new one. The context must be current.
    fn take(&self) -> Result<Arc<OwnStream>, DriverError> {
        if let Some(stream) = self.idle.lock().pop() {
            return Ok(stream);
        }
        let mut handle = null_mut();
        // The driver is called directly, because `cust::stream::Stream::new` drops the non-blocking flag.
        // SAFETY: the driver writes one handle.
        unsafe { sys::cuStreamCreate(&mut handle, StreamFlags::NON_BLOCKING.bits()) }.check()?;
        // SAFETY: the stream lives until `destroy`.
        let mshadow = Mshadow { stream: unsafe { StreamId::from_handle(handle) }, rest: [0; 255] };
        Ok(Arc::new(OwnStream { mshadow, last: Mutex::new(None) }))
    }

    /// Records the pending sync points of the idle streams.
    pub fn record_pending(&self) -> Result<(), DriverError> {
        let idle = self.idle.lock().clone();
        idle.iter().try_for_each(|stream| stream.record_pending())
    }

    /// Destroys the streams. The context must be current, and no callback may be using a stream.
    pub fn destroy(&self) {
        for stream in self.idle.lock().drain(..) {
            // SAFETY: `take` created the stream, and no callback or pending sync point uses it any more.
            unsafe { sys::cuStreamDestroy_v2(stream.mshadow.stream.handle()) };
        }
    }
}

impl OwnStream {
    fn record_pending(&self) -> Result<(), DriverError> {
        let last = self.last.lock().clone();
        last.map_or(Ok(()), |point| point.record_now())
    }
}

/// One of mxbridge's streams, reserved for one callback task.
pub struct CallbackStream {
    gpu: Gpu,
    stream: Arc<OwnStream>,
    dependencies: SyncPoints,
}

impl CallbackStream {
    /// Reserves a stream, and makes it wait for the GPU work that `uses` conflict with.
    pub fn new<'r>(gpu: Gpu, uses: impl Iterator<Item = (&'r Region, Role)> + Clone) -> Result<Self> {
        let _entered = gpu.context.enter()?;
        let mut reserved = Self { stream: gpu.streams.take()?, gpu, dependencies: SyncPoints::new() };
        reserved.stream.record_pending()?;
        let stream = Stream::after_conflicts(&reserved.gpu, reserved.stream.mshadow.stream, uses, Drain::Forbidden)?;
        reserved.dependencies = stream.dependencies.into_inner();
        Ok(reserved)
    }

    /// Returns a closure that calls a function with the address of the `mshadow::Stream<gpu>`. During that call the
    /// stream and its context are current. The closure does not borrow `self`, since the function may complete its task
    /// and so call [`Self::end`].
    pub fn runner<F: FnOnce(*mut c_void)>(&self) -> impl FnOnce(F) -> Result<()> + use<F> {
        let (context, id, stream) = (self.gpu.context, self.gpu.id() as usize, self.stream.clone());
        let ours = CurrentStream::new(stream.mshadow.stream, Some(self.gpu.serial));
        move |function| {
            let (_entered, previous) = (context.enter()?, current::replace(id, ours));
            function(from_ref(&stream.mshadow).cast_mut().cast());
            // The function may have left another stream current. An error is ignored, because returning it would mean
            // that the function was never called.
            let _ = current::record_pending(id);
            current::replace(id, previous);
            Ok(())
        }
    }

    /// Waits on the host for all that is on the stream.
    pub fn finish(&self) -> Result<()> {
        let _entered = self.gpu.context.enter()?;
        Ok(stream::synchronize(self.stream.mshadow.stream)?)
    }

    /// Counts all that is now on the stream as work on `uses`, and releases the stream. It makes no driver call, so a
    /// CUDA stream callback may call it.
    pub fn end<'r>(self, uses: impl Iterator<Item = (&'r Region, Role)>) {
        let point = SyncPoint::pending(&self.gpu.events, self.gpu.stream_key(self.stream.mshadow.stream));
        uses.for_each(|(region, role)| region.history.add(&point, role, &self.dependencies));
        *self.stream.last.lock() = Some(point);
    }
}

impl Drop for CallbackStream {
    fn drop(&mut self) {
        if !super::is_unusable() {
            self.gpu.streams.idle.lock().push(self.stream.clone());
        }
    }
}
