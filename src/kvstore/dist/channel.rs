//! One store's line to the other ranks, from its opening until all know that it is closed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::meeting::{self, Meeting};
use super::mpi::{Communicator, Parting};
use crate::error::{Error, Result, error};

/// Only a thread that may use MPI may meet on it, close it, or drop it before it is closed.
pub struct Channel {
    pub rank: usize,
    pub size: usize,
    is_abandoned: AtomicBool,
    state: Mutex<State>,
}

enum State {
    Open(Communicator),
    /// With this rank's farewell, while that is in flight.
    Closed(Error, Option<Parting>),
}

impl Channel {
    pub fn new(communicator: Communicator) -> Self {
        let (rank, size) = (communicator.rank(), communicator.size());
        Self { rank, size, is_abandoned: false.into(), state: Mutex::new(State::Open(communicator)) }
    }

    /// Runs one call's part of the protocol.
    pub fn meet<T>(&self, work: impl FnOnce(&mut Meeting) -> Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        let mut meeting = match &*state {
            State::Open(communicator) => Meeting::new(communicator),
            State::Closed(why, _) => return Err(why.clone()),
        };
        let outcome = work(&mut meeting);
        if let Some(why) = meeting.into_departure() {
            *state = State::Closed(why, None);
        }
        outcome
    }

    pub fn is_busy(&self) -> bool {
        self.state.is_locked()
    }

    /// Marks the channel to be closed by the next thread that may.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// Says farewell, if that is still to do, and returns whether it has been heard. It is the answer that the other
    /// ranks get in their next call, in place of waiting for ever.
    pub fn close(&self) -> bool {
        let mut state = self.state.lock();
        let why = error!(System, "this rank has left the store, having failed to apply a push that the others did");
        let (why, parting) = match std::mem::replace(&mut *state, State::Closed(why.clone(), None)) {
            State::Open(communicator) => (why, Some(meeting::say_farewell(communicator))),
            State::Closed(why, parting) => (why, parting),
        };
        let parting = parting.and_then(Parting::poll);
        let is_heard = parting.is_none();
        *state = State::Closed(why, parting);
        is_heard
    }
}
