//! Numbers the rows of a key in the order in which they were added. A row's number is its *slot*.
//!
//! It never changes once made, so a pull needs no lock. Adding rows gives a new one, which shares most of the old one:
//! the rows are in a few sorted runs, each at least twice as long as the next, as in a log-structured merge tree.

use std::sync::Arc;

use crate::error::{Result, error};
use crate::io::zeros;
use crate::kernels::sparse::{Rows, list_for, list_of, sort_by_row};

pub struct Slots {
    runs: Vec<Run>,
    len: usize,
}

#[derive(Clone)]
pub struct Run {
    pub rows: Rows,
    /// Each row's slot, unless the slots count up from `first`.
    listed: Option<Arc<Vec<usize>>>,
    first: usize,
}

impl Run {
    fn slot(&self, position: usize) -> usize {
        self.listed.as_ref().map_or(self.first + position, |slots| slots[position])
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.rows.len()).map(|position| self.slot(position))
    }

    /// Fails if a row is listed twice.
    fn of_pairs(mut pairs: Vec<(i64, usize)>) -> Result<Self> {
        sort_by_row(&mut pairs, |pair| pair.0)?;
        let rows = Rows::try_from_ascending(list_of(pairs.iter().map(|pair| pair.0))?);
        let listed = Some(Arc::new(list_of(pairs.iter().map(|pair| pair.1))?));
        Ok(Self { rows: rows.map_err(|_| error!(Format, "a row is listed twice"))?, listed, first: 0 })
    }

    fn merged(runs: &[Self]) -> Result<Self> {
        if let [only] = runs {
            return Ok(only.clone());
        }
        let mut pairs = list_for(runs.iter().map(|run| run.rows.len()).sum())?;
        runs.iter().for_each(|run| pairs.extend(run.rows.iter().zip(run.slots())));
        Self::of_pairs(pairs)
    }
}

impl Slots {
    pub fn ascending(rows: Rows) -> Self {
        Self { len: rows.len(), runs: vec![Run { rows, listed: None, first: 0 }] }
    }

    /// The reverse of [`Self::rows`]. No row may be negative.
    pub fn of_rows(rows: Vec<i64>) -> Result<Self> {
        Rows::try_from_ascending(rows).map(Self::ascending).or_else(|rows| {
            let pairs = list_of(rows.iter().enumerate().map(|(slot, row)| (*row, slot)))?;
            Ok(Self { len: rows.len(), runs: vec![Run::of_pairs(pairs)?] })
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The row in each slot.
    pub fn rows(&self) -> Result<Vec<i64>> {
        let mut rows = zeros(self.len)?;
        self.runs.iter().flat_map(|run| run.rows.iter().zip(run.slots())).for_each(|(row, slot)| rows[slot] = row);
        Ok(rows)
    }

    /// All rows in ascending order, with their slots.
    pub fn sorted(&self) -> Result<Run> {
        Run::merged(&self.runs)
    }

    pub fn find(&self, wanted: &Rows) -> Result<Vec<Option<usize>>> {
        let mut found: Vec<Option<usize>> = zeros(wanted.len())?;
        for run in &self.runs {
            for (slot, position) in found.iter_mut().zip(run.rows.positions_of(wanted)) {
                *slot = slot.or(position.map(|position| run.slot(position)));
            }
        }
        Ok(found)
    }

    /// Gives the new rows among `wanted` the next slots. Also returns the slot of each wanted row.
    pub fn with(self: &Arc<Self>, wanted: &Rows) -> Result<(Arc<Self>, Vec<usize>)> {
        let mut new = list_for(wanted.len())?;
        let slots = list_of(self.find(wanted)?.into_iter().zip(wanted.iter()).map(|(slot, row)| {
            slot.unwrap_or_else(|| {
                new.push(row);
                self.len + new.len() - 1
            })
        }))?;
        if new.is_empty() {
            return Ok((self.clone(), slots));
        }
        new.shrink_to_fit();
        let (mut runs, mut tail_rows, len) = (self.runs.clone(), new.len(), self.len + new.len());
        let mut tail = vec![Run { rows: Rows::from_ascending(new), listed: None, first: self.len }];
        while let Some(run) = runs.pop_if(|run| run.rows.len() < 2 * tail_rows) {
            tail_rows += run.rows.len();
            tail.push(run);
        }
        runs.push(Run::merged(&tail)?);
        Ok((Arc::new(Self { runs, len }), slots))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn slots_are_the_positions_in_a_list_and_runs_are_few(steps in vec(btree_set(0..300_i64, 0..20), 0..40)) {
            let (mut slots, mut list) = (Arc::new(Slots::ascending(Rows::first(3))), vec![0, 1, 2]);
            for step in steps {
                list.extend(Vec::from_iter(step.iter().filter(|row| !list.contains(row))));
                let (extended, found) = slots.with(&Rows::from_ascending(Vec::from_iter(step.clone()))).unwrap();
                prop_assert!(found.iter().map(|slot| list[*slot]).eq(step));
                prop_assert!(extended.runs.len() <= 1 + list.len().ilog2() as usize);
                slots = extended;
            }
            prop_assert_eq!(&slots.rows().unwrap(), &list);
            let sorted = Slots::of_rows(list.clone()).unwrap().sorted().unwrap();
            prop_assert!(sorted.slots().map(|slot| list[slot]).eq(slots.sorted().unwrap().rows.iter()));
        }
    }
}
