//! What a thread's running updaters mean for the calls that they, or a signal handler, make on a store.

use std::cell::RefCell;
use std::sync::Arc;

use super::entry::Entry;
use super::group::Group;
use crate::error::{Result, ensure};

/// A key whose updater this thread is in, and the group of its store.
type Update = (Arc<Entry>, Arc<dyn Group>);

thread_local!(static UPDATES: RefCell<Vec<Update>> = const { RefCell::new(Vec::new()) });

/// Runs the updater of `entry`. A thread that is exiting keeps no list.
pub fn updating<R>(entry: &Arc<Entry>, group: &Arc<dyn Group>, updater: impl FnOnce() -> R) -> R {
    let _ = UPDATES.try_with(|updates| updates.borrow_mut().push((entry.clone(), group.clone())));
    let result = updater();
    let _ = UPDATES.try_with(|updates| updates.borrow_mut().pop());
    result
}

/// Refuses an update inside another of the same key, which may have read the value already and would write over it.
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

/// Comes before a collective call on `group`. If the thread is in another store's updater, that may have failed on some
/// rank, which then waits on that store and never comes to this one. So the ranks first meet there.
pub fn meet_on_outer_store(group: &Arc<dyn Group>) -> Result<()> {
    let shared = |update: &&Update| update.1.size() > 1;
    let outer = UPDATES.try_with(|updates| updates.borrow().iter().rfind(shared).map(|update| update.1.clone()));
    outer.ok().flatten().filter(|outer| !Arc::ptr_eq(outer, group)).map_or(Ok(()), |outer| outer.barrier())
}
