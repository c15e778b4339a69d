//! Calls the deleter of borrowed memory exactly once, on a thread where it may block, and with bounded recursion.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

use super::release;
use crate::device::cuda::Unfinished;
use crate::engine;
use crate::platform::sanitizers::{self, Token};

pub type DeleterFn = unsafe extern "C" fn(*mut c_void);

/// The library that owns some borrowed memory. Dropping this calls its deleter. The default has no deleter.
#[derive(Default)]
pub struct ForeignOwner {
    deleter: Option<Deleter>,
    /// DLPack flags that mean nothing to mxbridge, and are copied to exports.
    pub(super) flags: u64,
}

/// A producer's deleter with its argument, not yet called.
pub(super) struct Deleter {
    function: DeleterFn,
    argument: *mut c_void,
}

// SAFETY: DLPack lets a deleter be called on any thread, and the argument is only ever passed to it.
unsafe impl Send for Deleter {}
// SAFETY: no method takes `&self`, so a shared reference cannot call the deleter.
unsafe impl Sync for Deleter {}

impl ForeignOwner {
    /// # Safety
    ///
    /// It must be sound to call `deleter(argument)` once, at any later time and on any thread.
    pub unsafe fn new(deleter: Option<DeleterFn>, argument: *mut c_void, flags: u64) -> Self {
        Self { deleter: deleter.map(|function| Deleter { function, argument }), flags }
    }

    /// The token that a race detector's threads release before the deleter.
    pub(super) fn token(&self) -> Option<Token> {
        self.deleter.as_ref().map(Deleter::token)
    }

    /// Does what `drop` does. `handle/recycle.rs` says why it exists.
    #[inline(always)]
    pub(super) fn drop_inline(self) {
        ManuallyDrop::new(self).call_or_defer();
    }

    fn call_or_defer(&mut self) {
        match self.deleter.take() {
            // The deleter may wait for a lock, such as Python's GIL, whose holder is waiting for the engine.
            Some(deleter) if engine::is_engine_thread() => release::defer(deleter, None),
            Some(deleter) => deleter.call(),
            None => {}
        }
    }

    /// Has the deleter called once the GPU has finished `work`. `bytes` is the size of the borrowed memory.
    pub(super) fn release_after(mut self, work: Unfinished, bytes: usize) {
        if let Some(deleter) = self.deleter.take() {
            release::defer(deleter, Some((work, bytes)));
        }
    }
}

impl Drop for ForeignOwner {
    fn drop(&mut self) {
        self.call_or_defer();
    }
}

/// How deep deleter calls may nest on the stack. A deleter that frees an array calls that array's deleter, so a tensor
/// that went back and forth between two libraries has a chain of deleters of any length.
const MAX_NESTING: u32 = 16;

thread_local! {
    static NESTING: Cell<u32> = const { Cell::new(0) };
    /// The queue of deleters that would exceed `MAX_NESTING`. It is NULL unless [`Deleter::call_in_a_loop`] is running.
    static WAITING: Cell<*const RefCell<VecDeque<Deleter>>> = const { Cell::new(ptr::null()) };
}

impl Deleter {
    /// Calls the deleter now or, at `MAX_NESTING`, before the outermost deleter on this thread returns.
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

    fn call_now(self) {
        if sanitizers::detects_races() { self.call_after_every_use() } else { self.call_function() }
    }

    fn token(&self) -> Token {
        Token::for_number(self.argument.addr())
    }

    /// Tells a race detector that the deleter follows each thread's last use of the memory, and precedes a flush.
    #[cold]
    fn call_after_every_use(self) {
        sanitizers::acquire(self.token());
        sanitizers::shown(|| self.call_function());
        sanitizers::release(release::token());
    }

    fn call_function(self) {
        // SAFETY: `ForeignOwner::new` requires that one call is sound, and this consumes `self`.
        unsafe { (self.function)(self.argument) }
    }
}
