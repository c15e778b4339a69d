//! The synchronization primitives that the scheduler uses. `model.rs` replaces this module with loom's versions.
//!
//! The locks are the standard library's because they keep all their state inline, and so can be held across `fork`.
//! `parking_lot` could pass a lock in the child to a parked thread that only the parent has.

pub use std::sync::atomic::AtomicU32;
pub use std::sync::{Condvar, Mutex, MutexGuard};
pub use std::thread;
use std::time::{Duration, Instant};

use once_cell::race::OnceBool;

use super::scheduler::Thread;
use crate::platform;
pub use crate::platform::Striped;

pub fn with_thread<R>(work: impl FnOnce(&Thread) -> R) -> R {
    thread_local!(static THREAD: Thread = const { Thread::new() });
    THREAD.with(work)
}

/// Calls `done` every `interval` until it returns `true` or `limit` has passed. Returns the last result.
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
