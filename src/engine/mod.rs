//! Orders work by the variables that it reads and writes.
//!
//! Work is either a task, which is queued and run by some thread, or a turn, which the calling thread takes for
//! itself. A task that fails leaves its error on the variables that it would have written, and tasks that were pushed
//! behind it are skipped and fail alike. A variable that has earlier contents reports the error once. One that has none
//! keeps failing until it is overwritten.

mod cohorts;
mod failures;
mod graph;
mod ledger;
mod scheduler;
mod sync;
mod task;
mod variable;

#[cfg(test)]
mod model;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use once_cell::race::OnceBox;

use crate::error::Result;
use crate::{interrupt, platform};

pub use graph::JobId;
use ledger::Report;
use scheduler::{Paused, Scheduler};
pub use task::{Decision, Task, Work};
use variable::RecordKey;
pub use variable::{Access, Effect, Use, Var};

const DEFAULT_QUEUE_MIB: usize = 256;

/// Threads race to make it, and none waits for another: a forked child would wait for a thread that it does not have.
static SCHEDULER: OnceBox<Scheduler> = OnceBox::new();

#[inline]
fn scheduler() -> &'static Scheduler {
    SCHEDULER.get_or_init(new_scheduler)
}

/// Each racing thread registers the hooks before it can lock anything, so they must bear being called twice.
#[cold]
fn new_scheduler() -> Box<Scheduler> {
    // With no destructor, this is still there when an exit handler forks.
    thread_local!(static FORKING: Cell<Option<ManuallyDrop<Paused>>> = const { Cell::new(None) });
    extern "C" fn before_fork() {
        // Registering hooks from inside one could deadlock.
        let pause = || ManuallyDrop::new(SCHEDULER.get_or_init(configured_scheduler).pause());
        FORKING.set(Some(FORKING.take().unwrap_or_else(pause)));
    }
    extern "C" fn in_parent() {
        FORKING.take().into_iter().map(ManuallyDrop::into_inner).for_each(Paused::resume);
    }
    extern "C" fn in_child() {
        FORKING.take().into_iter().map(ManuallyDrop::into_inner).for_each(Paused::resume_in_child);
    }
    extern "C" fn at_exit() {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let Some(scheduler) = SCHEDULER.get().filter(|_| !HAS_RUN.swap(true, Relaxed)) else { return };
        if let Err(error) = scheduler.pause().resume_without_workers() {
            platform::warn(format_args!("queued work failed, and nothing waited for it: {error}"));
        }
    }
    platform::around_fork(before_fork, in_parent, in_child);
    platform::at_exit(at_exit);
    configured_scheduler()
}

fn configured_scheduler() -> Box<Scheduler> {
    let queue_mib = platform::setting("MXBRIDGE_QUEUE_MIB").unwrap_or(DEFAULT_QUEUE_MIB);
    Box::new(Scheduler::new(worker_limit(), queue_mib.max(1).saturating_mul(1 << 20)))
}

fn worker_limit() -> usize {
    if std::env::var_os("MXNET_ENGINE_TYPE").is_some_and(|engine| engine == "NaiveEngine") {
        return 0;
    }
    // At least two, so that by default one function that blocks does not stop all others.
    platform::setting("MXNET_CPU_WORKER_NTHREADS").map_or_else(|| platform::cores().clamp(2, 8), |count| count.max(1))
}

/// Queues a task behind all earlier work that it conflicts with. It first waits if queued work holds too much memory.
pub fn push(uses: &[Use], task: Task) -> Result<()> {
    scheduler().push(uses, task)
}

/// Runs a task on this thread when its turn comes, and returns its outcome.
pub fn push_and_wait(uses: &[Use], task: Task) -> Result<()> {
    scheduler().push_and_wait(uses, task)
}

/// As [`push`], but the task is over on return, and its failure is returned. If it has to wait for a caller's
/// function, however indirectly, it is queued after all.
pub fn push_and_finish(uses: &[Use], task: Task) -> Result<()> {
    scheduler().push_and_finish(uses, task)
}

/// Ends an asynchronous task. It is an error to do so twice.
pub fn complete(id: JobId, outcome: Result<()>) -> Result<()> {
    scheduler().complete(id, outcome)
}

/// The calling thread's turn on some variables. It must not wait for another, or call foreign code, meanwhile.
#[must_use]
pub struct Turn<'a> {
    id: JobId,
    uses: &'a [Use<'a>],
    has_succeeded: bool,
}

impl<'a> Turn<'a> {
    /// Waits for the turn. A failure that the variables carry is reported instead.
    pub fn take(uses: &'a [Use<'a>]) -> Result<Self> {
        scheduler().take_turn(uses).map(|id| Self { id, uses, has_succeeded: false })
    }

    /// Takes the turn only if that needs no waiting and meets no failure.
    pub fn seize(uses: &'a [Use<'a>]) -> Option<Self> {
        scheduler().seize_turn(uses).map(|id| Self { id, uses, has_succeeded: false })
    }

    /// Spends the turn on `work`. If that succeeds, the variables that it overwrites have contents again.
    pub fn spend<R>(mut self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        interrupt::suppressed(work).inspect(|_| self.has_succeeded = true)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        scheduler().end_turn(self.id, self.uses, self.has_succeeded);
    }
}

/// Waits for the earlier work that these uses conflict with. Returns `false` if the deadline comes first.
#[inline]
pub fn wait(uses: &[Use], deadline: Option<Instant>) -> Result<bool> {
    if uses.iter().all(|used| used.var.is_known_idle()) {
        return Ok(true);
    }
    scheduler().wait(uses, deadline, Report::EachVariable)
}

/// As [`wait`], but a failure that has been reported already is no error, if the variables still hold contents.
pub fn wait_past_reported(uses: &[Use]) -> Result<()> {
    scheduler().wait(uses, None, Report::OnlyNew).map(drop)
}

/// Fails if the variable is the result of built-in work that has failed or was skipped. It does not wait.
#[inline]
pub fn check_written(var: &Var) -> Result<()> {
    #[inline(never)]
    fn ask(var: &Var) -> Result<()> {
        scheduler().check_written(var)
    }
    if var.is_known_idle() { Ok(()) } else { ask(var) }
}

/// Waits for all tasks so far, and reports a failure that no wait has. Returns `false` if the deadline comes first.
pub fn wait_all(deadline: Option<Instant>) -> Result<bool> {
    SCHEDULER.get().map_or(Ok(true), |scheduler| scheduler.wait_all(deadline))
}

/// Runs a wait for something other than the engine, which must not call the engine. A worker makes room for another.
pub fn wait_outside<R>(wait: impl FnOnce() -> R) -> R {
    scheduler().wait_outside(wait)
}

/// Ends the worker threads. Later tasks start new ones.
pub fn dismiss_workers() {
    if let Some(scheduler) = SCHEDULER.get().filter(|_| !is_lent_thread()) {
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
    SCHEDULER.get().is_some_and(|scheduler| scheduler.holds(var))
}

/// Whether the thread with this [number](platform::thread_number) is in a wait that cannot end before the task that the
/// calling thread is in. Only waits from this [depth](crate::nesting::depth) on count.
pub fn is_waiting_for_this_task(thread: usize, depth: usize) -> bool {
    SCHEDULER.get().is_some_and(|scheduler| scheduler.is_waiting_for_this_task(thread, depth))
}

/// Whether any function that a caller pushed has yet to end.
pub fn has_callers_functions() -> bool {
    SCHEDULER.get().is_some_and(Scheduler::has_callers_functions)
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
        fn forget(key: RecordKey) {
            scheduler().forget(key);
        }
        if let Some(key) = self.0.key_unless_idle() {
            forget(key);
        }
    }
}
