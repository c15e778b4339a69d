//! Checks a C caller's pointers and turns them into Rust values.
//!
//! [`OutPtr`] and [`StrPtr`] are parameter types that carry a pointer's contract. Safe Rust cannot make one, so each
//! comes from a C caller, whom the header binds to that contract, and using it is safe. The header shows plain pointers
//! in their place: see `tools/generate/headers.rs`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Display;
use std::marker::PhantomData;
use std::path::Path;
use std::ptr::NonNull;

use crate::error::{Error, Result, error};
use crate::handle::Handle;
use crate::io::local_path;
use crate::layout::{Dims, check_rank};

/// An output parameter: a `T*` that is NULL, or writable until the call returns.
#[repr(transparent)]
pub struct OutPtr<'call, T>(Option<NonNull<T>>, PhantomData<&'call mut T>);

impl<'call, T> OutPtr<'call, T> {
    /// # Safety
    ///
    /// `pointer` must be NULL, or writable for `'call`.
    pub unsafe fn new(pointer: *mut T) -> Self {
        Self(NonNull::new(pointer), PhantomData)
    }

    /// Refuses NULL. Call it before the function's work, so that a NULL fails the call before anything changes.
    pub fn check(self, name: &str) -> Result<Out<'call, T>> {
        self.optional().ok_or_else(|| refuse_null(name))
    }

    pub fn optional(self) -> Option<Out<'call, T>> {
        self.0.map(|pointer| Out(pointer, PhantomData))
    }

    /// Refuses NULL, then runs `work` and writes its result.
    pub fn set_with(self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<()> {
        self.check(name)?.set(work()?);
        Ok(())
    }
}

/// An output parameter that is not NULL, so that writing it cannot fail.
pub struct Out<'call, T>(NonNull<T>, PhantomData<&'call mut T>);

impl<T> Out<'_, T> {
    pub fn set(self, value: T) {
        // SAFETY: the pointer comes from an `OutPtr` and is not NULL, so it is writable.
        unsafe { self.0.write_unaligned(value) }
    }
}

/// A text parameter: a `const char*` that is NULL, or a C string that lives until the call returns.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct StrPtr<'call>(*const c_char, PhantomData<&'call CStr>);

impl<'call> StrPtr<'call> {
    /// # Safety
    ///
    /// `text` must be NULL, or a C string that lives for `'call`.
    pub unsafe fn new(text: *const c_char) -> Self {
        Self(text, PhantomData)
    }

    pub fn optional(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    pub fn c_str(self, name: &str) -> Result<&'call CStr> {
        // SAFETY: `pointer` refuses NULL, and any other value is a C string that lives for `'call`.
        Ok(unsafe { CStr::from_ptr(pointer(self.0, name)?.as_ptr()) })
    }

    pub fn to_str(self, name: &str) -> Result<&'call str> {
        let text = self.c_str(name)?;
        text.to_str().map_err(|_| error!(Value, "{name} is {text:?}, which is not UTF-8"))
    }

    pub fn path(self, name: &str) -> Result<&'call Path> {
        local_path(self.c_str(name)?)
    }

    /// The error that a user's function reports with this text as its message.
    pub fn to_failure(self) -> Error {
        error!(Operation, "{}", self.c_str("message").unwrap_or(c"no reason was given").to_string_lossy())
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

/// Pairs each setting's name with its text.
///
/// # Safety
///
/// Each list must be NULL, or hold `count` items for `'a`.
pub unsafe fn settings<'a>(
    count: u32,
    keys: *const StrPtr<'a>,
    vals: *const StrPtr<'a>,
) -> Result<Vec<(&'a str, &'a str)>> {
    // SAFETY: each list is NULL or has `count` items.
    let (keys, vals) = unsafe { (list(keys, count, "keys")?, list(vals, count, "vals")?) };
    let pair = |(key, value): (&StrPtr<'a>, &StrPtr<'a>)| {
        let key = key.to_str("a setting's key")?;
        Ok((key, value.to_str(key)?))
    };
    keys.iter().zip(vals).map(pair).collect()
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

/// Narrows a result to an `int`. The error names `sibling`, the function that returns the result in 64 bits.
pub fn fit_int(value: i64, what: &str, sibling: &str) -> Result<c_int> {
    value.try_into().map_err(|_| error!(Value, "{what} is {value}, which does not fit in an int; use {sibling}"))
}
