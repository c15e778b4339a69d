//! A radix sort by row number. It takes linear time, and reports a failed allocation as an error.

use super::list_of;
use crate::error::Result;

/// With digits of this size, one pass's counts fit in the first-level cache.
const MOST_DIGIT_BITS: u32 = 12;
/// Fewer items than this are not worth clearing the counts for.
const FEWEST_FOR_RADIX: usize = 1024;

/// Sorts the items. `T`'s order must go by `row` first, which is never negative, and the items of one row must already
/// be in order.
pub fn sort_by_row<T: Copy + Ord>(items: &mut Vec<T>, row: impl Fn(&T) -> i64) -> Result<()> {
    if items.len() < FEWEST_FOR_RADIX {
        items.sort_unstable();
        return Ok(());
    }
    let bits = i64::BITS - items.iter().fold(1, |all, item| all | row(item)).leading_zeros();
    let digit_bits = bits.div_ceil(bits.div_ceil(MOST_DIGIT_BITS));
    let (mut sorted, mut offsets) = (list_of(items.iter().copied())?, list_of((0..1 << digit_bits).map(|_| 0))?);
    for shift in (0..bits).step_by(digit_bits as usize) {
        let digit = |item: &T| (row(item) >> shift) as usize & ((1 << digit_bits) - 1);
        offsets.fill(0);
        items.iter().for_each(|item| offsets[digit(item)] += 1);
        offsets.iter_mut().fold(0, |start, offset| start + std::mem::replace(offset, start));
        for item in items.iter() {
            let offset = &mut offsets[digit(item)];
            sorted[*offset] = *item;
            *offset += 1;
        }
        std::mem::swap(items, &mut sorted);
    }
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
