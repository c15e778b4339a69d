//! Declares the handle tables of arrays and stores.

use super::args::OutPtr;
use super::types::NDArrayHandle;
use crate::dlpack;
use crate::error::Result;
use crate::handle::{Handle, declare_table};
use crate::kvstore::KvStore;
use crate::ndarray::NDArray;

declare_table!(pub static ARRAYS: NDArray as Array, NDArray::drop_inline);
declare_table!(pub static STORES: KvStore as KvStore);

/// Everything that the program has yet to free.
pub fn live_handles() -> impl Iterator<Item = Handle> {
    let others = STORES.live().chain(super::embedding::live_handles());
    let others = others.chain(super::files::live_handles()).chain(super::profiler::live_handles());
    #[cfg(feature = "models")]
    let others = others.chain(super::models::live_handles());
    ARRAYS.live().chain(dlpack::live_exports()).chain(others)
}

/// The body of a C function that returns a new array. The slot is reserved first, so nothing fails after `make`.
pub fn new_array<A: Into<NDArray>>(out: OutPtr<NDArrayHandle>, make: impl FnOnce() -> Result<A>) -> Result<()> {
    out.set_with("out", || Ok(ARRAYS.reserve()?.fill(make()?.into()).into()))
}
