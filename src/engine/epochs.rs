//! Counts unfinished tasks by epoch, so that `wait_all` ends even while other threads keep pushing.

use std::collections::VecDeque;

/// Numbers the tasks pushed between two calls of `wait_all`. A task pushed by another task joins its pusher's epoch.
pub type Epoch = u64;

pub struct Epochs {
    oldest: Epoch,
    /// The number of unfinished tasks in each epoch from `oldest` on. The last is the open epoch.
    counts: VecDeque<usize>,
}

impl Default for Epochs {
    fn default() -> Self {
        Self { oldest: 0, counts: VecDeque::from([0]) }
    }
}

impl Epochs {
    fn newest(&self) -> Epoch {
        self.oldest + self.counts.len() as u64 - 1
    }

    /// Counts a new task in the epoch of the task that pushed it, or else in the open epoch.
    pub fn enter(&mut self, pusher: Option<Epoch>) -> Epoch {
        let epoch = pusher.map_or(self.newest(), |epoch| epoch.max(self.oldest));
        self.counts[(epoch - self.oldest) as usize] += 1;
        epoch
    }

    /// Counts a task as finished. Returns whether the oldest closed epoch has now ended.
    pub fn leave(&mut self, epoch: Epoch) -> bool {
        self.counts[(epoch - self.oldest) as usize] -= 1;
        let before = self.oldest;
        while self.counts.len() > 1 && self.counts[0] == 0 {
            self.counts.pop_front();
            self.oldest += 1;
        }
        self.oldest != before
    }

    /// Closes the open epoch, and returns an epoch that is newer than every task so far.
    pub fn close(&mut self) -> Epoch {
        if self.counts.back() != Some(&0) {
            self.counts.push_back(0);
        }
        self.newest()
    }

    pub fn all_finished_before(&self, epoch: Epoch) -> bool {
        self.oldest >= epoch
    }
}
