//! Arrays as the blocks of bytes that files hold.

use std::slice;

use super::{Entry, Part};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::io::try_collect;
use crate::ndarray::{self, Array, Dense, NDArray, Sparse, sparse};
use crate::storage::Storage;

/// From this size on, the pool would map an array too.
const MAPPED_BYTES: u64 = 2 << 20;

/// Makes a contiguous host array for each part, with its axes reversed if it is column-major. `fill` must write all
/// of their bytes before it reads any.
pub fn filled(parts: &[&Part], fill: impl FnOnce(&mut [&mut [u8]]) -> Result<()>) -> Result<Vec<Dense>> {
    let arrays = try_collect(parts.iter().map(|part| allocate(part)))?;
    let bytes = |(array, part): (&Dense, &&Part)| match part.bytes as usize {
        0 => &mut [][..],
        // SAFETY: the array has this many bytes on the host, and nobody else knows of it yet.
        count => unsafe { slice::from_raw_parts_mut(array.data(), count) },
    };
    fill(&mut try_collect(arrays.iter().zip(parts).map(bytes).map(Ok))?)?;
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

/// Waits for writes to the array, and lends its elements in row-major order.
pub fn with_bytes(array: &Dense, read: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
    if array.context().is_gpu() || !array.layout().is_contiguous() {
        return with_bytes(&array.duplicate_now(Context::CPU)?, read);
    }
    ndarray::with_bytes(&[array], &[], |bytes, _| read(bytes[0]))
}

/// The values, and then a sparse array's index parts in MXNet's order.
pub fn take_apart(array: &NDArray) -> Result<Vec<Dense>> {
    Ok(match array.get() {
        None => Vec::new(),
        Some(Array::Dense(dense)) => vec![dense.clone()],
        Some(Array::Sparse(sparse)) => {
            // By way of its entries, so that the index is checked and is int64, which MXNet's operators assume.
            let (values, index) =
                Sparse::from_entries(sparse.format(), sparse.shape(), sparse.entries()?)?.to_parts()?;
            [vec![values], index].concat()
        }
    })
}

/// The reverse of [`take_apart`]. It checks a sparse array's index, and sorts it, as MXNet's and
/// SciPy's may need.
pub fn put_together(entry: &Entry, mut parts: Vec<Dense>) -> Result<Option<Array>> {
    if !entry.is_sparse() {
        return Ok(parts.pop().map(Array::Dense));
    }
    let format = sparse::Format::from_flag(entry.storage_type as i32)?;
    let sparse = if parts.iter().all(|part| part.shape().first() == Some(&0)) {
        // MXNet gives an array that was never written no indptr, and the shape alone must not cost memory.
        Sparse::zeros(format, &entry.shape, entry.scalar, Context::CPU)
    } else {
        if let [values, indptr, indices] = &mut parts[..] {
            drop_unused_room(values, indptr, indices)?;
        }
        Sparse::from_parts(format, &entry.shape, parts.remove(0), parts)
    };
    Ok(Some(Array::Sparse(sparse?)))
}

/// MXNet's CSR arithmetic makes room for the largest result that it could have, and saves it all. What lies past the
/// last row's end is garbage. Any other fault is left to the check of the index.
fn drop_unused_room(values: &mut Dense, indptr: &Dense, indices: &mut Dense) -> Result<()> {
    // That check would first make up the missing items, as many as the file's shape asks for.
    ensure!(!indptr.layout().is_empty(), Value, "indptr has 0 items, but the matrix is not empty");
    if let (&[room], [_]) = (indices.shape(), indptr.shape())
        && values.shape() == [room]
        && let Ok(used) = sparse::listed_rows(&indptr.slice(0, Some(-1), None, 1)?, room)
    {
        *values = values.slice(0, None, Some(used[0]), 1)?;
        *indices = indices.slice(0, None, Some(used[0]), 1)?;
    }
    Ok(())
}
