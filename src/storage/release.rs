//! The thread that calls producers' deleters for the engine, so that one which blocks holds up no work and no wait.
//! It also watches the GPU work that a deleter must wait for.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::loan::Due;
use crate::device::cuda::{self, Unfinished};
use crate::platform::{self, PerProcess};

/// How long a flush waits for the deleter that the thread is already in. It cannot be for ever: that deleter may
/// need a lock that the flushing thread holds.
const GRACE: Duration = Duration::from_millis(200);

/// How often GPU work is asked after, unless there is so much that asking would take over a tenth of the time.
const POLL_INTERVAL: Duration = Duration::from_micros(500);

/// However small or large they are, the loans that wait for GPU work may be this few and this many.
const HELD_LOANS: RangeInclusive<usize> = 2..=1024;

static RELEASER: PerProcess<Releaser> = PerProcess::new(Releaser::default);

#[derive(Default)]
struct Releaser {
    state: Mutex<State>,
    changed: Condvar,
    /// Has its own lock, which is held across driver calls, so that a free never waits for one.
    watched: Mutex<Vec<Held>>,
}

/// A loan that ends once some GPU work is over.
struct Held {
    due: Due,
    work: Unfinished,
    bytes: usize,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Due>,
    /// Not yet in `watched`.
    to_watch: Vec<Held>,
    /// The number and the bytes of the loans in both lists.
    held: (usize, usize),
    thread: Option<JoinHandle<()>>,
    /// Whether there is GPU work that the thread has not asked after yet.
    has_news: bool,
    is_calling: bool,
    is_stopped: bool,
}

impl Releaser {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All loans that wait for GPU work, the oldest first.
    fn watched(&self) -> MutexGuard<'_, Vec<Held>> {
        let mut watched = self.watched.lock().unwrap_or_else(PoisonError::into_inner);
        watched.append(&mut self.lock().to_watch);
        watched
    }

    /// Queues the deleters whose GPU work is over. Returns how soon to ask again, if any are left.
    fn poll(&self) -> Option<Duration> {
        let (mut watched, start) = (self.watched(), Instant::now());
        let over: Vec<_> = watched.extract_if(.., |held| held.work.is_over()).collect();
        let mut state = self.lock();
        for Held { due, bytes, .. } in over {
            state.held = (state.held.0 - 1, state.held.1 - bytes);
            // Once the driver has shut down, a producer's deleter is not safe to call.
            state.queue.extend((!cuda::is_gone()).then_some(due));
        }
        (!watched.is_empty()).then(|| POLL_INTERVAL.max(10 * start.elapsed()))
    }

    fn serve(&self) {
        let (mut state, mut next_poll) = (self.lock(), None);
        while !state.is_stopped {
            let now = Instant::now();
            if next_poll.map_or(state.has_news, |next_poll| next_poll <= now) {
                state.has_news = false;
                drop(state);
                next_poll = self.poll().map(|pause| Instant::now() + pause);
                state = self.lock();
                continue;
            }
            let Some(due) = state.queue.pop_front() else {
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
            due.call();
            state = self.lock();
            state.is_calling = false;
            self.changed.notify_all();
        }
    }

    /// Gives the thread a moment to get past whatever `is_busy` asks about, unless this is that thread.
    fn await_thread<'a>(&self, state: MutexGuard<'a, State>, is_busy: fn(&mut State) -> bool) -> MutexGuard<'a, State> {
        if state.thread.as_ref().is_some_and(|thread| thread.thread().id() == thread::current().id()) {
            return state;
        }
        let waited = self.changed.wait_timeout_while(state, GRACE, is_busy);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Has the deleter called soon, or soon after the `work` on a loan of some bytes is over.
#[cold]
#[inline(never)]
pub(super) fn defer(due: Due, work: Option<(Unfinished, usize)>) {
    let releaser = RELEASER.get();
    let mut state = releaser.lock();
    match work {
        Some((work, bytes)) => {
            state.to_watch.push(Held { due, work, bytes });
            state.held = (state.held.0 + 1, state.held.1 + bytes);
            state.has_news = true;
        }
        None => state.queue.push_back(due),
    }
    if state.thread.is_none() && !state.is_stopped {
        extern "C" fn at_exit() {
            stop();
        }
        // With no thread to be had, the deleter waits for the next flush.
        state.thread = thread::Builder::new().name("mxbridge-release".into()).spawn(|| releaser.serve()).ok();
        if state.thread.is_some() {
            platform::at_exit(at_exit);
        }
    }
    releaser.changed.notify_all();
}

/// If the loans that wait for GPU work exceed `bound` bytes, or are too many, waits until the older half has ended.
pub(super) fn make_room(bound: usize) {
    let releaser = RELEASER.get();
    let (count, bytes) = releaser.lock().held;
    if count < *HELD_LOANS.start() || (count < *HELD_LOANS.end() && bytes <= bound) {
        return;
    }
    // Nothing that a capture uses ends before the capture does, and asking after all of it each time would be quadratic.
    let oldest = releaser.watched().first().map(|held| held.work.clone());
    if oldest.is_some_and(|work| !work.wait()) {
        return;
    }
    let (mut count_left, mut bytes_left) = (count, bytes);
    let is_in_older_half = |held: &&Held| {
        let is_needed = count_left > 1 && (count_left > HELD_LOANS.end() / 2 || bytes_left > bound / 2);
        (count_left, bytes_left) = (count_left.saturating_sub(1), bytes_left.saturating_sub(held.bytes));
        is_needed
    };
    let older: Vec<_> = releaser.watched().iter().take_while(is_in_older_half).map(|held| held.work.clone()).collect();
    older.iter().for_each(|work| _ = work.wait());
    releaser.poll();
    releaser.changed.notify_all();
    let has_calls_to_make = |state: &mut State| !state.is_stopped && (state.is_calling || !state.queue.is_empty());
    drop(releaser.await_thread(releaser.lock(), has_calls_to_make));
}

/// Calls the deleters that are still queued and have no GPU work to wait for, on this thread.
pub fn flush() {
    let releaser = RELEASER.get();
    releaser.poll();
    let next = || releaser.lock().queue.pop_front();
    std::iter::from_fn(next).for_each(Due::call);
    drop(releaser.await_thread(releaser.lock(), |state| state.is_calling));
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
