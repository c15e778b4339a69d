//! Exports an array to a DLPack consumer.
//!
//! An export's struct lives in a slot of a handle table, and its `manager_ctx` is the slot's handle. So an export needs
//! no allocation, its deleter also works on a copy of the struct, and a second call of the deleter is detected.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::abi::*;
use super::device::device_of;
use super::managed::{Managed, Manager};
use crate::engine;
use crate::error::{Error, Result, error};
use crate::handle::{Handle, Pinned, declare_table};
use crate::ndarray::{Dense, NDArray};
use crate::observe::{self, Category};

declare_table!(pub(super) static EXPORTS: Export as Export, Export::drop_inline);

pub(super) struct Export {
    /// The exported array. `managed` points at its shape and strides, which never move or change while it is pinned.
    pub array: Pinned<NDArray>,
    /// Room for either DLPack struct. Once written it belongs to the consumer, and is never read through this field.
    managed: UnsafeCell<MaybeUninit<DLManagedTensorVersioned>>,
}

// SAFETY: the raw pointers in `managed` are never dereferenced through an `Export`.
unsafe impl Send for Export {}
// SAFETY: `managed` is written once, before the slot is published to other threads.
unsafe impl Sync for Export {}

impl Export {
    /// Does what `drop` does. `handle/recycle.rs` says why it exists.
    #[inline(always)]
    fn drop_inline(self) {
        self.array.drop_inline();
    }
}

/// Returns a struct that keeps the array's memory alive until its deleter is called.
#[inline(always)]
pub fn export<M: Managed>(array: Pinned<NDArray>) -> Result<*mut M> {
    const { assert!(size_of::<M>() <= size_of::<DLManagedTensorVersioned>() && align_of::<M>() <= 8) };
    let dense = array.dense()?;
    if !M::HAS_FLAGS && (dense.is_read_only() || dense.dtype().is_padded()) {
        return Err(needs_flags(dense));
    }
    engine::check_written(dense.storage().var())?;
    let reservation = EXPORTS.reserve()?;
    let (dense, managed) = (NonNull::from(dense), UnsafeCell::new(MaybeUninit::uninit()));
    Ok(reservation.fill_in_place(Export { array, managed }, |handle, export| {
        let managed = export.managed.get().cast::<M>();
        // SAFETY: `dense` lies in the array's slot, which the export pins. `M` fits `managed`, as asserted above, and
        // no other thread can reach the export yet.
        unsafe {
            let dense = dense.as_ref();
            dense.storage().note_export();
            managed.write(M::exported(describe(dense), handle.into(), flags_of(dense)));
        }
        managed
    }))
}

#[cold]
fn needs_flags(array: &Dense) -> Error {
    let fact = if array.is_read_only() { "the array is read-only" } else { "the array's sub-byte elements are padded" };
    error!(Buffer, "{fact}, which only a versioned tensor can say; use MXNDArrayToDLPackVersioned")
}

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

fn flags_of(array: &Dense) -> u64 {
    let flag = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
    flag(array.is_read_only(), DLPACK_FLAG_BITMASK_READ_ONLY)
        | flag(array.dtype().is_padded(), DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED)
        | array.storage().foreign_flags()
}

/// The deleter of our exports. It ignores a second call, since a deleter cannot report an error.
pub(super) unsafe extern "C" fn delete_export<M: Managed>(managed: *mut M) {
    let Some(managed) = NonNull::new(managed) else { return };
    // SAFETY: the consumer passes our struct, or a copy of it.
    let handle = unsafe { M::manager(managed) }.context;
    if observe::is_on() {
        return observe::call(Category::Handover, "export deleter", move || _ = remove_observed(handle.into()));
    }
    let _ = EXPORTS.remove(handle);
}

fn remove_observed(export: Handle) -> Result<()> {
    EXPORTS.get(export)?.array.note_last_use();
    EXPORTS.remove(export)
}

/// The export's handle, if this `manager_ctx` and deleter belong to one of our exports.
pub(super) fn own_export<M: Managed>(&Manager { context, deleter }: &Manager<M>) -> Option<Handle> {
    // Another copy of this library in the process makes handles that look the same, but has its own deleter.
    let ours: unsafe extern "C" fn(*mut M) = delete_export;
    deleter.is_some_and(|deleter| std::ptr::fn_addr_eq(deleter, ours)).then(|| context.into())
}

/// Calls the deleter of any producer's tensor.
///
/// # Safety
///
/// `managed` must point to such a struct, which the caller owns and gives up.
pub unsafe fn call_deleter<M: Managed>(managed: NonNull<M>) -> Result<()> {
    // SAFETY: `managed` points to a live struct.
    let manager = unsafe { M::manager(managed) };
    if let Some(handle) = own_export(&manager) {
        return if observe::is_on() { remove_observed(handle) } else { EXPORTS.remove(handle) };
    }
    if let Some(deleter) = manager.deleter {
        // SAFETY: the caller owns the tensor and gives it up, so this is the deleter's only call.
        unsafe { deleter(managed.as_ptr()) };
    }
    Ok(())
}

/// The exports whose deleter has not been called.
pub fn live_exports() -> impl Iterator<Item = Handle> {
    EXPORTS.live()
}

pub fn exported_array(export: Handle) -> Result<Pinned<NDArray>> {
    Ok(EXPORTS.get(export)?.array.clone())
}
