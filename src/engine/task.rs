//! The work that the engine can be given.

use super::graph::JobId;
use crate::error::Result;

pub struct Task {
    pub work: Work,
    /// Among tasks whose turn has come, higher goes first.
    pub priority: i32,
    /// Whether to run even when one of its variables carries a failure.
    pub never_skip: bool,
    /// Whether it is a caller's function. That may be waiting for anything, even for the thread that pushed it.
    pub is_callers: bool,
}

/// Whatever the closures own is dropped before the task's variables pass to the next in line.
pub enum Work {
    /// Done when it returns. It is also called if it is skipped, to clean up.
    Sync(Box<dyn FnOnce(Decision) -> Result<()> + Send>),
    /// Done when someone completes the id that `start` is given. `finish` then has the last word on the outcome.
    Async { start: Box<dyn FnOnce(JobId) + Send>, finish: Finish },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Run,
    Skip,
}

pub type Finish = Box<dyn FnOnce(Result<()>) -> Result<()> + Send>;

impl Task {
    pub fn built_in(work: impl FnOnce(Decision) -> Result<()> + Send + 'static) -> Self {
        Self { work: Work::Sync(Box::new(work)), priority: 0, never_skip: false, is_callers: false }
    }
}
