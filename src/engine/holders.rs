//! The atomic word through which a thread holds an idle variable without the scheduler's lock.
//!
//! A variable is *tracked* from the time that the graph first queues a request on it, until the scheduler sees that the
//! graph has no state for it. A tracked variable admits no new holder. The graph counts those that it found there as
//! one request, which the last of them ends.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::sync::AtomicU32;
use super::variable::Access;

/// The bits below this one count readers.
const WRITER: u32 = 1 << 30;
const TRACKED: u32 = 1 << 31;

#[derive(Default)]
pub struct Holders(AtomicU32);

fn share(access: Access) -> u32 {
    if access == Access::Write { WRITER } else { 1 }
}

impl Holders {
    /// Whether the variable is neither held nor tracked.
    pub fn is_idle(&self) -> bool {
        self.0.load(Acquire) == 0
    }

    pub fn is_tracked(&self) -> bool {
        self.0.load(Acquire) & TRACKED != 0
    }

    /// Fails if the variable is tracked, or has a holder that conflicts.
    pub fn try_enter(&self, access: Access) -> bool {
        let limit = if access == Access::Write { 1 } else { WRITER };
        self.0.fetch_update(Acquire, Relaxed, |word| (word < limit).then(|| word + share(access))).is_ok()
    }

    /// Returns whether the graph is waiting to hear that the last holder has left.
    #[must_use]
    pub fn leave(&self, access: Access) -> bool {
        self.0.fetch_sub(share(access), AcqRel) == TRACKED | share(access)
    }

    /// Marks the variable as tracked, and returns the access of its holders if it has any.
    pub fn track(&self) -> Option<Access> {
        match self.0.fetch_or(TRACKED, AcqRel) & !TRACKED {
            0 => None,
            WRITER => Some(Access::Write),
            _ => Some(Access::Read),
        }
    }

    pub fn untrack(&self) {
        self.0.fetch_and(!TRACKED, Release);
    }
}
