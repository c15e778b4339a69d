//! Tests `slot.rs` under loom, which tries every interleaving and reordering that its atomics allow.

#[allow(dead_code, clippy::duplicate_mod)]
#[path = "slot.rs"]
mod slot;

mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::AtomicU64;
}

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use slot::Slot;

/// A slot whose every value is its own generation, and which is filled again as soon as it is cleared.
struct Reused {
    slot: Slot<u32>,
    clears: AtomicU32,
}

// SAFETY: this is the claim under test; loom reports any race on the value.
unsafe impl Sync for Reused {}

impl Reused {
    fn new() -> Arc<Self> {
        let slot = Slot { word: sync::AtomicU64::new(0), value: sync::UnsafeCell::new(MaybeUninit::uninit()) };
        // SAFETY: the slot is new.
        unsafe { slot.fill(1, |_, _| ()) };
        Arc::new(Self { slot, clears: AtomicU32::new(0) })
    }

    fn recycle_if(&self, was_last: bool) {
        if was_last {
            self.clears.fetch_add(1, Relaxed);
            // SAFETY: the slot named this thread as the last, and so as the one to refill it.
            unsafe {
                self.slot.take();
                self.slot.fill(self.slot.generation() + 1, |_, _| ());
            }
        }
    }

    fn read(&self, generation: u32) {
        if self.slot.pin(u64::from(generation) << 32) {
            // SAFETY: the slot is pinned.
            unsafe {
                assert_eq!(*self.slot.value(), generation);
                self.recycle_if(self.slot.unpin());
            }
        }
    }

    fn free(&self, generation: u32) -> bool {
        self.slot.kill(u64::from(generation) << 32).map(|was_last| self.recycle_if(was_last)).is_some()
    }
}

fn spawn<R: 'static>(slot: &Arc<Reused>, work: fn(&Reused) -> R) -> loom::thread::JoinHandle<R> {
    let slot = slot.clone();
    loom::thread::spawn(move || work(&slot))
}

fn check(program: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(program);
}

#[test]
fn readers_racing_a_free_and_a_reuse_see_only_their_own_value() {
    check(|| {
        let slot = Reused::new();
        let readers = [spawn(&slot, |slot| slot.read(1)), spawn(&slot, |slot| (slot.read(1), slot.read(2)).1)];
        assert!(slot.free(1));
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        assert_eq!(slot.clears.load(Relaxed), 1);
    });
}

#[test]
fn one_of_two_racing_frees_wins() {
    check(|| {
        let slot = Reused::new();
        let (reader, rival) = (spawn(&slot, |slot| slot.read(1)), spawn(&slot, |slot| slot.free(1)));
        assert_ne!(slot.free(1), rival.join().unwrap());
        reader.join().unwrap();
        assert_eq!((slot.clears.load(Relaxed), slot.slot.live_generation().is_some()), (1, true));
    });
}
