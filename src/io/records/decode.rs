//! Reads one record: checks its pieces and joins them.

use super::{FIRST, HEADER, LAST, LENGTH_BITS, MAGIC, MIDDLE, WHOLE, piece_size, role_and_length};
use crate::error::Result;
use crate::io::identify::FileHead;
use crate::io::{corrupt, reserve, truncated};

/// Reading ahead by more than this costs more than the second system call that it might save.
const MAX_READ_AHEAD: usize = 16 << 10;
/// A buffer that has grown past this size is freed once it is mostly unused.
pub const MAX_IDLE_BYTES: usize = 16 << 20;

/// The bytes of a file or a pipe, by their offsets.
pub trait Input {
    /// Reads until `target` has at least `least` bytes or the input ends, and returns the count.
    fn read_at_least(&mut self, least: usize, target: &mut [u8], offset: u64) -> Result<usize>;

    /// The offset at which the input ends, if it ends before `offset`.
    fn end_before(&mut self, offset: u64) -> Result<Option<u64>>;

    fn head(&mut self) -> Result<FileHead>;
}

pub struct Record<'b> {
    /// `None` at the end of the file. A NUL follows the bytes, as in MXNet.
    pub bytes: Option<&'b [u8]>,
    /// Where the next record starts.
    pub end: u64,
}

/// Holds the last record that was read. `bytes` keeps its length between reads, so that it is zeroed only once.
#[derive(Default)]
pub struct RecordBuffer {
    bytes: Vec<u8>,
    /// The record is `bytes[HEADER..filled]`.
    filled: usize,
    /// The size of the last piece. Records tend to be alike, so reading this much usually gets a whole piece at once.
    read_ahead: usize,
}

impl RecordBuffer {
    /// The result of the [`Self::fill`] that was given `start` and returned `end`.
    pub(super) fn record(&self, start: u64, end: Option<u64>) -> Record<'_> {
        Record { bytes: end.map(|_| &self.bytes[HEADER..self.filled]), end: end.unwrap_or(start) }
    }

    /// Reads the record that starts at `start`, and returns where it ends. Returns `None` if the input ends at `start`.
    pub(super) fn fill(&mut self, input: &mut impl Input, start: u64) -> Result<Option<u64>> {
        if self.bytes.len() > MAX_IDLE_BYTES.max(4 * self.read_ahead) {
            self.bytes = Vec::new();
        }
        let (mut offset, mut filled) = (start, 0);
        loop {
            let Some((role, length)) = self.read_piece(input, offset, filled)? else {
                return match input.end_before(offset)? {
                    None if offset == start => Ok(None),
                    end => Err(truncated(offset, HEADER as u64, "a record's header", end.unwrap_or(offset))),
                };
            };
            match (offset == start, role) {
                (true, WHOLE | FIRST) => filled = HEADER + length,
                (false, MIDDLE | LAST) => {
                    // The header's magic number is kept: it restores the word at which the writer split the record.
                    self.bytes.copy_within(filled + HEADER..filled + HEADER + length, filled + MAGIC.len());
                    filled += MAGIC.len() + length;
                }
                (is_first, _) => {
                    let expected = if is_first { "the start of a record" } else { "the rest of a record" };
                    return Err(corrupt(offset, expected, format_args!("the piece there has role {role}")));
                }
            }
            offset += piece_size(length) as u64;
            if matches!(role, WHOLE | LAST) {
                self.span(filled, 1)?[0] = 0;
                self.filled = filled;
                return Ok(Some(offset));
            }
        }
    }

    /// Reads a piece with its header into the buffer at `at`, and returns its role and length.
    fn read_piece(&mut self, input: &mut impl Input, offset: u64, at: usize) -> Result<Option<(u32, usize)>> {
        let read_ahead = if self.read_ahead > MAX_READ_AHEAD { HEADER } else { self.read_ahead.max(256) };
        let target = self.span(at, read_ahead)?;
        let count = input.read_at_least(HEADER, target, offset)?;
        let seen = &target[..count.min(MAGIC.len())];
        if count == 0 {
            return Ok(None);
        } else if !MAGIC.starts_with(seen) && offset == 0 {
            return Err(input.head()?.mismatch("a RecordIO file"));
        } else if !MAGIC.starts_with(seen) {
            let found = format!("found \"{}\"; the file is corrupt, or the offset is wrong", seen.escape_ascii());
            return Err(corrupt(offset, "a record's magic number", found));
        } else if count < HEADER {
            return Err(truncated(offset, HEADER as u64, "a record's header", offset + count as u64));
        }
        let word: u32 = u32::from_le(bytemuck::pod_read_unaligned(&target[MAGIC.len()..HEADER]));
        let (role, length) = role_and_length(word);
        if (at.saturating_sub(HEADER - MAGIC.len()) + length) >> LENGTH_BITS != 0 {
            return Err(corrupt(offset, "a record of under 512 MiB", "the piece there makes it longer"));
        }
        let size = piece_size(length);
        if count < size {
            let cut_at = |end| truncated(offset, size as u64, "a record", end);
            if let Some(end) = input.end_before(offset + size as u64)? {
                return Err(cut_at(end));
            }
            let (rest, rest_start) = (self.span(at + count, size - count)?, offset + count as u64);
            let found = input.read_at_least(rest.len(), rest, rest_start)?;
            if found < rest.len() {
                return Err(cut_at(rest_start + found as u64));
            }
        }
        self.read_ahead = size;
        Ok(Some((role, length)))
    }

    fn span(&mut self, start: usize, count: usize) -> Result<&mut [u8]> {
        let missing = (start + count).saturating_sub(self.bytes.len());
        if missing > 0 {
            reserve(&mut self.bytes, missing)?;
            self.bytes.resize(start + count, 0);
        }
        Ok(&mut self.bytes[start..start + count])
    }
}
