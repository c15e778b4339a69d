//! The lists of a pool's unused blocks. Nothing here calls the driver.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Instant;

use super::handover::ConsumerStreams;
use super::sync_point::SyncPoints;

/// The size that a smaller exported block counts as, so that the number of waiting blocks is bounded too.
pub const MIN_COUNTED_BYTES: usize = 256 << 10;

pub struct Block {
    pub address: u64,
    pub bytes: usize,
    /// The sync points of the work that may still be queued on the block.
    pub points: SyncPoints,
    /// When the block was last returned to the pool.
    pub freed: Instant,
}

#[derive(Default)]
pub struct Cache {
    /// The blocks whose sync points cover all work on them, by size. No list is empty.
    free: BTreeMap<usize, VecDeque<Block>>,
    free_bytes: usize,
    /// The blocks that were exported. A consumer may have work queued on them that no sync point covers.
    exported: Vec<(Block, ConsumerStreams)>,
    pub exported_bytes: usize,
    /// The bytes of the exported blocks whose consumers named only default streams.
    on_default_streams: usize,
}

impl Cache {
    pub fn add(&mut self, block: Block, consumers: ConsumerStreams) {
        if consumers == ConsumerStreams::None {
            self.free_bytes += block.bytes;
            self.free.entry(block.bytes).or_default().push_back(block);
        } else {
            self.exported_bytes += block.bytes.max(MIN_COUNTED_BYTES);
            self.on_default_streams += if consumers == ConsumerStreams::OnDefaultStreams { block.bytes } else { 0 };
            self.exported.push((block, consumers));
        }
    }

    /// The bytes that could be freed without draining, or recording an event on, the whole context.
    pub fn trimmable_bytes(&self) -> usize {
        self.free_bytes + self.on_default_streams
    }

    /// The bytes of all blocks, and of those among them that were exported.
    pub fn bytes(&self) -> (usize, usize) {
        let exported = self.exported.iter().map(|(block, _)| block.bytes).sum();
        (self.free_bytes + exported, exported)
    }

    pub fn has_exported(&self, is_wanted: impl Fn(&Block, ConsumerStreams) -> bool) -> bool {
        self.exported.iter().any(|(block, consumers)| is_wanted(block, *consumers))
    }

    pub fn take_exported(&mut self) -> Vec<(Block, ConsumerStreams)> {
        (self.exported_bytes, self.on_default_streams) = (0, 0);
        std::mem::take(&mut self.exported)
    }

    /// How many free blocks have one of these sizes, and their bytes.
    pub fn count(&self, sizes: RangeInclusive<usize>) -> (usize, usize) {
        let lists = self.free.range(sizes);
        lists.fold((0, 0), |(count, bytes), (size, list)| (count + list.len(), bytes + size * list.len()))
    }

    /// Takes a free block of the smallest cached size in `sizes`: a recently freed block that `is_wanted`, or else the
    /// first in its list.
    pub fn take_smallest(&mut self, sizes: RangeInclusive<usize>, is_wanted: impl Fn(&Block) -> bool) -> Option<Block> {
        let (&size, list) = self.free.range(sizes).next()?;
        let position = list.iter().rev().take(8).position(is_wanted).map_or(0, |recent| list.len() - 1 - recent);
        self.remove(size, position)
    }

    /// Takes the block of these sizes that was freed first.
    pub fn take_oldest(&mut self, sizes: RangeInclusive<usize>) -> Option<Block> {
        let blocks = self.free.range(sizes).flat_map(|(_, list)| list.iter().enumerate());
        let (position, oldest) = blocks.min_by_key(|(_, block)| block.freed)?;
        self.remove(oldest.bytes, position)
    }

    /// Takes free blocks that `may_free`, the oldest first, until at most `bound` bytes are left.
    pub fn take_excess(&mut self, bound: usize, may_free: impl Fn(&Block) -> bool) -> Vec<Block> {
        let Some(mut excess) = self.free_bytes.checked_sub(bound).filter(|excess| *excess > 0) else {
            return Vec::new();
        };
        let mut blocks: Vec<_> = std::mem::take(&mut self.free).into_values().flatten().collect();
        self.free_bytes = 0;
        blocks.sort_by_key(|block| block.freed);
        let goes = |block: &mut Block| {
            let goes = excess > 0 && may_free(block);
            excess = excess.saturating_sub(if goes { block.bytes } else { 0 });
            goes
        };
        let taken = blocks.extract_if(.., goes).collect();
        blocks.into_iter().for_each(|block| self.add(block, ConsumerStreams::None));
        taken
    }

    fn remove(&mut self, size: usize, position: usize) -> Option<Block> {
        let list = self.free.get_mut(&size)?;
        let block = list.remove(position)?;
        if list.is_empty() {
            self.free.remove(&size);
        }
        self.free_bytes -= size;
        Some(block)
    }
}
