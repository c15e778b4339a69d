//! The thread that calls producers' deleters for the engine, so that one which blocks holds up no work and no wait.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::loan::Due;
use crate::platform::{self, PerProcess};

/// How long a flush waits for the deleter that the thread is already in. It cannot be for ever: that deleter may
/// need a lock that the flushing thread holds.
const GRACE: Duration = Duration::from_millis(200);

static RELEASER: PerProcess<Releaser> = PerProcess::new(Releaser::default);

#[derive(Default)]
struct Releaser {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Due>,
    thread: Option<JoinHandle<()>>,
    is_calling: bool,
    is_stopped: bool,
}

impl Releaser {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        let mut state = self.lock();
        while !state.is_stopped {
            let Some(due) = state.queue.pop_front() else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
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

    fn await_current_call<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        if state.thread.as_ref().is_some_and(|thread| thread.thread().id() == thread::current().id()) {
            return state;
        }
        let waited = self.changed.wait_timeout_while(state, GRACE, |state| state.is_calling);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub(super) fn defer(due: Due) {
    let releaser = RELEASER.get();
    let mut state = releaser.lock();
    state.queue.push_back(due);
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

/// Calls the deleters that are still queued, on this thread.
pub fn flush() {
    let releaser = RELEASER.get();
    let next = || releaser.lock().queue.pop_front();
    std::iter::from_fn(next).for_each(Due::call);
    drop(releaser.await_current_call(releaser.lock()));
}

/// Ends the thread for good: a deleter that it called while an interpreter exits could abort the process. Deleters
/// deferred from now on run at the next [`flush`].
pub fn stop() {
    let releaser = RELEASER.get();
    let mut state = releaser.lock();
    state.is_stopped = true;
    releaser.changed.notify_all();
    state = releaser.await_current_call(state);
    let finished = if state.is_calling { None } else { state.thread.take() };
    drop(state);
    finished.into_iter().for_each(|thread| drop(thread.join()));
}
