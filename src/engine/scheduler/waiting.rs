//! Blocks a thread until its turn comes or its work is over, and lets a binding interrupt that.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::super::graph::JobId;
use super::super::ledger::{Goal, Report, Resumed};
use super::super::sync::{spin_until, with_thread};
use super::super::variable::Use;
use super::{Locked, Scheduler, State, running};
use crate::error::{Result, ensure};
use crate::{interrupt, nesting, platform};

/// A waiter looks for this long before it sleeps, which is about what sleeping and waking would cost.
const WAITER_SPIN: Duration = Duration::from_micros(20);

/// The ready tasks that a blocked thread runs itself, instead of sleeping.
#[derive(Clone, Copy)]
pub enum Help {
    Nothing,
    /// Those that this turn waits for.
    Ahead(JobId),
    /// The built-in ones among those. A caller's function could keep the thread from an interrupt for any time.
    BuiltInAhead(JobId),
    AnyBuiltIn,
}

/// A thread's number and depth of nesting, and what it waits for there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wait {
    pub thread: usize,
    pub depth: usize,
    pub goal: Goal,
}

/// How a blocked thread came to go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Woken {
    Done,
    AtDeadline,
    /// Its turn came and went while the thread was checking for an interrupt.
    Passed {
        was_clean: bool,
    },
}

impl Scheduler {
    /// Takes a turn for this thread, if that needs no waiting and meets no failure.
    pub fn seize_turn(&'static self, uses: &[Use]) -> Option<JobId> {
        let mut state = self.lock();
        if state.pauses == 0 { state.ledger.seize(uses) } else { None }
    }

    /// Waits for a turn. A failure that the variables carry is an error, and ends the turn.
    pub fn take_turn(&'static self, uses: &[Use]) -> Result<JobId> {
        loop {
            let mut state = self.lock();
            let turn = state.ledger.line_up(uses, running())?;
            let (mut state, woken) = self.await_turn(state, turn, uses, None)?;
            if woken == Woken::Done {
                let outcome = state.ledger.begin_turn(turn, Report::EachVariable);
                match outcome {
                    Ok(()) => self.announce(&mut state),
                    Err(_) => self.end_turn_locked(&mut state, turn, uses),
                }
                return outcome.map(|()| turn);
            }
        }
    }

    /// Waits for a turn, and ends it at once. Returns `false` at the deadline.
    pub fn wait(&'static self, uses: &[Use], deadline: Option<Instant>, report: Report) -> Result<bool> {
        loop {
            let mut state = self.lock();
            let turn = state.ledger.line_up(uses, running())?;
            let (mut state, woken) = self.await_turn(state, turn, uses, deadline)?;
            let outcome = match woken {
                Woken::Done => state.ledger.begin_turn(turn, report).map(|()| true),
                Woken::AtDeadline => Ok(false),
                Woken::Passed { was_clean: true } => Ok(true),
                Woken::Passed { was_clean: false } => continue,
            };
            self.end_turn_locked(&mut state, turn, uses);
            return outcome;
        }
    }

    /// Waits for a turn that is in line. An interrupt takes it out.
    pub(super) fn await_turn(
        &'static self,
        state: Locked<'static>,
        turn: JobId,
        uses: &[Use],
        deadline: Option<Instant>,
    ) -> Result<(Locked<'static>, Woken)> {
        let has_come = |state: &State| state.pauses == 0 && state.ledger.is_ready(turn);
        if has_come(&state) {
            return Ok((state, Woken::Done));
        }
        let help = match deadline {
            // A task could run past the deadline.
            Some(_) => Help::Nothing,
            None if interrupt::is_possible() => Help::BuiltInAhead(turn),
            None => Help::Ahead(turn),
        };
        let (mut state, woken) = self.wait_for_goal(state, Goal::Turn(turn), help, deadline, has_come);
        match woken {
            Ok(woken) => Ok((state, woken)),
            Err(interrupted) => {
                self.end_turn_locked(&mut state, turn, uses);
                Err(interrupted)
            }
        }
    }

    pub fn end_turn(&'static self, turn: JobId, uses: &[Use], has_succeeded: bool) {
        let mut state = self.lock();
        if has_succeeded {
            state.ledger.succeed(turn);
        }
        self.end_turn_locked(&mut state, turn, uses);
    }

    pub(super) fn end_turn_locked(&'static self, state: &mut State, turn: JobId, uses: &[Use]) {
        state.ledger.retire(turn);
        state.ledger.refresh(uses);
        self.announce(state);
    }

    /// Waits for every task pushed so far, and for those that they push. Returns `false` at the deadline.
    pub fn wait_all(&'static self, deadline: Option<Instant>) -> Result<bool> {
        ensure!(running().is_none(), Deadlock, "an engine function cannot wait for all work, which includes itself");
        let mut state = self.lock();
        let now = state.ledger.cohorts.close();
        let is_over = |state: &State| state.ledger.cohorts.all_finished_before(now);
        let (mut state, woken) = self.wait_for_goal(state, Goal::AllBefore(now), Help::Nothing, deadline, is_over);
        self.announce(&mut state);
        if woken? == Woken::Done { state.ledger.report_all().map(|()| true) } else { Ok(false) }
    }

    /// As [`Self::block_interruptibly`], and lets other threads see what this one waits for.
    fn wait_for_goal(
        &'static self,
        mut state: Locked<'static>,
        goal: Goal,
        help: Help,
        deadline: Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'static>, Result<Woken>) {
        let entry = Wait { thread: platform::thread_number(), depth: nesting::depth(), goal };
        // A wait with a deadline ends by itself.
        state.waits.extend(deadline.is_none().then_some(entry));
        let turn = if let Goal::Turn(turn) = goal { Some(turn) } else { None };
        let (mut state, woken) = self.block_interruptibly(state, turn, help, deadline, done);
        state.waits.retain(|other| *other != entry);
        (state, woken)
    }

    /// As [`Self::block`], with a check for interrupts in each period. The thread's `turn` keeps its place meanwhile.
    pub(super) fn block_interruptibly(
        &'static self,
        mut state: Locked<'static>,
        turn: Option<JobId>,
        help: Help,
        deadline: Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'static>, Result<Woken>) {
        loop {
            let next_check = interrupt::is_possible().then(|| Instant::now() + interrupt::PERIOD);
            let (until, is_done) = ([deadline, next_check].into_iter().flatten().min(), &done);
            let (blocked, has_ended) = self.block(state, help, until, is_done);
            state = blocked;
            if has_ended || until == deadline {
                return (state, Ok(if has_ended { Woken::Done } else { Woken::AtDeadline }));
            }
            // Only a pause is in the way of a turn that is ready, and a pause is short.
            if turn.is_some_and(|turn| state.ledger.is_ready(turn)) {
                continue;
            }
            turn.into_iter().for_each(|turn| state.ledger.suspend(turn));
            self.announce(&mut state);
            drop(state);
            let outcome = interrupt::check();
            state = self.lock();
            match (outcome, turn.map(|turn| state.ledger.resume(turn))) {
                (Err(interrupted), _) => return (state, Err(interrupted)),
                (_, Some(Resumed::Passed { was_clean })) => return (state, Ok(Woken::Passed { was_clean })),
                _ => {}
            }
        }
    }

    /// Returns when `done` holds, or with `false` at the deadline.
    ///
    /// Meanwhile the thread runs the tasks that `help` names, or any if there is no worker to do so.
    pub(super) fn block(
        &'static self,
        mut state: Locked<'static>,
        help: Help,
        deadline: Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'static>, bool) {
        let (is_worker, mut has_spun) = (with_thread(|thread| thread.is_worker.get()), false);
        while !done(&state) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let task = match help {
                _ if state.pauses > 0 || left == Some(Duration::ZERO) => None,
                Help::Nothing => None,
                Help::Ahead(turn) => state.ledger.take_ready_for_waiter(Some(turn), true),
                Help::BuiltInAhead(turn) => state.ledger.take_ready_for_waiter(Some(turn), false),
                Help::AnyBuiltIn => state.ledger.take_ready_for_waiter(None, false),
            };
            if let Some(task) = task {
                state = self.run(state, task);
                continue;
            }
            // A blocked worker makes room for another, or the work that it waits for might never run.
            state.workers.busy -= usize::from(is_worker);
            self.announce(&mut state);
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

    pub(super) fn sleep<'a>(&self, mut state: Locked<'a>, limit: Option<Duration>) -> Locked<'a> {
        state.sleepers += 1;
        state = match limit {
            Some(limit) => self.news.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0,
            None => self.news.wait(state).unwrap_or_else(PoisonError::into_inner),
        };
        state.sleepers -= 1;
        state
    }
}
