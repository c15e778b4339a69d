//! The pool of worker threads. A worker is started only when a task is ready and no other worker is free.

use std::cell::Cell;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::super::sync::{spin_until, thread, with_thread};
use super::{Locked, Scheduler, State};
use crate::platform::sanitizers::Hidden;

/// An idle worker spins for this long before it sleeps, which saves a busy pusher the system call that wakes it.
const SPIN: Duration = Duration::from_micros(100);
/// A spinning worker polls only this often, so that tasks pile up and the lock changes cores once per batch.
const SPIN_INTERVAL: Duration = Duration::from_micros(3);
/// A worker's stack is as large as a main thread's, because callbacks are written for that.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Workers {
    /// The most workers that may be busy at once.
    pub limit: usize,
    /// Whether a thread that pushes a task then runs all ready tasks, as under `NaiveEngine`.
    pub pushers_run_tasks: bool,
    /// The number of workers that are running a task and are not blocked in a wait.
    pub busy: usize,
    /// The number of workers that will look for a task without being woken.
    searching: usize,
    asleep: usize,
    /// Wake-ups that were sent and not yet received. Each already counts in `searching`.
    pending_wakeups: usize,
    /// A worker of an earlier generation exits once its task ends.
    generation: u64,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Workers {
    /// With a `count` of 0, pushers run the tasks, and one worker starts only if they leave tasks queued.
    pub fn new(count: usize) -> Self {
        Self { limit: count.max(1), pushers_run_tasks: count == 0, ..Self::default() }
    }

    /// Whether a ready task would find no worker to run it.
    pub fn are_unavailable(&self) -> bool {
        self.limit == 0 || self.busy + self.searching == 0
    }

    /// In a forked child, forgets the parent's threads.
    pub fn abandon(&mut self, forked_by_worker: bool) {
        std::mem::forget(std::mem::take(&mut self.threads));
        (self.busy, self.searching, self.asleep, self.pending_wakeups) = (forked_by_worker.into(), 0, 0, 0);
        self.generation += 1;
    }
}

impl Scheduler {
    /// Makes sure that some worker will look at the ready tasks. That worker wakes another if more tasks remain.
    pub(super) fn find_worker(&'static self, state: &mut State) {
        let workers = &mut state.workers;
        if workers.searching > 0 || workers.busy >= workers.limit {
            return;
        }
        if workers.asleep > 0 {
            workers.asleep -= 1;
            workers.pending_wakeups += 1;
            self.worker_wakeup.notify_one();
        } else {
            let (builder, generation) = (thread::Builder::new().name("mxbridge-worker".into()), workers.generation);
            // If no thread can be spawned, blocked callers run the tasks.
            let Ok(thread) = builder.stack_size(STACK_BYTES).spawn(move || self.work(generation)) else { return };
            workers.threads.push(thread);
        }
        workers.searching += 1;
    }

    /// A worker does not count against the limit during `wait`, whose end may depend on a queued task.
    pub fn block_in_place<R>(&'static self, wait: impl FnOnce() -> R) -> R {
        if !with_thread(|thread| thread.is_worker.get()) {
            return wait();
        }
        let mut state = self.lock();
        state.workers.busy -= 1;
        self.notify(&mut state);
        drop(state);
        let result = wait();
        self.lock().workers.busy += 1;
        result
    }

    pub fn stop_workers(&'static self) {
        let mut state = self.lock();
        let workers = &mut state.workers;
        workers.searching -= std::mem::take(&mut workers.pending_wakeups);
        workers.asleep = 0;
        workers.generation += 1;
        let threads = std::mem::take(&mut workers.threads);
        self.worker_wakeup.notify_all();
        self.notify(&mut state);
        drop(state);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    /// Runs all ready tasks on a pusher's thread, which counts as a worker meanwhile. Real workers could have followed
    /// the same schedule, so the results are the same.
    pub(super) fn work_as_pusher(&'static self, mut state: Locked<'static>) -> Locked<'static> {
        let was_worker = with_thread(|thread| thread.is_worker.replace(true));
        state.workers.busy += 1;
        while state.pauses == 0
            && let Some(task) = state.requests.take_ready()
        {
            state = self.run(state, task);
        }
        state.workers.busy -= 1;
        with_thread(|thread| thread.is_worker.set(was_worker));
        state
    }

    fn work(&'static self, generation: u64) {
        let _hidden = Hidden::begin();
        with_thread(|thread| {
            thread.is_worker.set(true);
            thread.is_engine_thread.set(true);
        });
        let (mut state, mut has_spun) = (self.lock(), false);
        loop {
            state.workers.searching -= 1;
            while state.workers.generation == generation
                && state.pauses == 0
                && state.workers.busy < state.workers.limit
                && let Some(task) = state.requests.take_ready()
            {
                state.workers.busy += 1;
                state = self.run(state, task);
                state.workers.busy -= 1;
                has_spun = false;
            }
            if state.workers.generation != generation {
                return self.notify(&mut state);
            }
            if std::mem::replace(&mut has_spun, true) {
                let Some(woken) = self.sleep_until_woken(state, generation) else { return };
                (state, has_spun) = (woken, false);
            } else {
                state.workers.searching += 1;
                self.notify(&mut state);
                drop(state);
                // Even if waiters take all the ready tasks, more are likely to follow, so the worker spins again.
                has_spun = !self.spin_for_task();
                state = self.lock();
            }
        }
    }

    /// Spins until two polls in a row find the same task ready, and returns whether any poll found a task.
    ///
    /// A pusher that waits at once runs the task itself, in less time than it takes to hand it to another core.
    fn spin_for_task(&self) -> bool {
        let (last, has_seen_any) = (Cell::new(0), Cell::new(false));
        spin_until(SPIN, SPIN_INTERVAL, || {
            let next = self.next_ready.load(Relaxed);
            has_seen_any.set(has_seen_any.get() || next != 0);
            last.replace(next) == next && next != 0
        });
        has_seen_any.get()
    }

    /// Returns `None` if the worker is told to stop instead.
    fn sleep_until_woken<'a>(&self, mut state: Locked<'a>, generation: u64) -> Option<Locked<'a>> {
        state.workers.asleep += 1;
        while state.workers.generation == generation {
            if state.workers.pending_wakeups > 0 {
                state.workers.pending_wakeups -= 1;
                return Some(state);
            }
            state = self.worker_wakeup.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}
