//! Lets a thread hold idle variables for a moment without the lock, and keeps such holds out of a `fork`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::super::sync::{AtomicU32, Striped, thread};
use super::super::variable::{Access, Use};
use super::Scheduler;

/// The most uses of one hold. Each read is compared with each write.
const MOST_USES: usize = 8;

/// What each `fork` in progress adds to every count of the [`Gate`].
const CLOSED: u32 = 1 << 20;

/// Counts the holds in progress. A child could never end another thread's, so a `fork` waits for them.
#[derive(Default)]
pub struct Gate(Striped<AtomicU32>);

impl Gate {
    /// Refuses new holds, and waits for the others. The scheduler must be unlocked, since a hold may need it to end.
    pub fn close(&self) {
        self.0.iter().for_each(|count| _ = count.fetch_add(CLOSED, Relaxed));
        while self.0.iter().any(|count| count.load(Acquire) % CLOSED != 0) {
            thread::yield_now();
        }
    }

    pub fn reopen(&self) {
        self.0.iter().for_each(|count| _ = count.fetch_sub(CLOSED, Release));
    }

    /// In a forked child, also forgets the threads that were being refused, and other forks.
    pub fn reset(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }
}

/// A thread's permission to access variables that were idle, until it is dropped.
pub struct Hold<'a> {
    scheduler: &'static Scheduler,
    count: &'static AtomicU32,
    uses: &'a [Use<'a>],
    /// A bit for each of `uses` whose variable this hold has entered.
    entered: u8,
}

impl Scheduler {
    /// Returns `None` if a variable has other work or poison, if there are many, or during a `fork`.
    #[inline(always)]
    pub fn try_hold<'a>(&'static self, uses: &'a [Use<'a>]) -> Option<Hold<'a>> {
        let mut hold = Hold { scheduler: self, count: self.gate.0.own(), uses, entered: 0 };
        if hold.count.fetch_add(1, Acquire) >= CLOSED || uses.len() > MOST_USES {
            return None;
        }
        for (position, used) in uses.iter().enumerate() {
            let writes_it = |other: &Use| other.access == Access::Write && std::ptr::eq(other.var, used.var);
            if used.access == Access::Write || !uses.iter().any(writes_it) {
                used.var.holders.try_enter(used.access).then(|| hold.entered |= 1 << position)?;
            }
        }
        Some(hold)
    }

    /// Grants a variable to the requests that were queued behind its holders.
    #[cold]
    fn end_hold(&'static self, used: &Use) {
        let mut state = self.lock();
        state.requests.end_hold(used.var);
        state.requests.graph.refresh(used.var);
        self.notify(&mut state);
    }
}

impl Drop for Hold<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        while self.entered != 0 {
            let used = &self.uses[self.entered.trailing_zeros() as usize];
            self.entered &= self.entered - 1;
            if used.var.holders.leave(used.access) {
                self.scheduler.end_hold(used);
            }
        }
        self.count.fetch_sub(1, Release);
    }
}
