//! A set of row numbers.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use multiversion::multiversion;

use super::list_of;
use crate::error::Result;

/// Distinct row numbers in ascending order, none negative. A clone shares the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    count: usize,
    /// `None` when the rows are `0..count`, so that a full table needs no list and no search.
    list: Option<Arc<Vec<i64>>>,
}

impl Rows {
    /// The rows `0..count`.
    pub const fn first(count: usize) -> Self {
        Self { count, list: None }
    }

    /// Panics unless the list ascends strictly from 0 or more, since kernels index memory by it.
    pub fn from_ascending(list: Vec<i64>) -> Self {
        Self::try_from_ascending(list).unwrap_or_else(|_| panic!("the rows do not ascend from 0"))
    }

    /// Gives the list back unless it ascends strictly from 0 or more.
    pub fn try_from_ascending(list: Vec<i64>) -> Result<Self, Vec<i64>> {
        match list.last() {
            Some(_) if list[0] < 0 || !ascends(&list) => Err(list),
            Some(&last) if last != list.len() as i64 - 1 => Ok(Self { count: list.len(), list: Some(Arc::new(list)) }),
            _ => Ok(Self::first(list.len())),
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The list, unless the rows are `0..len()`.
    pub fn listed(&self) -> Option<&[i64]> {
        self.list.as_ref().map(|list| &list[..])
    }

    /// The row at a position.
    pub fn at(&self, position: usize) -> i64 {
        self.list.as_ref().map_or(position as i64, |list| list[position])
    }

    /// One more than the last row, or 0 if there is none.
    pub fn end(&self) -> i64 {
        self.count.checked_sub(1).map_or(0, |last| self.at(last) + 1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = i64> {
        (0..self.count).map(|position| self.at(position))
    }

    /// The least row that is not in the set.
    pub fn first_missing(&self) -> i64 {
        self.iter().zip(0..).take_while(|(row, position)| row == position).count() as i64
    }

    /// Takes each number as a row-major position in a matrix that is `width` wide, and gives its row and column.
    pub fn coordinates(&self, width: i64) -> impl ExactSizeIterator<Item = (i64, i64)> {
        let (mut row, mut row_start) = (0, 0);
        self.iter().map(move |flat| {
            // A division is slow, so there is one for each row of the matrix and not for each element.
            if flat - row_start >= width {
                row = flat / width;
                row_start = row * width;
            }
            (row, flat - row_start)
        })
    }

    pub fn to_slice(&self) -> Result<Cow<'_, [i64]>> {
        self.listed().map_or_else(|| list_of(self.iter()).map(Cow::Owned), |list| Ok(list.into()))
    }

    /// The positions of the rows that lie in `range`, which is not reversed.
    pub fn positions_within(&self, range: Range<i64>) -> Range<usize> {
        let before = |bound: i64| match self.listed() {
            Some(list) => list.partition_point(|row| *row < bound),
            None => bound.clamp(0, self.count as i64) as usize,
        };
        before(range.start)..before(range.end)
    }

    /// The position in this set of each row of `wanted`. Each search gallops on from the last row found.
    pub fn positions_of(&self, wanted: &Self) -> impl ExactSizeIterator<Item = Option<usize>> {
        let mut next = 0;
        wanted.iter().map(move |row| {
            let Some(list) = self.listed() else { return Some(row as usize).filter(|row| *row < self.count) };
            let mut reach = 1;
            while list.get(next + reach - 1).is_some_and(|passed| *passed < row) {
                next += reach;
                reach *= 2;
            }
            next += list[next..list.len().min(next + reach - 1)].partition_point(|passed| *passed < row);
            (list.get(next) == Some(&row)).then_some(next)
        })
    }
}

/// It has no early exit, so that it is vectorised.
#[multiversion(targets("x86_64+avx2"))]
fn ascends(rows: &[i64]) -> bool {
    rows.iter().zip(&rows[1..]).fold(true, |all, (row, next)| all & (row < next))
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_list_that_does_not_ascend_from_zero_is_no_set() {
        for list in [vec![-1, 1], vec![3, 3], vec![900, 1], vec![1, 0, 2]] {
            assert_eq!(Rows::try_from_ascending(list.clone()), Err(list));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn searches_agree_with_a_scan(held in btree_set(0..40_i64, 0..40), wanted in btree_set(0..45_i64, 0..12)) {
            let rows = Rows::from_ascending(held.iter().copied().collect());
            let asked = Rows::from_ascending(wanted.iter().copied().collect());
            let found: Vec<_> = rows.positions_of(&asked).collect();
            let scanned: Vec<_> = wanted.iter().map(|row| held.iter().position(|held| held == row)).collect();
            prop_assert_eq!(found, scanned);
            prop_assert_eq!(Some(rows.first_missing()), (0..).find(|row| !held.contains(row)));
            prop_assert!(rows.coordinates(6).eq(held.iter().map(|place| (place / 6, place % 6))));
            prop_assert_eq!(rows.positions_within(7..31), held.range(..7).count()..held.range(..31).count());
        }
    }
}
