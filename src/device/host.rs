//! The pool of host memory. Freed blocks are kept for reuse, up to a bound, since faulting in fresh pages costs more
//! than most work on them. Small blocks are left to `malloc`, which has a cache for each thread.
//!
//! Under a sanitizer every block comes from the heap and goes back there, so that a use after free is caught.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::{Error, Result, error};
use crate::platform::{self, PageSize, PerProcess, sanitizers};

/// The alignment of every block. JAX copies a tensor that is aligned to less.
const ALIGNMENT: usize = 64;
/// Up to this size, blocks bypass the pool and its locks.
const SMALL_BYTES: usize = 16 << 10;
/// From this size on, blocks come straight from the kernel.
const MAPPED_BYTES: usize = 2 << 20;
const DEFAULT_POOL_MIB: usize = 512;

/// The number of size classes in each doubling of size. With four, a block wastes less than a fifth of itself.
const STEPS: usize = 4;
const CLASSES: usize = STEPS * (usize::BITS - ALIGNMENT.ilog2() - 1) as usize;
const _: () = assert!(CLASSES <= 1 << u8::BITS);

static POOL: PerProcess<Pool> = PerProcess::new(Pool::new);

/// Uninitialized memory, which is freed or pooled when dropped.
pub struct HostBlock {
    /// The start of the allocation. The block begins at the first aligned address in it.
    start: Start,
    /// `None` for a small block.
    class: Option<u8>,
}

#[derive(Clone, Copy)]
struct Start(NonNull<u8>);

// SAFETY: a `Start` is only an address, and the memory belongs to no thread.
unsafe impl Send for Start {}
// SAFETY: as for `Send`.
unsafe impl Sync for Start {}

struct Pool {
    free_lists: [Mutex<Vec<Start>>; CLASSES],
    bytes: AtomicUsize,
    bound: usize,
}

impl HostBlock {
    #[inline(always)]
    pub fn new(bytes: usize) -> Result<Self> {
        if bytes > SMALL_BYTES || sanitizers::watches_heap() {
            return Self::pooled(bytes);
        }
        // The block is aligned by hand, because glibc's aligned allocations miss the thread's cache and take a lock.
        // SAFETY: `malloc` takes any size.
        match NonNull::new(unsafe { libc::malloc(bytes + ALIGNMENT - 1) }) {
            Some(start) => Ok(Self { start: Start(start.cast()), class: None }),
            None => Self::pooled(bytes),
        }
    }

    fn pooled(bytes: usize) -> Result<Self> {
        let (pool, class) = (POOL.get(), class_of(bytes));
        let start = (class < CLASSES).then(|| pool.take(class).or_else(|| pool.allocate(class))).flatten();
        let start = start.ok_or_else(|| out_of_memory(bytes))?;
        sanitizers::forbid(|| start.0.addr().get() + bytes..start.0.addr().get() + capacity(class));
        Ok(Self { start, class: Some(class as u8) })
    }

    pub fn zeroed(bytes: usize) -> Result<Self> {
        // SAFETY: the block is new, and has at least `bytes` bytes.
        Self::new(bytes).inspect(|block| unsafe { block.start().write_bytes(0, bytes) })
    }

    pub fn start(&self) -> *mut u8 {
        self.start.0.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Drop for HostBlock {
    #[inline(never)]
    fn drop(&mut self) {
        match self.class.map(usize::from) {
            // SAFETY: a small block's allocation is `malloc`'s.
            None => unsafe { libc::free(self.start.0.as_ptr().cast()) },
            Some(class) if POOL.get().try_cache(self.start, class) => {}
            // SAFETY: the block owned the memory, and the pool declined it.
            Some(class) => unsafe { free(self.start, class) },
        }
    }
}

#[cold]
pub fn out_of_memory(bytes: usize) -> Error {
    error!(Memory, "out of memory: cannot allocate {bytes} bytes on the host")
}

/// Gives all pooled memory back to the system.
pub fn empty_pool() {
    POOL.get().empty();
}

/// The bytes that the pool keeps now.
pub fn pooled_bytes() -> usize {
    POOL.get().bytes.load(Relaxed)
}

/// The most bytes that the pool keeps.
pub fn pool_bound() -> usize {
    POOL.get().bound
}

/// The smallest class that holds `bytes`.
fn class_of(bytes: usize) -> usize {
    let bytes = bytes.max(ALIGNMENT);
    let doublings = (bytes / ALIGNMENT).ilog2() as usize;
    doublings * STEPS + (bytes - (ALIGNMENT << doublings)).div_ceil((ALIGNMENT / STEPS) << doublings)
}

fn capacity(class: usize) -> usize {
    (ALIGNMENT / STEPS * (STEPS + class % STEPS)) << (class / STEPS)
}

/// The length of the mapping for a block of `class`.
///
/// Neighbouring blocks of a round size would lie a multiple of 256 MiB apart. AMD's first-level cache cannot hold two
/// such addresses at once, which halves the speed of a loop over both. Padding that is never touched prevents it.
fn mapped_length(class: usize) -> usize {
    let bytes = capacity(class);
    if bytes.is_multiple_of(64 << 20) { bytes + MAPPED_BYTES } else { bytes }
}

fn heap_layout(class: usize) -> Option<Layout> {
    Layout::from_size_align(capacity(class), ALIGNMENT)
        .ok()
        .filter(|layout| layout.size() < MAPPED_BYTES || sanitizers::watches_heap())
}

/// # Safety
///
/// The memory must come from [`Pool::allocate`] for this class, and nothing may use it afterwards.
unsafe fn free(start: Start, class: usize) {
    // SAFETY: the class decides how the memory was allocated.
    unsafe {
        match heap_layout(class) {
            Some(layout) => alloc::dealloc(start.0.as_ptr(), layout),
            None => platform::unmap_pages(start.0, mapped_length(class)),
        }
    }
}

impl Pool {
    fn new() -> Self {
        let bound = platform::setting("MXBRIDGE_HOST_POOL_MIB").unwrap_or(DEFAULT_POOL_MIB).saturating_mul(1 << 20);
        Self { free_lists: [const { Mutex::new(Vec::new()) }; CLASSES], bytes: AtomicUsize::new(0), bound }
    }

    fn take(&self, class: usize) -> Option<Start> {
        let start = self.free_lists[class].lock().pop()?;
        self.bytes.fetch_sub(capacity(class), Relaxed);
        Some(start)
    }

    fn allocate(&self, class: usize) -> Option<Start> {
        let attempt = || match heap_layout(class) {
            // SAFETY: every class has a size above zero.
            Some(layout) => NonNull::new(unsafe { alloc::alloc(layout) }),
            None => platform::map_pages(mapped_length(class), PageSize::Huge),
        };
        let retry = || {
            self.empty();
            attempt()
        };
        attempt().or_else(retry).map(Start)
    }

    fn try_cache(&self, start: Start, class: usize) -> bool {
        let bytes = capacity(class);
        if bytes > self.bound || sanitizers::watches_heap() {
            return false;
        }
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > self.bound {
            // Emptying the whole pool keeps sizes that are no longer requested from filling it for ever.
            self.empty();
        }
        let mut list = self.free_lists[class].lock();
        let has_room = list.try_reserve(1).is_ok();
        if has_room {
            list.push(start);
        } else {
            self.bytes.fetch_sub(bytes, Relaxed);
        }
        has_room
    }

    #[cold]
    fn empty(&self) {
        for (class, list) in self.free_lists.iter().enumerate() {
            let blocks = std::mem::take(&mut *list.lock());
            self.bytes.fetch_sub(blocks.len() * capacity(class), Relaxed);
            // SAFETY: the pool owned these blocks, and no longer lists them.
            blocks.into_iter().for_each(|start| unsafe { free(start, class) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        for bytes in (1..5000).chain([MAPPED_BYTES, MAPPED_BYTES + 1, 1 << 62]) {
            let class = class_of(bytes);
            assert!(capacity(class) >= bytes && (class == 0 || capacity(class - 1) < bytes), "{bytes}");
        }
        assert!(HostBlock::new(usize::MAX).is_err() && HostBlock::new(1 << 62).is_err());
    }

    #[test]
    fn the_pool_reuses_blocks_and_stays_within_its_bound() {
        let (pool, class) = (Pool { bound: 10_000, ..Pool::new() }, class_of(4096));
        let blocks = [(); 3].map(|()| pool.allocate(class).unwrap());
        for block in blocks {
            assert!(block.0.addr().get().is_multiple_of(ALIGNMENT) && pool.try_cache(block, class));
            assert!(pool.bytes.load(Relaxed) <= pool.bound);
        }
        assert!(!pool.try_cache(blocks[0], class_of(10_001)));
        let reused = pool.take(class).unwrap();
        assert_eq!(reused.0, blocks[2].0);
        pool.try_cache(reused, class);
        pool.empty();
        assert_eq!(pool.bytes.load(Relaxed), 0);
    }
}
