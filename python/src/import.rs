//! The fast paths of `from_dlpack`. Every other source goes to the consumer's protocol in the Python package.

use std::ffi::c_void;
use std::sync::LazyLock;

use pyo3::exceptions::PyException;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use crate::Object;
use crate::array::{Array, shallow_copy};
use crate::cached::{OnceBox, name};
use crate::capsule;
use crate::exchange::{self, Table};
use crate::gil::call;
use crate::package::package;
use crate::tensor::OUR_VERSION;

/// An array over the memory of a DLPack producer or capsule, whatever its layout.
///
/// The memory is copied if `copy` is true, if it is not on `device`, or if it cannot be shared, all of which
/// `copy=False` forbids. A GPU producer's work is ordered before our current stream.
#[pyfunction]
#[pyo3(signature = (x, /, *, device = None, copy = None))]
pub fn from_dlpack<'py>(
    x: &Object<'py>,
    device: Option<&Object<'py>>,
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
pub fn import_fast<'py>(source: &Object<'py>) -> PyResult<Option<Bound<'py, Array>>> {
    let py = source.py();
    match Route::of(&source.get_type())? {
        // Both arrays have one place in the engine's order, so there is nothing to wait for.
        Route::Ours => shallow_copy(py, source.cast::<Array>()?.get().handle()).map(Some),
        Route::Table { is_torch: true, .. } if none_on_exception(py, is_plain_tensor(source))? != Some(true) => {
            Ok(None)
        }
        // SAFETY: the table was found on the source's type.
        Route::Table { table, is_torch } => unsafe { exchange::import(source, table, is_torch) },
        Route::Numpy => match none_on_exception(py, request_without_stream(source))? {
            Some(capsule) => capsule::import_if_on_cpu(&capsule),
            None => Ok(None),
        },
        Route::Slow => Ok(None),
    }
}

/// Turns an ordinary exception into `None`. The slow path then succeeds, or raises the same exception.
pub fn none_on_exception<T>(py: Python, result: PyResult<T>) -> PyResult<Option<T>> {
    result.map(Some).or_else(|failure| if failure.is_instance_of::<PyException>(py) { Ok(None) } else { Err(failure) })
}

/// Whether PyTorch's table may be used. The table also exports a negated view, whose memory does not hold its values,
/// and a tensor whose gradient would be lost.
fn is_plain_tensor(tensor: &Object) -> PyResult<bool> {
    let py = tensor.py();
    Ok(!(tensor.getattr(name!(py, "requires_grad"))?.is_truthy()?
        || tensor.call_method0(name!(py, "is_neg"))?.is_truthy()?))
}

/// The current stream of the source's library on a GPU, or None if its class has no table to ask.
#[pyfunction]
pub fn producer_stream(source: &Object, device_id: i32) -> PyResult<Option<i64>> {
    match Route::of(&source.get_type())? {
        Route::Table { table, .. } => table.stream(source.py(), device_id),
        _ => Ok(None),
    }
}

/// The fastest way to import from a class.
#[derive(Clone, Copy)]
enum Route {
    Ours,
    /// With `is_torch`, tensors may be negated views or pinned, like PyTorch's, without their exports saying so.
    Table {
        table: &'static Table,
        is_torch: bool,
    },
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
    fn of(class: &Bound<PyType>) -> PyResult<Self> {
        /// The cache keeps its classes alive, so it must not grow with a program that keeps making them.
        const MAX_CLASSES: usize = 64;
        static ROUTES: OnceBox<Py<PyDict>> = OnceBox::new();
        let py = class.py();
        let routes = ROUTES.get_or_init(|| Box::new(PyDict::new(py).unbind())).bind(py);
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
            Self::Table { table, is_torch: class.hasattr("is_neg")? }
        } else if class.fully_qualified_name()? == "numpy.ndarray" {
            Self::Numpy
        } else {
            Self::Slow
        })
    }
}

type RawObject = *mut ffi::PyObject;
type VectorcallMethod =
    unsafe extern "C" fn(name: RawObject, arguments: *const RawObject, count: usize, keywords: RawObject) -> RawObject;

/// Calls a method with no bound method and no dictionary. CPython has had it since 3.9, but the stable ABI
/// only since 3.12, so it is looked up and not linked.
static VECTORCALL_METHOD: LazyLock<VectorcallMethod> = LazyLock::new(|| {
    // SAFETY: the name is a C string, and the type is that of the function's prototype.
    let found: Option<_> = unsafe {
        std::mem::transmute::<*mut c_void, _>(libc::dlsym(libc::RTLD_DEFAULT, c"PyObject_VectorcallMethod".as_ptr()))
    };
    found.expect("CPython exports PyObject_VectorcallMethod")
});

/// Calls `source.__dlpack__(max_version=...)`.
fn request_without_stream<'py>(source: &Object<'py>) -> PyResult<Object<'py>> {
    static MAX_VERSION: OnceBox<[Py<PyTuple>; 2]> = OnceBox::new();
    let py = source.py();
    let [keywords, version] = MAX_VERSION.get_or_try_init(|| {
        let keywords = PyTuple::new(py, [name!(py, "max_version")])?;
        let version = PyTuple::new(py, [OUR_VERSION.major, OUR_VERSION.minor])?;
        PyResult::Ok(Box::new([keywords.unbind(), version.unbind()]))
    })?;
    let (name, arguments) = (name!(py, "__dlpack__"), [source.as_ptr(), version.as_ptr()]);
    // SAFETY: the arguments are `self` and the value of the one keyword. The result is a new reference or NULL.
    unsafe {
        Bound::from_owned_ptr_or_err(py, VECTORCALL_METHOD(name.as_ptr(), arguments.as_ptr(), 1, keywords.as_ptr()))
    }
}
