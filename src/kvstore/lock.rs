//! A lock that is held while a caller's code runs, and so must not let that code deadlock.
//!
//! One table for the process says which thread holds, and which waits for, each lock. A wait that would close a cycle
//! in it, or through the engine, is an error. A forked child starts with an empty table, so no lock is held by a thread that it lacks.

use std::ptr;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::engine::{self, Access};
use crate::error::{Result, bail, ensure};
use crate::ndarray::Dense;
use crate::platform::{self, PerProcess};
use crate::{interrupt, nesting};

/// Its address identifies it, so it must have a size.
pub struct Lock(#[expect(dead_code)] u8);

/// Whether the thread that holds a lock may take it again. An updater does so by calling its own store. A signal
/// handler could do so in any wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Reentry {
    Allowed,
    Refused,
}

/// A lock's address and a thread's number.
#[derive(Clone, Copy, PartialEq)]
struct Claim {
    lock: usize,
    thread: usize,
}

struct Hold {
    claim: Claim,
    reentry: Reentry,
    /// The thread's [`nesting::depth`] when it took the lock.
    depth: usize,
}

#[derive(Default)]
struct Table {
    /// A lock that its thread took again is listed again, later.
    held: Vec<Hold>,
    awaited: Vec<Claim>,
}

/// These are the standard library's, since `parking_lot` keeps its waiters in a table that a fork could leave locked.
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
    fn holder(&self, lock: usize) -> Option<(usize, Reentry)> {
        self.held.iter().rfind(|hold| hold.claim.lock == lock).map(|hold| (hold.claim.thread, hold.reentry))
    }

    /// The first hold on the lock, then that on the lock which its thread waits for, and so on.
    fn holds_in_the_way(&self, lock: usize) -> impl Iterator<Item = &Hold> {
        let hold_on = |lock| self.held.iter().find(|hold| hold.claim.lock == lock);
        let next =
            move |hold: &&Hold| hold_on(self.awaited.iter().find(|other| other.thread == hold.claim.thread)?.lock);
        // The chain ends, because no wait that closes a cycle is ever listed.
        std::iter::successors(hold_on(lock), next)
    }

    /// Returns `false` if another thread holds the lock.
    fn try_take(&mut self, claim: Claim, reentry: Reentry) -> Result<bool> {
        match self.holder(claim.lock) {
            Some((thread, _)) if thread != claim.thread => return Ok(false),
            Some((_, Reentry::Refused)) => bail!(
                Deadlock,
                "this thread is in the middle of another call on the store, as when a signal handler runs; \
                 call again once that has returned"
            ),
            _ => self.held.push(Hold { claim, reentry, depth: nesting::depth() }),
        }
        Ok(true)
    }
}

/// Releases the lock when it is dropped.
#[must_use]
pub struct Guard<'a>(&'a Lock);

impl Lock {
    pub const fn new() -> Self {
        Self(0)
    }

    fn claim(&self) -> Claim {
        Claim { lock: ptr::from_ref(self).addr(), thread: platform::thread_number() }
    }

    /// Waits for the lock. `reentry` holds until it is released.
    pub fn acquire(&self, reentry: Reentry) -> Result<Guard<'_>> {
        if !table().try_take(self.claim(), reentry)? {
            interrupt::in_slices(None, |deadline| engine::wait_outside(|| self.acquire_before(deadline, reentry)))?;
        }
        Ok(Guard(self))
    }

    fn acquire_before(&self, deadline: Instant, reentry: Reentry) -> Result<bool> {
        let (claim, mut table) = (self.claim(), table());
        while !table.try_take(claim, reentry)? {
            ensure!(
                table.holds_in_the_way(claim.lock).all(|hold| hold.claim.thread != claim.thread),
                Deadlock,
                "the store's updater is running on another thread, and waits for a store that this thread is updating; \
                 updaters that push to each other's stores cannot run at the same time"
            );
            // A thread may take the lock in a function that it runs during a wait. That outer wait does not keep it.
            let waits_for_us = |hold: &Hold| engine::is_waiting_for_this_task(hold.claim.thread, hold.depth);
            ensure!(
                !table.holds_in_the_way(claim.lock).last().is_some_and(waits_for_us),
                Deadlock,
                "the store's updater is running on another thread, and waits for this engine function; \
                 push to the store outside the function, or do not wait for it in the updater"
            );
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(false) };
            table.awaited.push(claim);
            table = LOCKS.get().released.wait_timeout(table, left).unwrap_or_else(PoisonError::into_inner).0;
            table.awaited.retain(|other| *other != claim);
        }
        Ok(true)
    }

    /// Takes the lock at a moment when `arrays` can be read at once. A failure that they carry is returned, unless
    /// someone has been told of it.
    ///
    /// The work on them may be waiting for a caller's function that needs this lock, so the wait for it comes first.
    /// What other threads queue meanwhile is waited for under the lock, for a time that doubles with each attempt.
    pub fn acquire_when_readable(&self, reentry: Reentry, arrays: impl Fn() -> Vec<Dense>) -> Result<Guard<'_>> {
        fn reads(arrays: &[Dense]) -> Vec<engine::Use<'_>> {
            arrays.iter().map(|array| array.used_for(Access::Read)).collect()
        }
        let mut patience = interrupt::PERIOD;
        loop {
            if let pending @ [_, ..] = &arrays()[..] {
                engine::wait_past_reported(&reads(pending))?;
            }
            let (guard, arrays) = (self.acquire(reentry)?, arrays());
            if arrays.is_empty() || engine::wait(&reads(&arrays), Some(Instant::now() + patience))? {
                return Ok(guard);
            }
            patience *= 2;
        }
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        let (claim, mut table) = (self.0.claim(), table());
        // The claim is missing in a child that was forked while the lock was held.
        if let Some(position) = table.held.iter().rposition(|hold| hold.claim == claim) {
            table.held.remove(position);
        }
        if table.awaited.iter().any(|awaited| awaited.lock == claim.lock) {
            LOCKS.get().released.notify_all();
        }
    }
}
