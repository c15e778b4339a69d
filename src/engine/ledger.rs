//! The life of each job, from its place in line to its outcome. It knows nothing of threads or locks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::cohorts::{Cohort, Cohorts};
use super::failures::{Failure, Failures};
use super::graph::{Access, Graph, JobId, Use, Var};
use super::task::{Finish, Task, Work};
use crate::error::{Result, bail, ensure, error};

enum Stage {
    /// A thread waits for this turn.
    Awaited,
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
    /// The job beneath this one on a thread's stack, which cannot end first.
    beneath: Option<JobId>,
    /// Set for tasks, which a wait for all must outlast.
    cohort: Option<Cohort>,
    watched: bool,
    skipped: bool,
    is_callers: bool,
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
    Run(Box<dyn FnOnce() -> Result<()> + Send>),
    /// The function may return before or after its task is completed, so `call` is a job of its own.
    Launch {
        start: Box<dyn FnOnce(JobId) + Send>,
        call: JobId,
    },
}

pub struct Ledger {
    graph: Graph<Job, Arc<Failure>>,
    ready: BinaryHeap<(i32, Reverse<JobId>)>,
    failures: Failures,
    any_marks: bool,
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
            callers_functions: 0,
            cohorts: Cohorts::new(),
            in_progress: 0,
            news: false,
        }
    }

    #[inline(always)]
    fn add(&mut self, uses: &[Use], stage: Stage, beneath: Option<JobId>, cohort: Option<Cohort>) -> JobId {
        self.in_progress += usize::from(matches!(stage, Stage::Active));
        let is_callers = matches!(stage, Stage::Queued(Task { is_callers: true, .. }));
        self.callers_functions += usize::from(is_callers);
        self.graph.add(
            uses,
            Job { stage, beneath, cohort, watched: false, skipped: false, is_callers, waits_for: None, failure: None },
        )
    }

    pub fn queue(&mut self, uses: &[Use], task: Task, pusher: Option<Running>) {
        let (priority, cohort) = (task.priority, self.cohorts.join(pusher.and_then(|pusher| pusher.cohort)));
        let id = self.add(uses, Stage::Queued(task), None, Some(cohort));
        if self.graph.is_ready(id) {
            self.ready.push((priority, Reverse(id)));
        }
    }

    /// Takes a turn, if that needs no waiting and meets no failure.
    pub fn seize(&mut self, uses: &[Use]) -> Option<JobId> {
        self.graph.is_clear(uses).then(|| self.add(uses, Stage::Active, None, None))
    }

    /// Takes a place in line for a thread, unless the task that the thread is in would keep it there for ever.
    pub fn line_up(&mut self, uses: &[Use], inside: Option<Running>) -> Result<JobId> {
        let Some(Running { id: own, .. }) = inside else {
            return Ok(self.add(uses, Stage::Awaited, None, None));
        };
        ensure!(
            !self.graph.touches(own, uses),
            Deadlock,
            "an engine function cannot wait for its own array, which it already holds; \
             use MXNDArrayGetData, or push the rest of the work"
        );
        let id = self.add(uses, Stage::Awaited, Some(own), None);
        if !self.graph.is_ready(id) && self.graph.holds_up(own, id, |job| job.beneath) {
            self.retire(id);
            bail!(Deadlock, "an engine function cannot wait for an array whose pending work waits for that function");
        }
        Ok(id)
    }

    /// As [`Self::line_up`], for a turn that is to be spent on `task`.
    pub fn line_up_for(&mut self, task: &Task, uses: &[Use], inside: Option<Running>) -> Result<JobId> {
        let id = self.line_up(uses, inside)?;
        self.graph.job_mut(id).expect("the job was just added").is_callers = task.is_callers;
        self.callers_functions += usize::from(task.is_callers);
        Ok(id)
    }

    /// Takes a place in line for a thread that is to run `task`, and returns both. If the turn could come only after a
    /// caller's function has ended, the task is queued instead.
    pub fn line_up_or_queue(&mut self, uses: &[Use], task: Task, inside: Option<Running>) -> Option<(JobId, Task)> {
        let id = self.add(uses, Stage::Awaited, inside.map(|own| own.id), None);
        let in_the_way = |ahead, job: &Job| match job.is_callers {
            true => Some(ahead),
            false => job.waits_for.filter(|function| self.graph.job(*function).is_some()),
        };
        let Some(function) = (self.callers_functions > 0).then(|| self.graph.find_ahead(id, in_the_way)).flatten()
        else {
            return Some((id, task));
        };
        let cohort = self.cohorts.join(inside.and_then(|pusher| pusher.cohort));
        let job = self.graph.job_mut(id).expect("the job was just added");
        (job.stage, job.cohort, job.beneath, job.waits_for) = (Stage::Queued(task), Some(cohort), None, Some(function));
        None
    }

    /// Whether the task names any of these variables.
    pub fn touches(&self, task: Running, uses: &[Use]) -> bool {
        self.graph.touches(task.id, uses)
    }

    pub fn is_ready(&self, id: JobId) -> bool {
        self.graph.is_ready(id)
    }

    /// Begins an awaited turn. Returns, and clears, a failure that its variables carry.
    pub fn begin_turn(&mut self, id: JobId) -> Result<()> {
        self.set_stage(id, Stage::Active);
        let mut outcome = Ok(());
        self.graph.visit_marks(id, |mark, _| {
            if outcome.is_ok()
                && let Some(failure) = mark.take()
            {
                outcome = Err(self.failures.report(&failure));
            }
        });
        outcome
    }

    /// Spends an awaited turn on a task, whose outcome is then kept for [`Self::collect`].
    pub fn watch(&mut self, id: JobId, task: Task, pusher: Option<Running>) {
        let cohort = self.cohorts.join(pusher.and_then(|pusher| pusher.cohort));
        let job = self.graph.job_mut(id).expect("only its thread ends an awaited turn");
        (job.stage, job.cohort, job.watched) = (Stage::Queued(task), Some(cohort), true);
    }

    pub fn is_over(&self, id: JobId) -> bool {
        self.graph.job(id).is_none_or(|job| matches!(job.stage, Stage::Over))
    }

    pub fn was_skipped(&self, id: JobId) -> bool {
        self.graph.job(id).is_some_and(|job| job.skipped)
    }

    /// Takes a watched task's outcome, so that no wait reports it again.
    pub fn collect(&mut self, id: JobId) -> Result<()> {
        let Some(failure) = self.graph.job_mut(id).and_then(|job| job.failure.take()) else { return Ok(()) };
        self.graph.visit_marks(id, |mark, _| drop(mark.take_if(|mark| Arc::ptr_eq(mark, &failure))));
        Err(self.failures.report(&failure))
    }

    /// The jobs in all stages.
    pub fn len(&self) -> usize {
        self.graph.len()
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn take_ready(&mut self) -> Option<JobId> {
        self.ready.pop().map(|(_, Reverse(id))| id)
    }

    /// Takes the next ready task only if `turn` must wait for its function to return anyway.
    pub fn take_ready_ahead_of(&mut self, turn: JobId) -> Option<JobId> {
        let &(_, Reverse(next)) = self.ready.peek()?;
        let is_sync = matches!(self.graph.job(next)?.stage, Stage::Queued(Task { work: Work::Sync(_), .. }));
        if is_sync && self.graph.conflict(next, turn) { self.take_ready() } else { None }
    }

    /// Starts a ready task. It is skipped, and fails alike, if one of its variables carries an unreported failure.
    pub fn start(&mut self, id: JobId, beneath: Option<Running>) -> (Start, Running) {
        let mut inherited = None;
        if self.any_marks {
            self.graph.visit_marks(id, |mark, _| {
                inherited = inherited.take().or_else(|| mark.clone().filter(|mark| self.failures.is_unreported(mark)));
            });
        }
        let Some(Stage::Queued(task)) = self.set_stage(id, Stage::Active) else {
            unreachable!("only a queued task is started")
        };
        let job = self.graph.job_mut(id).expect("the job is there");
        (job.beneath, job.failure) = (beneath.map(|beneath| beneath.id), inherited.filter(|_| !task.never_skip));
        job.skipped = job.failure.is_some();
        let running = Running { id, cohort: job.cohort };
        let start = match task.work {
            work if job.skipped => Start::Run(Box::new(move || {
                drop(work);
                Ok(())
            })),
            Work::Sync(run) => Start::Run(run),
            Work::Async { start, finish } => {
                job.stage = Stage::InFlight(finish);
                let cohort = self.cohorts.join(running.cohort);
                Start::Launch { start, call: self.add(&[], Stage::Active, None, Some(cohort)) }
            }
        };
        (start, running)
    }

    /// Claims the one right to complete an asynchronous task. The thread is in that task while it does so.
    pub fn land(&mut self, id: JobId, inside: Option<Running>) -> Result<(Finish, Running)> {
        if self.graph.job(id).is_some_and(|job| matches!(job.stage, Stage::InFlight(_)))
            && let Some(Stage::InFlight(finish)) = self.set_stage(id, Stage::Active)
        {
            let job = self.graph.job_mut(id).expect("the job is there");
            // Beneath a watched task is its pusher's.
            if !job.watched {
                job.beneath = inside.map(|inside| inside.id).filter(|inside| *inside != id);
            }
            return Ok((finish, Running { id, cohort: job.cohort }));
        }
        bail!(Value, "the operation was already completed, or this is not its on_complete object")
    }

    pub fn finish(&mut self, id: JobId, outcome: Result<()>) {
        let Some(job) = self.graph.job_mut(id) else { return };
        if let Err(error) = outcome {
            job.failure = Some(self.failures.add(error));
        }
        if job.watched {
            self.set_stage(id, Stage::Over);
            self.news = true;
        } else {
            self.retire(id);
        }
    }

    /// Ends a job, leaves its failure on the variables that it would have written, and lets the next ones in.
    pub fn retire(&mut self, id: JobId) {
        if let Some(failure) = self.graph.job_mut(id).and_then(|job| job.failure.take()) {
            self.any_marks = true;
            self.graph.visit_marks(id, |mark, access| {
                if access == Access::Write && !mark.as_ref().is_some_and(|mark| self.failures.is_unreported(mark)) {
                    *mark = Some(failure.clone());
                }
            });
        }
        let retired = self.graph.remove(id, |next, job| match &job.stage {
            Stage::Queued(task) => self.ready.push((task.priority, Reverse(next))),
            _ => self.news = true,
        });
        if let Some(job) = retired {
            self.in_progress -= usize::from(job.stage.is_in_progress());
            self.callers_functions -= usize::from(job.is_callers);
            self.news |= job.cohort.is_some_and(|cohort| self.cohorts.leave(cohort));
        }
    }

    fn set_stage(&mut self, id: JobId, stage: Stage) -> Option<Stage> {
        let job = self.graph.job_mut(id)?;
        self.in_progress =
            self.in_progress + usize::from(stage.is_in_progress()) - usize::from(job.stage.is_in_progress());
        Some(std::mem::replace(&mut job.stage, stage))
    }

    /// Reports whatever no wait has yet, and leaves no variable with a failure.
    pub fn report_all(&mut self) -> Result<()> {
        if std::mem::take(&mut self.any_marks) {
            self.graph.clear_marks();
        }
        self.failures.report_all()
    }

    /// In a forked child, ends every job that counts on a thread other than the one that forked.
    pub fn abandon_other_threads(&mut self, inside: Option<Running>) {
        let own: Vec<_> = std::iter::successors(inside.map(|own| own.id), |id| self.graph.job(*id)?.beneath).collect();
        let lost = self.graph.jobs().filter(|(id, job)| !matches!(job.stage, Stage::Queued(_)) && !own.contains(id));
        for id in lost.map(|(id, _)| id).collect::<Vec<_>>() {
            let Some(stage) = self.set_stage(id, Stage::Over) else { continue };
            if let Some(job) = self.graph.job_mut(id).filter(|_| stage.is_in_progress()) {
                let error = error!(Operation, "an operation was still running when this process was forked");
                job.failure = Some(self.failures.add(error));
            }
            // Its destructor is foreign code, which must not run inside `fork`.
            std::mem::forget(stage);
            self.retire(id);
        }
    }

    pub fn refresh(&self, uses: &[Use]) {
        uses.iter().for_each(|(var, _)| self.graph.refresh(var));
    }

    pub fn forget(&mut self, var: &Var) {
        self.graph.forget(var);
    }
}

impl Stage {
    fn is_in_progress(&self) -> bool {
        matches!(self, Self::Active | Self::InFlight(_))
    }
}
