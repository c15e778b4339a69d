//! The safetensors format: the length of a JSON header, the header, then the elements of all arrays with no gaps.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::fmt;

use safetensors::tensor::{Dtype, TensorInfo};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::ser::{SerializeMap, Serializer};
use serde_json::value::RawValue;

use super::listing::Listing;
use super::{Entry, Part, byte_count, invalid_at, name_from};
use crate::dtype::Scalar;
use crate::error::{Error, Result, ensure, error};
use crate::io::cursor::Cursor;
use crate::io::{Source, corrupt, excerpt, quoted, try_push};
use crate::layout::{Dims, MAX_RANK, Tuple, checked_size};

const METADATA: &str = "__metadata__";
/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const HEADER_START: u64 = 8;
const MAX_METADATA_KEYS: usize = 1 << 16;
/// The most bytes of JSON that describe one array. A shape of the highest rank takes a few hundred.
const MAX_DESCRIPTION: usize = 1 << 16;

/// Text that a file keeps beside its arrays.
pub type Metadata = BTreeMap<String, String>;

const TYPES: [(Scalar, Dtype); 19] = [
    (Scalar::Bool, Dtype::BOOL),
    (Scalar::Int8, Dtype::I8),
    (Scalar::Int16, Dtype::I16),
    (Scalar::Int32, Dtype::I32),
    (Scalar::Int64, Dtype::I64),
    (Scalar::Uint8, Dtype::U8),
    (Scalar::Uint16, Dtype::U16),
    (Scalar::Uint32, Dtype::U32),
    (Scalar::Uint64, Dtype::U64),
    (Scalar::Float16, Dtype::F16),
    (Scalar::Bfloat16, Dtype::BF16),
    (Scalar::Float32, Dtype::F32),
    (Scalar::Float64, Dtype::F64),
    (Scalar::Complex64, Dtype::C64),
    (Scalar::Float8E4M3Fn, Dtype::F8_E4M3),
    (Scalar::Float8E4M3Fnuz, Dtype::F8_E4M3FNUZ),
    (Scalar::Float8E5M2, Dtype::F8_E5M2),
    (Scalar::Float8E5M2Fnuz, Dtype::F8_E5M2FNUZ),
    (Scalar::Float8E8M0Fnu, Dtype::F8_E8M0),
];

pub(super) fn dtype(scalar: Scalar) -> Option<Dtype> {
    TYPES.iter().find(|row| row.0 == scalar).map(|row| row.1)
}

/// Calls `visit` with each key of a JSON object and the text of its value. Parsing into a map would lose the order and
/// any duplicate keys, and would allocate for every pair before the first could be refused.
fn for_each_pair<'t>(object: &'t str, mut visit: impl FnMut(String, &'t str) -> Result<()>) -> Result<()> {
    struct Pairs<Visit>(Visit);
    impl<'t, Visit: FnMut(String, &'t str) -> bool> Visitor<'t> for Pairs<Visit> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<Map: MapAccess<'t>>(mut self, mut map: Map) -> Result<(), Map::Error> {
            while let Some((key, value)) = map.next_entry::<String, &RawValue>()?
                && self.0(key, value.get())
            {}
            Ok(())
        }
    }
    let (mut json, mut outcome) = (serde_json::Deserializer::from_str(object), Ok(()));
    let parsed = json.deserialize_map(Pairs(|key, value| {
        outcome = visit(key, value);
        outcome.is_ok()
    }));
    outcome?;
    parsed.and_then(|()| json.end()).map_err(malformed)
}

fn malformed(cause: impl fmt::Display) -> Error {
    corrupt(HEADER_START, "a safetensors header", format_args!("it is corrupt ({})", excerpt(&cause.to_string())))
}

pub(super) fn list(source: &Source) -> Result<Listing> {
    let mut cursor = Cursor::new(source, 0);
    let length = cursor.u64("the header's length")?;
    if length > MAX_HEADER {
        let expected = format!("a safetensors header of at most {MAX_HEADER} bytes");
        return Err(corrupt(0, expected, format_args!("its length is {length}")));
    }
    let header = cursor.bytes(length, "a safetensors header")?;
    let (start, mut listing, mut spans) = (cursor.position(), Listing::default(), Vec::new());
    for_each_pair(str::from_utf8(&header).map_err(malformed)?, |name, value| {
        if name == METADATA {
            return read_metadata(value).map(|metadata| listing.metadata = metadata);
        }
        let about = |error| malformed(format_args!("array {}: {error}", quoted(name.as_bytes())));
        let (dtype, shape, span) = describe(value).map_err(about)?;
        try_push(&mut spans, span)?;
        let name = name_from(name).map_err(invalid_at(HEADER_START))?;
        let Some(&(scalar, _)) = TYPES.iter().find(|row| row.1 == dtype) else {
            return listing.skip(name, &format!("the dtype {dtype}, which mxbridge lacks"));
        };
        let part = Part::new(scalar, shape, start.saturating_add(span.0)).map_err(invalid_at(HEADER_START))?;
        listing.push(part.into_dense(Some(name)))
    })?;

    // The arrays must follow one another, with no gap or overlap, up to the end of the file.
    spans.sort_unstable();
    let follow = |end: u64, &(start, next_end): &(u64, u64)| match start == end {
        true => Ok(next_end),
        false => Err(malformed(format_args!("invalid offset for tensor: one starts at {start}, and not at {end}"))),
    };
    cursor.skip(spans.iter().try_fold(0, follow)?, "data")?;
    if cursor.left() > 0 {
        return Err(corrupt(cursor.position(), "the end", format_args!("{} more bytes follow", cursor.left())));
    }
    Ok(listing)
}

/// Parses and checks one array's entry in the header. Returns the dtype, the shape and the span of the data.
fn describe(json: &str) -> Result<(Dtype, Dims, (u64, u64))> {
    let length = json.len();
    ensure!(
        length <= MAX_DESCRIPTION,
        Format,
        "its entry has {length} bytes, but the limits are {MAX_DESCRIPTION} bytes and {MAX_RANK} axes"
    );
    let TensorInfo { dtype, shape, data_offsets: (start, end) } =
        serde_json::from_str(json).map_err(|error| error!(Format, "{error}"))?;
    let shape: Dims = shape.iter().map(|&extent| extent.try_into().unwrap_or(i64::MAX)).collect();
    let bits = checked_size(&shape)? as u128 * dtype.bitsize() as u128;
    let is_spanned = end.checked_sub(start).is_some_and(|bytes| bytes as u128 * 8 == bits);
    ensure!(is_spanned, Format, "offsets {start} to {end} do not span shape {} of {dtype}", Tuple(&shape));
    Ok((dtype, shape, (start as u64, end as u64)))
}

/// Returns a header's metadata as a JSON object of strings. The format allows only strings, but some writers put
/// other values there, and those become their JSON text.
fn read_metadata(json: &str) -> Result<Option<CString>> {
    if !json.starts_with('{') {
        return Ok(None);
    }
    let mut metadata = Metadata::new();
    for_each_pair(json, |key, value| {
        metadata.insert(key, serde_json::from_str(value).unwrap_or_else(|_| value.into()));
        check_metadata(&metadata).map_err(invalid_at(HEADER_START))
    })?;
    let json = serde_json::to_vec(&metadata).expect("the keys are strings");
    Ok(Some(CString::new(json).expect("JSON escapes a NUL")))
}

fn check_metadata(metadata: &Metadata) -> Result<()> {
    ensure!(metadata.len() <= MAX_METADATA_KEYS, Value, "the metadata has more than {MAX_METADATA_KEYS} keys");
    Ok(())
}

/// Parses the metadata that a caller wants to save.
pub fn parse_metadata(json: &str) -> Result<Metadata> {
    let invalid = |error: serde_json::Error| excerpt(&error.to_string());
    let metadata = serde_json::from_str(json)
        .map_err(|error| error!(Value, "metadata must be a JSON object of strings: {}", invalid(error)))?;
    check_metadata(&metadata).map(|()| metadata)
}

/// Lays out a file. Returns the bytes that precede the data, and each array's offset in the file.
pub(super) fn plan(entries: &[Entry], metadata: &Metadata) -> Result<(Vec<u8>, Vec<u64>)> {
    // With the widest types first, every array is aligned, as readers that map the file need.
    let mut order: Vec<_> = (0..entries.len()).collect();
    order.sort_by_key(|&index| Reverse(entries[index].scalar.size()));
    let (mut spans, mut end) = (vec![(0, 0); entries.len()], 0_i64);
    for index in order {
        let (start, bytes) = (end, byte_count(entries[index].scalar, &entries[index].shape)?);
        end = start.checked_add(bytes as i64).ok_or_else(|| error!(Value, "the total size overflows 64 bits"))?;
        spans[index] = (start as usize, end as usize);
    }

    let mut json = serde_json::Serializer::new(Vec::new());
    let mut object = json.serialize_map(None).expect("a Vec takes any write");
    if !metadata.is_empty() {
        object.serialize_entry(METADATA, metadata).expect("the keys are strings");
    }
    for (index, entry) in entries.iter().enumerate() {
        let name = entry.text_name(index)?;
        ensure!(name != METADATA, Value, "safetensors reserves the name {METADATA:?}");
        let dtype = dtype(entry.scalar).expect("the writer has checked the dtype");
        let shape = entry.shape.iter().map(|&extent| extent as usize).collect();
        let info = TensorInfo { dtype, shape, data_offsets: spans[index] };
        object.serialize_entry(&name, &info).expect("the keys are strings");
    }
    object.end().expect("a Vec takes any write");
    let mut header = json.into_inner();
    header.resize(header.len().next_multiple_of(8), b' ');
    let length = header.len() as u64;
    ensure!(length <= MAX_HEADER, Value, "the header would have {length} bytes; the limit is {MAX_HEADER}");
    let offsets = spans.iter().map(|span| HEADER_START + length + span.0 as u64).collect();
    Ok(([&length.to_le_bytes()[..], &header].concat(), offsets))
}
