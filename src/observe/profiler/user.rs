//! The intervals, counters, markers and ranges that a program adds to its own trace.

use std::cell::RefCell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use super::spans::next_async_id;
use super::trace_file::{Event, Phase};
use super::{Category, Section, lock};
use crate::error::{Result, error};
use crate::platform::threads;

/// The intervals that were started while the profiler was recording, and have not been stopped. The latest is last.
#[derive(Default)]
pub(super) struct Started(Vec<Start>);

struct Start {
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
        if Category::User.is_recorded() {
            lock().started.0.push(Start { interval: self.number, thread: threads::id(), time: Instant::now() });
        }
    }

    /// Ends this thread's latest start, or else another thread's.
    pub fn stop(&self) {
        let (now, thread, mut profiler) = (Instant::now(), threads::id(), lock());
        let started = &mut profiler.started.0;
        let own = started.iter().rposition(|start| start.interval == self.number && start.thread == thread);
        let Some(position) = own.or_else(|| started.iter().position(|start| start.interval == self.number)) else {
            return;
        };
        // A viewer can draw a span on a thread's track only if it nests with the others there.
        let nests = own.is_some() && started[position + 1..].iter().all(|later| later.thread != thread);
        let (start, Self { domain: category, name, .. }) = (started.remove(position).time, self);
        let duration = now.saturating_duration_since(start);
        profiler.statistics.add(Section::Time, category, name, duration.as_nanos() as f64);
        if nests {
            profiler.record(Event { category, name, time: start, phase: Phase::Span { duration, queued: None } });
        } else {
            let id = next_async_id();
            profiler.record(Event { category, name, time: start, phase: Phase::AsyncBegin(id) });
            profiler.record(Event { category, name, time: now, phase: Phase::AsyncEnd(id) });
        }
    }
}

impl Drop for Interval {
    fn drop(&mut self) {
        lock().started.0.retain(|start| start.interval != self.number);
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
        // The lock keeps the events in the order of the changes.
        let profiler = Category::User.is_recorded().then(lock);
        let overflow = |value| error!(Value, "the counter {:?} is {value}, and would not fit in 64 bits", self.name);
        let before = self.value.fetch_update(Relaxed, Relaxed, &next).map_err(overflow)?;
        if let Some((mut profiler, value)) = profiler.zip(next(before)) {
            profiler.record_value(Section::Counter, &self.domain, &self.name, value);
        }
        Ok(())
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
    if Category::User.is_recorded() {
        lock().record(Event::now(domain, name, Phase::Marker(scope)));
    }
}

thread_local! {
    /// This thread's open ranges. One that was pushed while nothing was recorded is `None`.
    static RANGES: RefCell<Vec<Option<Interval>>> = const { RefCell::new(Vec::new()) };
}

/// Begins an interval that this thread's next [`pop_range`] ends.
pub fn push_range(name: impl FnOnce() -> String) {
    let interval = Category::User.is_recorded().then(|| Interval::new("nvtx".into(), name()));
    interval.iter().for_each(Interval::start);
    let _ = RANGES.try_with(|ranges| ranges.borrow_mut().push(interval));
}

/// Returns `false` if this thread has no open range.
pub fn pop_range() -> bool {
    let popped = RANGES.try_with(|ranges| ranges.borrow_mut().pop()).unwrap_or(Some(None));
    popped.inspect(|interval| interval.iter().for_each(Interval::stop)).is_some()
}
