//! A stable radix sort. It takes linear time, and allocates nothing.

/// With digits of this size, one pass's counts fit in the first-level cache.
const MOST_DIGIT_BITS: u32 = 11;
/// Fewer items than this are not worth clearing the counts for.
pub const FEWEST_FOR_RADIX: usize = 256;

/// Sorts `items` by `key`. `spare` has the same length, and is overwritten.
pub fn radix_sort<T: Copy>(items: &mut [T], spare: &mut [T], key: impl Fn(&T) -> u64) {
    // Only the bits in which keys differ need a pass.
    let Some(first) = items.first().map(&key) else { return };
    let differing = items.iter().fold(0, |all, item| all | (key(item) ^ first));
    if differing == 0 {
        return;
    }
    let (low, high) = (differing.trailing_zeros(), differing.ilog2() + 1);
    let passes = (high - low).div_ceil(MOST_DIGIT_BITS.min(items.len().ilog2()));
    let digit_bits = (high - low).div_ceil(passes);
    let (mut from, mut to, mut offsets) = (items, spare, [0; 1 << MOST_DIGIT_BITS]);
    let offsets = &mut offsets[..1 << digit_bits];
    let mask = offsets.len() - 1;
    for pass in 0..passes {
        let digit = |item: &T| key(item).unbounded_shr(low + pass * digit_bits) as usize & mask;
        offsets.fill(0);
        from.iter().for_each(|item| offsets[digit(item)] += 1);
        offsets.iter_mut().fold(0, |start, offset| start + std::mem::replace(offset, start));
        for item in from.iter() {
            let offset = &mut offsets[digit(item)];
            to[*offset] = *item;
            *offset += 1;
        }
        std::mem::swap(&mut from, &mut to);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
}
