//! NumPy's format for one array: a Python dict that describes it, then the elements.

use std::io::Read;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use super::{Part, Stored, invalid_at};
use crate::dtype::Scalar;
use crate::error::{Error, Result, error};
use crate::io::{Source, corrupt, printable};
use crate::layout::Tuple;

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER: usize = 10_000;
/// The parser's time doubles with each level. MXNet's bfloat16 needs three.
const MAX_DEPTH: i32 = 4;

const TYPES: [(Scalar, &str); 14] = [
    (Scalar::Bool, "b1"),
    (Scalar::Int8, "i1"),
    (Scalar::Int16, "i2"),
    (Scalar::Int32, "i4"),
    (Scalar::Int64, "i8"),
    (Scalar::Uint8, "u1"),
    (Scalar::Uint16, "u2"),
    (Scalar::Uint32, "u4"),
    (Scalar::Uint64, "u8"),
    (Scalar::Float16, "f2"),
    (Scalar::Float32, "f4"),
    (Scalar::Float64, "f8"),
    (Scalar::Complex64, "c8"),
    (Scalar::Complex128, "c16"),
];

/// A file holds more than one array if `numpy.save` was called on it again.
pub(super) fn list(source: &Source) -> Result<Vec<Stored>> {
    let (mut arrays, mut offset) = (Vec::new(), 0);
    while offset < source.length() {
        let part = Header::read(&mut source.stream(offset), offset)?.describe()?;
        let mut cursor = source.cursor(part.offset);
        let (bytes, array) = (part.bytes, part.into_dense(None));
        cursor.skip(bytes, format_args!("data for {}", array.entry))?;
        offset = cursor.position();
        arrays.push(array);
    }
    Ok(arrays)
}

/// A header that has not been parsed yet.
pub(super) struct Header {
    text: Vec<u8>,
    start: u64,
    pub end: u64,
}

impl Header {
    /// Leaves `from` at the first element. `start` is its position now.
    pub fn read(from: &mut impl Read, start: u64) -> Result<Self> {
        let mut end = start;
        let mut take = |count: usize, what: &str| {
            let mut bytes = vec![0; count];
            from.read_exact(&mut bytes).map_err(unreadable(end, count as u64, what))?;
            end += count as u64;
            Ok::<_, Error>(bytes)
        };
        let opening = take(8, "a .npy file's magic string and version")?;
        let length_bytes = match opening.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            _ => {
                let found = format!("found \"{}\"", opening.escape_ascii());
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

    pub fn describe(&self) -> Result<Part> {
        let header = self.parse()?;
        let (scalar, type_str) = scalar(&header.dtype()).map_err(invalid_at(self.start))?;
        let shape = header.shape().iter().map(|&extent| extent.try_into().unwrap_or(i64::MAX)).collect();
        Ok(Part {
            is_column_major: header.order() == Order::Fortran,
            is_big_endian: type_str.endianness() == Endianness::Big,
            ..Part::new(scalar, shape, self.end).map_err(invalid_at(self.start))?
        })
    }

    fn parse(&self) -> Result<NpyHeader> {
        let malformed = || {
            let text = String::from_utf8_lossy(&self.text[..self.text.len().min(200)]);
            let found = format!("found {}", printable(text.trim_end()));
            corrupt(self.start, "a .npy header with descr, fortran_order and shape", found)
        };
        let (mut text, mut depth) = (self.text.trim_ascii_end().to_vec(), 0);
        let mut quote = None;
        for index in 0..text.len() {
            match (quote, text[index]) {
                // No numeric dtype needs an escape, and one could hide brackets from this count.
                (_, b'\\') => return Err(malformed()),
                (Some(open), byte) => quote = Some(open).filter(|open| *open != byte),
                (None, open @ (b'\'' | b'"')) => quote = Some(open),
                (None, b'(' | b'[' | b'{') if depth == MAX_DEPTH => return Err(malformed()),
                (None, b'(' | b'[' | b'{') => depth += 1,
                (None, b')' | b']' | b'}') => depth -= 1,
                // Python 2 wrote extents as 3L.
                (None, b'L') if text[..index].last().is_some_and(u8::is_ascii_digit) => text[index] = b' ',
                _ => {}
            }
        }
        NpyHeader::from_reader(&frame(&text)[..]).map_err(|_| malformed())
    }
}

/// The error for a stream that did not give `count` bytes.
pub(super) fn unreadable(offset: u64, count: u64, what: &str) -> impl FnOnce(std::io::Error) -> Error {
    move |error| match error.kind() {
        _ if error.raw_os_error().is_some() => crate::io::refused("read", &error),
        std::io::ErrorKind::UnexpectedEof => {
            corrupt(offset, format_args!("{count} bytes of {what}"), "it ends there; it is truncated or corrupt")
        }
        _ => corrupt(offset, format_args!("{count} bytes of {what}"), format_args!("they are corrupt ({error})")),
    }
}

fn scalar(dtype: &DType) -> Result<(Scalar, TypeStr)> {
    let code = |type_str: &TypeStr| format!("{}{}", type_str.type_char().to_str(), type_str.size_field());
    let found = match dtype {
        _ if dtype.uses_pickled_array() => {
            "pickled Python objects, which mxbridge never loads because they can run code"
        }
        DType::Plain(type_str) => match TYPES.iter().find(|row| row.1 == code(type_str)) {
            Some(row) => return Ok((row.0, type_str.clone())),
            None if matches!(type_str.type_char(), TypeChar::ByteStr | TypeChar::UnicodeStr) => "strings",
            None => "a type that mxbridge lacks",
        },
        DType::Record(fields) => match &fields[..] {
            [npyz::Field { name, dtype: DType::Plain(type_str) }] if name == "bfloat16" && code(type_str) == "u2" => {
                return Ok((Scalar::Bfloat16, type_str.clone()));
            }
            _ => "structured records",
        },
        DType::Array(..) => "subarrays",
    };
    Err(error!(Format, "expected an array of numbers, but dtype {} holds {found}", printable(dtype.descr())))
}

/// The dtype as a Python literal. NumPy has no bfloat16, so MXNet writes a record with one field of that name.
pub(super) fn descr(scalar: Scalar) -> Option<String> {
    let order = if scalar.size() == 1 { '|' } else { '<' };
    match scalar {
        Scalar::Bfloat16 => Some("[('bfloat16', '<u2')]".into()),
        _ => TYPES.iter().find(|row| row.0 == scalar).map(|row| format!("'{order}{}'", row.1)),
    }
}

/// Written here and not by npyz, because MXNet finds the values by their distance from the keys.
pub(super) fn header(descr: &str, shape: &[i64]) -> Vec<u8> {
    const ALIGNMENT: usize = 64;
    const FRAME: usize = MAGIC.len() + 4;
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {}, }}", Tuple(shape));
    let width = (FRAME + text.len() + 1).next_multiple_of(ALIGNMENT) - FRAME - 1;
    frame(format!("{text:width$}\n").as_bytes())
}

/// Puts the opening of version 1 before a header's text.
fn frame(text: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &[1, 0], &(text.len() as u16).to_le_bytes(), text].concat()
}
