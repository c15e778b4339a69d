//! Waits for pending work on one array or on all. Each wait returns `false` if its deadline comes first.

use std::time::Instant;

use super::{Dense, NDArray};
use crate::engine::{self, Access};
use crate::error::{ErrorKind, Result};
use crate::kernels::parallel;
use crate::observe;
use crate::storage::{self, release};

impl Dense {
    /// Waits until the caller may read, or write, the elements. Fails if the array is poisoned.
    pub fn wait(&self, access: Access, deadline: Option<Instant>) -> Result<bool> {
        Ok(engine::wait(&[self.used_for(access)], deadline)?
            && (self.storage().region().is_none() || self.storage().wait_for_gpu_interruptibly(access, deadline)?))
    }
}

impl NDArray {
    pub fn wait(&self, access: Access, deadline: Option<Instant>) -> Result<bool> {
        let mut done = true;
        if let Some(array) = self.get() {
            array.try_for_each_part(|part| part.wait(access, deadline).map(|in_time| done &= in_time))?;
        }
        Ok(done)
    }
}

/// Waits for all work pushed so far, and then calls the producers' deleters that were deferred.
pub fn wait_all(deadline: Option<Instant>) -> Result<bool> {
    let outcome = engine::wait_all(deadline);
    if matches!(outcome, Ok(false)) || engine::is_engine_thread() {
        return outcome;
    }
    let on_gpus = storage::wait_for_gpus(deadline);
    release::flush();
    outcome.and(on_gpus)
}

/// Finishes all work and ends the library's threads. Arrays and exports stay valid.
pub fn shut_down() -> Result<()> {
    let outcome = wait_all(None).map(drop);
    // After an interrupt, a worker may be stuck in a callback task, so joining the threads could hang.
    if !engine::is_engine_thread() && !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
        engine::stop_workers();
        parallel::stop();
        observe::stop_threads();
        release::stop();
        release::flush();
    }
    outcome
}
