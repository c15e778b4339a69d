//! The group of a store that the ranks of an MPI job hold between them. `docs/distributed.md` describes its use.
//!
//! There are no servers. Every rank holds every value, gets the same sum from each push, and applies it itself.

#[allow(unsafe_code)]
mod mpi;

mod launcher;
mod search;

mod channel;
mod collective;
mod session;

mod dense;
mod initial;
mod push;
mod reduce;
mod sparse;
mod staging;

use std::sync::Arc;

use super::Pairs;
use super::group::{Alone, Group, Setup, finish_or_leave};
use super::push::Total;
use crate::error::{Error, ErrorKind, Result, error};
use channel::Channel;
use collective::{Collective, Proposal};
use initial::Broadcast;
use push::Push;
use session::Session;

/// Every rank must call this.
pub fn join() -> Result<Arc<dyn Group>> {
    Ok(match Session::join()? {
        Some((session, channel)) => Arc::new(Ranks { session, channel }),
        None => Arc::new(Alone),
    })
}

struct Ranks {
    session: &'static Session,
    channel: Arc<Channel>,
}

impl Ranks {
    fn run<T>(&self, work: impl FnOnce(&mut Collective) -> Result<T>) -> Result<T> {
        self.session.run(&self.channel, work)
    }
}

impl Group for Ranks {
    fn rank(&self) -> i32 {
        self.session.rank as i32
    }

    fn size(&self) -> i32 {
        self.session.size as i32
    }

    fn barrier(&self) -> Result<()> {
        self.run(|collective| collective.agree(Ok(Proposal::only("is at a barrier"))))
    }

    fn share_initial(&self, values: Result<Pairs>) -> Result<Pairs> {
        let broadcast = self.run(|collective| Broadcast::run(collective, values))?;
        finish_or_leave(self, || broadcast.into_values())
    }

    fn combine(&self, totals: Result<Vec<Total>>, setup: Setup) -> Result<Vec<Total>> {
        let push = self.run(|collective| Push::run(collective, totals, setup))?;
        finish_or_leave(self, || push.into_totals())
    }

    /// This takes a round of its own, because the last push of a job has no next round on which the word could ride.
    fn confirm_update(&self, outcome: Result<()>, checksum: &dyn Fn() -> Result<u64>) -> Result<()> {
        let own = outcome.map(|()| Proposal::only("has run its updater"));
        let failure = match self.run(|collective| collective.agree(own)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => error,
            outcome => return outcome,
        };
        let checksum = checksum();
        let own = checksum.as_ref().map_err(Clone::clone).map(|sum| Proposal::only("has values").with_detail(sum));
        match self.run(|collective| collective.agree(own)) {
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
        self.session.leave(&self.channel, cause);
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.channel.abandon(error!(Handle, "the store was freed"));
        self.session.tidy();
    }
}
