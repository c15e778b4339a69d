//! Records task failures until they are reported, and defines the poison that a failure leaves on a variable.
//!
//! Whether poison makes a task skip depends on when the task was pushed, never on when it runs. Every schedule, with
//! or without workers, therefore skips the same tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// Above this many unreported failures, the failures that poison no variable are dropped and only counted.
const KEPT_FAILURES: usize = 1024;

pub struct Failure {
    number: u64,
    pub error: Error,
    /// The serial of the newest request when the failure was first reported, or `u64::MAX` until then.
    reported_after: AtomicU64,
}

impl Failure {
    pub fn is_reported(&self) -> bool {
        self.reported_after.load(Relaxed) != u64::MAX
    }

    /// Whether the failure was still unreported when the request with this serial was added.
    pub fn was_unreported_for(&self, serial: u64) -> bool {
        serial <= self.reported_after.load(Relaxed)
    }
}

/// The failure on a variable that a failed or skipped task was to write.
#[derive(Clone)]
pub struct Poison {
    pub failure: Arc<Failure>,
    pub state: PoisonState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoisonState {
    /// The variable still has contents, and the next wait on it reports the failure.
    ToReport,
    /// A wait has reported the failure. The poison stays for the tasks that were queued before the report.
    Reported,
    /// The variable never got contents, so every use of it fails until it is overwritten.
    Unwritten,
    /// As `Unwritten`, but a callback was to write the contents, and pushing another callback counts as a retry.
    UnwrittenByCallback,
}

impl Poison {
    pub fn is_unwritten(&self) -> bool {
        matches!(self.state, PoisonState::Unwritten | PoisonState::UnwrittenByCallback)
    }

    /// The error that a use of the poisoned variable returns.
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
    /// The number of unreported failures that were dropped to bound memory.
    dropped: usize,
    /// The size of `unreported` just after failures were last dropped.
    kept: usize,
    /// Failures up to this number are the parent process's, or were caused by the fork.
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
            self.dropped += before - self.kept;
        }
        self.count += 1;
        let failure = Arc::new(Failure { number: self.count, error, reported_after: u64::MAX.into() });
        self.unreported.insert(failure.number, failure.clone());
        failure
    }

    /// Records that a caller is being given the failure. `newest` is the serial of the newest request.
    pub fn report(&mut self, failure: &Failure, newest: u64) {
        self.unreported.remove(&failure.number);
        failure.reported_after.fetch_min(newest, Relaxed);
    }

    /// Reports all failures as one error: the oldest, with a count of the rest.
    pub fn report_all(&mut self, newest: u64) -> Result<()> {
        let outcome = self.summary(0);
        for failure in std::mem::take(&mut self.unreported).into_values() {
            self.report(&failure, newest);
        }
        (self.dropped, self.kept) = (0, 0);
        outcome
    }

    pub fn note_fork(&mut self) {
        (self.inherited, self.dropped) = (self.count, 0);
    }

    /// Summarizes the unreported failures, leaving out those inherited from a parent process.
    pub fn summary_since_fork(&self) -> Result<()> {
        self.summary(self.inherited)
    }

    fn summary(&self, after: u64) -> Result<()> {
        let mut failures = self.unreported.range(after + 1..).map(|(_, failure)| &failure.error);
        let Some(first) = failures.next() else { return Ok(()) };
        Err(match failures.count() + self.dropped {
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
