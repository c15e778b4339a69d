//! Copies that are done when the call returns.

use std::ffi::{c_int, c_void};

use super::errors::guard;
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use crate::error::ensure;
use crate::ndarray::Array;

/// Waits for all work on the array, then fills it from `size` elements in row-major order. `size` is not in
/// bytes.
///
/// The caller keeps `data`, which is not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySyncCopyFromCPU(handle: NDArrayHandle, data: *const c_void, size: usize) -> c_int {
    guard(|| {
        let array = ARRAYS.get(handle)?;
        let array = array.dense()?;
        // SAFETY: `data` is NULL or has `size` elements, which are only read, and only until the copy returns.
        array.copy_now_from(&unsafe { array.mirror_at(data.cast_mut().cast(), size) }?)
    })
}

/// Waits for writes to the array, then copies its `size` elements out in row-major order. `size` is not in
/// bytes.
///
/// The caller keeps `data`, which is not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySyncCopyToCPU(handle: NDArrayHandle, data: *mut c_void, size: usize) -> c_int {
    guard(|| {
        let array = ARRAYS.get(handle)?;
        let array = array.dense()?;
        // SAFETY: `data` is NULL or has room for `size` elements, which are written only until the copy returns.
        unsafe { array.mirror_at(data.cast(), size) }?.copy_now_from(array)
    })
}

/// Waits for both arrays, then copies the elements in row-major order. A sparse source gives its values.
///
/// For a dense target, `i` is -1, and the sizes and dtypes must be equal. The arrays may overlap: the result
/// is as if the source had been read first.
///
/// For a sparse target, `i` is -1 for the values or the number of an aux array. That part is replaced by a
/// copy of the source, of any length, converted to the part's dtype. Parts may be set in any order, and are
/// checked when used.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySyncCopyFromNDArray(
    handle_dst: NDArrayHandle,
    handle_src: NDArrayHandle,
    i: c_int,
) -> c_int {
    guard(|| {
        let target = ARRAYS.get(handle_dst).map_err(|error| error.about("handle_dst"))?;
        let source = ARRAYS.get(handle_src).map_err(|error| error.about("handle_src"))?;
        let source = source.array()?.values();
        match target.array()? {
            Array::Sparse(target) => target.set_part((i >= 0).then_some(i.into()), &source),
            Array::Dense(target) => {
                ensure!(i < 0, Index, "i is {i}, but a dense array has no index parts; use -1");
                target.assign_now(&source)
            }
        }
    })
}
