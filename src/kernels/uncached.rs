//! Non-temporal stores, which bypass the caches, on x86-64. Elsewhere they are ordinary stores.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

/// Copies to memory that will not be read soon.
///
/// # Safety
///
/// As for `copy_nonoverlapping`. The thread must drop a [`Fence`] before anything else reaches the target.
pub unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if to.cast::<__m128i>().is_aligned() && bytes.is_multiple_of(size_of::<__m128i>()) {
        for i in 0..bytes / size_of::<__m128i>() {
            // SAFETY: the caller's promise, and the target is aligned.
            unsafe { _mm_stream_si128(to.cast::<__m128i>().add(i), from.cast::<__m128i>().add(i).read_unaligned()) };
        }
        return;
    }
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) }
}

/// Runs a store fence when dropped, after which this thread's [`copy`] stores are ordered like any others.
pub struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE.
        unsafe {
            _mm_sfence();
        }
    }
}
