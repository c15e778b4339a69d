//! Reports failures to C: a call returns -1, and its error is kept for the calling thread.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};

use crate::error::{Error, ErrorDetail, ErrorKind, Result, catch_panic};
use crate::observe::{self, Activity, Category, Name};

thread_local! {
    static KIND: Cell<ErrorKind> = const { Cell::new(ErrorKind::None) };
    static DETAIL: Cell<ErrorDetail> = const { Cell::new(ErrorDetail::None) };
    static MESSAGE: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of a C function, and turns an error or a panic into -1.
///
/// `body` must be a closure written in the C function, because the message takes the function's name from its type.
#[inline(always)]
pub fn guard(body: impl FnOnce() -> Result<()>) -> c_int {
    guard_as(Category::Api, body)
}

/// As [`guard`], for a function that has a category of its own in a trace.
///
/// The engine's work for a store, a copy or a file is named after the function too.
#[inline(always)]
pub fn guard_as(category: Category, body: impl FnOnce() -> Result<()>) -> c_int {
    guard_with(category, || (), body)
}

/// As [`guard_as`], and first calls `if_observed` if any observer is on.
///
/// `body` is called in two places, and so is not inlined unless it says so. The calls of a DLPack round trip pass an
/// `#[inline(always)] move` closure, which saves each about ten instructions. Other short calls use `move` alone.
#[inline(always)]
pub fn guard_with<Body: FnOnce() -> Result<()>>(category: Category, if_observed: impl FnOnce(), body: Body) -> c_int {
    let function = std::any::type_name::<Body>();
    if !observe::is_on() {
        return run(category, function, body);
    }
    let observed_body = move || {
        if_observed();
        body()
    };
    observe::call(category, function, move || run(category, function, observed_body))
}

#[inline(always)]
fn run(category: Category, function: &'static str, body: impl FnOnce() -> Result<()>) -> c_int {
    let names_work = matches!(category, Category::Store | Category::Copy | Category::File);
    let _activity = names_work.then(|| Activity::begin(function));
    match catch_panic(body) {
        Ok(()) => 0,
        Err(error) => fail(function, error),
    }
}

#[cold]
fn fail(function: &'static str, error: Error) -> c_int {
    let message = CString::new(format!("{}: {error}", Name::Static(function).text()).replace('\0', "\\0")).ok();
    KIND.set(error.kind());
    DETAIL.set(error.detail());
    // Once the thread's destructors have run, only the kind and the detail can be kept.
    let _ = MESSAGE.try_with(|last| last.replace(message));
    -1
}

/// Returns the message of this thread's last failed call, or an empty string. A call that succeeds leaves it
/// alone.
///
/// mxbridge owns the text. It is valid until the next failed call on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetLastError() -> *const c_char {
    let message = MESSAGE.try_with(|last| last.borrow().as_deref().unwrap_or_default().as_ptr());
    message.unwrap_or(c"the message is gone, because this thread is exiting".as_ptr())
}

/// Returns the `MXErrorKind` of this thread's last failed call, for bindings to choose an exception by.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetLastErrorKind() -> c_int {
    KIND.get() as c_int
}

/// Returns the `MXErrorDetail` of this thread's last failed call. Messages may change, so a program that must tell
/// two causes of one kind apart reads this.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetLastErrorDetail() -> c_int {
    DETAIL.get() as c_int
}
