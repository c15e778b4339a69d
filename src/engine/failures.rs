//! Failures of queued work, each kept until a wait has reported it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Error, Result};

pub struct Failure {
    number: u64,
    error: Error,
}

#[derive(Default)]
pub struct Failures {
    count: u64,
    unreported: BTreeMap<u64, Arc<Failure>>,
}

impl Failures {
    pub fn add(&mut self, error: Error) -> Arc<Failure> {
        self.count += 1;
        let failure = Arc::new(Failure { number: self.count, error });
        self.unreported.insert(failure.number, failure.clone());
        failure
    }

    pub fn is_unreported(&self, failure: &Failure) -> bool {
        self.unreported.contains_key(&failure.number)
    }

    pub fn report(&mut self, failure: &Failure) -> Error {
        self.unreported.remove(&failure.number);
        failure.error.clone()
    }

    /// Reports the oldest failure, and counts the rest.
    pub fn report_all(&mut self) -> Result<()> {
        let mut failures = std::mem::take(&mut self.unreported).into_values();
        let Some(first) = failures.next() else { return Ok(()) };
        Err(match failures.len() {
            0 => first.error.clone(),
            more => Error::new(first.error.kind(), format_args!("{} (and {more} more failed)", first.error)),
        })
    }
}
