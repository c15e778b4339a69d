//! Repairs the request table in a forked child, which has only the forking thread.

use std::ops::Range;

use super::super::graph::RequestId;
use super::{CurrentTask, RequestTable, Status};
use crate::error::error;

impl RequestTable {
    /// `current` is the forking thread's task. `is_shared` says whether the parent sees writes to an address range.
    pub fn inherit(&mut self, current: Option<CurrentTask>, is_shared: impl FnMut(&Range<usize>) -> bool) {
        self.abandon_other_threads(current);
        self.cancel_tasks_on(is_shared);
        self.failures.note_fork();
    }

    /// Ends every request that depends on a thread other than the forking one. Those in progress count as failed.
    fn abandon_other_threads(&mut self, current: Option<CurrentTask>) {
        let outer = |id: &RequestId| self.nested.iter().find(|pair| pair.1 == *id).map(|pair| pair.0);
        let own: Vec<_> = std::iter::successors(current.map(|own| own.id), outer).collect();
        let lost =
            self.graph.iter().filter(|(id, request)| !matches!(request.status, Status::Queued(_)) && !own.contains(id));
        for id in lost.map(|(id, _)| id).collect::<Vec<_>>() {
            let Some(status) = self.set_status(id, Status::Finished) else { continue };
            if status.is_in_progress() {
                let error = error!(Operation, "an operation was still running when this process was forked");
                self.request_mut(id).failure = Some(self.failures.add(error));
            }
            // Dropping an asynchronous task's closure would run foreign code inside `fork`.
            std::mem::forget(status);
            self.retire(id);
        }
    }

    /// Fails the queued tasks on memory shared with the parent, which also runs them. In the child, a write would be
    /// applied twice and a read would be out of order.
    fn cancel_tasks_on(&mut self, mut is_shared: impl FnMut(&Range<usize>) -> bool) {
        let queued =
            self.graph.iter().filter(|(_, request)| matches!(request.status, Status::Queued(_))).map(|(id, _)| id);
        let cancelled: Vec<_> = queued.filter(|id| self.graph.maybe_shared(*id).any(&mut is_shared)).collect();
        if !cancelled.is_empty() {
            let message = "an operation on shared memory was still queued when this process was forked, \
                           so only the parent runs it";
            let failure = self.failures.add(error!(Operation, "{message}"));
            cancelled.into_iter().for_each(|id| self.request_mut(id).failure = Some(failure.clone()));
        }
    }
}
