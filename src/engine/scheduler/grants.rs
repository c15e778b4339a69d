//! Acquires and releases grants for calling threads, and implements the waits on top of them.

use std::time::Instant;

use super::super::graph::RequestId;
use super::super::requests::{Report, WaitOutcome, WaitTarget};
use super::super::variable::Use;
use super::blocking::MayRun;
use super::{Locked, Scheduler, State, current_task};
use crate::error::{Result, ensure};
use crate::interrupt;
use crate::observe::Label;

impl Scheduler {
    /// Acquires a grant if that needs no waiting and no variable is poisoned.
    pub fn try_acquire(&'static self, uses: &[Use]) -> Option<RequestId> {
        let mut state = self.lock();
        if state.pauses == 0 { state.requests.try_acquire(uses) } else { None }
    }

    /// Waits for a grant. If a variable is poisoned, releases the grant and returns the failure.
    pub fn acquire(&'static self, uses: &[Use]) -> Result<RequestId> {
        loop {
            let mut state = self.lock();
            let id = state.requests.add_waiter(uses, Some(Label::built_in()), current_task())?;
            let (mut state, woken) = self.await_grant(state, id, uses, None)?;
            if woken == WaitOutcome::Done {
                let outcome = state.requests.begin_grant(id, Report::EachVariable);
                match outcome {
                    Ok(()) => self.notify(&mut state),
                    Err(_) => self.release_locked(&mut state, id, uses),
                }
                return outcome.map(|()| id);
            }
        }
    }

    /// Waits for a grant and releases it at once. Returns `false` at the deadline.
    pub fn wait(&'static self, uses: &[Use], deadline: Option<Instant>, report: Report) -> Result<bool> {
        loop {
            let mut state = self.lock();
            let id = state.requests.add_waiter(uses, None, current_task())?;
            let (mut state, woken) = self.await_grant(state, id, uses, deadline)?;
            let outcome = match woken {
                WaitOutcome::Done => state.requests.begin_grant(id, report).map(|()| true),
                WaitOutcome::TimedOut => Ok(false),
                WaitOutcome::Forfeited { was_clean: true } => Ok(true),
                WaitOutcome::Forfeited { was_clean: false } => continue,
            };
            self.release_locked(&mut state, id, uses);
            return outcome;
        }
    }

    /// Blocks until a waiter's request is ready. An interrupt removes the request.
    pub(super) fn await_grant(
        &'static self,
        state: Locked<'static>,
        id: RequestId,
        uses: &[Use],
        deadline: Option<Instant>,
    ) -> Result<(Locked<'static>, WaitOutcome)> {
        let is_granted = |state: &State| state.pauses == 0 && state.requests.graph.is_ready(id);
        if is_granted(&state) {
            return Ok((state, WaitOutcome::Done));
        }
        let may_run = match deadline {
            // A task that this thread ran could overrun the deadline.
            Some(_) => MayRun::Nothing,
            None if interrupt::is_possible() => MayRun::BuiltInDependencies(id),
            None => MayRun::Dependencies(id),
        };
        let (mut state, woken) = self.wait_for_target(state, WaitTarget::Grant(id), may_run, deadline, is_granted);
        let woken = woken.inspect_err(|_| self.release_locked(&mut state, id, uses))?;
        Ok((state, woken))
    }

    pub fn release(&'static self, id: RequestId, uses: &[Use], has_succeeded: bool) {
        let mut state = self.lock();
        if has_succeeded {
            state.requests.set_succeeded(id);
        }
        self.release_locked(&mut state, id, uses);
    }

    pub(super) fn release_locked(&'static self, state: &mut State, id: RequestId, uses: &[Use]) {
        state.requests.retire(id);
        uses.iter().for_each(|used| state.requests.graph.refresh(used.var));
        self.notify(state);
    }

    /// Waits for every task pushed so far, and for those that they push. Returns `false` at the deadline.
    pub fn wait_all(&'static self, deadline: Option<Instant>) -> Result<bool> {
        ensure!(
            current_task().is_none(),
            Deadlock,
            "an engine function cannot wait for all work, which includes itself"
        );
        let mut state = self.lock();
        let end = state.requests.epochs.close();
        let is_finished = |state: &State| state.requests.epochs.all_finished_before(end);
        let (mut state, woken) =
            self.wait_for_target(state, WaitTarget::AllBefore(end), MayRun::Nothing, deadline, is_finished);
        self.notify(&mut state);
        if woken? == WaitOutcome::Done { state.requests.report_all().map(|()| true) } else { Ok(false) }
    }
}
