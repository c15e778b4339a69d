//! Copies the struct of a transient import, which the producer may free as soon as the import returns.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::managed::{DeleterFn, Managed};

/// A copy of a producer's struct, which is kept as the argument for the producer's deleter.
pub struct TransientCopy<M> {
    managed: M,
    /// What the copy's shape and strides point into.
    dims: smallvec::SmallVec<[i64; 8]>,
}

impl<M: Managed> TransientCopy<M> {
    /// Copies `managed`. Returns a deleter and its argument, which call the producer's deleter and free the copy.
    ///
    /// # Safety
    ///
    /// The tensor's shape and strides must each be NULL or hold `ndim` numbers.
    pub unsafe fn copy(managed: &M) -> (DeleterFn<c_void>, *mut c_void) {
        let (copy, rank) =
            (Box::leak(Box::new(Self { managed: *managed, dims: Default::default() })), managed.tensor().ndim as usize);
        let tensor = copy.managed.tensor_mut();
        let mut pointers = [&mut tensor.shape, &mut tensor.strides];
        for pointer in pointers.iter().filter(|pointer| rank > 0 && !pointer.is_null()) {
            // SAFETY: the pointer is not NULL, so it has `rank` numbers.
            copy.dims.extend_from_slice(unsafe { std::slice::from_raw_parts(**pointer, rank) });
        }
        let mut copies = copy.dims.chunks_mut(rank.max(1));
        for pointer in &mut pointers {
            **pointer = copies.next().map_or(ptr::null_mut(), <[i64]>::as_mut_ptr);
        }
        (Some(Self::delete), ptr::from_mut(copy).cast())
    }

    unsafe extern "C" fn delete(copy: *mut c_void) {
        // SAFETY: the argument is the box that `Self::copy` leaked, and a deleter is called only once.
        unsafe {
            let copy = copy.cast::<Self>();
            let managed = NonNull::new_unchecked(&raw mut (*copy).managed);
            if let Some(deleter) = M::manager(managed).deleter {
                deleter(managed.as_ptr());
            }
            drop(Box::from_raw(copy));
        }
    }
}
