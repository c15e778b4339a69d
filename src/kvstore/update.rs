//! The second half of a push: what each key's total does to its value.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::ReentrantMutex;

use super::entry::Entry;
use super::push::Total;
use super::{Key, Optimizer};
use crate::engine::{self, Access};
use crate::error::Result;
use crate::ndarray::sparse::Sum;
use crate::ndarray::{Array, Dense};
use crate::platform::PerProcess;

/// A caller's function that changes a stored value, given the sum of what was pushed.
pub trait Updater: Send + Sync {
    /// Fails if [`Self::update`] could not be called for this key.
    fn check(&self, key: &Key) -> Result<()>;

    /// `number` counts the keys that were initialized before this one.
    fn update(&self, key: &Key, number: usize, pushed: Array, stored: Array) -> Result<()>;
}

pub enum Policy {
    Replace,
    Updater(Box<dyn Updater>),
    Optimizer(Optimizer),
}

impl Policy {
    pub fn check(&self, entry: &Entry) -> Result<()> {
        match self {
            Self::Replace => Ok(()),
            Self::Updater(updater) => updater.check(&entry.key),
            Self::Optimizer(_) => Optimizer::check(entry),
        }
    }

    /// Each policy first gets the memory for all keys, so that a lack of it changes none.
    pub fn apply(&self, totals: Vec<Total>, turnstile: &Turnstile) -> Result<()> {
        match self {
            Self::Replace => {
                let changes = totals.into_iter().map(Replacement::new).collect::<Result<Vec<_>>>()?;
                changes.into_iter().try_for_each(Replacement::make)
            }
            Self::Updater(updater) => run_updater(&**updater, totals, turnstile),
            Self::Optimizer(optimizer) => turnstile.pass(|| optimizer.step(totals)),
        }
    }
}

enum Replacement {
    /// In place, the old value survives if a term turns out to have failed.
    Overwrite(Sum, Dense),
    Swap(Arc<Entry>, Array),
}

impl Replacement {
    fn new(total: Total) -> Result<Self> {
        Ok(match &*total.entry.value() {
            Array::Dense(stored)
                if total.rows.is_none() && !total.owns_term && stored.context() == total.sum.context() =>
            {
                Self::Overwrite(total.sum, stored.clone())
            }
            _ => {
                let (entry, value) = (total.entry.clone(), total.compute()?);
                // A dense term may yet fail, and leave the sum unwritten. Sparse ones have been waited for.
                if let Array::Dense(sum) = &value {
                    engine::wait(&[sum.used_for(Access::Read)], None)?;
                }
                Self::Swap(entry, value)
            }
        })
    }

    fn make(self) -> Result<()> {
        match self {
            Self::Overwrite(sum, stored) => sum.compute_into(&stored)?,
            Self::Swap(entry, value) => entry.set_value(value),
        }
        Ok(())
    }
}

fn run_updater(updater: &dyn Updater, totals: Vec<Total>, turnstile: &Turnstile) -> Result<()> {
    let compute = |total: Total| Ok((total.entry.clone(), total.compute()?));
    let sums = totals.into_iter().map(compute).collect::<Result<Vec<_>>>()?;
    // Behind the turnstile, an updater's wait for a value's producer would hold up every other thread's push.
    for (_, sum) in &sums {
        engine::wait(&[sum.values().used_for(Access::Read)], None)?;
    }
    turnstile.pass(|| {
        sums.iter().try_for_each(|(entry, sum)| entry.value_on(sum.context()).map(drop))?;
        sums.into_iter().try_for_each(|(entry, sum)| update(updater, &entry, sum))
    })
}

fn update(updater: &dyn Updater, entry: &Entry, sum: Array) -> Result<()> {
    let stored = entry.value();
    let call = || updater.update(&entry.key, entry.number, sum, (*stored).clone());
    let Array::Sparse(table) = &*stored else { return call() };
    let before = table.entries()?;
    call()?;
    // An index that the updater set or viewed is checked now, once, and not by every pull.
    table.seal().or_else(|error| {
        table.replace(before)?;
        Err(error.about(format_args!("what the updater left in key {}", entry.key)))
    })
}

/// Lets one thread at a time update a store, since an update reads a value and then writes it. That thread may pass
/// again from within. Nothing else that a store does comes here.
pub struct Turnstile(ArcSwap<(u32, ReentrantMutex<()>)>);

static PROCESS: PerProcess<u32> = PerProcess::new(std::process::id);

impl Turnstile {
    pub fn new() -> Self {
        Self(ArcSwap::new(Self::unlocked()))
    }

    fn unlocked() -> Arc<(u32, ReentrantMutex<()>)> {
        Arc::new((*PROCESS.get(), ReentrantMutex::new(())))
    }

    pub fn pass<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut lock = self.0.load_full();
        if lock.0 != *PROCESS.get() {
            // The parent's lock may be held by a thread that this process does not have.
            self.0.compare_and_swap(&lock, Self::unlocked());
            lock = self.0.load_full();
        }
        let _held = lock.1.lock();
        work()
    }
}
