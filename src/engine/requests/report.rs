//! Describes the requests to a person: what each operation is doing, and what it waits for.

use std::collections::HashSet;
use std::fmt::{self, Display};

use super::super::graph::RequestId;
use super::super::variable::{Access, VarKey};
use super::{Request, RequestTable, Status, WaitTarget};
use crate::observe::Label;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It waits for earlier operations on its arrays.
    Queued,
    /// It waits for a thread to run it.
    Ready,
    Running,
    /// Its function has returned, and nothing has completed it.
    AwaitingCompletion,
}

/// The words that follow "which" in a sentence about an operation.
impl Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Queued => "is queued behind another",
            Self::Ready => "is ready, but has no thread to run it",
            Self::Running => "is still running",
            Self::AwaitingCompletion => "has started, but has not been completed",
        })
    }
}

/// A task, or the work that a thread does under a grant.
pub struct Operation {
    /// The serial of its request.
    pub id: u64,
    pub label: Label,
    pub stage: Stage,
    pub variables: Vec<(VarKey, Access)>,
    /// The operations directly ahead of it, or those that its running function waits for.
    pub waits_for: Vec<u64>,
}

impl RequestTable {
    /// The asynchronous tasks whose function is still running.
    fn starting(&self) -> HashSet<RequestId> {
        let task_of = |request: &Request| if let Status::Starting(task) = request.status { Some(task) } else { None };
        self.graph.iter().filter_map(|(_, request)| task_of(request)).collect()
    }

    /// The call of an asynchronous task's function is an operation of its own only once the task has ended.
    fn is_operation(&self, request: &Request) -> bool {
        request.label.is_some() && !matches!(request.status, Status::Starting(task) if self.graph.get(task).is_some())
    }

    fn stage(&self, id: RequestId, request: &Request, starting: &HashSet<RequestId>) -> Stage {
        match request.status {
            _ if !self.graph.is_ready(id) => Stage::Queued,
            Status::Waiting | Status::Suspended | Status::Queued(_) => Stage::Ready,
            Status::InFlight(_) if !starting.contains(&id) => Stage::AwaitingCompletion,
            _ => Stage::Running,
        }
    }

    /// All operations, the oldest first.
    pub fn operations(&self) -> Vec<Operation> {
        let (starting, mut ahead) = (self.starting(), self.graph.directly_ahead(|request| self.is_operation(request)));
        for &(outer, inner) in &self.nested {
            let inside = match self.graph.get(inner) {
                Some(request) if self.is_operation(request) => vec![inner],
                _ => ahead.get(&inner).cloned().unwrap_or_default(),
            };
            ahead.entry(outer).or_default().extend(inside);
        }
        let describe = |(id, request): (RequestId, &Request)| {
            let label = request.label.clone().filter(|_| self.is_operation(request))?;
            let mut waits_for: Vec<_> = ahead.get(&id).into_iter().flatten().map(|other| other.serial).collect();
            waits_for.sort_unstable();
            waits_for.dedup();
            let (stage, variables) = (self.stage(id, request, &starting), self.graph.variables(id).collect());
            Some(Operation { id: id.serial, label, stage, variables, waits_for })
        };
        let mut operations: Vec<_> = self.graph.iter().filter_map(describe).collect();
        operations.sort_unstable_by_key(|operation| operation.id);
        operations
    }

    /// The operation at the head of the chain that a wait for `target` hangs on.
    pub fn holding_up(&self, target: WaitTarget) -> Option<(&Label, Stage)> {
        let is_head = |id, request: &Request| self.is_operation(request) && self.graph.is_ready(id);
        let head_ahead_of = |id| match self.graph.get(id) {
            Some(request) if is_head(id, request) => Some(id),
            _ => self.graph.find_ahead(id, &[], |ahead, request| is_head(ahead, request).then_some(ahead)),
        };
        let head = head_ahead_of(match target {
            WaitTarget::Grant(id) => id,
            WaitTarget::AllBefore(end) => {
                let earlier = self.graph.iter().filter(|(_, request)| request.epoch.is_some_and(|epoch| epoch < end));
                // A task in progress is more to the point than an older one that is waiting for a worker.
                earlier.min_by_key(|(id, request)| (!request.status.is_in_progress(), *id))?.0
            }
        })?;
        let request = self.graph.get(head)?;
        Some((request.label.as_ref()?, self.stage(head, request, &self.starting())))
    }
}
