//! Runs the ledger's ready tasks on threads, under one lock.

mod backpressure;
mod lifecycle;
mod outside;
mod waiting;
mod workers;

use std::cell::Cell;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::graph::JobId;
use super::ledger::{Ledger, Running, Start};
use super::sync::{Condvar, Mutex, MutexGuard, spin_until, with_thread};
use super::task::Task;
use super::variable::{Access, RecordKey, Use, Var};
use crate::error::{Result, catch_panic};

use backpressure::Limit;
pub use lifecycle::Paused;
use waiting::{Help, Wait, Woken};
use workers::Workers;

const BACK_OFF: Duration = Duration::from_micros(40);
/// Up to this many jobs, pushers go first: tasks that lie side by side cross between cores much faster than those that
/// trickle through reused memory.
const BACKLOG: usize = 1 << 16;

#[derive(PartialEq)]
enum Side {
    Pusher,
    Runner,
}

/// What the engine knows of the calling thread.
pub struct Thread {
    running: Cell<Option<Running>>,
    is_worker: Cell<bool>,
    /// Whether it is doing the engine's work, as opposed to its own.
    pub is_lent: Cell<bool>,
}

impl Thread {
    pub const fn new() -> Self {
        Self { running: Cell::new(None), is_worker: Cell::new(false), is_lent: Cell::new(false) }
    }
}

fn running() -> Option<Running> {
    with_thread(|thread| thread.running.get())
}

/// Runs a task's code, with the thread marked as being in it.
fn lend(running: Option<Running>, work: impl FnOnce() -> Result<()>) -> Result<()> {
    with_thread(|thread| {
        let before = (thread.running.replace(running), thread.is_lent.replace(true));
        let outcome = catch_panic(work);
        thread.running.set(before.0);
        thread.is_lent.set(before.1);
        outcome
    })
}

struct State {
    ledger: Ledger,
    workers: Workers,
    limit: Limit,
    /// How many threads sleep on `news`.
    sleepers: usize,
    /// The waits in progress that have no deadline.
    waits: Vec<Wait>,
    /// While this is not 0, nothing starts.
    pauses: usize,
}

type Locked<'a> = MutexGuard<'a, State>;

pub struct Scheduler {
    state: Mutex<State>,
    /// Waiting callers sleep here.
    news: Condvar,
    /// Idle workers sleep here.
    call_to_work: Condvar,
    /// Copies of the state, for threads that spin without the lock.
    edition: AtomicU32,
    has_ready: AtomicBool,
    has_backlog: AtomicBool,
}

impl Scheduler {
    /// With no `workers`, pushers run the tasks. Queued work may hold `queue_bytes` of memory.
    pub fn new(workers: usize, queue_bytes: usize) -> Self {
        let (workers, limit) = (Workers::new(workers), Limit::new(queue_bytes));
        let state = State { ledger: Ledger::new(), workers, limit, sleepers: 0, waits: Vec::new(), pauses: 0 };
        Self {
            state: Mutex::new(state),
            news: Condvar::new(),
            call_to_work: Condvar::new(),
            edition: AtomicU32::new(0),
            has_ready: AtomicBool::new(false),
            has_backlog: AtomicBool::new(false),
        }
    }

    fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A pusher and a worker that took the lock in strict turns would move the ledger between their cores for every
    /// task. So when they meet, one stands back for a moment, and the other does a run of tasks with
    /// the ledger in its own cache. Past [`BACKLOG`] it is the pusher, which keeps the queue from growing.
    fn lock_as(&self, side: Side) -> Locked<'_> {
        self.state.try_lock().unwrap_or_else(|_| {
            if self.has_backlog.load(Relaxed) == (side == Side::Pusher) {
                spin_until(BACK_OFF, BACK_OFF, || false);
            }
            self.lock()
        })
    }

    /// Wakes whoever the latest changes concern. Every change is followed by this before the lock is let go.
    fn announce(&'static self, state: &mut State) {
        let has_ready = state.ledger.has_ready();
        for (copy, value) in [(&self.has_ready, has_ready), (&self.has_backlog, state.ledger.len() > BACKLOG)] {
            if copy.load(Relaxed) != value {
                copy.store(value, Relaxed);
            }
        }
        if has_ready && state.pauses == 0 {
            self.find_worker(state);
        }
        let needs_callers = has_ready && state.pauses == 0 && state.workers.are_absent();
        let has_paused = state.pauses > 0 && state.ledger.in_progress == 0;
        let has_room = state.limit.waiters > 0 && state.has_room();
        if std::mem::take(&mut state.ledger.news) || needs_callers || has_paused || has_room {
            self.edition.store(self.edition.load(Relaxed).wrapping_add(1), Relaxed);
            if state.sleepers > 0 {
                self.news.notify_all();
            }
        }
    }

    pub fn push(&'static self, uses: &[Use], task: Task) -> Result<()> {
        let mut state = self.make_room(self.lock_as(Side::Pusher))?;
        state.ledger.queue(uses, task, running());
        if state.workers.are_pushers && running().is_none() {
            state = self.work_as_pusher(state);
        }
        self.announce(&mut state);
        Ok(())
    }

    /// Runs the task on this thread when its turn comes, and returns its outcome.
    pub fn push_and_wait(&'static self, uses: &[Use], task: Task) -> Result<()> {
        loop {
            let mut state = self.lock();
            let turn = state.ledger.line_up_for(&task, uses, running())?;
            if let (state, Woken::Done) = self.await_turn(state, turn, uses, None)? {
                return self.run_watched(state, turn, uses, task);
            }
        }
    }

    /// As [`Self::push_and_wait`], but the task is queued if a caller's function is in the way.
    pub fn push_and_finish(&'static self, uses: &[Use], mut task: Task) -> Result<()> {
        loop {
            let mut state = self.lock();
            if state.ledger.has_callers_functions() {
                state = self.make_room(state)?;
            }
            let Some((turn, unqueued)) = state.ledger.line_up_or_queue(uses, task, running()) else {
                self.announce(&mut state);
                return Ok(());
            };
            task = unqueued;
            if let (state, Woken::Done) = self.await_turn(state, turn, uses, None)? {
                return self.run_watched(state, turn, uses, task);
            }
        }
    }

    /// Runs a task in a turn that has come. No interrupt ends this, since the task may use the pusher's stack.
    fn run_watched(&'static self, mut state: Locked<'static>, turn: JobId, uses: &[Use], task: Task) -> Result<()> {
        state.ledger.watch(turn, task, running());
        let state = self.run(state, turn);
        let (mut state, _) = self.block(state, Help::Nothing, None, |state| state.ledger.is_over(turn));
        let outcome = state.ledger.collect(turn);
        self.end_turn_locked(&mut state, turn, uses);
        outcome
    }

    pub fn complete(&'static self, id: JobId, outcome: Result<()>) -> Result<()> {
        let (finish, task) = self.lock().ledger.land(id, running())?;
        // The task still has its variables, so a destructor that waited for one would wait for itself.
        let outcome = lend(Some(task), || finish(outcome));
        let mut state = self.lock();
        state.ledger.finish(id, outcome);
        self.announce(&mut state);
        Ok(())
    }

    pub fn holds(&self, var: &Var) -> bool {
        running().is_some_and(|task| self.lock().ledger.touches(task, &[Use::new(var, Access::Read)]))
    }

    /// An engine function that was told not to be skipped gets the zeros that stand in an unwritten variable.
    pub fn check_written(&self, var: &Var) -> Result<()> {
        if self.holds(var) {
            return Ok(());
        }
        let mut state = self.lock();
        state.ledger.refresh(&[Use::new(var, Access::Read)]);
        state.ledger.check_written(var)
    }

    pub fn has_callers_functions(&self) -> bool {
        self.lock().ledger.has_callers_functions()
    }

    pub fn forget(&self, key: RecordKey) {
        self.lock().ledger.forget(key);
    }

    /// Runs a ready task on this thread. The caller announces what that changed, once it has taken its next one.
    fn run(&'static self, mut state: Locked<'static>, id: JobId) -> Locked<'static> {
        let (start, task) = state.ledger.start(id, running());
        self.announce(&mut state);
        drop(state);
        let (ended, outcome) = match start {
            Start::Run(run, decision) => (id, lend(Some(task), || run(decision))),
            Start::Launch { start, call } => {
                let launch = || {
                    start(id);
                    Ok(())
                };
                // After a panic nobody else would complete it.
                (call, lend(Some(task), launch).or_else(|panic| self.complete(id, Err(panic))))
            }
        };
        let mut state = self.lock_as(Side::Runner);
        state.ledger.finish(ended, outcome);
        state
    }
}
