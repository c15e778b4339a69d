//! Arrays over memory that a Python object describes by address, and keeps valid by being alive.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::ffi;
use pyo3::prelude::*;

use crate::Object;
use crate::array::Array;
use crate::gil::with_gil;
use crate::library::error;
use crate::stream::Stream;
use crate::sys::*;
use crate::tensor::{ImportOptions, OUR_VERSION, Tensor};

/// How NumPy's `PyArrayObject` starts, in 1.x and 2.x alike. Extensions read these fields inline, so they are fixed.
#[repr(C)]
struct NumpyArray {
    object: ffi::PyObject,
    data: *mut c_void,
    rank: c_int,
    dimensions_strides_base_and_dtype: [*mut c_void; 4],
    flags: c_int,
}

/// The address of a NumPy array's first element. Its `ctypes` attribute takes over a microsecond to say that.
///
/// # Safety
///
/// The object must be a NumPy array.
pub unsafe fn numpy_data(array: &Object) -> usize {
    // SAFETY: the object is a NumPy array, and the GIL is held.
    unsafe { (*array.as_ptr().cast::<NumpyArray>()).data as usize }
}

const NPY_ARRAY_WRITEABLE: c_int = 0x400;

/// The number of [`ReadOnlyGuard`]s on each NumPy array, by the array's address.
fn guard_counts() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    static COUNTS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
    COUNTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a NumPy array read-only. A guard is made and dropped with the GIL held.
///
/// The guard sets the flag directly, because NumPy's setter refuses to restore it on an array that views a PyTorch
/// tensor, a capsule, or another array that is read-only just then.
struct ReadOnlyGuard(Py<PyAny>);

impl ReadOnlyGuard {
    /// `None` for an array that its user made read-only.
    fn new(array: &Object) -> PyResult<Option<Self>> {
        if !array.get_type().is_subclass(&array.py().import("numpy")?.getattr("ndarray")?)? {
            return Err(error(array.py(), MXErrorKind_Type, "only a NumPy array can be made read-only"));
        }
        let (fields, mut counts) = (array.as_ptr().cast::<NumpyArray>(), guard_counts());
        // SAFETY: the object is a NumPy array, and the GIL is held.
        let flags = unsafe { &mut (*fields).flags };
        if *flags & NPY_ARRAY_WRITEABLE == 0 && !counts.contains_key(&fields.addr()) {
            return Ok(None);
        }
        *flags &= !NPY_ARRAY_WRITEABLE;
        *counts.entry(fields.addr()).or_default() += 1;
        Ok(Some(Self(array.clone().unbind())))
    }
}

impl Drop for ReadOnlyGuard {
    fn drop(&mut self) {
        let (fields, mut counts) = (self.0.as_ptr().cast::<NumpyArray>(), guard_counts());
        let others = counts.remove(&fields.addr()).unwrap_or(1) - 1;
        if others > 0 {
            counts.insert(fields.addr(), others);
        } else {
            // SAFETY: the object is a NumPy array, and the GIL is held.
            unsafe { (*fields).flags |= NPY_ARRAY_WRITEABLE };
        }
    }
}

/// A managed tensor, and all that must live until its deleter is called.
#[repr(C)]
struct OwnedTensor {
    managed: DLManagedTensorVersioned,
    shape: Vec<i64>,
    strides: Option<Vec<i64>>,
    guard: Option<ReadOnlyGuard>,
    owner: Py<PyAny>,
}

unsafe extern "C" fn deleter(managed: *mut DLManagedTensorVersioned) {
    // Once the interpreter is finalizing, no Python object may be touched, and the tensor leaks.
    // SAFETY: the struct is the first field of a boxed `OwnedTensor`, and its deleter is called once.
    with_gil(|_| drop(unsafe { Box::from_raw(managed.cast::<OwnedTensor>()) }));
}

/// Makes an array over memory that is valid while `owner` lives. `strides` count elements.
///
/// With `make_read_only`, the owner is a NumPy array that stays read-only for as long as its memory is shared.
///
/// # Safety
///
/// The arguments must describe the owner's memory. `stream` must be a live stream that has the owner's GPU work, or -1.
#[pyfunction]
#[pyo3(signature = (
    owner, data, shape, strides, dtype, device, *, make_read_only = false, stream = Stream::NONE.raw()
))]
#[expect(clippy::too_many_arguments, reason = "they are the fields of an array interface")]
pub unsafe fn borrow_memory<'py>(
    owner: Object<'py>,
    data: (usize, bool),
    mut shape: Vec<i64>,
    mut strides: Option<Vec<i64>>,
    dtype: (u8, u8),
    device: (i32, i32),
    make_read_only: bool,
    stream: i64,
) -> PyResult<Bound<'py, Array>> {
    let (py, (address, read_only)) = (owner.py(), data);
    if strides.as_ref().is_some_and(|strides| strides.len() != shape.len()) {
        let message = format!("shape {shape:?} and strides {:?} differ in length", strides.unwrap_or_default());
        return Err(error(py, MXErrorKind_Value, message));
    }
    let guard = if make_read_only { ReadOnlyGuard::new(&owner)? } else { None };
    let managed = DLManagedTensorVersioned {
        version: OUR_VERSION,
        manager_ctx: std::ptr::null_mut(),
        deleter: Some(deleter),
        flags: if read_only && guard.is_none() { DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 },
        dl_tensor: DLTensor {
            data: address as *mut c_void,
            device: DLDevice { device_type: device.0, device_id: device.1 },
            ndim: shape.len().try_into().unwrap_or(i32::MAX),
            dtype: DLDataType { code: dtype.0, bits: dtype.1, lanes: 1 },
            shape: shape.as_mut_ptr(),
            strides: strides.as_mut().map_or(std::ptr::null_mut(), Vec::as_mut_ptr),
            byte_offset: 0,
        },
    };
    let owned = Box::new(OwnedTensor { managed, shape, strides, guard, owner: owner.unbind() });
    // SAFETY: an `OwnedTensor` starts with its managed tensor, whose deleter frees it.
    let tensor = unsafe { Tensor::from_raw(Box::into_raw(owned).cast(), true) };
    // SAFETY: the caller vouches for the stream.
    unsafe { tensor.import(py, Some(ImportOptions { flags: 0, stream })) }
}
