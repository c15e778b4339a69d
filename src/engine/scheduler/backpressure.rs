//! Holds pushers back while queued work keeps too much memory alive.
//!
//! Built-in tasks always end, so a pusher can wait for them. A caller's function may be waiting for that very pusher,
//! and nothing tells it from one that is slow. So when only such functions are in the way and no memory comes back in
//! time, the limit doubles, and the time with it. A slow function soon fits into the time, and a waiting one delays
//! its pusher by no more than two [`PATIENCE`]s for each bound's worth of memory that is queued behind it.

use std::time::{Duration, Instant};

use super::waiting::{Help, Woken};
use super::{Locked, Scheduler, State};
use crate::error::Result;

/// How long a pusher waits for callers' functions while the limit is at the bound.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Limit {
    bound: usize,
    /// The limit is this many times the bound.
    factor: u32,
    /// How many pushers are held back.
    pub waiters: usize,
}

impl Limit {
    pub fn new(bound: usize) -> Self {
        Self { bound, factor: 1, waiters: 0 }
    }

    fn bytes(&self) -> usize {
        self.bound.saturating_mul(self.factor as usize)
    }
}

impl State {
    /// Whether held pushers may go on. It is a little below the limit, so that they are not woken for each task.
    pub(super) fn has_room(&self) -> bool {
        self.ledger.held_bytes() <= self.limit.bytes() / 8 * 7
    }
}

impl Scheduler {
    /// Comes before a task is queued.
    #[inline]
    pub(super) fn make_room(&'static self, mut state: Locked<'static>) -> Result<Locked<'static>> {
        let held = state.ledger.held_bytes();
        if state.limit.factor > 1 && held <= state.limit.bound / 2 {
            state.limit.factor = 1;
        }
        if held <= state.limit.bytes() { Ok(state) } else { self.wait_for_room(state) }
    }

    #[cold]
    fn wait_for_room(&'static self, mut state: Locked<'static>) -> Result<Locked<'static>> {
        let (newest, mut least_held) = (state.ledger.newest(), state.ledger.held_bytes());
        loop {
            let factor = state.limit.factor;
            let deadline = Instant::now() + PATIENCE * factor;
            let woken;
            state.limit.waiters += 1;
            (state, woken) = self.block_interruptibly(state, None, Help::AnyBuiltIn, Some(deadline), State::has_room);
            state.limit.waiters = state.limit.waiters.saturating_sub(1);
            self.announce(&mut state);
            if woken? == Woken::Done {
                return Ok(state);
            }
            let held = state.ledger.held_bytes();
            if held >= least_held && !state.ledger.runs_built_in_task(newest) {
                state.limit.factor = state.limit.factor.max(factor.saturating_mul(2));
            }
            least_held = least_held.min(held);
        }
    }
}
