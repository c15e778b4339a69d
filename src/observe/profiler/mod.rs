//! The profiler's state: whether it runs, what it records, and the trace and statistics that events go to.

mod config;
mod sinks;
mod spans;
mod statistics;
mod trace_file;
mod user;
mod whole_run;

use std::sync::Mutex;
use std::time::Duration;

use super::Observer;
use crate::error::{Result, ensure};
use crate::platform::threads::Timer;
use crate::platform::{self, PerProcess};

pub use config::Config;
pub use sinks::{Category, note_memory};
use sinks::{CategoryMask, EVERYTHING, Sinks};
pub use spans::{Span, TracedTask};
pub use statistics::{Format, Order, SortBy};
use statistics::{Section, Statistics};
use trace_file::TraceFile;
pub use user::{Counter, Interval, Scope, mark, pop_range, push_range};

/// The categories that the profiler records. There are none while it is stopped or paused.
static RECORDED: CategoryMask = CategoryMask::new(Observer::Profiler);

#[derive(Default)]
struct Profiler {
    config: Config,
    is_running: bool,
    is_paused: bool,
    has_run: bool,
    /// The trace is open from a start until a final dump, a new configuration or the exit.
    trace: Option<TraceFile>,
    /// The trace of the last final dump. A start with no new configuration adds to it.
    finished: Option<TraceFile>,
    statistics: Statistics,
    /// Writes the trace out periodically.
    writer: Option<Timer>,
}

/// No other lock is taken under this one. A forked child has a new profiler, which leaves the parent's file alone.
static PROFILER: PerProcess<Mutex<Profiler>> = PerProcess::new(Mutex::default);

/// Makes a change of state, and brings the recorded categories and the periodic writer in line with it.
fn update(make: impl FnOnce(&mut Profiler) -> Result<()>) -> Result<()> {
    let mut profiler = PROFILER.lock();
    let outcome = make(&mut profiler);
    profiler.publish();
    let period = profiler.config.dump_period.filter(|_| profiler.is_running && profiler.trace.is_some());
    let new_writer = period.and_then(|period| Timer::start("mxbridge-trace", period, write_out));
    let old_writer = std::mem::replace(&mut profiler.writer, new_writer);
    drop(profiler);
    old_writer.into_iter().for_each(Timer::stop);
    outcome
}

/// The periodic writer's step. Returns the time until the next one.
fn write_out() -> Duration {
    let mut profiler = PROFILER.lock();
    profiler.trace.iter_mut().for_each(TraceFile::write_out);
    profiler.config.dump_period.unwrap_or(Duration::MAX)
}

impl Profiler {
    fn publish(&self) {
        RECORDED.set(if self.is_running && !self.is_paused { self.config.categories } else { 0 });
    }

    fn finish_trace(&mut self) -> Result<()> {
        self.trace.take().map_or(Ok(()), |trace| self.finished.insert(trace).finish())
    }
}

/// Replaces all settings. It ends the trace, unless the profiler is running and the file's name stays the same.
pub fn configure(config: Config) -> Result<()> {
    update(|profiler| {
        ensure!(
            !(config.is_fresh && profiler.is_running),
            Value,
            "the profiler is already running, and a process has only one"
        );
        let mut outcome = Ok(());
        if !(profiler.is_running && profiler.config.path == config.path) {
            let next = config.path.as_deref().filter(|_| profiler.is_running).map(TraceFile::create).transpose()?;
            outcome = profiler.finish_trace();
            (profiler.trace, profiler.finished) = (next, None);
        }
        if config.is_fresh {
            profiler.statistics = Statistics::default();
        }
        profiler.config = config;
        outcome
    })
}

/// Starts to record, and ends any pause. The file is opened now, so that a bad path is refused before the work.
pub fn start() -> Result<()> {
    update(|profiler| {
        if let (None, Some(path)) = (&profiler.trace, &profiler.config.path) {
            profiler.trace = Some(TraceFile::continue_or_create(path, &mut profiler.finished)?);
        }
        (profiler.is_running, profiler.has_run, profiler.is_paused) = (true, true, false);
        Ok(())
    })
}

pub fn stop() -> Result<()> {
    update(|profiler| {
        profiler.is_running = false;
        profiler.trace.as_mut().map_or(Ok(()), TraceFile::flush)
    })
}

pub fn set_paused(is_paused: bool) {
    let mut profiler = PROFILER.lock();
    profiler.is_paused = is_paused;
    profiler.publish();
}

/// Writes out the events so far. With `is_final`, it also stops the profiler and closes the trace.
pub fn dump(is_final: bool) -> Result<()> {
    update(|profiler| {
        ensure!(profiler.has_run, Value, "the profiler has never run; start it with MXSetProfilerState(1)");
        if !is_final {
            return profiler.trace.as_mut().map_or(Ok(()), TraceFile::flush);
        }
        profiler.is_running = false;
        profiler.finish_trace()
    })
}

pub fn statistics(format: Format, order: Order, reset: bool) -> String {
    let mut profiler = PROFILER.lock();
    profiler.trace.iter_mut().for_each(TraceFile::write_out);
    let text = profiler.statistics.print(format, order);
    if reset {
        profiler.statistics = Statistics::default();
    }
    text
}

pub(super) fn start_from_environment() {
    extern "C" fn in_child() {
        RECORDED.set(0);
        whole_run::note_fork();
    }
    platform::in_forked_child(in_child);
    whole_run::start();
}

pub(super) fn stop_threads() {
    let writer = PROFILER.lock().writer.take();
    writer.into_iter().for_each(Timer::stop);
    whole_run::stop_thread();
}

/// Completes the traces of a program that exits with no final dump.
pub fn finish_at_exit() {
    whole_run::finish();
    if PROFILER.is_made()
        && let Err(error) = PROFILER.lock().finish_trace()
    {
        platform::warn(error);
    }
}
