//! Brings the engine to rest for `fork` and for the end of the process.

use std::time::{Duration, Instant};

use super::super::sync::with_thread;
use super::{Locked, Scheduler, running};
use crate::error::Result;
use crate::platform::SharedMappings;

/// How long work in progress gets to finish. It cannot be for ever: the work may need a lock that this thread
/// holds, such as Python's GIL.
const GRACE: Duration = Duration::from_secs(1);

/// The engine, locked, with as little in progress as could be had.
pub struct Paused {
    scheduler: &'static Scheduler,
    state: Locked<'static>,
}

impl Scheduler {
    pub fn pause(&'static self) -> Paused {
        let mut state = self.lock();
        state.pauses += 1;
        // From inside a task, the wait would be for this very thread.
        let deadline = Instant::now() + if running().is_some() { Duration::ZERO } else { GRACE };
        while state.ledger.in_progress > 0
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            state = self.sleep(state, Some(left));
        }
        Paused { scheduler: self, state }
    }
}

impl Paused {
    pub fn resume(mut self) {
        self.state.pauses -= 1;
        self.state.ledger.news = true;
        self.scheduler.announce(&mut self.state);
    }

    /// Queued tasks stay queued, except those on memory that the parent shares. The child's first push or wait starts workers for them.
    pub fn resume_in_child(mut self) {
        (self.state.pauses, self.state.sleepers, self.state.limit.waiters) = (0, 0, 0);
        self.state.waits.clear();
        self.state.workers.abandon(with_thread(|thread| thread.is_worker.get()));
        let mut mappings = None;
        self.state.ledger.inherit(running(), |range| mappings.get_or_insert_with(SharedMappings::read).meet(range));
    }

    /// From now on a task runs only if a caller pushes or waits, so that none meets a half-destroyed program.
    /// Returns the failures that nobody has been told of.
    pub fn resume_without_workers(mut self) -> Result<()> {
        (self.state.workers.limit, self.state.workers.are_pushers) = (0, true);
        let unreported = self.state.ledger.unreported();
        self.resume();
        unreported
    }
}
