//! Caches device or pinned memory, because the driver's allocator is slow and its free waits for the device.

use std::ops::RangeInclusive;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use cust::memory::{DevicePointer, cuda_free, cuda_free_locked, cuda_malloc, mem_get_info};
use cust::sys;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::cache::{Block, Cache, LEAST_WEIGHT};
use super::context::beside_captures;
use super::event::Covers;
use super::fault::{Check, Fault, OUT_OF_MEMORY};
use super::handover::Consumers;
use super::history::Marks;
use super::mark::Mark;
use super::stream_id::Lane;
use super::{Gpu, Space, StreamId, open_gpus, trimmer};
use crate::device::host;
use crate::error::{Result, error};
use crate::platform;

/// Exported blocks are taken back once they add up to this. That takes a call about the whole context, which would break
/// a graph capture that we do not know of, so it is not made for each block.
const EXPORTED_BATCH: usize = 1024 * LEAST_WEIGHT;

/// A loop that runs ahead of the GPU gets this many blocks of one size, however large they are, and at most this many,
/// however small.
const BLOCKS_IN_FLIGHT: RangeInclusive<usize> = 4..=2048;

/// Whether the pool may wait for, or mark, a whole context. On a thread of ours that would break another library's
/// graph capture, at a moment that the program cannot foresee.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    Allowed,
    Forbidden,
}

pub struct Pool {
    space: Space,
    /// Never held across a driver call. That may wait for a stream callback, which may be freeing an array.
    cache: Mutex<Cache>,
    /// The most bytes of free blocks that are kept for long.
    bound: OnceCell<usize>,
}

/// The sizes of the blocks that can stand in for one of `size`.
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

    pub fn bound(&self, gpu: &Gpu) -> Result<usize, Fault> {
        let choose = || {
            if self.space == Space::Pinned {
                return Ok(host::pool_bound());
            }
            if let Some(mebibytes) = platform::setting("MXBRIDGE_GPU_POOL_MIB") {
                return Ok(mebibytes.saturating_mul(1 << 20));
            }
            let _entered = gpu.context().enter()?;
            beside_captures(|| mem_get_info().check()).map(|(_, total)| total / 8)
        };
        self.bound.get_or_try_init(choose).copied()
    }

    /// Returns an idle block. With the `lane` that will use it first, work may still be queued on it, as its marks say.
    pub fn take(&self, gpu: &Gpu, bytes: usize, lane: Option<Lane>, drain: Drain) -> Result<Block> {
        let no_memory = || {
            let kind = if self.space == Space::Pinned { "pinned host memory for" } else { "memory on" };
            error!(Memory, "cannot allocate {bytes} bytes of {kind} gpu({}), even with the cache emptied", gpu.id())
        };
        let size = block_size(bytes).ok_or_else(no_memory)?;
        if drain == Drain::Allowed {
            self.reclaim_if_due(gpu)?;
        }
        if let Some(block) = self.take_ready(size, lane) {
            return Ok(block);
        }
        let (bound, (busy, busy_bytes)) = (self.bound(gpu)?, self.cache.lock().count(fitting(size)));
        let most_busy = (bound / size).clamp(*BLOCKS_IN_FLIGHT.start(), *BLOCKS_IN_FLIGHT.end());
        if let Some(block) = (busy >= most_busy).then(|| self.take_busy(size, lane)).flatten() {
            return Ok(block);
        }
        let _entered = gpu.context().enter()?;
        // Other sizes make way. Those that cannot be waited for just now stay.
        let excess = self
            .cache
            .lock()
            .take_excess(bound.saturating_add(busy_bytes), |block| !fitting(size).contains(&block.bytes));
        let _ = self.free_when_idle(excess);
        let block = self.allocate(size).or_else(|fault| match fault.code {
            OUT_OF_MEMORY => self.take_from_full_device(gpu, size, lane, drain),
            _ => Err(fault),
        });
        block.map_err(|fault| if fault.code == OUT_OF_MEMORY { no_memory() } else { fault.into() })
    }

    /// A block that is idle, or whose queued work is all on `lane`.
    fn take_ready(&self, size: usize, lane: Option<Lane>) -> Option<Block> {
        let in_order = |block: &Block| block.marks.iter().all(|mark| Some(mark.lane()) == lane || mark.has_ended());
        let (mut least, most) = fitting(size).into_inner();
        while least <= most {
            let block = self.cache.lock().take_smallest(least..=most, in_order)?;
            if in_order(&block) || block.marks.iter().all(Mark::is_over) {
                return Some(block);
            }
            least = block.bytes + 1;
            // To the back, or one stalled stream would keep every block behind this one from being asked.
            self.cache.lock().add(block, Consumers::None);
        }
        None
    }

    /// The oldest block that fits. The `lane` that uses it will wait for its work, and without one the host does.
    fn take_busy(&self, size: usize, lane: Option<Lane>) -> Option<Block> {
        let block = self.cache.lock().take_oldest(fitting(size))?;
        if lane.is_some() || wait_for(&block).is_ok() {
            return Some(block);
        }
        self.cache.lock().add(block, Consumers::None);
        None
    }

    fn take_from_full_device(&self, gpu: &Gpu, size: usize, lane: Option<Lane>, drain: Drain) -> Result<Block, Fault> {
        if let Some(block) = self.take_busy(size, lane) {
            return Ok(block);
        }
        self.empty(gpu, if gpu.is_capturing(gpu.current_stream())? { Drain::Forbidden } else { drain })?;
        self.allocate(size)
    }

    /// Makes no driver call.
    pub fn give_back(&self, block: Block, consumers: Consumers) {
        // A default stream covers one device, and any may be using pinned memory.
        let is_pinned_export = self.space == Space::Pinned && consumers != Consumers::None;
        let consumers = if is_pinned_export { Consumers::OnAnyStream } else { consumers };
        self.keep(Block { freed: Instant::now(), ..block }, consumers);
    }

    fn keep(&self, block: Block, consumers: Consumers) {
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

    /// If a batch of exported blocks waits, gives them marks that cover their consumers' work, so that they are free.
    pub fn reclaim_if_due(&self, gpu: &Gpu) -> Result<(), Fault> {
        let is_due = || self.cache.lock().exported_weight() >= EXPORTED_BATCH;
        if !is_due() {
            return Ok(());
        }
        let users = self.users(gpu);
        for user in &users {
            if user.is_capturing(user.current_stream())? {
                return Ok(());
            }
        }
        match self.mark_exported(&users, |_, _| true, |user| Mark::record_on_context(user.events())) {
            Err(fault) if fault.is_unsupported() => {}
            outcome => return outcome,
        }
        // Before CUDA 12.5 no event covers a context, and a created stream may be gone by now.
        self.mark_exported(&users, |_, consumers| consumers == Consumers::OnDefaultStreams, mark_default_streams)?;
        if is_due() { self.drain_exported(gpu).map(drop) } else { Ok(()) }
    }

    fn mark_exported(
        &self,
        users: &[Gpu],
        is_covered: impl Fn(&Block, Consumers) -> bool,
        record: impl Fn(&Gpu) -> Result<Mark, Fault>,
    ) -> Result<(), Fault> {
        // Taken first: a mark says nothing of a block that comes back after it.
        let exported = self.cache.lock().take_exported();
        let marks: Result<Marks, _> =
            users.iter().map(|user| user.context().enter().and_then(|_entered| record(user))).collect();
        for (mut block, consumers) in exported {
            match &marks {
                Ok(marks) if is_covered(&block, consumers) => {
                    block.marks.extend(marks.iter().cloned());
                    self.keep(block, Consumers::None);
                }
                _ => self.keep(block, consumers),
            }
        }
        marks.map(drop)
    }

    /// If any exported blocks wait, drains every context that could be using them, and returns `true`.
    pub fn drain_exported(&self, gpu: &Gpu) -> Result<bool, Fault> {
        // Taken first: the drain says nothing of a block that comes back while it runs.
        let exported = self.cache.lock().take_exported();
        if exported.is_empty() {
            return Ok(false);
        }
        let drained = self.users(gpu).iter().try_for_each(|user| user.events().drain());
        for (block, consumers) in exported {
            self.keep(block, if drained.is_ok() { Consumers::None } else { consumers });
        }
        drained.map(|()| true)
    }

    pub fn assume_drained(&self) {
        let mut cache = self.cache.lock();
        cache.take_exported().into_iter().for_each(|(block, _)| cache.add(block, Consumers::None));
    }

    /// Returns the cached blocks to the driver, each once the work on it is over.
    pub fn empty(&self, gpu: &Gpu, drain: Drain) -> Result<(), Fault> {
        if drain == Drain::Allowed {
            self.drain_exported(gpu)?;
        }
        let _entered = gpu.context().enter()?;
        let free = self.cache.lock().take_excess(0, |_| true);
        self.free_when_idle(free)
    }

    /// Frees idle blocks that were last used `age` ago, down to the bound. Returns whether the pool is still above it.
    pub fn trim(&self, gpu: &Gpu, age: Duration) -> bool {
        let Some(&bound) = self.bound.get() else { return false };
        let is_old = |block: &Block| block.freed.elapsed() >= age;
        // No allocation may ever come to take exported blocks back. Marking the default streams breaks no capture.
        let is_abandoned = |block: &Block, consumers| consumers == Consumers::OnDefaultStreams && is_old(block);
        let has_abandoned = |cache: &Cache| self.is_above_bound(cache) && cache.has_exported(is_abandoned);
        let must_mark = has_abandoned(&self.cache.lock());
        if must_mark && matches!(gpu.is_capturing(StreamId::LEGACY), Ok(false)) {
            let _ = self.mark_exported(std::slice::from_ref(gpu), is_abandoned, mark_default_streams);
        }
        let old = self.cache.lock().take_excess(bound, is_old);
        for block in old {
            match block.marks.iter().all(Mark::is_over).then(|| gpu.context().enter()) {
                Some(Ok(_entered)) => self.free(block),
                _ => self.cache.lock().add(block, Consumers::None),
            }
        }
        self.is_above_bound(&self.cache.lock())
    }

    /// The context must be current. A block whose work cannot be waited for goes back into the cache.
    fn free_when_idle(&self, blocks: Vec<Block>) -> Result<(), Fault> {
        let mut outcome = Ok(());
        for block in blocks {
            match wait_for(&block) {
                Ok(()) => self.free(block),
                Err(fault) => {
                    outcome = Err(fault);
                    self.keep(block, Consumers::None);
                }
            }
        }
        outcome
    }

    fn allocate(&self, bytes: usize) -> Result<Block, Fault> {
        let address = beside_captures(|| {
            if self.space != Space::Pinned {
                // SAFETY: the host never reads through the pointer.
                return unsafe { cuda_malloc::<u8>(bytes) }.check().map(|pointer| pointer.as_raw());
            }
            let mut pointer = null_mut();
            // SAFETY: the driver writes one pointer.
            unsafe { sys::cuMemHostAlloc(&mut pointer, bytes, sys::CU_MEMHOSTALLOC_PORTABLE) }.check()?;
            Ok(pointer.expose_provenance() as u64)
        })?;
        Ok(Block { address, bytes, marks: Marks::new(), freed: Instant::now() })
    }

    fn free(&self, Block { address, .. }: Block) {
        // It fails only in a broken context, whose memory goes with it.
        // SAFETY: the block came from `allocate`, and no work on it is queued.
        let _ = beside_captures(|| unsafe {
            match self.space {
                Space::Pinned => cuda_free_locked(std::ptr::with_exposed_provenance_mut::<u8>(address as usize)),
                _ => cuda_free(DevicePointer::<u8>::from_raw(address)),
            }
            .check()
        });
    }
}

/// The legacy stream follows every per-thread one. The context must be current.
fn mark_default_streams(gpu: &Gpu) -> Result<Mark, Fault> {
    Mark::record(gpu.events(), gpu.lane(StreamId::LEGACY), Covers::OtherWork)
}

fn wait_for(block: &Block) -> Result<(), Fault> {
    block.marks.iter().try_for_each(Mark::wait_until_over)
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
