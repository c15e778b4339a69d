//! The duty to tell a producer, exactly once, that its memory is no longer needed.

use std::ffi::c_void;
use std::mem::ManuallyDrop;

use super::release;
use crate::device::cuda::Unfinished;
use crate::engine;

pub type Deleter = unsafe extern "C" fn(*mut c_void);

/// The default is a loan whose end nobody needs to hear of.
#[derive(Default)]
pub struct Loan {
    due: Option<Due>,
    pub(super) flags: u64,
}

/// A call of a producer's deleter that has yet to be made.
pub(super) struct Due {
    deleter: Deleter,
    argument: *mut c_void,
}

// SAFETY: DLPack lets a deleter be called on any thread, and the argument is only ever passed to it.
unsafe impl Send for Due {}
// SAFETY: a shared reference allows nothing.
unsafe impl Sync for Due {}

impl Loan {
    /// # Safety
    ///
    /// It must be sound to call `deleter(argument)` once, at any later time and on any thread.
    #[inline]
    pub unsafe fn new(deleter: Option<Deleter>, argument: *mut c_void, flags: u64) -> Self {
        Self { due: deleter.map(|deleter| Due { deleter, argument }), flags }
    }

    /// Does what `drop` does, with all the code for it in the caller.
    #[inline(always)]
    pub(super) fn end(self) {
        ManuallyDrop::new(self).pay();
    }

    #[inline(always)]
    fn pay(&mut self) {
        match self.due.take() {
            // The deleter may wait for a lock, such as Python's GIL, whose holder is waiting for the engine.
            Some(due) if engine::is_lent_thread() => release::defer(due, None),
            Some(due) => due.call(),
            None => {}
        }
    }

    /// Ends the loan once the GPU has finished `work`.
    pub(super) fn end_after(mut self, work: Unfinished) {
        if let Some(due) = self.due.take() {
            release::defer(due, Some(work));
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.pay();
    }
}

impl Due {
    #[inline]
    pub(super) fn call(self) {
        // SAFETY: the promise made to `Loan::new`; `self` is consumed, so this is the only call.
        unsafe { (self.deleter)(self.argument) }
    }
}
