//! The capsules in which DLPack tensors travel through Python.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::array::{Array, adopt_dense};
use crate::library::{Handle, error};
use crate::stream::Stream;
use crate::sys::*;
use crate::tensor::{self, ImportOptions, Tensor};

fn unused_name(versioned: bool) -> &'static CStr {
    if versioned { c"dltensor_versioned" } else { c"dltensor" }
}

fn used_name(versioned: bool) -> &'static CStr {
    if versioned { c"used_dltensor_versioned" } else { c"used_dltensor" }
}

/// The tensor of a capsule that no consumer has taken. It borrows the capsule, and is used before any Python code runs.
#[derive(Clone, Copy)]
struct Content<'a> {
    pointer: *mut c_void,
    versioned: bool,
    capsule: PhantomData<&'a ffi::PyObject>,
}

/// The capsule's tensor, or `None` if the capsule has another name. It never sets a Python exception.
///
/// # Safety
///
/// `capsule` must be a capsule that lives for `'a`, and the GIL must be held.
#[inline]
unsafe fn content<'a>(capsule: *mut ffi::PyObject) -> Option<Content<'a>> {
    // SAFETY: a capsule always has a pointer, and `PyCapsule_GetPointer` returns it when given the capsule's own name.
    unsafe {
        let name = NonNull::new(ffi::PyCapsule_GetName(capsule).cast_mut())?.as_ptr();
        let text = CStr::from_ptr(name);
        let versioned = [true, false].into_iter().find(|&versioned| text == unused_name(versioned))?;
        Some(Content { pointer: ffi::PyCapsule_GetPointer(capsule, name), versioned, capsule: PhantomData })
    }
}

unsafe extern "C" fn delete_unless_consumed(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the dying capsule, which owns its tensor unless a consumer renamed it.
    unsafe { content(capsule).map(|Content { pointer, versioned, .. }| Tensor::from_raw(pointer, versioned)) };
}

#[inline]
pub fn wrap(py: Python, tensor: Tensor) -> PyResult<Bound<PyAny>> {
    let name = unused_name(tensor.is_versioned()).as_ptr();
    // SAFETY: the name lives for ever, and the result is a new reference or NULL.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(tensor.as_raw(), name, Some(delete_unless_consumed)))
    }?;
    tensor.into_raw();
    Ok(capsule)
}

#[inline]
fn open<'a>(capsule: &'a Bound<PyAny>) -> PyResult<Content<'a>> {
    let Ok(capsule) = capsule.cast::<PyCapsule>() else {
        let message = format!("__dlpack__ returned {}, which is not a capsule", capsule.get_type());
        return Err(error(capsule.py(), MXErrorKind_Type, message));
    };
    // SAFETY: the cast checked that the object is a capsule.
    unsafe { content(capsule.as_ptr()) }.ok_or_else(|| {
        let advice = "a capsule must be named dltensor or dltensor_versioned, and can be used only once";
        error(capsule.py(), MXErrorKind_Value, format!("{capsule} holds no tensor: {advice}"))
    })
}

/// Makes an array of a capsule's tensor. On failure the capsule still owns the tensor.
///
/// # Safety
///
/// `flags` must be `MXImportFlag` values that are true of the tensor. `stream` must be a live stream that has the
/// producer's work, or -1.
#[pyfunction]
pub unsafe fn import_capsule<'py>(
    capsule: &Bound<'py, PyAny>,
    stream: i64,
    flags: c_int,
) -> PyResult<Bound<'py, Array>> {
    // SAFETY: the caller vouches for the stream and the flags.
    let handle =
        unsafe { take(capsule, open(capsule)?, Some(ImportOptions { flags, stream: Stream::from_raw(stream) })) };
    adopt_dense(capsule.py(), handle?)
}

/// Makes an array of a capsule's tensor, unless the tensor is on another type of device.
#[inline]
pub fn consume_if_on(capsule: &Bound<PyAny>, device_type: i32) -> PyResult<Option<Handle>> {
    let content = open(capsule)?;
    let is_there = describe(content).is_some_and(|tensor| tensor.device.device_type == device_type);
    // SAFETY: `content` is this capsule's.
    is_there.then(|| unsafe { take(capsule, content, None) }).transpose()
}

/// # Safety
///
/// `content` must be the capsule's, and `options` true of its tensor.
#[inline]
unsafe fn take(capsule: &Bound<PyAny>, content: Content, options: Option<ImportOptions>) -> PyResult<Handle> {
    let Content { pointer, versioned, .. } = content;
    // SAFETY: the capsule owns the tensor. The GIL is held until the capsule is renamed, so no other consumer takes it.
    unsafe {
        let handle = tensor::import(capsule.py(), pointer, versioned, options)?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), used_name(versioned).as_ptr());
        Ok(handle)
    }
}

/// The `DLTensor` of a capsule's tensor. `None` for another major version, whose layout is unknown.
#[inline]
fn describe(Content { pointer, versioned, .. }: Content) -> Option<DLTensor> {
    // SAFETY: the capsule's name tells which struct it holds, and every versioned tensor starts with its major version.
    unsafe {
        let is_readable = !versioned || *pointer.cast::<u32>() == DLPACK_MAJOR_VERSION;
        is_readable.then(|| *tensor::dl_tensor(pointer, versioned))
    }
}

/// The device and address of a capsule's tensor, whether the tensor is a copy, and the address of its deleter.
#[pyfunction]
pub fn describe_capsule(capsule: &Bound<PyAny>) -> PyResult<((i32, i32), usize, bool, usize)> {
    let content @ Content { pointer, versioned, .. } = open(capsule)?;
    // An unknown version gives zeros here, and the import that follows reports it.
    let Some(DLTensor { device, data, .. }) = describe(content) else { return Ok(Default::default()) };
    // SAFETY: the capsule's name tells which struct it holds, and the version is ours.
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
