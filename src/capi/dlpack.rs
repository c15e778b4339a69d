//! Exchanging tensors through DLPack.

use std::ffi::{c_int, c_void};

use super::args::{Out, pointer};
use super::errors::guard;
use super::tables::ARRAYS;
use super::types::{CBool, DLManagedTensorHandle, DLManagedTensorVersionedHandle, NDArrayHandle};
use crate::dlpack::{self, DLManagedTensor, DLManagedTensorVersioned, Managed};
use crate::error::Result;

#[inline(always)]
unsafe fn export<M: Managed>(handle: NDArrayHandle, out_dlpack: *mut *mut c_void) -> Result<()> {
    // SAFETY: the caller passes NULL or a writable pointer.
    let out = unsafe { Out::new(out_dlpack, "out_dlpack") }?;
    out.set(dlpack::export::<M>(ARRAYS.get(handle)?)?.cast());
    Ok(())
}

#[inline(always)]
unsafe fn import<M: Managed>(tensor: *mut c_void, is_transient: CBool, out: *mut NDArrayHandle) -> Result<()> {
    let tensor = pointer(tensor.cast::<M>(), "dlpack")?;
    // SAFETY: the caller passes NULL or a writable pointer.
    let out = unsafe { Out::new(out, "out_handle") }?;
    // SAFETY: the caller passes a tensor that it owns.
    out.set(unsafe { dlpack::import(tensor, is_transient.get(), &ARRAYS) }?.into());
    Ok(())
}

#[inline(always)]
unsafe fn call_deleter<M: Managed>(tensor: *mut c_void) -> Result<()> {
    if tensor.is_null() {
        return Ok(());
    }
    // SAFETY: the caller passes a tensor that it owns.
    unsafe { dlpack::call_deleter(pointer(tensor.cast::<M>(), "dlpack")?) }
}

/// Lends a dense array's memory as a `DLManagedTensor`, with no copy. It fails for a read-only array.
///
/// The caller owns `*out_dlpack` and calls its deleter once, from any thread, on the struct or on a copy of
/// it. Until then the memory, shape and strides stay valid, even after `MXNDArrayFree`, `MXNotifyShutdown` or
/// `dlclose`. Do not write to the shape or strides. This does not wait: call `MXNDArrayWaitToRead` or
/// `MXNDArrayWaitToWrite` first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayToDLPack(handle: NDArrayHandle, out_dlpack: *mut DLManagedTensorHandle) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { export::<DLManagedTensor>(handle, out_dlpack) })
}

/// Makes an array over the memory of a `DLManagedTensor`, with no copy, whatever its strides and offset.
///
/// On success mxbridge owns the tensor. It calls the deleter once, when the last handle, view, export and
/// queued operation is gone: inside the call that lets go of it, or on a thread of its own if queued work was
/// last. On failure the caller still owns the tensor.
///
/// If `transient_handle` is false, the struct must live until the deleter is called with it. If it is true,
/// the caller may free the struct, shape and strides as soon as this returns: the deleter gets a copy, which
/// it must not free.
///
/// Free `*out_handle` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayFromDLPack(
    dlpack: DLManagedTensorHandle,
    transient_handle: CBool,
    out_handle: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns, and NULL or a writable pointer.
    guard(|| unsafe { import::<DLManagedTensor>(dlpack, transient_handle, out_handle) })
}

/// Calls the deleter of any producer's `DLManagedTensor`, which the caller gives up. A NULL tensor or deleter
/// is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCallDLPackDeleter(dlpack: DLManagedTensorHandle) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns.
    guard(|| unsafe { call_deleter::<DLManagedTensor>(dlpack) })
}

/// As `MXNDArrayToDLPack`, giving a `DLManagedTensorVersioned`. A read-only array is lent with that flag set.
///
/// The caller owns `*out_dlpack` and calls its deleter once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayToDLPackVersioned(
    handle: NDArrayHandle,
    out_dlpack: *mut DLManagedTensorVersionedHandle,
) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { export::<DLManagedTensorVersioned>(handle, out_dlpack) })
}

/// As `MXNDArrayFromDLPack`, taking a `DLManagedTensorVersioned` of any version 1.x.
///
/// Its flags come back in later exports, except `IS_COPIED`, which would no longer be true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayFromDLPackVersioned(
    dlpack: DLManagedTensorVersionedHandle,
    transient_handle: CBool,
    out_handle: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns, and NULL or a writable pointer.
    guard(|| unsafe { import::<DLManagedTensorVersioned>(dlpack, transient_handle, out_handle) })
}

/// As `MXNDArrayCallDLPackDeleter`, for a `DLManagedTensorVersioned` of any version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCallDLPackVersionedDeleter(dlpack: DLManagedTensorVersionedHandle) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns.
    guard(|| unsafe { call_deleter::<DLManagedTensorVersioned>(dlpack) })
}
