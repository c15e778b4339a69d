//! Runs the release thread, which calls the producers' deleters that cannot be called where their storage is dropped.
//!
//! A deleter is deferred to this thread if the storage is dropped inside an engine task, since a deleter that blocks
//! must not hold up tasks or waits. It is also deferred while GPU work uses the memory, and the thread polls that work.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::deleter::Deleter;
use crate::device::cuda::{self, Unfinished};
use crate::platform::sanitizers::{self, Hidden, Token};
use crate::platform::{self, PerProcess};

/// How long another thread waits for a deleter that the release thread is running. The wait needs a limit, because the
/// deleter may need a lock that the waiting thread holds.
const GRACE: Duration = Duration::from_millis(200);

/// How often GPU work is polled. The interval grows if polling would take over a tenth of the thread's time.
const POLL_INTERVAL: Duration = Duration::from_micros(500);

/// Limits on the number of deleters that wait for GPU work. Fewer than the minimum never block a caller, however large
/// their memory is. The maximum always does, however small.
const PENDING_LIMITS: RangeInclusive<usize> = 2..=1024;

static RELEASER: PerProcess<Releaser> = PerProcess::new(Releaser::default);

#[derive(Default)]
struct Releaser {
    state: Mutex<State>,
    changed: Condvar,
    /// The deleters that wait for GPU work. Polling holds this lock across driver calls, so a free never takes it.
    watched: Mutex<Vec<Pending>>,
}

/// A deleter that waits for GPU work on its memory, which has `bytes` bytes.
struct Pending {
    deleter: Deleter,
    work: Unfinished,
    bytes: usize,
}

#[derive(Default)]
struct State {
    /// The deleters that can be called now.
    queue: VecDeque<Deleter>,
    /// Deleters that wait for GPU work, and have not yet been moved to `watched`.
    to_watch: Vec<Pending>,
    /// The number of deleters in `to_watch` and `watched`, and the bytes of their memory.
    pending: (usize, usize),
    thread: Option<JoinHandle<()>>,
    /// Whether `to_watch` has grown since the thread last polled.
    needs_poll: bool,
    is_calling: bool,
    is_stopped: bool,
}

impl Releaser {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All deleters that wait for GPU work, the oldest first.
    fn watched(&self) -> MutexGuard<'_, Vec<Pending>> {
        let mut watched = self.watched.lock().unwrap_or_else(PoisonError::into_inner);
        watched.append(&mut self.lock().to_watch);
        watched
    }

    /// Queues the deleters whose GPU work is over. Returns how soon to poll again, if any still wait.
    fn poll(&self) -> Option<Duration> {
        let (mut watched, start) = (self.watched(), Instant::now());
        let over: Vec<_> = watched.extract_if(.., |pending| pending.work.is_over()).collect();
        let mut state = self.lock();
        for Pending { deleter, bytes, .. } in over {
            state.pending = (state.pending.0 - 1, state.pending.1 - bytes);
            // Once the driver has shut down, a producer's deleter is not safe to call.
            state.queue.extend((!cuda::is_unusable()).then_some(deleter));
        }
        (!watched.is_empty()).then(|| POLL_INTERVAL.max(10 * start.elapsed()))
    }

    fn serve(&self) {
        let _hidden = Hidden::begin();
        let (mut state, mut next_poll) = (self.lock(), None);
        while !state.is_stopped {
            let now = Instant::now();
            if next_poll.map_or(state.needs_poll, |next_poll| next_poll <= now) {
                state.needs_poll = false;
                drop(state);
                next_poll = self.poll().map(|pause| Instant::now() + pause);
                state = self.lock();
                continue;
            }
            let Some(deleter) = state.queue.pop_front() else {
                state = match next_poll {
                    Some(time) => {
                        self.changed.wait_timeout(state, time - now).unwrap_or_else(PoisonError::into_inner).0
                    }
                    None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
                };
                continue;
            };
            state.is_calling = true;
            drop(state);
            deleter.call();
            state = self.lock();
            state.is_calling = false;
            self.changed.notify_all();
        }
    }

    /// Waits up to [`GRACE`] for `is_busy` to become false. On the release thread itself it returns at once.
    fn await_thread<'a>(&self, state: MutexGuard<'a, State>, is_busy: fn(&mut State) -> bool) -> MutexGuard<'a, State> {
        if state.thread.as_ref().is_some_and(|thread| thread.thread().id() == thread::current().id()) {
            return state;
        }
        let waited = self.changed.wait_timeout_while(state, GRACE, is_busy);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Passes `deleter` to the release thread. `work` is the GPU work that it must wait for, with the size of the memory.
#[cold]
pub(super) fn defer(deleter: Deleter, work: Option<(Unfinished, usize)>) {
    let releaser = RELEASER.get();
    let mut state = releaser.lock();
    match work {
        Some((work, bytes)) => {
            state.to_watch.push(Pending { deleter, work, bytes });
            state.pending = (state.pending.0 + 1, state.pending.1 + bytes);
            state.needs_poll = true;
        }
        None => state.queue.push_back(deleter),
    }
    if state.thread.is_none() && !state.is_stopped {
        extern "C" fn at_exit() {
            let _hidden = Hidden::begin();
            stop();
            sanitizers::acquire(token());
        }
        // If the thread cannot be started, the deleter waits for the next `flush`.
        state.thread = thread::Builder::new().name("mxbridge-release".into()).spawn(|| releaser.serve()).ok();
        if state.thread.is_some() {
            platform::at_exit(at_exit);
        }
    }
    releaser.changed.notify_all();
}

/// Applies backpressure: if the deleters that wait for GPU work are too many, or keep over `bound` bytes alive, waits
/// until the older half has been called.
pub(super) fn limit_pending(bound: usize) {
    let releaser = RELEASER.get();
    let (count, bytes) = releaser.lock().pending;
    if count < *PENDING_LIMITS.start() || (count < *PENDING_LIMITS.end() && bytes <= bound) {
        return;
    }
    // Work in a graph capture cannot finish before the capture ends. If the oldest work is such, give up at once, since
    // polling the whole list on every call would take quadratic time.
    let oldest = releaser.watched().first().map(|pending| pending.work.clone());
    if oldest.is_some_and(|work| !work.wait()) {
        return;
    }
    let (mut count_left, mut bytes_left) = (count, bytes);
    let is_in_older_half = |pending: &&Pending| {
        let is_needed = count_left > 1 && (count_left > PENDING_LIMITS.end() / 2 || bytes_left > bound / 2);
        (count_left, bytes_left) = (count_left.saturating_sub(1), bytes_left.saturating_sub(pending.bytes));
        is_needed
    };
    let older: Vec<_> =
        releaser.watched().iter().take_while(is_in_older_half).map(|pending| pending.work.clone()).collect();
    older.iter().for_each(|work| _ = work.wait());
    releaser.poll();
    releaser.changed.notify_all();
    let has_calls_to_make = |state: &mut State| !state.is_stopped && (state.is_calling || !state.queue.is_empty());
    drop(releaser.await_thread(releaser.lock(), has_calls_to_make));
}

/// The token with which a race detector sees that [`flush`] follows the deleters.
pub(super) fn token() -> Token {
    Token::of(&RELEASER)
}

/// Calls the deleters that are still queued and have no GPU work to wait for, on this thread.
pub fn flush() {
    let releaser = RELEASER.get();
    releaser.poll();
    let next = || releaser.lock().queue.pop_front();
    std::iter::from_fn(next).for_each(Deleter::call);
    drop(releaser.await_thread(releaser.lock(), |state| state.is_calling));
    sanitizers::acquire(token());
}

/// Ends the thread for good: a deleter that it called while an interpreter exits could abort the process. Deleters
/// deferred from now on run at the next [`flush`].
pub fn stop() {
    let releaser = RELEASER.get();
    let mut state = releaser.lock();
    state.is_stopped = true;
    releaser.changed.notify_all();
    state = releaser.await_thread(state, |state| state.is_calling);
    let finished = if state.is_calling { None } else { state.thread.take() };
    drop(state);
    finished.into_iter().for_each(|thread| drop(thread.join()));
}
