//! The classes and functions that the Python package gives the extension. `_native.pyi` has their types.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use crate::cached::OnceBox;
use crate::class::ArrayClass;
use crate::gil::call;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Package {
    pub array_class: ArrayClass,
    pub copy_required_error: Py<PyType>,
    /// Makes an exception from an `MXErrorKind`, an `MXErrorDetail` and a message.
    pub make_error: Py<PyAny>,
    /// Turns a `ctx` argument into the device's type and id.
    pub resolve_context: Py<PyAny>,
    /// Returns the contexts of the `with` blocks that the caller is in. It runs no bytecode.
    pub entered_contexts: Py<PyAny>,
    /// Turns a `dtype` argument into the dtype's flag and name, and whether operators take it.
    pub resolve_dtype: Py<PyAny>,
    /// `from_dlpack`, for the sources that have no fast path.
    pub import_slow: Py<PyAny>,
    /// Copies a foreign operand, to the context of an array if it is given one.
    pub copy_operand: Py<PyAny>,
    /// `array[key]`, for a key that holds masks or arrays of indices.
    pub select: Py<PyAny>,
    /// Refuses an integer that float32 would round.
    pub check_float32: Py<PyAny>,
    /// Returns the fields of [`Sparse`]. The package imports its sparse module only on first use.
    load_sparse: Py<PyAny>,
}

pub struct Sparse {
    pub row_sparse_class: ArrayClass,
    pub csr_class: ArrayClass,
}

static PACKAGE: OnceBox<Package> = OnceBox::new();

/// Stores the package's objects, which are the fields of [`Package`]. Later calls change nothing.
#[pyfunction]
#[pyo3(signature = (**objects))]
pub fn register(py: Python, objects: Option<&Bound<PyDict>>) -> PyResult<()> {
    _ = PACKAGE.set(Box::new(objects.into_pyobject(py)?.extract()?));
    Ok(())
}

pub fn package() -> &'static Package {
    PACKAGE.get().expect("importing mxbridge registers the package")
}

pub fn sparse(py: Python) -> PyResult<&'static Sparse> {
    static SPARSE: OnceBox<Sparse> = OnceBox::new();
    SPARSE.get_or_try_init(|| {
        let (row_sparse_class, csr_class) = call(package().load_sparse.bind(py), ())?.extract()?;
        Ok(Box::new(Sparse { row_sparse_class, csr_class }))
    })
}

/// The class of dense arrays, for the modules that `NDArray`'s own module imports.
#[pyfunction]
pub fn array_class() -> &'static Py<PyType> {
    &package().array_class.0
}
