//! Declares the handle tables of arrays and stores.

use super::args::Out;
use super::types::NDArrayHandle;
use crate::dlpack;
use crate::error::Result;
use crate::handle::declare_table;
use crate::kvstore::KvStore;
use crate::ndarray::NDArray;

declare_table!(pub static ARRAYS: NDArray as Array, NDArray::drop_inline);
declare_table!(pub static STORES: KvStore as KvStore);

pub fn live_handles() -> usize {
    ARRAYS.live() + STORES.live() + dlpack::live_exports() + super::files::live_handles()
}

/// The body of a C function that returns a new array. The slot is reserved first, so nothing fails after `make`.
///
/// # Safety
///
/// `out` must be NULL or writable.
pub unsafe fn new_array<A: Into<NDArray>>(out: *mut NDArrayHandle, make: impl FnOnce() -> Result<A>) -> Result<()> {
    // SAFETY: `out` is NULL or writable.
    let out = unsafe { Out::new(out, "out") }?;
    let reservation = ARRAYS.reserve()?;
    out.set(reservation.fill(make()?.into()).into());
    Ok(())
}
