//! A managed DLPack tensor, and the duty to call its deleter.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;

use crate::abi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use crate::library::{Handle, check_export, check_import, mx};

/// What is known of a tensor beyond its struct. See `MXNDArrayFromDLPackWithFlags`.
#[derive(Clone, Copy)]
pub struct Facts {
    pub is_read_only: bool,
    pub may_be_pinned: bool,
    /// Where the producer's work is queued, or [`NO_STREAM`].
    pub stream: i64,
    pub stream_lasts: bool,
}

impl Facts {
    pub fn on(stream: i64) -> Self {
        Self { is_read_only: false, may_be_pinned: false, stream, stream_lasts: false }
    }
}

pub const NO_STREAM: i64 = -1;

/// It is dropped only with the GIL held.
pub struct Tensor {
    pointer: *mut c_void,
    pub versioned: bool,
}

// SAFETY: DLPack lets any thread read a tensor and call its deleter.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Tensor {
    /// # Safety
    ///
    /// `pointer` must be a managed tensor of that kind, which the caller owns and gives up.
    pub unsafe fn from_raw(pointer: *mut c_void, versioned: bool) -> Self {
        Self { pointer, versioned }
    }

    pub fn as_raw(&self) -> *mut c_void {
        self.pointer
    }

    pub fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).pointer
    }

    /// Does not wait for the array.
    #[inline]
    pub fn export(py: Python, array: Handle, versioned: bool) -> PyResult<Self> {
        let export = if versioned { mx().MXNDArrayToDLPackVersioned } else { mx().MXNDArrayToDLPack };
        let mut pointer = ptr::null_mut();
        check_export(py, export(array, &mut pointer)).map(|()| Self { pointer, versioned })
    }

    /// Makes an array of the tensor. On failure the tensor is released.
    #[inline]
    pub fn import(self, py: Python, facts: Option<Facts>) -> PyResult<Handle> {
        // SAFETY: `self` owns the tensor, and forgets it once the library has taken it.
        let handle = unsafe { import(py, self.pointer, self.versioned, facts) }?;
        self.into_raw();
        Ok(handle)
    }

    /// A versioned tensor must be of version 1.x.
    pub fn describe(&self) -> &DLTensor {
        // SAFETY: `self` owns a struct of this kind.
        unsafe { &*describe(self.pointer, self.versioned) }
    }

    /// For an export of ours that the consumer has not seen yet.
    pub fn relabel(&mut self, change: impl FnOnce(&mut DLTensor)) {
        // SAFETY: `self` owns a struct of this kind.
        change(unsafe { &mut *describe(self.pointer, self.versioned) });
    }

    /// An unversioned tensor has none.
    pub fn flags(&self) -> u64 {
        // SAFETY: `self` owns a struct of this kind.
        if self.versioned { unsafe { (*self.pointer.cast::<DLManagedTensorVersioned>()).flags } } else { 0 }
    }

    /// Does nothing to an unversioned tensor.
    pub fn add_flags(&mut self, flags: u64) {
        if self.versioned {
            // SAFETY: `self` owns a struct of this kind.
            unsafe { (*self.pointer.cast::<DLManagedTensorVersioned>()).flags |= flags };
        }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        let delete = match self.versioned {
            true => mx().MXNDArrayCallDLPackVersionedDeleter,
            false => mx().MXNDArrayCallDLPackDeleter,
        };
        // SAFETY: `self` owns the tensor.
        shielding_exception(|| unsafe { delete(self.pointer) });
    }
}

/// # Safety
///
/// `pointer` must be a managed tensor of that kind, which the caller gives up on success. A stream must be alive.
#[inline]
pub unsafe fn import(py: Python, pointer: *mut c_void, versioned: bool, facts: Option<Facts>) -> PyResult<Handle> {
    let mut handle = 0;
    // SAFETY: the caller's promise.
    let status = unsafe {
        match facts {
            None if versioned => (mx().MXNDArrayFromDLPackVersioned)(pointer, false, &mut handle),
            None => (mx().MXNDArrayFromDLPack)(pointer, false, &mut handle),
            Some(Facts { is_read_only, may_be_pinned, stream, stream_lasts }) => {
                // With the values of `MXImportFlag`.
                let flags = [(versioned, 1), (is_read_only, 4), (may_be_pinned, 8), (stream_lasts, 16)];
                let flags = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).sum();
                (mx().MXNDArrayFromDLPackWithFlags)(pointer, flags, stream, &mut handle)
            }
        }
    };
    check_import(py, status).map(|()| handle)
}

/// # Safety
///
/// `pointer` must be a managed tensor of that kind.
pub unsafe fn describe(pointer: *mut c_void, versioned: bool) -> *mut DLTensor {
    // SAFETY: the caller's promise.
    unsafe {
        match versioned {
            true => &raw mut (*pointer.cast::<DLManagedTensorVersioned>()).dl_tensor,
            false => &raw mut (*pointer.cast::<DLManagedTensor>()).dl_tensor,
        }
    }
}

/// Runs a release, with the GIL held. It may reach a producer's deleter that runs Python code, which would
/// stumble over an exception in flight, or clear it.
#[inline]
#[allow(deprecated, reason = "the replacements of PyErr_Fetch and PyErr_Restore need Python 3.12")]
pub fn shielding_exception(release: impl FnOnce() -> c_int) {
    let (mut class, mut value, mut traceback) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: objects are freed with the GIL held, and the three references go back to where they came from.
    unsafe {
        ffi::PyErr_Fetch(&mut class, &mut value, &mut traceback);
        release();
        if !class.is_null() {
            ffi::PyErr_Restore(class, value, traceback);
        }
    }
}
