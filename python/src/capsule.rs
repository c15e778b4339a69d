//! The capsules in which DLPack tensors travel through Python.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::abi::*;
use crate::array::{Array, adopt_dense};
use crate::library::{Handle, error};
use crate::tensor::{self, Facts, Tensor};

fn fresh_name(versioned: bool) -> &'static CStr {
    if versioned { c"dltensor_versioned" } else { c"dltensor" }
}

fn used_name(versioned: bool) -> &'static CStr {
    if versioned { c"used_dltensor_versioned" } else { c"used_dltensor" }
}

/// The tensor that a capsule still owns. It is used only while the capsule is held, and the GIL too.
#[derive(Clone, Copy)]
struct Content {
    pointer: *mut c_void,
    versioned: bool,
}

/// This never raises.
///
/// # Safety
///
/// `capsule` must be a capsule, and the GIL held.
#[inline]
unsafe fn content(capsule: *mut ffi::PyObject) -> Option<Content> {
    // SAFETY: the caller's promise. A capsule always has a pointer, which its own name unlocks.
    unsafe {
        let name = NonNull::new(ffi::PyCapsule_GetName(capsule).cast_mut())?.as_ptr();
        let text = CStr::from_ptr(name);
        let versioned = [true, false].into_iter().find(|&versioned| text == fresh_name(versioned))?;
        Some(Content { pointer: ffi::PyCapsule_GetPointer(capsule, name), versioned })
    }
}

unsafe extern "C" fn release_unless_consumed(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the dying capsule, which owns its tensor unless a consumer renamed it.
    unsafe { content(capsule).map(|Content { pointer, versioned }| Tensor::from_raw(pointer, versioned)) };
}

#[inline]
pub fn wrap(py: Python, tensor: Tensor) -> PyResult<Bound<PyAny>> {
    let name = fresh_name(tensor.versioned).as_ptr();
    // SAFETY: the name lives for ever, and the result is a new reference or NULL.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(tensor.as_raw(), name, Some(release_unless_consumed)))
    }?;
    tensor.into_raw();
    Ok(capsule)
}

#[inline]
fn open(capsule: &Bound<PyAny>) -> PyResult<Content> {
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
///
/// `stream` has the producer's work, or is -1 if there is none.
#[pyfunction]
#[pyo3(signature = (capsule, stream, /, *, read_only, pinned, stream_lasts))]
pub fn import_capsule<'py>(
    capsule: &Bound<'py, PyAny>,
    stream: i64,
    read_only: bool,
    pinned: bool,
    stream_lasts: bool,
) -> PyResult<Bound<'py, Array>> {
    let facts = Facts { is_read_only: read_only, may_be_pinned: pinned, stream, stream_lasts };
    adopt_dense(capsule.py(), take(capsule, open(capsule)?, Some(facts))?)
}

/// Makes an array of a capsule's tensor, unless that is on another type of device.
#[inline]
pub fn consume_if_on(capsule: &Bound<PyAny>, device_type: i32) -> PyResult<Option<Handle>> {
    let content = open(capsule)?;
    let is_there = describe(content).is_some_and(|tensor| tensor.device.device_type == device_type);
    is_there.then(|| take(capsule, content, None)).transpose()
}

#[inline]
fn take(capsule: &Bound<PyAny>, Content { pointer, versioned }: Content, facts: Option<Facts>) -> PyResult<Handle> {
    // SAFETY: the name says what the capsule holds. The GIL is held until it is renamed, so nobody else takes it.
    unsafe {
        let handle = tensor::import(capsule.py(), pointer, versioned, facts)?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), used_name(versioned).as_ptr());
        Ok(handle)
    }
}

/// What a capsule's tensor says of itself, unless its major version puts that elsewhere.
#[inline]
fn describe(Content { pointer, versioned }: Content) -> Option<DLTensor> {
    // SAFETY: the name says what the capsule holds, and every versioned tensor starts with its major version.
    unsafe {
        let is_readable = !versioned || *pointer.cast::<u32>() == DLPACK_MAJOR_VERSION;
        is_readable.then(|| *tensor::describe(pointer, versioned))
    }
}

/// What a capsule's tensor says of itself: its device, its address, whether it is a copy, and its deleter's address.
#[pyfunction]
pub fn describe_capsule(capsule: &Bound<PyAny>) -> PyResult<((i32, i32), usize, bool, usize)> {
    let content @ Content { pointer, versioned } = open(capsule)?;
    // The import says what is wrong with the version.
    let Some(DLTensor { device, data, .. }) = describe(content) else { return Ok(Default::default()) };
    // SAFETY: the name says what the capsule holds, and the version is ours.
    let (flags, deleter) = unsafe {
        if versioned {
            let managed = &*pointer.cast::<DLManagedTensorVersioned>();
            (managed.flags, managed.deleter.map_or(0, |deleter| deleter as usize))
        } else {
            (0, (*pointer.cast::<DLManagedTensor>()).deleter.map_or(0, |deleter| deleter as usize))
        }
    };
    let is_copy = flags & DLPACK_FLAG_BITMASK_IS_COPIED != 0;
    Ok(((device.device_type, device.device_id), data as usize, is_copy, deleter))
}
