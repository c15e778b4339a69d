//! Blocks a thread until a condition holds. Meanwhile the thread runs ready tasks and checks for interrupts.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::super::graph::RequestId;
use super::super::requests::{WaitOutcome, WaitTarget};
use super::super::sync::{spin_until, with_thread};
use super::{Locked, Scheduler, State, current_task};
use crate::error::Result;
use crate::observe::profiler::Span;
use crate::observe::waits::WaitId;
use crate::observe::{Category, Name};
use crate::{interrupt, nesting, platform};

/// A waiter spins for this long before it sleeps, which is about what sleeping and waking would cost.
const WAITER_SPIN: Duration = Duration::from_micros(20);

/// Which ready tasks a blocked thread may run itself, instead of sleeping.
#[derive(Clone, Copy)]
pub enum MayRun {
    Nothing,
    /// The tasks that block this request.
    Dependencies(RequestId),
    /// The built-in tasks that block this request. A callback could delay the next interrupt check indefinitely.
    BuiltInDependencies(RequestId),
    AnyBuiltIn,
}

/// A wait in progress, with its thread's number and nesting depth.
pub struct Wait {
    id: WaitId,
    thread: usize,
    depth: usize,
    target: WaitTarget,
    /// Whether the wait counts in the search for a deadlock. One with a deadline does not.
    may_deadlock: bool,
}

/// A wait that is in [`State::waits`], and its span in a trace.
pub struct Listed(WaitId, #[expect(dead_code, reason = "it ends when it is dropped")] Option<Span>);

impl State {
    pub(super) fn list_wait(&mut self, target: WaitTarget, may_deadlock: bool) -> Listed {
        let (id, thread, depth) = (WaitId::begin(), platform::thread_number(), nesting::depth());
        self.waits.push(Wait { id, thread, depth, target, may_deadlock });
        Listed(id, Span::begin(Category::Wait, || Name::Static("wait")))
    }

    pub(super) fn end_wait(&mut self, listed: Listed) {
        self.waits.retain(|wait| wait.id != listed.0);
    }
}

impl Scheduler {
    pub fn is_waiting_for_this_task(&self, thread: usize, depth: usize) -> bool {
        let Some(task) = current_task() else { return false };
        let state = self.lock();
        let mut waits =
            state.waits.iter().filter(|wait| wait.may_deadlock && wait.thread == thread && wait.depth >= depth);
        waits.any(|wait| state.requests.depends_on(wait.target, task))
    }

    /// The waits that are wanted, each with the operation that holds it up.
    pub fn waits(&self, is_wanted: &dyn Fn(WaitId) -> bool) -> Vec<(WaitId, String)> {
        let state = self.lock();
        let describe = |wait: &Wait| {
            let (label, stage) = state.requests.holding_up(wait.target)?;
            Some((wait.id, format!("the operation {:?}, which {stage}", label.name.text())))
        };
        state.waits.iter().filter(|wait| is_wanted(wait.id)).filter_map(describe).collect()
    }

    /// As [`Self::block_interruptibly`], and lists the wait for observers and [`Self::is_waiting_for_this_task`].
    pub(super) fn wait_for_target(
        &'static self,
        mut state: Locked<'static>,
        target: WaitTarget,
        may_run: MayRun,
        deadline: Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'static>, Result<WaitOutcome>) {
        let listed = (!done(&state)).then(|| state.list_wait(target, deadline.is_none()));
        let id = if let WaitTarget::Grant(id) = target { Some(id) } else { None };
        let (mut state, woken) = self.block_interruptibly(state, id, may_run, deadline, done);
        listed.into_iter().for_each(|listed| state.end_wait(listed));
        (state, woken)
    }

    /// As [`Self::block`], with an interrupt check in each period. The request `id` is suspended during each check.
    pub(super) fn block_interruptibly(
        &'static self,
        mut state: Locked<'static>,
        id: Option<RequestId>,
        may_run: MayRun,
        deadline: Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'static>, Result<WaitOutcome>) {
        loop {
            let next_check = interrupt::is_possible().then(|| Instant::now() + interrupt::PERIOD);
            let until = [deadline, next_check].into_iter().flatten().min();
            let (blocked, has_ended) = self.block(state, may_run, until, &done);
            state = blocked;
            if has_ended || until == deadline {
                return (state, Ok(if has_ended { WaitOutcome::Done } else { WaitOutcome::TimedOut }));
            }
            // The request is ready, so only a pause is delaying it, and a pause is short.
            if id.is_some_and(|id| state.requests.graph.is_ready(id)) {
                continue;
            }
            id.into_iter().for_each(|id| state.requests.suspend(id));
            self.notify(&mut state);
            drop(state);
            let outcome = interrupt::check();
            state = self.lock();
            let forfeited = id.and_then(|id| state.requests.resume(id));
            if let Some(outcome) = outcome.map(|()| forfeited).transpose() {
                return (state, outcome);
            }
        }
    }

    /// Blocks until `done` holds and returns `true`, or returns `false` at the deadline.
    ///
    /// Meanwhile the thread runs the tasks that `may_run` allows, or any ready task if no worker is available.
    pub(super) fn block(
        &'static self,
        mut state: Locked<'static>,
        may_run: MayRun,
        deadline: Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'static>, bool) {
        let (is_worker, mut has_spun) = (with_thread(|thread| thread.is_worker.get()), false);
        while !done(&state) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let task = match may_run {
                _ if state.pauses > 0 || left == Some(Duration::ZERO) => None,
                MayRun::Nothing => None,
                MayRun::Dependencies(id) => state.requests.take_ready_for_waiter(Some(id), true),
                MayRun::BuiltInDependencies(id) => state.requests.take_ready_for_waiter(Some(id), false),
                MayRun::AnyBuiltIn => state.requests.take_ready_for_waiter(None, false),
            };
            if let Some(task) = task {
                state = self.run(state, task);
                continue;
            }
            // A blocked worker does not count against the limit, or the task that it waits for might never run.
            state.workers.busy -= usize::from(is_worker);
            self.notify(&mut state);
            let stranded =
                if state.pauses == 0 && state.workers.are_unavailable() { state.requests.take_ready() } else { None };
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
        let seen = self.wakeup_count.load(Relaxed);
        drop(state);
        spin_until(WAITER_SPIN, Duration::ZERO, || self.wakeup_count.load(Relaxed) != seen);
        self.lock()
    }

    pub(super) fn sleep<'a>(&self, mut state: Locked<'a>, limit: Option<Duration>) -> Locked<'a> {
        state.sleepers += 1;
        state = match limit {
            Some(limit) => self.waiter_wakeup.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0,
            None => self.waiter_wakeup.wait(state).unwrap_or_else(PoisonError::into_inner),
        };
        state.sleepers -= 1;
        state
    }
}
