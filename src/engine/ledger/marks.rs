//! How failures spread from job to job through marks on variables, and how they are reported.

use std::sync::Arc;

use super::super::failures::{Failure, Mark, State};
use super::super::graph::JobId;
use super::super::task::Task;
use super::super::variable::{Access, Var};
use super::Ledger;
use crate::error::Result;

/// Which failures on variables that still have contents make a wait fail. An unwritten variable always does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    /// Each variable reports its failure once.
    EachVariable,
    /// Only a failure that nobody has been told of.
    OnlyNew,
}

impl Ledger {
    /// Returns the failure for which a task that is about to start is skipped.
    pub(super) fn meet_marks(&mut self, id: JobId, task: &Task) -> Option<Arc<Failure>> {
        let mut met = None;
        self.graph.visit_marks(id, |mark, access, effect| {
            let Some(mark) = mark else { return };
            let is_unknown = mark.failure.is_unknown_to(id.serial());
            let is_retry = mark.state == State::UnwrittenByCaller && task.is_callers && access == Access::Write;
            effect.overwrites |= is_retry && !is_unknown;
            if met.is_some() || task.never_skip || effect.overwrites || !(is_unknown || mark.is_unwritten()) {
                return;
            }
            // Whoever was told of an old failure does not know that this task is lost too.
            met = Some(if is_unknown { mark.failure.clone() } else { self.failures.add(mark.failure.error().clone()) });
        });
        met
    }

    /// Updates the marks of the variables that an ending job wrote, or was to write.
    #[inline]
    pub(super) fn leave_marks(&mut self, id: JobId) {
        let Some(job) = self.graph.job_mut(id).filter(|job| job.failure.is_some() || self.any_marks) else { return };
        let (failure, has_succeeded, is_callers) = (job.failure.take(), job.has_succeeded, job.is_callers);
        self.any_marks = true;
        self.graph.visit_marks(id, |mark, access, effect| match &failure {
            Some(failure) if access == Access::Write => {
                let state = match &*mark {
                    Some(old) if old.is_unwritten() => old.state,
                    _ if effect.produces && is_callers => State::UnwrittenByCaller,
                    _ if effect.produces => State::Unwritten,
                    _ => State::ToReport,
                };
                let earlier = mark.take().map(|old| old.failure).filter(|old| old.is_unknown_to(id.serial()));
                *mark = Some(Mark { failure: earlier.unwrap_or_else(|| failure.clone()), state });
            }
            None if has_succeeded && effect.overwrites => {
                // The contents are good now, but the pusher has yet to learn of the failure.
                let unknown = mark.take().filter(|old| old.failure.is_unknown_to(id.serial()));
                *mark =
                    unknown.map(|old| if old.is_unwritten() { Mark { state: State::ToReport, ..old } } else { old });
            }
            _ => {}
        });
    }

    pub(super) fn has_marks(&mut self, id: JobId) -> bool {
        let mut any = false;
        self.graph.visit_marks(id, |mark, _, _| any |= mark.is_some());
        any
    }

    /// Reports the first failure that the variables of a turn carry. None of them reports that one again, unless it is
    /// unwritten.
    pub(super) fn report_marks(&mut self, id: JobId, report: Report) -> Result<()> {
        if !self.any_marks {
            return Ok(());
        }
        let (mut outcome, newest) = (Ok(()), self.graph.newest());
        self.graph.visit_marks(id, |mark, _, effect| {
            let is_due = |mark: &&Mark| match mark.state {
                _ if !mark.failure.is_reported() => true,
                _ if effect.overwrites => false,
                State::ToReport => report == Report::EachVariable,
                _ => mark.is_unwritten(),
            };
            if let Some(mark) = mark.as_ref().filter(is_due).filter(|_| outcome.is_ok()) {
                self.failures.report(&mark.failure, newest);
                outcome = Err(mark.error());
            }
        });
        self.graph.visit_marks(id, |mark, _, _| mark.iter_mut().for_each(note_if_reported));
        outcome
    }

    /// Takes a watched task's outcome, so that no wait reports it again.
    pub fn collect(&mut self, id: JobId) -> Result<()> {
        let Some(failure) = self.graph.job_mut(id).and_then(|job| job.failure.take()) else { return Ok(()) };
        self.failures.report(&failure, self.graph.newest());
        let mut error = failure.error().clone();
        self.graph.visit_marks(id, |mark, _, _| {
            if let Some(mark) = mark.as_mut().filter(|mark| Arc::ptr_eq(&mark.failure, &failure)) {
                error = mark.error();
                note_if_reported(mark);
            }
        });
        Err(error)
    }

    /// Reports whatever no wait has yet. Afterwards only unwritten variables fail.
    pub fn report_all(&mut self) -> Result<()> {
        let outcome = self.failures.report_all(self.graph.newest());
        self.any_marks = self.any_marks && self.graph.visit_all_marks(note_if_reported);
        outcome
    }

    /// The failures of this process that nobody has been told of.
    pub fn unreported(&self) -> Result<()> {
        self.failures.own_summary()
    }

    /// Fails if built-in work was to produce the variable's contents and did not.
    pub fn check_written(&mut self, var: &Var) -> Result<()> {
        let newest = self.graph.newest();
        let Some(mark) = self.graph.settled_mark(var).filter(|mark| mark.state == State::Unwritten) else {
            return Ok(());
        };
        self.failures.report(&mark.failure, newest);
        Err(mark.error())
    }
}

fn note_if_reported(mark: &mut Mark) {
    if mark.state == State::ToReport && mark.failure.is_reported() {
        mark.state = State::Reported;
    }
}
