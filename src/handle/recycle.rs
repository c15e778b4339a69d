//! Drops a slot's value when its last handle or pin goes, and returns the slot to the thread's free list.
//!
//! Values form chains: an export pins an array, which pins a storage, which has a deleter. Plain `Drop` would make one
//! call and one thread-local lookup for each link. So each of those types has a `drop_inline` method, which does what
//! its `Drop` does but is always inlined, and [`recycle`] frees a whole chain in one function. Without these methods, a
//! DLPack round trip takes 16% more instructions. Taken alone, the export's earns 4%, the array's 6% and the storage's
//! 7%.

use std::mem::ManuallyDrop;

use super::free_list::Node;
use super::{Pinned, TableValue, generation};

/// The free list is looked up before the value is dropped. In a shared library the lookup is a call of
/// `__tls_get_addr`, whose result the compiler then reuses for the rest of the chain.
///
/// # Safety
///
/// The slot must have just told the caller that it gave up the last reference.
#[inline(never)]
pub(super) unsafe fn recycle<T: TableValue>(node: &'static Node<T>) {
    // SAFETY: the caller gave up the last reference.
    T::with_free_list(|list| unsafe { vacate(node, |node| list.push_freed(node)) });
}

/// Drops the value, and passes the node to `reuse` unless the slot is retired.
///
/// # Safety
///
/// As for [`recycle`].
#[inline(always)]
unsafe fn vacate<T: TableValue>(node: &'static Node<T>, reuse: impl FnOnce(&'static Node<T>)) {
    // SAFETY: the caller gave up the last reference. No lock is held, so the value's destructor may use the table.
    T::drop_inline(unsafe { node.slot.take() });
    // A slot that has used all its generations is retired, so that no handle is ever valid twice.
    if !generation::is_last(node.slot.generation()) {
        reuse(node);
    }
}

impl<T: TableValue> Pinned<T> {
    #[inline(always)]
    pub fn drop_inline(self) {
        let node = ManuallyDrop::new(self).0;
        // SAFETY: `self` was a pin, and the slot is vacated only if `unpin` says that it was the last reference.
        unsafe {
            if node.slot.unpin() {
                vacate(node, |node| T::with_free_list(|list| list.push_freed(node)));
            }
        }
    }
}

impl<T: TableValue> Drop for Pinned<T> {
    fn drop(&mut self) {
        // SAFETY: `self` is a pin, and the slot is recycled only if `unpin` says that it was the last reference.
        unsafe {
            if self.0.slot.unpin() {
                recycle(self.0);
            }
        }
    }
}
