//! C functions that make views: new handles to an array's memory.

use std::ffi::c_int;

use super::args::{self, OutPtr};
use super::errors::guard;
use super::shape_mode::is_numpy_shape;
use super::tables::{ARRAYS, new_array};
use super::types::{CBool, NDArrayHandle, dim_t};
use crate::error::Result;
use crate::ndarray::{Dense, NDArray};

/// The body of a C function that returns a view of a dense array.
pub(super) fn new_view(
    handle: NDArrayHandle,
    out: OutPtr<NDArrayHandle>,
    view: impl FnOnce(&Dense) -> Result<Dense>,
) -> Result<()> {
    let array = ARRAYS.get(handle)?;
    new_array(out, || view(array.dense()?))
}

fn row(array: &Dense, index: i64) -> Result<Dense> {
    let row = array.select(0, index)?;
    if row.shape().is_empty() && !is_numpy_shape() { row.reshape(&[1]) } else { Ok(row) }
}

/// Makes a view of rows `slice_begin` up to, and not including, `slice_end`.
///
/// A view shares the array's memory and ordering. Free `*out` with `MXNDArrayFree`. It may outlive `handle`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySlice(
    handle: NDArrayHandle,
    slice_begin: u32,
    slice_end: u32,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    guard(move || new_view(handle, out, |array| array.narrow(0, slice_begin.into()..slice_end.into())))
}

/// As `MXNDArraySlice`, with 64-bit bounds.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySlice64(
    handle: NDArrayHandle,
    slice_begin: i64,
    slice_end: i64,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    guard(move || new_view(handle, out, |array| array.narrow(0, slice_begin..slice_end)))
}

/// Makes a view of one row, without the first axis. A vector's has shape (1,), or is a scalar in NumPy's
/// shape mode.
///
/// Free `*out` with `MXNDArrayFree`. It may outlive `handle`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayAt(handle: NDArrayHandle, idx: u32, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_view(handle, out, |array| row(array, idx.into())))
}

/// As `MXNDArrayAt`, with a 64-bit index.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayAt64(handle: NDArrayHandle, idx: i64, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_view(handle, out, |array| row(array, idx)))
}

/// As `MXNDArrayReshape64`, with `int` extents and `reverse` false.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayReshape(
    handle: NDArrayHandle,
    ndim: c_int,
    dims: *mut c_int,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: `dims` is NULL or has `ndim` items.
    let request = || unsafe { args::dims(dims, ndim, "dims") };
    guard(|| new_view(handle, out, |array| array.reshape_by_request(&request()?, false)))
}

/// Makes a view with another shape of the same size. It fails, and never copies, if the strides allow no such
/// view.
///
/// In `dims`, 0 keeps an extent, -1 is inferred from the size, -2 keeps all remaining axes, -3 merges two
/// axes, and -4 splits one into the two extents that follow. With `reverse`, `dims` and the shape are both
/// read from the right. Free `*out` with `MXNDArrayFree`. It may outlive `handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayReshape64(
    handle: NDArrayHandle,
    ndim: c_int,
    dims: *mut dim_t,
    reverse: CBool,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: `dims` is NULL or has `ndim` items.
    let request = || unsafe { args::dims(dims, ndim, "dims") };
    guard(|| new_view(handle, out, |array| array.reshape_by_request(&request()?, reverse.get())))
}

/// Makes another handle to the same array. Free `*out` with `MXNDArrayFree`. It may outlive `src`.
#[unsafe(no_mangle)]
pub extern "C" fn MXShallowCopyNDArray(src: NDArrayHandle, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || Ok(NDArray::clone(&*ARRAYS.get(src)?))))
}

/// The same as `MXShallowCopyNDArray`, since there is no autograd graph to detach from.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayDetach(handle: NDArrayHandle, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || Ok(NDArray::clone(&*ARRAYS.get(handle)?))))
}
