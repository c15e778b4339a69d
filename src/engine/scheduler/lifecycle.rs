//! Pauses the scheduler for `fork` and for process exit.

use std::time::{Duration, Instant};

use super::super::sync::with_thread;
use super::{Locked, Scheduler, current_task};
use crate::error::Result;
use crate::platform::SharedMappings;

/// How long a pause waits for work in progress. The wait is bounded because that work may need a lock that the
/// pausing thread holds, such as Python's GIL.
const GRACE: Duration = Duration::from_secs(1);

/// The locked scheduler, with no work in progress unless [`GRACE`] ran out.
pub struct Paused {
    scheduler: &'static Scheduler,
    state: Locked<'static>,
}

impl Scheduler {
    /// As [`Self::pause`], and first waits for all holds. They are brief and need no lock of the caller's.
    pub fn pause_for_fork(&'static self) -> Paused {
        self.gate.close();
        self.pause()
    }

    pub fn pause(&'static self) -> Paused {
        let mut state = self.lock();
        state.pauses += 1;
        // A thread that is running a task would be waiting for itself.
        let deadline = Instant::now() + if current_task().is_some() { Duration::ZERO } else { GRACE };
        while state.requests.in_progress > 0
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            state = self.sleep(state, Some(left));
        }
        Paused { scheduler: self, state }
    }
}

impl Paused {
    pub fn resume_in_parent(self) {
        self.scheduler.gate.reopen();
        self.resume();
    }

    fn resume(mut self) {
        self.state.pauses -= 1;
        self.state.requests.should_wake_waiters = true;
        self.scheduler.notify(&mut self.state);
    }

    /// Resumes in a forked child. Queued tasks stay queued, except those on memory shared with the parent, and the
    /// child's first push or wait starts workers for them.
    pub fn resume_in_child(mut self) {
        (self.state.pauses, self.state.sleepers, self.state.memory_limit.waiters) = (0, 0, 0);
        self.scheduler.gate.reset();
        self.state.waits.clear();
        self.state.workers.abandon(with_thread(|thread| thread.is_worker.get()));
        let mut mappings = None;
        self.state
            .requests
            .inherit(current_task(), |range| mappings.get_or_insert_with(SharedMappings::read).overlaps(range));
    }

    /// Resumes at exit, and returns the unreported failures. From now on only threads that push or wait run tasks, so
    /// that no worker runs a callback in a half-destroyed program.
    pub fn resume_without_workers(mut self) -> Result<()> {
        (self.state.workers.limit, self.state.workers.pushers_run_tasks) = (0, true);
        let unreported = self.state.requests.failures.summary_since_fork();
        self.resume();
        unreported
    }
}
