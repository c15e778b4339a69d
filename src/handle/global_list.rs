//! Keeps the indices of vacant slots that are on no thread's free list. Threads take and return them in batches.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{INDICES, KINDS, Kind};
use crate::platform::PerProcess;

pub const BATCH: usize = 32;

/// For each kind, the first index that was never used.
static UNUSED: [AtomicU32; KINDS as usize] = [const { AtomicU32::new(0) }; KINDS as usize];
static RETURNED: PerProcess<[Mutex<VecDeque<u32>>; KINDS as usize]> = PerProcess::new(Default::default);

pub type Batch = smallvec::SmallVec<[u32; BATCH]>;

/// Takes a batch of indices for the caller's sole use. It is empty if all are in use, and `None` if memory ran out.
pub fn take(kind: Kind) -> Option<Batch> {
    let mut returned = RETURNED.get()[kind as usize].lock();
    let count = returned.len().saturating_sub(kind.reuse_delay()).min(BATCH);
    if count == 0 {
        // Room for every index is reserved now, so that slots can be given back after memory has run out.
        let missing = bound(kind) as usize + BATCH - returned.len();
        returned.try_reserve(missing).ok()?;
        return Some(take_unused(&UNUSED[kind as usize]));
    }
    // With no delay the newest are taken, since they are the likeliest to be in a cache.
    let start = if kind.reuse_delay() == 0 { returned.len() - count } else { 0 };
    Some(returned.drain(start..start + count).collect())
}

fn take_unused(unused: &AtomicU32) -> Batch {
    let claim = |first: u32| (first < INDICES).then_some(first + BATCH as u32);
    let first = unused.fetch_update(Relaxed, Relaxed, claim);
    first.map_or_else(|_| Batch::new(), |first| (first..first + BATCH as u32).rev().collect())
}

pub fn give(kind: Kind, indices: &[u32]) {
    let mut returned = RETURNED.get()[kind as usize].lock();
    // A forked child starts with no room reserved. If it has no memory either, losing slots is better than aborting.
    if returned.try_reserve(indices.len()).is_ok() {
        returned.extend(indices);
    }
}

/// A number above every index that was ever taken.
pub fn bound(kind: Kind) -> u32 {
    UNUSED[kind as usize].load(Relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_run_out_and_do_not_wrap() {
        let unused = AtomicU32::new(INDICES - BATCH as u32);
        assert_eq!(take_unused(&unused).iter().max(), Some(&(INDICES - 1)));
        assert!(take_unused(&unused).is_empty());
    }
}
