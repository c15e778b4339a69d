//! Sorts by row number, in linear time, and reports a failed allocation as an error.

use super::list_of;
use crate::error::Result;
use crate::kernels::radix::{FEWEST_FOR_RADIX, radix_sort};

/// Sorts the items. `T`'s order must go by `row` first, which is never negative, and the items of one row must already
/// be in order.
pub fn sort_by_row<T: Copy + Ord>(items: &mut [T], row: impl Fn(&T) -> i64) -> Result<()> {
    if items.len() < FEWEST_FOR_RADIX {
        items.sort_unstable();
        return Ok(());
    }
    let mut spare = list_of(items.iter().copied())?;
    radix_sort(items, &mut spare, |item| row(item).cast_unsigned());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_any_size_are_sorted_and_equal_ones_keep_their_order() {
        for (count, bits) in [(5, 2), (3000, 1), (3000, 12), (3000, 25), (3000, 63)] {
            let row = |i: u64| ((i % 700).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as i64;
            let mut items: Vec<_> = (0..count).map(|i| (row(i), i)).collect();
            let mut expected = items.clone();
            expected.sort();
            sort_by_row(&mut items, |item| item.0).unwrap();
            assert_eq!(items, expected);
        }
    }
}
