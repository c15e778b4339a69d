//! Declares the C types of handles and small values.

use std::ffi::{c_int, c_void};

/// An array. It is a number and never an address: only mxbridge's functions can use it.
///
/// Whoever is given one frees it once, with `MXNDArrayFree`. Copying the number makes no second handle.
pub type NDArrayHandle = *mut c_void;
/// A `DLManagedTensor*`. Unlike other handles it is an address, so its misuse cannot be caught.
pub type DLManagedTensorHandle = *mut c_void;
/// A `DLManagedTensorVersioned*`, and so an address too.
pub type DLManagedTensorVersionedHandle = *mut c_void;
/// An operator. It is never freed.
pub type AtomicSymbolCreator = *mut c_void;
/// A key-value store. Whoever is given one frees it once, with `MXKVStoreFree`.
pub type KVStoreHandle = *mut c_void;
/// A RecordIO reader or writer.
pub type RecordIOHandle = *mut c_void;
/// An extent.
pub type dim_t = i64;

/// C's `bool`. It is read as a byte, because a foreign caller may pass a value that Rust's `bool` must never
/// hold.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct CBool(u8);

impl CBool {
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

/// A device, laid out as `mxnet::Context`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MXContext {
    /// An `MXDeviceType`.
    pub dev_type: c_int,
    pub dev_id: c_int,
}
