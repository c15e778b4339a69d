//! Puts threads to the ledger: the one lock, who runs a task, and who sleeps.

mod lifecycle;
mod workers;

use std::cell::Cell;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::graph::{Access, JobId, Use, Var};
use super::ledger::{Ledger, Running, Start};
use super::sync::{Condvar, Mutex, MutexGuard, spin_until, with_thread};
use super::task::Task;
use crate::error::{Result, catch_panic, ensure};

pub use lifecycle::Paused;
use workers::Workers;

/// A waiter looks for this long before it sleeps, which is about what sleeping and waking would cost.
const WAITER_SPIN: Duration = Duration::from_micros(20);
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
    /// How many threads sleep on `news`.
    sleepers: usize,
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
    /// With a limit of 0 workers, each pusher runs its own task.
    pub fn new(worker_limit: usize) -> Self {
        let state = State { ledger: Ledger::new(), workers: Workers::new(worker_limit), sleepers: 0, pauses: 0 };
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
        if std::mem::take(&mut state.ledger.news) || needs_callers || has_paused {
            self.edition.store(self.edition.load(Relaxed).wrapping_add(1), Relaxed);
            if state.sleepers > 0 {
                self.news.notify_all();
            }
        }
    }

    pub fn push(&'static self, uses: &[Use], task: Task) {
        let mut state = self.lock_as(Side::Pusher);
        if state.workers.limit == 0
            && let Ok(turn) = state.ledger.line_up_for(&task, uses, running())
        {
            state = self.run_watched(state, turn, task);
            state.ledger.retire(turn);
            // What the task pushed on its own variables had to wait until now.
            while let Some(next) = state.ledger.take_ready() {
                state = self.run(state, next);
            }
        } else {
            state.ledger.queue(uses, task, running());
        }
        self.announce(&mut state);
    }

    /// Runs the task on this thread when its turn comes, and returns its outcome.
    pub fn push_and_wait(&'static self, uses: &[Use], task: Task) -> Result<()> {
        let mut state = self.lock();
        let turn = state.ledger.line_up_for(&task, uses, running())?;
        state = self.run_watched(state, turn, task);
        let outcome = state.ledger.collect(turn);
        self.end_turn_locked(state, turn, uses);
        outcome
    }

    /// Runs the task on this thread when its turn comes, and returns its outcome. It is queued instead if a caller's
    /// function is in the way. If it is skipped, the earlier failure is left for a wait to report.
    pub fn push_and_finish(&'static self, uses: &[Use], task: Task) -> Result<()> {
        let mut state = self.lock();
        let Some((turn, task)) = state.ledger.line_up_or_queue(uses, task, running()) else {
            self.announce(&mut state);
            return Ok(());
        };
        state = self.run_watched(state, turn, task);
        let outcome = if state.ledger.was_skipped(turn) { Ok(()) } else { state.ledger.collect(turn) };
        self.end_turn_locked(state, turn, uses);
        outcome
    }

    fn run_watched(&'static self, state: Locked<'static>, turn: JobId, task: Task) -> Locked<'static> {
        let (mut state, _) = self.await_turn(state, turn, None);
        state.ledger.watch(turn, task, running());
        let state = self.run(state, turn);
        self.block(state, None, None, |state| state.ledger.is_over(turn)).0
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

    /// Takes a turn for this thread, if that needs no waiting and meets no failure.
    pub fn seize_turn(&'static self, uses: &[Use]) -> Option<JobId> {
        let mut state = self.lock();
        if state.pauses == 0 { state.ledger.seize(uses) } else { None }
    }

    /// Waits for a turn. Returns `None` at the deadline, and a failure that the variables carry as an error.
    pub fn take_turn(&'static self, uses: &[Use], deadline: Option<Instant>) -> Result<Option<JobId>> {
        let mut state = self.lock();
        let turn = state.ledger.line_up(uses, running())?;
        let (mut state, came) = self.await_turn(state, turn, deadline);
        let outcome = if came { state.ledger.begin_turn(turn).map(|()| Some(turn)) } else { Ok(None) };
        if matches!(outcome, Ok(Some(_))) {
            self.announce(&mut state);
        } else {
            self.end_turn_locked(state, turn, uses);
        }
        outcome
    }

    fn await_turn(
        &'static self,
        state: Locked<'static>,
        turn: JobId,
        deadline: Option<Instant>,
    ) -> (Locked<'static>, bool) {
        // A task could run past the deadline, so only a thread with none helps.
        let helps = deadline.is_none().then_some(turn);
        self.block(state, helps, deadline, |state| state.pauses == 0 && state.ledger.is_ready(turn))
    }

    pub fn end_turn(&'static self, turn: JobId, uses: &[Use]) {
        self.end_turn_locked(self.lock(), turn, uses);
    }

    fn end_turn_locked(&'static self, mut state: Locked, turn: JobId, uses: &[Use]) {
        state.ledger.retire(turn);
        state.ledger.refresh(uses);
        self.announce(&mut state);
    }

    /// Waits for every task pushed so far, and for those that they push. Returns `false` at the deadline.
    pub fn wait_all(&'static self, deadline: Option<Instant>) -> Result<bool> {
        ensure!(running().is_none(), Deadlock, "an engine function cannot wait for all work, which includes itself");
        let mut state = self.lock();
        let now = state.ledger.cohorts.close();
        let (mut state, done) =
            self.block(state, None, deadline, |state| state.ledger.cohorts.all_finished_before(now));
        self.announce(&mut state);
        if done { state.ledger.report_all().map(|()| true) } else { Ok(false) }
    }

    pub fn holds(&self, var: &Var) -> bool {
        running().is_some_and(|task| self.lock().ledger.touches(task, &[(var, Access::Read)]))
    }

    pub fn forget(&self, var: &Var) {
        self.lock().ledger.forget(var);
    }

    /// Returns when `done` holds, or with `false` at the deadline.
    ///
    /// Meanwhile the thread runs ready tasks that are in the way of `turn`, or any if there is no worker to do so.
    fn block(
        &'static self,
        mut state: Locked<'static>,
        turn: Option<JobId>,
        deadline: Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'static>, bool) {
        let (is_worker, mut has_spun) = (with_thread(|thread| thread.is_worker.get()), false);
        while !done(&state) {
            let ahead = turn.filter(|_| state.pauses == 0).and_then(|turn| state.ledger.take_ready_ahead_of(turn));
            if let Some(task) = ahead {
                state = self.run(state, task);
                continue;
            }
            // A blocked worker makes room for another, or the work that it waits for might never run.
            state.workers.busy -= usize::from(is_worker);
            self.announce(&mut state);
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let stranded =
                if state.pauses == 0 && state.workers.are_absent() { state.ledger.take_ready() } else { None };
            if stranded.is_none() && left != Some(Duration::ZERO) {
                state = if std::mem::replace(&mut has_spun, true) { self.sleep(state, left) } else { self.spin(state) };
            }
            state.workers.busy += usize::from(is_worker);
            match stranded {
                Some(task) => state = self.run(state, task),
                None if left == Some(Duration::ZERO) => return (state, false),
                None => {}
            }
        }
        (state, true)
    }

    fn spin(&self, state: Locked) -> Locked<'_> {
        let seen = self.edition.load(Relaxed);
        drop(state);
        spin_until(WAITER_SPIN, Duration::ZERO, || self.edition.load(Relaxed) != seen);
        self.lock()
    }

    fn sleep<'a>(&self, mut state: Locked<'a>, limit: Option<Duration>) -> Locked<'a> {
        state.sleepers += 1;
        state = match limit {
            Some(limit) => self.news.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0,
            None => self.news.wait(state).unwrap_or_else(PoisonError::into_inner),
        };
        state.sleepers -= 1;
        state
    }

    /// Runs a ready task on this thread. The caller announces what that changed, once it has taken its next one.
    fn run(&'static self, mut state: Locked<'static>, id: JobId) -> Locked<'static> {
        let (start, task) = state.ledger.start(id, running());
        self.announce(&mut state);
        drop(state);
        let (ended, outcome) = match start {
            Start::Run(run) => (id, lend(Some(task), run)),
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
