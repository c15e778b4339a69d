//! Makes each operator call that updates an array one step for other threads.
//!
//! Some calls read their output in one task and write it in a later one: those with a sparse operand, and those that
//! must first copy an overlapping input. Another thread's update between the two would be lost. So every call whose
//! output is also an input holds a lock while it pushes its tasks.
//!
//! The holder may have to wait for a callback task, which may itself wait for a thread that wants the lock. The holder
//! then gives up as if interrupted, which changes nothing, and tries again after the other threads.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use crate::error::{Result, catch_panic};
use crate::ndarray::{Array, NDArray};
use crate::platform::PerProcess;
use crate::{engine, interrupt};

/// Arrays share the locks by a hash of their identity.
const LOCK_BITS: u32 = 9;

static LOCKS: PerProcess<Box<[Lock]>> = PerProcess::new(|| (0..1 << LOCK_BITS).map(|_| Lock::default()).collect());

#[derive(Default)]
#[repr(align(64))]
pub struct Lock {
    mutex: ReentrantMutex<()>,
    waiters: AtomicUsize,
}

/// The state of this thread's call that holds a lock, for [`should_give_up`].
#[derive(Clone, Copy)]
struct Holder {
    lock: &'static Lock,
    callers_check: Option<interrupt::Check>,
    keeps_until: Instant,
    has_given_up: bool,
}

thread_local!(static HOLDER: Cell<Option<Holder>> = const { Cell::new(None) });

/// A number that is the same for all views of one storage.
fn identity(array: &NDArray) -> Option<usize> {
    Some(match array.get()? {
        Array::Dense(dense) => ptr::from_ref(&**dense.storage()).addr(),
        Array::Sparse(sparse) => sparse.identity(),
    })
}

impl Lock {
    /// The lock for `output`, or `None` unless it is among the inputs.
    pub fn of(output: &NDArray, inputs: &[&NDArray]) -> Option<&'static Self> {
        let updated = identity(output).filter(|output| inputs.iter().any(|input| identity(input) == Some(*output)))?;
        Some(&LOCKS.get()[updated.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (usize::BITS - LOCK_BITS)])
    }

    /// Runs a call that never waits for a callback task.
    pub fn hold(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let _guard = self.acquire()?;
        call()
    }

    /// Runs a call that may wait for a callback task, and repeats it each time that it has to give up the lock.
    pub fn hold_while_waiting(&'static self, call: impl Fn() -> Result<()>) -> Result<()> {
        // The time for which the lock is kept grows, so that calls which wait long for built-in work all finish.
        let mut keep_for = Duration::ZERO;
        loop {
            let (guard, callers_check) = (self.acquire()?, interrupt::set_check(Some(should_give_up)));
            let holder =
                Holder { lock: self, callers_check, keeps_until: Instant::now() + keep_for, has_given_up: false };
            let outer = HOLDER.replace(Some(holder));
            let outcome = catch_panic(&call);
            interrupt::set_check(callers_check);
            if !HOLDER.replace(outer).is_some_and(|holder| holder.has_given_up) || outcome.is_ok() {
                return outcome;
            }
            ReentrantMutexGuard::unlock_fair(guard);
            keep_for = 2 * (keep_for + interrupt::PERIOD);
        }
    }

    /// Runs `call` unless another thread has the lock.
    pub fn try_hold<R>(&self, call: impl FnOnce() -> Option<R>) -> Option<R> {
        self.mutex.try_lock().and_then(|_guard| call())
    }

    fn acquire(&self) -> Result<ReentrantMutexGuard<'_, ()>> {
        if let Some(guard) = self.mutex.try_lock() {
            return Ok(guard);
        }
        self.waiters.fetch_add(1, Relaxed);
        let guard = interrupt::lock(&self.mutex);
        self.waiters.fetch_sub(1, Relaxed);
        guard
    }
}

extern "C" fn should_give_up() -> c_int {
    let Some(holder) = HOLDER.get() else { return 0 };
    if holder.callers_check.is_some_and(|check| check() != 0) {
        return 1;
    }
    let is_wanted = holder.lock.waiters.load(Relaxed) > 0 && Instant::now() >= holder.keeps_until;
    let has_given_up = is_wanted && engine::has_callbacks();
    HOLDER.set(Some(Holder { has_given_up, ..holder }));
    has_given_up.into()
}
