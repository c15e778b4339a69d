//! What a forked child does with the jobs that it inherits.

use std::ops::Range;

use super::super::graph::JobId;
use super::{Ledger, Running, Stage};
use crate::error::error;

impl Ledger {
    /// `inside` is the task that the forking thread is in. `is_shared` says whether the parent sees writes to memory.
    pub fn inherit(&mut self, inside: Option<Running>, is_shared: impl FnMut(&Range<usize>) -> bool) {
        self.abandon_other_threads(inside);
        self.cancel_tasks_on(is_shared);
        self.failures.note_fork();
    }

    /// Ends every job that counts on a thread other than the one that forked.
    fn abandon_other_threads(&mut self, inside: Option<Running>) {
        let outer = |id: &JobId| self.nested.iter().find(|pair| pair.1 == *id).map(|pair| pair.0);
        let own: Vec<_> = std::iter::successors(inside.map(|own| own.id), outer).collect();
        let lost = self.graph.jobs().filter(|(id, job)| !matches!(job.stage, Stage::Queued(_)) && !own.contains(id));
        for id in lost.map(|(id, _)| id).collect::<Vec<_>>() {
            let Some(stage) = self.set_stage(id, Stage::Over) else { continue };
            if stage.is_in_progress() {
                let error = error!(Operation, "an operation was still running when this process was forked");
                self.job_mut(id).failure = Some(self.failures.add(error));
            }
            // Its destructor is foreign code, which must not run inside `fork`.
            std::mem::forget(stage);
            self.retire(id);
        }
    }

    /// The parent runs these tasks. Here a write would happen a second time, and a read would be out of order.
    fn cancel_tasks_on(&mut self, mut is_shared: impl FnMut(&Range<usize>) -> bool) {
        let queued = self.graph.jobs().filter(|(_, job)| matches!(job.stage, Stage::Queued(_))).map(|(id, _)| id);
        let cancelled: Vec<_> = queued.filter(|id| self.graph.maybe_shared(*id).any(&mut is_shared)).collect();
        if !cancelled.is_empty() {
            let message = "an operation on shared memory was still queued when this process was forked, \
                           so only the parent runs it";
            let failure = self.failures.add(error!(Operation, "{message}"));
            cancelled.into_iter().for_each(|id| self.job_mut(id).failure = Some(failure.clone()));
        }
    }
}
