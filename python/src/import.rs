//! The consumer's half of the array API's interchange protocol.

use std::ffi::c_void;
use std::sync::LazyLock;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyDict, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::abi::{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
use crate::array::{Array, adopt, adopt_dense};
use crate::capsule;
use crate::exchange::{self, Table};
use crate::export::{DL_CPU, DL_CUDA, DL_MANAGED};
use crate::library::{fetch, mx};

const VERSION: (u32, u32) = (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);

/// An array over the memory of a DLPack producer or capsule, whatever its layout.
///
/// The memory is copied if `copy` is true, or if it is not on `device`, which `copy=False` forbids. A GPU
/// producer's work is ordered before our current stream.
#[pyfunction]
#[pyo3(signature = (x, /, *, device = None, copy = None))]
pub fn from_dlpack<'py>(
    x: &Bound<'py, PyAny>,
    device: Option<&Bound<'py, PyAny>>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, Array>> {
    if device.is_none() && copy != Some(true) {
        return borrow(x);
    }
    Ok(x.py().import("mxbridge._interchange")?.call_method1("_from_dlpack_to", (x, device, copy))?.cast_into()?)
}

fn borrow<'py>(source: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Array>> {
    let py = source.py();
    if source.is_exact_instance_of::<PyCapsule>() {
        return adopt_dense(py, capsule::consume(source)?);
    }
    match Route::of(&source.get_type())? {
        // The two share one ordering, so there is nothing to wait for.
        Route::Ours => {
            let handle = source.cast::<Array>()?.get().handle();
            return adopt(py, fetch(py, |out| (mx().MXShallowCopyNDArray)(handle, out))?);
        }
        Route::Table(table) => {
            if let Some(handle) = exchange::borrow(source, table)? {
                return adopt_dense(py, handle);
            }
        }
        Route::Numpy => {
            if let Some(handle) = capsule::consume_if_on(&request_without_stream(source)?, DL_CPU)? {
                return adopt_dense(py, handle);
            }
        }
        Route::Methods => {}
    }
    let device = match source.getattr_opt(intern!(py, "__dlpack_device__"))? {
        Some(device) => Some(device.call0()?.extract::<(i32, i32)>()?),
        None => None,
    };
    let capsule = match device {
        Some(device @ (DL_CUDA | DL_MANAGED, _)) => {
            py.import("mxbridge.cuda")?.call_method1("_capsule_in_order", (source, device))?
        }
        _ => request_without_stream(source)?,
    };
    adopt_dense(py, capsule::consume(&capsule)?)
}

/// The quickest way to import from a class.
#[derive(Clone, Copy)]
enum Route {
    Ours,
    Table(&'static Table),
    /// It takes no stream, so its device need not be asked first.
    Numpy,
    Methods,
}

#[pyclass(frozen)]
struct KnownRoute(Route);

impl Route {
    /// Looking for an attribute that is missing costs more than a whole import, so the answers are kept.
    #[inline]
    fn of(class: &Bound<PyType>) -> PyResult<Self> {
        /// The cache keeps its classes alive, so it must not grow with a program that keeps making them.
        const MOST_CLASSES: usize = 64;
        static ROUTES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        let py = class.py();
        let routes = ROUTES.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
        if let Some(known) = routes.get_item(class)? {
            return Ok(known.cast_exact::<KnownRoute>()?.get().0);
        }
        let route = Self::find(class)?;
        if routes.len() >= MOST_CLASSES {
            routes.clear();
        }
        routes.set_item(class, KnownRoute(route)).map(|()| route)
    }

    #[cold]
    fn find(class: &Bound<PyType>) -> PyResult<Self> {
        Ok(if class.is_subclass_of::<Array>()? {
            Self::Ours
        } else if let Some(table) = exchange::table_of(class)? {
            Self::Table(table)
        } else if class.fully_qualified_name()? == "numpy.ndarray" {
            Self::Numpy
        } else {
            Self::Methods
        })
    }
}

/// Calls a producer's `__dlpack__` with `keywords` and our version, and without the version if that is refused.
#[pyfunction]
#[pyo3(signature = (source, /, **keywords))]
pub fn request_capsule<'py>(
    source: &Bound<'py, PyAny>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(keywords) = keywords else { return request_without_stream(source) };
    let versioned = keywords.copy()?;
    versioned.set_item("max_version", VERSION)?;
    let answer = source.call_method(intern!(source.py(), "__dlpack__"), (), Some(&versioned));
    or_unversioned(answer, source, Some(keywords))
}

#[inline]
fn or_unversioned<'py>(
    answer: PyResult<Bound<'py, PyAny>>,
    source: &Bound<'py, PyAny>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    match answer {
        Err(refusal) if refusal.is_instance_of::<PyTypeError>(source.py()) => {
            source.call_method(intern!(source.py(), "__dlpack__"), (), keywords)
        }
        answer => answer,
    }
}

type Object = *mut ffi::PyObject;
type VectorcallMethod =
    unsafe extern "C" fn(name: Object, arguments: *const Object, count: usize, keywords: Object) -> Object;

/// Calls a method with no bound method and no dictionary. CPython has had it since 3.9, but the stable ABI
/// only since 3.12, so it is looked up and not linked.
static VECTORCALL_METHOD: LazyLock<VectorcallMethod> = LazyLock::new(|| {
    // SAFETY: the name is a C string, and the type is that of the function's prototype.
    let found: Option<_> = unsafe {
        std::mem::transmute::<*mut c_void, _>(libc::dlsym(libc::RTLD_DEFAULT, c"PyObject_VectorcallMethod".as_ptr()))
    };
    found.expect("CPython exports PyObject_VectorcallMethod")
});

#[inline]
fn request_without_stream<'py>(source: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static KEYWORDS_AND_VERSION: PyOnceLock<(Py<PyTuple>, Py<PyTuple>)> = PyOnceLock::new();
    let py = source.py();
    let (keywords, version) = KEYWORDS_AND_VERSION.get_or_try_init(py, || {
        let keywords = (intern!(py, "max_version"),).into_pyobject(py)?;
        PyResult::Ok((keywords.unbind(), VERSION.into_pyobject(py)?.unbind()))
    })?;
    let (name, arguments) = (intern!(py, "__dlpack__"), [source.as_ptr(), version.as_ptr()]);
    // SAFETY: the arguments are `self` and the value of the one keyword. The result is a new reference or NULL.
    let answer = unsafe {
        Bound::from_owned_ptr_or_err(py, VECTORCALL_METHOD(name.as_ptr(), arguments.as_ptr(), 1, keywords.as_ptr()))
    };
    or_unversioned(answer, source, None)
}
