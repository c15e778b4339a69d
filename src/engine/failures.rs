//! Failures of queued work, and the marks that they leave on variables.
//!
//! What a job makes of a mark depends on when the job was added, and never on when it runs. So every schedule, with
//! or without workers, skips the same jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// Above this many unreported failures, those that no variable carries are only counted.
const KEPT_FAILURES: usize = 1024;

pub struct Failure {
    number: u64,
    error: Error,
    /// The serial of the newest job when the failure was first reported, or `u64::MAX` until then.
    reported_after: AtomicU64,
}

impl Failure {
    pub fn is_reported(&self) -> bool {
        self.reported_after.load(Relaxed) != u64::MAX
    }

    /// Whether the job with this serial was added before anyone was told of the failure.
    pub fn is_unknown_to(&self, serial: u64) -> bool {
        serial <= self.reported_after.load(Relaxed)
    }

    pub fn error(&self) -> &Error {
        &self.error
    }
}

/// A failure on a variable that a failed or skipped job was to write.
#[derive(Clone)]
pub struct Mark {
    pub failure: Arc<Failure>,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// The variable still has contents, and the next wait on it reports the failure.
    ToReport,
    /// That is done. The mark is kept for the jobs that are in line already.
    Reported,
    /// The variable never got contents, so every use of it fails until it is overwritten.
    Unwritten,
    /// As `Unwritten`, and a caller's function was to write them. Pushing another one is how the caller tries again.
    UnwrittenByCaller,
}

impl Mark {
    pub fn is_unwritten(&self) -> bool {
        matches!(self.state, State::Unwritten | State::UnwrittenByCaller)
    }

    /// The error for whoever uses the variable.
    pub fn error(&self) -> Error {
        let error = &self.failure.error;
        if !self.is_unwritten() {
            return error.clone();
        }
        error.reworded(format_args!("{error}; so the array has no values until one write covers all of it"))
    }
}

#[derive(Default)]
pub struct Failures {
    count: u64,
    unreported: BTreeMap<u64, Arc<Failure>>,
    /// How many more are unreported, and the size of `unreported` after they were taken out.
    only_counted: usize,
    kept: usize,
    /// Failures up to this number are also the parent's, or come from the fork itself.
    inherited: u64,
}

impl Failures {
    pub fn add(&mut self, error: Error) -> Arc<Failure> {
        if self.unreported.len() > KEPT_FAILURES.max(2 * self.kept) {
            let (before, mut seen) = (self.unreported.len(), 0);
            self.unreported.retain(|_, failure| {
                seen += 1;
                seen <= KEPT_FAILURES / 2 || Arc::strong_count(failure) > 1
            });
            self.kept = self.unreported.len();
            self.only_counted += before - self.kept;
        }
        self.count += 1;
        let failure = Arc::new(Failure { number: self.count, error, reported_after: u64::MAX.into() });
        self.unreported.insert(failure.number, failure.clone());
        failure
    }

    /// Notes that a caller is being told of the failure, when the newest job has the serial `newest`.
    pub fn report(&mut self, failure: &Failure, newest: u64) {
        self.unreported.remove(&failure.number);
        failure.reported_after.fetch_min(newest, Relaxed);
    }

    /// Reports the oldest failure, and counts the rest.
    pub fn report_all(&mut self, newest: u64) -> Result<()> {
        let outcome = self.summary(0);
        for failure in std::mem::take(&mut self.unreported).into_values() {
            self.report(&failure, newest);
        }
        (self.only_counted, self.kept) = (0, 0);
        outcome
    }

    pub fn note_fork(&mut self) {
        (self.inherited, self.only_counted) = (self.count, 0);
    }

    /// The unreported failures that this process has had by itself.
    pub fn own_summary(&self) -> Result<()> {
        self.summary(self.inherited)
    }

    fn summary(&self, after: u64) -> Result<()> {
        let mut failures = self.unreported.range(after + 1..).map(|(_, failure)| &failure.error);
        let Some(first) = failures.next() else { return Ok(()) };
        Err(match failures.count() + self.only_counted {
            0 => first.clone(),
            more => first.reworded(format_args!("{first} (and {more} more failed)")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::error;

    #[test]
    fn failures_that_nobody_waits_for_are_counted_in_bounded_memory() {
        let mut failures = Failures::default();
        for number in 0..10 * KEPT_FAILURES {
            failures.add(error!(Operation, "number {number}"));
        }
        assert!(failures.unreported.len() <= 2 * KEPT_FAILURES);
        let expected = format!("number 0 (and {} more failed)", 10 * KEPT_FAILURES - 1);
        assert_eq!(failures.report_all(0).unwrap_err().to_string(), expected);
        assert!(failures.report_all(0).is_ok());
    }
}
