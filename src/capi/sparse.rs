//! C functions that make sparse arrays and access their parts.

use std::ffi::c_int;

use super::args::{OutPtr, dims, list};
use super::errors::{guard, guard_as};
use super::tables::{ARRAYS, new_array};
use super::types::{CBool, NDArrayHandle};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::engine::Access;
use crate::error::Result;
use crate::ndarray::sparse::Format;
use crate::ndarray::{Array, Dense, Sparse};
use crate::observe::Category;

/// # Safety
///
/// Each pointer must be NULL, or hold its count of items: `ndim` for `shape`, `num_aux` for `aux_type` and
/// `aux_ndims`, and the sum of `aux_ndims` for `aux_shape`.
unsafe fn create<Extent: Copy + Into<i64>, Rank: Copy + Into<i64>>(
    storage_type: c_int,
    (shape, ndim): (*const Extent, Rank),
    (dev_type, dev_id): (c_int, c_int),
    dtype: c_int,
    (num_aux, aux_type): (u32, *const c_int),
    (aux_ndims, mut aux_shape): (*const Rank, *const Extent),
) -> Result<Sparse> {
    let (format, scalar) = (Format::from_flag(storage_type)?, Scalar::from_flag(dtype)?);
    // SAFETY: `shape` is NULL or has `ndim` items.
    let (shape, context) = (unsafe { dims(shape, ndim, "shape") }?, Context::new(dev_type, dev_id)?);
    if num_aux == 0 {
        return Sparse::zeros(format, &shape, scalar, context);
    }
    format.check_aux_count(num_aux as usize)?;
    let mut aux = Vec::new();
    // SAFETY: both lists are NULL or have `num_aux` items, and `aux_shape` has all aux arrays' extents in sequence.
    unsafe {
        for (&flag, &rank) in list(aux_type, num_aux, "aux_type")?.iter().zip(list(aux_ndims, num_aux, "aux_ndims")?) {
            let extents = dims(aux_shape, rank, "aux_shape")?;
            aux_shape = aux_shape.wrapping_add(extents.len());
            aux.push((Scalar::from_flag(flag)?, extents));
        }
    }
    Sparse::with_capacity(format, &shape, scalar, context, &aux)
}

/// Makes a sparse array. `storage_type` is an `MXStorageType`, and `delay_alloc` is ignored.
///
/// A row_sparse array has one aux array: the indices of its stored rows. A csr matrix has two: indptr, and
/// then the column indices. `aux_type` holds their dtypes, which are integers, `aux_ndims` holds a 1 for
/// each, and `aux_shape` their lengths. With lengths of 0, or `num_aux` 0, the array is all zeros. Otherwise
/// set each part with `MXNDArraySyncCopyFromNDArray`. Row indices must ascend. The columns of a csr row may be
/// in any order, and the values of one that repeats are summed. Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCreateSparseEx(
    storage_type: c_int,
    shape: *const u32,
    ndim: u32,
    dev_type: c_int,
    dev_id: c_int,
    #[expect(unused_variables)] delay_alloc: c_int,
    dtype: c_int,
    num_aux: u32,
    aux_type: *mut c_int,
    aux_ndims: *mut u32,
    aux_shape: *const u32,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    let (device, types, shapes) = ((dev_type, dev_id), (num_aux, aux_type as _), (aux_ndims as _, aux_shape));
    // SAFETY: each list is NULL or as long as its count says.
    guard(|| unsafe { new_array(out, || create(storage_type, (shape, ndim), device, dtype, types, shapes)) })
}

/// As `MXNDArrayCreateSparseEx`, with 64-bit extents.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCreateSparseEx64(
    storage_type: c_int,
    shape: *const i64,
    ndim: c_int,
    dev_type: c_int,
    dev_id: c_int,
    #[expect(unused_variables)] delay_alloc: c_int,
    dtype: c_int,
    num_aux: u32,
    aux_type: *mut c_int,
    aux_ndims: *mut c_int,
    aux_shape: *const i64,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    let (device, types, shapes) = ((dev_type, dev_id), (num_aux, aux_type as _), (aux_ndims as _, aux_shape));
    // SAFETY: each list is NULL or as long as its count says.
    guard(|| unsafe { new_array(out, || create(storage_type, (shape, ndim), device, dtype, types, shapes)) })
}

/// Makes a sparse array from dense arrays on one device: its values, and its aux arrays in any integer dtype.
/// Float indices are truncated, in a copy.
///
/// It waits for the aux arrays and checks them. If the indices ascend with no repeats, the result shares the
/// memory of all the parts until it is next written. If not, as in PyTorch's sparse gradients, it holds a
/// sorted copy in which repeats are summed. The caller keeps the handles that it passed. Free `*out` with
/// `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCreateSparseFromParts(
    storage_type: c_int,
    shape: *const i64,
    ndim: c_int,
    data: NDArrayHandle,
    num_aux: u32,
    aux: *const NDArrayHandle,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    let dense = |handle: NDArrayHandle| ARRAYS.get(handle)?.dense().cloned();
    let make = || {
        let format = Format::from_flag(storage_type)?;
        format.check_aux_count(num_aux as usize)?;
        // SAFETY: `shape` is NULL or has `ndim` items, and `aux` is NULL or has `num_aux`.
        let (shape, aux) = unsafe { (dims(shape, ndim, "shape")?, list(aux, num_aux, "aux")?) };
        let named = |(&handle, name)| dense(handle).map_err(|error| error.about(name));
        let aux = aux.iter().zip(format.aux_names()).map(named).collect::<Result<_>>()?;
        Sparse::from_parts(format, &shape, named((&data, &"data"))?, aux)
    };
    guard(|| new_array(out, make))
}

fn sparse(handle: NDArrayHandle) -> Result<Sparse> {
    ARRAYS.get(handle)?.array()?.sparse().cloned()
}

/// Gives the `MXDType` of aux array `i`. It is int64 in every array that mxbridge computes.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetAuxType(handle: NDArrayHandle, i: u32, out_type: OutPtr<c_int>) -> c_int {
    guard(|| out_type.set_with("out_type", || Ok(sparse(handle)?.aux_scalar(i.into())? as c_int)))
}

/// As `MXNDArrayGetAuxType`, with a 64-bit `i`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetAuxType64(handle: NDArrayHandle, i: i64, out_type: OutPtr<c_int>) -> c_int {
    guard(|| out_type.set_with("out_type", || Ok(sparse(handle)?.aux_scalar(i)? as c_int)))
}

/// Waits for the copy of a part, since MXNet's callers read it through `MXNDArrayGetData` with no wait.
fn finished(copy: Dense) -> Result<Dense> {
    copy.wait(Access::Read, None).map(|_| copy)
}

/// Makes a copy of aux array `i`, on the array's device, and waits for it. Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetAuxNDArray(handle: NDArrayHandle, i: u32, out: OutPtr<NDArrayHandle>) -> c_int {
    guard_as(Category::Copy, || new_array(out, || finished(sparse(handle)?.copy_of_aux(i.into())?)))
}

/// As `MXNDArrayGetAuxNDArray`, with a 64-bit `i`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetAuxNDArray64(handle: NDArrayHandle, i: i64, out: OutPtr<NDArrayHandle>) -> c_int {
    guard_as(Category::Copy, || new_array(out, || finished(sparse(handle)?.copy_of_aux(i)?)))
}

/// Makes a copy of the stored values, on the array's device, and waits for it. Free `*out` with
/// `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetDataNDArray(handle: NDArrayHandle, out: OutPtr<NDArrayHandle>) -> c_int {
    let copy = |array: &Array| finished(array.values().duplicate(array.context())?);
    guard_as(Category::Copy, || new_array(out, || copy(ARRAYS.get(handle)?.array()?)))
}

/// Makes a view of the stored values, which shares their memory and their place in the engine's order.
///
/// A write to the sparse array gives it new parts, and the view keeps the old. Free `*out` with
/// `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetDataView(handle: NDArrayHandle, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || Ok(ARRAYS.get(handle)?.array()?.values().into_owned())))
}

/// As `MXNDArrayGetDataView`, for aux array `i`.
///
/// The view may be written, so until its next write the sparse array's indices are checked each time it is
/// read.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetAuxView(handle: NDArrayHandle, i: i64, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || sparse(handle)?.view_of_aux(i)))
}

/// Waits for writes to the array, and fails if the lengths of its parts disagree. A dense array always
/// passes.
///
/// With `full_check` it also fails if an index is out of range, out of order or repeated. As in MXNet, that
/// includes the columns of a csr matrix, although operators take those in any order.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySyncCheckFormat(handle: NDArrayHandle, full_check: CBool) -> c_int {
    guard(|| match ARRAYS.get(handle)?.array()? {
        Array::Dense(_) => Ok(()),
        Array::Sparse(sparse) => sparse.check_format(full_check.get()),
    })
}
