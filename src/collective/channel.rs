//! The life cycle of one process group's communicator, from its opening until all ranks know that it is closed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;
use parking_lot::Mutex;

use super::Client;
use super::call::{Call, CloseReason, LeaveNotice, Watcher};
use super::mpi::{Communicator, PendingCommunicator, sleep_interruptibly, sleep_until};
use super::watch::Wait;
use crate::error::{Error, Result, bail, ensure};

/// Only a thread that may call MPI may run a call on a channel, close it, or drop it while it is open.
pub struct Channel {
    /// The number of channels that were opened before this one.
    number: u64,
    /// The error for later calls, once the channel is abandoned.
    why_abandoned: OnceBox<Error>,
    is_in_call: AtomicBool,
    state: Mutex<State>,
}

enum State {
    Opening(PendingCommunicator),
    Open(Communicator),
    Leaving(Communicator, LeaveNotice),
    Closed,
}

impl State {
    /// Returns `false` while the communicator is still being duplicated.
    fn poll_opening(&mut self) -> bool {
        if let Self::Opening(pending) = self {
            let Some(communicator) = pending.poll() else { return false };
            *self = Self::Open(communicator);
        }
        true
    }

    /// Leaves the open state. `notice` is `None` if the other ranks already know that the channel is closed.
    fn close(&mut self, notice: Option<LeaveNotice>) {
        if let (Self::Open(communicator), Some(notice)) = (std::mem::replace(self, Self::Closed), notice) {
            *self = Self::Leaving(communicator, notice);
        }
    }
}

impl Channel {
    pub fn new(number: u64, pending: PendingCommunicator) -> Self {
        Self {
            number,
            why_abandoned: OnceBox::new(),
            is_in_call: false.into(),
            state: Mutex::new(State::Opening(pending)),
        }
    }

    /// Waits until the channel is open. The other ranks must be opening it too.
    pub fn finish_opening(&self) {
        sleep_until(|| self.state.lock().poll_opening());
    }

    /// Runs one collective call, and fails if another is running. After an interrupt, or if the channel
    /// [is leaving](Self::is_leaving), the caller must abandon it. A long wait ends if `check` fails.
    pub fn run<T>(
        &self,
        client: &Client,
        check: &dyn Fn(&mut Wait) -> Result<()>,
        work: impl FnOnce(&mut Call) -> Result<T>,
    ) -> Result<T> {
        ensure!(
            !self.is_in_call.swap(true, Relaxed),
            Deadlock,
            "this thread is waiting for the other ranks in another call on the {}, as when a signal handler runs; \
             call again once that has returned",
            client.noun
        );
        let outcome = self.run_in(&mut self.state.lock(), client, Watcher { group: self.number, check }, work);
        self.is_in_call.store(false, Relaxed);
        outcome
    }

    fn run_in<T>(
        &self,
        state: &mut State,
        client: &Client,
        watcher: Watcher,
        work: impl FnOnce(&mut Call) -> Result<T>,
    ) -> Result<T> {
        if let Some(why) = self.why_abandoned.get() {
            return Err(why.clone());
        }
        sleep_interruptibly(|| Ok(state.poll_opening()))?;
        let State::Open(communicator) = state else { bail!(Internal, "a closed channel was not abandoned") };
        let mut call = Call::new(communicator, client, watcher);
        let outcome = work(&mut call);
        match call.close_reason {
            Some(CloseReason::RankLeft(why)) => {
                self.abandon(why);
                state.close(None);
            }
            Some(CloseReason::StoppedWaiting(notice)) => state.close(Some(notice)),
            None => {}
        }
        outcome
    }

    /// Whether this rank has stopped waiting for a round that is still in flight.
    pub fn is_leaving(&self) -> bool {
        self.state.try_lock().is_some_and(|state| matches!(*state, State::Leaving(..)))
    }

    pub fn is_in_call(&self) -> bool {
        self.is_in_call.load(Relaxed)
    }

    /// Makes later calls fail with `why`, and lets [`Self::poll_close`] close the channel. Returns `false` if it was
    /// already abandoned.
    pub fn abandon(&self, why: Error) -> bool {
        self.why_abandoned.set(Box::new(why)).is_ok()
    }

    /// Advances the closing of an abandoned channel without blocking, and returns whether it is closed.
    ///
    /// The other ranks receive this rank's leave notice in their next round, and so do not wait for ever.
    pub fn poll_close(&self) -> bool {
        let Some(mut state) = self.why_abandoned.get().and_then(|_| self.state.try_lock()) else { return false };
        state.poll_opening();
        if let State::Open(communicator) = &*state {
            let notice = LeaveNotice::send(communicator, None);
            state.close(Some(notice));
        }
        if let State::Leaving(communicator, notice) = &mut *state
            && notice.poll(communicator)
        {
            *state = State::Closed;
        }
        matches!(*state, State::Closed)
    }
}
