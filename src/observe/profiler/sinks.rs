//! Sorts events into categories, and sends each to the *sinks* that record its category.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::statistics::Section;
use super::trace_file::{Event, Phase};
use super::{PROFILER, RECORDED, whole_run};
use crate::error::Result;
use crate::observe::{self, Observer};
use crate::platform::PerProcess;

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
    pub(super) fn name(self) -> &'static str {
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

    pub(super) const fn bit(self) -> u32 {
        1 << self as u32
    }

    /// Returns `None` if nobody records the category now.
    #[inline(always)]
    pub(super) fn sinks(self) -> Option<Sinks> {
        let sinks = || Sinks { profiler: RECORDED.has(self), whole_run: whole_run::RECORDED.has(self) };
        observe::is_on().then(sinks).filter(|sinks| sinks.profiler || sinks.whole_run)
    }
}

pub(super) const EVERYTHING: u32 = !Category::Profiler.bit();

/// The categories that the profiler, or the trace of the whole run, is recording.
pub(super) struct CategoryMask {
    bits: AtomicU32,
    observer: Observer,
}

impl CategoryMask {
    pub(super) const fn new(observer: Observer) -> Self {
        Self { bits: AtomicU32::new(0), observer }
    }

    pub(super) fn set(&self, bits: u32) {
        self.bits.store(bits, Relaxed);
        self.observer.set(bits != 0);
    }

    fn has(&self, category: Category) -> bool {
        self.bits.load(Relaxed) & category.bit() != 0
    }
}

/// Which of the profiler and the whole run's trace get an event. The choice is made when the work begins.
#[derive(Clone, Copy)]
pub(super) struct Sinks {
    profiler: bool,
    whole_run: bool,
}

impl Sinks {
    pub(super) fn record(self, event: Event) {
        if self.profiler {
            PROFILER.lock().trace.iter_mut().for_each(|trace| trace.add(&event));
        }
        if self.whole_run {
            whole_run::record(&event);
        }
    }

    pub(super) fn count(self, section: Section, category: &str, name: &str, value: f64) {
        if self.profiler {
            PROFILER.lock().statistics.add(section, category, name, value);
        }
    }

    /// Records the new level of a counter. `change` makes or reads it, under a lock that keeps the events in order.
    pub(super) fn record_level(
        self,
        section: Section,
        category: &str,
        name: &str,
        change: impl FnOnce() -> Result<i64>,
    ) -> Result<()> {
        static ORDER: PerProcess<Mutex<()>> = PerProcess::new(Mutex::default);
        let (_in_order, level) = (ORDER.lock(), change()?);
        self.count(section, category, name, level as f64);
        self.record(Event::now(category, name, Phase::Counter(level)));
        Ok(())
    }
}

/// Records how many bytes a device's live arrays have. `device` gives its name, and `bytes` reads the number.
#[inline(always)]
pub fn note_memory(device: impl FnOnce() -> String, bytes: impl FnOnce() -> usize) {
    #[cold]
    #[inline(never)]
    fn record(device: impl FnOnce() -> String, bytes: impl FnOnce() -> usize) {
        if let Some(sinks) = Category::Memory.sinks() {
            let name = format!("Memory: {}", device());
            let _ = sinks.record_level(Section::Memory, Category::Memory.name(), &name, || Ok(bytes() as i64));
        }
    }
    if observe::is_on() {
        record(device, bytes);
    }
}
