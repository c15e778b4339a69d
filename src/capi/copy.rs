//! C functions that copy to and from a caller's buffer, and between arrays.

use std::ffi::{c_int, c_void};

use super::args::OutPtr;
use super::errors::guard_as;
use super::tables::{ARRAYS, new_array};
use super::types::NDArrayHandle;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::ensure;
use crate::ndarray::{Array, Dense};
use crate::observe::Category;
use crate::ops::launch;

/// Waits for all work on the array, then fills it from `size` elements in row-major order. `size` is not in
/// bytes.
///
/// The caller keeps `data`, which is not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySyncCopyFromCPU(handle: NDArrayHandle, data: *const c_void, size: usize) -> c_int {
    guard_as(Category::Copy, || {
        let array = ARRAYS.get(handle)?;
        let array = array.dense()?;
        // SAFETY: `data` is NULL or has `size` elements, which are only read, and only until the copy returns.
        array.copy_now_from(&unsafe { array.wrap_host_buffer(data.cast_mut().cast(), size) }?)
    })
}

/// Waits for writes to the array, then copies its `size` elements out in row-major order. `size` is not in
/// bytes.
///
/// The caller keeps `data`, which is not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySyncCopyToCPU(handle: NDArrayHandle, data: *mut c_void, size: usize) -> c_int {
    guard_as(Category::Copy, || {
        let array = ARRAYS.get(handle)?;
        let array = array.dense()?;
        // SAFETY: `data` is NULL or has room for `size` elements, which are written only until the copy returns.
        unsafe { array.wrap_host_buffer(data.cast(), size) }?.copy_now_from(array)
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
    guard_as(Category::Copy, || {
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

/// Queues a copy of a dense array into a new contiguous one, on any context and in the `MXDType` `dtype`.
///
/// On a GPU this can reuse memory that the current stream is still working on, which `MXNDArrayCreate` cannot.
/// Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayCopy(
    handle: NDArrayHandle,
    dev_type: c_int,
    dev_id: c_int,
    dtype: c_int,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    let copy = || {
        let source = ARRAYS.get(handle)?;
        let source = source.dense()?;
        let copy = Dense::empty(source.shape(), Scalar::from_flag(dtype)?, Context::new(dev_type, dev_id)?)?;
        launch::copy(source, &copy).map(|()| copy)
    };
    guard_as(Category::Copy, || new_array(out, copy))
}
