//! Times the library's own calls and tasks.
//!
//! An operator's call may queue tasks, which run later and elsewhere. The trace shows the call and each task under the
//! operator's name. The statistics count them as one run, whose time leaves out the call's waits.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::super::Name;
use super::trace_file::{Event, Phase};
use super::{Audience, Category, Section};

/// One run of something, which goes into the statistics when its last span has ended.
struct Run {
    audience: Audience,
    category: Category,
    name: Name,
    /// `None` for a run that the statistics leave out.
    nanoseconds: Option<AtomicU64>,
}

impl Run {
    fn new(audience: Audience, category: Category, name: Name) -> Self {
        Self { audience, category, name, nanoseconds: Some(0.into()) }
    }

    fn add(&self, time: Duration) {
        self.nanoseconds.iter().for_each(|total| _ = total.fetch_add(time.as_nanos() as u64, Relaxed));
    }

    fn record(&self, time: Instant, phase: Phase) {
        self.audience.record(Event { category: self.category.name(), name: &self.name.text(), time, phase });
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(total) = self.nanoseconds.take() {
            self.audience.count(Section::Time, self.category.name(), &self.name.text(), total.into_inner() as f64);
        }
    }
}

/// The innermost span on a thread, and the time that has gone to the spans inside it.
type Innermost = Option<(Arc<Run>, Duration)>;

// `ManuallyDrop` leaves the variable with no destructor, so exit handlers can still use it.
thread_local!(static INNERMOST: Cell<ManuallyDrop<Innermost>> = const { Cell::new(ManuallyDrop::new(None)) });

fn replace_innermost(span: Innermost) -> Innermost {
    ManuallyDrop::into_inner(INNERMOST.replace(ManuallyDrop::new(span)))
}

/// The run of this thread's innermost span, if it is in that category.
fn innermost_in(category: Category) -> Option<Arc<Run>> {
    let innermost = replace_innermost(None);
    let run = innermost.as_ref().filter(|span| span.0.category == category).map(|span| span.0.clone());
    replace_innermost(innermost);
    run
}

/// A stretch of this thread's time, which ends when this is dropped. Spans on a thread must nest.
pub struct Span(Box<OpenSpan>);

struct OpenSpan {
    outer: Innermost,
    start: Instant,
    queued: Option<Duration>,
    /// Whether the span's time is added to its run's.
    counts: bool,
}

impl Span {
    /// Returns `None` unless the category is being recorded.
    #[inline(always)]
    pub fn begin(category: Category, name: impl FnOnce() -> Name) -> Option<Self> {
        category.audience().map(|audience| Self::of_new_run(audience, category, name()))
    }

    #[cold]
    fn of_new_run(audience: Audience, category: Category, name: Name) -> Self {
        let mut run = Run::new(audience, category, name);
        // A wait function's time already includes the time for which it blocks.
        if category == Category::Wait && innermost_in(category).is_some() {
            run.nanoseconds = None;
        }
        Self::of(run.into(), None, true)
    }

    fn of(run: Arc<Run>, queued: Option<Duration>, counts: bool) -> Self {
        let outer = replace_innermost(Some((run, Duration::ZERO)));
        Self(Box::new(OpenSpan { outer, start: Instant::now(), queued, counts }))
    }
}

impl Drop for Span {
    #[cold]
    fn drop(&mut self) {
        let OpenSpan { ref mut outer, start, queued, counts } = *self.0;
        let duration = start.elapsed();
        let outer = outer.take().map(|(run, inside)| (run, inside + duration));
        let Some((run, inside)) = replace_innermost(outer) else { return };
        if counts {
            run.add(if run.category == Category::Operator { duration.saturating_sub(inside) } else { duration });
        }
        run.record(start, Phase::Span { duration, queued });
    }
}

/// A task that was pushed while the profiler was recording. It is traced whenever it runs.
pub struct TracedTask {
    audience: Audience,
    name: Name,
    /// The run of the operator that pushed the task. Any other task starts a run of its own.
    run: OnceLock<Arc<Run>>,
    pushed: Instant,
    /// An asynchronous task's number in the trace, and when it started.
    started: OnceLock<(u64, Instant)>,
}

impl TracedTask {
    pub fn new(name: &Name) -> Option<Self> {
        let audience = Category::Engine.audience()?;
        let run = innermost_in(Category::Operator).map_or_else(OnceLock::new, OnceLock::from);
        Some(Self { audience, name: name.clone(), run, pushed: Instant::now(), started: OnceLock::new() })
    }

    fn run(&self) -> &Arc<Run> {
        self.run.get_or_init(|| Run::new(self.audience, Category::Engine, self.name.clone()).into())
    }

    /// The span of a synchronous task's function.
    pub fn span(&self) -> Span {
        Span::of(self.run().clone(), Some(self.pushed.elapsed()), true)
    }

    /// The span of an asynchronous task's function. A second span, on no thread, lasts until [`Self::complete`].
    pub fn start(&self) -> Span {
        let &(id, now) = self.started.get_or_init(|| (next_async_id(), Instant::now()));
        self.run().record(now, Phase::AsyncBegin(id));
        Span::of(self.run().clone(), Some(now - self.pushed), false)
    }

    pub fn complete(&self) {
        if let Some(&(id, start)) = self.started.get() {
            self.run().add(start.elapsed());
            self.run().record(Instant::now(), Phase::AsyncEnd(id));
        }
    }
}

pub fn next_async_id() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    COUNT.fetch_add(1, Relaxed)
}
