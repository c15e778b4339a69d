//! RecordIO: a sequence of byte strings.
//!
//! A record is one or more pieces, each of them the magic number, a word of role and length, the bytes, and padding to
//! a multiple of four. A record is split wherever it holds the magic number at a multiple of four, and that word is
//! left out. So a reader that starts anywhere can find the next piece.

use std::fs::File;
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::path::Path;

use super::identify::Opening;
use super::source::truncated;
use super::{Source, corrupt, refused, reserve, shown};
use crate::error::{Result, ensure, error};
use crate::platform::files;

pub const MAGIC: [u8; 4] = 0xced7_230a_u32.to_le_bytes();
const HEADER: usize = 8;
const LENGTH_BITS: u32 = 29;

// The roles of a piece.
const WHOLE: u32 = 0;
const FIRST: u32 = 1;
const MIDDLE: u32 = 2;
const LAST: u32 = 3;

/// Reading more than this on a guess costs more than the second call that it might save.
const MAX_GUESS: usize = 16 << 10;
/// A buffer that has grown past this is let go once it is mostly unused.
const MAX_IDLE: usize = 16 << 20;

pub struct RecordReader<'a>(Source<'a>);

/// Room for the last record that was read. It keeps its length from read to read, so that it is zeroed only once.
#[derive(Default)]
pub struct RecordBuffer {
    bytes: Vec<u8>,
    /// The last piece's size. Records tend to be alike, so one call usually reads a header and its bytes.
    guess: usize,
}

pub struct Record<'b> {
    /// A NUL follows them, as in MXNet.
    pub bytes: &'b [u8],
    /// Where the next record starts.
    pub end: u64,
}

impl RecordBuffer {
    #[inline]
    fn span(&mut self, start: usize, count: usize) -> Result<&mut [u8]> {
        let missing = (start + count).saturating_sub(self.bytes.len());
        if missing > 0 {
            reserve(&mut self.bytes, missing)?;
            self.bytes.resize(start + count, 0);
        }
        Ok(&mut self.bytes[start..start + count])
    }
}

impl<'a> RecordReader<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self(source)
    }

    /// Reads the record that starts at `offset`, or gives `None` if the file ends there.
    #[inline]
    pub fn read<'b>(&self, offset: u64, buffer: &'b mut RecordBuffer) -> Result<Option<Record<'b>>> {
        self.join_pieces(offset, buffer).map_err(|error| error.about(self.0.name()))
    }

    #[inline]
    fn join_pieces<'b>(&self, start: u64, buffer: &'b mut RecordBuffer) -> Result<Option<Record<'b>>> {
        if buffer.bytes.len() > MAX_IDLE.max(4 * buffer.guess) {
            buffer.bytes = Vec::new();
        }
        // The record grows in the buffer from `HEADER` to `filled`.
        let (mut offset, mut filled) = (start, 0);
        loop {
            let Some((role, length)) = self.read_piece(offset, buffer, filled)? else {
                return match self.0.current_length() {
                    end if offset == start && start <= end => Ok(None),
                    end => Err(truncated(offset, HEADER as u64, "a record's header", end)),
                };
            };
            match (offset == start, role) {
                (true, WHOLE | FIRST) => filled = HEADER + length,
                (false, MIDDLE | LAST) => {
                    // The header's magic number stays, as the word that the writer left out.
                    buffer.bytes.copy_within(filled + HEADER..filled + HEADER + length, filled + MAGIC.len());
                    filled += MAGIC.len() + length;
                }
                (is_first, _) => {
                    let expected = if is_first { "the start of a record" } else { "the rest of a record" };
                    return Err(corrupt(offset, expected, format_args!("the piece there has role {role}")));
                }
            }
            offset += (HEADER + length.next_multiple_of(4)) as u64;
            if matches!(role, WHOLE | LAST) {
                buffer.span(filled, 1)?[0] = 0;
                return Ok(Some(Record { bytes: &buffer.bytes[HEADER..filled], end: offset }));
            }
        }
    }

    /// Reads a piece with its header into the buffer at `at`, and returns its role and length.
    #[inline]
    fn read_piece(&self, offset: u64, buffer: &mut RecordBuffer, at: usize) -> Result<Option<(u32, usize)>> {
        let guess = if buffer.guess > MAX_GUESS { HEADER } else { buffer.guess.max(256) };
        let target = buffer.span(at, guess)?;
        let count = self.0.read_at_least(HEADER, target, offset)?;
        let seen = &target[..count.min(MAGIC.len())];
        if count == 0 {
            return Ok(None);
        } else if !MAGIC.starts_with(seen) && offset == 0 {
            return Err(Opening::of(&self.0)?.refuse("a RecordIO file"));
        } else if !MAGIC.starts_with(seen) {
            let found = format!("found \"{}\"; the file is corrupt, or the offset is wrong", seen.escape_ascii());
            return Err(corrupt(offset, "a record's magic number", found));
        } else if count < HEADER {
            return Err(truncated(offset, HEADER as u64, "a record's header", offset + count as u64));
        }
        let word: u32 = u32::from_le(bytemuck::pod_read_unaligned(&target[MAGIC.len()..HEADER]));
        let (role, length) = (word >> LENGTH_BITS, (word & ((1 << LENGTH_BITS) - 1)) as usize);
        let size = HEADER + length.next_multiple_of(4);
        if count < size {
            let end = offset + size as u64;
            if end > self.0.length() && end > self.0.current_length() {
                return Err(truncated(offset, size as u64, "a record", self.0.current_length()));
            }
            self.0.read_exact(buffer.span(at + count, size - count)?, offset + count as u64)?;
        }
        buffer.guess = size;
        Ok(Some((role, length)))
    }
}

/// Writes in place and keeps nothing back, so a writer that is killed or never closed leaves its records so far.
pub struct RecordWriter {
    /// `None` once closed.
    file: Option<File>,
    name: String,
    position: u64,
}

impl RecordWriter {
    pub fn create(path: &Path) -> Result<Self> {
        let name = shown(path);
        let file = File::create(path).map_err(|error| refused("create", &error).about(&name))?;
        Ok(Self { file: Some(file), name, position: 0 })
    }

    /// Where the next record will start.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        let size = record.len();
        ensure!(size >> LENGTH_BITS == 0, Value, "size is {size}, but a record must be under 512 MiB");
        let file = self.file.as_mut().ok_or_else(|| error!(Handle, "the writer was freed meanwhile"))?;
        match write_record(file, record) {
            Ok(written) => self.position += written,
            Err(error) => {
                // Takes back a partial record. A pipe or device cannot, and has no use for it.
                let _ = file.set_len(self.position).and_then(|()| file.seek(SeekFrom::Start(self.position)));
                return Err(refused("write", &error).about(&self.name));
            }
        }
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        self.file.take().map_or(Ok(()), files::close).map_err(|error| refused("write", &error).about(&self.name))
    }
}

/// Returns how many bytes it wrote.
pub(super) fn write_record(to: &mut impl Write, record: &[u8]) -> io::Result<u64> {
    let (mut rest, mut written) = (record, 0);
    loop {
        let split = find_magic(rest);
        let role = match (written == 0, split.is_some()) {
            (true, false) => WHOLE,
            (true, true) => FIRST,
            (false, true) => MIDDLE,
            (false, false) => LAST,
        };
        let piece = &rest[..split.unwrap_or(rest.len())];
        let word = (role << LENGTH_BITS | piece.len() as u32).to_le_bytes();
        let padding = &[0; 3][..piece.len().next_multiple_of(4) - piece.len()];
        let mut slices = &mut [&MAGIC, &word, piece, padding].map(IoSlice::new)[..];
        while !slices.is_empty() {
            match to.write_vectored(slices) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => IoSlice::advance_slices(&mut slices, count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        written += (HEADER + piece.len() + padding.len()) as u64;
        let Some(split) = split else { return Ok(written) };
        rest = &rest[split + MAGIC.len()..];
    }
}

/// The first multiple of four at which the magic number lies.
fn find_magic(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 64;
    let words = bytes.as_chunks::<4>().0;
    // A block's test has no early exit, so that it compiles to vector instructions.
    let has_magic = |block: &[[u8; 4]]| block.iter().fold(false, |found, word| found | (*word == MAGIC));
    let start = words.chunks(BLOCK).position(has_magic)? * BLOCK;
    words[start..].iter().position(|word| *word == MAGIC).map(|word| 4 * (start + word))
}
