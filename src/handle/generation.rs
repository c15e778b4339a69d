//! Chooses the generation numbers that this copy of the library gives its handles.
//!
//! Wheel repair tools put a private copy of the library into each wheel that links it, and every copy numbers its slots
//! from 0. So each copy counts generations from a different start, and a handle from another copy matches no slot.

use std::num::NonZeroUsize;

use once_cell::race::OnceNonZeroUsize;

use crate::platform;

/// A generation is a tag in its top 4 bits, and a count in the rest.
const COUNT_BITS: u32 = 28;
const LAST_COUNT: u32 = (1 << COUNT_BITS) - 1;
/// The highest tag; the lowest is 1. No address has a tag in its top bits, and a handle stays positive as an `i64`.
const TAGS: u32 = 7;
/// Copies that share a tag start their counts a multiple of this apart.
const SPACING: u32 = 1 << 19;

/// The generation of an unused slot.
pub fn first() -> u32 {
    static FIRST: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let choose = || NonZeroUsize::new(first_of_copy(platform::unique_number()) as usize).expect("a tag is not 0");
    FIRST.get_or_init(choose).get() as u32
}

fn first_of_copy(number: u32) -> u32 {
    (1 + number % TAGS) << COUNT_BITS | ((number / TAGS % 256) * SPACING)
}

/// Whether some copy of the library could have made this generation.
pub fn is_tagged(generation: u32) -> bool {
    (1..=TAGS).contains(&(generation >> COUNT_BITS))
}

/// Whether a slot that has reached this generation must be retired.
pub fn is_last(generation: u32) -> bool {
    generation & LAST_COUNT == LAST_COUNT
}

#[cfg(test)]
pub fn last() -> u32 {
    first() | LAST_COUNT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_start_far_apart_and_each_has_over_half_of_the_counts() {
        let mut starts: Vec<_> = (0..1024).map(first_of_copy).collect();
        assert!(starts.iter().all(|&start| is_tagged(start) && start & LAST_COUNT < 1 << 27));
        starts.sort_unstable();
        assert!(starts.windows(2).all(|pair| pair[1] - pair[0] >= SPACING));
    }
}
