//! The group of a store that the ranks of an MPI job hold between them. `docs/distributed.md` describes its use.
//!
//! There are no servers. Every rank holds every value, gets the same sum from each push, and applies it itself.

#[allow(unsafe_code)]
mod mpi;

mod launcher;
mod search;

mod channel;
mod meeting;
mod session;

mod dense;
mod initial;
mod push;
mod reduce;
mod sparse;
mod staging;

use std::sync::Arc;

use super::Pairs;
use super::group::{Alone, Group};
use super::push::Total;
use crate::error::Result;
use channel::Channel;
use initial::Broadcast;
use meeting::{Agenda, Meeting};
use push::Push;
use session::Session;

/// Every rank must call this.
pub fn join() -> Result<Box<dyn Group>> {
    Ok(match Session::join()? {
        Some(session) => Box::new(Ranks { session, channel: session.open()? }),
        None => Box::new(Alone),
    })
}

struct Ranks {
    session: &'static Session,
    channel: Arc<Channel>,
}

impl Ranks {
    fn meet<T>(&self, work: impl FnOnce(&mut Meeting) -> Result<T>) -> Result<T> {
        self.session.check_usable()?;
        self.channel.meet(work)
    }
}

impl Group for Ranks {
    fn rank(&self) -> i32 {
        self.channel.rank as i32
    }

    fn size(&self) -> i32 {
        self.channel.size as i32
    }

    fn barrier(&self) -> Result<()> {
        self.meet(|meeting| meeting.agree(Ok(Agenda::only("is at a barrier"))))
    }

    fn share_initial(&self, values: Result<Pairs>) -> Result<Pairs> {
        self.meet(|meeting| Broadcast::run(meeting, values))?.into_values().inspect_err(|_| self.leave())
    }

    fn combine(&self, totals: Result<Vec<Total>>) -> Result<Vec<Total>> {
        self.meet(|meeting| Push::run(meeting, totals))?.into_totals().inspect_err(|_| self.leave())
    }

    fn leave(&self) {
        self.channel.abandon();
        self.session.tidy();
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.leave();
    }
}
