//! Tracks the updaters that a thread is inside, and guards the store calls that they, or a signal handler, make.

use std::cell::RefCell;
use std::sync::Arc;

use super::dist::Group;
use super::entry::Entry;
use crate::error::{Result, ensure};

/// A key whose updater this thread is in, and the group of its store.
type Update = (Arc<Entry>, Arc<Group>);

thread_local!(static UPDATES: RefCell<Vec<Update>> = const { RefCell::new(Vec::new()) });

/// Runs the updater of `entry`. A thread that is exiting keeps no list.
pub fn updating<R>(entry: &Arc<Entry>, group: &Arc<Group>, updater: impl FnOnce() -> R) -> R {
    let _ = UPDATES.try_with(|updates| updates.borrow_mut().push((entry.clone(), group.clone())));
    let result = updater();
    let _ = UPDATES.try_with(|updates| updates.borrow_mut().pop());
    result
}

/// Refuses an update inside another update of the same key. The outer one may have read the value already, and would
/// overwrite the inner one's result.
pub fn check_not_updating(entry: &Arc<Entry>) -> Result<()> {
    let is_updating = UPDATES.try_with(|updates| updates.borrow().iter().any(|update| Arc::ptr_eq(&update.0, entry)));
    ensure!(
        is_updating != Ok(true),
        Deadlock,
        "this thread is in the updater of key {}, as when a signal handler runs; push it once that has returned",
        entry.key
    );
    Ok(())
}

/// Must precede a collective call on `group`. This thread may be in another distributed store's updater, which has
/// failed on some rank. That rank waits on the outer store and never reaches `group`, so a barrier there finds it.
pub fn barrier_on_outer_store(group: &Arc<Group>) -> Result<()> {
    let is_distributed = |update: &&Update| update.1.size() > 1;
    let outer =
        UPDATES.try_with(|updates| updates.borrow().iter().rfind(is_distributed).map(|update| update.1.clone()));
    outer.ok().flatten().filter(|outer| !Arc::ptr_eq(outer, group)).map_or(Ok(()), |outer| outer.barrier())
}
