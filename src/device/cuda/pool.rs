//! Caches device or pinned memory, because the driver's allocator is slow and its free waits for the device.

use std::ops::RangeInclusive;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cust::memory::{DevicePointer, cuda_free, cuda_free_locked, cuda_malloc, mem_get_info};
use cust::sys;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::cache::{Block, Cache, MIN_COUNTED_BYTES};
use super::context::in_relaxed_capture_mode;
use super::driver_error::{Check, DriverError, OUT_OF_MEMORY};
use super::event::Covers;
use super::handover::ConsumerStreams;
use super::sync_point::{SyncPoint, SyncPoints, are_finished, wait_until_finished};
use super::{Gpu, Space, StreamId, StreamKey, open_gpus, trimmer};
use crate::device::host;
use crate::error::{Result, error};
use crate::platform;

/// Exported blocks are reclaimed once they add up to this many bytes. Reclaiming records an event on, or drains, the
/// whole context. That would break a graph capture that mxbridge does not know of, so it is not done for each block.
const EXPORTED_BATCH: usize = 1024 * MIN_COUNTED_BYTES;

/// The limits on how many busy blocks of one size a loop that runs ahead of the GPU can hold before it must reuse one.
const BLOCKS_IN_FLIGHT: RangeInclusive<usize> = 4..=2048;

/// Whether the pool may drain, or record an event on, a whole context. On one of mxbridge's own threads that would
/// break another library's graph capture at a moment that the program cannot foresee.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    Allowed,
    Forbidden,
}

/// How much freed memory a pool holds.
#[derive(serde::Serialize)]
pub struct PoolUsage {
    pub bytes: usize,
    /// The part that cannot be used again until the work of its consumers is known to be over.
    pub exported_bytes: usize,
    /// `None` for a pool that has never allocated.
    pub bound: Option<usize>,
}

pub struct Pool {
    space: Space,
    /// This lock is never held across a driver call, which may wait for a stream callback that is freeing an array.
    cache: Mutex<Cache>,
    /// The most bytes of free blocks that are kept for long.
    bound: OnceCell<usize>,
}

/// The block sizes that can serve a request for `size`.
fn fitting(size: usize) -> RangeInclusive<usize> {
    size..=size.saturating_add(size / 4)
}

/// Rounds up by at most an eighth or 2 MiB, so that sizes which differ a little share blocks.
fn block_size(bytes: usize) -> Option<usize> {
    let step = (bytes.checked_next_power_of_two()? / 16).clamp(512, 2 << 20);
    bytes.max(1).checked_next_multiple_of(step)
}

impl Pool {
    pub fn new(space: Space) -> Self {
        Self { space, cache: Mutex::default(), bound: OnceCell::new() }
    }

    pub fn bound(&self, gpu: &Gpu) -> Result<usize, DriverError> {
        let compute = || {
            if self.space == Space::Pinned {
                return Ok(host::pool_bound());
            }
            if let Some(mebibytes) = platform::setting("MXBRIDGE_GPU_POOL_MIB") {
                return Ok(mebibytes.saturating_mul(1 << 20));
            }
            let _entered = gpu.context.enter()?;
            in_relaxed_capture_mode(|| mem_get_info().check()).map(|(_, total)| total / 8)
        };
        self.bound.get_or_try_init(compute).copied()
    }

    /// Makes no driver call.
    pub fn usage(&self) -> PoolUsage {
        let (bytes, exported_bytes) = self.cache.lock().bytes();
        PoolUsage { bytes, exported_bytes, bound: self.bound.get().copied() }
    }

    /// Returns a block of at least `bytes`. If `key` names the stream that will use it first, the block may still have
    /// work queued, which its sync points cover. Otherwise it is idle.
    pub fn take(&self, gpu: &Gpu, bytes: usize, key: Option<StreamKey>, drain: Drain) -> Result<Block> {
        let no_memory = || {
            let kind = if self.space == Space::Pinned { "pinned host memory for" } else { "memory on" };
            error!(Memory, "cannot allocate {bytes} bytes of {kind} gpu({}), even with the cache emptied", gpu.id())
        };
        let size = block_size(bytes).ok_or_else(no_memory)?;
        if drain == Drain::Allowed {
            self.reclaim_if_due(gpu)?;
        }
        if let Some(block) = self.take_ready(size, key) {
            return Ok(block);
        }
        let (bound, (busy, busy_bytes)) = (self.bound(gpu)?, self.cache.lock().count(fitting(size)));
        let most_busy = (bound / size).clamp(*BLOCKS_IN_FLIGHT.start(), *BLOCKS_IN_FLIGHT.end());
        if let Some(block) = (busy >= most_busy).then(|| self.take_busy(size, key)).flatten() {
            return Ok(block);
        }
        let _entered = gpu.context.enter()?;
        // Blocks of other sizes are freed down to the bound. Those that cannot be waited for just now stay cached.
        let is_other_size = |block: &Block| !fitting(size).contains(&block.bytes);
        let excess = self.cache.lock().take_excess(bound.saturating_add(busy_bytes), is_other_size);
        let _ = self.free_when_idle(excess);
        match self.allocate(size) {
            Err(error) if error.code == OUT_OF_MEMORY => {}
            block => return Ok(block?),
        }
        // Memory is full, so a busy block will do. Failing that, the whole cache goes back to the driver.
        if let Some(block) = self.take_busy(size, key) {
            return Ok(block);
        }
        let retry = || {
            self.empty(gpu, if gpu.is_capturing(gpu.current_stream())? { Drain::Forbidden } else { drain })?;
            self.allocate(size)
        };
        retry().map_err(|error| if error.code == OUT_OF_MEMORY { no_memory() } else { error.into() })
    }

    /// A cached block that is idle, or whose queued work is all on the stream `key`.
    fn take_ready(&self, size: usize, key: Option<StreamKey>) -> Option<Block> {
        let in_order =
            |block: &Block| block.points.iter().all(|point| Some(point.key) == key || point.is_known_finished());
        let (mut least, most) = fitting(size).into_inner();
        while least <= most {
            let block = self.cache.lock().take_smallest(least..=most, in_order)?;
            if in_order(&block) || are_finished(&block.points) {
                return Some(block);
            }
            least = block.bytes + 1;
            // The block goes to the back of its list, or one stalled stream would hide every block behind it.
            self.cache.lock().add(block, ConsumerStreams::None);
        }
        None
    }

    /// The oldest cached block that fits. The stream `key`, or else the host, waits for the block's work.
    fn take_busy(&self, size: usize, key: Option<StreamKey>) -> Option<Block> {
        let block = self.cache.lock().take_oldest(fitting(size))?;
        if key.is_some() || wait_until_finished(&block.points).is_ok() {
            return Some(block);
        }
        self.cache.lock().add(block, ConsumerStreams::None);
        None
    }

    /// Returns a block to the cache, with no driver call.
    pub fn recycle(&self, block: Block, consumers: ConsumerStreams) {
        // An event on a default stream covers one device, but consumers on any device may be using pinned memory.
        let is_pinned_export = self.space == Space::Pinned && consumers != ConsumerStreams::None;
        let consumers = if is_pinned_export { ConsumerStreams::OnAnyStream } else { consumers };
        self.cache_block(Block { freed: Instant::now(), ..block }, consumers);
    }

    fn cache_block(&self, block: Block, consumers: ConsumerStreams) {
        let mut cache = self.cache.lock();
        cache.add(block, consumers);
        if self.is_above_bound(&cache) {
            drop(cache);
            trimmer::wake();
        }
    }

    fn is_above_bound(&self, cache: &Cache) -> bool {
        self.bound.get().is_some_and(|bound| cache.trimmable_bytes() > *bound)
    }

    /// The devices whose streams can reach the pool's memory.
    fn users(&self, gpu: &Gpu) -> Vec<Gpu> {
        if self.space == Space::Pinned { open_gpus().collect() } else { vec![gpu.clone()] }
    }

    /// Reclaims the exported blocks if a batch is waiting: each gets sync points that cover its consumers' work, and so
    /// becomes reusable.
    pub fn reclaim_if_due(&self, gpu: &Gpu) -> Result<(), DriverError> {
        let is_due = || self.cache.lock().exported_bytes >= EXPORTED_BATCH;
        if !is_due() {
            return Ok(());
        }
        let users = self.users(gpu);
        for user in &users {
            if user.is_capturing(user.current_stream())? {
                return Ok(());
            }
        }
        match self.reclaim_exported(&users, |_, _| true, SyncPoint::record_on_context) {
            Err(error) if error.is_unsupported() => {}
            outcome => return outcome,
        }
        // Before CUDA 12.5 no event covers a context, and a created stream may be gone by now.
        let is_covered = |_: &Block, consumers| consumers == ConsumerStreams::OnDefaultStreams;
        self.reclaim_exported(&users, is_covered, record_on_default_streams)?;
        if is_due() { self.drain_exported(gpu).map(drop) } else { Ok(()) }
    }

    /// Records a sync point on each of `users`, and makes the exported blocks that those cover reusable.
    fn reclaim_exported(
        &self,
        users: &[Gpu],
        is_covered: impl Fn(&Block, ConsumerStreams) -> bool,
        record: impl Fn(&Gpu) -> Result<Arc<SyncPoint>, DriverError>,
    ) -> Result<(), DriverError> {
        // The blocks are taken first, because the sync points do not cover a block that is freed later.
        let exported = self.cache.lock().take_exported();
        let points: Result<SyncPoints, _> =
            users.iter().map(|user| user.context.enter().and_then(|_entered| record(user))).collect();
        for (mut block, consumers) in exported {
            match &points {
                Ok(points) if is_covered(&block, consumers) => {
                    block.points.extend(points.iter().cloned());
                    self.cache_block(block, ConsumerStreams::None);
                }
                _ => self.cache_block(block, consumers),
            }
        }
        points.map(drop)
    }

    /// If any exported blocks are waiting, drains every context that could be using them, and returns `true`.
    pub fn drain_exported(&self, gpu: &Gpu) -> Result<bool, DriverError> {
        // The blocks are taken first, because the drain does not cover a block that is freed while it runs.
        let exported = self.cache.lock().take_exported();
        if exported.is_empty() {
            return Ok(false);
        }
        let drained = self.users(gpu).iter().try_for_each(|user| user.events.drain());
        for (block, consumers) in exported {
            self.cache_block(block, if drained.is_ok() { ConsumerStreams::None } else { consumers });
        }
        drained.map(|()| true)
    }

    /// Makes all exported blocks reusable. The caller has drained the context.
    pub fn assume_drained(&self) {
        let mut cache = self.cache.lock();
        cache.take_exported().into_iter().for_each(|(block, _)| cache.add(block, ConsumerStreams::None));
    }

    /// Returns the cached blocks to the driver, each once the work on it is over.
    pub fn empty(&self, gpu: &Gpu, drain: Drain) -> Result<(), DriverError> {
        if drain == Drain::Allowed {
            self.drain_exported(gpu)?;
        }
        let _entered = gpu.context.enter()?;
        let free = self.cache.lock().take_excess(0, |_| true);
        self.free_when_idle(free)
    }

    /// Frees idle blocks that were last used `age` ago, down to the bound. Returns whether the pool is still above it.
    pub fn trim(&self, gpu: &Gpu, age: Duration) -> bool {
        let Some(&bound) = self.bound.get() else { return false };
        let is_old = |block: &Block| block.freed.elapsed() >= age;
        // The program may never allocate again, and so never reclaim its exported blocks. An event on the default
        // streams breaks no capture, so blocks that it covers are reclaimed here.
        let is_abandoned = |block: &Block, consumers| consumers == ConsumerStreams::OnDefaultStreams && is_old(block);
        let has_abandoned = |cache: &Cache| self.is_above_bound(cache) && cache.has_exported(is_abandoned);
        let must_reclaim = has_abandoned(&self.cache.lock());
        if must_reclaim && matches!(gpu.is_capturing(StreamId::LEGACY), Ok(false)) {
            let _ = self.reclaim_exported(std::slice::from_ref(gpu), is_abandoned, record_on_default_streams);
        }
        let old = self.cache.lock().take_excess(bound, is_old);
        for block in old {
            match are_finished(&block.points).then(|| gpu.context.enter()) {
                Some(Ok(_entered)) => self.free(block),
                _ => self.cache.lock().add(block, ConsumerStreams::None),
            }
        }
        self.is_above_bound(&self.cache.lock())
    }

    /// Waits for each block's work and frees the block, or keeps it if the wait fails. The context must be current.
    fn free_when_idle(&self, blocks: Vec<Block>) -> Result<(), DriverError> {
        let mut outcome = Ok(());
        for block in blocks {
            match wait_until_finished(&block.points) {
                Ok(()) => self.free(block),
                Err(error) => {
                    outcome = Err(error);
                    self.cache_block(block, ConsumerStreams::None);
                }
            }
        }
        outcome
    }

    fn allocate(&self, bytes: usize) -> Result<Block, DriverError> {
        let address = in_relaxed_capture_mode(|| {
            if self.space != Space::Pinned {
                // SAFETY: the host never reads through the pointer.
                return unsafe { cuda_malloc::<u8>(bytes) }.check().map(|pointer| pointer.as_raw());
            }
            let mut pointer = null_mut();
            // SAFETY: the driver writes one pointer.
            unsafe { sys::cuMemHostAlloc(&mut pointer, bytes, sys::CU_MEMHOSTALLOC_PORTABLE) }.check()?;
            Ok(pointer.expose_provenance() as u64)
        })?;
        Ok(Block { address, bytes, points: SyncPoints::new(), freed: Instant::now() })
    }

    fn free(&self, Block { address, .. }: Block) {
        // Freeing fails only in a broken context, whose memory is released with it.
        // SAFETY: the block came from `allocate`, and no work on it is queued.
        let _ = in_relaxed_capture_mode(|| unsafe {
            match self.space {
                Space::Pinned => cuda_free_locked(std::ptr::with_exposed_provenance_mut::<u8>(address as usize)),
                _ => cuda_free(DevicePointer::<u8>::from_raw(address)),
            }
            .check()
        });
    }
}

/// Records a sync point on the legacy stream, which covers every per-thread stream too. The context must be current.
fn record_on_default_streams(gpu: &Gpu) -> Result<Arc<SyncPoint>, DriverError> {
    SyncPoint::record(gpu, StreamId::LEGACY, Covers::OtherWork)
}

#[cfg(test)]
mod tests {
    use super::block_size;

    #[test]
    fn a_block_wastes_at_most_an_eighth() {
        for bytes in (12..40).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]) {
            assert!((bytes..=bytes + (bytes / 8).max(512)).contains(&block_size(bytes).unwrap()), "{bytes}");
        }
        assert_eq!(block_size(0), Some(512));
        assert_eq!(block_size(usize::MAX), None);
    }
}
