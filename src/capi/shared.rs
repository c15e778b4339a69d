//! The functions that share an array's memory with another process.

use std::ffi::c_int;

use super::args::{OutPtr, dims};
use super::errors::guard;
use super::tables::{ARRAYS, new_array};
use super::types::NDArrayHandle;
use crate::dtype::Scalar;
use crate::io::shared::{attach, share};

/// Waits for writes to a dense array, and gives this process's id and a file descriptor for the array's memory.
///
/// Another process gets the descriptor over a Unix socket or by `fork`. A cpu_shared array keeps its descriptor, and
/// closes it when its memory is freed; a view of one must be contiguous and start where the array does. Any other array
/// is copied, and the caller owns the descriptor: close it, or pass it to `MXNDArrayCreateFromSharedMem`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetSharedMemHandle(
    handle: NDArrayHandle,
    shared_pid: OutPtr<c_int>,
    shared_id: OutPtr<c_int>,
) -> c_int {
    guard(|| {
        let (pid, id) = (shared_pid.check("shared_pid")?, shared_id.check("shared_id")?);
        id.set(share(ARRAYS.get(handle)?.dense()?)?);
        pid.set(std::process::id().cast_signed());
        Ok(())
    })
}

/// Makes a contiguous array on cpu_shared(0) over memory from `MXNDArrayGetSharedMemHandle`, ours or MXNet's.
///
/// `shared_id` is the descriptor as this process knows it. On success the array owns it, unless another array here
/// already does. `shared_pid` is ignored, as MXNet does on Linux. Work on this array is not ordered with work on others
/// over the same memory. Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCreateFromSharedMem(
    #[expect(unused_variables)] shared_pid: c_int,
    shared_id: c_int,
    shape: *const c_int,
    ndim: c_int,
    dtype: c_int,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: `shape` is NULL or has `ndim` items, and the descriptor is as the header says.
    guard(|| unsafe { new_array(out, || attach(shared_id, &dims(shape, ndim, "shape")?, Scalar::from_flag(dtype)?)) })
}
