//! Marks: points in a stream that other streams, or the host, can wait for.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cust::context::CurrentContext;
use cust::event::EventFlags;
use cust::sys::{self, CUevent};
use once_cell::sync::OnceCell;
use parking_lot::{Mutex, RwLock};

use super::context::{RawContext, beside_captures};
use super::driver;
use super::fault::{Check, Fault, NOT_READY};
use super::stream_id::{Lane, StreamId};

#[derive(Clone, Copy)]
struct Event(CUevent);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    fn is_reached(self) -> Result<bool, Fault> {
        // SAFETY: callers hold the lock that keeps the event alive.
        match unsafe { sys::cuEventQuery(self.0) }.check() {
            Err(fault) if fault.code == NOT_READY => Ok(false),
            result => result.map(|()| true),
        }
    }
}

/// Every event of one context. An array on another device may hold a mark for longer than we use the context,
/// so marks only borrow their events.
pub struct Events {
    context: RawContext,
    /// Read-locked while an event is in use. `None` once the context has drained and they are destroyed.
    all: RwLock<Option<Mutex<Vec<Event>>>>,
    idle: Mutex<Vec<Event>>,
    /// How many marks have been made, and how many of the first a drain has shown to be reached.
    marked: AtomicU64,
    drained: AtomicU64,
}

impl Events {
    pub fn new(context: RawContext) -> Arc<Self> {
        let (all, [marked, drained]) = (RwLock::new(Some(Mutex::default())), Default::default());
        Arc::new(Self { context, all, idle: Mutex::default(), marked, drained })
    }

    /// Marks the end of what is queued on the lane's stream so far. The context must be current.
    pub fn record(self: &Arc<Self>, lane: Lane) -> Result<Mark, Fault> {
        Ok(self.mark(lane, OnceCell::with_value(self.record_event(lane.stream())?)))
    }

    /// Makes a mark with no driver call, which a stream callback may not make. It is recorded when first
    /// used, so the stream must be one of our own, which live as long as the events.
    pub fn promise(self: &Arc<Self>, lane: Lane) -> Mark {
        self.mark(lane, OnceCell::new())
    }

    fn mark(self: &Arc<Self>, lane: Lane, event: OnceCell<Event>) -> Mark {
        let number = self.marked.fetch_add(1, Ordering::AcqRel);
        Mark(Arc::new(Recorded { events: self.clone(), number, event, lane, outcome: OnceCell::new() }))
    }

    fn record_event(&self, stream: StreamId) -> Result<Event, Fault> {
        let reused = self.idle.lock().pop();
        let event = reused.map_or_else(|| self.create(), Ok)?;
        // SAFETY: the event is alive, since the caller is using the context.
        let recorded = unsafe { sys::cuEventRecord(event.0, stream.handle()) }.check();
        recorded.map(|()| event).inspect_err(|_| self.idle.lock().push(event))
    }

    fn create(&self) -> Result<Event, Fault> {
        let mut event = Event(null_mut());
        // SAFETY: the driver writes one handle.
        unsafe { sys::cuEventCreate(&mut event.0, EventFlags::DISABLE_TIMING.bits()) }.check()?;
        self.all.read_recursive().iter().for_each(|all| all.lock().push(event));
        Ok(event)
    }

    /// Waits for all work in the context, whoever queued it.
    pub fn drain(&self) -> Result<(), Fault> {
        let (_entered, marked) = (self.context.enter()?, self.marked.load(Ordering::Acquire));
        CurrentContext::synchronize().check()?;
        self.drained.fetch_max(marked, Ordering::Release);
        Ok(())
    }

    /// Whether all the work that we have queued in the context is done.
    pub fn are_reached(&self) -> Result<bool, Fault> {
        let all = self.all.read_recursive();
        let events = all.as_ref().map_or_else(Vec::new, |all| all.lock().clone());
        let _entered = self.context.enter()?;
        beside_captures(|| events.iter().rev().try_fold(true, |so_far, event| Ok(so_far && event.is_reached()?)))
    }

    /// The context must be current and drained. Marks that remain count as reached.
    pub fn destroy(&self) {
        for event in self.all.write().take().map_or_else(Vec::new, Mutex::into_inner) {
            // SAFETY: no mark uses its event once `all` is `None`.
            unsafe { sys::cuEventDestroy_v2(event.0) };
        }
    }
}

#[derive(Clone)]
pub struct Mark(Arc<Recorded>);

struct Recorded {
    events: Arc<Events>,
    number: u64,
    event: OnceCell<Event>,
    lane: Lane,
    /// Set once the host has seen the work finish, or its context die.
    outcome: OnceCell<Result<(), Fault>>,
}

impl Drop for Recorded {
    fn drop(&mut self) {
        // Recording an event again does not disturb the streams that already wait for it.
        if driver::check_present().is_ok() {
            self.events.idle.lock().extend(self.event.take());
        }
    }
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Mark {
    pub fn lane(&self) -> Lane {
        self.0.lane
    }

    fn outcome(&self) -> Option<Result<(), Fault>> {
        let Recorded { events, number, outcome, .. } = &*self.0;
        outcome.get().copied().or_else(|| (*number < events.drained.load(Ordering::Acquire)).then_some(Ok(())))
    }

    /// Whether the host has already seen the work succeed. Asks the driver nothing.
    pub fn has_succeeded(&self) -> bool {
        matches!(self.outcome(), Some(Ok(())))
    }

    /// Whether the host has already seen the work end, well or badly. Asks the driver nothing.
    pub fn has_ended(&self) -> bool {
        self.outcome().is_some()
    }

    /// Asks the driver whether the work has ended, well or badly. Never blocks.
    pub fn is_over(&self) -> bool {
        self.poll().unwrap_or_else(Fault::is_fatal)
    }

    pub fn poll(&self) -> Result<bool, Fault> {
        self.observe(Event::is_reached)
    }

    pub fn wait(&self) -> Result<(), Fault> {
        // SAFETY: `observe` keeps the event alive.
        self.observe(|event| unsafe { sys::cuEventSynchronize(event.0) }.check().map(|()| true)).map(drop)
    }

    fn observe(&self, ask: impl FnOnce(Event) -> Result<bool, Fault>) -> Result<bool, Fault> {
        if let Some(outcome) = self.outcome() {
            return outcome.map(|()| true);
        }
        let answer = self.with_event(true, |event| {
            let _entered = self.0.events.context.enter()?;
            beside_captures(|| ask(event))
        });
        if answer.unwrap_or_else(Fault::is_fatal) {
            let _ = self.0.outcome.set(answer.map(drop));
        }
        answer
    }

    /// Makes later work on `stream` wait for this mark. Some context must be current.
    pub fn hold_back(&self, stream: StreamId) -> Result<(), Fault> {
        // SAFETY: `with_event` keeps the event alive.
        let wait = |event: Event| unsafe { sys::cuStreamWaitEvent(stream.handle(), event.0, 0) }.check();
        self.outcome().unwrap_or_else(|| self.with_event((), wait))
    }

    /// Records a promised mark now, so that it does not come to include later work.
    pub fn fix(&self) -> Result<(), Fault> {
        self.with_event((), |_| Ok(()))
    }

    fn with_event<T>(&self, if_destroyed: T, call: impl FnOnce(Event) -> Result<T, Fault>) -> Result<T, Fault> {
        let Recorded { events, event, lane, .. } = &*self.0;
        driver::check_present()?;
        let all = events.all.read_recursive();
        if all.is_none() {
            return Ok(if_destroyed);
        }
        let record = || events.context.enter().and_then(|_entered| events.record_event(lane.stream()));
        call(*event.get_or_try_init(record)?)
    }
}
