//! The life of each job, from its place in line to its outcome. It knows nothing of threads or locks.

mod fork;
mod marks;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::cohorts::{Cohort, Cohorts};
use super::failures::{Failure, Failures};
use super::graph::{Graph, JobId};
use super::task::{Decision, Finish, Task, Work};
use super::variable::{RecordKey, Use};
use crate::error::{Result, bail, ensure};

pub use marks::Report;

/// About what a queued task costs in bookkeeping.
const JOB_BYTES: usize = 256;

enum Stage {
    /// A thread waits for this turn.
    Awaited,
    /// That thread is running other code for a moment. If the turn comes meanwhile, it passes.
    Suspended,
    Queued(Task),
    /// A thread has the turn, or is running the task.
    Active,
    /// An asynchronous task has started, and nobody has completed it yet.
    InFlight(Finish),
    /// The task is over, and its pusher will collect the outcome.
    Over,
}

struct Job {
    stage: Stage,
    /// Set for tasks, which a wait for all must outlast.
    cohort: Option<Cohort>,
    watched: bool,
    is_callers: bool,
    /// Whether its work ran, and did not fail.
    has_succeeded: bool,
    /// A caller's function that this job was found to wait for. It saves the jobs behind it the search.
    waits_for: Option<JobId>,
    failure: Option<Arc<Failure>>,
}

/// The task whose function a thread is in.
#[derive(Clone, Copy)]
pub struct Running {
    pub id: JobId,
    cohort: Option<Cohort>,
}

/// What a thread must do for a task that it has started.
pub enum Start {
    Run(Box<dyn FnOnce(Decision) -> Result<()> + Send>, Decision),
    /// The function may return before or after its task is completed, so `call` is a job of its own.
    Launch {
        start: Box<dyn FnOnce(JobId) + Send>,
        call: JobId,
    },
}

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Turn(JobId),
    /// The end of all tasks that are older than this cohort.
    AllBefore(Cohort),
}

/// What became of a suspended turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resumed {
    InLine,
    /// It came, and passed. `was_clean` says that its variables carried no failure then.
    Passed {
        was_clean: bool,
    },
}

pub struct Ledger {
    graph: Graph<Job>,
    ready: BinaryHeap<(i32, Reverse<JobId>)>,
    failures: Failures,
    /// False if no variable has a mark.
    any_marks: bool,
    /// Pairs of a task and a job that a thread took up inside it, before which the task cannot end. Some have ended.
    nested: Vec<(JobId, JobId)>,
    /// The suspended turns that passed with no failure on their variables.
    passed_clean: Vec<JobId>,
    /// How many jobs are callers' functions.
    callers_functions: usize,
    pub cohorts: Cohorts,
    /// How many jobs are active or in flight.
    pub in_progress: usize,
    /// Set when something happened that a waiting thread may be waiting for.
    pub news: bool,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            graph: Graph::new(),
            ready: BinaryHeap::new(),
            failures: Failures::default(),
            any_marks: false,
            nested: Vec::new(),
            passed_clean: Vec::new(),
            callers_functions: 0,
            cohorts: Cohorts::new(),
            in_progress: 0,
            news: false,
        }
    }

    #[inline(always)]
    fn add(&mut self, uses: &[Use], stage: Stage, cohort: Option<Cohort>) -> JobId {
        self.in_progress += usize::from(matches!(stage, Stage::Active));
        let is_callers = matches!(stage, Stage::Queued(Task { is_callers: true, .. }));
        self.callers_functions += usize::from(is_callers);
        let job =
            Job { stage, cohort, watched: false, is_callers, has_succeeded: false, waits_for: None, failure: None };
        self.graph.add(uses, job)
    }

    fn job_mut(&mut self, id: JobId) -> &mut Job {
        self.graph.job_mut(id).expect("only the caller ends this job")
    }

    /// Notes that a thread which is `inside` a task has taken up the job `id`.
    #[inline]
    fn nest(&mut self, inside: Option<Running>, id: JobId) {
        if let Some(outer) = inside.filter(|outer| outer.id != id) {
            self.nested.retain(|pair| pair.1 != id && self.graph.job(pair.1).is_some());
            self.nested.push((outer.id, id));
        }
    }

    pub fn queue(&mut self, uses: &[Use], task: Task, pusher: Option<Running>) {
        let (priority, cohort) = (task.priority, self.cohorts.join(pusher.and_then(|pusher| pusher.cohort)));
        let id = self.add(uses, Stage::Queued(task), Some(cohort));
        self.graph.note_memory(uses);
        if self.graph.is_ready(id) {
            self.ready.push((priority, Reverse(id)));
        }
    }

    /// Takes a turn, if that needs no waiting and meets no failure.
    pub fn seize(&mut self, uses: &[Use]) -> Option<JobId> {
        self.graph.is_clear(uses).then(|| self.add(uses, Stage::Active, None))
    }

    /// Takes a place in line for a thread, unless the task that the thread is in would keep it there for ever.
    pub fn line_up(&mut self, uses: &[Use], inside: Option<Running>) -> Result<JobId> {
        let Some(own) = inside else {
            return Ok(self.add(uses, Stage::Awaited, None));
        };
        ensure!(
            !self.touches(own, uses),
            Deadlock,
            "an engine function cannot wait for its own array, which it already holds; \
             use MXNDArrayGetData, or push the rest of the work"
        );
        let id = self.add(uses, Stage::Awaited, None);
        if self.depends_on(Goal::Turn(id), own) {
            self.retire(id);
            bail!(Deadlock, "an engine function cannot wait for an array whose pending work waits for that function");
        }
        self.nest(inside, id);
        Ok(id)
    }

    /// Whether `goal` cannot be reached before `task` ends. The search covers only work that is ahead of the goal.
    pub fn depends_on(&self, goal: Goal, task: Running) -> bool {
        let is_task = |ahead, _: &Job| (ahead == task.id).then_some(());
        match goal {
            Goal::Turn(id) => !self.graph.is_ready(id) && self.graph.find_ahead(id, &self.nested, is_task).is_some(),
            Goal::AllBefore(cohort) => task.cohort.is_some_and(|own| own < cohort),
        }
    }

    /// As [`Self::line_up`], for a turn that is to be spent on `task`.
    pub fn line_up_for(&mut self, task: &Task, uses: &[Use], inside: Option<Running>) -> Result<JobId> {
        let id = self.line_up(uses, inside)?;
        self.job_mut(id).is_callers = task.is_callers;
        self.callers_functions += usize::from(task.is_callers);
        Ok(id)
    }

    /// Takes a place in line for a thread that is to run `task`, and returns both. If the turn could come only after a
    /// caller's function has ended, the task is queued instead.
    pub fn line_up_or_queue(&mut self, uses: &[Use], task: Task, inside: Option<Running>) -> Option<(JobId, Task)> {
        let id = self.add(uses, Stage::Awaited, None);
        let in_the_way = |ahead, job: &Job| match job.is_callers {
            true => Some(ahead),
            false => job.waits_for.filter(|function| self.graph.job(*function).is_some()),
        };
        let Some(function) = self.has_callers_functions().then(|| self.graph.find_ahead(id, &[], in_the_way)).flatten()
        else {
            self.nest(inside, id);
            return Some((id, task));
        };
        self.graph.note_memory(uses);
        let cohort = self.cohorts.join(inside.and_then(|pusher| pusher.cohort));
        let job = self.job_mut(id);
        (job.stage, job.cohort, job.waits_for) = (Stage::Queued(task), Some(cohort), Some(function));
        None
    }

    pub fn has_callers_functions(&self) -> bool {
        self.callers_functions > 0
    }

    /// Whether the task names any of these variables.
    pub fn touches(&self, task: Running, uses: &[Use]) -> bool {
        self.graph.touches(task.id, uses)
    }

    pub fn is_ready(&self, id: JobId) -> bool {
        self.graph.is_ready(id)
    }

    /// Keeps the place of an awaited turn that has not come, while its thread does something else.
    pub fn suspend(&mut self, id: JobId) {
        self.set_stage(id, Stage::Suspended);
    }

    pub fn resume(&mut self, id: JobId) -> Resumed {
        if self.set_stage(id, Stage::Awaited).is_some() {
            return Resumed::InLine;
        }
        Resumed::Passed { was_clean: self.passed_clean.extract_if(.., |passed| *passed == id).count() > 0 }
    }

    /// Begins an awaited turn. Returns a failure that its variables carry.
    pub fn begin_turn(&mut self, id: JobId, report: Report) -> Result<()> {
        self.set_stage(id, Stage::Active);
        self.report_marks(id, report)
    }

    /// Notes that the work in a turn has done all its writes.
    pub fn succeed(&mut self, id: JobId) {
        self.graph.job_mut(id).into_iter().for_each(|job| job.has_succeeded = true);
    }

    /// Spends an awaited turn on a task, whose outcome is then kept for [`Self::collect`].
    pub fn watch(&mut self, id: JobId, task: Task, pusher: Option<Running>) {
        let cohort = self.cohorts.join(pusher.and_then(|pusher| pusher.cohort));
        let job = self.job_mut(id);
        (job.stage, job.cohort, job.watched) = (Stage::Queued(task), Some(cohort), true);
    }

    pub fn is_over(&self, id: JobId) -> bool {
        self.graph.job(id).is_none_or(|job| matches!(job.stage, Stage::Over))
    }

    /// The jobs in all stages.
    pub fn len(&self) -> usize {
        self.graph.len()
    }

    /// The memory that is in use only because work is queued, as far as the engine can tell.
    pub fn held_bytes(&self) -> usize {
        self.graph.new_bytes().saturating_add(self.len() * JOB_BYTES)
    }

    /// The serial of the job that was added last.
    pub fn newest(&self) -> u64 {
        self.graph.newest()
    }

    /// Whether a built-in task with a serial up to `newest` is running. Such a task ends whatever callers do.
    pub fn runs_built_in_task(&self, newest: u64) -> bool {
        self.graph.jobs().any(|(id, job)| {
            id.serial() <= newest && matches!(job.stage, Stage::Active) && job.cohort.is_some() && !job.is_callers
        })
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn take_ready(&mut self) -> Option<JobId> {
        self.ready.pop().map(|(_, Reverse(id))| id)
    }

    /// Takes the next ready task, if it is synchronous. With `turn`, it must be one that the turn waits for.
    pub fn take_ready_for_waiter(&mut self, turn: Option<JobId>, may_be_callers: bool) -> Option<JobId> {
        let &(_, Reverse(next)) = self.ready.peek()?;
        let Stage::Queued(Task { work: Work::Sync(_), is_callers, .. }) = self.graph.job(next)?.stage else {
            return None;
        };
        let suits = (may_be_callers || !is_callers) && turn.is_none_or(|turn| self.graph.conflict(next, turn));
        if suits { self.take_ready() } else { None }
    }

    /// Starts a ready task, on a thread that may be `inside` another. If the task meets a failure, it is skipped and
    /// fails alike.
    pub fn start(&mut self, id: JobId, inside: Option<Running>) -> (Start, Running) {
        let Some(Stage::Queued(task)) = self.set_stage(id, Stage::Active) else {
            unreachable!("only a queued task is started")
        };
        self.nest(inside, id);
        let met = if self.any_marks { self.meet_marks(id, &task) } else { None };
        let job = self.job_mut(id);
        job.failure = job.failure.take().or(met);
        let decision = if job.failure.is_some() { Decision::Skip } else { Decision::Run };
        let running = Running { id, cohort: job.cohort };
        let start = match (task.work, decision) {
            (Work::Sync(run), _) => Start::Run(run, decision),
            (Work::Async { start, finish }, Decision::Run) => {
                job.stage = Stage::InFlight(finish);
                let cohort = self.cohorts.join(running.cohort);
                let call = self.add(&[], Stage::Active, Some(cohort));
                self.job_mut(call).is_callers = task.is_callers;
                self.callers_functions += usize::from(task.is_callers);
                Start::Launch { start, call }
            }
            (work, Decision::Skip) => {
                let discard = move |_| {
                    drop(work);
                    Ok(())
                };
                Start::Run(Box::new(discard), decision)
            }
        };
        (start, running)
    }

    /// Claims the one right to complete an asynchronous task. The thread is in that task while it does so.
    pub fn land(&mut self, id: JobId, inside: Option<Running>) -> Result<(Finish, Running)> {
        if self.graph.job(id).is_some_and(|job| matches!(job.stage, Stage::InFlight(_)))
            && let Some(Stage::InFlight(finish)) = self.set_stage(id, Stage::Active)
        {
            let &mut Job { watched, cohort, .. } = self.job_mut(id);
            // A watched task stays nested in its pusher's.
            if !watched {
                self.nested.retain(|pair| pair.1 != id);
                self.nest(inside, id);
            }
            return Ok((finish, Running { id, cohort }));
        }
        bail!(Value, "the operation was already completed, or this is not its on_complete object")
    }

    pub fn finish(&mut self, id: JobId, outcome: Result<()>) {
        let Some(job) = self.graph.job_mut(id) else { return };
        if let Err(error) = outcome {
            job.failure = Some(self.failures.add(error));
        }
        job.has_succeeded = job.failure.is_none();
        if job.watched {
            self.set_stage(id, Stage::Over);
            self.news = true;
        } else {
            self.retire(id);
        }
    }

    /// Ends a job, leaves its failure on the variables that it would have written, and lets the next ones in.
    pub fn retire(&mut self, id: JobId) {
        self.leave_marks(id);
        let mut passing = Vec::new();
        let retired = self.graph.remove(id, |next, job| match &job.stage {
            Stage::Queued(task) => self.ready.push((task.priority, Reverse(next))),
            Stage::Suspended => passing.push(next),
            _ => self.news = true,
        });
        if let Some(job) = retired {
            self.in_progress -= usize::from(job.stage.is_in_progress());
            self.callers_functions -= usize::from(job.is_callers);
            self.news |= job.cohort.is_some_and(|cohort| self.cohorts.leave(cohort));
        }
        // What their threads are doing may need the variables, or a lock whose holder does.
        for turn in passing {
            if !self.has_marks(turn) {
                self.passed_clean.push(turn);
            }
            self.retire(turn);
        }
    }

    fn set_stage(&mut self, id: JobId, stage: Stage) -> Option<Stage> {
        let job = self.graph.job_mut(id)?;
        self.in_progress =
            self.in_progress + usize::from(stage.is_in_progress()) - usize::from(job.stage.is_in_progress());
        Some(std::mem::replace(&mut job.stage, stage))
    }

    pub fn refresh(&self, uses: &[Use]) {
        uses.iter().for_each(|used| self.graph.refresh(used.var));
    }

    pub fn forget(&mut self, key: RecordKey) {
        self.graph.forget(key);
    }
}

impl Stage {
    fn is_in_progress(&self) -> bool {
        matches!(self, Self::Active | Self::InFlight(_))
    }
}
