//! The objects that callers hold handles to.

use super::args::Out;
use super::types::NDArrayHandle;
use crate::dlpack;
use crate::error::Result;
use crate::handle::declare_table;
use crate::kvstore::KvStore;
use crate::ndarray::NDArray;

declare_table!(pub static ARRAYS: NDArray as Array, NDArray::release);
declare_table!(pub static STORES: KvStore as KvStore);

pub fn live_handles() -> usize {
    ARRAYS.live() + STORES.live() + dlpack::live_exports() + super::files::live_handles()
}

/// The body of a function that returns a new array. Nothing can fail after `make` has succeeded.
///
/// # Safety
///
/// `out` must be NULL or writable.
#[inline(always)]
pub unsafe fn new_array<A: Into<NDArray>>(out: *mut NDArrayHandle, make: impl FnOnce() -> Result<A>) -> Result<()> {
    // SAFETY: the caller's promise.
    let out = unsafe { Out::new(out, "out") }?;
    let vacancy = ARRAYS.reserve()?;
    out.set(vacancy.fill(make()?.into()).into());
    Ok(())
}
