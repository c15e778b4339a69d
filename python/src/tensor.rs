//! Owns a managed DLPack tensor, versioned or not, and calls its deleter.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use pyo3::prelude::*;

use crate::gil::preserving_exception;
use crate::library::{Handle, check_export, check_import, mx};
use crate::stream::Stream;
use crate::sys::*;

/// What the importer knows of a tensor beyond its struct: the arguments of `MXNDArrayFromDLPackWithFlags`.
#[derive(Clone, Copy)]
pub struct ImportOptions {
    /// `MXImportFlag` values, other than `Versioned`.
    pub flags: c_int,
    /// The stream that has the producer's work.
    pub stream: Stream,
}

/// A tensor whose layout this extension knows. It is not `Send`, so it is dropped on a thread that holds the GIL.
pub struct Tensor {
    pointer: *mut c_void,
    versioned: bool,
}

impl Tensor {
    /// # Safety
    ///
    /// The caller must hold the GIL and own `pointer`, a managed tensor that is versioned exactly if `versioned`. A
    /// tensor of another major version may only be dropped or imported.
    pub unsafe fn from_raw(pointer: *mut c_void, versioned: bool) -> Self {
        Self { pointer, versioned }
    }

    pub fn as_raw(&self) -> *mut c_void {
        self.pointer
    }

    pub fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).pointer
    }

    pub fn is_versioned(&self) -> bool {
        self.versioned
    }

    /// Exports an array without waiting for it.
    #[inline]
    pub fn export(py: Python, array: Handle, versioned: bool) -> PyResult<Self> {
        let export = if versioned { mx().MXNDArrayToDLPackVersioned } else { mx().MXNDArrayToDLPack };
        let mut pointer = ptr::null_mut();
        // SAFETY: the only pointer is a reference.
        check_export(py, unsafe { export(array, &mut pointer) }).map(|()| Self { pointer, versioned })
    }

    /// Makes an array of the tensor. On failure the tensor is deleted.
    ///
    /// # Safety
    ///
    /// `options` must be true of the tensor.
    #[inline]
    pub unsafe fn import(self, py: Python, options: Option<ImportOptions>) -> PyResult<Handle> {
        // SAFETY: `self` owns the tensor, and forgets it once the library has taken it.
        let handle = unsafe { import(py, self.pointer, self.versioned, options) }?;
        self.into_raw();
        Ok(handle)
    }

    pub fn describe(&self) -> &DLTensor {
        // SAFETY: `self` owns a struct of this kind and of a known version.
        unsafe { &*dl_tensor(self.pointer, self.versioned) }
    }

    /// # Safety
    ///
    /// `device` must be able to reach the tensor's memory at the same address.
    pub unsafe fn set_device(&mut self, device: DLDevice) {
        // SAFETY: `self` owns a struct of this kind and of a known version.
        unsafe { (*dl_tensor(self.pointer, self.versioned)).device = device };
    }

    /// Whether the tensor has the read-only flag. An unversioned tensor has no flags.
    pub fn is_read_only(&self) -> bool {
        let managed = self.pointer.cast::<DLManagedTensorVersioned>();
        // SAFETY: `self` owns the struct, which is versioned.
        self.versioned && unsafe { (*managed).flags } & DLPACK_FLAG_BITMASK_READ_ONLY != 0
    }

    /// Tells the consumer that the tensor is a copy, if the tensor has flags.
    pub fn set_copied(&mut self) {
        if self.versioned {
            // SAFETY: `self` owns the struct, which is versioned.
            unsafe { (*self.pointer.cast::<DLManagedTensorVersioned>()).flags |= DLPACK_FLAG_BITMASK_IS_COPIED };
        }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        let delete = match self.versioned {
            true => mx().MXNDArrayCallDLPackVersionedDeleter,
            false => mx().MXNDArrayCallDLPackDeleter,
        };
        // SAFETY: `self` owns the tensor, and has not left the thread that holds the GIL.
        unsafe { preserving_exception(|| _ = delete(self.pointer)) };
    }
}

/// Makes an array that owns a tensor. On failure the caller still owns the tensor.
///
/// # Safety
///
/// The caller must own `pointer`, a managed tensor that is versioned exactly if `versioned`. `options` must be true
/// of the tensor.
#[inline]
pub unsafe fn import(
    py: Python,
    pointer: *mut c_void,
    versioned: bool,
    options: Option<ImportOptions>,
) -> PyResult<Handle> {
    let mut handle = 0;
    // SAFETY: each function gets the kind of tensor that it expects, and a `Stream` is alive.
    let status = unsafe {
        match options {
            None if versioned => (mx().MXNDArrayFromDLPackVersioned)(pointer, false, &mut handle),
            None => (mx().MXNDArrayFromDLPack)(pointer, false, &mut handle),
            Some(ImportOptions { flags, stream }) => {
                let flags = if versioned { flags | MXImportFlag_Versioned } else { flags };
                (mx().MXNDArrayFromDLPackWithFlags)(pointer, flags, stream.raw(), &mut handle)
            }
        }
    };
    check_import(py, status).map(|()| handle)
}

/// The `DLTensor` inside a managed tensor.
///
/// # Safety
///
/// `pointer` must be a managed tensor that is versioned exactly if `versioned`, and then of our major version.
pub unsafe fn dl_tensor(pointer: *mut c_void, versioned: bool) -> *mut DLTensor {
    // SAFETY: the pointer is cast to the struct that it points to.
    unsafe {
        match versioned {
            true => &raw mut (*pointer.cast::<DLManagedTensorVersioned>()).dl_tensor,
            false => &raw mut (*pointer.cast::<DLManagedTensor>()).dl_tensor,
        }
    }
}
