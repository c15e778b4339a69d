//! Lists the threads that are blocked, and says once what holds up each wait that lasts too long.
//!
//! The report comes from a thread of its own, since the waiting one may be in the driver or be running the slow task.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use once_cell::race::OnceBox;

use super::profiler::Span;
use super::{Category, Name};
use crate::platform::threads::{self, Timer};
use crate::platform::{self, CoarseInstant, PerProcess};

const DEFAULT_SLOW_MS: usize = 60_000;

/// Identifies one wait of a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WaitId {
    pub thread: i32,
    number: u32,
    pub since: CoarseInstant,
}

impl WaitId {
    /// Call it when this thread is about to block.
    pub fn begin() -> Self {
        thread_local!(static COUNT: Cell<u32> = const { Cell::new(0) });
        if !WAITS.get().is_watched.load(Relaxed) {
            start_thread();
        }
        let number = COUNT.replace(COUNT.get().wrapping_add(1));
        Self { thread: threads::id(), number, since: CoarseInstant::now() }
    }
}

/// Gives the waits that are wanted, each with its cause in words that follow "waits for".
pub type Source = fn(is_wanted: &dyn Fn(WaitId) -> bool) -> Vec<(WaitId, String)>;

/// The engine lists its own waits, under the lock that it holds anyway. With the list here, a push and its wait would
/// take a tenth longer.
static ENGINE: OnceBox<Source> = OnceBox::new();

pub fn add_engine(source: Source) {
    ENGINE.get_or_init(|| Box::new(source));
}

struct Waits {
    /// How long a wait may last before it is reported. Zero means for ever.
    slow: Duration,
    /// Whether the thread that reports has been started, or is not wanted.
    is_watched: AtomicBool,
    /// No other lock is taken under this one, so a thread may hold any when it begins or ends a wait.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    blocked: Vec<(WaitId, &'static str)>,
    reported: Vec<WaitId>,
    reporter: Option<Timer>,
}

static WAITS: PerProcess<Waits> = PerProcess::new(|| {
    let slow = Duration::from_millis(platform::setting("MXBRIDGE_SLOW_WAIT_MS").unwrap_or(DEFAULT_SLOW_MS) as u64);
    Waits { slow, is_watched: slow.is_zero().into(), state: Mutex::default() }
});

fn lock() -> MutexGuard<'static, State> {
    WAITS.get().state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A wait outside the engine: its entry in the list, and its span in the trace, until this is dropped.
#[must_use]
pub struct Blocked {
    id: WaitId,
    _span: Option<Span>,
}

impl Blocked {
    /// `name` is the span's, and `cause` is as in [`Source`].
    pub fn begin(category: Category, name: &'static str, cause: &'static str) -> Self {
        let id = WaitId::begin();
        lock().blocked.push((id, cause));
        Self { id, _span: Span::begin(category, || Name::Static(name)) }
    }

    pub fn on_gpu() -> Self {
        Self::begin(Category::Wait, "wait for GPU", "work on a GPU")
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        lock().blocked.retain(|(id, _)| *id != self.id);
    }
}

/// The waits in progress that are wanted, the oldest first.
pub fn list(is_wanted: &dyn Fn(WaitId) -> bool) -> Vec<(WaitId, String)> {
    let (blocked, mut waits) = (lock().blocked.clone(), Vec::new());
    waits.extend(blocked.into_iter().filter(|(id, _)| is_wanted(*id)).map(|(id, cause)| (id, cause.into())));
    waits.extend(ENGINE.get().into_iter().flat_map(|source| source(is_wanted)));
    waits.sort_by_key(|(id, _)| id.since);
    waits
}

/// Returns how long it is until another wait can have become slow.
fn report_slow_waits() -> Duration {
    let (slow, reported) = (WAITS.get().slow, std::mem::take(&mut lock().reported));
    let (next, slow_waits) = (Cell::new(slow), RefCell::new(Vec::new()));
    let is_due = |id: WaitId| {
        let left = slow.saturating_sub(id.since.elapsed());
        if !left.is_zero() {
            next.set(next.get().min(left));
            return false;
        }
        slow_waits.borrow_mut().push(id);
        !reported.contains(&id)
    };
    for (WaitId { thread, .. }, cause) in list(&is_due) {
        let seconds = slow.as_secs_f64();
        platform::warn(format_args!("thread {thread} has waited {seconds} s for {cause}; a state dump shows more"));
    }
    lock().reported = slow_waits.take();
    next.get()
}

#[cold]
fn start_thread() {
    let (waits, mut state) = (WAITS.get(), lock());
    if !waits.is_watched.swap(true, Relaxed) {
        state.reporter = Timer::start("mxbridge-watch", waits.slow, report_slow_waits);
    }
}

pub(super) fn stop_thread() {
    let reporter = lock().reporter.take();
    if let Some(reporter) = reporter {
        reporter.stop();
        WAITS.get().is_watched.store(false, Relaxed);
    }
}
