//! Asks for scattered rows ahead of their use, since the processor cannot guess where they are.

/// How many rows ahead of the one in hand are fetched.
pub const ROWS_AHEAD: usize = 8;
pub const CACHE_LINE: usize = 64;
/// Past this much of a row, the processor has noticed the run by itself.
const MOST_BYTES: usize = 512;

/// Any address will do.
#[inline(always)]
pub fn prefetch(row: *const u8, bytes: usize) {
    for _line in (0..bytes.min(MOST_BYTES)).step_by(CACHE_LINE).map(|offset| row.wrapping_add(offset)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a hint, which reads nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast())
        };
    }
}
