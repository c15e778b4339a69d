//! NumPy's format for one array: a Python dict that describes it, then the elements.

use std::io::Read;

use super::listing::Listing;
use super::literal::Literal;
use super::{Part, descr, invalid_at};
use crate::error::{Error, Result};
use crate::io::cursor::Cursor;
use crate::io::{Source, corrupt, excerpt};
use crate::layout::{Dims, Tuple};

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER: usize = 10_000;

/// Lists the arrays. There are several if `numpy.save` was called repeatedly on one open file. As in NumPy, any other
/// bytes after an array are ignored.
pub(super) fn list(source: &Source) -> Result<Listing> {
    let (mut listing, mut offset) = (Listing::default(), 0);
    while starts_an_array(source, offset)? {
        let part = match Header::read(&mut source.stream(offset), offset)?.describe()? {
            Content::Numbers(part) => part,
            Content::Other(found) => {
                return Err(corrupt(offset, "an array of numbers", format_args!("it holds {found}")));
            }
        };
        let (start, bytes, array) = (part.offset, part.bytes, part.into_dense(None));
        Cursor::new(source, start).check_left(bytes, format_args!("data for {}", array.entry))?;
        offset = start + bytes;
        listing.push(array)?;
    }
    listing.ending_at(offset, source.length)
}

/// Whether the magic string is at `offset`. A prefix of it counts too, so that a file cut there is an error.
fn starts_an_array(source: &Source, offset: u64) -> Result<bool> {
    let mut bytes = [0; MAGIC.len()];
    let count = source.read_at_least(bytes.len(), &mut bytes, offset)?;
    Ok(offset < source.length && MAGIC.starts_with(&bytes[..count]))
}

/// The elements that follow a header.
pub(super) enum Content {
    Numbers(Part),
    /// A description of elements that are not numbers, such as "strings".
    Other(&'static str),
}

/// A header that has not been parsed yet.
pub(super) struct Header {
    text: Vec<u8>,
    start: u64,
    pub end: u64,
}

impl Header {
    /// Reads a header from `from`, which is at offset `start`, and leaves `from` at the first element.
    pub fn read(from: &mut impl Read, start: u64) -> Result<Self> {
        let mut end = start;
        let mut take = |count: usize, what: &str| {
            let mut bytes = vec![0; count];
            from.read_exact(&mut bytes).map_err(unreadable(end, count as u64, what))?;
            end += count as u64;
            Ok::<_, Error>(bytes)
        };
        let preamble = take(8, "a .npy file's magic string and version")?;
        let length_bytes = match preamble.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            _ => {
                let found = format!("found \"{}\"", preamble.escape_ascii());
                return Err(corrupt(start, "a .npy file of version 1, 2 or 3", found));
            }
        };
        let length = take(length_bytes, "a header's length")?;
        let length = length.iter().rev().fold(0, |length, byte| length << 8 | usize::from(*byte));
        if length > MAX_HEADER {
            let expected = format!("a header of at most {MAX_HEADER} bytes");
            return Err(corrupt(start + 8, expected, format_args!("its length is {length}")));
        }
        let text = take(length, "a .npy header")?;
        Ok(Self { text, start, end })
    }

    pub fn describe(&self) -> Result<Content> {
        let dict = Literal::parse(&self.text);
        let Some((descr, is_column_major, shape)) = dict.as_ref().and_then(fields) else {
            let found = format!("found {}", excerpt(String::from_utf8_lossy(&self.text).trim_end()));
            return Err(corrupt(self.start, "a .npy header with descr, fortran_order and shape", found));
        };
        Ok(match descr::parse(descr) {
            Ok((scalar, is_big_endian)) => {
                let part = Part::new(scalar, shape, self.end).map_err(invalid_at(self.start))?;
                Content::Numbers(Part { is_column_major, is_big_endian, ..part })
            }
            Err(found) => Content::Other(found),
        })
    }
}

/// Returns a header's `descr`, `fortran_order` and `shape`.
fn fields<'d, 't>(dict: &'d Literal<'t>) -> Option<(&'d Literal<'t>, bool, Dims)> {
    let shape = dict.get("shape")?.items()?.iter().map(Literal::integer).collect::<Option<_>>()?;
    Some((dict.get("descr")?, dict.get("fortran_order")?.boolean()?, shape))
}

/// The error for a failed read of `count` bytes from a stream.
pub(super) fn unreadable(offset: u64, count: u64, what: &str) -> impl FnOnce(std::io::Error) -> Error {
    move |error| match error.kind() {
        _ if error.raw_os_error().is_some() => crate::io::os_error("read", &error),
        std::io::ErrorKind::UnexpectedEof => {
            corrupt(offset, format_args!("{count} bytes of {what}"), "it ends there; it is truncated or corrupt")
        }
        _ => corrupt(offset, format_args!("{count} bytes of {what}"), format_args!("they are corrupt ({error})")),
    }
}

/// Encodes a version 1 header. The spacing must be NumPy's, since MXNet finds a value by its offset from the key.
pub(super) fn header(descr: &str, shape: &[i64]) -> Vec<u8> {
    const ALIGNMENT: usize = 64;
    const FRAME: usize = MAGIC.len() + 4;
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {}, }}", Tuple(shape));
    let width = (FRAME + text.len() + 1).next_multiple_of(ALIGNMENT) - FRAME - 1;
    let text = format!("{text:width$}\n");
    [&MAGIC[..], &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}
