//! The capsules in which DLPack tensors travel through Python.

use std::ffi::{CStr, c_void};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::library::{Handle, error, fetch};
use crate::tensor::{self, Tensor};

fn fresh_name(versioned: bool) -> &'static CStr {
    if versioned { c"dltensor_versioned" } else { c"dltensor" }
}

fn used_name(versioned: bool) -> &'static CStr {
    if versioned { c"used_dltensor_versioned" } else { c"used_dltensor" }
}

/// The tensor that a capsule still owns, and whether it is versioned. This never raises.
///
/// # Safety
///
/// `capsule` must be a capsule, and the GIL held.
#[inline]
unsafe fn content(capsule: *mut ffi::PyObject) -> Option<(*mut c_void, bool)> {
    [true, false].into_iter().find_map(|versioned| {
        let name = fresh_name(versioned).as_ptr();
        // SAFETY: the caller's promise.
        unsafe {
            (ffi::PyCapsule_IsValid(capsule, name) != 0)
                .then(|| (ffi::PyCapsule_GetPointer(capsule, name), versioned))
        }
    })
}

unsafe extern "C" fn release_unless_consumed(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the dying capsule, which owns its tensor unless a consumer renamed it.
    unsafe { content(capsule).map(|(pointer, versioned)| Tensor::from_raw(pointer, versioned)) };
}

#[inline]
pub fn wrap(py: Python, tensor: Tensor) -> PyResult<Bound<PyAny>> {
    let name = fresh_name(tensor.versioned).as_ptr();
    // SAFETY: the name lives for ever, and the result is a new reference or NULL.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(tensor.as_raw(), name, Some(release_unless_consumed)),
        )
    }?;
    tensor.into_raw();
    Ok(capsule)
}

#[inline]
fn open(capsule: &Bound<PyAny>) -> PyResult<(*mut c_void, bool)> {
    let Ok(capsule) = capsule.cast::<PyCapsule>() else {
        let message = format!("__dlpack__ returned {}, which is not a capsule", capsule.get_type());
        return Err(error(capsule.py(), "MXNetTypeError", message));
    };
    // SAFETY: it is a capsule.
    unsafe { content(capsule.as_ptr()) }.ok_or_else(|| {
        let advice = "a capsule must be named dltensor or dltensor_versioned, and can be used only once";
        error(capsule.py(), "MXNetValueError", format!("{capsule} holds no tensor: {advice}"))
    })
}

/// Makes an array of a capsule's tensor. On failure the capsule still owns it.
#[inline]
pub fn consume(capsule: &Bound<PyAny>) -> PyResult<Handle> {
    let (pointer, versioned) = open(capsule)?;
    // SAFETY: the name says what the capsule holds. The GIL is held until it is renamed, so nobody else takes it.
    unsafe {
        let handle = fetch(capsule.py(), |out| tensor::import(pointer, versioned, out))?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), used_name(versioned).as_ptr());
        Ok(handle)
    }
}

/// The data pointer of a capsule's tensor, or 0 under a major version that puts it elsewhere.
#[pyfunction]
pub fn capsule_address(capsule: &Bound<PyAny>) -> PyResult<usize> {
    let (pointer, versioned) = open(capsule)?;
    // SAFETY: the name says what the capsule holds, and every versioned tensor starts with its major version.
    unsafe {
        let is_readable = !versioned || *pointer.cast::<u32>() == crate::abi::DLPACK_MAJOR_VERSION;
        Ok(if is_readable { (*tensor::describe(pointer, versioned)).data as usize } else { 0 })
    }
}
