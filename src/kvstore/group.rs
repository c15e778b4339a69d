//! The processes that hold one store between them.

use std::fmt::{self, Display};

use super::Pairs;
use super::push::Total;
use super::update::Policy;
use crate::error::{Error, Result};
use crate::interrupt;

/// What decides the effect of a push besides its sums. Members stay alike only if they have the same.
#[derive(Clone, Copy, Hash)]
pub struct PushConfig<'a> {
    pub policy: &'a Policy,
    /// The checksum of an optimizer's state that was loaded since its last step, or 0.
    pub loaded_state: u64,
}

impl Display for PushConfig<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.loaded_state {
            0 => self.policy.fmt(f),
            checksum => write!(f, "{} and newly loaded state with checksum {checksum:016x}", self.policy),
        }
    }
}

/// Each member calls these in the same order, once for each call on its store, before that call changes anything. One
/// whose own part has failed still calls, with its error, and must get an error back.
pub trait Group: Send + Sync {
    fn rank(&self) -> i32;

    fn size(&self) -> i32;

    fn barrier(&self) -> Result<()>;

    /// Turns the store's own copies of this member's initial values into those of rank 0.
    fn broadcast_initial(&self, values: Result<Pairs>) -> Result<Pairs>;

    /// Turns this member's totals, one for each key of a push, into the totals over all members.
    fn all_reduce(&self, totals: Result<Vec<Total>>, config: PushConfig) -> Result<Vec<Total>>;

    /// Fails on all members if the updater of a push failed on any. They then compare the `checksum` of the push's
    /// keys, and leave unless it is the same.
    fn confirm_update(&self, outcome: Result<()>, checksum: &dyn Fn() -> Result<u64>) -> Result<()>;

    /// Makes every member's later calls fail, for one that could not keep in step with the others.
    fn leave(&self, _cause: &Error) {}
}

/// Runs the rest of a call whose data has arrived. The other members go on with it, so this one must too, or leave.
pub fn finish_or_leave<T>(group: &dyn Group, rest: impl FnOnce() -> Result<T>) -> Result<T> {
    if group.size() == 1 {
        return rest();
    }
    interrupt::suppressed(rest).inspect_err(|error| group.leave(error))
}

/// The group of a store that one process has to itself.
pub struct SingleProcess;

impl Group for SingleProcess {
    fn rank(&self) -> i32 {
        0
    }

    fn size(&self) -> i32 {
        1
    }

    fn barrier(&self) -> Result<()> {
        Ok(())
    }

    fn broadcast_initial(&self, values: Result<Pairs>) -> Result<Pairs> {
        values
    }

    fn all_reduce(&self, totals: Result<Vec<Total>>, _: PushConfig) -> Result<Vec<Total>> {
        totals
    }

    fn confirm_update(&self, outcome: Result<()>, _: &dyn Fn() -> Result<u64>) -> Result<()> {
        outcome
    }
}
