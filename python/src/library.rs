//! The C functions that this module calls, and how their failures become exceptions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;

use crate::index::IndexItem;
use crate::wait;

/// A number that the library checks, so a wrong one is an error and never undefined behaviour.
pub type Handle = usize;

/// `MXInterruptCheck`.
type InterruptCheck = Option<extern "C" fn() -> c_int>;

/// `MXDTypeInfo`.
#[repr(C)]
pub struct DTypeInfo {
    name: *const c_char,
    pub flag: c_int,
    pub code: c_int,
    pub bits: c_int,
}

macro_rules! functions {
    ($($safety:tt fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Library {
            $(pub $name: functions!(@type $safety ($($argument),*) $($result)?),)*
        }

        impl Library {
            /// # Safety
            ///
            /// `library` must come from `dlopen` on libmxbridge.
            #[allow(clippy::missing_transmute_annotations)]
            unsafe fn find(library: *mut c_void) -> PyResult<Self> {
                // SAFETY: the caller's promise; each type is that of the function's prototype.
                unsafe { Ok(Self { $($name: std::mem::transmute(symbol(library, stringify!($name))?),)* }) }
            }
        }
    };
    (@type $safety:tt $arguments:tt) => { functions!(@type $safety $arguments c_int) };
    (@type safe ($($argument:ty),*) $result:ty) => { extern "C" fn($($argument),*) -> $result };
    (@type unsafe ($($argument:ty),*) $result:ty) => { unsafe extern "C" fn($($argument),*) -> $result };
}

// A function is safe where references can stand for all of its pointers.
functions! {
    safe fn MXGetLastError() -> *const c_char;
    safe fn MXGetLastErrorKind();
    safe fn MXBeginResultScope();
    safe fn MXEndResultScope();
    safe fn MXListDTypes(&mut *const DTypeInfo, &mut usize);

    unsafe fn MXNDArrayCreate64(*const i64, c_int, c_int, c_int, c_int, c_int, &mut Handle);
    safe fn MXShallowCopyNDArray(Handle, &mut Handle);
    safe fn MXNDArrayFree(Handle);
    safe fn MXNDArrayGetShape64(Handle, &mut c_int, &mut *const i64);
    safe fn MXNDArrayGetStrides64(Handle, &mut c_int, &mut *const i64);
    safe fn MXNDArrayGetDType(Handle, &mut c_int);
    safe fn MXNDArrayGetContext(Handle, &mut c_int, &mut c_int);
    safe fn MXNDArrayGetStorageType(Handle, &mut c_int);
    safe fn MXNDArrayGetDLPackDevice(Handle, &mut c_int, &mut c_int);
    safe fn MXNDArrayCopy(Handle, c_int, c_int, c_int, &mut Handle);
    safe fn MXNDArrayIsReadOnly(Handle, &mut c_int);
    unsafe fn MXNDArrayIndex(Handle, c_int, *const IndexItem, &mut Handle);

    safe fn MXSetInterruptCheck(InterruptCheck, Option<&mut InterruptCheck>);
    safe fn MXNDArrayWaitToRead(Handle);
    safe fn MXNDArrayWaitToWrite(Handle);
    safe fn MXNDArrayWaitToReadFor(Handle, u32, &mut c_int);
    safe fn MXNDArrayWaitToWriteFor(Handle, u32, &mut c_int);
    safe fn MXNDArrayWaitAll();
    safe fn MXPushStreamDep64(Handle, i64);
    safe fn MXGetCurrentStream64(c_int, &mut i64);
    unsafe fn MXSetCurrentStream64(c_int, i64);
    safe fn MXNDArrayUseOnCurrentStream(Handle, &mut i64);

    safe fn MXNDArrayToDLPack(Handle, &mut *mut c_void);
    safe fn MXNDArrayToDLPackVersioned(Handle, &mut *mut c_void);
    unsafe fn MXNDArrayFromDLPack(*mut c_void, bool, &mut Handle);
    unsafe fn MXNDArrayFromDLPackVersioned(*mut c_void, bool, &mut Handle);
    unsafe fn MXNDArrayFromDLPackWithFlags(*mut c_void, c_int, i64, &mut Handle);
    unsafe fn MXNDArrayCallDLPackDeleter(*mut c_void);
    unsafe fn MXNDArrayCallDLPackVersionedDeleter(*mut c_void);

    safe fn MXRecordIOReaderReadRecordAt(Handle, usize, &mut *const u8, &mut usize, &mut usize);
    safe fn MXRecordIOReaderReadNextRecord(Handle, &mut *const u8, &mut usize);
    safe fn MXRecordIOReaderSeek(Handle, usize);

    unsafe fn MXKVStoreFailUpdate(*const c_char, bool);

    unsafe fn NNGetOpHandle(*const c_char, &mut Handle);
    unsafe fn MXImperativeInvoke(
        Handle, c_int, *const Handle, &mut c_int, &mut *const Handle,
        c_int, *const *const c_char, *const *const c_char, &mut *const c_int
    );
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

#[inline]
pub fn mx() -> &'static Library {
    LIBRARY.get().expect("importing mxbridge binds the library")
}

unsafe fn symbol(library: *mut c_void, name: &str) -> PyResult<*mut c_void> {
    // SAFETY: the caller passes an open library, and the name ends in NUL.
    let address = unsafe { libc::dlsym(library, format!("{name}\0").as_ptr().cast()) };
    if address.is_null() {
        let advice = "it is older than this package, or is not mxbridge";
        return Err(PyImportError::new_err(format!("the library that was loaded lacks {name}: {advice}")));
    }
    Ok(address)
}

/// Takes the functions from an open library, and returns its path.
#[pyfunction]
pub fn bind(library: usize) -> PyResult<String> {
    // SAFETY: the package passes what `dlopen` gave it.
    let found = unsafe { Library::find(library as *mut c_void) }?;
    Ok(library_at(LIBRARY.get_or_init(|| found).MXGetLastError as usize))
}

/// The path of the shared library that holds an address, or an empty string.
#[pyfunction]
pub fn library_at(address: usize) -> String {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: the address is only looked up. If it is found, `dladdr` fills in its library's name.
    unsafe {
        let is_found = libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0;
        if is_found {
            CStr::from_ptr(info.assume_init().dli_fname).to_string_lossy().into_owned()
        } else {
            String::new()
        }
    }
}

/// The message of this thread's last failed call.
pub fn last_message() -> String {
    // SAFETY: the text is valid until the next failed call on this thread.
    unsafe { CStr::from_ptr((mx().MXGetLastError)()) }.to_string_lossy().into_owned()
}

#[cold]
fn last_error(py: Python) -> PyErr {
    if let Some(raised) = wait::take_raised() {
        return raised;
    }
    let arguments = ((mx().MXGetLastErrorKind)(), last_message());
    error_from(py.import("mxbridge.errors").and_then(|errors| errors.call_method1("_from_library", arguments)))
}

/// An exception of the class that `mxbridge.errors` has under this name.
#[cold]
pub fn error(py: Python, class: &str, message: impl AsRef<str>) -> PyErr {
    error_from(py.import("mxbridge.errors").and_then(|errors| errors.call_method1(class, (message.as_ref(),))))
}

fn error_from(made: PyResult<Bound<PyAny>>) -> PyErr {
    made.map_or_else(|failure| failure, PyErr::from_value)
}

#[inline]
pub fn check(py: Python, status: c_int) -> PyResult<()> {
    if status == 0 { Ok(()) } else { Err(last_error(py)) }
}

/// Values of `MXErrorKind`.
const VALUE_ERROR: c_int = 1;
const TYPE_ERROR: c_int = 4;

/// As [`check`], but a failure of one of these kinds is a `BufferError`: the array API wants that for an array which
/// cannot be exchanged.
#[inline]
fn check_exchange(py: Python, kinds: &[c_int], status: c_int) -> PyResult<()> {
    if status != 0 && kinds.contains(&(mx().MXGetLastErrorKind)()) {
        return Err(error(py, "MXNetBufferError", last_message()));
    }
    check(py, status)
}

/// Checks a step of an export, which fails for a sparse array, a none array, or a dtype that cannot be copied.
#[inline]
pub fn check_export(py: Python, status: c_int) -> PyResult<()> {
    check_exchange(py, &[VALUE_ERROR, TYPE_ERROR], status)
}

/// Checks an import, which fails for an unknown dtype.
#[inline]
pub fn check_import(py: Python, status: c_int) -> PyResult<()> {
    check_exchange(py, &[TYPE_ERROR], status)
}

/// Runs a call that has one result.
#[inline]
pub fn fetch<T: Default>(py: Python, call: impl FnOnce(&mut T) -> c_int) -> PyResult<T> {
    let mut result = T::default();
    check(py, call(&mut result)).map(|()| result)
}

/// A list that the library owns. Unlike Rust's, an empty one may start at NULL.
///
/// # Safety
///
/// `start` must hold `count` items for `'a`.
pub unsafe fn list<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}
