//! Keeps the lists that an engine function is given apart from those of the thread that it runs on.
//!
//! A returned list is valid until the thread's next call of the same function. A wait may run someone else's engine
//! function, and that one's calls must not count, since the waiter cannot know of them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ptr;
use std::rc::Rc;

use crate::error::{Error, error};

/// A depth, and the address of one of the thread's own lists.
type Place = (usize, usize);

thread_local! {
    /// How many engine functions this thread is inside.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static STAND_INS: RefCell<BTreeMap<Place, Rc<dyn Any>>> = const { RefCell::new(BTreeMap::new()) };
}

/// Runs a function that was pushed to the engine, or its deleter.
#[inline]
pub fn set_apart<R>(function: impl FnOnce() -> R) -> R {
    DEPTH.with(|depth| {
        depth.set(depth.get() + 1);
        let result = function();
        depth.set(depth.get() - 1);
        result
    })
}

/// Lends the thread's own `list`, or within [`set_apart`] a stand-in, which lives as long as the thread.
#[inline(always)]
pub fn lend<T: 'static, R>(list: &T, new: fn() -> T, borrower: impl FnOnce(&T) -> R) -> R {
    let other = if DEPTH.get() == 0 { None } else { stand_in(list, new) };
    borrower(other.as_deref().unwrap_or(list))
}

#[cold]
fn stand_in<T: 'static>(list: &T, new: fn() -> T) -> Option<Rc<T>> {
    let place = (DEPTH.get(), ptr::from_ref(list).addr());
    let found = STAND_INS.try_with(|all| all.borrow_mut().entry(place).or_insert_with(|| Rc::new(new())).clone());
    found.ok()?.downcast().ok()
}

pub fn thread_is_exiting(_: std::thread::AccessError) -> Error {
    error!(Unsupported, "this thread is exiting, so it has nowhere to keep the result")
}
