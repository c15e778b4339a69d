//! The fast paths of `from_dlpack`. Every other source goes to the consumer's protocol in the Python package.

use std::ffi::c_void;
use std::sync::LazyLock;

use pyo3::exceptions::PyException;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use crate::array::{Array, adopt_dense, shallow_copy};
use crate::cached::{Cached, name};
use crate::capsule;
use crate::exchange::{self, Table};
use crate::gil::call;
use crate::package::package;
use crate::sys::{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION, kDLCPU};

const VERSION: (u32, u32) = (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);

/// An array over the memory of a DLPack producer or capsule, whatever its layout.
///
/// The memory is copied if `copy` is true, if it is not on `device`, or if it cannot be shared, all of which
/// `copy=False` forbids. A GPU producer's work is ordered before our current stream.
#[pyfunction]
#[pyo3(signature = (x, /, *, device = None, copy = None))]
pub fn from_dlpack<'py>(
    x: &Bound<'py, PyAny>,
    device: Option<&Bound<'py, PyAny>>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, Array>> {
    if device.is_none()
        && copy != Some(true)
        && let Some(array) = import_fast(x)?
    {
        return Ok(array);
    }
    Ok(call(package().import_slow.bind(x.py()), (x, device, copy))?.cast_into()?)
}

/// An array over the source's own memory, or None if no fast path applies.
#[pyfunction]
pub fn import_fast<'py>(source: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, Array>>> {
    let py = source.py();
    let handle = match Route::of(&source.get_type())? {
        // Both arrays have one place in the engine's order, so there is nothing to wait for.
        Route::Ours => return shallow_copy(py, source.cast::<Array>()?.get().handle()).map(Some),
        // SAFETY: the table was found on the source's type.
        Route::Table(table) => unsafe { exchange::import(source, table, false) }?,
        Route::Torch(table) => match none_on_exception(py, is_plain_tensor(source))? {
            // SAFETY: the table was found on the source's type.
            Some(true) => unsafe { exchange::import(source, table, true) }?,
            _ => None,
        },
        Route::Numpy => match none_on_exception(py, request_without_stream(source))? {
            Some(capsule) => capsule::consume_if_on(&capsule, kDLCPU)?,
            None => None,
        },
        Route::Slow => None,
    };
    handle.map(|handle| adopt_dense(py, handle)).transpose()
}

/// Turns an ordinary exception into `None`. The slow path then succeeds, or raises the same exception.
#[inline]
pub fn none_on_exception<T>(py: Python, result: PyResult<T>) -> PyResult<Option<T>> {
    result.map(Some).or_else(|failure| if failure.is_instance_of::<PyException>(py) { Ok(None) } else { Err(failure) })
}

/// Whether PyTorch's table may be used. The table also exports a negated view, whose memory does not hold its values,
/// and a tensor whose gradient would be lost.
#[inline]
fn is_plain_tensor(tensor: &Bound<PyAny>) -> PyResult<bool> {
    let py = tensor.py();
    Ok(!(tensor.getattr(name!(py, "requires_grad"))?.is_truthy()?
        || tensor.call_method0(name!(py, "is_neg"))?.is_truthy()?))
}

/// The current stream of the source's library on a GPU, or None if its class has no table to ask.
#[pyfunction]
pub fn producer_stream(source: &Bound<PyAny>, device_id: i32) -> PyResult<Option<i64>> {
    match Route::of(&source.get_type())? {
        Route::Table(table) | Route::Torch(table) => table.stream(source.py(), device_id),
        _ => Ok(None),
    }
}

/// The fastest way to import from a class.
#[derive(Clone, Copy)]
enum Route {
    Ours,
    Table(&'static Table),
    /// A table whose tensors, like PyTorch's, may be negated views or pinned without its exports saying so.
    Torch(&'static Table),
    /// NumPy takes no stream, so `__dlpack_device__` need not be called first.
    Numpy,
    /// No fast path.
    Slow,
}

#[pyclass(frozen)]
struct CachedRoute(Route);

/// Fills the lazy values inside PyO3 that an import uses. If a thread filled them later, a fork on another thread could
/// leave the child waiting for them for ever.
pub fn prepare(py: Python) -> PyResult<()> {
    Route::of(&py.get_type::<PyDict>()).map(drop)
}

impl Route {
    /// The route for a class. Routes are cached: looking for a missing attribute costs more than a whole import.
    #[inline]
    fn of(class: &Bound<PyType>) -> PyResult<Self> {
        /// The cache keeps its classes alive, so it must not grow with a program that keeps making them.
        const MAX_CLASSES: usize = 64;
        static ROUTES: Cached<PyDict> = Cached::new();
        let py = class.py();
        let routes = ROUTES.get(py, || PyDict::new(py));
        if let Some(known) = routes.get_item(class)? {
            return Ok(known.cast_exact::<CachedRoute>()?.get().0);
        }
        let route = Self::find(class)?;
        if routes.len() >= MAX_CLASSES {
            routes.clear();
        }
        routes.set_item(class, CachedRoute(route)).map(|()| route)
    }

    #[cold]
    fn find(class: &Bound<PyType>) -> PyResult<Self> {
        Ok(if class.is_subclass_of::<Array>()? {
            Self::Ours
        } else if let Some(table) = exchange::table_of(class)? {
            if class.hasattr("is_neg")? { Self::Torch(table) } else { Self::Table(table) }
        } else if class.fully_qualified_name()? == "numpy.ndarray" {
            Self::Numpy
        } else {
            Self::Slow
        })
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
    static KEYWORDS: Cached<PyTuple> = Cached::new();
    static MAX_VERSION: Cached<PyTuple> = Cached::new();
    let py = source.py();
    let keywords = KEYWORDS.try_get(py, || (name!(py, "max_version"),).into_pyobject(py))?;
    let version = MAX_VERSION.try_get(py, || VERSION.into_pyobject(py))?;
    let (name, arguments) = (name!(py, "__dlpack__"), [source.as_ptr(), version.as_ptr()]);
    // SAFETY: the arguments are `self` and the value of the one keyword. The result is a new reference or NULL.
    unsafe {
        Bound::from_owned_ptr_or_err(py, VECTORCALL_METHOD(name.as_ptr(), arguments.as_ptr(), 1, keywords.as_ptr()))
    }
}
