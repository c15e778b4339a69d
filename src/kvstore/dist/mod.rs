//! Keeps a store's values equal on all ranks of an MPI job. `docs/distributed.md` describes its use.
//!
//! There are no servers. Every rank holds every value, gets the same sum from each push, and applies it itself.

mod init;
mod push;
mod sums;

use std::fmt::{self, Display};

use super::Pairs;
use super::push::Total;
use crate::collective::{Client, Fingerprint, ProcessGroup};
use crate::error::{Error, ErrorKind, Result, error};
use crate::interrupt;
use crate::ndarray::Dense;
use init::Broadcast;
use push::Push;
use sums::Sums;

/// The ranks that share a store. It holds no process group if this process is the only rank.
///
/// Every rank calls the collective methods in the same order, once for each call on its store, before that call changes
/// anything. A rank whose own part has failed passes its error, and gets an error back.
pub struct Group(Option<ProcessGroup>);

impl Group {
    /// If `is_distributed`, every rank must call this.
    pub fn new(is_distributed: bool) -> Result<Self> {
        const STORE: Client = Client { noun: "store", local_verb: "pull" };
        Ok(Self(if is_distributed { ProcessGroup::join(&STORE)? } else { None }))
    }

    pub fn rank(&self) -> i32 {
        self.0.as_ref().map_or(0, ProcessGroup::rank) as i32
    }

    pub fn size(&self) -> i32 {
        self.0.as_ref().map_or(1, ProcessGroup::size) as i32
    }

    pub fn barrier(&self) -> Result<()> {
        self.agree(Ok(Fingerprint::new("is at a barrier")))
    }

    fn agree(&self, own: Result<Fingerprint>) -> Result<()> {
        let Some(ranks) = &self.0 else { return own.map(drop) };
        ranks.run(|call| call.agree(own))
    }

    /// Replaces the store's copies of this rank's initial values with the values of rank 0.
    pub fn broadcast_initial(&self, values: Result<Pairs>) -> Result<Pairs> {
        let Some(ranks) = &self.0 else { return values };
        let broadcast = ranks.run(|call| Broadcast::run(call, values))?;
        self.finish_or_leave(|| broadcast.into_values())
    }

    /// Turns this rank's totals, one for each key of a push, into the totals over all ranks.
    pub fn all_reduce(&self, totals: Result<Vec<Total>>, config: PushConfig) -> Result<Vec<Total>> {
        let Some(ranks) = &self.0 else { return totals };
        let push = ranks.run(|call| Push::run(call, totals, config))?;
        self.finish_or_leave(|| push.into_totals())
    }

    /// Sums each array over all ranks. A process that is alone gets its own arrays back.
    pub fn sum_arrays(&self, values: Result<Vec<Dense>>) -> Result<Vec<Dense>> {
        let Some(ranks) = &self.0 else { return values };
        ranks.run(|call| Sums::run(call, values))?.into_arrays()
    }

    /// Fails on all ranks unless each has read a checkpoint with this checksum.
    pub fn agree_on_checkpoint(&self, checksum: Result<u64>) -> Result<()> {
        let detail = checksum.map(|checksum| format!("checksum {checksum:016x}"));
        self.agree(
            detail.as_ref().map_err(Clone::clone).map(|it| Fingerprint::new("loads a checkpoint").with_detail(it)),
        )
    }

    /// Fails on all ranks if the updater of a push failed on any. The ranks then compare the `checksum` of the pushed
    /// keys' values, and leave the group if it differs.
    ///
    /// The outcome takes a round of its own. It cannot travel with the next call, because the last push has none.
    pub fn confirm_update(&self, outcome: Result<()>, checksum: impl FnOnce() -> Result<u64>) -> Result<()> {
        let failure = match self.agree(outcome.map(|()| Fingerprint::new("has run its updater"))) {
            Err(error) if error.kind() != ErrorKind::Interrupted => error,
            outcome => return outcome,
        };
        let checksum = checksum();
        let own = checksum.as_ref().map_err(Clone::clone).map(|sum| Fingerprint::new("has values").with_detail(sum));
        match self.agree(own) {
            Ok(()) => Err(failure),
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            Err(_) => {
                let error = error!(Operation, "{failure}; the ranks' values now differ, so create a new store");
                self.leave(&error);
                Err(error)
            }
        }
    }

    /// Runs the rest of a call whose data has arrived. The other ranks finish it, so this rank must too, or leave.
    pub fn finish_or_leave<T>(&self, rest: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(ranks) = &self.0 else { return rest() };
        interrupt::suppressed(rest).inspect_err(|error| ranks.leave(error))
    }

    /// Makes every rank's later calls fail. It is for a rank that could not keep in step with the others.
    pub fn leave(&self, cause: &Error) {
        self.0.iter().for_each(|ranks| ranks.leave(cause));
    }
}

/// What decides the effect of a push besides its sums. The ranks' values stay equal only if this is the same on all.
#[derive(Clone, Copy, Hash)]
pub struct PushConfig<'a> {
    /// The description of what the push does with each sum.
    pub policy: &'a str,
    /// The checksum of an optimizer's state that was loaded since its last step, or 0.
    pub loaded_state: u64,
}

impl Display for PushConfig<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.loaded_state {
            0 => f.write_str(self.policy),
            checksum => write!(f, "{} and newly loaded state with checksum {checksum:016x}", self.policy),
        }
    }
}
