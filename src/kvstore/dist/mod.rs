//! Keeps a store's values equal on all ranks of an MPI job. `docs/distributed.md` describes its use.
//!
//! There are no servers. Every rank holds every value, gets the same sum from each push, and applies it itself.

mod init;
mod push;

use std::sync::Arc;

use super::Pairs;
use super::group::{Group, PushConfig, SingleProcess, finish_or_leave};
use super::push::Total;
use crate::collective::{Client, Fingerprint, ProcessGroup};
use crate::error::{Error, ErrorKind, Result, error};
use init::Broadcast;
use push::Push;

/// The group for a new distributed store. Every rank must call this.
pub fn join() -> Result<Arc<dyn Group>> {
    Ok(match ProcessGroup::join(&Client { noun: "store", local_verb: "pull" })? {
        Some(group) => Arc::new(group),
        None => Arc::new(SingleProcess),
    })
}

impl Group for ProcessGroup {
    fn rank(&self) -> i32 {
        ProcessGroup::rank(self) as i32
    }

    fn size(&self) -> i32 {
        ProcessGroup::size(self) as i32
    }

    fn barrier(&self) -> Result<()> {
        self.run(|call| call.agree(Ok(Fingerprint::new("is at a barrier"))))
    }

    fn broadcast_initial(&self, values: Result<Pairs>) -> Result<Pairs> {
        let broadcast = self.run(|call| Broadcast::run(call, values))?;
        finish_or_leave(self, || broadcast.into_values())
    }

    fn all_reduce(&self, totals: Result<Vec<Total>>, config: PushConfig) -> Result<Vec<Total>> {
        let push = self.run(|call| Push::run(call, totals, config))?;
        finish_or_leave(self, || push.into_totals())
    }

    /// The outcome takes a round of its own. It cannot travel with the next call, because the last push has none.
    fn confirm_update(&self, outcome: Result<()>, checksum: &dyn Fn() -> Result<u64>) -> Result<()> {
        let own = outcome.map(|()| Fingerprint::new("has run its updater"));
        let failure = match self.run(|call| call.agree(own)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => error,
            outcome => return outcome,
        };
        let checksum = checksum();
        let own = checksum.as_ref().map_err(Clone::clone).map(|sum| Fingerprint::new("has values").with_detail(sum));
        match self.run(|call| call.agree(own)) {
            Ok(()) => Err(failure),
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            Err(_) => {
                let error = error!(Operation, "{failure}; the ranks' values now differ, so create a new store");
                self.leave(&error);
                Err(error)
            }
        }
    }

    fn leave(&self, cause: &Error) {
        ProcessGroup::leave(self, cause);
    }
}
