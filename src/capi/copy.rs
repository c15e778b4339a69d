//! Copies that are done when the call returns.

use std::ffi::{c_int, c_void};

use super::errors::guard;
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use crate::error::ensure;

/// Waits for all work on the array, then fills it from `size` elements in row-major order. `size` is not in bytes.
///
/// The caller keeps `data`, which is not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySyncCopyFromCPU(
    handle: NDArrayHandle,
    data: *const c_void,
    size: usize,
) -> c_int {
    guard(|| {
        let array = ARRAYS.get(handle)?;
        let array = array.dense()?;
        // SAFETY: `data` is NULL or has `size` elements, which are only read, and only until the copy returns.
        array.copy_now_from(&unsafe { array.mirror_at(data.cast_mut().cast(), size) }?)
    })
}

/// Waits for writes to the array, then copies its `size` elements out in row-major order. `size` is not in bytes.
///
/// The caller keeps `data`, which is not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySyncCopyToCPU(
    handle: NDArrayHandle,
    data: *mut c_void,
    size: usize,
) -> c_int {
    guard(|| {
        let array = ARRAYS.get(handle)?;
        let array = array.dense()?;
        // SAFETY: `data` is NULL or has room for `size` elements, which are written only until the copy returns.
        unsafe { array.mirror_at(data.cast(), size) }?.copy_now_from(array)
    })
}

/// Waits for both arrays, then copies the elements in row-major order. The sizes must be equal. `i` must be -1.
///
/// The arrays may overlap: the result is as if the source had been read first.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySyncCopyFromNDArray(
    handle_dst: NDArrayHandle,
    handle_src: NDArrayHandle,
    i: c_int,
) -> c_int {
    guard(|| {
        let target = ARRAYS.get(handle_dst).map_err(|error| error.about("handle_dst"))?;
        let source = ARRAYS.get(handle_src).map_err(|error| error.about("handle_src"))?;
        ensure!(i < 0, Index, "i is {i}, but a dense array has no index parts; use -1");
        target.dense()?.assign_now(source.dense()?)
    })
}
