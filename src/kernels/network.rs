//! Sorts a short line of 32-bit keys with a bitonic network, eight keys to an instruction.
//!
//! The keys lie in rows of eight, and end up in order down each column in turn. So all steps but a few compare whole
//! rows. That takes a third to two thirds of the time of a radix sort or of the standard one.

use std::arch::x86_64::*;

const LANES: usize = 8;
/// The rows fit in the first-level cache. Beyond that, a radix sort is faster.
const MOST_ROWS: usize = 512;

type Row = __m256i;

/// Sorts the keys, or returns false if this is not the way to sort so many on this processor.
pub fn try_sort(keys: &mut [u32]) -> bool {
    let is_suited = (LANES..=LANES * MOST_ROWS).contains(&keys.len()) && is_x86_feature_detected!("avx2");
    if is_suited {
        // SAFETY: the processor has AVX2.
        unsafe { sort(keys) };
    }
    is_suited
}

#[target_feature(enable = "avx2")]
fn sort(keys: &mut [u32]) {
    let count = keys.len().div_ceil(LANES).next_power_of_two().max(2);
    let mut rows = smallvec::SmallVec::<[Row; MOST_ROWS]>::from_elem(_mm256_set1_epi32(-1), count);
    bytemuck::cast_slice_mut(&mut rows)[..keys.len()].copy_from_slice(keys);
    sort_rows(&mut rows);
    let rows: &[[u32; LANES]] = bytemuck::cast_slice(&rows);
    for (lane, column) in (0..LANES).zip(keys.chunks_mut(count)) {
        column.iter_mut().zip(rows).for_each(|(key, row)| *key = row[lane]);
    }
}

/// Merges sorted runs in pairs, first within each column and then of whole columns. A merge compares the keys that
/// mirror each other, and then those at ever shorter distances.
#[target_feature(enable = "avx2")]
fn sort_rows(rows: &mut [Row]) {
    for size in (1..=rows.len().ilog2()).map(|bits| 1 << bits) {
        for (a, b) in rows.chunks_exact_mut(size).flat_map(mirrored) {
            order(a, b);
        }
        finish_merge(rows, size / 2);
    }
    for columns in [2, 4, 8] {
        for (a, b) in mirrored(rows) {
            (*a, *b) = (order_across(*a, *b, columns - 1), order_across(*b, *a, columns - 1));
            for distance in [2, 1].into_iter().filter(|distance| 4 * distance <= columns) {
                (*a, *b) = (order_across(*a, *a, distance), order_across(*b, *b, distance));
            }
        }
        finish_merge(rows, rows.len());
    }
}

/// The first row with the last, the second with the last but one, and so on.
fn mirrored(rows: &mut [Row]) -> impl Iterator<Item = (&mut Row, &mut Row)> {
    let (first, second) = rows.split_at_mut(rows.len() / 2);
    first.iter_mut().zip(second.iter_mut().rev())
}

/// Orders the halves of each block of `size` rows, then their halves, and so on. One pass over memory makes two steps.
#[target_feature(enable = "avx2")]
fn finish_merge(rows: &mut [Row], mut size: usize) {
    while size >= 4 {
        for block in rows.chunks_exact_mut(size) {
            let (first, second) = block.split_at_mut(size / 2);
            let ((a, b), (c, d)) = (first.split_at_mut(size / 4), second.split_at_mut(size / 4));
            for (((a, b), c), d) in a.iter_mut().zip(b).zip(c).zip(d) {
                order(a, c);
                order(b, d);
                order(a, b);
                order(c, d);
            }
        }
        size /= 4;
    }
    if size == 2 {
        rows.as_chunks_mut().0.iter_mut().for_each(|[a, b]| order(a, b));
    }
}

#[target_feature(enable = "avx2")]
fn order(low: &mut Row, high: &mut Row) {
    (*low, *high) = (_mm256_min_epu32(*low, *high), _mm256_max_epu32(*low, *high));
}

/// Compares each lane of `row` with the lane of `other` whose number differs in the bits of `flipped`. The lower lane of
/// the two keeps the lesser key.
#[target_feature(enable = "avx2")]
fn order_across(row: Row, other: Row, flipped: i32) -> Row {
    let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let partners = _mm256_xor_si256(lanes, _mm256_set1_epi32(flipped));
    let (mut low, mut high) = (row, _mm256_permutevar8x32_epi32(other, partners));
    order(&mut low, &mut high);
    _mm256_blendv_epi8(low, high, _mm256_cmpgt_epi32(lanes, partners))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::SplitMix64;

    #[test]
    fn every_length_is_sorted_or_left_as_it_was() {
        for len in (0..300).chain([1000, 2049, 4096, 4097]) {
            for mask in [1, u32::MAX] {
                let mut keys: Vec<_> = (0..len).map(|i| SplitMix64(len as u64).bits(i) as u32 | !mask).collect();
                let mut expected = keys.clone();
                if try_sort(&mut keys) {
                    expected.sort_unstable();
                }
                assert_eq!(keys, expected);
            }
        }
    }
}
