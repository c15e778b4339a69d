//! Lets a binding end a long wait, as Ctrl-C does in Python.
//!
//! Code that can block for long calls [`check`] once per [`PERIOD`]. The binding's function may run signal handlers
//! that call the library, so the caller of `check` must hold no engine grant, and no lock that those calls need.

use std::cell::Cell;
use std::time::{Duration, Instant};

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use crate::error::{Result, ensure};
use crate::{nesting, platform};

/// How long an interrupt may go unnoticed.
pub const PERIOD: Duration = Duration::from_millis(50);

/// A binding's function. It returns 0 to let the calling thread's wait go on.
pub type Check = extern "C" fn() -> std::ffi::c_int;

thread_local!(static CHECK: Cell<Option<Check>> = const { Cell::new(None) });

/// Sets this thread's check function, and returns the previous one.
pub fn set_check(check: Option<Check>) -> Option<Check> {
    CHECK.replace(check)
}

/// Whether [`check`] can fail on this thread. If not, a wait need not wake for it.
pub fn is_possible() -> bool {
    CHECK.get().is_some()
}

/// Fails with kind `Interrupted` if the binding wants this thread's wait to end.
pub fn check() -> Result<()> {
    let Some(check) = CHECK.get() else { return Ok(()) };
    ensure!(nesting::one_deeper(|| suppressed(|| check())) == 0, Interrupted, "the wait was interrupted");
    Ok(())
}

/// Runs `work` with interrupts off. This is for steps that must not stop halfway, and for foreign code.
pub fn suppressed<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Check>);
    impl Drop for Restore {
        fn drop(&mut self) {
            set_check(self.0);
        }
    }
    let _restore = Restore(set_check(None));
    work()
}

/// Calls [`check`] at most once per [`PERIOD`], for loops that run long without blocking. Checking on every iteration
/// would be slow, because a check may have to wait for Python's GIL.
pub struct Throttle {
    next_check: Instant,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { next_check: Instant::now() + PERIOD }
    }
}

impl Throttle {
    pub fn check(&mut self) -> Result<()> {
        if Instant::now() >= self.next_check {
            check()?;
            *self = Self::default();
        }
        Ok(())
    }
}

/// Calls `attempt` repeatedly, each time with a deadline at most one [`PERIOD`] away, and checks for an interrupt in
/// between. Returns `true` as soon as `attempt` does, or `false` at `deadline`.
pub fn in_slices(deadline: Option<Instant>, mut attempt: impl FnMut(Instant) -> Result<bool>) -> Result<bool> {
    loop {
        let next_check = Instant::now() + PERIOD;
        match deadline {
            Some(deadline) if deadline <= next_check => return attempt(deadline),
            _ if attempt(next_check)? => return Ok(true),
            _ => check()?,
        }
    }
}

/// Polls `is_done` until it returns `true`, and checks for interrupts meanwhile. Returns `false` at the deadline.
pub fn poll(deadline: Option<Instant>, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    in_slices(deadline, |slice_end| platform::poll_until(slice_end, &mut is_done))
}

/// Locks `mutex`, and checks for interrupts while it waits. The mutex is reentrant because a check that runs while
/// this thread holds the lock may call the library.
pub fn lock<T>(mutex: &ReentrantMutex<T>) -> Result<ReentrantMutexGuard<'_, T>> {
    loop {
        match mutex.try_lock_for(PERIOD) {
            Some(guard) => return Ok(guard),
            None => check()?,
        }
    }
}
