//! The GPU work that may still be queued on one piece of memory.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::StreamKey;
use super::sync_point::{SyncPoint, SyncPoints};

/// From this many entries on, the oldest are polled to drop the finished ones. Only reads on many streams pile up.
const POLL_THRESHOLD: usize = 16;

/// What some work does to a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Read,
    Write,
    /// The producer's writes before an import. They are ordered as a write is, but the deleter need not wait for them.
    Import,
}

#[derive(Default)]
pub struct History(Mutex<State>);

#[derive(Default)]
struct State {
    entries: SmallVec<[Entry; 2]>,
    /// Whether there has been any work besides imports.
    has_our_work: bool,
}

struct Entry {
    point: Arc<SyncPoint>,
    writes: bool,
    /// Whether this is a write that a later read waited for, so that waiting for the reads covers it.
    is_implied: bool,
}

impl History {
    /// The history of a reused block, whose previous owner's work may still be queued.
    pub fn inherit(points: SyncPoints) -> Self {
        let unfinished = points.into_iter().filter(|point| !point.is_known_finished());
        let entries = unfinished.map(|point| Entry { point, writes: true, is_implied: false }).collect();
        Self(Mutex::new(State { entries, has_our_work: true }))
    }

    /// The sync points that work in `role` must wait for.
    ///
    /// A read on the stream `key` also waits for the earlier reads with that key, so that its own sync point can
    /// replace theirs. The wait is free on the same stream, and needed if the driver has reused the handle.
    pub fn conflicts(&self, role: Role, key: Option<StreamKey>) -> SyncPoints {
        let is_conflict = |entry: &&Entry| match role {
            Role::Read => entry.writes || Some(entry.point.key) == key,
            Role::Write | Role::Import => !entry.is_implied,
        };
        let state = self.0.lock();
        let points = state.entries.iter().filter(is_conflict).map(|entry| &entry.point);
        points.filter(|point| !point.is_known_successful()).cloned().collect()
    }

    /// Adds work that ends at `point` and that waited for `dependencies`. Drops the entries that `point` now covers.
    pub fn add(&self, point: &Arc<SyncPoint>, role: Role, dependencies: &SyncPoints) {
        let (mut state, mut writes) = (self.0.lock(), role != Role::Read);
        // Work in place lists the same region twice.
        if let Some(position) = state.entries.iter().position(|entry| entry.point == *point) {
            writes |= state.entries.remove(position).writes;
        }
        // An import holds no grant from the engine, so a read that it did not wait for may have been added meanwhile.
        let waited_for_all_reads =
            state.entries.iter().all(|entry| entry.writes || dependencies.contains(&entry.point));
        state.entries.retain(|entry| {
            let is_covered =
                dependencies.contains(&entry.point) || (writes && entry.is_implied && waited_for_all_reads);
            entry.is_implied |= is_covered && entry.writes;
            !(is_covered && (writes || !entry.writes)) && !entry.point.is_known_successful()
        });
        state.entries.push(Entry { point: point.clone(), writes, is_implied: false });
        state.has_our_work |= role != Role::Import;
    }

    /// Polls the oldest entries of a long history. The next [`Self::add`] drops those that have finished.
    pub fn poll_oldest(&self) {
        let state = self.0.lock();
        if state.entries.len() >= POLL_THRESHOLD {
            let oldest: SyncPoints = state.entries.iter().take(4).map(|entry| entry.point.clone()).collect();
            drop(state);
            oldest.iter().for_each(|point| _ = point.poll());
        }
    }

    pub fn forget_finished(&self, among: &SyncPoints) {
        self.0.lock().entries.retain(|entry| !(entry.point.is_known_finished() && among.contains(&entry.point)));
    }

    /// Empties the history, and returns the sync points that the memory must outlive.
    pub fn take_unfinished(&mut self) -> SyncPoints {
        let State { entries, has_our_work } = std::mem::take(self.0.get_mut());
        let last = entries.into_iter().filter(|entry| has_our_work && !entry.is_implied);
        last.map(|entry| entry.point)
            .inspect(|point| point.note_all_enqueued())
            .filter(|point| !point.is_known_finished())
            .collect()
    }
}
