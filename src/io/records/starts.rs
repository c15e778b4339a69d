//! Finds where records start, without reading them.

use std::ops::Range;

use super::{FIRST, HEADER, MAGIC, WHOLE, piece_size, role_and_length};
use crate::error::Result;
use crate::interrupt::Throttle;
use crate::io::{Source, try_push};

/// Whether a piece with this header starts a record, and the piece's size. `None` if it is no header.
fn piece(header: &[u8]) -> Option<(bool, u64)> {
    let word = u32::from_le_bytes(header.strip_prefix(&MAGIC)?.try_into().ok()?);
    let (role, length) = role_and_length(word);
    Some((matches!(role, WHOLE | FIRST), piece_size(length) as u64))
}

/// The start of the first record at or after `offset`, or the file's length. At 0 a record must start.
pub fn first_start(source: &Source, offset: u64) -> Result<u64> {
    let (mut offset, mut block, mut throttle) = (offset.next_multiple_of(4), vec![0; 64 << 10], Throttle::default());
    while offset > 0 && offset + HEADER as u64 <= source.length {
        let count = source.read_at_least(block.len(), &mut block, offset)?;
        let is_start = |header: &[u8]| piece(header).is_some_and(|(is_first, _)| is_first);
        if let Some(word) = block[..count].windows(HEADER).step_by(4).position(is_start) {
            return Ok(offset + 4 * word as u64);
        }
        offset += (block.len() - MAGIC.len()) as u64;
        throttle.check()?;
    }
    Ok(if offset == 0 { 0 } else { source.length })
}

/// The starts of the records in a range, which begins at one. The list ends with any place that holds no header, so
/// that reading there reports the damage.
pub fn list_starts(source: &Source, range: Range<u64>) -> Result<Vec<u64>> {
    let (mut starts, mut offset, mut throttle) = (Vec::new(), range.start, Throttle::default());
    while offset < range.end {
        let mut header = [0; HEADER];
        let count = source.read_at_least(HEADER, &mut header, offset)?;
        let (is_first, size) = piece(&header[..count]).unwrap_or((true, u64::MAX));
        if is_first || offset == range.start {
            try_push(&mut starts, offset)?;
        }
        offset = offset.saturating_add(size);
        throttle.check()?;
    }
    Ok(starts)
}
