//! A task: the unit of work that the engine queues.

use super::graph::RequestId;
use crate::error::Result;

pub struct Task {
    pub work: Work,
    /// Among ready tasks, a higher priority runs first.
    pub priority: i32,
    /// Whether to run even when one of the task's variables is poisoned.
    pub never_skip: bool,
    /// Whether the function is a user's, and so may block on anything, even on the thread that pushed it.
    pub is_callback: bool,
}

/// A task's function. What the closures own is dropped before the task's variables are granted to the next request.
pub enum Work {
    /// Ends when the closure returns. A skipped task's closure is called too, with [`Decision::Skip`], to clean up.
    Sync(Box<dyn FnOnce(Decision) -> Result<()> + Send>),
    /// Ends when `engine::complete` is called with the id that `start` receives. `finish` then maps the outcome.
    Async { start: Box<dyn FnOnce(RequestId) + Send>, finish: Finish },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Run,
    Skip,
}

pub type Finish = Box<dyn FnOnce(Result<()>) -> Result<()> + Send>;

impl Task {
    pub fn built_in(work: impl FnOnce(Decision) -> Result<()> + Send + 'static) -> Self {
        Self { work: Work::Sync(Box::new(work)), priority: 0, never_skip: false, is_callback: false }
    }
}
