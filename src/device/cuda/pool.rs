//! Caches device or pinned memory, because the driver's allocator is slow and its free waits for the device.

use std::collections::{BTreeMap, VecDeque};
use std::ptr::null_mut;

use cust::memory::{DevicePointer, cuda_free, cuda_free_locked, cuda_malloc};
use cust::sys;
use parking_lot::Mutex;

use super::context::beside_captures;
use super::fault::{Check, Fault, OUT_OF_MEMORY};
use super::history::Marks;
use super::stream_id::Lane;
use super::{Gpu, Space, open_gpus};
use crate::error::{Result, error};

/// Exported blocks wait for a drain until they add up to this.
const EXPORTED_LIMIT: usize = 256 << 20;
/// What a small block counts for against that limit, so that at most 1024 wait.
const EXPORTED_MINIMUM: usize = EXPORTED_LIMIT / 1024;

/// Whether the pool may wait for a whole context. On a thread of ours that would break another library's
/// graph capture, at a moment that the program cannot foresee.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    Allowed,
    Forbidden,
}

pub struct Block {
    pub address: u64,
    bytes: usize,
    /// Our work on it that may still be queued.
    pub marks: Marks,
}

pub struct Pool {
    space: Space,
    /// Never held across a driver call. That may wait for a stream callback, which may be freeing an array.
    blocks: Mutex<Blocks>,
}

#[derive(Default)]
struct Blocks {
    /// By size, oldest first.
    free: BTreeMap<usize, VecDeque<Block>>,
    /// Blocks that another library has seen. It may have work queued on them that no mark of ours covers.
    exported: Vec<Block>,
    exported_weight: usize,
    /// An allocation found the limit reached, on a thread that may not drain.
    is_drain_overdue: bool,
}

impl Blocks {
    fn add_free(&mut self, block: Block) {
        self.free.entry(block.bytes).or_default().push_back(block);
    }

    fn add_exported(&mut self, block: Block) {
        self.exported_weight += block.bytes.max(EXPORTED_MINIMUM);
        self.exported.push(block);
    }

    fn take_exported(&mut self) -> Vec<Block> {
        (self.exported_weight, self.is_drain_overdue) = (0, false);
        std::mem::take(&mut self.exported)
    }
}

/// Rounds up by at most an eighth or 2 MiB, so that sizes which differ a little share blocks.
fn block_size(bytes: usize) -> Option<usize> {
    let step = (bytes.checked_next_power_of_two()? / 16).clamp(512, 2 << 20);
    bytes.max(1).checked_next_multiple_of(step)
}

impl Pool {
    pub fn new(space: Space) -> Self {
        Self { space, blocks: Mutex::default() }
    }

    /// Returns a block that is idle, or whose queued work is all on the `lane` that will use it first.
    pub fn take(&self, gpu: &Gpu, bytes: usize, lane: Option<Lane>, drain: Drain) -> Result<Block> {
        let no_memory = || {
            let kind = if self.space == Space::Pinned { "pinned host memory for" } else { "memory on" };
            error!(Memory, "cannot allocate {bytes} bytes of {kind} gpu({}), even with the cache emptied", gpu.id())
        };
        let size = block_size(bytes).ok_or_else(no_memory)?;
        if drain == Drain::Forbidden {
            let mut blocks = self.blocks.lock();
            blocks.is_drain_overdue = blocks.exported_weight >= EXPORTED_LIMIT;
        }
        if let Some(block) = self.reuse(size, lane) {
            return Ok(block);
        }
        if drain == Drain::Allowed && self.blocks.lock().exported_weight >= EXPORTED_LIMIT {
            self.reclaim_exported(gpu)?;
            if let Some(block) = self.reuse(size, lane) {
                return Ok(block);
            }
        }
        let _entered = gpu.context().enter()?;
        let address = self.allocate(size).or_else(|fault| match fault.code {
            OUT_OF_MEMORY => self.empty(gpu, drain).and_then(|()| self.allocate(size)),
            _ => Err(fault),
        });
        match address {
            Ok(address) => Ok(Block { address, bytes: size, marks: Marks::new() }),
            Err(fault) if fault.code == OUT_OF_MEMORY => Err(no_memory()),
            Err(fault) => Err(fault.into()),
        }
    }

    fn reuse(&self, size: usize, lane: Option<Lane>) -> Option<Block> {
        let in_order = |block: &Block| block.marks.iter().all(|mark| Some(mark.lane()) == lane || mark.has_ended());
        let (mut least, most) = (size, size.saturating_add(size / 4));
        while least <= most {
            let mut blocks = self.blocks.lock();
            let (_, same_size) = blocks.free.range_mut(least..=most).find(|(_, list)| !list.is_empty())?;
            if let Some(newest) = same_size.iter().rev().take(8).position(in_order) {
                return same_size.remove(same_size.len() - 1 - newest);
            }
            let oldest = same_size.pop_front()?;
            drop(blocks);
            if oldest.marks.iter().all(|mark| mark.is_over()) {
                return Some(oldest);
            }
            least = oldest.bytes + 1;
            // To the back, or one stalled stream would keep every block behind this one from being asked.
            self.give_back(oldest, false);
        }
        None
    }

    /// Makes no driver call.
    pub fn give_back(&self, block: Block, was_exported: bool) {
        let mut blocks = self.blocks.lock();
        if was_exported { blocks.add_exported(block) } else { blocks.add_free(block) }
    }

    /// If any exported blocks wait, drains every context that could be using them, and returns `true`.
    pub fn reclaim_exported(&self, gpu: &Gpu) -> Result<bool, Fault> {
        // Taken first: the drain says nothing of a block that comes back while it runs.
        let exported = self.blocks.lock().take_exported();
        if exported.is_empty() {
            return Ok(false);
        }
        let drained = match self.space {
            Space::Pinned => open_gpus().try_for_each(|gpu| gpu.events().drain()),
            _ => gpu.events().drain(),
        };
        exported.into_iter().for_each(|block| self.give_back(block, drained.is_err()));
        drained.map(|()| true)
    }

    pub fn drain_if_overdue(&self, gpu: &Gpu) -> Result<(), Fault> {
        let is_overdue = self.blocks.lock().is_drain_overdue;
        if is_overdue { self.reclaim_exported(gpu).map(drop) } else { Ok(()) }
    }

    pub fn assume_drained(&self) {
        let mut blocks = self.blocks.lock();
        blocks.take_exported().into_iter().for_each(|block| blocks.add_free(block));
    }

    /// Returns the cached blocks to the driver, each once our work on it is over.
    pub fn empty(&self, gpu: &Gpu, drain: Drain) -> Result<(), Fault> {
        if drain == Drain::Allowed {
            self.reclaim_exported(gpu)?;
        }
        let _entered = gpu.context().enter()?;
        let free = std::mem::take(&mut self.blocks.lock().free);
        let mut outcome = Ok(());
        for block in free.into_values().flatten() {
            match block.marks.iter().try_for_each(|mark| mark.wait().or_else(Fault::unless_fatal)) {
                Ok(()) => self.free(block),
                Err(fault) => {
                    outcome = Err(fault);
                    self.give_back(block, false);
                }
            }
        }
        outcome
    }

    fn allocate(&self, bytes: usize) -> Result<u64, Fault> {
        beside_captures(|| {
            if self.space != Space::Pinned {
                // SAFETY: the host never reads through the pointer.
                return unsafe { cuda_malloc::<u8>(bytes) }.check().map(|pointer| pointer.as_raw());
            }
            let mut pointer = null_mut();
            // SAFETY: the driver writes one pointer.
            unsafe { sys::cuMemHostAlloc(&mut pointer, bytes, sys::CU_MEMHOSTALLOC_PORTABLE) }.check()?;
            Ok(pointer.expose_provenance() as u64)
        })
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
