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
    platform::in_forked_child(profiler::stop_in_child);
    Observer::RaceDetector.set(sanitizers::detects_races());
    Observer::Origins.set(platform::setting("MXBRIDGE_REPORT_LEAKS").is_some_and(|value| value > 0));
    profiler::start_from_environment();
}

/// Ends this module's threads. The next wait starts the one for slow waits again.
pub fn stop_threads() {
    waits::stop_thread();
    profiler::stop_thread();
}

/// A call of a C function, from the program's point of view. It ends when this is dropped.
pub struct Call(Option<Box<ObservedCall>>);

struct ObservedCall {
    span: Option<Span>,
    outer_function: Option<&'static str>,
    hidden: Hidden,
}

impl Call {
    /// `function` is as in [`Name::Static`].
    #[inline(always)]
    pub fn begin(category: Category, function: &'static str) -> Self {
        Self(is_on().then(|| ObservedCall::begin(category, function)))
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(call) = self.0.take() {
            call.end();
        }
    }
}

impl ObservedCall {
    #[cold]
    fn begin(category: Category, function: &'static str) -> Box<Self> {
        let hidden = Hidden::begin();
        let outer_function = origins::set_function(Some(function));
        Box::new(Self { span: Span::begin(category, || Name::Static(function)), outer_function, hidden })
    }

    #[cold]
    #[expect(clippy::boxed_local, reason = "freeing the box stays out of the caller's code")]
    fn end(self: Box<Self>) {
        let Self { span, outer_function, hidden } = *self;
        drop(span);
        origins::set_function(outer_function);
        drop(hidden);
    }
}
