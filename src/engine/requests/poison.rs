//! The rules by which failures poison variables, make later tasks skip, and are reported to waiters.

use std::sync::Arc;

use super::super::failures::{Failure, Poison, PoisonState};
use super::super::graph::RequestId;
use super::super::task::Task;
use super::super::variable::{Access, Var};
use super::RequestTable;
use crate::error::Result;

/// Which poison makes a wait fail, on a variable that still has contents. An unwritten variable always fails a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    /// Each poisoned variable reports its failure once, even if another variable has reported the same failure.
    EachVariable,
    /// Only a failure that no caller has been given yet.
    OnlyNew,
}

impl RequestTable {
    /// Returns the failure, if any, for which a task that is about to start must be skipped.
    pub(super) fn failure_to_skip_for(&mut self, id: RequestId, task: &Task) -> Option<Arc<Failure>> {
        let mut cause = None;
        self.graph.visit_poison(id, |poison, access, effect| {
            let Some(poison) = poison else { return };
            let was_unreported = poison.failure.was_unreported_for(id.serial);
            let is_retry =
                poison.state == PoisonState::UnwrittenByCallback && task.is_callback && access == Access::Write;
            effect.overwrites |= is_retry && !was_unreported;
            if cause.is_some() || task.never_skip || effect.overwrites || !(was_unreported || poison.is_unwritten()) {
                return;
            }
            // Skipping for an already reported failure is a new failure, or no wait would report this task's loss.
            let failure = &poison.failure;
            cause = Some(if was_unreported { failure.clone() } else { self.failures.add(failure.error.clone()) });
        });
        cause
    }

    /// Poisons the variables that a failed request was to write, or clears those that a successful one overwrote.
    pub(super) fn update_poison(&mut self, id: RequestId) {
        let Some(request) = self.graph.get_mut(id).filter(|request| request.failure.is_some() || self.any_poison)
        else {
            return;
        };
        let (failure, has_succeeded, is_callback) =
            (request.failure.take(), request.has_succeeded, request.is_callback);
        self.any_poison = true;
        self.graph.visit_poison(id, |poison, access, effect| match &failure {
            Some(failure) if access == Access::Write => {
                let state = match &*poison {
                    Some(old) if old.is_unwritten() => old.state,
                    _ if effect.produces && is_callback => PoisonState::UnwrittenByCallback,
                    _ if effect.produces => PoisonState::Unwritten,
                    _ => PoisonState::ToReport,
                };
                let earlier = poison.take().map(|old| old.failure).filter(|old| old.was_unreported_for(id.serial));
                *poison = Some(Poison { failure: earlier.unwrap_or_else(|| failure.clone()), state });
            }
            None if has_succeeded && effect.overwrites => {
                // The contents are valid again, but an unreported failure must still reach the next wait.
                let unreported = poison.take().filter(|old| old.failure.was_unreported_for(id.serial));
                *poison = unreported
                    .map(|old| if old.is_unwritten() { Poison { state: PoisonState::ToReport, ..old } } else { old });
            }
            _ => {}
        });
    }

    pub(super) fn is_poisoned(&mut self, id: RequestId) -> bool {
        let mut any = false;
        self.graph.visit_poison(id, |poison, _, _| any |= poison.is_some());
        any
    }

    /// Reports the first failure on a granted request's variables. Afterwards only those of them that are unwritten
    /// report that failure again.
    pub(super) fn report_poison(&mut self, id: RequestId, report: Report) -> Result<()> {
        if !self.any_poison {
            return Ok(());
        }
        let (mut outcome, newest) = (Ok(()), self.graph.last_serial);
        self.graph.visit_poison(id, |poison, _, effect| {
            let must_report = |poison: &&Poison| match poison.state {
                _ if !poison.failure.is_reported() => true,
                _ if effect.overwrites => false,
                PoisonState::ToReport => report == Report::EachVariable,
                _ => poison.is_unwritten(),
            };
            if let Some(poison) = poison.as_ref().filter(must_report).filter(|_| outcome.is_ok()) {
                self.failures.report(&poison.failure, newest);
                outcome = Err(poison.error());
            }
        });
        self.graph.visit_poison(id, |poison, _, _| poison.iter_mut().for_each(settle_if_reported));
        outcome
    }

    /// Returns an inline task's outcome to its pusher. A failure counts as reported, so no wait reports it again.
    pub fn take_outcome(&mut self, id: RequestId) -> Result<()> {
        let Some(failure) = self.graph.get_mut(id).and_then(|request| request.failure.take()) else { return Ok(()) };
        self.failures.report(&failure, self.graph.last_serial);
        let mut error = failure.error.clone();
        self.graph.visit_poison(id, |poison, _, _| {
            if let Some(poison) = poison.as_mut().filter(|poison| Arc::ptr_eq(&poison.failure, &failure)) {
                error = poison.error();
                settle_if_reported(poison);
            }
        });
        Err(error)
    }

    /// Reports all unreported failures. Afterwards only unwritten variables fail.
    pub fn report_all(&mut self) -> Result<()> {
        let outcome = self.failures.report_all(self.graph.last_serial);
        self.any_poison = self.any_poison && self.graph.visit_all_poison(settle_if_reported);
        outcome
    }

    /// Fails if a built-in task was to produce the variable's contents and did not.
    pub fn check_written(&mut self, var: &Var) -> Result<()> {
        let unwritten = self.graph.settled_poison(var).filter(|poison| poison.state == PoisonState::Unwritten);
        let Some(poison) = unwritten else { return Ok(()) };
        self.failures.report(&poison.failure, self.graph.last_serial);
        Err(poison.error())
    }
}

fn settle_if_reported(poison: &mut Poison) {
    if poison.state == PoisonState::ToReport && poison.failure.is_reported() {
        poison.state = PoisonState::Reported;
    }
}
