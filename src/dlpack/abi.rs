//! Declares DLPack's structs.
//!
//! Enum fields are plain integers, since a producer may write any value.

#![allow(non_camel_case_types)]

use std::ffi::c_void;

pub const DLPACK_MAJOR_VERSION: u32 = 1;
/// The version that exports state: the oldest that has all their dtypes and flags.
pub const DLPACK_MINOR_VERSION: u32 = 1;

/// The consumer must not write to the memory.
pub const DLPACK_FLAG_BITMASK_READ_ONLY: u64 = 1;
/// The producer made a copy, which the consumer alone owns.
pub const DLPACK_FLAG_BITMASK_IS_COPIED: u64 = 2;
/// Elements of less than a byte take a byte each, and are not packed.
pub const DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED: u64 = 4;

/// The devices whose memory mxbridge takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DLDeviceType {
    kDLCPU = 1,
    kDLCUDA = 2,
    kDLCUDAHost = 3,
    kDLCUDAManaged = 13,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLPackVersion {
    pub major: u32,
    pub minor: u32,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DLDevice {
    /// A `DLDeviceType`.
    pub device_type: i32,
    pub device_id: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLDataType {
    /// A `DLDataTypeCode`.
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

/// Describes memory without owning it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLTensor {
    /// The first element is `byte_offset` bytes after this.
    pub data: *mut c_void,
    pub device: DLDevice,
    pub ndim: i32,
    pub dtype: DLDataType,
    pub shape: *mut i64,
    /// In elements. NULL means row-major with no gaps.
    pub strides: *mut i64,
    pub byte_offset: u64,
}

/// A tensor whose memory its producer owns. The consumer calls `deleter`, if there is one, exactly once.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLManagedTensor {
    pub dl_tensor: DLTensor,
    /// The producer's own state.
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(tensor: *mut DLManagedTensor)>,
}

/// As `DLManagedTensor`, with a version and flags.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLManagedTensorVersioned {
    /// Under another major version, only `manager_ctx` and `deleter` are where they are here.
    pub version: DLPackVersion,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(tensor: *mut DLManagedTensorVersioned)>,
    /// The `DLPACK_FLAG_BITMASK_` values.
    pub flags: u64,
    pub dl_tensor: DLTensor,
}
