//! Numbers a shard's ids in the order in which they were added. An id's number is its *slot*.
//!
//! It is a hash table with chains that grows by linear hashing (Litwin, 1980): each new id splits two buckets. A table
//! that doubles would stop one step for a time in proportion to all ids, and hold two copies of itself meanwhile.

use std::iter::zip;
use std::ptr;

use super::ids::{Distinct, check_count};
use crate::error::{Result, ensure};
use crate::io::zeros;
use crate::kernels::sparse::list_for;
use crate::kernels::{SplitMix64, parallel};
use crate::platform::prefetch::{ROWS_AHEAD, prefetch};
use crate::platform::{self, GrowingArray};

/// The slot of an id that the index lacks.
const ABSENT: u32 = u32::MAX;
const BUCKETS_PER_ID: usize = 2;
/// The number of ids that are searched for together.
const PIECE: usize = 256;

/// A slot plus one, so that zeroed memory ends a chain.
type Link = u32;

pub struct Index {
    len: usize,
    /// By slot.
    ids: GrowingArray<i64>,
    /// By slot: the next one in the same bucket.
    next: GrowingArray<Link>,
    /// By bucket: the first slot in it.
    heads: GrowingArray<Link>,
    /// A random key, so that nobody can choose ids that share a bucket.
    key: u64,
}

/// The slots of a list of ids, with those that the new ids will get if they are added next.
pub struct Search {
    pub slots: Vec<u32>,
    /// Each new id once, in the order of the slots.
    pub new_ids: Vec<i64>,
    /// The key and the length of the index at the time. While it has both, the search is right.
    version: (u64, usize),
}

impl Index {
    pub fn new() -> Self {
        let (ids, next, heads) = Default::default();
        Self { len: 0, ids, next, heads, key: platform::random_bits() }
    }

    pub fn ids(&self) -> &[i64] {
        &self.ids[..self.len]
    }

    /// Makes room for `count` ids in all.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        check_len(count)?;
        self.ids.reserve(count)?;
        self.next.reserve(count)?;
        self.heads.reserve(count * BUCKETS_PER_ID)
    }

    fn bucket(&self, id: i64, buckets: usize) -> usize {
        let whole = buckets.next_power_of_two();
        let bucket = SplitMix64(id.cast_unsigned() ^ self.key).bits(0) as usize & (whole - 1);
        std::hint::select_unpredictable(bucket < buckets, bucket, bucket & ((whole - 1) / 2))
    }

    fn head(&self, id: i64) -> Link {
        if self.len == 0 { 0 } else { self.heads[self.bucket(id, self.len * BUCKETS_PER_ID)] }
    }

    fn search(&self, mut link: Link, id: i64) -> u32 {
        while link != 0 && self.ids[link as usize - 1] != id {
            link = self.next[link as usize - 1];
        }
        link.wrapping_sub(1)
    }

    pub fn is_current(&self, search: &Search) -> bool {
        search.version == (self.key, self.len)
    }

    /// `never_added` gets no new slot. If the index lacks it, its slot is [`ABSENT`], which is above all others.
    pub fn find(&self, ids: &[i64], never_added: Option<i64>) -> Result<Search> {
        /// An id's cache misses take about as long as copying this many bytes.
        const COST: usize = 256;
        check_count(ids.len())?;
        let mut slots = zeros(ids.len())?;
        let pieces = zip(ids.chunks(PIECE), slots.chunks_mut(PIECE));
        parallel::for_each(pieces, PIECE * COST, |(ids, slots)| self.find_piece(ids, slots));
        let is_new = |(id, slot): (&i64, &u32)| *slot == ABSENT && Some(*id) != never_added;
        let mut absent = list_for(ids.len())?;
        absent.extend(zip(ids, &slots).filter(|item| is_new(*item)).map(|item| *item.0));
        let Distinct { ids: new_ids, positions } = Distinct::of(&absent)?;
        check_len(self.len + new_ids.len())?;
        for (position, (_, slot)) in zip(positions, zip(ids, &mut slots).filter(|(id, slot)| is_new((id, slot)))) {
            *slot = self.len as u32 + position;
        }
        Ok(Search { slots, new_ids, version: (self.key, self.len) })
    }

    /// Follows the chains of all ids side by side, a link at a time, so that their cache misses overlap.
    fn find_piece(&self, ids: &[i64], slots: &mut [u32]) {
        if self.len == 0 {
            return slots.fill(ABSENT);
        }
        // For each id that is still open, its position and its next link.
        let mut open: [_; PIECE] = std::array::from_fn(|position| (position, &0));
        for (id, (_, link)) in zip(ids, &mut open) {
            *link = &self.heads[self.bucket(*id, self.len * BUCKETS_PER_ID)];
            prefetch(ptr::from_ref(*link).cast(), 1);
        }
        let mut count = ids.len();
        while count > 0 {
            open[..count].iter().for_each(|(_, link)| self.prefetch(**link));
            for item in 0..std::mem::take(&mut count) {
                let (position, link) = open[item];
                slots[position] = link.wrapping_sub(1);
                if *link != 0 && self.ids[*link as usize - 1] != ids[position] {
                    open[count] = (position, &self.next[*link as usize - 1]);
                    prefetch(ptr::from_ref(open[count].1).cast(), 1);
                    count += 1;
                }
            }
        }
    }

    fn prefetch(&self, link: Link) {
        prefetch(self.ids.as_ptr().wrapping_add(link.saturating_sub(1) as usize).cast(), 1);
    }

    /// The slot of `id`, which is the next one if the id is new. There must be room for it.
    pub fn add(&mut self, id: i64) -> usize {
        let found = self.search(self.head(id), id);
        if found != ABSENT {
            return found as usize;
        }
        let (slot, buckets) = (self.len, self.len * BUCKETS_PER_ID);
        (buckets.max(1)..buckets + BUCKETS_PER_ID).for_each(|bucket| self.open_bucket(bucket));
        (self.ids[slot], self.len) = (id, slot + 1);
        self.link(slot, buckets + BUCKETS_PER_ID);
        slot
    }

    /// Adds the last bucket, and moves its ids there from the bucket that held them.
    fn open_bucket(&mut self, bucket: usize) {
        let split = bucket - (1 << bucket.ilog2());
        self.heads.get(split + 4 * ROWS_AHEAD).inspect(|link| self.prefetch(**link));
        let mut link = std::mem::take(&mut self.heads[split]);
        while let Some(slot) = (link as usize).checked_sub(1) {
            link = self.next[slot];
            self.link(slot, bucket + 1);
        }
    }

    fn link(&mut self, slot: usize, buckets: usize) {
        let bucket = self.bucket(self.ids[slot], buckets);
        self.next[slot] = std::mem::replace(&mut self.heads[bucket], slot as Link + 1);
    }
}

fn check_len(count: usize) -> Result<()> {
    ensure!(count < ABSENT as usize, Memory, "a process holds fewer than 2^32 rows of a table; use more ranks");
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn slots_are_the_positions_in_a_list(ids in vec(prop_oneof![-40..40_i64, any::<i64>()], 0..600)) {
            let (mut index, mut list) = (Index::new(), Vec::new());
            let mut numbers = HashMap::new();
            let mut number = |id: &i64| {
                let next = numbers.len() as u32;
                *numbers.entry(*id).or_insert(next)
            };
            let slots = Vec::from_iter(ids.iter().map(&mut number));
            for (position, &id) in ids.iter().enumerate() {
                if position % 37 == 0 {
                    prop_assert_eq!(&index.find(&ids, None).unwrap().slots, &slots);
                }
                index.reserve(list.len() + 1).unwrap();
                list.extend((!list.contains(&id)).then_some(id));
                prop_assert_eq!(index.add(id), slots[position] as usize);
            }
            prop_assert_eq!(index.ids(), list);
        }
    }

    #[test]
    fn a_process_holds_fewer_than_2_to_the_32_rows() {
        assert!(Index::new().reserve(ABSENT as usize).unwrap_err().to_string().contains("more ranks"));
    }
}
