//! The indices of vacant slots. Each thread keeps a few, and trades them with the others in batches.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{FIELD_MAX, Kind};
use crate::platform::PerProcess;

const KINDS: usize = Kind::NAMES.len();
const BATCH: usize = 32;

/// For each kind, the first index that was never handed out.
static UNUSED: [AtomicU32; KINDS] = [const { AtomicU32::new(0) }; KINDS];
static SHARED: PerProcess<[Mutex<Vec<u32>>; KINDS]> = PerProcess::new(Default::default);

struct Stack {
    len: Cell<usize>,
    indices: [Cell<u32>; 2 * BATCH],
}

struct Stacks([Stack; KINDS]);

thread_local! {
    static OWN: Stacks = const { Stacks([const { Stack::new() }; KINDS]) };
}

/// An index that no one else holds, unless all are taken.
#[inline]
pub fn take(kind: Kind) -> Option<u32> {
    // The thread's own stack is gone once its destructors have run.
    OWN.try_with(|own| own.0[kind as usize].take(kind)).unwrap_or_else(|_| take_one(kind))
}

#[inline]
pub fn give(kind: Kind, index: u32) {
    if OWN.try_with(|own| own.0[kind as usize].give(kind, index)).is_err() {
        share(kind as usize, &[Cell::new(index)]);
    }
}

/// All indices that were ever handed out are below this.
pub fn bound(kind: Kind) -> u32 {
    UNUSED[kind as usize].load(Relaxed)
}

#[cold]
fn take_one(kind: Kind) -> Option<u32> {
    let index = [Cell::new(0)];
    (fetch(kind, &index) == 1).then(|| index[0].get())
}

/// Fills the start of `places` and returns how many it filled.
#[cold]
fn fetch(kind: Kind, places: &[Cell<u32>]) -> usize {
    let mut shared = SHARED.get()[kind as usize].lock();
    if shared.is_empty() {
        let claim = |first| Some(first + BATCH as u32).filter(|end| *end <= FIELD_MAX);
        if let Ok(first) = UNUSED[kind as usize].fetch_update(Relaxed, Relaxed, claim) {
            shared.extend((first..first + BATCH as u32).rev());
        }
    }
    let kept = shared.len().saturating_sub(places.len());
    places.iter().zip(shared.drain(kept..)).map(|(place, index)| place.set(index)).count()
}

#[cold]
fn share(kind: usize, indices: &[Cell<u32>]) {
    let mut shared = SHARED.get()[kind].lock();
    // With no memory left, losing a few slots is better than aborting inside a call that frees.
    if shared.try_reserve(indices.len()).is_ok() {
        shared.extend(indices.iter().map(Cell::get));
    }
}

impl Stack {
    const fn new() -> Self {
        Self { len: Cell::new(0), indices: [const { Cell::new(0) }; 2 * BATCH] }
    }

    #[inline]
    fn take(&self, kind: Kind) -> Option<u32> {
        let len = if self.len.get() == 0 { fetch(kind, &self.indices[..BATCH]) } else { self.len.get() };
        let top = len.checked_sub(1)?;
        self.len.set(top);
        Some(self.indices[top].get())
    }

    #[inline]
    fn give(&self, kind: Kind, index: u32) {
        let mut len = self.len.get();
        if len >= self.indices.len() {
            share(kind as usize, &self.indices[BATCH..]);
            len = BATCH;
        }
        self.indices[len].set(index);
        self.len.set(len + 1);
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        for (kind, stack) in self.0.iter().enumerate().filter(|(_, stack)| stack.len.get() > 0) {
            share(kind, &stack.indices[..stack.len.get()]);
        }
    }
}
