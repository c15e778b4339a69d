//! A set of row numbers.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::list_of;
use crate::error::Result;

/// Distinct row numbers in ascending order, none negative. A clone shares the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    count: usize,
    /// Absent when the rows are `0..count`, so that a full table needs no list and no search.
    list: Option<Arc<Vec<i64>>>,
}

impl Rows {
    /// The rows `0..count`.
    pub const fn first(count: usize) -> Self {
        Self { count, list: None }
    }

    /// The list must ascend strictly from 0 or more.
    pub fn from_ascending(list: Vec<i64>) -> Self {
        debug_assert!(list.is_sorted_by(|a, b| a < b) && list.first().is_none_or(|first| *first >= 0));
        match list.last() {
            Some(&last) if last != list.len() as i64 - 1 => Self { count: list.len(), list: Some(Arc::new(list)) },
            _ => Self::first(list.len()),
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
    #[inline]
    pub fn at(&self, position: usize) -> i64 {
        self.list.as_ref().map_or(position as i64, |list| list[position])
    }

    /// One more than the last row, or 0 if there is none.
    pub fn end(&self) -> i64 {
        self.count.checked_sub(1).map_or(0, |last| self.at(last) + 1)
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = i64> {
        (0..self.count).map(|position| self.at(position))
    }

    /// The least row that is not in the set.
    pub fn first_missing(&self) -> i64 {
        self.iter().zip(0..).take_while(|(row, position)| row == position).count() as i64
    }

    /// Takes each number as a row-major position in a matrix that is `width` wide, and gives its row and column.
    #[inline]
    pub fn coordinates(&self, width: i64) -> impl ExactSizeIterator<Item = (i64, i64)> {
        let (mut row, mut row_start) = (0, 0);
        self.iter().map(move |place| {
            // A division is slow, so there is one for each row of the matrix and not for each element.
            if place - row_start >= width {
                row = place / width;
                row_start = row * width;
            }
            (row, place - row_start)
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

    /// The position here of each of `wanted`. A search costs the logarithm of its distance from the one
    /// before.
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

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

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
