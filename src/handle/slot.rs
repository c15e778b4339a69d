//! One place in a table, whose single word decides every race between users of a value and whoever frees it.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::sync::{AtomicU64, UnsafeCell};

/// The word holds the generation in its upper half, then this bit, then the count of pins.
pub const LIVE: u64 = 1 << 31;
const PINS: u64 = LIVE - 1;

/// All zeros is a vacant slot of generation 0. A vacant slot has no pin, or one that `unpin` did not bother to take off.
#[repr(C)]
pub struct Slot<T> {
    pub(super) word: AtomicU64,
    pub(super) value: UnsafeCell<MaybeUninit<T>>,
}

/// Whether a caller gave up the last claim on a value, and so must [`Slot::take`] it.
pub type WasLast = bool;

/// Names one filling of a slot: its word while it is live, with anything in place of the pins.
pub type Stamp = u64;

#[inline]
fn is_live_as(word: u64, stamp: Stamp) -> bool {
    (word ^ (stamp | LIVE)) & !PINS == 0
}

impl<T> Slot<T> {
    #[inline]
    pub fn generation(&self) -> u32 {
        (self.word.load(Relaxed) >> 32) as u32
    }

    pub fn is_live(&self) -> bool {
        self.word.load(Relaxed) & LIVE != 0
    }

    /// Moves a vacant slot on to `generation`, unless it is past that. No other thread may fill it meanwhile.
    pub fn skip_to(&self, generation: u32) {
        self.word.store(u64::from(self.generation().max(generation)) << 32, Relaxed);
    }

    /// Publishes `value` and returns the word, which has no pins.
    ///
    /// # Safety
    ///
    /// The slot must be vacant, and no other thread may fill it.
    #[inline(always)]
    pub unsafe fn fill(&self, value: T) -> Stamp {
        // SAFETY: nobody reads a vacant slot's value, and only the caller writes it.
        self.value.with_mut(|place| unsafe { place.cast::<T>().write(value) });
        let word = (self.word.load(Relaxed) & !1) + (1 << 32 | LIVE);
        self.word.store(word, Release);
        word
    }

    /// Stores `value` under one pin and no handle.
    ///
    /// # Safety
    ///
    /// As for [`Self::fill`].
    #[inline(always)]
    pub unsafe fn fill_pinned(&self, value: T) {
        // SAFETY: nobody reads a vacant slot's value, and only the caller writes it.
        self.value.with_mut(|place| unsafe { place.cast::<T>().write(value) });
        self.word.store(self.word.load(Relaxed) | 1, Relaxed);
    }

    /// Adds to a pin that the caller holds.
    #[inline]
    pub fn pin_again(&self) {
        // Half the range is left for threads that race past this check.
        if self.word.fetch_add(1, Relaxed) & PINS > PINS / 2 {
            std::process::abort();
        }
    }

    /// Keeps the value alive until [`Self::unpin`], if it is live and has this stamp.
    #[inline]
    pub fn pin(&self, stamp: Stamp) -> bool {
        let pinned = |word| is_live_as(word, stamp).then_some(word + 1);
        self.word.fetch_update(Acquire, Relaxed, pinned).is_ok()
    }

    /// # Safety
    ///
    /// The caller must hold a pin, and gives it up.
    #[inline]
    pub unsafe fn unpin(&self) -> WasLast {
        // With no handle and no other pin, nobody can add one, so the word need not change.
        let is_last = |word| word & (LIVE | PINS) == 1;
        is_last(self.word.load(Acquire)) || is_last(self.word.fetch_sub(1, AcqRel))
    }

    /// Refuses all new pins, if the value is live and has this stamp.
    #[inline]
    pub fn kill(&self, stamp: Stamp) -> Option<WasLast> {
        let killed = |word| is_live_as(word, stamp).then(|| word - LIVE);
        self.word.fetch_update(AcqRel, Relaxed, killed).ok().map(|word| word & PINS == 0)
    }

    /// # Safety
    ///
    /// The caller must hold a pin for as long as the reference lives.
    #[inline]
    pub unsafe fn value(&self) -> &T {
        // SAFETY: a pinned slot is filled, and nobody writes it.
        self.value.with(|place| unsafe { (*place).assume_init_ref() })
    }

    /// Moves the value out, which leaves the slot vacant.
    ///
    /// # Safety
    ///
    /// The caller must have been told that it [`WasLast`].
    #[inline(always)]
    pub unsafe fn take(&self) -> T {
        // SAFETY: the slot is filled, and nobody else can reach it.
        self.value.with_mut(|place| unsafe { (*place).assume_init_read() })
    }
}
