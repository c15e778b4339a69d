//! Marks: points in a stream that other streams, or the host, can wait for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;

use super::capture::Capture;
use super::context::beside_captures;
use super::driver;
use super::event::{Covers, Event, Events};
use super::fault::{Fault, STILL_CAPTURING};
use super::stream_id::{Lane, StreamId};

#[derive(Clone)]
pub struct Mark(Arc<Shared>);

/// Refers to a mark for as long as some memory has it.
pub struct WeakMark(Weak<Shared>);

struct Shared {
    events: Arc<Events>,
    /// From [`Events::next_number`], or `u64::MAX` while work may still be added.
    number: AtomicU64,
    /// Empty for a mark that is recorded when it is first needed.
    event: OnceCell<Event>,
    /// Whether it was made by [`Mark::open`].
    is_open: bool,
    lane: Lane,
    /// Set once the host has seen the work finish, or its context die.
    outcome: OnceCell<Result<(), Fault>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(event) = self.event.take().filter(|_| driver::check_present().is_ok()) {
            self.events.give_back(event);
        }
    }
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Mark {
    fn new(events: &Arc<Events>, lane: Lane, event: OnceCell<Event>, is_open: bool) -> Self {
        let number = if is_open { u64::MAX } else { events.next_number() }.into();
        Self(Arc::new(Shared { events: events.clone(), number, event, is_open, lane, outcome: OnceCell::new() }))
    }

    /// Marks the end of what is queued on the lane's stream so far. The context must be current.
    pub fn record(events: &Arc<Events>, lane: Lane, covers: Covers) -> Result<Self, Fault> {
        Ok(Self::new(events, lane, events.record_on(lane.stream(), covers)?.into(), false))
    }

    /// Marks the end of what is queued on every stream of the context, which must be current.
    pub fn record_on_context(events: &Arc<Events>) -> Result<Self, Fault> {
        Ok(Self::new(events, Lane::ALL_STREAMS, events.record_on_context()?.into(), false))
    }

    /// Makes a mark with no driver call, which a stream callback may not make. It is recorded when first
    /// used, so the stream must be one of our own, which live as long as the events.
    pub fn promise(events: &Arc<Events>, lane: Lane) -> Self {
        Self::new(events, lane, OnceCell::new(), false)
    }

    /// A mark for work that another library has yet to queue. It is recorded when first used, or by [`Self::fix`],
    /// which must be called before the stream can be destroyed.
    pub fn open(events: &Arc<Events>, lane: Lane) -> Self {
        Self::new(events, lane, OnceCell::new(), true)
    }

    pub fn downgrade(&self) -> WeakMark {
        WeakMark(Arc::downgrade(&self.0))
    }

    pub fn lane(&self) -> Lane {
        self.0.lane
    }

    /// Whether later work on `lane` is certain to follow this mark with no wait.
    pub fn is_surely_on(&self, lane: Lane) -> bool {
        // An open mark's stream lives until the mark is recorded, so until then its handle names no other.
        self.0.lane.is_surely(lane) || (self.0.lane == lane && self.0.is_open && self.0.event.get().is_none())
    }

    /// Notes that all of an open mark's work is queued by now, so that the next drain covers it.
    pub fn close(&self) {
        if self.0.is_open {
            self.0.number.fetch_min(self.0.events.next_number(), Relaxed);
        }
    }

    fn outcome(&self) -> Option<Result<(), Fault>> {
        let Shared { events, number, outcome, .. } = &*self.0;
        outcome.get().copied().or_else(|| events.has_drained(number.load(Relaxed)).then_some(Ok(())))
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
        self.observe(|event| event.wait().map(|()| true)).map(drop)
    }

    /// Waits until the work has ended, well or badly. Its failure is for the waits on arrays to report.
    pub fn wait_until_over(&self) -> Result<(), Fault> {
        self.wait().or_else(Fault::unless_fatal)
    }

    fn observe(&self, ask: impl FnOnce(Event) -> Result<bool, Fault>) -> Result<bool, Fault> {
        if let Some(outcome) = self.outcome() {
            return outcome.map(|()| true);
        }
        let answer = self.with_event(|event| {
            // Captured work runs when its graph is launched, which we never hear of.
            if let Covers::Capture(_) = event.covers {
                return Ok(true);
            }
            let _entered = self.0.events.context.enter()?;
            beside_captures(|| ask(event))
        });
        let answer = answer.map(|answer| answer.unwrap_or(true));
        let is_captured = self.0.event.get().is_some_and(|event| matches!(event.covers, Covers::Capture(_)));
        if answer.unwrap_or_else(Fault::is_fatal) && !is_captured {
            let _ = self.0.outcome.set(answer.map(drop));
        }
        answer
    }

    /// Makes later work on `stream`, whose state is `capture`, follow this mark. Some context must be current.
    ///
    /// A capture cannot depend on work outside it, so for such work the host waits instead.
    pub fn hold_back(&self, stream: StreamId, capture: Capture) -> Result<(), Fault> {
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        let order = |event: Event| match (event.covers, capture) {
            (Covers::Capture(ours), Capture::Active(theirs)) if ours == theirs => event.make_stream_wait(stream),
            (Covers::Capture(_), _) => Ok(()),
            (_, Capture::None) => event.make_stream_wait(stream),
            _ if self.poll()? => Ok(()),
            _ => self.wait(),
        };
        match self.with_event(order) {
            // This mark stays open, so that it can still be waited for once the capture is over.
            Err(fault) if fault.code == STILL_CAPTURING && capture != Capture::None => {
                let now = Self::open(&self.0.events, self.0.lane);
                now.fix()?;
                now.0.event.get().map_or(Ok(()), |_| now.hold_back(stream, capture))
            }
            outcome => outcome.map(drop),
        }
    }

    /// Records the mark now, so that it neither includes later work nor needs its stream any more. On a capturing
    /// stream it becomes a point in that capture.
    pub fn fix(&self) -> Result<(), Fault> {
        let Shared { events, event, lane, .. } = &*self.0;
        let record_in_capture = || {
            let _entered = events.context.enter()?;
            match Capture::of(lane.stream())? {
                Capture::Active(id) => {
                    self.close();
                    event.get_or_try_init(|| events.record_on(lane.stream(), Covers::Capture(id))).map(drop)
                }
                Capture::BlocksLegacy => Ok(()),
                Capture::None => self.fix(),
            }
        };
        match self.with_event(|_| Ok(())) {
            Err(fault) if fault.code == STILL_CAPTURING => events.while_alive(record_in_capture).map(drop),
            Err(fault) if fault.is_fatal() => *self.0.outcome.get_or_init(|| Err(fault)),
            outcome => outcome.map(drop),
        }
    }

    /// Returns `None` if the events are destroyed.
    fn with_event<T>(&self, call: impl FnOnce(Event) -> Result<T, Fault>) -> Result<Option<T>, Fault> {
        self.0.events.while_alive(|| call(*self.0.event.get_or_try_init(|| self.record_late())?))
    }

    fn record_late(&self) -> Result<Event, Fault> {
        let (events, stream) = (&self.0.events, self.0.lane.stream());
        let _entered = events.context.enter()?;
        if !self.0.is_open {
            return events.record_on(stream, Covers::OurWork);
        }
        let refuse_capture = || match Capture::of(stream)? {
            Capture::None => Ok(()),
            _ => Err(Fault { function: "", code: STILL_CAPTURING }),
        };
        refuse_capture()?;
        let event = events.record_on(stream, Covers::OtherWork)?;
        // The stream is another thread's, which may have begun a capture meanwhile.
        refuse_capture().inspect_err(|_| events.give_back(event))?;
        self.close();
        Ok(event)
    }
}

impl WeakMark {
    /// The mark, if it lives and has yet to be recorded.
    pub fn if_unrecorded(&self) -> Option<Mark> {
        self.0.upgrade().filter(|mark| mark.event.get().is_none()).map(Mark)
    }
}
