//! Blocks pushers while queued tasks keep too much memory alive.
//!
//! Built-in tasks always end, so a pusher can safely wait for them. A callback may be waiting for the pusher itself,
//! which looks the same as a slow callback. So if only callbacks are running and no memory is freed within a timeout,
//! the limit and the timeout both double. A slow callback soon fits within the timeout. A callback that waits for its
//! pusher costs the pusher at most two [`CALLBACK_TIMEOUT`]s for each `bound` bytes that are queued behind it.

use std::time::{Duration, Instant};

use super::super::requests::WaitOutcome;
use super::blocking::MayRun;
use super::{Locked, Scheduler, State};
use crate::error::Result;

/// How long a pusher waits for callbacks before the limit first doubles.
const CALLBACK_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct MemoryLimit {
    /// The configured limit, in bytes.
    bound: usize,
    /// The current limit is `bound * factor`.
    factor: u32,
    /// The number of blocked pushers.
    pub waiters: usize,
}

impl MemoryLimit {
    pub fn new(bound: usize) -> Self {
        Self { bound, factor: 1, waiters: 0 }
    }

    fn bytes(&self) -> usize {
        self.bound.saturating_mul(self.factor as usize)
    }
}

impl State {
    /// Whether blocked pushers may go on. The threshold is below the limit, so that they do not wake for every task.
    pub(super) fn has_room(&self) -> bool {
        self.requests.held_bytes() <= self.memory_limit.bytes() / 8 * 7
    }
}

impl Scheduler {
    /// Blocks until queued tasks hold no more memory than the limit. Call it before queueing a task.
    pub(super) fn make_room(&'static self, mut state: Locked<'static>) -> Result<Locked<'static>> {
        let held = state.requests.held_bytes();
        if state.memory_limit.factor > 1 && held <= state.memory_limit.bound / 2 {
            state.memory_limit.factor = 1;
        }
        if held <= state.memory_limit.bytes() { Ok(state) } else { self.wait_for_room(state) }
    }

    #[cold]
    fn wait_for_room(&'static self, mut state: Locked<'static>) -> Result<Locked<'static>> {
        let (newest, mut least_held) = (state.requests.graph.last_serial, state.requests.held_bytes());
        loop {
            let factor = state.memory_limit.factor;
            let deadline = Instant::now() + CALLBACK_TIMEOUT * factor;
            let woken;
            state.memory_limit.waiters += 1;
            (state, woken) = self.block_interruptibly(state, None, MayRun::AnyBuiltIn, Some(deadline), State::has_room);
            state.memory_limit.waiters = state.memory_limit.waiters.saturating_sub(1);
            self.notify(&mut state);
            if woken? == WaitOutcome::Done {
                return Ok(state);
            }
            let held = state.requests.held_bytes();
            if held >= least_held && !state.requests.runs_built_in_task(newest) {
                state.memory_limit.factor = state.memory_limit.factor.max(factor.saturating_mul(2));
            }
            least_held = least_held.min(held);
        }
    }
}
