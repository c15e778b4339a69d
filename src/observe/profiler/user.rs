//! The intervals, counters, markers and ranges that a program adds to its own trace.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use super::spans::next_async_id;
use super::trace_file::{Event, Phase};
use super::{Category, Section, Sinks};
use crate::error::{Result, error};
use crate::platform::{PerProcess, threads};

/// The intervals that were started while they were being recorded, and have not been stopped. The latest is last.
static STARTED: PerProcess<Mutex<Vec<Start>>> = PerProcess::new(Mutex::default);

struct Start {
    sinks: Sinks,
    interval: u64,
    thread: i32,
    time: Instant,
}

/// MXNet's task, frame or event: something that is timed from each start to the next stop.
pub struct Interval {
    number: u64,
    domain: String,
    name: String,
}

impl Interval {
    pub fn new(domain: String, name: String) -> Self {
        Self { number: next_async_id(), domain, name }
    }

    pub fn start(&self) {
        if let Some(sinks) = Category::User.sinks() {
            STARTED.lock().push(Start { sinks, interval: self.number, thread: threads::id(), time: Instant::now() });
        }
    }

    /// Ends this thread's latest start, or else another thread's.
    pub fn stop(&self) {
        let (now, thread, mut started) = (Instant::now(), threads::id(), STARTED.lock());
        let own = started.iter().rposition(|start| start.interval == self.number && start.thread == thread);
        let Some(position) = own.or_else(|| started.iter().position(|start| start.interval == self.number)) else {
            return;
        };
        // A viewer can draw a span on a thread's track only if it nests with the others there.
        let nests = own.is_some() && started[position + 1..].iter().all(|later| later.thread != thread);
        let (Start { sinks, time: start, .. }, Self { domain: category, name, .. }) = (started.remove(position), self);
        drop(started);
        let duration = now.saturating_duration_since(start);
        sinks.count(Section::Time, category, name, duration.as_nanos() as f64);
        if nests {
            sinks.record(Event { category, name, time: start, phase: Phase::Span { duration, queued: None } });
        } else {
            let id = next_async_id();
            sinks.record(Event { category, name, time: start, phase: Phase::AsyncBegin(id) });
            sinks.record(Event { category, name, time: now, phase: Phase::AsyncEnd(id) });
        }
    }
}

impl Drop for Interval {
    fn drop(&mut self) {
        STARTED.lock().retain(|start| start.interval != self.number);
    }
}

/// A number whose changes the trace shows. It keeps counting while the profiler is stopped.
pub struct Counter {
    domain: String,
    name: String,
    value: AtomicI64,
}

impl Counter {
    pub fn new(domain: String, name: String) -> Self {
        Self { domain, name, value: 0.into() }
    }

    /// Fails, and changes nothing, if `next` gives `None`.
    pub fn update(&self, next: impl Fn(i64) -> Option<i64>) -> Result<()> {
        let overflow = |value| error!(Value, "the counter {:?} is {value}, and would not fit in 64 bits", self.name);
        let change = || {
            let before = self.value.fetch_update(Relaxed, Relaxed, &next).map_err(overflow)?;
            Ok(next(before).unwrap_or(before))
        };
        match Category::User.sinks() {
            Some(sinks) => sinks.record_level(Section::Counter, &self.domain, &self.name, change),
            None => change().map(drop),
        }
    }
}

/// Which tracks a marker is drawn across. The values are the letters of the trace format.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Scope {
    Global = b'g',
    Process = b'p',
    Thread = b't',
}

pub fn mark(domain: &str, name: &str, scope: Scope) {
    if let Some(sinks) = Category::User.sinks() {
        sinks.record(Event::now(domain, name, Phase::Marker(scope)));
    }
}

thread_local! {
    /// This thread's open ranges. One that was pushed while nothing was recorded is `None`.
    static RANGES: RefCell<Vec<Option<Interval>>> = const { RefCell::new(Vec::new()) };
}

/// Begins an interval that this thread's next [`pop_range`] ends.
pub fn push_range(name: impl FnOnce() -> String) {
    let interval = Category::User.sinks().map(|_| Interval::new("nvtx".into(), name()));
    interval.iter().for_each(Interval::start);
    let _ = RANGES.try_with(|ranges| ranges.borrow_mut().push(interval));
}

/// Returns `false` if this thread has no open range.
pub fn pop_range() -> bool {
    let popped = RANGES.try_with(|ranges| ranges.borrow_mut().pop()).unwrap_or(Some(None));
    popped.inspect(|interval| interval.iter().for_each(Interval::stop)).is_some()
}
