//! MXNet's own format: a list of arrays, then a list of names. `docs/formats.md` gives the fields.

use super::listing::{Listing, check_count};
use super::memory::{to_parts, with_bytes};
use super::{Entry, Part, Stored, invalid_at, name_from};
use crate::context::{Context, DeviceType};
use crate::dtype::Scalar;
use crate::error::{Error, Result, ensure};
use crate::interrupt::Throttle;
use crate::io::cursor::Cursor;
use crate::io::{Source, corrupt};
use crate::layout::{Dims, MAX_RANK, checked_size};
use crate::ndarray::{NDArray, StorageType};

pub const LIST_MAGIC: u64 = 0x112;

const MAX_NAME: u64 = 1 << 24;
/// Four zero bytes encode a none array. Without a limit, listing a run of zeros would take many times its size.
const MAX_NONE_ARRAYS: usize = 1 << 16;

/// The tag that starts an array of version 1. Older arrays have no tag, and start with their rank.
const V1: i32 = 0xf993_fac8_u32.cast_signed();
/// Version 2 adds the storage type. Rank 0 stands for a none array.
const V2: i32 = V1 + 1;
/// In version 3, rank 0 means one element. MXNet reads it only in NumPy's shape mode, and never as a sparse array.
const V3: i32 = V1 + 2;

pub fn is_one_array(bytes: &[u8]) -> bool {
    [V1, V2, V3].iter().any(|tag| bytes.starts_with(&tag.to_le_bytes()))
}

pub(super) fn list(source: &Source) -> Result<Listing> {
    let mut cursor = Cursor::new(source, 0);
    cursor.skip(16, "the file's header")?;
    let (offset, count) = (cursor.position(), cursor.u64("the number of arrays")?);
    check_count(count, "arrays", offset)?;
    let (mut listing, mut none_arrays) = (Listing::default(), 0);
    for index in 0..count {
        let array = describe(&mut cursor).map_err(|error| error.about(format_args!("array {index} of {count}")))?;
        none_arrays += usize::from(array.parts.is_empty());
        check_none_arrays(none_arrays).map_err(invalid_at(cursor.position()))?;
        listing.push(array)?;
    }
    let (offset, names) = (cursor.position(), cursor.u64("the number of names")?);
    if names != 0 && names != count {
        return Err(corrupt(offset, format_args!("0 or {count} names"), format_args!("found {names}")));
    }
    let mut throttle = Throttle::default();
    for array in &mut listing.arrays[..names as usize] {
        throttle.check()?;
        let (offset, length) = (cursor.position(), cursor.u64("a name's length")?);
        cursor.check_left(length, "a name")?;
        check_name(length).map_err(invalid_at(offset))?;
        array.entry.name = Some(name_from(cursor.bytes(length, "a name")?).map_err(invalid_at(offset))?);
    }
    listing.ending_at(cursor.position(), source.length)
}

fn check_none_arrays(count: usize) -> Result<()> {
    ensure!(count <= MAX_NONE_ARRAYS, Value, "a .params file may have at most {MAX_NONE_ARRAYS} none arrays");
    Ok(())
}

fn check_name(length: u64) -> Result<()> {
    ensure!(length <= MAX_NAME, Value, "a name may have at most {MAX_NAME} bytes, but one has {length}");
    Ok(())
}

/// Refuses to write what [`list`] would refuse to read.
pub(super) fn check_limits(entries: &[Entry]) -> Result<()> {
    check_none_arrays(entries.iter().filter(|entry| entry.storage_type == StorageType::Undefined).count())?;
    entries.iter().flat_map(|entry| &entry.name).try_for_each(|name| check_name(name.count_bytes() as u64))
}

/// Reads one array's fields, and steps over its data.
pub(super) fn describe(cursor: &mut Cursor) -> Result<Stored> {
    let start = cursor.position();
    let tag = cursor.i32("a version tag")?;
    let storage_type = if matches!(tag, V2 | V3) { storage_type(cursor)? } else { StorageType::Dense };
    let index_parts = match storage_type {
        StorageType::Undefined | StorageType::Dense => 0,
        StorageType::RowSparse => 1,
        StorageType::Csr => 2,
    };
    let values_shape = (index_parts > 0).then(|| known_shape(cursor)).transpose()?;
    let shape = match tag {
        V1 | V2 | V3 => shape(cursor)?,
        rank if (0..=MAX_RANK as i32).contains(&rank) => {
            Some(extents(cursor, rank, |bytes| u32::from_le_bytes(bytes).into())?)
        }
        _ => return Err(corrupt(start, "an array's version tag", format_args!("found {tag:#010x}"))),
    };
    let is_none = |shape: &Dims| storage_type == StorageType::Undefined || (shape.is_empty() && tag != V3);
    let Some(shape) = shape.filter(|shape| !is_none(shape)) else {
        return Ok(Stored { entry: Entry::none(), context: Context::CPU, parts: Default::default() });
    };
    let (dev_type, dev_id) = (cursor.i32("a device type")?, cursor.i32("a device id")?);
    let context = Context::new(dev_type, dev_id).unwrap_or(Context::CPU);
    let entry = Entry { name: None, storage_type, scalar: scalar(cursor)?, shape };

    let mut blocks = vec![(entry.scalar, values_shape.unwrap_or_else(|| entry.shape.clone()))];
    for _ in 0..index_parts {
        blocks.push((scalar(cursor)?, known_shape(cursor)?));
    }
    if let [(_, values), .., (_, indices)] = &mut blocks[..]
        && let (Some(count), [listed]) = (values.first_mut(), &indices[..])
    {
        // MXNet writes the values' shape before it waits for the array, so that shape may be stale. The index's
        // shape is written after the wait, and gives the true count.
        *count = *listed;
    }
    let step_over = |(scalar, shape)| {
        let part = Part::new(scalar, shape, cursor.position()).map_err(invalid_at(start))?;
        cursor.skip(part.bytes, format_args!("data for {entry}")).map(|()| part)
    };
    let parts = blocks.into_iter().map(step_over).collect::<Result<_>>()?;
    Ok(Stored { entry, context, parts })
}

fn bad_field(cursor: &Cursor, expected: &str, found: i32) -> Error {
    corrupt(cursor.position() - 4, expected, format_args!("found {found}"))
}

fn storage_type(cursor: &mut Cursor) -> Result<StorageType> {
    let flag = cursor.i32("a storage type")?;
    StorageType::from_flag(flag).map_err(|_| bad_field(cursor, "a storage type from -1 to 2", flag))
}

fn scalar(cursor: &mut Cursor) -> Result<Scalar> {
    let flag = cursor.i32("a dtype")?;
    Scalar::from_flag(flag).map_err(|_| bad_field(cursor, "a dtype from 0 to 12", flag))
}

/// Reads a shape. Returns `None` for rank -1, which MXNet writes for an unknown shape.
fn shape(cursor: &mut Cursor) -> Result<Option<Dims>> {
    match cursor.i32("a rank")? {
        -1 => Ok(None),
        rank if (0..=MAX_RANK as i32).contains(&rank) => extents(cursor, rank, i64::from_le_bytes).map(Some),
        rank => Err(bad_field(cursor, "a rank from 0 to 64", rank)),
    }
}

fn known_shape(cursor: &mut Cursor) -> Result<Dims> {
    shape(cursor)?.ok_or_else(|| bad_field(cursor, "a rank from 0 to 64", -1))
}

fn extents<const N: usize>(cursor: &mut Cursor, rank: i32, decode: fn([u8; N]) -> i64) -> Result<Dims> {
    let start = cursor.position();
    let shape: Dims = (0..rank).map(|_| cursor.array("an extent").map(decode)).collect::<Result<_>>()?;
    checked_size(&shape).map_err(invalid_at(start))?;
    Ok(shape)
}

/// The version that all arrays of one file are written in, since MXNet reads a file in one shape mode.
#[derive(Clone, Copy)]
pub(super) struct Version(i32);

impl Version {
    /// Chooses version 3 if an array has rank 0, or if the caller is in NumPy's shape mode and no array is sparse.
    pub fn choose(entries: &[Entry], is_numpy_shape: bool) -> Result<Self> {
        let is_rank_0 = |entry: &Entry| entry.storage_type == StorageType::Dense && entry.shape.is_empty();
        let (has_rank_0, has_sparse) = (entries.iter().any(is_rank_0), entries.iter().any(Entry::is_sparse));
        ensure!(
            !(has_rank_0 && has_sparse),
            Unsupported,
            "MXNet cannot read a .params file that has both scalars and sparse arrays; \
             give the scalars shape (1,), or use .npz"
        );
        Ok(Self(if has_rank_0 || (is_numpy_shape && !has_sparse) { V3 } else { V2 }))
    }

    pub fn encode(self, array: &NDArray, mut put: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut fields: Vec<u8> = int_fields([self.0, array.storage_type() as i32]).collect();
        let Some(whole) = array.get() else {
            fields.extend(int_fields([if self.0 == V3 { -1 } else { 0 }]));
            return put(&fields);
        };
        let parts = to_parts(array)?;
        if parts.len() > 1 {
            fields.extend(shape_fields(parts[0].shape()));
        }
        // Pinned and shared arrays are saved as plain CPU arrays, since a reader has no use for those contexts.
        let context = if whole.context().device_type == DeviceType::Gpu { whole.context() } else { Context::CPU };
        fields.extend(shape_fields(whole.shape()));
        fields.extend(int_fields([context.device_type as i32, context.id, parts[0].scalar()? as i32]));
        for part in &parts[1..] {
            fields.extend(int_fields([part.scalar()? as i32]).chain(shape_fields(part.shape())));
        }
        put(&fields)?;
        parts.iter().try_for_each(|part| with_bytes(part, &mut put))
    }
}

pub(super) fn header(count: usize) -> Vec<u8> {
    [LIST_MAGIC, 0, count as u64].map(u64::to_le_bytes).concat()
}

pub(super) fn names(entries: &[Entry]) -> Vec<u8> {
    let names: Vec<_> = entries.iter().filter_map(|entry| entry.name.as_ref()).collect();
    let mut bytes = (names.len() as u64).to_le_bytes().to_vec();
    for name in names {
        bytes.extend((name.count_bytes() as u64).to_le_bytes());
        bytes.extend(name.as_bytes());
    }
    bytes
}

fn int_fields<const N: usize>(values: [i32; N]) -> impl Iterator<Item = u8> {
    values.into_iter().flat_map(i32::to_le_bytes)
}

fn shape_fields(shape: &[i64]) -> impl Iterator<Item = u8> {
    int_fields([shape.len() as i32]).chain(shape.iter().flat_map(|extent| extent.to_le_bytes()))
}
