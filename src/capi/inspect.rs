//! C functions that give an array's shape, dtype, device and address. None of them waits.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use super::args::{Out, OutPtr, fit_int};
use super::errors::guard;
use super::returned::with_result_buffer;
use super::shape_mode::is_numpy_shape;
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use crate::error::Result;
use crate::layout::MAX_RANK;
use crate::ndarray::Array;

type Buffer<T> = std::thread::LocalKey<[Cell<T>; MAX_RANK]>;

// As in MXNet, a returned list is a copy that outlives its array.
thread_local! {
    static SHAPE: [Cell<c_int>; MAX_RANK] = const { [const { Cell::new(0) }; MAX_RANK] };
    static SHAPE_64: [Cell<i64>; MAX_RANK] = const { [const { Cell::new(0) }; MAX_RANK] };
    static STRIDES: [Cell<i64>; MAX_RANK] = const { [const { Cell::new(0) }; MAX_RANK] };
}

/// Copies `dims` into this thread's `buffer`, and returns the address of the copy.
fn copy_to_buffer<T: Default>(
    buffer: &'static Buffer<T>,
    dims: &[i64],
    convert: impl Fn(i64) -> Result<T>,
) -> Result<*const T> {
    // A call that fails must leave the last call's list as it was.
    dims.iter().try_for_each(|&dim| convert(dim).map(drop))?;
    let fill = |places: &[Cell<T>; MAX_RANK]| {
        places.iter().zip(dims).try_for_each(|(place, &dim)| convert(dim).map(|dim| place.set(dim)))?;
        Ok(places.as_ptr().cast())
    };
    buffer.with(|places| with_result_buffer(places, || std::array::from_fn(|_| Cell::default()), fill))
}

fn get_shape<T: Default>(
    handle: NDArrayHandle,
    out_dim: OutPtr<c_int>,
    out_pdata: OutPtr<*const T>,
    buffer: &'static Buffer<T>,
    convert: impl Fn(i64) -> Result<T>,
) -> Result<()> {
    let (out_dim, out_pdata) = (out_dim.check("out_dim")?, out_pdata.check("out_pdata")?);
    let array = ARRAYS.get(handle)?;
    let shape = array.get().map(Array::shape);
    out_pdata.set(copy_to_buffer(buffer, shape.unwrap_or_default(), convert)?);
    out_dim.set(shape.map_or_else(|| -c_int::from(is_numpy_shape()), |shape| shape.len() as c_int));
    Ok(())
}

/// The body of a getter of one value, which is `if_none` for a none array.
fn get<T>(handle: NDArrayHandle, out: Out<T>, if_none: T, read: impl FnOnce(&Array) -> Result<T>) -> Result<()> {
    out.set(ARRAYS.get(handle)?.get().map_or(Ok(if_none), read)?);
    Ok(())
}

/// Gives the number of axes and their extents. It fails if an extent does not fit in an `int`.
///
/// mxbridge owns `*out_pdata`, which is valid until this thread calls this function again. A none array has 0
/// axes, or -1 in NumPy's shape mode.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetShape(
    handle: NDArrayHandle,
    out_dim: OutPtr<c_int>,
    out_pdata: OutPtr<*const c_int>,
) -> c_int {
    let narrow = |extent| fit_int(extent, "an extent", "MXNDArrayGetShape64");
    guard(move || get_shape(handle, out_dim, out_pdata, &SHAPE, narrow))
}

/// As `MXNDArrayGetShape`, with 64-bit extents.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetShape64(
    handle: NDArrayHandle,
    out_dim: OutPtr<c_int>,
    out_pdata: OutPtr<*const i64>,
) -> c_int {
    guard(move || get_shape(handle, out_dim, out_pdata, &SHAPE_64, Ok))
}

/// Gives the number of axes of a dense array and their strides, which count elements and may be negative or
/// 0.
///
/// mxbridge owns `*out_pdata`, which is valid until this thread calls this function again.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetStrides64(
    handle: NDArrayHandle,
    out_dim: OutPtr<c_int>,
    out_pdata: OutPtr<*const i64>,
) -> c_int {
    guard(|| {
        let (out_dim, out_pdata) = (out_dim.check("out_dim")?, out_pdata.check("out_pdata")?);
        let array = ARRAYS.get(handle)?;
        let strides = array.dense()?.layout().strides();
        out_pdata.set(copy_to_buffer(&STRIDES, strides, Ok)?);
        out_dim.set(strides.len() as c_int);
        Ok(())
    })
}

/// Gives the `MXDType`, or -1 for a none array. It fails for an imported type that has no flag.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetDType(handle: NDArrayHandle, out_dtype: OutPtr<c_int>) -> c_int {
    guard(|| get(handle, out_dtype.check("out_dtype")?, -1, |array| Ok(array.dtype().scalar()? as c_int)))
}

/// Gives the dtype as DLPack describes it. Unlike `MXNDArrayGetDType`, it works for every imported type.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetDLPackDType(
    handle: NDArrayHandle,
    out_code: OutPtr<c_int>,
    out_bits: OutPtr<c_int>,
    out_lanes: OutPtr<c_int>,
) -> c_int {
    guard(|| {
        let (code, bits, lanes) =
            (out_code.check("out_code")?, out_bits.check("out_bits")?, out_lanes.check("out_lanes")?);
        let dtype = ARRAYS.get(handle)?.array()?.dtype();
        code.set(dtype.code().into());
        bits.set(dtype.bits().into());
        lanes.set(dtype.lanes().into());
        Ok(())
    })
}

/// Gives the `MXDeviceType` and the device's id. Both are 0 for a none array.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetContext(
    handle: NDArrayHandle,
    out_dev_type: OutPtr<c_int>,
    out_dev_id: OutPtr<c_int>,
) -> c_int {
    guard(|| {
        let (dev_type, dev_id) = (out_dev_type.check("out_dev_type")?, out_dev_id.check("out_dev_id")?);
        let context = ARRAYS.get(handle)?.get().map(Array::context);
        dev_type.set(context.map_or(0, |context| context.device_type as c_int));
        dev_id.set(context.map_or(0, |context| context.id));
        Ok(())
    })
}

/// Gives the `MXStorageType`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetStorageType(handle: NDArrayHandle, out_storage_type: OutPtr<c_int>) -> c_int {
    guard(|| out_storage_type.set_with("out_storage_type", || Ok(ARRAYS.get(handle)?.storage_type() as c_int)))
}

/// Gives the address of a contiguous array's first element, or NULL if it has none. It fails for any other
/// layout, and for the result of an operation that is known to have failed.
///
/// It does not wait: call `MXNDArrayWaitToRead` or `MXNDArrayWaitToWrite` first, unless this is an engine
/// function on its own array. The memory is valid while the handle is. Do not write to it if the array is
/// read-only.
///
/// For a sparse array it gives the stored values, which are valid until the array is next written.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetData(handle: NDArrayHandle, out_pdata: OutPtr<*mut c_void>) -> c_int {
    let data = |array: &Array| Ok(array.values().contiguous_data()?.cast());
    guard(|| get(handle, out_pdata.check("out_pdata")?, ptr::null_mut(), data))
}

/// Gives 1 if the array's producer forbade writing to it, and else 0.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayIsReadOnly(handle: NDArrayHandle, out: OutPtr<c_int>) -> c_int {
    let is_read_only = |array: &Array| Ok(array.values().is_read_only().into());
    guard(|| get(handle, out.check("out")?, 0, is_read_only))
}

/// Gives 1 if the array is dense and its elements lie in row-major order with no gaps, and else 0.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayIsContiguous(handle: NDArrayHandle, out: OutPtr<c_int>) -> c_int {
    let is_contiguous =
        |array: &Array| Ok(matches!(array, Array::Dense(dense) if dense.layout().is_contiguous()).into());
    guard(|| get(handle, out.check("out")?, 0, is_contiguous))
}
