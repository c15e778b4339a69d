//! Imports whose struct does not outlive the call.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::managed::{Deleter, Managed};

/// Our copy of a struct that its producer may free at once, for its deleter to be called with.
pub struct Transient<M> {
    managed: M,
    /// What the copy's shape and strides point into.
    dims: smallvec::SmallVec<[i64; 8]>,
}

impl<M: Managed> Transient<M> {
    /// Returns the call that passes the copy to the producer's deleter and then frees it.
    ///
    /// # Safety
    ///
    /// The tensor's shape and strides must each be NULL or hold `ndim` numbers.
    pub unsafe fn copy(managed: &M) -> (Deleter<c_void>, *mut c_void) {
        let (copy, rank) =
            (Box::leak(Box::new(Self { managed: *managed, dims: Default::default() })), managed.tensor().ndim as usize);
        let tensor = copy.managed.tensor_mut();
        let mut pointers = [&mut tensor.shape, &mut tensor.strides];
        for pointer in pointers.iter().filter(|pointer| rank > 0 && !pointer.is_null()) {
            // SAFETY: the caller's promise.
            copy.dims.extend_from_slice(unsafe { std::slice::from_raw_parts(**pointer, rank) });
        }
        let mut copies = copy.dims.chunks_mut(rank.max(1));
        for pointer in &mut pointers {
            **pointer = copies.next().map_or(ptr::null_mut(), <[i64]>::as_mut_ptr);
        }
        (Some(Self::release), ptr::from_mut(copy).cast())
    }

    unsafe extern "C" fn release(copy: *mut c_void) {
        // SAFETY: `copy` made the box, and its loan makes this call once.
        unsafe {
            let copy = copy.cast::<Self>();
            let managed = NonNull::new_unchecked(&raw mut (*copy).managed);
            if let (_, Some(deleter)) = M::manager(managed) {
                deleter(managed.as_ptr());
            }
            drop(Box::from_raw(copy));
        }
    }
}
