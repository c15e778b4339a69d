//! Times the library's own calls and tasks.
//!
//! An operator's call may queue tasks, which run later and elsewhere. The trace shows the call and each task under the
//! operator's name. The statistics count them as one measurement, which leaves out the call's waits.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::super::Name;
use super::trace_file::{Event, Phase};
use super::{Category, Section, Sinks};

/// The time of one call or task, which may have several spans. It goes into the statistics when the last has ended.
struct Measurement {
    sinks: Sinks,
    category: Category,
    name: Name,
    /// `None` for a measurement that the statistics leave out.
    nanoseconds: Option<AtomicU64>,
}

impl Measurement {
    fn new(sinks: Sinks, category: Category, name: Name) -> Self {
        Self { sinks, category, name, nanoseconds: Some(0.into()) }
    }

    fn add(&self, time: Duration) {
        self.nanoseconds.iter().for_each(|total| _ = total.fetch_add(time.as_nanos() as u64, Relaxed));
    }

    fn record(&self, time: Instant, phase: Phase) {
        self.sinks.record(Event { category: self.category.name(), name: &self.name.text(), time, phase });
    }
}

impl Drop for Measurement {
    fn drop(&mut self) {
        if let Some(total) = self.nanoseconds.take() {
            self.sinks.count(Section::Time, self.category.name(), &self.name.text(), total.into_inner() as f64);
        }
    }
}

/// The innermost span on a thread, and the time that has gone to the spans inside it.
type Innermost = Option<(Arc<Measurement>, Duration)>;

// `ManuallyDrop` leaves the variable with no destructor, so exit handlers can still use it.
thread_local!(static INNERMOST: Cell<ManuallyDrop<Innermost>> = const { Cell::new(ManuallyDrop::new(None)) });

fn replace_innermost(span: Innermost) -> Innermost {
    ManuallyDrop::into_inner(INNERMOST.replace(ManuallyDrop::new(span)))
}

/// The measurement of this thread's innermost span, if it is in that category.
fn innermost_in(category: Category) -> Option<Arc<Measurement>> {
    let innermost = replace_innermost(None);
    let measurement = innermost.as_ref().filter(|span| span.0.category == category).map(|span| span.0.clone());
    replace_innermost(innermost);
    measurement
}

/// A stretch of this thread's time, which ends when this is dropped. Spans on a thread must nest.
pub struct Span(Box<OpenSpan>);

struct OpenSpan {
    outer: Innermost,
    start: Instant,
    queued: Option<Duration>,
    /// Whether the span's time is added to its measurement's.
    counts: bool,
}

impl Span {
    /// Returns `None` unless the category is being recorded.
    #[inline(always)]
    pub fn begin(category: Category, name: impl FnOnce() -> Name) -> Option<Self> {
        category.sinks().map(|sinks| Self::of_new_measurement(sinks, category, name()))
    }

    #[cold]
    fn of_new_measurement(sinks: Sinks, category: Category, name: Name) -> Self {
        let mut measurement = Measurement::new(sinks, category, name);
        // A wait function's time already includes the time for which it blocks.
        if category == Category::Wait && innermost_in(category).is_some() {
            measurement.nanoseconds = None;
        }
        Self::of(measurement.into(), None, true)
    }

    fn of(measurement: Arc<Measurement>, queued: Option<Duration>, counts: bool) -> Self {
        let outer = replace_innermost(Some((measurement, Duration::ZERO)));
        Self(Box::new(OpenSpan { outer, start: Instant::now(), queued, counts }))
    }
}

impl Drop for Span {
    #[cold]
    fn drop(&mut self) {
        let OpenSpan { ref mut outer, start, queued, counts } = *self.0;
        let duration = start.elapsed();
        let outer = outer.take().map(|(measurement, inside)| (measurement, inside + duration));
        let Some((measurement, inside)) = replace_innermost(outer) else { return };
        if counts {
            measurement.add(if measurement.category == Category::Operator {
                duration.saturating_sub(inside)
            } else {
                duration
            });
        }
        measurement.record(start, Phase::Span { duration, queued });
    }
}

/// A task that was pushed while the profiler was recording. It is traced whenever it runs.
pub struct TracedTask {
    sinks: Sinks,
    name: Name,
    /// The measurement of the operator that pushed the task. Any other task starts a measurement of its own.
    measurement: OnceLock<Arc<Measurement>>,
    pushed: Instant,
    /// An asynchronous task's number in the trace, and when it started.
    started: OnceLock<(u64, Instant)>,
}

impl TracedTask {
    pub fn new(name: &Name) -> Option<Self> {
        let sinks = Category::Engine.sinks()?;
        let measurement = innermost_in(Category::Operator).map_or_else(OnceLock::new, OnceLock::from);
        Some(Self { sinks, name: name.clone(), measurement, pushed: Instant::now(), started: OnceLock::new() })
    }

    fn measurement(&self) -> &Arc<Measurement> {
        self.measurement.get_or_init(|| Measurement::new(self.sinks, Category::Engine, self.name.clone()).into())
    }

    /// The span of a synchronous task's function.
    pub fn span(&self) -> Span {
        Span::of(self.measurement().clone(), Some(self.pushed.elapsed()), true)
    }

    /// The span of an asynchronous task's function. A second span, on no thread, lasts until [`Self::complete`].
    pub fn start(&self) -> Span {
        let &(id, now) = self.started.get_or_init(|| (next_async_id(), Instant::now()));
        self.measurement().record(now, Phase::AsyncBegin(id));
        Span::of(self.measurement().clone(), Some(now - self.pushed), false)
    }

    pub fn complete(&self) {
        if let Some(&(id, start)) = self.started.get() {
            self.measurement().add(start.elapsed());
            self.measurement().record(Instant::now(), Phase::AsyncEnd(id));
        }
    }
}

pub fn next_async_id() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    COUNT.fetch_add(1, Relaxed)
}
