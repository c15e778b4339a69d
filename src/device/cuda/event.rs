//! The CUDA events of one context, which are kept for reuse.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cust::context::CurrentContext;
use cust::event::EventFlags;
use cust::sys::{self, CUevent, CUresult};
use parking_lot::{Mutex, RwLock};

use super::context::{RawContext, beside_captures};
use super::driver;
use super::fault::{Check, Fault, NOT_READY};
use super::stream_id::StreamId;

/// What an event stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Covers {
    OurWork,
    /// Work of other libraries, which [`Events::are_reached`] leaves out.
    OtherWork,
    /// A point in the capture with this id. Such an event must never be queried.
    Capture(u64),
}

/// It may be used only while [`Events::while_alive`] runs, or while its context has a user.
#[derive(Clone, Copy)]
pub struct Event {
    handle: CUevent,
    pub covers: Covers,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub fn is_reached(self) -> Result<bool, Fault> {
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.handle) }.check() {
            Err(fault) if fault.code == NOT_READY => Ok(false),
            result => result.map(|()| true),
        }
    }

    pub fn wait(self) -> Result<(), Fault> {
        // SAFETY: the event is alive.
        unsafe { sys::cuEventSynchronize(self.handle) }.check()
    }

    pub fn make_stream_wait(self, stream: StreamId) -> Result<(), Fault> {
        // SAFETY: the event and the stream are alive.
        unsafe { sys::cuStreamWaitEvent(stream.handle(), self.handle, 0) }.check()
    }
}

/// Every event of one context. An array on another device may hold a mark for longer than we use the context,
/// so marks only borrow their events.
pub struct Events {
    pub context: RawContext,
    /// Read-locked while an event is in use. `None` once the context has drained and they are destroyed.
    all: RwLock<Option<Mutex<Vec<Event>>>>,
    /// Those that cover our work, and the rest. An event never changes sides.
    idle: [Mutex<Vec<Event>>; 2],
    /// How many marks have been numbered, and how many of the first a drain has shown to be reached.
    numbered: AtomicU64,
    drained: AtomicU64,
}

impl Events {
    pub fn new(context: RawContext) -> Arc<Self> {
        let (all, [numbered, drained]) = (RwLock::new(Some(Mutex::default())), Default::default());
        Arc::new(Self { context, all, idle: Default::default(), numbered, drained })
    }

    /// Numbers work that is queued by now, for [`Self::has_drained`].
    pub fn next_number(&self) -> u64 {
        self.numbered.fetch_add(1, Ordering::AcqRel)
    }

    /// How many numbers have been given out.
    pub fn count(&self) -> u64 {
        self.numbered.load(Ordering::Acquire)
    }

    pub fn has_drained(&self, number: u64) -> bool {
        number < self.drained.load(Ordering::Acquire)
    }

    /// The context must be current.
    pub fn record_on(&self, stream: StreamId, covers: Covers) -> Result<Event, Fault> {
        // SAFETY: the event is alive, since the caller is using the context.
        self.record(covers, |event| unsafe { sys::cuEventRecord(event, stream.handle()) })
    }

    /// An event for all work in the context, which must be current. It needs a driver for CUDA 12.5.
    pub fn record_on_context(&self) -> Result<Event, Fault> {
        // SAFETY: as above.
        self.record(Covers::OtherWork, |event| unsafe { driver::api::cuCtxRecordEvent(self.context.handle(), event) })
    }

    fn record(&self, covers: Covers, record: impl FnOnce(CUevent) -> CUresult) -> Result<Event, Fault> {
        let reused = self.idle_list(covers).lock().pop();
        let event = Event { covers, ..reused.map_or_else(|| self.create(covers), Ok)? };
        record(event.handle).check().map(|()| event).inspect_err(|_| self.give_back(event))
    }

    fn create(&self, covers: Covers) -> Result<Event, Fault> {
        let mut event = Event { handle: null_mut(), covers };
        // SAFETY: the driver writes one handle.
        unsafe { sys::cuEventCreate(&mut event.handle, EventFlags::DISABLE_TIMING.bits()) }.check()?;
        self.all.read_recursive().iter().for_each(|all| all.lock().push(event));
        Ok(event)
    }

    /// Makes no driver call. Recording an event again does not disturb the streams that already wait for it.
    pub fn give_back(&self, event: Event) {
        self.idle_list(event.covers).lock().push(event);
    }

    fn idle_list(&self, covers: Covers) -> &Mutex<Vec<Event>> {
        &self.idle[usize::from(covers != Covers::OurWork)]
    }

    /// Runs `call` unless the events are destroyed, and keeps them from that meanwhile.
    pub fn while_alive<T>(&self, call: impl FnOnce() -> Result<T, Fault>) -> Result<Option<T>, Fault> {
        driver::check_present()?;
        self.all.read_recursive().as_ref().map(|_| call()).transpose()
    }

    /// Waits for all work in the context, whoever queued it.
    pub fn drain(&self) -> Result<(), Fault> {
        let (_entered, numbered) = (self.context.enter()?, self.numbered.load(Ordering::Acquire));
        CurrentContext::synchronize().check()?;
        self.drained.fetch_max(numbered, Ordering::Release);
        Ok(())
    }

    /// Whether all the work that we have queued in the context is done.
    pub fn are_reached(&self) -> Result<bool, Fault> {
        let all = self.all.read_recursive();
        let events = all.as_ref().map_or_else(Vec::new, |all| all.lock().clone());
        let mut ours = events.iter().rev().filter(|event| event.covers == Covers::OurWork);
        let _entered = self.context.enter()?;
        beside_captures(|| ours.try_fold(true, |so_far, event| Ok(so_far && event.is_reached()?)))
    }

    /// The context must be current and drained. Marks that remain count as reached.
    pub fn destroy(&self) {
        for event in self.all.write().take().map_or_else(Vec::new, Mutex::into_inner) {
            // SAFETY: no mark uses its event once `all` is `None`.
            unsafe { sys::cuEventDestroy_v2(event.handle) };
        }
    }
}
