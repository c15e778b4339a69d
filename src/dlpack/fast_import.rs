//! Imports the most common tensors in fewer instructions than [`super::import`] takes.
//!
//! This path applies the same checks, but never reports an error: it declines the tensor, and the general path then
//! imports it or says what is wrong. So it calls no function, and the compiler builds the array in registers.
//!
//! Without this file a round trip takes 29% more instructions. Of that, the code for each rank earns 7%, and the test
//! for free slots 3%. The round trip is the loop of that name in `benches/native/arrays.c`, counted with callgrind.
//!
//! The same aim explains `#[inline(always)]` on the functions that build an array. Without the attributes of a module,
//! the round trip takes more instructions: `layout` 20%, `ndarray` 16%, `handle` 13%, `storage` 9% and `dlpack` 8%.

use std::ptr::NonNull;

use super::device::is_host;
use super::export::own_export;
use super::import::{address, dims, is_read_only, take_ownership};
use super::managed::Managed;
use crate::dtype::DType;
use crate::handle::{Handle, Table};
use crate::ndarray::{Dense, Footprint, NDArray};
use crate::storage::Storage;

/// Imports another library's valid host tensor if it has one to four axes, no negative stride, at least one element
/// and a [`Scalar`](crate::dtype::Scalar) dtype. Returns `None`, and leaves the tensor with the caller, for any other.
///
/// # Safety
///
/// As for [`import`](super::import), and the struct must live until its deleter is called.
#[inline(always)]
pub unsafe fn try_fast_import<M: Managed>(pointer: NonNull<M>, arrays: &Table<NDArray>) -> Option<Handle> {
    // SAFETY: `pointer` is a live struct that the caller gives up. `open` checks its version before more than the
    // deleter is read, and each arm passes the tensor's own rank.
    unsafe {
        // Testing for free slots here lets the compiler drop the calls that would refill the free lists.
        if !(arrays.has_free_slot() && Storage::has_free_slot()) || own_export(&M::manager(pointer)).is_some() {
            return None;
        }
        let tensor = M::open(pointer).ok()?.tensor();
        match tensor.ndim {
            _ if !is_host(tensor.device) => None,
            1 => import_of_rank::<M, 1>(pointer, arrays),
            2 => import_of_rank::<M, 2>(pointer, arrays),
            3 => import_of_rank::<M, 3>(pointer, arrays),
            4 => import_of_rank::<M, 4>(pointer, arrays),
            _ => None,
        }
    }
}

/// # Safety
///
/// As for [`try_fast_import`]. The struct's version must have been checked, and its `ndim` must be `RANK`.
#[inline(always)]
unsafe fn import_of_rank<M: Managed, const RANK: i32>(pointer: NonNull<M>, arrays: &Table<NDArray>) -> Option<Handle> {
    // SAFETY: the producer keeps the tensor's elements valid until its deleter is called. The storage is made for
    // exactly their footprint, and nothing fails once it owns the tensor.
    unsafe {
        let (tensor, read_only) = (pointer.as_ref().tensor(), is_read_only(pointer.as_ref()));
        let (shape, strides) = dims(tensor, RANK)?;
        let dtype = DType::of_scalar(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes)?;
        let footprint = Footprint::of_scalars(address(tensor)?, shape, strides, dtype)?;
        let reservation = arrays.reserve().ok()?;
        let storage = Storage::borrow(footprint.range(), || take_ownership(pointer, false)).ok()?;
        Some(reservation.fill(Dense::new(storage, footprint, read_only).into()))
    }
}
