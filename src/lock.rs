//! A lock that is held while a caller's code runs, and so turns deadlocks into errors.
//!
//! One table for the process says which thread owns, and which threads wait for, each lock. A wait that would close a
//! cycle in the table, or through the engine, fails. A forked child starts with an empty table, so no lock is owned by
//! a thread that the child lacks.

use std::ptr;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::engine::{self, Access};
use crate::error::{Result, bail, ensure};
use crate::ndarray::Dense;
use crate::observe::Category;
use crate::observe::waits::Blocked;
use crate::platform::{self, PerProcess};
use crate::{interrupt, nesting};

/// A lock is identified by its address.
pub struct Lock {
    /// The object that the lock guards, as in "another call on the {noun}".
    pub noun: &'static str,
}

/// Whether the thread that owns a lock may take it again. An updater does so by calling its own store, and a signal
/// handler could do so during any wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Reentry {
    Allowed,
    Refused,
}

/// A thread's request for a lock: the lock's address and the thread's number.
#[derive(Clone, Copy, PartialEq)]
struct Request {
    lock: usize,
    thread: usize,
}

struct Acquisition {
    request: Request,
    reentry: Reentry,
    /// The thread's [`nesting::depth`] when it took the lock.
    depth: usize,
}

#[derive(Default)]
struct Table {
    /// The granted requests, oldest first. A lock that its owner took again appears once more.
    held: Vec<Acquisition>,
    waiting: Vec<Request>,
}

/// The mutex and condvar are std's, since `parking_lot` keeps waiters in a global table that a fork could leave locked.
#[derive(Default)]
struct Locks {
    table: Mutex<Table>,
    released: Condvar,
}

static LOCKS: PerProcess<Locks> = PerProcess::new(Locks::default);

fn table() -> MutexGuard<'static, Table> {
    LOCKS.get().table.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Table {
    /// The outermost acquisition of `lock`, then of the lock that its owner waits for, and so on.
    fn wait_chain(&self, lock: usize) -> impl Iterator<Item = &Acquisition> {
        let first_on = |lock| self.held.iter().find(|held| held.request.lock == lock);
        let next = move |held: &&Acquisition| {
            first_on(self.waiting.iter().find(|other| other.thread == held.request.thread)?.lock)
        };
        // The chain ends, because no wait that closes a cycle is ever listed.
        std::iter::successors(first_on(lock), next)
    }

    /// Returns `false` if another thread owns the lock.
    fn try_acquire(&mut self, lock: &Lock, reentry: Reentry) -> Result<bool> {
        let (request, noun) = (lock.request(), lock.noun);
        match self.held.iter().rfind(|held| held.request.lock == request.lock) {
            Some(latest) if latest.request.thread != request.thread => return Ok(false),
            Some(latest) if latest.reentry == Reentry::Refused => bail!(
                Deadlock,
                "this thread is in the middle of another call on the {noun}, as when a signal handler runs; \
                 call again once that has returned"
            ),
            _ => self.held.push(Acquisition { request, reentry, depth: nesting::depth() }),
        }
        Ok(true)
    }
}

/// Releases the lock when it is dropped.
#[must_use]
pub struct Guard<'a>(&'a Lock);

impl Lock {
    fn request(&self) -> Request {
        Request { lock: ptr::from_ref(self).addr(), thread: platform::thread_number() }
    }

    /// Waits for the lock. `reentry` applies until the guard is dropped.
    pub fn acquire(&self, reentry: Reentry) -> Result<Guard<'_>> {
        if !table().try_acquire(self, reentry)? {
            let _blocked =
                Blocked::begin(Category::Wait, "wait for lock", "a store or table that another thread is using");
            interrupt::in_slices(None, |deadline| engine::block_in_place(|| self.acquire_before(deadline, reentry)))?;
        }
        Ok(Guard(self))
    }

    fn acquire_before(&self, deadline: Instant, reentry: Reentry) -> Result<bool> {
        let (request, noun, mut table) = (self.request(), self.noun, table());
        while !table.try_acquire(self, reentry)? {
            ensure!(
                table.wait_chain(request.lock).all(|held| held.request.thread != request.thread),
                Deadlock,
                "the store's updater is running on another thread, and waits for a store that this thread is updating; \
                 updaters that push to each other's stores cannot run at the same time"
            );
            // The owner may have taken the lock in a task that it runs during a wait. `depth` excludes that outer wait,
            // which does not block the owner.
            let waits_for_us = |held: &Acquisition| engine::is_waiting_for_this_task(held.request.thread, held.depth);
            ensure!(
                !table.wait_chain(request.lock).last().is_some_and(waits_for_us),
                Deadlock,
                "another thread is in a call on the {noun}, as in an updater, and waits for this engine function; \
                 call the {noun} outside the function, or do not wait for the function there"
            );
            let Some(remaining) = deadline.checked_duration_since(Instant::now()) else { return Ok(false) };
            table.waiting.push(request);
            table = LOCKS.get().released.wait_timeout(table, remaining).unwrap_or_else(PoisonError::into_inner).0;
            table.waiting.retain(|other| *other != request);
        }
        Ok(true)
    }

    /// Takes the lock at a moment when no write to `arrays` is queued. Fails if one of them is poisoned and the failure
    /// has not been reported yet.
    ///
    /// A queued write may be waiting for a callback that needs this lock, so the arrays are first waited for without
    /// it. Writes that other threads queue meanwhile are waited for under the lock, with a timeout that doubles on each
    /// attempt.
    pub fn acquire_when_readable(&self, reentry: Reentry, arrays: impl Fn() -> Vec<Dense>) -> Result<Guard<'_>> {
        fn reads(arrays: &[Dense]) -> Vec<engine::Use<'_>> {
            arrays.iter().map(|array| array.used_for(Access::Read)).collect()
        }
        let mut timeout = interrupt::PERIOD;
        loop {
            if let pending @ [_, ..] = &arrays()[..] {
                engine::wait_ignoring_reported(&reads(pending))?;
            }
            let (guard, arrays) = (self.acquire(reentry)?, arrays());
            if arrays.is_empty() || engine::wait(&reads(&arrays), Some(Instant::now() + timeout))? {
                return Ok(guard);
            }
            timeout *= 2;
        }
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        let (request, mut table) = (self.0.request(), table());
        // The entry is missing in a child that was forked while the lock was held.
        if let Some(position) = table.held.iter().rposition(|held| held.request == request) {
            table.held.remove(position);
        }
        if table.waiting.iter().any(|waiting| waiting.lock == request.lock) {
            LOCKS.get().released.notify_all();
        }
    }
}
