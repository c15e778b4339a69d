//! Shares an array's memory with another process through a file descriptor.

use std::os::fd::{IntoRawFd, RawFd};

use crate::context::Context;
use crate::dtype::Scalar;
use crate::engine::Access;
use crate::error::{Result, ensure};
use crate::ndarray::{Dense, Footprint};
use crate::storage::Storage;

/// Waits for writes, and returns a descriptor for the array's memory. A `cpu_shared` array keeps owning its
/// descriptor. Any other array is copied to shared memory, and the caller owns the copy's descriptor.
pub fn share(array: &Dense) -> Result<RawFd> {
    let Some(segment) = array.storage().segment() else {
        let copy = array.duplicate_now(Context::SHARED)?;
        return Ok(copy.storage().segment().expect("it is on cpu_shared").add_user_with_duplicate()?.into_raw_fd());
    };
    let starts_memory = array.layout().is_empty() || array.data().addr() == array.storage().range().start;
    ensure!(
        starts_memory && array.layout().is_contiguous(),
        Buffer,
        "a descriptor cannot tell a view's offset or strides; share the whole array, or a copy of the view"
    );
    array.wait(Access::Read, None)?;
    Ok(segment.add_user())
}

/// Makes a contiguous array over a descriptor from [`share`].
///
/// # Safety
///
/// As for [`Storage::attach`].
#[allow(unsafe_code)]
pub unsafe fn attach(descriptor: RawFd, shape: &[i64], scalar: Scalar) -> Result<Dense> {
    let bytes = Footprint::new(0, shape, None, scalar.into())?.range().end;
    // SAFETY: this function has the same requirement as `Storage::attach`.
    Dense::over(unsafe { Storage::attach(descriptor, bytes) }?, shape, scalar)
}
