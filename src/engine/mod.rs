//! The dependency engine, which orders work by the variables that it reads and writes.
//!
//! Each storage has one [`Var`], which acts as a fair reader-writer lock. A *request* asks for several variables at
//! once, and is *ready* when it has been granted them all. There are two kinds:
//!
//! - A [`Task`] carries its work with it. [`push`] queues the task and returns, and a worker thread runs it later.
//!   A *callback* is a task whose function comes from a user of the C API. Unlike a built-in task, it may block for
//!   any time, even on the thread that pushed it.
//! - A [`Grant`] blocks the calling thread until its request is ready, and the thread then does the work itself.
//!   [`wait`] is a grant that is released at once.
//!
//! Brief work on idle variables needs no request. It runs under a [`Hold`], which is an atomic word in each variable.
//!
//! A failed task *poisons* the variables that it was to write. Tasks queued behind it are skipped and spread the
//! poison. A variable that has earlier contents reports the error once; one without fails until it is overwritten.
//!
//! There are three layers. [`graph`] keeps a queue per variable and says which requests are ready. [`requests`] adds
//! each request's status and the rules for poison. Neither has threads or locks: [`scheduler`] puts one mutex around
//! them, runs ready tasks on workers and blocks waiting threads. This file is the interface to the one scheduler of
//! the process, which [`global`] creates.

mod epochs;
mod failures;
mod global;
mod graph;
mod holders;
mod observed;
mod requests;
mod scheduler;
mod sync;
mod task;
mod variable;

#[cfg(test)]
mod model;
#[cfg(test)]
mod properties;

use std::ops::Deref;
use std::time::Instant;

use crate::error::Result;
use crate::interrupt;
use crate::observe::{self, Label};

use global::{SCHEDULER, scheduler};
pub use graph::RequestId;
use observed::ObservedTask;
use requests::Report;
pub use requests::{Operation, Stage};
use scheduler::Scheduler;
pub use task::{Decision, Task, Work};
pub use variable::{Access, Effect, Use, Var, VarKey};

/// Keeps a call that locks the scheduler out of the path for an idle variable. That saves a DLPack round trip 41 of
/// 557 instructions.
#[inline(never)]
fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

#[inline(always)]
fn observed(uses: &[Use], label: &Label, task: Task) -> Task {
    if observe::is_on() { ObservedTask::wrap(uses, &label.name, task).1 } else { task }
}

/// Queues a task behind all earlier requests that conflict with it. Blocks first if the queue holds too much memory.
pub fn push(uses: &[Use], label: Label, task: Task) -> Result<()> {
    let task = observed(uses, &label, task);
    scheduler().push(uses, label, task)
}

/// Waits for earlier conflicting requests, runs the task on this thread, and returns its outcome.
pub fn push_and_wait(uses: &[Use], label: Label, task: Task) -> Result<()> {
    if !observe::is_on() {
        return scheduler().push_and_wait(uses, label, task);
    }
    let (observed, task) = ObservedTask::wrap(uses, &label.name, task);
    let outcome = scheduler().push_and_wait(uses, label, task);
    observed.follow();
    outcome
}

/// As [`push_and_wait`], unless the task would have to wait for a callback, directly or not. The callback might be
/// waiting for this thread, so the task is then queued as by [`push`].
pub fn run_or_push(uses: &[Use], label: Label, task: Task) -> Result<()> {
    let task = observed(uses, &label, task);
    scheduler().run_or_push(uses, label, task)
}

/// Ends an asynchronous task. Completing a task twice is an error.
pub fn complete(id: RequestId, outcome: Result<()>) -> Result<()> {
    scheduler().complete(id, outcome)
}

/// The calling thread's permission to read and write some variables, until it is dropped. The holder must not wait for
/// another grant or call foreign code.
#[must_use]
pub struct Grant<'a> {
    id: RequestId,
    uses: &'a [Use<'a>],
    has_succeeded: bool,
}

impl<'a> Grant<'a> {
    /// Waits for earlier conflicting requests. If a variable is poisoned, returns its failure instead of a grant.
    pub fn acquire(uses: &'a [Use<'a>]) -> Result<Self> {
        let acquired = scheduler().acquire(uses);
        observed::follow(uses);
        acquired.map(|id| Self { id, uses, has_succeeded: false })
    }

    /// Returns `None` if acquiring would wait, or if a variable is poisoned.
    pub fn try_acquire(uses: &'a [Use<'a>]) -> Option<Self> {
        let id = scheduler().try_acquire(uses)?;
        observed::follow(uses);
        Some(Self { id, uses, has_succeeded: false })
    }

    /// Runs `work` with interrupts off, and releases the grant. Success clears the poison of overwritten variables.
    pub fn run<R>(mut self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        interrupt::suppressed(work).inspect(|_| self.has_succeeded = true)
    }
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        observed::precede(self.uses);
        scheduler().release(self.id, self.uses, self.has_succeeded);
    }
}

/// As a [`Grant`], but for idle variables only, and without the scheduler's lock. A `fork` waits for it with no time
/// limit, so the holder's work must be brief, and must not block.
#[must_use]
pub struct Hold<'a> {
    uses: &'a [Use<'a>],
    _hold: scheduler::Hold<'a>,
}

impl<'a> Hold<'a> {
    /// Returns `None` unless the variables are known to be idle, or have only readers that hold them likewise.
    #[inline(always)]
    pub fn try_acquire(uses: &'a [Use<'a>]) -> Option<Self> {
        let _hold = scheduler().try_hold(uses)?;
        observed::follow(uses);
        Some(Self { uses, _hold })
    }
}

impl Drop for Hold<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        observed::precede(self.uses);
    }
}

/// Waits for earlier requests that conflict with these uses. Returns `false` if the deadline comes first.
#[inline]
pub fn wait(uses: &[Use], deadline: Option<Instant>) -> Result<bool> {
    if uses.iter().all(|used| used.var.is_known_idle()) {
        observed::follow(uses);
        return Ok(true);
    }
    wait_in_queue(uses, deadline, Report::EachVariable)
}

#[inline(never)]
fn wait_in_queue(uses: &[Use], deadline: Option<Instant>, report: Report) -> Result<bool> {
    let outcome = scheduler().wait(uses, deadline, report);
    if !matches!(outcome, Ok(false)) {
        observed::follow(uses);
    }
    outcome
}

/// As [`wait`], but ignores a failure that was already reported, unless it left a variable unwritten.
pub fn wait_ignoring_reported(uses: &[Use]) -> Result<()> {
    wait_in_queue(uses, None, Report::OnlyNew).map(drop)
}

/// Fails if a built-in task was to produce the variable's contents, and failed or was skipped. Does not wait.
pub fn check_written(var: &Var) -> Result<()> {
    if var.holders.is_tracked() { out_of_line(|| scheduler().check_written(var)) } else { Ok(()) }
}

/// Waits for all tasks so far, and returns any unreported failure. Returns `false` if the deadline comes first.
pub fn wait_all(deadline: Option<Instant>) -> Result<bool> {
    let outcome = SCHEDULER.get().map_or(Ok(true), |scheduler| scheduler.wait_all(deadline));
    if !matches!(outcome, Ok(false)) {
        observed::follow_all_tasks();
    }
    outcome
}

/// The unfinished tasks, and the work that threads do or wait to do under a grant. It waits for none of them.
pub fn operations() -> Vec<Operation> {
    SCHEDULER.get().map_or_else(Vec::new, Scheduler::operations)
}

/// Runs `wait`, which blocks on something outside the engine and must not push or wait in it. If this thread is a
/// worker, another worker takes its place meanwhile.
pub fn block_in_place<R>(wait: impl FnOnce() -> R) -> R {
    scheduler().block_in_place(wait)
}

/// Stops and joins the worker threads. Later tasks start new workers.
pub fn stop_workers() {
    if let Some(scheduler) = SCHEDULER.get().filter(|_| !is_engine_thread()) {
        scheduler.stop_workers();
    }
}

/// Whether this thread is a worker or is running a task. Other work waits for such a thread, so it must not take on
/// anything else that may block, such as a producer's deleter.
pub fn is_engine_thread() -> bool {
    sync::with_thread(|thread| thread.is_engine_thread.get())
}

/// Whether this thread is running a task that names the variable.
pub fn current_task_uses(var: &Var) -> bool {
    SCHEDULER.get().is_some_and(|scheduler| scheduler.current_task_uses(var))
}

/// Whether the thread with this [number](crate::platform::thread_number) is in a wait that cannot end before the
/// calling thread's task does. Only waits at this [depth](crate::nesting::depth) or deeper count.
pub fn is_waiting_for_this_task(thread: usize, depth: usize) -> bool {
    SCHEDULER.get().is_some_and(|scheduler| scheduler.is_waiting_for_this_task(thread, depth))
}

/// Whether any callback is queued, running or waiting to be completed.
pub fn has_callbacks() -> bool {
    SCHEDULER.get().is_some_and(Scheduler::has_callbacks)
}

/// A [`Var`] that tells the engine when it is dropped. Otherwise its poison would be kept until the next [`wait_all`].
#[derive(Default)]
pub struct OwnedVar(Var);

impl Deref for OwnedVar {
    type Target = Var;

    fn deref(&self) -> &Var {
        &self.0
    }
}

impl Drop for OwnedVar {
    fn drop(&mut self) {
        if self.holders.is_tracked() {
            let key = self.key();
            out_of_line(move || scheduler().forget(key));
        }
    }
}
