//! The CUDA events of one context, which are kept for reuse.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cust::context::CurrentContext;
use cust::event::EventFlags;
use cust::sys::{self, CUevent, CUresult};
use parking_lot::{Mutex, RwLock};

use super::context::{RawContext, in_relaxed_capture_mode};
use super::driver_error::{Check, DriverError, NOT_READY};
use super::{StreamId, driver};
use crate::observe::Category;
use crate::observe::waits::Blocked;

/// The work that an event was recorded after.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Covers {
    OurWork,
    /// Work of other libraries, which [`EventPool::is_our_work_done`] leaves out.
    OtherWork,
    /// A point in the capture with this id. Such an event must never be queried.
    Capture(u64),
}

/// A `CUevent` of an [`EventPool`]. It is valid inside [`EventPool::while_alive`], and while its `Gpu` is held.
#[derive(Clone, Copy)]
pub struct Event {
    handle: CUevent,
    pub covers: Covers,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as for `Send`.
unsafe impl Sync for Event {}

impl Event {
    pub fn is_complete(self) -> Result<bool, DriverError> {
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.handle) }.check() {
            Err(error) if error.code == NOT_READY => Ok(false),
            result => result.map(|()| true),
        }
    }

    pub fn wait(self) -> Result<(), DriverError> {
        let _blocked = Blocked::on_gpu();
        // SAFETY: the event is alive.
        unsafe { sys::cuEventSynchronize(self.handle) }.check()
    }

    pub fn stream_wait(self, stream: StreamId) -> Result<(), DriverError> {
        // SAFETY: the event and the stream are alive.
        unsafe { sys::cuStreamWaitEvent(stream.handle(), self.handle, 0) }.check()
    }
}

/// Owns every event of one context. Sync points only borrow their events, because an array on another device may keep a
/// sync point after this context has been detached.
pub struct EventPool {
    pub context: RawContext,
    /// Every event, under a lock that is read-locked while an event is in use. `None` once the events are destroyed.
    all: RwLock<Option<Mutex<Vec<Event>>>>,
    /// The unused events: first those for [`Covers::OurWork`], then the rest. An event always returns to the same list.
    idle: [Mutex<Vec<Event>>; 2],
    /// The number of sequence numbers that have been given out.
    sequenced: AtomicU64,
    /// The work of every sequence number below this was finished by a drain.
    drained: AtomicU64,
}

impl EventPool {
    pub fn new(context: RawContext) -> Arc<Self> {
        let (all, [sequenced, drained]) = (RwLock::new(Some(Mutex::default())), Default::default());
        Arc::new(Self { context, all, idle: Default::default(), sequenced, drained })
    }

    /// A sequence number for enqueued work, with which [`Self::has_drained`] can later tell that it is done.
    pub fn next_sequence(&self) -> u64 {
        self.sequenced.fetch_add(1, Ordering::AcqRel)
    }

    /// The number of sequence numbers that have been given out.
    pub fn count(&self) -> u64 {
        self.sequenced.load(Ordering::Acquire)
    }

    pub fn has_drained(&self, sequence: u64) -> bool {
        sequence < self.drained.load(Ordering::Acquire)
    }

    /// Records an event on `stream`. The context must be current.
    pub fn record_on(&self, stream: StreamId, covers: Covers) -> Result<Event, DriverError> {
        // SAFETY: the event is alive, since the caller is using the context.
        self.record(covers, |event| unsafe { sys::cuEventRecord(event, stream.handle()) })
    }

    /// Records an event that covers all work in the context, which must be current. It needs a driver for CUDA 12.5.
    pub fn record_on_context(&self) -> Result<Event, DriverError> {
        // SAFETY: the event and the context are alive, since the caller is using the context.
        self.record(Covers::OtherWork, |event| unsafe { driver::api::cuCtxRecordEvent(self.context.handle(), event) })
    }

    fn record(&self, covers: Covers, record: impl FnOnce(CUevent) -> CUresult) -> Result<Event, DriverError> {
        let reused = self.idle_list(covers).lock().pop();
        let event = Event { covers, ..reused.map_or_else(|| self.create(covers), Ok)? };
        record(event.handle).check().map(|()| event).inspect_err(|_| self.recycle(event))
    }

    fn create(&self, covers: Covers) -> Result<Event, DriverError> {
        let mut event = Event { handle: null_mut(), covers };
        // SAFETY: the driver writes one handle.
        unsafe { sys::cuEventCreate(&mut event.handle, EventFlags::DISABLE_TIMING.bits()) }.check()?;
        self.all.read_recursive().iter().for_each(|all| all.lock().push(event));
        Ok(event)
    }

    /// Returns an event for reuse, with no driver call. Recording it again does not affect earlier waits for it.
    pub fn recycle(&self, event: Event) {
        self.idle_list(event.covers).lock().push(event);
    }

    fn idle_list(&self, covers: Covers) -> &Mutex<Vec<Event>> {
        &self.idle[usize::from(covers != Covers::OurWork)]
    }

    /// Runs `call`, during which the events cannot be destroyed. Returns `None` if they already have been.
    pub fn while_alive<T>(&self, call: impl FnOnce() -> Result<T, DriverError>) -> Result<Option<T>, DriverError> {
        driver::check_usable()?;
        self.all.read_recursive().as_ref().map(|_| call()).transpose()
    }

    /// Waits for all work in the context, whoever queued it.
    pub fn drain(&self) -> Result<(), DriverError> {
        let (_entered, sequenced) = (self.context.enter()?, self.count());
        let _blocked = Blocked::begin(Category::Drain, "drain", "all work on a GPU, other libraries' included");
        CurrentContext::synchronize().check()?;
        self.drained.fetch_max(sequenced, Ordering::Release);
        Ok(())
    }

    /// Whether all the work that we have queued in the context is done.
    pub fn is_our_work_done(&self) -> Result<bool, DriverError> {
        let all = self.all.read_recursive();
        let events = all.as_ref().map_or_else(Vec::new, |all| all.lock().clone());
        let mut ours = events.iter().rev().filter(|event| event.covers == Covers::OurWork);
        let _entered = self.context.enter()?;
        in_relaxed_capture_mode(|| ours.try_fold(true, |so_far, event| Ok(so_far && event.is_complete()?)))
    }

    /// Destroys the events. The context must be current and drained, so the remaining sync points count as complete.
    pub fn destroy(&self) {
        for event in self.all.write().take().map_or_else(Vec::new, Mutex::into_inner) {
            // SAFETY: no sync point uses its event once `all` is `None`.
            unsafe { sys::cuEventDestroy_v2(event.handle) };
        }
    }
}
