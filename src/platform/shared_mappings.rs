//! Lists this process's shared mappings: the memory that a forked child shares with its parent instead of copying.

use std::ops::Range;

/// Address ranges in ascending order.
pub struct SharedMappings(Vec<Range<usize>>);

impl SharedMappings {
    /// Reads `/proc/self/maps`. If that fails, all memory counts as shared.
    pub fn read() -> Self {
        let Ok(maps) = std::fs::read("/proc/self/maps") else { return Self(Vec::from_iter(Some(0..usize::MAX))) };
        // Each line starts like `7f10-7f20 rw-s`, where `s` stands for shared.
        let shared_range = |line: &str| {
            let mut fields = line.split(' ');
            let (start, end) = fields.next()?.split_once('-')?;
            let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            fields.next()?.ends_with('s').then_some(range)
        };
        Self(String::from_utf8_lossy(&maps).lines().filter_map(shared_range).collect())
    }

    pub fn overlaps(&self, range: &Range<usize>) -> bool {
        let first = self.0.partition_point(|mapping| mapping.end <= range.start);
        self.0.get(first).is_some_and(|mapping| mapping.start < range.end)
    }
}
