//! The threads that run queued tasks. One starts only when a task is ready and no other is free.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::super::sync::{spin_until, thread, with_thread};
use super::{Locked, Scheduler, State};

/// A worker that runs dry looks for more for this long, which saves a busy pusher the system call that wakes it.
const SPIN: Duration = Duration::from_micros(100);
/// It looks only this often, so that tasks pile up and the lock's cache line does not change cores for each.
const SPIN_INTERVAL: Duration = Duration::from_micros(4);
/// As much as a main thread has, since callers' functions are written for that.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Workers {
    /// The most that run tasks at once.
    pub limit: usize,
    /// Whether a thread that pushes a task then runs all that are ready.
    pub are_pushers: bool,
    /// Those that are in a task and not blocked in a wait.
    pub busy: usize,
    /// Those that will look for a task without being woken.
    searching: usize,
    asleep: usize,
    /// Wake-ups that were sent and not yet taken. Each already counts as searching.
    calls: usize,
    /// Workers of earlier shifts end when their task does.
    shift: u64,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Workers {
    /// With a count of 0, pushers do the work. A thread starts only for tasks that they had to leave behind.
    pub fn new(count: usize) -> Self {
        Self { limit: count.max(1), are_pushers: count == 0, ..Self::default() }
    }

    /// Whether no worker will come for a ready task.
    pub fn are_absent(&self) -> bool {
        self.limit == 0 || self.busy + self.searching == 0
    }

    /// In a forked child, forgets the parent's threads.
    pub fn abandon(&mut self, forked_by_worker: bool) {
        std::mem::forget(std::mem::take(&mut self.threads));
        let Self { limit, are_pushers, shift, .. } = *self;
        *self = Self { limit, are_pushers, busy: forked_by_worker.into(), shift: shift + 1, ..Self::default() };
    }
}

impl Scheduler {
    /// Sees to it that a worker will look at the ready tasks. If it finds more than one, it calls the next.
    pub(super) fn find_worker(&'static self, state: &mut State) {
        let workers = &mut state.workers;
        if workers.searching > 0 || workers.busy >= workers.limit {
            return;
        }
        if workers.asleep > 0 {
            workers.asleep -= 1;
            workers.calls += 1;
            self.call_to_work.notify_one();
        } else {
            let (builder, shift) = (thread::Builder::new().name("mxbridge-worker".into()), workers.shift);
            // With no thread to be had, waiting callers run the tasks.
            let Ok(thread) = builder.stack_size(STACK_BYTES).spawn(move || self.work(shift)) else { return };
            workers.threads.push(thread);
        }
        workers.searching += 1;
    }

    /// Ends all workers and waits for them. Later tasks start new ones.
    pub fn dismiss_workers(&'static self) {
        let mut state = self.lock();
        let workers = &mut state.workers;
        workers.searching -= std::mem::take(&mut workers.calls);
        workers.asleep = 0;
        workers.shift += 1;
        let threads = std::mem::take(&mut workers.threads);
        self.call_to_work.notify_all();
        self.announce(&mut state);
        drop(state);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    /// Runs all ready tasks on a pusher's thread, which counts as a worker meanwhile. That is one of the schedules that
    /// workers could have followed, so it gives their results.
    pub(super) fn work_as_pusher(&'static self, mut state: Locked<'static>) -> Locked<'static> {
        let was_worker = with_thread(|thread| thread.is_worker.replace(true));
        state.workers.busy += 1;
        while state.pauses == 0
            && let Some(task) = state.ledger.take_ready()
        {
            state = self.run(state, task);
        }
        state.workers.busy -= 1;
        with_thread(|thread| thread.is_worker.set(was_worker));
        state
    }

    fn work(&'static self, shift: u64) {
        with_thread(|thread| {
            thread.is_worker.set(true);
            thread.is_lent.set(true);
        });
        let (mut state, mut has_spun) = (self.lock(), false);
        loop {
            state.workers.searching -= 1;
            while state.workers.shift == shift
                && state.pauses == 0
                && state.workers.busy < state.workers.limit
                && let Some(task) = state.ledger.take_ready()
            {
                state.workers.busy += 1;
                state = self.run(state, task);
                state.workers.busy -= 1;
                has_spun = false;
            }
            if state.workers.shift != shift {
                return self.announce(&mut state);
            }
            if std::mem::replace(&mut has_spun, true) {
                let Some(woken) = self.sleep_until_called(state, shift) else { return };
                (state, has_spun) = (woken, false);
            } else {
                state.workers.searching += 1;
                self.announce(&mut state);
                drop(state);
                // A task that a waiter took first is still a sign that more will come.
                has_spun = !spin_until(SPIN, SPIN_INTERVAL, || self.has_ready.load(Relaxed));
                state = self.lock();
            }
        }
    }

    /// Returns `None` if the worker is dismissed instead.
    fn sleep_until_called<'a>(&self, mut state: Locked<'a>, shift: u64) -> Option<Locked<'a>> {
        state.workers.asleep += 1;
        while state.workers.shift == shift {
            if state.workers.calls > 0 {
                state.workers.calls -= 1;
                return Some(state);
            }
            state = self.call_to_work.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}
