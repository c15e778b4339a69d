//! RecordIO, MXNet's file format for a sequence of byte strings.
//!
//! A record is one or more pieces, each of them the magic number, a word of role and length, the bytes, and padding to
//! a multiple of four. A record is split wherever it holds the magic number at a multiple of four, and that word is
//! left out. So a reader that starts anywhere can find the next piece.

mod decode;
mod per_thread;
mod reader;
#[cfg(feature = "models")]
mod starts;
mod writer;

pub use decode::{Record, RecordBuffer};
pub use per_thread::PerThread;
pub use reader::RecordReader;
#[cfg(feature = "models")]
pub use starts::{first_start, list_starts};
pub use writer::RecordWriter;
#[cfg(test)]
pub(super) use writer::write_record;

pub const MAGIC: [u8; 4] = 0xced7_230a_u32.to_le_bytes();
const HEADER: usize = 8;
const LENGTH_BITS: u32 = 29;

// The roles of a piece.
const WHOLE: u32 = 0;
const FIRST: u32 = 1;
const MIDDLE: u32 = 2;
const LAST: u32 = 3;

/// Splits the second word of a piece's header into the piece's role and its length.
fn role_and_length(word: u32) -> (u32, usize) {
    (word >> LENGTH_BITS, (word & ((1 << LENGTH_BITS) - 1)) as usize)
}

/// The bytes that a piece of this length takes in a file, with its header and its padding.
fn piece_size(length: usize) -> usize {
    HEADER + length.next_multiple_of(4)
}
