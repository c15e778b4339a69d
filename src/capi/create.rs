//! C functions that make and free dense arrays.

use std::ffi::c_int;

use super::args::{OutPtr, dims};
use super::errors::{guard, guard_with};
use super::tables::{ARRAYS, new_array};
use super::types::NDArrayHandle;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::ndarray::{Dense, NDArray};
use crate::observe::Category;
use crate::storage::FirstUser;

/// Inlining this saves 3% of the instructions of making and freeing an array.
#[inline(always)]
fn create(shape: &[i64], dev_type: c_int, dev_id: c_int, dtype: c_int) -> Result<Dense> {
    Dense::empty_for(FirstUser::Caller, shape, Scalar::from_flag(dtype)?, Context::new(dev_type, dev_id)?)
}

/// Makes a contiguous array whose elements are not initialized. Its memory is aligned to at least 64 bytes,
/// or to 16 on cpu_shared, which keeps MXNet's layout.
///
/// `dev_type` is an `MXDeviceType` and `dtype` an `MXDType`. `delay_alloc` is ignored, so that a lack of
/// memory fails this call and not a later one. Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCreate(
    shape: *const u32,
    ndim: u32,
    dev_type: c_int,
    dev_id: c_int,
    #[expect(unused_variables)] delay_alloc: c_int,
    dtype: c_int,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: `shape` is NULL or has `ndim` items.
    guard(move || new_array(out, || create(&unsafe { dims(shape, ndim, "shape") }?, dev_type, dev_id, dtype)))
}

/// As `MXNDArrayCreate`, with 64-bit extents.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCreate64(
    shape: *const i64,
    ndim: c_int,
    dev_type: c_int,
    dev_id: c_int,
    #[expect(unused_variables)] delay_alloc: c_int,
    dtype: c_int,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: `shape` is NULL or has `ndim` items.
    guard(move || new_array(out, || create(&unsafe { dims(shape, ndim, "shape") }?, dev_type, dev_id, dtype)))
}

/// Makes a none array, which gets its shape, dtype and device when it is first an operator's output.
///
/// Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayCreateNone(out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || Ok(NDArray::default())))
}

/// Ends a handle. NULL is accepted. This never waits, and is safe while another thread uses the handle.
///
/// The memory lives on for as long as a view, an export or queued work needs it.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayFree(handle: NDArrayHandle) -> c_int {
    guard_with(
        Category::Api,
        move || _ = ARRAYS.get(handle).map(|array| array.note_last_use()),
        #[inline(always)]
        move || ARRAYS.free(handle),
    )
}
