//! Lists the threads that are blocked, and says once what holds up each wait that lasts too long.
//!
//! The report comes from a thread of its own, since the waiting one may be in the driver or be running the slow task.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::profiler::Span;
use super::{Category, Name};
use crate::platform::threads::{self, Timer};
use crate::platform::{self, PerProcess};

const DEFAULT_SLOW_MS: usize = 60_000;

/// What a wait is for, in words that follow "waits for".
#[derive(Clone, Copy)]
pub enum Cause {
    Known(&'static str),
    /// A function that finds it out from the two words. It gives `None` if the wait is about to end.
    LookUp(fn([u64; 2]) -> Option<String>, [u64; 2]),
}

#[derive(Clone)]
pub struct Wait {
    number: u64,
    pub thread: i32,
    since_ns: u64,
    cause: Cause,
    was_reported: bool,
}

impl Wait {
    pub fn age(&self) -> Duration {
        Duration::from_nanos(platform::coarse_clock_ns().saturating_sub(self.since_ns))
    }

    pub fn cause(&self) -> Option<String> {
        match self.cause {
            Cause::Known(text) => Some(text.into()),
            Cause::LookUp(find, words) => find(words),
        }
    }
}

struct Waits {
    list: Vec<Wait>,
    count: u64,
    /// How long a wait may last before it is reported. Zero means for ever.
    slow: Duration,
    reporter: Option<Timer>,
}

/// No other lock is taken under this one, so a thread may hold any when it begins or ends a wait.
static WAITS: PerProcess<Mutex<Waits>> = PerProcess::new(|| {
    let slow = Duration::from_millis(platform::setting("MXBRIDGE_SLOW_WAIT_MS").unwrap_or(DEFAULT_SLOW_MS) as u64);
    Mutex::new(Waits { list: Vec::new(), count: 0, slow, reporter: None })
});

fn lock() -> MutexGuard<'static, Waits> {
    WAITS.get().lock().unwrap_or_else(PoisonError::into_inner)
}

/// This thread's entry in the list of waits, and its span in the trace, until this is dropped.
#[must_use]
pub struct Blocked {
    number: u64,
    thread: i32,
    _span: Option<Span>,
}

impl Blocked {
    /// `name` is the span's.
    pub fn begin(category: Category, name: &'static str, cause: Cause) -> Self {
        let (thread, since_ns, mut waits) = (threads::id(), platform::coarse_clock_ns(), lock());
        waits.count += 1;
        let number = waits.count;
        waits.list.push(Wait { number, thread, since_ns, cause, was_reported: false });
        if waits.reporter.is_none() && !waits.slow.is_zero() {
            waits.reporter = Timer::start("mxbridge-watch", waits.slow, report_slow_waits);
        }
        drop(waits);
        Self { number, thread, _span: Span::begin(category, || Name::Static(name)) }
    }

    pub fn on_gpu() -> Self {
        Self::begin(Category::Wait, "wait for GPU", Cause::Known("work on a GPU"))
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        lock().list.retain(|wait| (wait.number, wait.thread) != (self.number, self.thread));
    }
}

/// The waits in progress, the oldest first.
pub fn list() -> Vec<Wait> {
    lock().list.clone()
}

/// Returns how long it is until another wait can have become slow.
fn report_slow_waits() -> Duration {
    let (mut waits, mut due) = (lock(), Vec::new());
    let (slow, mut next) = (waits.slow, waits.slow);
    for wait in waits.list.iter_mut().filter(|wait| !wait.was_reported) {
        match slow.saturating_sub(wait.age()) {
            Duration::ZERO => {
                wait.was_reported = true;
                due.push(wait.clone());
            }
            left => next = next.min(left),
        }
    }
    drop(waits);
    for wait in due {
        if let Some(cause) = wait.cause() {
            let (thread, seconds) = (wait.thread, slow.as_secs_f64());
            platform::warn(format_args!("thread {thread} has waited {seconds} s for {cause}; a state dump shows more"));
        }
    }
    next
}

pub(super) fn stop_thread() {
    let reporter = lock().reporter.take();
    reporter.into_iter().for_each(Timer::stop);
}
