//! The capsules in which DLPack tensors travel through Python.

use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::Object;
use crate::array::{Array, adopt_dense};
use crate::library::error;
use crate::sys::*;
use crate::tensor::{ImportOptions, Tensor};

fn unused_name(versioned: bool) -> &'static CStr {
    if versioned { c"dltensor_versioned" } else { c"dltensor" }
}

/// The tensor of a capsule that no consumer has taken, or `None` for another name. It never sets a Python exception.
///
/// # Safety
///
/// `capsule` must be a live capsule, and the GIL must be held. The capsule still owns the tensor, which must be used
/// before any Python code runs.
unsafe fn content(capsule: *mut ffi::PyObject) -> Option<ManuallyDrop<Tensor>> {
    // SAFETY: a capsule always has a pointer, and `PyCapsule_GetPointer` returns it when given the capsule's own name.
    // That name tells which struct it is.
    unsafe {
        let name = NonNull::new(ffi::PyCapsule_GetName(capsule).cast_mut())?.as_ptr();
        let text = CStr::from_ptr(name);
        let versioned = [true, false].into_iter().find(|&versioned| text == unused_name(versioned))?;
        Some(ManuallyDrop::new(Tensor::from_raw(ffi::PyCapsule_GetPointer(capsule, name), versioned)))
    }
}

unsafe extern "C" fn delete_unless_consumed(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the dying capsule, which owns its tensor unless a consumer renamed it.
    drop(unsafe { content(capsule) }.map(ManuallyDrop::into_inner));
}

pub fn wrap(py: Python, tensor: Tensor) -> PyResult<Object> {
    // SAFETY: the result is a new reference or NULL.
    unsafe { Bound::from_owned_ptr_or_err(py, wrap_raw(tensor)) }
}

/// A new capsule, or NULL with an exception set.
#[inline(always)]
pub fn wrap_raw(tensor: Tensor) -> *mut ffi::PyObject {
    let name = unused_name(tensor.is_versioned()).as_ptr();
    // SAFETY: a `Tensor` exists only under the GIL, and the name lives for ever.
    let capsule = unsafe { ffi::PyCapsule_New(tensor.as_raw(), name, Some(delete_unless_consumed)) };
    if !capsule.is_null() {
        tensor.into_raw();
    }
    capsule
}

/// Passes a capsule's tensor to `consumer`, which must run no Python code before it is done with the tensor.
fn with_tensor<R>(capsule: &Object, consumer: impl FnOnce(&Tensor) -> PyResult<R>) -> PyResult<R> {
    let Ok(capsule) = capsule.cast::<PyCapsule>() else {
        let message = format!("__dlpack__ returned {}, which is not a capsule", capsule.get_type());
        return Err(error(capsule.py(), MXErrorKind_Type, message));
    };
    // SAFETY: the cast checked that the object is a capsule, and `consumer` only borrows the tensor.
    let Some(tensor) = (unsafe { content(capsule.as_ptr()) }) else {
        let advice = "a capsule must be named dltensor or dltensor_versioned, and can be used only once";
        return Err(error(capsule.py(), MXErrorKind_Value, format!("{capsule} holds no tensor: {advice}")));
    };
    consumer(&tensor)
}

/// Makes an array of a capsule's tensor. On failure the capsule still owns the tensor.
///
/// # Safety
///
/// `flags` must be `MXImportFlag` values that are true of the tensor. `stream` must be a live stream that has the
/// producer's work, or -1.
#[pyfunction]
pub unsafe fn import_capsule<'py>(capsule: &Object<'py>, stream: i64, flags: c_int) -> PyResult<Bound<'py, Array>> {
    // SAFETY: the caller vouches for the stream and the flags.
    with_tensor(capsule, |tensor| unsafe { take(capsule, tensor, Some(ImportOptions { flags, stream })) })
}

/// Makes an array of a capsule's tensor, unless the tensor is not in CPU memory.
pub fn import_if_on_cpu<'py>(capsule: &Object<'py>) -> PyResult<Option<Bound<'py, Array>>> {
    with_tensor(capsule, |tensor| {
        let is_on_cpu = tensor.has_known_version() && tensor.describe().device.device_type == kDLCPU;
        // SAFETY: `tensor` is this capsule's.
        is_on_cpu.then(|| unsafe { take(capsule, tensor, None) }).transpose()
    })
}

/// # Safety
///
/// `tensor` must be the capsule's, and `options` true of it.
unsafe fn take<'py>(
    capsule: &Object<'py>,
    tensor: &Tensor,
    options: Option<ImportOptions>,
) -> PyResult<Bound<'py, Array>> {
    let used_name = if tensor.is_versioned() { c"used_dltensor_versioned" } else { c"used_dltensor" };
    // SAFETY: the capsule owns the tensor. The GIL is held until the capsule is renamed, so no other consumer takes it.
    unsafe {
        let handle = tensor.give_to_library(options)?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), used_name.as_ptr());
        adopt_dense(capsule.py(), handle)
    }
}

/// The device and address of a capsule's tensor, whether the tensor is a copy, and the address of its deleter.
#[pyfunction]
pub fn describe_capsule(capsule: &Object) -> PyResult<((i32, i32), usize, bool, usize)> {
    with_tensor(capsule, |tensor| {
        if !tensor.has_known_version() {
            // The import that follows reports the version.
            return Ok(Default::default());
        }
        let DLTensor { device, data, .. } = *tensor.describe();
        let is_copy = tensor.has_flag(DLPACK_FLAG_BITMASK_IS_COPIED);
        Ok(((device.device_type, device.device_id), data as usize, is_copy, tensor.deleter()))
    })
}
