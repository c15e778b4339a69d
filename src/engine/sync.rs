//! What the scheduler is built from. The model check swaps these for loom's.
//!
//! The locks are the standard library's because they can be held across `fork`: all their state is in themselves,
//! while `parking_lot` would hand a lock in the child to a thread that only the parent has.

pub use std::sync::{Condvar, Mutex, MutexGuard};
pub use std::thread;
use std::time::{Duration, Instant};

use once_cell::race::OnceBool;

use super::scheduler::Thread;
use crate::platform;

#[inline]
pub fn with_thread<R>(work: impl FnOnce(&Thread) -> R) -> R {
    thread_local!(static THREAD: Thread = const { Thread::new() });
    THREAD.with(work)
}

/// Asks `done` every `interval` until it says yes or `limit` has passed, and returns its last answer.
pub fn spin_until(limit: Duration, interval: Duration, done: impl Fn() -> bool) -> bool {
    // With one core, spinning only delays the thread that is waited for.
    static IS_USEFUL: OnceBool = OnceBool::new();
    let is_useful = IS_USEFUL.get_or_init(|| platform::cores() > 1);
    let (start, mut next) = (Instant::now(), interval);
    while is_useful && next <= limit {
        std::hint::spin_loop();
        let spent = start.elapsed();
        if spent >= next {
            if done() {
                return true;
            }
            next = spent + interval;
        }
    }
    false
}
