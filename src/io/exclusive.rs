//! An interruptible lock for a file writer or a pipe reader, whose calls may block while they hold it.

use std::cell::RefCell;

use parking_lot::ReentrantMutex;

use crate::error::{Error, Result, ensure, error};
use crate::interrupt;

/// Lets one call at a time use a value. A call that would deadlock gets an error instead.
pub struct Exclusive<T> {
    value: ReentrantMutex<RefCell<T>>,
    process: u32,
}

impl<T> From<T> for Exclusive<T> {
    fn from(value: T) -> Self {
        Self { value: ReentrantMutex::new(RefCell::new(value)), process: std::process::id() }
    }
}

impl<T> Exclusive<T> {
    /// Waits for other threads' calls, and runs `work`. An interrupt ends the wait.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        // A child shares the file's offset with its parent, and may have been forked while the lock was held.
        ensure!(self.is_ours(), Unsupported, "this cannot be used in a forked process; give each process its own file");
        let guard = interrupt::lock(&self.value)?;
        work(&mut *guard.try_borrow_mut().map_err(|_| reentered())?)
    }

    /// Runs `work` only if that needs no waiting.
    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let guard = self.is_ours().then(|| self.value.try_lock())??;
        guard.try_borrow_mut().ok().map(|mut value| work(&mut value))
    }

    fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }
}

/// The error for a call from a signal handler or callback on a file that the interrupted call is using.
pub fn reentered() -> Error {
    error!(Deadlock, "the file is in use by a call that this one has interrupted")
}
