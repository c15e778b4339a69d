//! Numbers a storage's contents, so that whoever keeps a copy can tell whether it is still current.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// No one has asked since the last write.
const NONE: u64 = 0;
/// Writes may come unnoticed.
const UNTRACKED: u64 = u64::MAX;

/// A writer clears the stamp after it has pushed its write. A reader takes the stamp before it waits for the contents.
/// So a copy can be newer than its stamp, but never older.
#[derive(Default)]
pub struct Stamp(AtomicU64);

impl Stamp {
    pub fn clear(&self) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |stamp| (stamp != NONE && stamp != UNTRACKED).then_some(NONE));
    }

    pub fn give_up(&self) {
        self.0.store(UNTRACKED, Relaxed);
    }

    /// The number, and whether it is an earlier call's.
    #[cfg(feature = "models")]
    pub fn get(&self) -> Option<(u64, bool)> {
        static NEXT: AtomicU64 = AtomicU64::new(NONE + 1);
        let mut fresh = NONE;
        let outcome = self.0.fetch_update(Relaxed, Relaxed, |stamp| {
            (stamp == NONE).then(|| NEXT.fetch_add(1, Relaxed)).inspect(|number| fresh = *number)
        });
        outcome.map_or_else(|stamp| (stamp != UNTRACKED).then_some((stamp, true)), |_| Some((fresh, false)))
    }
}
