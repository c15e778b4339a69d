//! Tracks each request's status from the time it is added to its outcome. This layer has no threads or locks.

mod fork;
mod poison;
mod report;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::epochs::{Epoch, Epochs};
use super::failures::{Failure, Failures};
use super::graph::{Graph, RequestId};
use super::task::{Decision, Finish, Task, Work};
use super::variable::{Use, Var};
use crate::error::{Error, Result, bail, ensure};
use crate::observe::Label;

pub use poison::Report;
pub use report::{Operation, Stage};

/// The approximate bookkeeping cost of one queued task.
const REQUEST_BYTES: usize = 256;

#[derive(Default)]
enum Status {
    /// A thread is blocked until the request is ready.
    #[default]
    Waiting,
    /// The waiting thread is running its interrupt check. If the request becomes ready meanwhile, it is removed.
    Suspended,
    /// A task that has not started.
    Queued(Task),
    /// A thread holds the grant, or is running the task.
    Active,
    /// The call of this asynchronous task's function, which may return before or after the task is completed.
    Starting(RequestId),
    /// An asynchronous task that has started and is not completed yet.
    InFlight(Finish),
    /// An inline task that has ended. Its pusher has yet to take the outcome.
    Finished,
}

#[derive(Default)]
pub struct Request {
    status: Status,
    /// `None` for a plain wait, and for a grant that needed no waiting and so is brief.
    label: Option<Label>,
    /// `Some` for a task and `None` for a grant, since `wait_all` waits only for tasks.
    epoch: Option<Epoch>,
    /// Whether the pusher runs the task on its own thread, and returns the outcome.
    is_inline: bool,
    is_callback: bool,
    /// Whether the work ran and did not fail.
    has_succeeded: bool,
    /// A callback that this request is known to wait for. It saves later requests from searching past this one.
    waits_for: Option<RequestId>,
    failure: Option<Arc<Failure>>,
}

/// The task that a thread is running.
#[derive(Clone, Copy)]
pub struct CurrentTask {
    pub id: RequestId,
    epoch: Option<Epoch>,
}

/// The function that a thread must call, with the lock released, for a task that it has started.
pub enum Start {
    Sync(Box<dyn FnOnce(Decision) -> Result<()> + Send>, Decision),
    /// A separate request, `call`, stands for the call of `start`.
    Async {
        start: Box<dyn FnOnce(RequestId) + Send>,
        call: RequestId,
    },
}

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitTarget {
    Grant(RequestId),
    /// The end of all tasks in epochs before this one.
    AllBefore(Epoch),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitOutcome {
    Done,
    TimedOut,
    /// The request became ready during an interrupt check, and was removed. `was_clean` means that none of its
    /// variables was poisoned then.
    Forfeited {
        was_clean: bool,
    },
}

#[derive(Default)]
pub struct RequestTable {
    /// The scheduler uses the graph directly too, but adds and removes requests only through this table.
    pub graph: Graph<Request>,
    /// The ready tasks, by priority and then by age.
    ready: BinaryHeap<(i32, Reverse<RequestId>)>,
    pub failures: Failures,
    /// `false` only if no variable is poisoned, which lets the usual path skip the checks.
    any_poison: bool,
    /// Pairs of a running task and a request made or run inside it, which must end first. Some pairs are stale.
    nested: Vec<(RequestId, RequestId)>,
    /// The forfeited requests whose variables were not poisoned, until their threads resume.
    forfeited_clean: Vec<RequestId>,
    /// The number of requests that are callbacks.
    callbacks: usize,
    pub epochs: Epochs,
    /// The number of requests that are active or in flight.
    pub in_progress: usize,
    /// Set by a change that may end a thread's wait. The scheduler clears it when it wakes the waiters.
    pub should_wake_waiters: bool,
}

impl RequestTable {
    fn add(&mut self, uses: &[Use], label: Option<Label>, status: Status, epoch: Option<Epoch>) -> RequestId {
        self.in_progress += usize::from(status.is_in_progress());
        let is_callback = matches!(status, Status::Queued(Task { is_callback: true, .. }));
        self.callbacks += usize::from(is_callback);
        self.graph.add(uses, Request { status, label, epoch, is_callback, ..Request::default() })
    }

    fn request_mut(&mut self, id: RequestId) -> &mut Request {
        self.graph.get_mut(id).expect("only the caller ends this request")
    }

    pub fn set_callback(&mut self, id: RequestId, is_callback: bool) {
        self.request_mut(id).is_callback = is_callback;
        self.callbacks += usize::from(is_callback);
    }

    /// Records that the thread's `current` task cannot end before request `id` does.
    fn nest(&mut self, current: Option<CurrentTask>, id: RequestId) {
        if let Some(outer) = current.filter(|outer| outer.id != id) {
            self.nested.retain(|pair| pair.1 != id && self.graph.get(pair.1).is_some());
            self.nested.push((outer.id, id));
        }
    }

    pub fn push(&mut self, uses: &[Use], label: Label, task: Task, pusher: Option<CurrentTask>) {
        let (priority, epoch) = (task.priority, self.epochs.enter(pusher.and_then(|pusher| pusher.epoch)));
        let id = self.add(uses, Some(label), Status::Queued(task), Some(epoch));
        self.graph.count_memory(uses);
        if self.graph.is_ready(id) {
            self.ready.push((priority, Reverse(id)));
        }
    }

    /// Adds a request that is granted at once. Returns `None` if it would wait, or if a variable is poisoned.
    pub fn try_acquire(&mut self, uses: &[Use]) -> Option<RequestId> {
        let id = self.graph.is_grantable(uses).then(|| self.add(uses, None, Status::Active, None))?;
        if !self.graph.is_ready(id) {
            self.retire(id);
            return None;
        }
        Some(id)
    }

    /// Adds a request for a thread to wait on. Fails if the request depends on the thread's `current` task.
    pub fn add_waiter(
        &mut self,
        uses: &[Use],
        label: Option<Label>,
        current: Option<CurrentTask>,
    ) -> Result<RequestId> {
        let Some(task) = current else {
            return Ok(self.add(uses, label, Status::Waiting, None));
        };
        ensure!(
            !self.graph.touches(task.id, uses),
            Deadlock,
            "an engine function cannot wait for its own array, which it already holds; \
             use MXNDArrayGetData, or push the rest of the work"
        );
        let id = self.add(uses, label, Status::Waiting, None);
        if self.depends_on(WaitTarget::Grant(id), task) {
            self.retire(id);
            bail!(Deadlock, "an engine function cannot wait for an array whose pending work waits for that function");
        }
        self.nest(current, id);
        Ok(id)
    }

    /// Whether `target` cannot be reached before `task` ends.
    pub fn depends_on(&self, target: WaitTarget, task: CurrentTask) -> bool {
        let is_task = |ahead, _: &Request| (ahead == task.id).then_some(());
        match target {
            WaitTarget::Grant(id) => {
                !self.graph.is_ready(id) && self.graph.find_ahead(id, &self.nested, is_task).is_some()
            }
            WaitTarget::AllBefore(epoch) => task.epoch.is_some_and(|own| own < epoch),
        }
    }

    /// Adds a request for a thread that will run `task` inline, and returns the request and the task. If the request
    /// would wait for a callback, queues the task instead and returns `None`.
    pub fn add_waiter_or_push(
        &mut self,
        uses: &[Use],
        label: Label,
        task: Task,
        current: Option<CurrentTask>,
    ) -> Option<(RequestId, Task)> {
        let id = self.add(uses, Some(label), Status::Waiting, None);
        let blocking_callback = |ahead, request: &Request| match request.is_callback {
            true => Some(ahead),
            false => request.waits_for.filter(|callback| self.graph.get(*callback).is_some()),
        };
        let Some(callback) = self.has_callbacks().then(|| self.graph.find_ahead(id, &[], blocking_callback)).flatten()
        else {
            self.nest(current, id);
            return Some((id, task));
        };
        self.graph.count_memory(uses);
        self.attach(id, task, current).waits_for = Some(callback);
        None
    }

    pub fn has_callbacks(&self) -> bool {
        self.callbacks > 0
    }

    /// Keeps a waiting request's place in the queues while its thread checks for an interrupt.
    pub fn suspend(&mut self, id: RequestId) {
        self.set_status(id, Status::Suspended);
    }

    /// Undoes [`Self::suspend`]. If the request was forfeited meanwhile, returns how that ends the wait.
    pub fn resume(&mut self, id: RequestId) -> Option<WaitOutcome> {
        if self.set_status(id, Status::Waiting).is_some() {
            return None;
        }
        let was_clean = self.forfeited_clean.extract_if(.., |forfeited| *forfeited == id).count() > 0;
        Some(WaitOutcome::Forfeited { was_clean })
    }

    /// Activates a waiter's request, which must be ready. Returns the failure of a poisoned variable.
    pub fn begin_grant(&mut self, id: RequestId, report: Report) -> Result<()> {
        self.set_status(id, Status::Active);
        self.report_poison(id, report)
    }

    /// Records that the holder of a grant has done all its writes.
    pub fn set_succeeded(&mut self, id: RequestId) {
        self.graph.get_mut(id).into_iter().for_each(|request| request.has_succeeded = true);
    }

    /// Attaches a task to a waiter's ready request. The task's outcome is kept for [`Self::take_outcome`].
    pub fn attach_inline(&mut self, id: RequestId, task: Task, pusher: Option<CurrentTask>) {
        self.attach(id, task, pusher).is_inline = true;
    }

    fn attach(&mut self, id: RequestId, task: Task, pusher: Option<CurrentTask>) -> &mut Request {
        let epoch = self.epochs.enter(pusher.and_then(|pusher| pusher.epoch));
        let request = self.request_mut(id);
        (request.status, request.epoch) = (Status::Queued(task), Some(epoch));
        request
    }

    pub fn is_finished(&self, id: RequestId) -> bool {
        self.graph.get(id).is_none_or(|request| matches!(request.status, Status::Finished))
    }

    /// An estimate of the memory that is in use only because tasks are queued.
    pub fn held_bytes(&self) -> usize {
        self.graph.new_bytes.saturating_add(self.graph.len() * REQUEST_BYTES)
    }

    /// Whether a built-in task with a serial up to `newest` is running. Unlike a callback, such a task is sure to end.
    pub fn runs_built_in_task(&self, newest: u64) -> bool {
        let mut active = self.graph.iter().filter(|(_, request)| matches!(request.status, Status::Active));
        active.any(|(id, request)| id.serial <= newest && request.epoch.is_some() && !request.is_callback)
    }

    /// The task that [`Self::take_ready`] would give.
    pub fn next_ready(&self) -> Option<RequestId> {
        self.ready.peek().map(|&(_, Reverse(id))| id)
    }

    pub fn take_ready(&mut self) -> Option<RequestId> {
        self.ready.pop().map(|(_, Reverse(id))| id)
    }

    /// Takes the next ready task if it is synchronous and, where `waiter` is given, blocks that request.
    pub fn take_ready_for_waiter(&mut self, waiter: Option<RequestId>, may_be_callback: bool) -> Option<RequestId> {
        let next = self.next_ready()?;
        let Status::Queued(Task { work: Work::Sync(_), is_callback, .. }) = self.graph.get(next)?.status else {
            return None;
        };
        let is_allowed =
            (may_be_callback || !is_callback) && waiter.is_none_or(|waiter| self.graph.conflict(next, waiter));
        if is_allowed { self.take_ready() } else { None }
    }

    /// Starts a ready task on a thread that may already be in a `current` task. Poison makes it skip.
    pub fn start(&mut self, id: RequestId, current: Option<CurrentTask>) -> (Start, CurrentTask) {
        let Some(Status::Queued(task)) = self.set_status(id, Status::Active) else {
            unreachable!("only a queued task is started")
        };
        self.nest(current, id);
        let skip_for = if self.any_poison { self.failure_to_skip_for(id, &task) } else { None };
        let request = self.request_mut(id);
        request.failure = request.failure.take().or(skip_for);
        let decision = if request.failure.is_some() { Decision::Skip } else { Decision::Run };
        let running = CurrentTask { id, epoch: request.epoch };
        let start = match (task.work, decision) {
            (Work::Sync(run), _) => Start::Sync(run, decision),
            (Work::Async { start, finish }, Decision::Run) => {
                request.status = Status::InFlight(finish);
                let (label, epoch) = (request.label.clone(), self.epochs.enter(running.epoch));
                let call = self.add(&[], label, Status::Starting(id), Some(epoch));
                self.set_callback(call, task.is_callback);
                Start::Async { start, call }
            }
            (work, Decision::Skip) => {
                let discard = move |_| {
                    drop(work);
                    Ok(())
                };
                Start::Sync(Box::new(discard), decision)
            }
        };
        (start, running)
    }

    /// Takes an asynchronous task's `finish`, which only one thread can do. The task is that thread's while it runs.
    pub fn begin_completion(&mut self, id: RequestId, current: Option<CurrentTask>) -> Result<(Finish, CurrentTask)> {
        if self.graph.get(id).is_some_and(|request| matches!(request.status, Status::InFlight(_)))
            && let Some(Status::InFlight(finish)) = self.set_status(id, Status::Active)
        {
            let &mut Request { is_inline, epoch, .. } = self.request_mut(id);
            // An inline task stays nested in the task that pushed it, which is still waiting for it.
            if !is_inline {
                self.nested.retain(|pair| pair.1 != id);
                self.nest(current, id);
            }
            return Ok((finish, CurrentTask { id, epoch }));
        }
        bail!(Value, "the operation was already completed, or this is not its on_complete object")
    }

    /// Records the outcome of a task's function, and retires the task unless its pusher will.
    pub fn finish(&mut self, id: RequestId, outcome: Result<()>) {
        let Some(request) = self.graph.get_mut(id) else { return };
        if let Err(error) = outcome {
            request.failure = Some(self.failures.add(request.blame(error)));
        }
        request.has_succeeded = request.failure.is_none();
        if request.is_inline {
            self.set_status(id, Status::Finished);
            self.should_wake_waiters = true;
        } else {
            self.retire(id);
        }
    }

    /// Removes a request, updates the poison of the variables that it wrote, and grants them to the next requests.
    pub fn retire(&mut self, id: RequestId) {
        self.update_poison(id);
        self.advance(|graph, on_ready| graph.remove(id, on_ready));
    }

    /// Grants a variable to the next requests, once the last thread that held it without a request has left.
    pub fn end_hold(&mut self, var: &Var) {
        self.advance(|graph, on_ready| {
            graph.end_hold(var, on_ready);
            None
        });
    }

    /// Has `remove` take something out of the graph, and deals with the requests that become ready as a result.
    #[inline(always)]
    fn advance(
        &mut self,
        remove: impl FnOnce(&mut Graph<Request>, &mut dyn FnMut(RequestId, &Request)) -> Option<Request>,
    ) {
        let mut forfeited = Vec::new();
        let retired = remove(&mut self.graph, &mut |next, request| match &request.status {
            Status::Queued(task) => self.ready.push((task.priority, Reverse(next))),
            Status::Suspended => forfeited.push(next),
            _ => self.should_wake_waiters = true,
        });
        if let Some(request) = retired {
            self.in_progress -= usize::from(request.status.is_in_progress());
            self.callbacks -= usize::from(request.is_callback);
            self.should_wake_waiters |= request.epoch.is_some_and(|epoch| self.epochs.leave(epoch));
        }
        // A suspended thread's interrupt check may need the same variables, or a lock whose holder does. Keeping the
        // grant for that thread could deadlock.
        for waiter in forfeited {
            if !self.is_poisoned(waiter) {
                self.forfeited_clean.push(waiter);
            }
            self.retire(waiter);
        }
    }

    fn set_status(&mut self, id: RequestId, status: Status) -> Option<Status> {
        let request = self.graph.get_mut(id)?;
        self.in_progress =
            self.in_progress + usize::from(status.is_in_progress()) - usize::from(request.status.is_in_progress());
        Some(std::mem::replace(&mut request.status, status))
    }
}

impl Request {
    /// Names a callback in its error. Built-in work words its own errors.
    #[cold]
    fn blame(&self, error: Error) -> Error {
        match self.label.as_ref().filter(|_| self.is_callback).map(|label| &label.name) {
            None => error,
            Some(name) if name.is_empty() => error.about("an engine operation failed"),
            Some(name) => error.about(format_args!("the engine operation {:?} failed", name.text())),
        }
    }
}

impl Status {
    fn is_in_progress(&self) -> bool {
        matches!(self, Self::Active | Self::Starting(_) | Self::InFlight(_))
    }
}
