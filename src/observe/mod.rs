//! Lets a program see inside the library: the profiler, the report of slow waits, and where handles were made.
//!
//! Most of it is off unless asked for. Each hook on a hot path then costs the one load in [`is_on`].

mod label;
pub mod nvtx;
pub mod origins;
pub mod profiler;
pub mod waits;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::platform;
use crate::platform::sanitizers::{self, Hidden};

pub use label::{Activity, Label, Name};
pub use profiler::Category;
use profiler::Span;

/// What wants to hear of calls and tasks.
#[derive(Clone, Copy)]
enum Observer {
    RaceDetector = 1,
    Origins = 2,
    Profiler = 4,
    WholeRun = 8,
}

static OBSERVERS: AtomicU8 = AtomicU8::new(0);

impl Observer {
    fn set(self, is_on: bool) {
        match is_on {
            true => OBSERVERS.fetch_or(self as u8, Relaxed),
            false => OBSERVERS.fetch_and(!(self as u8), Relaxed),
        };
    }

    #[inline(always)]
    fn is_on(self) -> bool {
        OBSERVERS.load(Relaxed) & self as u8 != 0
    }
}

/// Whether anything observes calls and tasks.
#[inline(always)]
pub fn is_on() -> bool {
    OBSERVERS.load(Relaxed) != 0
}

/// Turns on what the environment asks for. Call it when the library is loaded.
pub fn start() {
    Observer::RaceDetector.set(sanitizers::detects_races());
    Observer::Origins.set(platform::setting("MXBRIDGE_REPORT_LEAKS").is_some_and(|value| value > 0));
    profiler::start_from_environment();
}

/// Ends this module's threads. The next wait starts the one for slow waits again.
pub fn stop_threads() {
    waits::stop_thread();
    profiler::stop_threads();
}

/// Runs a call that the program has made into the library, for observers. `function` is as in [`Name::Static`].
#[cold]
#[inline(never)]
pub fn call<R>(category: Category, function: &'static str, body: impl FnOnce() -> R) -> R {
    let _call = Call::begin(category, function);
    body()
}

/// The fields are dropped in this order.
struct Call {
    _span: Option<Span>,
    outer_function: Option<&'static str>,
    _hidden: Hidden,
}

impl Call {
    #[inline(never)]
    fn begin(category: Category, function: &'static str) -> Self {
        let (_hidden, outer_function) = (Hidden::begin(), origins::set_function(Some(function)));
        Self { _span: Span::begin(category, || Name::Static(function)), outer_function, _hidden }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        origins::set_function(self.outer_function);
    }
}
