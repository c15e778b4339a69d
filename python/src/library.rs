//! Binds libmxbridge, and turns its failures into Python exceptions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;

use crate::gil::call;
use crate::package::package;
use crate::sys::*;
use crate::wait;

/// A number that the library checks, so a wrong handle is an error and never undefined behaviour.
pub type Handle = NDArrayHandle;

static LIBRARY: OnceLock<Library> = OnceLock::new();

pub fn mx() -> &'static Library {
    LIBRARY.get().expect("importing mxbridge binds the library")
}

/// Looks up the extension's functions in an open library, and returns the library's path.
///
/// # Safety
///
/// `library` must come from `dlopen`, and stay open.
#[pyfunction]
pub unsafe fn bind(library: usize) -> PyResult<String> {
    let symbol = |name: &CStr| {
        // SAFETY: the library is open, and the name is a C string.
        let address = unsafe { libc::dlsym(library as *mut c_void, name.as_ptr()) };
        if address.is_null() {
            let (name, advice) = (name.to_string_lossy(), "it is older than this package, or is not mxbridge");
            return Err(PyImportError::new_err(format!("the library that was loaded lacks {name}: {advice}")));
        }
        Ok(address)
    };
    // SAFETY: only libmxbridge has all of these symbols.
    let found = unsafe { Library::find(symbol) }?;
    Ok(library_at(LIBRARY.get_or_init(|| found).MXGetLastError as usize))
}

/// The path of the shared library that contains an address, or an empty string.
#[pyfunction]
pub fn library_at(address: usize) -> String {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` does not dereference the address, and fills in `info` when it succeeds.
    unsafe {
        let is_found = libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0;
        if is_found { text(info.assume_init().dli_fname) } else { String::new() }
    }
}

#[pyfunction]
pub fn version() -> Result<String, Failure> {
    // SAFETY: `out` is writable, and receives a static C string.
    unsafe { Ok(text(fetch(|out| (mx().MXBridgeGetVersion)(out))?)) }
}

pub fn dtypes() -> &'static [MXDTypeInfo] {
    let (mut start, mut count) = (std::ptr::null(), 0);
    // SAFETY: both outputs are writable, so the call cannot fail. The list is never freed.
    unsafe {
        (mx().MXListDTypes)(&mut start, &mut count);
        list(start, count)
    }
}

/// The name, flag, DLPack code and bits of each dtype.
#[pyfunction]
pub fn list_dtypes() -> Vec<(String, c_int, c_int, c_int)> {
    // SAFETY: each name is a static C string.
    dtypes().iter().map(|dtype| (unsafe { text(dtype.name) }, dtype.flag, dtype.code, dtype.bits)).collect()
}

/// A failed call, as the library describes it. It needs no GIL until it becomes an exception.
pub struct Failure {
    pub kind: c_int,
    pub detail: c_int,
    pub message: String,
}

impl Failure {
    /// This thread's last failure.
    #[cold]
    fn last() -> Self {
        // SAFETY: the calls take no arguments, and the message is copied before another call can replace it.
        unsafe {
            let message = text((mx().MXGetLastError)());
            Self { kind: (mx().MXGetLastErrorKind)(), detail: (mx().MXGetLastErrorDetail)(), message }
        }
    }

    /// Makes a failure of one of these kinds a `BufferError`, the array API's class for what cannot be exchanged.
    pub fn into_buffer_error(self, kinds: &[c_int]) -> Self {
        Self { kind: if kinds.contains(&self.kind) { MXErrorKind_Buffer } else { self.kind }, ..self }
    }

    /// The failure of a step of an export, such as for a sparse array, a none array, or a dtype that cannot be copied.
    pub fn in_export(self) -> Self {
        self.into_buffer_error(&[MXErrorKind_Value, MXErrorKind_Type])
    }

    fn make_error(self, py: Python) -> PyErr {
        let made = call(package().make_error.bind(py), (self.kind, self.detail, self.message));
        made.map_or_else(|failure| failure, PyErr::from_value)
    }
}

impl From<Failure> for PyErr {
    /// If a signal handler interrupted the call, the exception is the handler's own.
    #[cold]
    fn from(failure: Failure) -> Self {
        wait::take_raised().unwrap_or_else(|| Python::attach(|py| failure.make_error(py)))
    }
}

/// An exception of the class that the package uses for an `MXErrorKind`.
#[cold]
pub fn error(py: Python, kind: c_int, message: impl Into<String>) -> PyErr {
    Failure { kind, detail: MXErrorDetail_None, message: message.into() }.make_error(py)
}

pub fn check(status: c_int) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err(Failure::last()) }
}

/// Runs a call that has one output, and returns that output.
pub fn fetch<T: Default>(function: impl FnOnce(&mut T) -> c_int) -> Result<T, Failure> {
    let mut result = T::default();
    check(function(&mut result)).map(|()| result)
}

/// A C array as a slice. An empty C array may start at NULL, which a slice may not.
///
/// # Safety
///
/// `start` must point to `count` items that are valid for `'a`.
pub unsafe fn list<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the items are valid, and `start` is not NULL if there are any.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// # Safety
///
/// `start` must be a C string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: `start` is a C string, which is copied at once.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}
