//! Counts unfinished tasks by when they were pushed, so that a wait for all of them ends even while others push.

use std::collections::VecDeque;

/// The tasks pushed between two waits for all, with those that they push in turn.
pub type Cohort = u64;

pub struct Cohorts {
    oldest: Cohort,
    /// The unfinished tasks of each cohort from `oldest` on. New tasks join the last.
    counts: VecDeque<usize>,
}

impl Cohorts {
    pub fn new() -> Self {
        Self { oldest: 0, counts: VecDeque::from([0]) }
    }

    fn newest(&self) -> Cohort {
        self.oldest + self.counts.len() as u64 - 1
    }

    /// Counts one more task in its pusher's cohort, or else in the newest.
    pub fn join(&mut self, pusher: Option<Cohort>) -> Cohort {
        let cohort = pusher.map_or(self.newest(), |cohort| cohort.max(self.oldest));
        self.counts[(cohort - self.oldest) as usize] += 1;
        cohort
    }

    /// Counts a task as finished, and says whether that ended a closed cohort.
    pub fn leave(&mut self, cohort: Cohort) -> bool {
        self.counts[(cohort - self.oldest) as usize] -= 1;
        let before = self.oldest;
        while self.counts.len() > 1 && self.counts[0] == 0 {
            self.counts.pop_front();
            self.oldest += 1;
        }
        self.oldest != before
    }

    /// Returns a cohort that all tasks so far are older than.
    pub fn close(&mut self) -> Cohort {
        if self.counts.back() != Some(&0) {
            self.counts.push_back(0);
        }
        self.newest()
    }

    pub fn all_finished_before(&self, cohort: Cohort) -> bool {
        self.oldest >= cohort
    }
}
