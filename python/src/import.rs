//! The consumer's half of the array API's interchange protocol.

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyCapsule, PyDict};

use crate::abi::{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
use crate::array::{Array, adopt, adopt_dense};
use crate::export::{DL_CUDA, DL_MANAGED};
use crate::library::{fetch, mx};
use crate::{capsule, exchange};

/// Makes an array over the memory of a capsule or a DLPack producer.
#[pyfunction]
pub fn borrow<'py>(source: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Array>> {
    let py = source.py();
    if source.is_exact_instance_of::<PyCapsule>() {
        return adopt_dense(py, capsule::consume(source)?);
    }
    if let Ok(array) = source.cast::<Array>() {
        // The two share one ordering, so there is nothing to wait for.
        return adopt(py, fetch(py, |out| (mx().MXShallowCopyNDArray)(array.get().handle, out))?);
    }
    if let Some(handle) = exchange::borrow(source)? {
        return adopt_dense(py, handle);
    }
    let method = source.getattr(intern!(py, "__dlpack__"))?;
    let device = match source.getattr_opt(intern!(py, "__dlpack_device__"))? {
        Some(device) => Some(device.call0()?.extract::<(i32, i32)>()?),
        None => None,
    };
    let capsule = match device {
        Some(device @ (DL_CUDA | DL_MANAGED, _)) => {
            py.import("mxbridge.cuda")?.call_method1("_capsule_in_order", (method, device))?
        }
        _ => request_capsule(&method, None)?,
    };
    adopt_dense(py, capsule::consume(&capsule)?)
}

/// Calls a producer's bound `__dlpack__` with `keywords` and our version, and without it if that is refused.
#[pyfunction]
#[pyo3(signature = (method, /, **keywords))]
pub fn request_capsule<'py>(
    method: &Bound<'py, PyAny>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    static VERSION: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = method.py();
    let version = VERSION.get_or_try_init(py, || {
        let version = (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
        [(intern!(py, "max_version"), version)].into_py_dict(py).map(Bound::unbind)
    })?;
    let answer = match keywords {
        None => method.call((), Some(version.bind(py))),
        Some(keywords) => {
            let all = keywords.copy()?;
            all.update(version.bind(py).as_mapping())?;
            method.call((), Some(&all))
        }
    };
    match answer {
        Err(refusal) if refusal.is_instance_of::<PyTypeError>(py) => method.call((), keywords),
        answer => answer,
    }
}
