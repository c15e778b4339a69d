//! What a store needs from the ranks that share it, and the trivial case of a single process.

use std::fmt::{self, Display};

use super::Pairs;
use super::push::Total;
use super::update::Policy;
use crate::error::{Error, Result};
use crate::interrupt;

/// What decides the effect of a push besides its sums. The ranks' values stay equal only if this is the same on all.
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

/// Every rank calls these methods in the same order, once for each call on its store, before that call changes
/// anything. A rank whose own part has failed passes its error, and must get an error back.
pub trait Group: Send + Sync {
    fn rank(&self) -> i32;

    fn size(&self) -> i32;

    fn barrier(&self) -> Result<()>;

    /// Replaces the store's copies of this rank's initial values with the values of rank 0.
    fn broadcast_initial(&self, values: Result<Pairs>) -> Result<Pairs>;

    /// Turns this rank's totals, one for each key of a push, into the totals over all ranks.
    fn all_reduce(&self, totals: Result<Vec<Total>>, config: PushConfig) -> Result<Vec<Total>>;

    /// Fails on all ranks if the updater of a push failed on any. The ranks then compare the `checksum` of the pushed
    /// keys' values, and leave the group if it differs.
    fn confirm_update(&self, outcome: Result<()>, checksum: &dyn Fn() -> Result<u64>) -> Result<()>;

    /// Makes every rank's later calls fail. It is for a rank that could not keep in step with the others.
    fn leave(&self, _cause: &Error) {}
}

/// Runs the rest of a call whose data has arrived. The other ranks finish the call, so this rank must too, or leave.
pub fn finish_or_leave<T>(group: &dyn Group, rest: impl FnOnce() -> Result<T>) -> Result<T> {
    if group.size() == 1 {
        return rest();
    }
    interrupt::suppressed(rest).inspect_err(|error| group.leave(error))
}

/// The group of a store that is not distributed.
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
