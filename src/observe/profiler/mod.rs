//! The profiler's state: whether it runs, what it records, and the trace and statistics that events go to.

mod config;
mod spans;
mod statistics;
mod trace_file;
mod user;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Observer;
use crate::error::{Result, ensure};
use crate::platform::threads::Timer;
use crate::platform::{self, PerProcess};

pub use config::Config;
pub use spans::{Span, TracedTask};
pub use statistics::{Format, Order, SortBy};
use statistics::{Section, Statistics};
use trace_file::{Event, Phase, TraceFile};
pub use user::{Counter, Interval, Scope, mark, pop_range, push_range};

/// What an event is about. The trace and the statistics group events by it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Operator,
    /// A task of the engine that is not an operator's.
    Engine,
    Wait,
    Handover,
    Drain,
    Store,
    Copy,
    File,
    /// A C function that is in none of the categories above.
    Api,
    Memory,
    /// The program's own tasks, counters and markers.
    User,
    /// The profiler's own functions, which are never recorded.
    Profiler,
}

impl Category {
    fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Engine => "engine",
            Self::Wait => "wait",
            Self::Handover => "handover",
            Self::Drain => "drain",
            Self::Store => "kvstore",
            Self::Copy => "copy",
            Self::File => "file",
            // Scripts for MXNet look these two up by name.
            Self::Api => "MXNET_C_API",
            Self::Memory => "Device Storage",
            Self::User | Self::Profiler => "user",
        }
    }

    const fn bit(self) -> u32 {
        1 << self as u32
    }

    #[inline(always)]
    fn is_recorded(self) -> bool {
        RECORDED.load(Relaxed) & self.bit() != 0
    }
}

/// The bits of the categories that are being recorded. It is 0 while the profiler is stopped or paused.
static RECORDED: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
struct Profiler {
    config: Config,
    is_running: bool,
    is_paused: bool,
    has_run: bool,
    /// The trace stays open from a start until a final dump, a new configuration or the exit.
    trace: Option<TraceFile>,
    statistics: Statistics,
    started: user::Started,
    /// Writes the trace out periodically.
    writer: Option<Timer>,
}

/// No other lock is taken under this one. A forked child has a new profiler, which leaves the parent's file alone.
static PROFILER: PerProcess<Mutex<Profiler>> = PerProcess::new(Mutex::default);

fn lock() -> MutexGuard<'static, Profiler> {
    PROFILER.get().lock().unwrap_or_else(PoisonError::into_inner)
}

fn set_recorded(bits: u32) {
    RECORDED.store(bits, Relaxed);
    Observer::Profiler.set(bits != 0);
}

/// Makes a change of state, and brings the recorded categories and the periodic writer in line with it.
fn change(make: impl FnOnce(&mut Profiler) -> Result<()>) -> Result<()> {
    let mut profiler = lock();
    let outcome = make(&mut profiler);
    set_recorded(if profiler.is_running && !profiler.is_paused { profiler.config.categories } else { 0 });
    let period = profiler.config.dump_period.filter(|_| profiler.is_running && profiler.trace.is_some());
    let new_writer = period.and_then(|period| Timer::start("mxbridge-trace", period, write_out));
    let old_writer = std::mem::replace(&mut profiler.writer, new_writer);
    drop(profiler);
    old_writer.into_iter().for_each(Timer::stop);
    outcome
}

/// Returns the time until it is next due.
fn write_out() -> Duration {
    let mut profiler = lock();
    profiler.trace.iter_mut().for_each(TraceFile::write_out);
    profiler.config.dump_period.unwrap_or(Duration::MAX)
}

impl Profiler {
    fn finish_trace(&mut self) -> Result<()> {
        self.trace.take().map_or(Ok(()), TraceFile::finish)
    }

    fn stop(&mut self) {
        (self.is_running, self.started) = Default::default();
    }

    fn record(&mut self, event: Event) {
        self.trace.iter_mut().for_each(|trace| trace.add(&event));
    }

    fn record_value(&mut self, section: Section, category: &str, name: &str, value: i64) {
        self.statistics.add(section, category, name, value as f64);
        self.record(Event::now(category, name, Phase::Counter(value)));
    }
}

/// Replaces all settings. It ends the trace, unless the profiler is running and the file's name stays the same.
pub fn configure(config: Config) -> Result<()> {
    change(|profiler| {
        let mut outcome = Ok(());
        if !(profiler.is_running && profiler.config.path == config.path) {
            let next = config.path.as_deref().filter(|_| profiler.is_running).map(TraceFile::create).transpose()?;
            outcome = profiler.finish_trace();
            profiler.trace = next;
        }
        profiler.config = config;
        outcome
    })
}

/// Starts to record. The trace file is created now, so that a bad path is refused before the work to be measured.
pub fn start() -> Result<()> {
    change(|profiler| {
        if profiler.trace.is_none() {
            profiler.trace = profiler.config.path.as_deref().map(TraceFile::create).transpose()?;
        }
        (profiler.is_running, profiler.has_run) = (true, true);
        Ok(())
    })
}

pub fn stop() -> Result<()> {
    change(|profiler| {
        profiler.stop();
        profiler.trace.as_mut().map_or(Ok(()), TraceFile::flush)
    })
}

pub fn set_paused(is_paused: bool) {
    let mut profiler = lock();
    profiler.is_paused = is_paused;
    set_recorded(if profiler.is_running && !is_paused { profiler.config.categories } else { 0 });
}

/// Writes out the events so far. With `is_final`, it also stops the profiler and closes the trace.
pub fn dump(is_final: bool) -> Result<()> {
    change(|profiler| {
        ensure!(profiler.has_run, Value, "the profiler has never run; start it with MXSetProfilerState(1)");
        if !is_final {
            return profiler.trace.as_mut().map_or(Ok(()), TraceFile::flush);
        }
        profiler.stop();
        profiler.finish_trace()
    })
}

pub fn statistics(format: Format, order: Order, reset: bool) -> String {
    let mut profiler = lock();
    profiler.trace.iter_mut().for_each(TraceFile::write_out);
    let text = profiler.statistics.print(format, order);
    if reset {
        profiler.statistics = Statistics::default();
    }
    text
}

/// Records how many bytes the live arrays have. `bytes` is called in the order of the events.
#[inline(always)]
pub fn note_memory(bytes: fn() -> usize) {
    #[cold]
    fn record(bytes: fn() -> usize) {
        lock().record_value(Section::Memory, Category::Memory.name(), "bytes in arrays", bytes() as i64);
    }
    if Category::Memory.is_recorded() {
        record(bytes);
    }
}

pub(super) fn start_from_environment() {
    let Some(path) = std::env::var_os("MXBRIDGE_TRACE").filter(|path| !path.is_empty()) else { return };
    if let Err(error) = Config::without_api_calls(path.as_ref()).and_then(configure).and_then(|()| start()) {
        platform::warn(format_args!("ignoring MXBRIDGE_TRACE: {error}"));
    }
}

pub(super) extern "C" fn stop_in_child() {
    set_recorded(0);
}

pub(super) fn stop_thread() {
    let writer = lock().writer.take();
    writer.into_iter().for_each(Timer::stop);
}

/// Completes the trace of a program that exits with no final dump.
pub fn finish_at_exit() {
    if PROFILER.is_made()
        && let Err(error) = lock().finish_trace()
    {
        platform::warn(error);
    }
}
