//! `NDArray.__dlpack__`, which serves the usual request for an idle host array, and leaves the rest to `export.rs`.
//!
//! PyO3 compares keywords as text on every call, which took a seventh of an export to NumPy. A consumer passes the same
//! constant objects each time, so comparing their addresses is enough.

use std::ffi::CStr;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::array::Array;
use crate::capsule;
use crate::library::{Failure, list};
use crate::parameters::Value;
use crate::sys::{DLPACK_FLAG_BITMASK_READ_ONLY, kDLCPU};
use crate::tensor::Tensor;
use crate::wait::{self, Access};

type RawObject = *mut ffi::PyObject;

const DOC: &CStr = c"__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n\
    Exports the memory as a DLPack capsule, as the array API standard describes.";
const FLAGS: i32 = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;

/// The C function that PyO3 made of `Array::__dlpack__`.
static GENERAL: OnceLock<ffi::PyCFunctionFastWithKeywords> = OnceLock::new();

/// The tuple of keywords of the latest usual request, and then their values. The GIL guards them. Each is an owned
/// reference to an immutable object, so the same address means the same request.
static LATEST: [AtomicPtr<ffi::PyObject>; 5] = [const { AtomicPtr::new(ptr::null_mut()) }; 5];

/// The `tp_methods` of a subclass of `Array`. They are never freed.
pub fn methods(py: Python) -> PyResult<*mut ffi::PyMethodDef> {
    let general = Bound::new(py, Array::default())?.getattr("__dlpack__")?;
    // SAFETY: the flags say which type the method's function has.
    _ = GENERAL.set(unsafe {
        assert_eq!(ffi::PyCFunction_GetFlags(general.as_ptr()), FLAGS);
        let function = ffi::PyCFunction_GetFunction(general.as_ptr()).expect("a built-in method");
        std::mem::transmute::<ffi::PyCFunction, ffi::PyCFunctionFastWithKeywords>(function)
    });
    let method = ffi::PyMethodDef {
        ml_name: c"__dlpack__".as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: dlpack },
        ml_flags: FLAGS,
        ml_doc: DOC.as_ptr(),
    };
    Ok(Box::into_raw(Box::new([method, ffi::PyMethodDef::zeroed()])).cast())
}

unsafe extern "C" fn dlpack(
    array: RawObject,
    values: *const RawObject,
    count: isize,
    keywords: RawObject,
) -> RawObject {
    // SAFETY: Python holds the GIL. It passes an `Array`, and a value for each of `count` positions and each keyword.
    unsafe {
        let py = Python::assume_attached();
        if count == 0
            && let Some(keywords) = Borrowed::from_ptr_or_opt(py, keywords).map(|it| it.cast_unchecked::<PyTuple>())
            && let values = list(values, keywords.len())
            && (is_latest(&keywords, values) || remember_if_usual(&keywords, values))
        {
            match export_if_idle(Borrowed::from_ptr(py, array).cast_unchecked::<Array>().get()) {
                Ok(None) => {}
                Ok(Some(tensor)) => return capsule::wrap_raw(tensor),
                Err(failure) => {
                    Python::attach_unchecked(|py| PyErr::from(failure).restore(py));
                    return ptr::null_mut();
                }
            }
        }
        GENERAL.get().expect("`methods` has run")(array, values, count, keywords)
    }
}

#[inline(always)]
fn export_if_idle(array: &Array) -> Result<Option<Tensor>, Failure> {
    let tensor = Tensor::export(array.handle(), true)?;
    let is_on_host = tensor.describe().device.device_type == kDLCPU;
    let access = Access::of_consumer(tensor.has_flag(DLPACK_FLAG_BITMASK_READ_ONLY));
    Ok((is_on_host && wait::is_ready(array.handle(), access)?).then_some(tensor))
}

#[inline(always)]
fn is_latest(keywords: &Bound<PyTuple>, values: &[RawObject]) -> bool {
    LATEST[0].load(Relaxed) == keywords.as_ptr()
        && LATEST[1..].iter().zip(values).all(|(latest, value)| latest.load(Relaxed) == *value)
}

/// Returns whether the request takes a versioned capsule, and leaves all else open.
///
/// # Safety
///
/// `values` must be live objects, one for each keyword.
#[cold]
unsafe fn remember_if_usual(keywords: &Bound<PyTuple>, values: &[RawObject]) -> bool {
    let mut takes_version = false;
    for (keyword, value) in keywords.iter_borrowed().zip(values) {
        // SAFETY: the value is live.
        let value = unsafe { Borrowed::from_ptr(keywords.py(), *value) };
        match keyword.cast_exact::<PyString>().ok().as_ref().and_then(|keyword| keyword.to_str().ok()) {
            Some("stream" | "dl_device" | "copy") if value.is_none() => {}
            Some("max_version") if value.is_exact_instance_of::<PyTuple>() => {
                takes_version = matches!(Value::of_integers(&value), Some(Value::Integers(it)) if matches!(it[..], [major, _] if major >= 1));
            }
            _ => return false,
        }
    }
    let is_usual = takes_version && values.len() < LATEST.len();
    for (latest, object) in LATEST.iter().zip([keywords.as_ptr()].iter().chain(values)).filter(|_| is_usual) {
        // SAFETY: the object is live, and `latest` is NULL or owns a reference. Freeing such objects runs no Python code.
        unsafe { ffi::Py_XDECREF(latest.swap(ffi::Py_NewRef(*object), Relaxed)) };
    }
    is_usual
}
