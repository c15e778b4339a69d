//! Checks a C caller's pointers and turns them into Rust values.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Display;
use std::ptr::NonNull;

use crate::error::{Error, Result, error};
use crate::handle::Handle;
use crate::layout::{Dims, check_rank};

/// An output parameter. It is made before the call's work, so that a NULL fails the call before anything changes.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    /// # Safety
    ///
    /// `pointer` must be NULL, or writable for as long as the `Out` lives.
    pub unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        NonNull::new(pointer).map(Self).ok_or_else(|| refuse_null(name))
    }

    /// An output parameter for which the caller may pass NULL.
    ///
    /// # Safety
    ///
    /// As for [`Self::new`].
    pub unsafe fn optional(pointer: *mut T) -> Option<Self> {
        NonNull::new(pointer).map(Self)
    }

    pub fn set(self, value: T) {
        // SAFETY: both constructors require a pointer that is writable while `self` lives.
        unsafe { self.0.write_unaligned(value) }
    }
}

/// Checks that an input pointer is not NULL, misaligned or a handle.
pub fn pointer<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    // Handles are `void*` too, so a C compiler lets one be passed for a pointer. For a type with a stricter alignment
    // than a handle's, the alignment check catches that.
    let is_handle = align_of::<T>() <= Handle::ALIGNMENT && Handle::from(pointer.cast_mut().cast()).is_any();
    if pointer.is_null() || !pointer.is_aligned() || is_handle {
        return Err(refuse(pointer.cast(), align_of::<T>(), name));
    }
    // SAFETY: NULL was refused above.
    Ok(unsafe { NonNull::new_unchecked(pointer.cast_mut()) })
}

#[cold]
fn refuse_null(name: &str) -> Error {
    error!(Value, "{name} is NULL")
}

#[cold]
fn refuse(pointer: *const c_void, alignment: usize, name: &str) -> Error {
    match pointer {
        _ if pointer.is_null() => refuse_null(name),
        _ if Handle::from(pointer.cast_mut()).is_any() => {
            error!(Value, "{name} is a handle, but a pointer is needed")
        }
        _ => error!(Value, "{name} is not aligned to {alignment} bytes"),
    }
}

/// # Safety
///
/// `start` must be NULL, or hold `count` items for `'a`.
pub unsafe fn list<'a, T>(start: *const T, count: impl TryInto<usize> + Display + Copy, name: &str) -> Result<&'a [T]> {
    let length = count.try_into().ok().filter(|length| *length <= isize::MAX as usize / size_of::<T>());
    match length.ok_or_else(|| error!(Value, "{name} cannot have {count} items"))? {
        0 => Ok(&[]),
        // SAFETY: `pointer` refuses a NULL or misaligned `start`, and any other holds `length` items.
        length => Ok(unsafe { NonNull::slice_from_raw_parts(pointer(start, name)?, length).as_ref() }),
    }
}

/// Reads extents of any integer type.
///
/// # Safety
///
/// `start` must be NULL, or hold `ndim` items.
pub unsafe fn dims<T: Copy + Into<i64>>(start: *const T, ndim: impl Into<i64>, name: &str) -> Result<Dims> {
    // SAFETY: `start` is NULL or holds `ndim` items, which are copied before this returns.
    let items = unsafe { list(start, check_rank(ndim.into())?, name) }?;
    Ok(items.iter().map(|&item| item.into()).collect())
}

/// # Safety
///
/// `text` must be NULL, or a C string that lives for `'a`.
pub unsafe fn c_string<'a>(text: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: `pointer` refuses NULL, and any other `text` is a C string that lives for `'a`.
    Ok(unsafe { CStr::from_ptr(pointer(text, name)?.as_ptr()) })
}

/// # Safety
///
/// As for [`c_string`].
pub unsafe fn string<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: `text` is NULL or a C string that lives for `'a`.
    let text = unsafe { c_string(text, name) }?;
    text.to_str().map_err(|_| error!(Value, "{name} is {text:?}, which is not UTF-8"))
}

/// Narrows a result to an `int`. The error names `sibling`, the function that returns the result in 64 bits.
pub fn fit_int(value: i64, what: &str, sibling: &str) -> Result<c_int> {
    value.try_into().map_err(|_| error!(Value, "{what} is {value}, which does not fit in an int; use {sibling}"))
}
