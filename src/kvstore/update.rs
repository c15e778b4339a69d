//! The second half of a push: what each key's total does to its value.

use std::sync::Arc;

use super::dist::Group;
use super::entry::{Entry, Value};
use super::push::{Total, apply_to_all_keys};
use super::{Key, nested, step};
use crate::engine::{self, Access};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::lock::{Lock, Reentry};
use crate::ndarray::sparse::Sum;
use crate::ndarray::{Array, Dense, Sparse};
use crate::optimizer::Optimizer;

/// A caller's function that changes a stored value, given the sum of what was pushed.
pub trait Updater: Send + Sync {
    /// Fails if [`Self::update`] could not be called for this key.
    fn check(&self, key: &Key) -> Result<()>;

    /// Applies `pushed` to `stored`. `number` is the number of keys that were initialized before `key`.
    fn update(&self, key: &Key, number: usize, pushed: Array, stored: Array) -> Result<(), UpdateFailure>;
}

pub struct UpdateFailure {
    pub error: Error,
    /// Whether the push's later keys are left as they were.
    pub skips_later_keys: bool,
}

impl From<Error> for UpdateFailure {
    fn from(error: Error) -> Self {
        Self { error, skips_later_keys: true }
    }
}

/// What a push does with each key's sum.
#[derive(Clone)]
pub enum Policy {
    Replace,
    Updater(Arc<dyn Updater>),
    Optimizer(Arc<Optimizer>),
}

impl Policy {
    pub fn check(&self, entry: &Entry) -> Result<()> {
        match self {
            Self::Replace => Ok(()),
            Self::Updater(updater) => updater.check(&entry.key),
            Self::Optimizer(_) => step::check(entry),
        }
    }

    /// Ranks compare policies by this text. All updaters count as equal, since functions cannot be compared.
    pub fn describe(&self) -> &str {
        match self {
            Self::Replace => "no updater or optimizer",
            Self::Updater(_) => "an updater",
            Self::Optimizer(optimizer) => &optimizer.description,
        }
    }
}

/// Makes each total its key's value. Memory for all keys is allocated first, so running out of it changes no key.
pub fn replace(totals: Vec<Total>) -> Result<()> {
    let changes = totals.into_iter().map(Replacement::new).collect::<Result<Vec<_>>>()?;
    apply_to_all_keys(changes, Replacement::apply)
}

enum Replacement {
    /// Writes the sum over the stored array, whose old contents survive if a term turns out to be poisoned.
    Overwrite(Sum, Dense),
    Swap(Arc<Entry>, Array),
}

impl Replacement {
    fn new(total: Total) -> Result<Self> {
        Ok(match &*total.entry.value() {
            Value::Plain(Array::Dense(stored))
                if total.rows.is_none() && !total.owns_term && stored.context() == total.sum.context() =>
            {
                Self::Overwrite(total.sum, stored.clone())
            }
            _ => {
                let (entry, value) = (total.entry.clone(), total.compute()?);
                // A dense term may yet be poisoned, and leave the sum unwritten. Sparse terms have been waited for.
                if let Array::Dense(sum) = &value {
                    engine::wait(&[sum.used_for(Access::Read)], None)?;
                }
                Self::Swap(entry, value)
            }
        })
    }

    fn apply(self) -> Result<()> {
        match self {
            Self::Overwrite(sum, stored) => sum.compute_into(&stored)?,
            Self::Swap(entry, value) => entry.set_value(value),
        }
        Ok(())
    }
}

/// Calls the updater for each key, on one thread at a time. Returns the first failure.
pub fn run_updater(updater: &dyn Updater, totals: Vec<Total>, lock: &Lock, group: &Arc<Group>) -> Result<()> {
    totals.iter().try_for_each(|total| nested::check_not_updating(&total.entry))?;
    let compute = |total: Total| Ok((total.entry.clone(), total.compute()?));
    let sums = totals.into_iter().map(compute).collect::<Result<Vec<_>>>()?;
    // The sums are waited for first. Under the lock, an updater's wait for a sum would block every other thread's push.
    for (_, sum) in &sums {
        engine::wait(&[sum.values().used_for(Access::Read)], None)?;
    }
    let must_move = |(entry, sum): &&(Arc<Entry>, Array)| entry.must_move_to(sum.context());
    let to_move = || sums.iter().filter(must_move).map(|(entry, _)| entry.value().data()).collect();
    let _guard = lock.acquire_when_readable(Reentry::Allowed, to_move)?;
    interrupt::suppressed(|| sums.iter().try_for_each(|(entry, sum)| entry.array_on(sum.context()).map(drop)))?;
    let mut outcome = Ok(());
    for (entry, sum) in sums {
        let updated = nested::updating(&entry, group, || update(updater, &entry, sum));
        if let Err(UpdateFailure { error, skips_later_keys }) = updated {
            outcome = outcome.and(Err(error));
            if skips_later_keys {
                break;
            }
        }
    }
    outcome
}

fn update(updater: &dyn Updater, entry: &Entry, sum: Array) -> Result<(), UpdateFailure> {
    let stored = entry.array_on(sum.context())?;
    let call = || updater.update(&entry.key, entry.number, sum, stored.clone());
    let Array::Sparse(table) = &stored else { return call() };
    let before = table.entries()?;
    let outcome = call();
    // An index that the updater set or viewed is validated here, once, and not by every pull. The check also finds new
    // values that failed work never wrote.
    if let Err(error) = table.check_index_once() {
        entry.set_value(Array::Sparse(Sparse::from_entries(table.format(), table.shape(), before)?));
        return outcome.and(Err(error.about(format_args!("what the updater left in key {}", entry.key)).into()));
    }
    outcome
}
