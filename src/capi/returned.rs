//! Keeps the lists and texts that C functions return, and gives nested calls their own buffers for them.
//!
//! A returned list is valid until the thread's next call of the same function. But a wait may run an unrelated callback
//! task on the thread, and a binding may run a finalizer at any point. The interrupted code cannot know of the calls
//! that those make, so each nesting depth has separate buffers.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::rc::Rc;
use std::thread::LocalKey;

use super::errors::guard;
use crate::error::{Error, Result, ensure, error};
use crate::{interrupt, nesting};

/// A nesting depth, and the address of the thread-local buffer that is used at depth 0.
type BufferKey = (usize, usize);

thread_local! {
    static NESTED_BUFFERS: RefCell<BTreeMap<BufferKey, Rc<dyn Any>>> = const { RefCell::new(BTreeMap::new()) };
}

/// Runs a caller's function, such as a callback task, one nesting depth down and with interrupts suppressed.
pub fn run_nested<R>(function: impl FnOnce() -> R) -> R {
    nesting::one_deeper(|| interrupt::suppressed(function))
}

/// Calls `work` with the result buffer of the current nesting depth. At depth 0 that is the thread-local `outermost`.
/// A deeper buffer is made by `new` on first use, and lives as long as the thread.
pub fn with_result_buffer<T: 'static, R>(outermost: &T, new: fn() -> T, work: impl FnOnce(&T) -> R) -> R {
    let nested = if nesting::depth() == 0 { None } else { nested_buffer(outermost, new) };
    work(nested.as_deref().unwrap_or(outermost))
}

#[cold]
fn nested_buffer<T: 'static>(outermost: &T, new: fn() -> T) -> Option<Rc<T>> {
    let key = (nesting::depth(), ptr::from_ref(outermost).addr());
    let found = NESTED_BUFFERS.try_with(|all| all.borrow_mut().entry(key).or_insert_with(|| Rc::new(new())).clone());
    found.ok()?.downcast().ok()
}

/// Owns the lists and texts that one call has returned.
#[derive(Default)]
pub struct Kept(Vec<Box<dyn Any>>);

/// Where each thread keeps the results of its last call of one C function.
pub type ResultBuffer = &'static LocalKey<RefCell<Kept>>;

/// Gives a [`ResultBuffer`] that belongs to this place in the source.
macro_rules! result_buffer {
    () => {{
        thread_local!(static KEPT: std::cell::RefCell<$crate::capi::returned::Kept> = Default::default());
        &KEPT
    }};
}

pub(super) use result_buffer;

/// Runs `work`. If that succeeds, what it has kept replaces this thread's earlier results in `buffer`.
pub fn keep<R>(buffer: ResultBuffer, work: impl FnOnce(&mut Kept) -> Result<R>) -> Result<R> {
    let replace = |outermost: &RefCell<Kept>| {
        let mut kept = Kept::default();
        let result = work(&mut kept)?;
        with_result_buffer(outermost, RefCell::default, |buffer| buffer.replace(kept));
        Ok(result)
    };
    buffer.try_with(replace).map_err(thread_is_exiting)?
}

/// As [`keep`], for a call that returns one text.
pub fn keep_text(buffer: ResultBuffer, text: impl Into<Vec<u8>>) -> Result<*const c_char> {
    keep(buffer, |kept| kept.text(text))
}

impl Kept {
    pub fn list<T: 'static>(&mut self, mut items: Vec<T>) -> *mut T {
        if items.is_empty() {
            // An empty list still gets an address that is no null pointer and no handle.
            items.reserve(1);
        }
        let start = items.as_mut_ptr();
        self.0.push(Box::new(items));
        start
    }

    /// Only a graph's texts can hold a NUL. All others are JSON, or are escaped.
    pub fn text(&mut self, text: impl Into<Vec<u8>>) -> Result<*const c_char> {
        let text = CString::new(text).map_err(|_| error!(Value, "a text of the graph holds a NUL"))?;
        Ok(self.list(text.into_bytes_with_nul()).cast())
    }
}

pub fn thread_is_exiting(_: std::thread::AccessError) -> Error {
    error!(Unsupported, "this thread is exiting, so it has nowhere to keep the result")
}

/// Starts a scope whose calls leave alone the lists and bytes that earlier calls on this thread returned. Scopes nest.
///
/// It is for a binding whose signal handlers or finalizers may call mxbridge between another call and the reading of
/// its result. With each such call and its reading in a scope, neither can replace the other's result.
#[unsafe(no_mangle)]
pub extern "C" fn MXBeginResultScope() -> c_int {
    nesting::set_depth(nesting::depth() + 1);
    0
}

/// Ends this thread's innermost result scope. What its calls returned is valid until the next scope begins.
#[unsafe(no_mangle)]
pub extern "C" fn MXEndResultScope() -> c_int {
    guard(|| {
        ensure!(nesting::depth() > 0, Value, "this thread has no result scope; begin one with MXBeginResultScope");
        nesting::set_depth(nesting::depth() - 1);
        Ok(())
    })
}
