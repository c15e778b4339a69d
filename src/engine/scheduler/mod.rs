//! Puts one mutex around the request table, runs ready tasks, and wakes the threads that each change concerns.

mod backpressure;
mod blocking;
mod grants;
mod holds;
mod lifecycle;
mod workers;

use std::cell::Cell;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::graph::RequestId;
use super::requests::{CurrentTask, Operation, RequestTable, Start, WaitOutcome, WaitTarget};
use super::sync::{Condvar, Mutex, MutexGuard, spin_until, with_thread};
use super::task::Task;
use super::variable::{Access, Use, Var, VarKey};
use crate::error::{Result, catch_panic};
use crate::observe::Label;

use backpressure::MemoryLimit;
use blocking::{MayRun, Wait};
use holds::Gate;
pub use holds::Hold;
pub use lifecycle::Paused;
use workers::Workers;

/// How long a thread that finds the lock contended stays away from it. See [`Scheduler::lock_as`].
const BACK_OFF: Duration = Duration::from_micros(40);
/// Up to this many requests, pushers get the lock before workers. Tasks that were queued in a batch are adjacent in
/// memory, and move between cores much faster than tasks that pass one at a time through the same node.
const BACKLOG: usize = 1 << 16;

#[derive(PartialEq)]
enum Side {
    Pusher,
    Runner,
}

/// The engine's thread-local state.
pub struct Thread {
    current_task: Cell<Option<CurrentTask>>,
    is_worker: Cell<bool>,
    /// Whether the thread is a worker or is running a task.
    pub is_engine_thread: Cell<bool>,
}

impl Thread {
    pub const fn new() -> Self {
        Self { current_task: Cell::new(None), is_worker: Cell::new(false), is_engine_thread: Cell::new(false) }
    }
}

fn current_task() -> Option<CurrentTask> {
    with_thread(|thread| thread.current_task.get())
}

/// Runs `work` with `task` as this thread's current task, and turns a panic into an error.
fn run_in_task(task: CurrentTask, work: impl FnOnce() -> Result<()>) -> Result<()> {
    with_thread(|thread| {
        let before = (thread.current_task.replace(Some(task)), thread.is_engine_thread.replace(true));
        let outcome = catch_panic(work);
        thread.current_task.set(before.0);
        thread.is_engine_thread.set(before.1);
        outcome
    })
}

#[derive(Default)]
struct State {
    requests: RequestTable,
    workers: Workers,
    memory_limit: MemoryLimit,
    /// The number of threads asleep on `waiter_wakeup`.
    sleepers: usize,
    /// The waits in progress, for deadlock detection and for observers.
    waits: Vec<Wait>,
    /// The number of pauses in force. While there are any, no task starts and nothing is granted to a thread.
    pauses: usize,
}

type Locked<'a> = MutexGuard<'a, State>;

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    /// Blocked callers sleep here.
    waiter_wakeup: Condvar,
    /// Idle workers sleep here.
    worker_wakeup: Condvar,
    /// Counts wake-ups of waiters. This and the next two fields are for threads that spin without the lock.
    wakeup_count: AtomicU32,
    /// The serial of the next ready task, or 0.
    next_ready: AtomicU64,
    has_backlog: AtomicBool,
    gate: Gate,
}

impl Scheduler {
    /// With 0 `workers`, pushers run the tasks. Queued tasks may hold `queue_bytes` of memory.
    pub fn new(workers: usize, queue_bytes: usize) -> Self {
        let (workers, memory_limit) = (Workers::new(workers), MemoryLimit::new(queue_bytes));
        Self { state: Mutex::new(State { workers, memory_limit, ..State::default() }), ..Self::default() }
    }

    fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks, with a back-off under contention. If a pusher and a worker alternated strictly, the request table would
    /// move between their caches for every task. So the worker backs off and lets the pusher queue a batch, until
    /// the queue passes [`BACKLOG`]. Then the pusher backs off, which stops the queue from growing.
    fn lock_as(&self, side: Side) -> Locked<'_> {
        self.state.try_lock().unwrap_or_else(|_| {
            if self.has_backlog.load(Relaxed) == (side == Side::Pusher) {
                spin_until(BACK_OFF, BACK_OFF, || false);
            }
            self.lock()
        })
    }

    /// Wakes the workers and waiters that recent changes concern. Call it after every change, before unlocking.
    fn notify(&'static self, state: &mut State) {
        let next_ready = state.requests.next_ready().map_or(0, |task| task.serial);
        let (has_ready, has_backlog) = (next_ready != 0, state.requests.graph.len() > BACKLOG);
        // A needless store would take the cache line from the threads that spin on it.
        if self.next_ready.load(Relaxed) != next_ready {
            self.next_ready.store(next_ready, Relaxed);
        }
        if self.has_backlog.load(Relaxed) != has_backlog {
            self.has_backlog.store(has_backlog, Relaxed);
        }
        if has_ready && state.pauses == 0 {
            self.find_worker(state);
        }
        let needs_callers = has_ready && state.pauses == 0 && state.workers.are_unavailable();
        let has_paused = state.pauses > 0 && state.requests.in_progress == 0;
        let has_room = state.memory_limit.waiters > 0 && state.has_room();
        if std::mem::take(&mut state.requests.should_wake_waiters) || needs_callers || has_paused || has_room {
            self.wakeup_count.store(self.wakeup_count.load(Relaxed).wrapping_add(1), Relaxed);
            if state.sleepers > 0 {
                self.waiter_wakeup.notify_all();
            }
        }
    }

    pub fn push(&'static self, uses: &[Use], label: Label, task: Task) -> Result<()> {
        let mut state = self.make_room(self.lock_as(Side::Pusher))?;
        state.requests.push(uses, label, task, current_task());
        if state.workers.pushers_run_tasks && current_task().is_none() {
            state = self.work_as_pusher(state);
        }
        self.notify(&mut state);
        Ok(())
    }

    pub fn push_and_wait(&'static self, uses: &[Use], label: Label, task: Task) -> Result<()> {
        loop {
            let mut state = self.lock();
            let id = state.requests.add_waiter(uses, Some(label.clone()), current_task())?;
            state.requests.set_callback(id, task.is_callback);
            if let (state, WaitOutcome::Done) = self.await_grant(state, id, uses, None)? {
                return self.run_inline(state, id, uses, task);
            }
        }
    }

    pub fn run_or_push(&'static self, uses: &[Use], label: Label, mut task: Task) -> Result<()> {
        loop {
            let mut state = self.lock();
            if state.requests.has_callbacks() {
                state = self.make_room(state)?;
            }
            let Some((id, unqueued)) = state.requests.add_waiter_or_push(uses, label.clone(), task, current_task())
            else {
                self.notify(&mut state);
                return Ok(());
            };
            task = unqueued;
            if let (state, WaitOutcome::Done) = self.await_grant(state, id, uses, None)? {
                return self.run_inline(state, id, uses, task);
            }
        }
    }

    /// Runs a task under a ready request, and waits for it to end. The wait ignores interrupts, because the task may
    /// use the pusher's stack.
    fn run_inline(&'static self, mut state: Locked<'static>, id: RequestId, uses: &[Use], task: Task) -> Result<()> {
        let listed = task.is_callback.then(|| state.list_wait(WaitTarget::Grant(id), false));
        state.requests.attach_inline(id, task, current_task());
        let state = self.run(state, id);
        let (mut state, _) = self.block(state, MayRun::Nothing, None, |state| state.requests.is_finished(id));
        listed.into_iter().for_each(|listed| state.end_wait(listed));
        let outcome = state.requests.take_outcome(id);
        self.release_locked(&mut state, id, uses);
        outcome
    }

    pub fn complete(&'static self, id: RequestId, outcome: Result<()>) -> Result<()> {
        let (finish, task) = self.lock().requests.begin_completion(id, current_task())?;
        // `finish` runs as part of the task, so that a deleter which waits for the task's variables gets an error.
        let outcome = run_in_task(task, || finish(outcome));
        let mut state = self.lock();
        state.requests.finish(id, outcome);
        self.notify(&mut state);
        Ok(())
    }

    pub fn current_task_uses(&self, var: &Var) -> bool {
        current_task().is_some_and(|task| self.lock().requests.graph.touches(task.id, &[Use::new(var, Access::Read)]))
    }

    /// A task's own variables always pass, so that a `never_skip` callback can read the zeros in an unwritten array.
    pub fn check_written(&self, var: &Var) -> Result<()> {
        if self.current_task_uses(var) {
            return Ok(());
        }
        let mut state = self.lock();
        state.requests.graph.refresh(var);
        state.requests.check_written(var)
    }

    pub fn has_callbacks(&self) -> bool {
        self.lock().requests.has_callbacks()
    }

    pub fn operations(&self) -> Vec<Operation> {
        self.lock().requests.operations()
    }

    pub fn forget(&self, key: VarKey) {
        self.lock().requests.graph.forget(key);
    }

    /// Runs a ready task on this thread, with the lock released. The caller must call [`Self::notify`] afterwards, and
    /// may first take its next task so that no other worker is woken for it.
    fn run(&'static self, mut state: Locked<'static>, id: RequestId) -> Locked<'static> {
        let (start, task) = state.requests.start(id, current_task());
        self.notify(&mut state);
        drop(state);
        let (ended, outcome) = match start {
            Start::Sync(run, decision) => (id, run_in_task(task, || run(decision))),
            Start::Async { start, call } => {
                let call_start = || {
                    start(id);
                    Ok(())
                };
                // A `start` that panics may never arrange for the task's completion.
                (call, run_in_task(task, call_start).or_else(|panic| self.complete(id, Err(panic))))
            }
        };
        let mut state = self.lock_as(Side::Runner);
        state.requests.finish(ended, outcome);
        state
    }
}
