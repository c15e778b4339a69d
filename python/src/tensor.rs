//! Owns a managed DLPack tensor, versioned or not, and calls its deleter.

use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, offset_of};

use pyo3::prelude::*;

use crate::array::{Array, adopt_dense};
use crate::gil::preserving_exception;
use crate::library::{Failure, Handle, fetch, mx};
use crate::sys::*;

/// The version that the library's tensors follow. The header declares a later one.
pub const OUR_VERSION: DLPackVersion = DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: 1 };

/// What the importer knows of a tensor beyond its struct: the arguments of `MXNDArrayFromDLPackWithFlags`.
#[derive(Clone, Copy)]
pub struct ImportOptions {
    /// `MXImportFlag` values, other than `Versioned`.
    pub flags: c_int,
    /// The live stream that has the producer's work, or -1.
    pub stream: i64,
}

/// An owned managed tensor. It is not `Send`, so it is dropped on a thread that holds the GIL.
pub struct Tensor {
    pointer: *mut c_void,
    versioned: bool,
}

impl Tensor {
    /// # Safety
    ///
    /// The caller must hold the GIL and own `pointer`, a managed tensor that is versioned exactly if `versioned`. A
    /// tensor of another major version may only be asked for its version, dropped or imported.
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
    pub fn export(array: Handle, versioned: bool) -> Result<Self, Failure> {
        let export = if versioned { mx().MXNDArrayToDLPackVersioned } else { mx().MXNDArrayToDLPack };
        // SAFETY: the only pointer is a reference.
        let pointer = fetch(|out| unsafe { export(array, out) }).map_err(Failure::in_export)?;
        Ok(Self { pointer, versioned })
    }

    /// Makes an array of the tensor. On failure the tensor is deleted.
    ///
    /// # Safety
    ///
    /// `options` must be true of the tensor.
    pub unsafe fn import(self, py: Python, options: Option<ImportOptions>) -> PyResult<Bound<Array>> {
        // SAFETY: `self` is forgotten once the library has taken the tensor.
        let handle = unsafe { self.give_to_library(options) }?;
        self.into_raw();
        adopt_dense(py, handle)
    }

    /// The handle of a new array that owns the tensor. On failure `self` still owns it.
    ///
    /// # Safety
    ///
    /// `options` must be true of the tensor. On success `self` must not be used or dropped.
    pub unsafe fn give_to_library(&self, options: Option<ImportOptions>) -> Result<Handle, Failure> {
        // SAFETY: each function gets the kind of tensor that it expects, and the stream is alive.
        let imported = fetch(|out| unsafe {
            match options {
                None if self.versioned => (mx().MXNDArrayFromDLPackVersioned)(self.pointer, false, out),
                None => (mx().MXNDArrayFromDLPack)(self.pointer, false, out),
                Some(ImportOptions { flags, stream }) => {
                    let flags = if self.versioned { flags | MXImportFlag_Versioned } else { flags };
                    (mx().MXNDArrayFromDLPackWithFlags)(self.pointer, flags, stream, out)
                }
            }
        });
        // A type error here means an unknown dtype.
        imported.map_err(|failure| failure.into_buffer_error(&[MXErrorKind_Type]))
    }

    /// Whether the tensor's fields can be read. Another major version may have other fields.
    pub fn has_known_version(&self) -> bool {
        // SAFETY: every versioned tensor starts with its version.
        !self.versioned || unsafe { (*self.pointer.cast::<DLPackVersion>()).major } == DLPACK_MAJOR_VERSION
    }

    /// The `DLTensor` inside the struct. An unversioned struct starts with it.
    fn dl_tensor(&self) -> *mut DLTensor {
        let offset = if self.versioned { offset_of!(DLManagedTensorVersioned, dl_tensor) } else { 0 };
        self.pointer.wrapping_byte_add(offset).cast()
    }

    pub fn describe(&self) -> &DLTensor {
        // SAFETY: `self` owns a struct of a known version.
        unsafe { &*self.dl_tensor() }
    }

    /// # Safety
    ///
    /// `device` must be able to reach the tensor's memory at the same address.
    pub unsafe fn set_device(&mut self, device: DLDevice) {
        // SAFETY: `self` owns a struct of a known version.
        unsafe { (*self.dl_tensor()).device = device };
    }

    /// Whether the tensor has a `DLPACK_FLAG_BITMASK`. An unversioned tensor has none.
    pub fn has_flag(&self, flag: u64) -> bool {
        // SAFETY: `self` owns the struct, which is versioned.
        self.versioned && unsafe { (*self.pointer.cast::<DLManagedTensorVersioned>()).flags } & flag != 0
    }

    /// The address of the deleter, or 0.
    pub fn deleter(&self) -> usize {
        // SAFETY: the pointer is cast to the struct that it points to.
        unsafe {
            match self.versioned {
                true => (*self.pointer.cast::<DLManagedTensorVersioned>()).deleter.map_or(0, |found| found as usize),
                false => (*self.pointer.cast::<DLManagedTensor>()).deleter.map_or(0, |found| found as usize),
            }
        }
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
