//! Orders work by the variables that it reads and writes.
//!
//! Work is either a task, which is queued and run by some thread, or a turn, which the calling thread takes for
//! itself. A task that fails leaves its error on the variables that it would have written. The next wait on each
//! reports it, and until some wait has, tasks that name them are skipped and fail alike.

mod cohorts;
mod failures;
mod graph;
mod ledger;
mod scheduler;
mod sync;
mod task;

#[cfg(test)]
mod model;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::time::Instant;

use once_cell::sync::Lazy;

use crate::error::Result;
use crate::platform;

pub use graph::{Access, JobId, Use, Var};
use scheduler::{Paused, Scheduler};
pub use task::{Task, Work};

static SCHEDULER: Lazy<Scheduler> = Lazy::new(|| {
    // With no destructor, this is still there when an exit handler forks.
    thread_local!(static FORKING: Cell<Option<ManuallyDrop<Paused>>> = const { Cell::new(None) });
    extern "C" fn before_fork() {
        FORKING.set(Some(ManuallyDrop::new(SCHEDULER.pause())));
    }
    extern "C" fn in_parent() {
        FORKING.take().into_iter().map(ManuallyDrop::into_inner).for_each(Paused::resume);
    }
    extern "C" fn in_child() {
        FORKING.take().into_iter().map(ManuallyDrop::into_inner).for_each(Paused::resume_in_child);
    }
    extern "C" fn at_exit() {
        SCHEDULER.pause().resume_without_workers();
    }
    platform::around_fork(before_fork, in_parent, in_child);
    platform::at_exit(at_exit);
    Scheduler::new(worker_limit())
});

fn worker_limit() -> usize {
    if std::env::var_os("MXNET_ENGINE_TYPE").is_some_and(|engine| engine == "NaiveEngine") {
        return 0;
    }
    // At least two, so that by default one function that blocks does not stop all others.
    platform::setting("MXNET_CPU_WORKER_NTHREADS").map_or_else(|| platform::cores().clamp(2, 8), |count| count.max(1))
}

/// Queues a task behind all earlier work that it conflicts with.
pub fn push(uses: &[Use], task: Task) {
    SCHEDULER.push(uses, task);
}

/// Runs a task on this thread when its turn comes, and returns its outcome.
pub fn push_and_wait(uses: &[Use], task: Task) -> Result<()> {
    SCHEDULER.push_and_wait(uses, task)
}

/// As [`push`], but the task is over on return, and its own failure is returned. If it has to wait for a caller's
/// function, however indirectly, it is queued after all.
pub fn push_and_finish(uses: &[Use], task: Task) -> Result<()> {
    SCHEDULER.push_and_finish(uses, task)
}

/// Ends an asynchronous task. It is an error to do so twice.
pub fn complete(id: JobId, outcome: Result<()>) -> Result<()> {
    SCHEDULER.complete(id, outcome)
}

/// The calling thread's turn on some variables. It must not wait for another, or call foreign code, meanwhile.
#[must_use]
pub struct Turn<'a> {
    id: JobId,
    uses: &'a [Use<'a>],
}

impl<'a> Turn<'a> {
    /// Waits for the turn. A failure that the variables carry is returned, and cleared.
    pub fn take(uses: &'a [Use<'a>]) -> Result<Self> {
        let id = SCHEDULER.take_turn(uses, None)?.expect("there is no deadline");
        Ok(Self { id, uses })
    }

    /// Takes the turn only if that needs no waiting and meets no failure.
    pub fn seize(uses: &'a [Use<'a>]) -> Option<Self> {
        SCHEDULER.seize_turn(uses).map(|id| Self { id, uses })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        SCHEDULER.end_turn(self.id, self.uses);
    }
}

/// Waits for the earlier work that these uses conflict with. Returns `false` if the deadline comes first.
#[inline]
pub fn wait(uses: &[Use], deadline: Option<Instant>) -> Result<bool> {
    if uses.iter().all(|(var, _)| var.is_known_idle()) {
        return Ok(true);
    }
    Ok(SCHEDULER.take_turn(uses, deadline)?.map(|id| Turn { id, uses }).is_some())
}

/// As [`wait`], but a failure that has been reported already is no error, if the variables still hold contents.
pub fn wait_past_reported(uses: &[Use]) -> Result<()> {
    wait(uses, None).map(drop)
}

/// Waits for all tasks so far, and reports a failure that no wait has. Returns `false` if the deadline comes first.
pub fn wait_all(deadline: Option<Instant>) -> Result<bool> {
    Lazy::get(&SCHEDULER).map_or(Ok(true), |scheduler| scheduler.wait_all(deadline))
}

/// Ends the worker threads. Later tasks start new ones.
pub fn dismiss_workers() {
    if let Some(scheduler) = Lazy::get(&SCHEDULER).filter(|_| !is_lent_thread()) {
        scheduler.dismiss_workers();
    }
}

/// Whether this thread is doing the engine's work, so that nothing which may block should be done on the side.
#[inline]
pub fn is_lent_thread() -> bool {
    sync::with_thread(|thread| thread.is_lent.get())
}

/// Whether this thread is in a task that names the variable.
pub fn holds(var: &Var) -> bool {
    Lazy::get(&SCHEDULER).is_some_and(|scheduler| scheduler.holds(var))
}

/// Owns a [`Var`], and tells the engine of its end, or a failure on it would be kept until the next wait for all.
#[derive(Default)]
pub struct OwnedVar(Var);

impl Deref for OwnedVar {
    type Target = Var;

    #[inline]
    fn deref(&self) -> &Var {
        &self.0
    }
}

impl Drop for OwnedVar {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn forget(var: Var) {
            SCHEDULER.forget(&var);
        }
        if let Some(var) = self.0.take_unless_idle() {
            forget(var);
        }
    }
}
