//! Keeps the results that nested code is given apart from those of the code that it interrupted.
//!
//! A returned list is valid until the thread's next call of the same function. A wait may run someone else's engine
//! function, and a binding may run a finalizer at any point. Their calls must not count, since the interrupted code
//! cannot know of them.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;
use std::rc::Rc;

use super::errors::guard;
use crate::error::{Error, ensure, error};
use crate::{interrupt, nesting};

/// A depth, and the address of one of the thread's own lists.
type Place = (usize, usize);

thread_local! {
    static STAND_INS: RefCell<BTreeMap<Place, Rc<dyn Any>>> = const { RefCell::new(BTreeMap::new()) };
}

/// Runs a caller's function, such as one that was pushed to the engine, with results of its own and no interrupts.
#[inline]
pub fn set_apart<R>(function: impl FnOnce() -> R) -> R {
    nesting::one_deeper(|| interrupt::suppressed(function))
}

/// Lends the thread's own `list`, or within an engine function or a result scope a stand-in, which lives as long as the thread.
#[inline(always)]
pub fn lend<T: 'static, R>(list: &T, new: fn() -> T, borrower: impl FnOnce(&T) -> R) -> R {
    let other = if nesting::depth() == 0 { None } else { stand_in(list, new) };
    borrower(other.as_deref().unwrap_or(list))
}

#[cold]
fn stand_in<T: 'static>(list: &T, new: fn() -> T) -> Option<Rc<T>> {
    let place = (nesting::depth(), ptr::from_ref(list).addr());
    let found = STAND_INS.try_with(|all| all.borrow_mut().entry(place).or_insert_with(|| Rc::new(new())).clone());
    found.ok()?.downcast().ok()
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
