//! Waits that the engine knows nothing of, such as one for a store's lock.

use super::super::sync::with_thread;
use super::{Scheduler, running};

impl Scheduler {
    pub fn is_waiting_for_this_task(&self, thread: usize, depth: usize) -> bool {
        let Some(task) = running() else { return false };
        let state = self.lock();
        let mut waits = state.waits.iter().filter(|wait| wait.thread == thread && wait.depth >= depth);
        waits.any(|wait| state.ledger.depends_on(wait.goal, task))
    }

    /// Runs `wait`. If this thread is a worker, another takes its place meanwhile: what it waits for may in turn be
    /// waiting for a queued task.
    pub fn wait_outside<R>(&'static self, wait: impl FnOnce() -> R) -> R {
        if !with_thread(|thread| thread.is_worker.get()) {
            return wait();
        }
        let mut state = self.lock();
        state.workers.busy -= 1;
        self.announce(&mut state);
        drop(state);
        let result = wait();
        self.lock().workers.busy += 1;
        result
    }
}
