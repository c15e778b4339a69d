//! Lists of ids: finding the distinct ones, and sorting them by the rank that owns them.

use crate::error::{Result, ensure};
use crate::io::zeros;
use crate::kernels::SplitMix64;
use crate::kernels::sparse::{list_for, list_of};
use crate::platform;

/// The most ids in one call, repeats included. A position then fits in 32 bits.
const MAX_IDS: usize = 1 << 31;

pub fn check_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_IDS, Value, "a call on a table takes at most 2^31 ids, but there are {count}");
    Ok(())
}

/// A list of ids with each one named once.
pub struct Distinct {
    pub ids: Vec<i64>,
    /// For each item of the list, where its id is in `ids`.
    pub positions: Vec<u32>,
}

impl Distinct {
    /// The ids come in the order in which they first appear.
    pub fn of(list: &[i64]) -> Result<Self> {
        check_count(list.len())?;
        let mut ids: Vec<i64> = list_for(list.len())?;
        // An open hash table of positions plus one, which is a quarter of the size of a `HashMap` of the ids. Its key
        // is random, so that nobody can choose ids that collide.
        let mut seen: Vec<u32> = zeros((2 * list.len()).next_power_of_two())?;
        let (mask, key) = (seen.len() - 1, platform::random_bits());
        let positions = list_of(list.iter().map(|&id| {
            let mut place = SplitMix64(id.cast_unsigned() ^ key).bits(0) as usize & mask;
            while let Some(position) = seen[place].checked_sub(1) {
                if ids[position as usize] == id {
                    return position;
                }
                place = (place + 1) & mask;
            }
            ids.push(id);
            seen[place] = ids.len() as u32;
            seen[place] - 1
        }))?;
        Ok(Self { ids, positions })
    }

    /// Sorts the ids by their owners, and returns how many each rank has.
    pub fn sort_by_owner(&mut self, ranks: usize) -> Result<Vec<usize>> {
        let by_owner = ByOwner::of(&self.ids, ranks)?;
        self.ids = by_owner.sort(&self.ids, 1)?;
        self.positions.iter_mut().for_each(|position| *position = by_owner.places[*position as usize]);
        Ok(by_owner.counts)
    }
}

/// A stable sort of some ids by their owners.
pub struct ByOwner {
    /// The number of ids that each rank owns.
    pub counts: Vec<usize>,
    /// Each id's position after the sort.
    places: Vec<u32>,
}

impl ByOwner {
    pub fn of(ids: &[i64], ranks: usize) -> Result<Self> {
        // The hash spreads ids evenly, whatever pattern they have.
        let owner = |id: &i64| (((SplitMix64(id.cast_unsigned()).bits(0) >> 32) * ranks as u64) >> 32) as usize;
        let mut counts = vec![0; ranks];
        ids.iter().for_each(|id| counts[owner(id)] += 1);
        let mut next = Vec::from_iter(counts.iter().scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count))));
        let places = list_of(ids.iter().map(owner).map(|owner| {
            next[owner] += 1;
            next[owner] as u32 - 1
        }))?;
        Ok(Self { counts, places })
    }

    /// Sorts a list that has `width` items for each id.
    pub fn sort<T: Copy + Default>(&self, items: &[T], width: usize) -> Result<Vec<T>> {
        let mut sorted = zeros(items.len())?;
        for (position, place) in self.places.iter().enumerate() {
            sorted[*place as usize * width..][..width].copy_from_slice(&items[position * width..][..width]);
        }
        Ok(sorted)
    }
}
