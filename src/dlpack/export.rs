//! Lending an array out.
//!
//! An export lives in a handle table, and its `manager_ctx` is its handle. So it needs no allocation, its deleter
//! works on a copy of the struct, and calling that twice is noticed.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::abi::*;
use super::device::device_of;
use super::managed::{Deleter, Managed};
use crate::engine;
use crate::error::{Error, Result, error};
use crate::handle::{Handle, Pinned, declare_table};
use crate::ndarray::{Dense, NDArray};

declare_table!(pub(super) static EXPORTS: Export as Export, Export::release);

pub(super) struct Export {
    /// The struct points at this array's own shape and strides, which never move or change.
    pub array: Pinned<NDArray>,
    /// Room for either struct. It is the consumer's once written, and never read here.
    managed: UnsafeCell<MaybeUninit<DLManagedTensorVersioned>>,
}

// SAFETY: the pointers in `managed` are never followed here.
unsafe impl Send for Export {}
// SAFETY: `managed` is written once, before any other thread can know of it.
unsafe impl Sync for Export {}

impl Export {
    #[inline(always)]
    fn release(self) {
        self.array.release();
    }
}

/// Returns a struct that keeps the array's memory alive until its deleter is called.
#[inline(always)]
pub fn export<M: Managed>(array: Pinned<NDArray>) -> Result<*mut M> {
    const { assert!(size_of::<M>() <= size_of::<DLManagedTensorVersioned>()) };
    let dense = array.dense()?;
    if !M::HAS_FLAGS && (dense.is_read_only() || dense.dtype().is_padded()) {
        return Err(needs_flags(dense));
    }
    engine::check_written(dense.storage().var())?;
    let vacancy = EXPORTS.reserve()?;
    let (dense, managed) = (NonNull::from(dense), UnsafeCell::new(MaybeUninit::uninit()));
    Ok(vacancy.fill_then(Export { array, managed }, |handle, export| {
        let managed = export.managed.get().cast::<M>();
        // SAFETY: the export keeps the array in place. There is room for `M`, and nobody else knows of it yet.
        unsafe {
            let dense = dense.as_ref();
            dense.storage().note_export();
            managed.write(M::exported(describe(dense), handle.into(), flags_of(dense)));
        }
        managed
    }))
}

#[cold]
#[inline(never)]
fn needs_flags(array: &Dense) -> Error {
    let fact = if array.is_read_only() { "the array is read-only" } else { "the array's sub-byte elements are padded" };
    error!(Buffer, "{fact}, which only a versioned tensor can say; use MXNDArrayToDLPackVersioned")
}

#[inline(always)]
fn describe(array: &Dense) -> DLTensor {
    let (layout, dtype) = (array.layout(), array.dtype());
    DLTensor {
        data: array.data().cast(),
        device: device_of(array.storage()),
        ndim: layout.rank() as i32,
        dtype: DLDataType { code: dtype.code(), bits: dtype.bits(), lanes: dtype.lanes() },
        shape: layout.shape().as_ptr().cast_mut(),
        strides: layout.strides().as_ptr().cast_mut(),
        byte_offset: 0,
    }
}

#[inline(always)]
fn flags_of(array: &Dense) -> u64 {
    let flag = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
    flag(array.is_read_only(), DLPACK_FLAG_BITMASK_READ_ONLY)
        | flag(array.dtype().is_padded(), DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED)
        | array.storage().lender_flags()
}

/// The deleter of our exports. It has no way to report a second call, so it ignores one.
pub(super) unsafe extern "C" fn delete_export<M: Managed>(managed: *mut M) {
    if let Some(managed) = NonNull::new(managed) {
        // SAFETY: the consumer passes our struct, or a copy of it.
        let _ = EXPORTS.remove(unsafe { M::manager(managed) }.0);
    }
}

/// The handle of the export, if this is one of ours.
#[inline(always)]
pub(super) fn own_export<M: Managed>((context, deleter): (*mut c_void, Deleter<M>)) -> Option<Handle> {
    // Another copy of this library in the process makes handles that look the same, but has its own deleter.
    let ours: unsafe extern "C" fn(*mut M) = delete_export;
    deleter.is_some_and(|deleter| std::ptr::fn_addr_eq(deleter, ours)).then(|| context.into())
}

/// Calls the deleter of any producer's tensor.
///
/// # Safety
///
/// `managed` must point to such a struct, which the caller owns and gives up.
#[inline(always)]
pub unsafe fn call_deleter<M: Managed>(managed: NonNull<M>) -> Result<()> {
    // SAFETY: the caller's promise.
    let manager = unsafe { M::manager(managed) };
    if let Some(handle) = own_export(manager) {
        return EXPORTS.remove(handle);
    }
    if let Some(deleter) = manager.1 {
        // SAFETY: the caller's promise.
        unsafe { deleter(managed.as_ptr()) };
    }
    Ok(())
}

pub fn live_exports() -> usize {
    EXPORTS.live()
}
