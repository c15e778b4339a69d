//! Implements one slot of a handle table. A single atomic word decides every race between using a value and freeing it.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::sync::{AtomicU64, UnsafeCell};

/// The word holds the generation in its upper half, then this bit, then the count of pins.
pub const LIVE: u64 = 1 << 31;
const PINS: u64 = LIVE - 1;
/// The count of pins stops here, far short of an overflow into the live bit.
pub const MAX_PINS: u64 = LIVE / 2;

/// All zeros is a vacant slot of generation 0. A vacant slot's count of pins is 0, or the 1 that [`Slot::unpin`] left.
#[repr(C)]
pub struct Slot<T> {
    pub(super) word: AtomicU64,
    pub(super) value: UnsafeCell<MaybeUninit<T>>,
}

/// Whether the caller gave up the last reference to a value, handle or pin, and so must [`Slot::take`] the value.
pub type WasLast = bool;

/// Identifies one value of a slot: the slot's word while that value is live. The bits of the pin count are ignored.
pub type Stamp = u64;

impl<T> Slot<T> {
    pub fn generation(&self) -> u32 {
        (self.word.load(Relaxed) >> 32) as u32
    }

    /// The generation of the slot's handle, if it has a live one.
    pub fn live_generation(&self) -> Option<u32> {
        Some(self.word.load(Relaxed)).filter(|word| word & LIVE != 0).map(|word| (word >> 32) as u32)
    }

    /// Raises the slot's generation to at least `generation`.
    ///
    /// # Safety
    ///
    /// As for [`Self::fill`].
    pub unsafe fn skip_to(&self, generation: u32) {
        self.word.store(u64::from(self.generation().max(generation)) << 32, Relaxed);
    }

    /// Stores `value`, calls `prepare` with its stamp and its final address, and only then makes it live.
    ///
    /// # Safety
    ///
    /// The slot must be vacant, and no other thread may fill it.
    #[inline(always)]
    pub unsafe fn fill<R>(&self, value: T, prepare: impl FnOnce(Stamp, &T) -> R) -> R {
        // SAFETY: no thread reads a vacant slot's value, and only the caller writes it.
        self.value.with_mut(|place| unsafe { place.cast::<T>().write(value) });
        let word = (self.word.load(Relaxed) & !1) + (1 << 32 | LIVE);
        // SAFETY: the value was just written, and cannot be freed before the store below makes it live.
        let prepared = prepare(word, unsafe { self.value() });
        self.word.store(word, Release);
        prepared
    }

    /// Stores `value` with one pin. The slot does not become live, so no handle can reach the value.
    ///
    /// # Safety
    ///
    /// As for [`Self::fill`].
    pub unsafe fn fill_pinned(&self, value: T) {
        // SAFETY: no thread reads a vacant slot's value, and only the caller writes it.
        self.value.with_mut(|place| unsafe { place.cast::<T>().write(value) });
        self.word.store(self.word.load(Relaxed) | 1, Relaxed);
    }

    /// Adds a pin. Like `Arc::clone`, it aborts before the count can overflow.
    ///
    /// # Safety
    ///
    /// The caller must already hold a pin.
    pub unsafe fn pin_again(&self) {
        if self.word.fetch_add(1, Relaxed) & PINS >= MAX_PINS {
            std::process::abort();
        }
    }

    /// Keeps the value alive until [`Self::unpin`]. Fails unless it is live, has this stamp and has room for a pin.
    pub fn pin(&self, stamp: Stamp) -> bool {
        let unpinned = (stamp | LIVE) & !PINS;
        let pinned = |word: u64| ((word ^ unpinned) < MAX_PINS).then_some(word + 1);
        self.word.fetch_update(Acquire, Relaxed, pinned).is_ok()
    }

    /// # Safety
    ///
    /// The caller must hold a pin, and gives it up.
    pub unsafe fn unpin(&self) -> WasLast {
        // With no handle and no other pin, no thread can add a pin, so a load replaces the atomic subtraction. Without
        // this a DLPack round trip has as many instructions, but takes 30% more time.
        let is_last = |word| word & (LIVE | PINS) == 1;
        is_last(self.word.load(Acquire)) || is_last(self.word.fetch_sub(1, AcqRel))
    }

    /// Clears the live bit, so that [`Self::pin`] fails from now on. `None` unless the value is live with this stamp.
    pub fn kill(&self, stamp: Stamp) -> Option<WasLast> {
        let killed = |word: u64| ((word ^ (stamp | LIVE)) <= PINS).then(|| word - LIVE);
        self.word.fetch_update(AcqRel, Relaxed, killed).ok().map(|word| word & PINS == 0)
    }

    /// # Safety
    ///
    /// The slot must stay filled for as long as the reference lives, which a pin ensures.
    pub unsafe fn value(&self) -> &T {
        // SAFETY: the slot is filled, and a filled slot's value is never written.
        self.value.with(|place| unsafe { (*place).assume_init_ref() })
    }

    /// Moves the value out, which leaves the slot vacant.
    ///
    /// # Safety
    ///
    /// [`Self::unpin`] or [`Self::kill`] must have just told the caller that it [`WasLast`].
    pub unsafe fn take(&self) -> T {
        // SAFETY: the slot is filled, and no handle or pin is left through which to reach it.
        self.value.with_mut(|place| unsafe { (*place).assume_init_read() })
    }
}
