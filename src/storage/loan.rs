//! The duty to tell a producer, exactly once, that its memory is no longer needed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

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

    /// Ends the loan, which is of `bytes`, once the GPU has finished `work`.
    pub(super) fn end_after(mut self, work: Unfinished, bytes: usize) {
        if let Some(due) = self.due.take() {
            release::defer(due, Some((work, bytes)));
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.pay();
    }
}

/// How deep deleters may nest. One that frees an array calls the next, so a tensor that went back and forth between two
/// libraries is a chain of them, as long as the program likes.
const MAX_NESTING: u32 = 16;

thread_local! {
    static NESTING: Cell<u32> = const { Cell::new(0) };
    /// The deleters that came due at the greatest depth, while a frame of [`Due::call_in_a_loop`] is on the stack.
    static WAITING: Cell<*const RefCell<VecDeque<Due>>> = const { Cell::new(ptr::null()) };
}

impl Due {
    /// Calls the deleter before the outermost deleter on this thread returns.
    #[inline(always)]
    pub(super) fn call(self) {
        let depth = NESTING.get();
        if depth == MAX_NESTING {
            return self.call_in_a_loop();
        }
        NESTING.set(depth + 1);
        self.call_now();
        NESTING.set(depth);
    }

    #[cold]
    #[inline(never)]
    fn call_in_a_loop(self) {
        // SAFETY: the pointer is set only while the queue's frame is on this thread's stack.
        if let Some(waiting) = unsafe { WAITING.get().as_ref() } {
            return waiting.borrow_mut().push_back(self);
        }
        let waiting = RefCell::new(VecDeque::from([self]));
        WAITING.set(&raw const waiting);
        std::iter::from_fn(|| waiting.borrow_mut().pop_front()).for_each(Self::call_now);
        WAITING.set(ptr::null());
    }

    #[inline(always)]
    fn call_now(self) {
        // SAFETY: the promise made to `Loan::new`; `self` is consumed, so this is the only call.
        unsafe { (self.deleter)(self.argument) }
    }
}
