//! The non-blocking streams that engine functions borrow.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};
use std::sync::Arc;

use cust::stream::StreamFlags;
use cust::sys;
use parking_lot::Mutex;

use super::fault::{Check, Fault};
use super::history::{Marks, Role};
use super::mark::Mark;
use super::{Drain, Gpu, Region, Stream, StreamId, current};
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
    /// Where its latest borrower's work ends.
    last: Mutex<Option<Mark>>,
}

/// A completion takes the locks here, so none is held across a driver call while a stream may be on loan.
#[derive(Default)]
pub struct OwnStreams {
    idle: Mutex<Vec<Arc<OwnStream>>>,
}

impl OwnStreams {
    /// The context must be current.
    fn take(&self) -> Result<Arc<OwnStream>, Fault> {
        if let Some(stream) = self.idle.lock().pop() {
            return Ok(stream);
        }
        let mut handle = null_mut();
        // `cust::stream::Stream::new` drops this flag.
        // SAFETY: the driver writes one handle.
        unsafe { sys::cuStreamCreate(&mut handle, StreamFlags::NON_BLOCKING.bits()) }.check()?;
        let mshadow = Mshadow { stream: StreamId::from_handle(handle), rest: [0; 255] };
        Ok(Arc::new(OwnStream { mshadow, last: Mutex::new(None) }))
    }

    pub fn fix_marks(&self) -> Result<(), Fault> {
        let idle = self.idle.lock().clone();
        idle.iter().try_for_each(|stream| stream.fix_mark())
    }

    /// The context must be current, and no stream on loan.
    pub fn destroy(&self) {
        for stream in self.idle.lock().drain(..) {
            // SAFETY: the stream is ours, and nothing names it any more.
            unsafe { sys::cuStreamDestroy_v2(stream.mshadow.stream.handle()) };
        }
    }
}

impl OwnStream {
    fn fix_mark(&self) -> Result<(), Fault> {
        let last = self.last.lock().clone();
        last.as_ref().map_or(Ok(()), Mark::fix)
    }
}

/// One of our streams, on loan to a caller's function.
pub struct LentStream {
    gpu: Gpu,
    stream: Arc<OwnStream>,
    followed: Marks,
}

impl LentStream {
    /// Borrows a stream, and makes it wait for the GPU work that `uses` conflict with.
    pub fn new<'r>(gpu: Gpu, uses: impl Iterator<Item = (&'r Region, Role)> + Clone) -> Result<Self> {
        let _entered = gpu.context().enter()?;
        let mut loan = Self { stream: gpu.own_streams().take()?, gpu, followed: Marks::new() };
        loan.stream.fix_mark()?;
        let stream = Stream::new(&loan.gpu, loan.stream.mshadow.stream, Drain::Forbidden);
        stream.follow_all(uses)?;
        loan.followed = stream.into_followed();
        Ok(loan)
    }

    /// Returns a closure that calls a function with the address of the `mshadow::Stream<gpu>`. Meanwhile the
    /// stream is the thread's current one, and its context too. The function may end the loan.
    pub fn runner<F: FnOnce(*mut c_void)>(&self) -> impl FnOnce(F) -> Result<()> + use<F> {
        let (context, id, stream) = (self.gpu.context(), self.gpu.id() as usize, self.stream.clone());
        let choice = self.gpu.choice_of(stream.mshadow.stream);
        move |function| {
            let (_entered, previous) = (context.enter()?, current::choose(id, choice));
            function(from_ref(&stream.mshadow).cast_mut().cast());
            // The function may have left another stream current. An error here would say that it was never called.
            let _ = current::fix_open_marks(id);
            current::choose(id, previous);
            Ok(())
        }
    }

    /// Waits on the host for all that is on the stream.
    pub fn finish(&self) -> Result<()> {
        let _entered = self.gpu.context().enter()?;
        Ok(Stream::new(&self.gpu, self.stream.mshadow.stream, Drain::Forbidden).finish()?)
    }

    /// Counts all that is now on the stream as work on `uses`. Makes no driver call, so a stream callback
    /// may.
    pub fn end<'r>(self, uses: impl Iterator<Item = (&'r Region, Role)>) {
        let mark = Mark::promise(self.gpu.events(), self.gpu.lane(self.stream.mshadow.stream));
        uses.for_each(|(region, role)| region.history.add(&mark, role, &self.followed));
        *self.stream.last.lock() = Some(mark);
    }
}

impl Drop for LentStream {
    fn drop(&mut self) {
        if !super::is_gone() {
            self.gpu.own_streams().idle.lock().push(self.stream.clone());
        }
    }
}
