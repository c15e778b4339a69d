//! Converts between arrays and the blocks of bytes that files hold.

use std::slice;

use super::archive::Archive;
use super::{Entry, Part, npz};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::interrupt::Throttle;
use crate::io::{Source, try_collect};
use crate::ndarray::{self, Array, Dense, NDArray, Sparse, sparse};
use crate::storage::Storage;

/// From this size on, an array gets its own mapping. The pool would map it too, but with its size rounded up.
const MAPPED_BYTES: u64 = 2 << 20;

/// Reads each part into a new contiguous host array, whose axes are reversed if the part is column-major.
///
/// The parts are read together, so that threads can share the work however small each part is.
pub fn read_parts(source: &Source, archive: Option<&Archive>, parts: &[&Part]) -> Result<Vec<Dense>> {
    let arrays = try_collect(parts.iter().map(|part| allocate(part)))?;
    let mut targets = try_collect(arrays.iter().zip(parts).map(|(array, part)| {
        Ok(match array.layout().size() * part.scalar.size() {
            0 => &mut [][..],
            // SAFETY: `allocate` made a contiguous host array of this many bytes, to which nothing else refers. They
            // may be uninitialized, but both readers below fill a whole target, or fail, before anything reads it.
            count => unsafe { slice::from_raw_parts_mut(array.data(), count) },
        })
    }))?;
    let (mut pairs, mut throttle) = (targets.iter_mut().zip(parts), Throttle::default());
    match archive {
        Some(archive) => pairs.try_for_each(|(target, part)| npz::read(archive, part, target, &mut throttle)),
        None => source.read_in_parallel(pairs.map(|(target, part)| (&mut **target, part.offset))),
    }?;
    targets.iter_mut().zip(parts).for_each(|(target, part)| part.to_native_order(target));
    arrays.iter().for_each(Dense::note_write);
    Ok(arrays)
}

fn allocate(part: &Part) -> Result<Dense> {
    let mut shape = part.shape.clone();
    if part.is_column_major {
        shape.reverse();
    }
    if part.bytes < MAPPED_BYTES {
        return Dense::empty(&shape, part.scalar, Context::CPU);
    }
    Dense::over(Storage::map(part.bytes as usize)?, &shape, part.scalar)
}

/// Waits for writes to the array, and calls `read` with its elements in row-major order.
pub fn with_bytes(array: &Dense, read: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
    if array.context().is_gpu() || !array.layout().is_contiguous() {
        return with_bytes(&array.duplicate_now(Context::CPU)?, read);
    }
    ndarray::with_bytes(&[array], &[], |bytes, _| read(bytes[0]))
}

/// Returns the array's values, followed by a sparse array's index parts in MXNet's order.
pub fn to_parts(array: &NDArray) -> Result<Vec<Dense>> {
    Ok(match array.get() {
        None => Vec::new(),
        Some(Array::Dense(dense)) => vec![dense.clone()],
        Some(Array::Sparse(sparse)) => {
            // Rebuilding the array from its entries checks the index and makes it int64, as MXNet's operators assume.
            let (values, index) =
                Sparse::from_entries(sparse.format(), sparse.shape(), sparse.entries()?)?.to_parts()?;
            [vec![values], index].concat()
        }
    })
}

/// The reverse of [`to_parts`]. A sparse index is checked, and sorted because MXNet and SciPy may save it unsorted.
pub fn from_parts(entry: &Entry, mut parts: Vec<Dense>) -> Result<Option<Array>> {
    if !entry.is_sparse() {
        return Ok(parts.pop().map(Array::Dense));
    }
    let format = sparse::Format::from_flag(entry.storage_type as i32)?;
    let sparse = if parts.iter().all(|part| part.shape().first() == Some(&0)) {
        // MXNet saves no indptr for an array that was never written. `zeros` allocates nothing, whatever the shape.
        Sparse::zeros(format, &entry.shape, entry.scalar, Context::CPU)
    } else {
        if let [values, indptr, indices] = &mut parts[..] {
            trim_unused_capacity(values, indptr, indices)?;
        }
        Sparse::from_parts(format, &entry.shape, parts.remove(0), parts)
    };
    Ok(Some(Array::Sparse(sparse?)))
}

/// Trims a CSR array's values and indices to the end of its last row. MXNet's arithmetic allocates for the largest
/// possible result and saves the unused garbage too. `Sparse::from_parts` checks for every other fault.
fn trim_unused_capacity(values: &mut Dense, indptr: &Dense, indices: &mut Dense) -> Result<()> {
    // `from_parts` would fill in an empty indptr, allocating as many items as the file's shape claims.
    ensure!(!indptr.layout().is_empty(), Value, "indptr has 0 items, but the matrix is not empty");
    if let (&[capacity], [_]) = (indices.shape(), indptr.shape())
        && values.shape() == [capacity]
        && let Ok(used) = sparse::listed_rows(&indptr.slice(0, Some(-1), None, 1)?, capacity)
    {
        *values = values.slice(0, None, Some(used[0]), 1)?;
        *indices = indices.slice(0, None, Some(used[0]), 1)?;
    }
    Ok(())
}
