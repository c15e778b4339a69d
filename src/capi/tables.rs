//! Declares the handle tables of arrays and stores.

use super::args::OutPtr;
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
pub fn new_array<A: Into<NDArray>>(out: OutPtr<NDArrayHandle>, make: impl FnOnce() -> Result<A>) -> Result<()> {
    out.set_with("out", || Ok(ARRAYS.reserve()?.fill(make()?.into()).into()))
}
