//! C functions that import and export tensors through DLPack.

use std::ffi::{c_int, c_void};

use super::args::{OutPtr, pointer};
use super::cuda::NO_STREAM;
use super::errors::{guard, guard_as};
use super::tables::ARRAYS;
use super::types::{CBool, DLManagedTensorHandle, DLManagedTensorVersionedHandle, NDArrayHandle};
use crate::device::cuda::StreamId;
use crate::dlpack::{self, DLManagedTensor, DLManagedTensorVersioned, Managed, Options, Ready};
use crate::error::{Result, ensure};
use crate::observe::Category;

/// What `MXNDArrayFromDLPackWithFlags` can be told about a tensor. Combine them with `|`.
#[repr(i32)]
pub enum MXImportFlag {
    /// The struct is a `DLManagedTensorVersioned`, and not a `DLManagedTensor`.
    Versioned = 1,
    /// The same as `transient_handle` in `MXNDArrayFromDLPack`.
    Transient = 2,
    /// The array is read-only, whatever the struct says. Set it for a library whose arrays are immutable, such as
    /// JAX.
    ReadOnly = 4,
    /// A `kDLCPU` tensor becomes a cpu_pinned array if CUDA has pinned its memory. PyTorch's pinned tensors
    /// call themselves `kDLCPU`.
    MayBePinned = 8,
    /// The stream lives until the tensor's deleter is called. If it is capturing a graph, any use of the array outside
    /// that capture is then an error until the capture ends.
    StreamLasts = 16,
}

#[inline(always)]
fn export<M: Managed>(handle: NDArrayHandle, out_dlpack: OutPtr<*mut c_void>) -> Result<()> {
    let out = out_dlpack.check("out_dlpack")?;
    out.set(dlpack::export::<M>(ARRAYS.get(handle)?)?.cast());
    Ok(())
}

/// # Safety
///
/// `tensor` must be NULL or an `M` that the caller gives up on success.
#[inline(always)]
unsafe fn import<M: Managed>(tensor: *mut c_void, is_transient: CBool, out: OutPtr<NDArrayHandle>) -> Result<()> {
    let tensor = pointer(tensor.cast::<M>(), "dlpack")?;
    let out = out.check("out_handle")?;
    let is_transient = is_transient.get();
    // SAFETY: the caller passes a tensor that it owns, whose struct lives until its deleter is called unless transient.
    let handle = unsafe {
        if !is_transient && let Some(handle) = dlpack::try_fast_import(tensor, &ARRAYS) {
            handle
        } else {
            let ready = Ready::OnCurrentStream;
            dlpack::import(tensor, Options { is_transient, is_read_only: false, may_be_pinned: false, ready }, &ARRAYS)?
        }
    };
    out.set(handle.into());
    Ok(())
}

/// # Safety
///
/// `tensor` must be NULL or an `M` that the caller gives up.
unsafe fn call_deleter<M: Managed>(tensor: *mut c_void) -> Result<()> {
    if tensor.is_null() {
        return Ok(());
    }
    // SAFETY: the caller passes a tensor that it owns.
    unsafe { dlpack::call_deleter(pointer(tensor.cast::<M>(), "dlpack")?) }
}

/// Exports a dense array's memory as a `DLManagedTensor`, with no copy. It fails for a read-only array,
/// and for the result of an operation that is known to have failed.
///
/// The caller owns `*out_dlpack` and calls its deleter once, from any thread, on the struct or on a copy of
/// it. Until then the memory, shape and strides stay valid, even after `MXNDArrayFree`, `MXNotifyShutdown` or
/// `dlclose`. Do not write to the shape or strides. This does not wait: call `MXNDArrayWaitToRead` or
/// `MXNDArrayWaitToWrite` first.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayToDLPack(handle: NDArrayHandle, out_dlpack: OutPtr<DLManagedTensorHandle>) -> c_int {
    guard_as(
        Category::Handover,
        #[inline(always)]
        move || export::<DLManagedTensor>(handle, out_dlpack),
    )
}

/// Makes an array over the memory of a `DLManagedTensor`, with no copy, whatever its strides and offset.
///
/// On success mxbridge owns the tensor. It calls the deleter once, when the last handle, view, export and
/// queued operation is gone: inside the call that frees the last of them, or on a thread of its own if queued
/// work was last. On failure the caller still owns the tensor.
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
    out_handle: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns.
    guard_as(
        Category::Handover,
        #[inline(always)]
        move || unsafe { import::<DLManagedTensor>(dlpack, transient_handle, out_handle) },
    )
}

/// As `MXNDArrayFromDLPack`, for a caller that knows more than the struct says. `flags` are `MXImportFlag`s.
///
/// `stream` is the one on which the producer's work on the tensor is queued, numbered as in `MXPushStreamDep64`, or
/// -1 if there is no such work. Our current stream is made to follow it, so the producer need not be told a stream.
/// It may be capturing a graph, and may be destroyed as soon as this returns. For plain host memory it is not used.
///
/// On success mxbridge owns the tensor. Free `*out_handle` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayFromDLPackWithFlags(
    dlpack: *mut c_void,
    flags: c_int,
    stream: i64,
    out_handle: OutPtr<NDArrayHandle>,
) -> c_int {
    use MXImportFlag::*;
    let has = |flag: MXImportFlag| flags & flag as c_int != 0;
    // SAFETY: the caller passes NULL or a tensor that it owns, and a live stream.
    guard_as(Category::Handover, || unsafe {
        ensure!((0..2 * StreamLasts as c_int).contains(&flags), Value, "flags is {flags:#x}; combine MXImportFlags");
        let ready = if stream == NO_STREAM {
            Ready::Now
        } else {
            Ready::On { stream: StreamId::new(stream)?, lasts: has(StreamLasts) }
        };
        let options = Options {
            is_transient: has(Transient),
            is_read_only: has(ReadOnly),
            may_be_pinned: has(MayBePinned),
            ready,
        };
        let out = out_handle.check("out_handle")?;
        let handle = match has(Versioned) {
            true => dlpack::import(pointer(dlpack.cast::<DLManagedTensorVersioned>(), "dlpack")?, options, &ARRAYS),
            false => dlpack::import(pointer(dlpack.cast::<DLManagedTensor>(), "dlpack")?, options, &ARRAYS),
        };
        out.set(handle?.into());
        Ok(())
    })
}

/// Gives the `DLDevice` that an export of the array has, or of its values if it is sparse. It exports nothing.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetDLPackDevice(
    handle: NDArrayHandle,
    device_type: OutPtr<c_int>,
    device_id: OutPtr<c_int>,
) -> c_int {
    guard(|| {
        let (device_type, device_id) = (device_type.check("device_type")?, device_id.check("device_id")?);
        let device = dlpack::device_of(ARRAYS.get(handle)?.array()?.values().storage());
        device_type.set(device.device_type);
        device_id.set(device.device_id);
        Ok(())
    })
}

/// Calls the deleter of any producer's `DLManagedTensor`, which the caller gives up. A NULL tensor or deleter
/// is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCallDLPackDeleter(dlpack: DLManagedTensorHandle) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns.
    guard(|| unsafe { call_deleter::<DLManagedTensor>(dlpack) })
}

/// As `MXNDArrayToDLPack`, giving a `DLManagedTensorVersioned`. A read-only array is exported with that flag set.
///
/// The caller owns `*out_dlpack` and calls its deleter once.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayToDLPackVersioned(
    handle: NDArrayHandle,
    out_dlpack: OutPtr<DLManagedTensorVersionedHandle>,
) -> c_int {
    guard_as(
        Category::Handover,
        #[inline(always)]
        move || export::<DLManagedTensorVersioned>(handle, out_dlpack),
    )
}

/// As `MXNDArrayFromDLPack`, taking a `DLManagedTensorVersioned` of any version 1.x.
///
/// Its flags come back in later exports, except `IS_COPIED`, which would no longer be true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayFromDLPackVersioned(
    dlpack: DLManagedTensorVersionedHandle,
    transient_handle: CBool,
    out_handle: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns.
    guard_as(
        Category::Handover,
        #[inline(always)]
        move || unsafe { import::<DLManagedTensorVersioned>(dlpack, transient_handle, out_handle) },
    )
}

/// As `MXNDArrayCallDLPackDeleter`, for a `DLManagedTensorVersioned` of any version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayCallDLPackVersionedDeleter(dlpack: DLManagedTensorVersionedHandle) -> c_int {
    // SAFETY: the caller passes NULL or a tensor that it owns.
    guard(|| unsafe { call_deleter::<DLManagedTensorVersioned>(dlpack) })
}
