//! Safetensors: the length of a JSON header, the header, then the elements of all arrays with no gaps.

use std::cmp::Reverse;
use std::fmt;

use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::ser::Serializer;

use super::{Entry, Part, Stored, byte_count, invalid_at, name_from};
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::io::{Source, corrupt, printable};

const METADATA: &str = "__metadata__";
/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const HEADER_START: u64 = 8;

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

/// Collects a header's tensors. The crate's own map would lose their order, and one of two with the same name.
struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Vec<(String, TensorInfo)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        let mut tensors = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            match name == METADATA {
                true => drop(map.next_value::<IgnoredAny>()?),
                false => tensors.push((name, map.next_value()?)),
            }
        }
        Ok(tensors)
    }
}

pub(super) fn list(source: &Source) -> Result<Vec<Stored>> {
    let mut cursor = source.cursor(0);
    let length = cursor.u64("the header's length")?;
    if length > MAX_HEADER {
        let expected = format!("a safetensors header of at most {MAX_HEADER} bytes");
        return Err(corrupt(0, expected, format_args!("its length is {length}")));
    }
    let header = cursor.bytes(length, "a safetensors header")?;
    let malformed = |cause: &dyn fmt::Display| {
        corrupt(HEADER_START, "a safetensors header", format_args!("it is corrupt ({})", printable(cause)))
    };
    let mut json = serde_json::Deserializer::from_slice(&header);
    let tensors = json.deserialize_map(InOrder).and_then(|tensors| json.end().map(|()| tensors));
    let tensors = tensors.map_err(|error| malformed(&error))?;

    let mut by_offset = tensors.clone();
    by_offset.sort_by_key(|(_, info)| info.data_offsets);
    let checked = Metadata::new(None, by_offset).map_err(|error| malformed(&error))?;
    let start = cursor.position();
    cursor.skip(checked.data_len() as u64, "data")?;
    if cursor.left() > 0 {
        return Err(corrupt(cursor.position(), "the end", format_args!("{} more bytes follow", cursor.left())));
    }

    let describe = |(name, info): (String, TensorInfo)| {
        let scalar = TYPES.iter().find(|row| row.1 == info.dtype).map(|row| row.0);
        let lacking = || error!(Format, "array {name:?} has dtype {}, which mxbridge lacks", info.dtype);
        let shape = info.shape.iter().map(|&extent| extent as i64).collect();
        let part = Part::new(scalar.ok_or_else(lacking)?, shape, start + info.data_offsets.0 as u64)?;
        Ok(part.into_dense(Some(name_from(name)?)))
    };
    tensors.into_iter().map(describe).collect::<Result<_>>().map_err(invalid_at(HEADER_START))
}

/// Returns all that comes before the data, and the offset in the file of each array.
pub(super) fn plan(entries: &[Entry]) -> Result<(Vec<u8>, Vec<u64>)> {
    // With the widest types first, every array is aligned, as readers that map the file need.
    let mut order: Vec<_> = (0..entries.len()).collect();
    order.sort_by_key(|&index| Reverse(entries[index].scalar.size()));
    let (mut spans, mut end) = (vec![(0, 0); entries.len()], 0_i64);
    for index in order {
        let (start, bytes) = (end, byte_count(entries[index].scalar, &entries[index].shape)?);
        end = start.checked_add(bytes as i64).ok_or_else(|| error!(Value, "the total size overflows 64 bits"))?;
        spans[index] = (start as usize, end as usize);
    }

    let mut tensors = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let name = entry.text_name(index)?;
        ensure!(name != METADATA, Value, "safetensors reserves the name {METADATA:?}");
        let dtype = dtype(entry.scalar).expect("the writer has checked the dtype");
        let shape = entry.shape.iter().map(|&extent| extent as usize).collect();
        tensors.push((name, TensorInfo { dtype, shape, data_offsets: spans[index] }));
    }
    let mut header = Vec::new();
    serde_json::Serializer::new(&mut header).collect_map(tensors).expect("names are strings");
    header.resize(header.len().next_multiple_of(8), b' ');
    let length = header.len() as u64;
    ensure!(length <= MAX_HEADER, Value, "the header would have {length} bytes; the limit is {MAX_HEADER}");
    let offsets = spans.iter().map(|span| HEADER_START + length + span.0 as u64).collect();
    Ok(([&length.to_le_bytes()[..], &header].concat(), offsets))
}
