//! Sync points: points in a stream that other streams, or the host, can wait for.
//!
//! Most sync points are recorded as an event when they are made. A *pending* sync point is recorded when something
//! first waits for it, and so covers all that was enqueued on its stream until then.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::capture::Capture;
use super::context::in_relaxed_capture_mode;
use super::driver_error::{DriverError, STILL_CAPTURING};
use super::event::{Covers, Event, EventPool};
use super::{Gpu, StreamId, StreamKey, driver};

pub type SyncPoints = SmallVec<[Arc<SyncPoint>; 4]>;

pub struct SyncPoint {
    events: Arc<EventPool>,
    /// The number from [`EventPool::next_sequence`], or `u64::MAX` while the caller may still enqueue work that the
    /// sync point covers.
    sequence: AtomicU64,
    /// Empty while the sync point is pending.
    event: OnceCell<Event>,
    /// Whether the sync point was made by [`SyncPoint::pending_external`].
    is_external: bool,
    pub key: StreamKey,
    /// Set once the host has seen the work finish, or its context die.
    outcome: OnceCell<Result<(), DriverError>>,
}

impl Drop for SyncPoint {
    fn drop(&mut self) {
        if let Some(event) = self.event.take().filter(|_| driver::check_usable().is_ok()) {
            self.events.recycle(event);
        }
    }
}

impl PartialEq for SyncPoint {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl SyncPoint {
    fn new(events: &Arc<EventPool>, key: StreamKey, event: OnceCell<Event>, is_external: bool) -> Arc<Self> {
        let sequence = if is_external { u64::MAX } else { events.next_sequence() }.into();
        Arc::new(Self { events: events.clone(), sequence, event, is_external, key, outcome: OnceCell::new() })
    }

    /// Records a sync point after the work that is now on `stream`. The context must be current.
    pub fn record(gpu: &Gpu, stream: StreamId, covers: Covers) -> Result<Arc<Self>, DriverError> {
        Ok(Self::new(&gpu.events, gpu.stream_key(stream), gpu.events.record_on(stream, covers)?.into(), false))
    }

    /// Records a sync point after the work that is now on all streams of the context, which must be current.
    pub fn record_on_context(gpu: &Gpu) -> Result<Arc<Self>, DriverError> {
        Ok(Self::new(&gpu.events, StreamKey::ALL_STREAMS, gpu.events.record_on_context()?.into(), false))
    }

    /// A pending sync point on one of mxbridge's own streams, which live as long as the events. Making it takes no
    /// driver call, so a stream callback may do so.
    pub fn pending(events: &Arc<EventPool>, key: StreamKey) -> Arc<Self> {
        Self::new(events, key, OnceCell::new(), false)
    }

    /// A pending sync point for work that another library has yet to enqueue on its stream. [`Self::record_now`] must
    /// be called before that stream can be destroyed.
    pub fn pending_external(events: &Arc<EventPool>, key: StreamKey) -> Arc<Self> {
        Self::new(events, key, OnceCell::new(), true)
    }

    pub fn is_pending(&self) -> bool {
        self.event.get().is_none()
    }

    /// Whether later work on the stream `key` is certain to run after this sync point without waiting for it.
    pub fn is_certainly_on(&self, key: StreamKey) -> bool {
        // Equal keys are no proof, because the driver reuses a destroyed stream's handle. But a default stream is never
        // destroyed, and an external sync point's stream is alive until the point is recorded.
        self.key == key && (key.stream.is_default() || (self.is_external && self.is_pending()))
    }

    /// Notes that all the work of an external sync point has been enqueued, so that the next drain covers it.
    pub fn note_all_enqueued(&self) {
        if self.is_external {
            self.sequence.fetch_min(self.events.next_sequence(), Relaxed);
        }
    }

    /// How the work ended, if the host has seen it end. Makes no driver call.
    fn outcome(&self) -> Option<Result<(), DriverError>> {
        self.outcome.get().copied().or_else(|| self.events.has_drained(self.sequence.load(Relaxed)).then_some(Ok(())))
    }

    /// Whether the host has already seen the work succeed. Makes no driver call.
    pub fn is_known_successful(&self) -> bool {
        matches!(self.outcome(), Some(Ok(())))
    }

    /// Whether the host has already seen the work succeed or fail. Makes no driver call.
    pub fn is_known_finished(&self) -> bool {
        self.outcome().is_some()
    }

    pub fn poll(&self) -> Result<bool, DriverError> {
        self.query(Event::is_complete)
    }

    pub fn wait(&self) -> Result<(), DriverError> {
        self.query(|event| event.wait().map(|()| true)).map(drop)
    }

    /// Asks `ask` whether the event is complete, and remembers a final answer.
    fn query(&self, ask: impl FnOnce(Event) -> Result<bool, DriverError>) -> Result<bool, DriverError> {
        if let Some(outcome) = self.outcome() {
            return outcome.map(|()| true);
        }
        let answer = self.with_event(|event| {
            // Captured work runs only when its graph is launched, which mxbridge is not told of, so it counts as done.
            if let Covers::Capture(_) = event.covers {
                return Ok(true);
            }
            let _entered = self.events.context.enter()?;
            in_relaxed_capture_mode(|| ask(event))
        });
        let answer = answer.map(|answer| answer.unwrap_or(true));
        let is_captured = self.event.get().is_some_and(|event| matches!(event.covers, Covers::Capture(_)));
        if answer.unwrap_or_else(DriverError::is_fatal) && !is_captured {
            let _ = self.outcome.set(answer.map(drop));
        }
        answer
    }

    /// Makes later work on `stream`, whose capture state is `capture`, wait for this sync point. Some context must be
    /// current.
    ///
    /// A capture cannot depend on work outside it, so for such work the host waits instead.
    pub fn make_stream_wait(&self, stream: StreamId, capture: Capture) -> Result<(), DriverError> {
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        let order = |event: Event| match (event.covers, capture) {
            (Covers::Capture(ours), Capture::Active(theirs)) if ours == theirs => event.stream_wait(stream),
            (Covers::Capture(_), _) => Ok(()),
            (_, Capture::None) => event.stream_wait(stream),
            _ if self.poll()? => Ok(()),
            _ => self.wait(),
        };
        match self.with_event(order) {
            // The point's own stream is capturing. A temporary point is recorded in that capture, and `self` stays
            // pending so that it can still be waited for once the capture is over.
            Err(error) if error.code == STILL_CAPTURING && capture != Capture::None => {
                let temporary = Self::pending_external(&self.events, self.key);
                temporary.record_now()?;
                if temporary.is_pending() { Ok(()) } else { temporary.make_stream_wait(stream, capture) }
            }
            outcome => outcome.map(drop),
        }
    }

    /// Records a pending sync point now, so that it neither covers later work nor needs its stream any more. On a
    /// capturing stream it becomes a point in that capture.
    pub fn record_now(&self) -> Result<(), DriverError> {
        let Self { events, event, key, .. } = self;
        let record_in_capture = || {
            let _entered = events.context.enter()?;
            match Capture::of(key.stream)? {
                Capture::Active(id) => {
                    self.note_all_enqueued();
                    event.get_or_try_init(|| events.record_on(key.stream, Covers::Capture(id))).map(drop)
                }
                Capture::BlocksLegacy => Ok(()),
                Capture::None => self.record_now(),
            }
        };
        match self.with_event(|_| Ok(())) {
            Err(error) if error.code == STILL_CAPTURING => events.while_alive(record_in_capture).map(drop),
            Err(error) if error.is_fatal() => *self.outcome.get_or_init(|| Err(error)),
            outcome => outcome.map(drop),
        }
    }

    /// Calls `call` with the event, which is first recorded if the sync point is pending. Returns `None` if the events
    /// have been destroyed, which happens only after a drain.
    fn with_event<T>(&self, call: impl FnOnce(Event) -> Result<T, DriverError>) -> Result<Option<T>, DriverError> {
        self.events.while_alive(|| call(*self.event.get_or_try_init(|| self.record_pending())?))
    }

    fn record_pending(&self) -> Result<Event, DriverError> {
        let (events, stream) = (&self.events, self.key.stream);
        let _entered = events.context.enter()?;
        if !self.is_external {
            return events.record_on(stream, Covers::OurWork);
        }
        let refuse_capture = || match Capture::of(stream)? {
            Capture::None => Ok(()),
            _ => Err(DriverError { function: "", code: STILL_CAPTURING }),
        };
        refuse_capture()?;
        let event = events.record_on(stream, Covers::OtherWork)?;
        // Another thread may own the stream, and may have begun a capture since the first check.
        refuse_capture().inspect_err(|_| events.recycle(event))?;
        self.note_all_enqueued();
        Ok(event)
    }
}

/// Asks the driver whether the work of every point has succeeded or failed. Never blocks.
pub fn are_finished(points: &SyncPoints) -> bool {
    points.iter().all(|point| point.poll().unwrap_or_else(DriverError::is_fatal))
}

/// Waits until the work of every point has succeeded or failed. A failure is left for a wait on an array to report.
pub fn wait_until_finished(points: &SyncPoints) -> Result<(), DriverError> {
    points.iter().try_for_each(|point| point.wait().or_else(DriverError::ignore_if_fatal))
}
