//! Prefetches scattered rows, whose addresses the hardware prefetcher cannot predict.

/// How many rows ahead of the current row a loop should prefetch.
pub const ROWS_AHEAD: usize = 8;
pub const CACHE_LINE: usize = 64;
/// The most bytes of a row to prefetch. Past this, the hardware prefetcher has detected the sequential access.
const MOST_BYTES: usize = 512;

/// Prefetches the start of a row of `bytes`. The address need not be valid.
#[inline(always)]
pub fn prefetch(row: *const u8, bytes: usize) {
    for _line in (0..bytes.min(MOST_BYTES)).step_by(CACHE_LINE).map(|offset| row.wrapping_add(offset)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is only a hint, and never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast())
        };
    }
}
