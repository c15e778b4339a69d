//! Abstracts over DLPack's two managed structs, so that import and export are each written once.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::abi::*;
use super::export::delete_export;

pub type DeleterFn<M> = Option<unsafe extern "C" fn(*mut M)>;

/// A tensor's `manager_ctx` and `deleter`.
pub struct Manager<M> {
    pub context: *mut c_void,
    pub deleter: DeleterFn<M>,
}

pub trait Managed: Copy {
    /// Whether the struct can carry flags.
    const HAS_FLAGS: bool;

    /// The struct of an export, with [`delete_export`] as its deleter.
    fn exported(tensor: DLTensor, manager_ctx: *mut c_void, flags: u64) -> Self;

    /// Reads `manager_ctx` and `deleter`, which are at the same offsets in every DLPack version.
    ///
    /// # Safety
    ///
    /// `managed` must point to such a struct, of any version.
    unsafe fn manager(managed: NonNull<Self>) -> Manager<Self>;

    /// Borrows the whole struct. Fails with its version if that is a major version whose layout is unknown.
    ///
    /// # Safety
    ///
    /// `managed` must point to such a struct, of any version, that stays unchanged for `'a`.
    unsafe fn open<'a>(managed: NonNull<Self>) -> Result<&'a Self, DLPackVersion>;

    fn tensor(&self) -> &DLTensor;

    fn tensor_mut(&mut self) -> &mut DLTensor;

    fn flags(&self) -> u64;
}

impl Managed for DLManagedTensor {
    const HAS_FLAGS: bool = false;

    fn exported(dl_tensor: DLTensor, manager_ctx: *mut c_void, _: u64) -> Self {
        Self { dl_tensor, manager_ctx, deleter: Some(delete_export) }
    }

    unsafe fn manager(managed: NonNull<Self>) -> Manager<Self> {
        // SAFETY: `managed` points to a live struct, and this struct has only one version.
        unsafe { Manager { context: managed.as_ref().manager_ctx, deleter: managed.as_ref().deleter } }
    }

    unsafe fn open<'a>(managed: NonNull<Self>) -> Result<&'a Self, DLPackVersion> {
        // SAFETY: `managed` points to a live struct, and this struct has only one version.
        Ok(unsafe { managed.as_ref() })
    }

    fn tensor(&self) -> &DLTensor {
        &self.dl_tensor
    }

    fn tensor_mut(&mut self) -> &mut DLTensor {
        &mut self.dl_tensor
    }

    fn flags(&self) -> u64 {
        0
    }
}

impl Managed for DLManagedTensorVersioned {
    const HAS_FLAGS: bool = true;

    fn exported(dl_tensor: DLTensor, manager_ctx: *mut c_void, flags: u64) -> Self {
        let version = DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: DLPACK_MINOR_VERSION };
        Self { version, manager_ctx, deleter: Some(delete_export), flags, dl_tensor }
    }

    unsafe fn manager(managed: NonNull<Self>) -> Manager<Self> {
        // SAFETY: every version has these fields, and no reference to the whole struct is made.
        unsafe { Manager { context: (*managed.as_ptr()).manager_ctx, deleter: (*managed.as_ptr()).deleter } }
    }

    unsafe fn open<'a>(managed: NonNull<Self>) -> Result<&'a Self, DLPackVersion> {
        // SAFETY: every version starts with this field.
        let version = unsafe { (*managed.as_ptr()).version };
        // SAFETY: the version says that the struct has this layout.
        if version.major == DLPACK_MAJOR_VERSION { Ok(unsafe { managed.as_ref() }) } else { Err(version) }
    }

    fn tensor(&self) -> &DLTensor {
        &self.dl_tensor
    }

    fn tensor_mut(&mut self) -> &mut DLTensor {
        &mut self.dl_tensor
    }

    fn flags(&self) -> u64 {
        self.flags
    }
}
