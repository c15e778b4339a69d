//! Shows tasks to the profiler, and the engine's order to a program's race detector.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::task::{Decision, Task, Work};
use super::variable::{Access, Use};
use crate::observe::Name;
use crate::observe::profiler::TracedTask;
use crate::platform::sanitizers::{self, Token, acquire, release};

/// A variable's tokens for the writes and the reads that have ended, and how a request uses it.
#[derive(Clone, Copy)]
struct Tokens {
    writes: Token,
    reads: Token,
    access: Access,
}

impl Tokens {
    fn of(used: &Use) -> Self {
        let [writes, reads] = used.var.tokens();
        Self { writes, reads, access: used.access }
    }

    fn acquire(&self) {
        acquire(self.writes);
        if self.access == Access::Write {
            acquire(self.reads);
        }
    }

    fn release(&self) {
        release(if self.access == Access::Write { self.writes } else { self.reads });
    }
}

/// The token that every task releases as it ends.
fn every_task() -> Token {
    static PLACE: AtomicU64 = AtomicU64::new(0);
    Token::of(&PLACE)
}

/// Tells the race detector that this thread now follows the earlier work that `uses` conflict with.
#[inline(always)]
pub fn follow(uses: &[Use]) {
    if sanitizers::detects_races() {
        for_each(uses, Tokens::acquire);
    }
}

/// Tells the race detector that later work which conflicts with `uses` follows this thread.
#[inline(always)]
pub fn precede(uses: &[Use]) {
    if sanitizers::detects_races() {
        for_each(uses, Tokens::release);
    }
}

#[cold]
#[inline(never)]
fn for_each(uses: &[Use], tell: fn(&Tokens)) {
    uses.iter().for_each(|used| tell(&Tokens::of(used)));
}

pub fn follow_all_tasks() {
    acquire(every_task());
}

/// What the observers need of one task. Its address is the token between the task and its pusher.
pub struct ObservedTask {
    variables: Vec<Tokens>,
    traced: Option<TracedTask>,
}

impl ObservedTask {
    /// Returns the task with its functions wrapped.
    #[cold]
    pub fn wrap(uses: &[Use], name: &Name, task: Task) -> (Arc<Self>, Task) {
        let observed =
            Arc::new(Self { variables: uses.iter().map(Tokens::of).collect(), traced: TracedTask::new(name) });
        release(Token::of(&*observed));
        let (this, finishing) = (observed.clone(), observed.clone());
        let work = match task.work {
            Work::Sync(run) => Work::Sync(Box::new(move |decision| {
                this.follow();
                let span = this.traced.as_ref().filter(|_| decision == Decision::Run).map(TracedTask::span);
                let outcome = run(decision);
                drop(span);
                this.precede();
                outcome
            })),
            Work::Async { start, finish } => Work::Async {
                start: Box::new(move |id| {
                    this.follow();
                    let _span = this.traced.as_ref().map(TracedTask::start);
                    start(id);
                    release(every_task());
                }),
                finish: Box::new(move |outcome| {
                    finishing.traced.iter().for_each(TracedTask::complete);
                    let outcome = finish(outcome);
                    finishing.precede();
                    outcome
                }),
            },
        };
        (observed, Task { work, ..task })
    }

    /// Orders this thread after the task's push, after the work that the task waited for, and after its end if that has
    /// come.
    pub fn follow(&self) {
        acquire(Token::of(self));
        self.variables.iter().for_each(Tokens::acquire);
    }

    fn precede(&self) {
        self.variables.iter().for_each(Tokens::release);
        release(Token::of(self));
        release(every_task());
    }
}
