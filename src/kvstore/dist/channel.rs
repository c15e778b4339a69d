//! One store's communicator, from its opening until all ranks know that it is closed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;
use parking_lot::Mutex;

use super::collective::{Collective, Departure, Ending};
use super::mpi::{Communicator, Duplication, sleep_interruptibly, sleep_until};
use crate::error::{Error, Result, bail, ensure};

/// Only a thread that may use MPI may run calls on it, close it, or drop it before it is closed.
pub struct Channel {
    /// Set once it takes no further call.
    why_abandoned: OnceBox<Error>,
    is_in_call: AtomicBool,
    state: Mutex<State>,
}

enum State {
    Opening(Duplication),
    Open(Communicator),
    Leaving(Communicator, Departure),
    Closed,
}

impl State {
    /// Returns `false` while the other ranks have yet to do their part of the opening.
    fn poll_opening(&mut self) -> bool {
        if let Self::Opening(duplication) = self {
            let Some(communicator) = duplication.poll() else { return false };
            *self = Self::Open(communicator);
        }
        true
    }

    /// Ends an open state, with this rank's departure if the others have yet to learn of the end.
    fn end(&mut self, departure: Option<Departure>) {
        if let (Self::Open(communicator), Some(departure)) = (std::mem::replace(self, Self::Closed), departure) {
            *self = Self::Leaving(communicator, departure);
        }
    }
}

impl Channel {
    pub fn new(duplication: Duplication) -> Self {
        Self { why_abandoned: OnceBox::new(), is_in_call: false.into(), state: Mutex::new(State::Opening(duplication)) }
    }

    /// Waits until the channel is open, which the other ranks must be seeing to as well.
    pub fn finish_opening(&self) {
        sleep_until(|| self.state.lock().poll_opening());
    }

    /// Runs one call's rounds. The caller keeps other threads' calls away, and abandons the channel after an interrupt.
    pub fn run<T>(&self, work: impl FnOnce(&mut Collective) -> Result<T>) -> Result<T> {
        ensure!(
            !self.is_in_call.swap(true, Relaxed),
            Deadlock,
            "this thread is waiting for the other ranks in another call on the store, as when a signal handler runs; \
             call again once that has returned"
        );
        let outcome = self.run_in(&mut self.state.lock(), work);
        self.is_in_call.store(false, Relaxed);
        outcome
    }

    fn run_in<T>(&self, state: &mut State, work: impl FnOnce(&mut Collective) -> Result<T>) -> Result<T> {
        if let Some(why) = self.why_abandoned.get() {
            return Err(why.clone());
        }
        sleep_interruptibly(|| state.poll_opening())?;
        let State::Open(communicator) = state else { bail!(Internal, "a closed channel was not abandoned") };
        let mut collective = Collective::new(communicator);
        let outcome = work(&mut collective);
        match collective.into_ending() {
            Some(Ending::RankLeft(why)) => {
                self.abandon(why);
                state.end(None);
            }
            Some(Ending::Interrupted(departure)) => state.end(Some(departure)),
            None => {}
        }
        outcome
    }

    pub fn is_in_call(&self) -> bool {
        self.is_in_call.load(Relaxed)
    }

    /// Makes later calls fail with `why`, and marks the channel to be closed by the next thread that may. Returns
    /// `false` if that was done before.
    pub fn abandon(&self, why: Error) -> bool {
        self.why_abandoned.set(Box::new(why)).is_ok()
    }

    /// Takes an abandoned channel as far towards its end as it can go without waiting. Returns whether it is closed.
    ///
    /// The other ranks get this rank's departure as the answer in their next round, in place of waiting for ever.
    pub fn poll_close(&self) -> bool {
        let Some(mut state) = self.why_abandoned.get().and_then(|_| self.state.try_lock()) else { return false };
        state.poll_opening();
        if let State::Open(communicator) = &*state {
            let departure = Departure::new(communicator);
            state.end(Some(departure));
        }
        if let State::Leaving(communicator, departure) = &mut *state
            && departure.poll(communicator)
        {
            *state = State::Closed;
        }
        matches!(*state, State::Closed)
    }
}
