//! Lets a binding end a long wait, as Ctrl-C does in Python.
//!
//! Whatever can block for long wakes once in each [`PERIOD`] and calls [`check`]. The binding's function may run
//! signal handlers, which may call the library, so the caller must hold no lock and no turn in the engine.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use crate::error::{Result, ensure};
use crate::platform;

/// How long an interrupt may go unnoticed.
pub const PERIOD: Duration = Duration::from_millis(50);

/// Returns whether the calling thread's wait is to end.
pub type Check = Box<dyn Fn() -> bool + Send + Sync>;

static CHECK: ArcSwapOption<Check> = ArcSwapOption::const_empty();

thread_local!(static IS_SUPPRESSED: Cell<bool> = const { Cell::new(false) });

pub fn set_check(check: Option<Check>) {
    CHECK.store(check.map(Arc::new));
}

/// Whether [`check`] can fail on this thread. If not, a wait need not wake for it.
pub fn is_possible() -> bool {
    !IS_SUPPRESSED.get() && CHECK.load().is_some()
}

/// Fails with kind `Interrupted` if the binding wants this thread's wait to end.
pub fn check() -> Result<()> {
    let check = if IS_SUPPRESSED.get() { None } else { CHECK.load_full() };
    ensure!(!check.is_some_and(|check| check()), Interrupted, "the wait was interrupted");
    Ok(())
}

/// Runs `work` with no interrupts, for a step that must not stop halfway.
#[inline]
pub fn suppressed<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_SUPPRESSED.set(self.0);
        }
    }
    let _restore = Restore(IS_SUPPRESSED.replace(true));
    work()
}

/// Calls `attempt` with one near deadline after another, and checks for an interrupt in between. Returns `true` as
/// soon as `attempt` does, or `false` at `deadline`.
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

/// Asks `is_done` until it says yes. Returns `false` at the deadline.
pub fn poll(deadline: Option<Instant>, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    in_slices(deadline, |slice_end| platform::poll_until(slice_end, &mut is_done))
}
