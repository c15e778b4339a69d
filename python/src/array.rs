//! The object that owns a handle. `NDArray` is its subclass in Python.

use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple, PyType};
use smallvec::SmallVec;

use crate::cached::Cached;
use crate::library::{Handle, check, fetch, list, mx};
use crate::tensor::{Tensor, shielding_exception};
use crate::wait::{self, Access};
use crate::{exchange, export, index};

/// Values of `MXDeviceType`.
pub const CPU: c_int = 1;
pub const GPU: c_int = 2;
pub const CPU_PINNED: c_int = 3;

#[pyclass(frozen, subclass, weakref, module = "mxbridge._native")]
pub struct Array {
    /// Set once, before Python sees the object.
    handle: AtomicUsize,
    /// Keeps the shape and strides alive for consumers that view the array without owning a tensor.
    pub standing_export: OnceLock<Tensor>,
}

impl Drop for Array {
    fn drop(&mut self) {
        self.standing_export.take();
        // This fails only if C code has freed the handle already, and then nothing is left to do.
        shielding_exception(|| (mx().MXNDArrayFree)(self.handle()));
    }
}

#[pymethods]
impl Array {
    #[new]
    #[pyo3(signature = (handle = 0, /))]
    fn new(handle: Handle) -> Self {
        Self { handle: handle.into(), standing_export: OnceLock::new() }
    }

    #[getter]
    fn _handle(&self) -> Handle {
        self.handle()
    }

    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.dims(py, mx().MXNDArrayGetShape64)
    }

    /// The distance between neighbours on each axis. As in DLPack, and unlike in NumPy, it counts elements.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.dims(py, mx().MXNDArrayGetStrides64)
    }

    /// Whether the memory's owner forbade writing to it.
    #[getter]
    pub fn read_only(&self, py: Python) -> PyResult<bool> {
        Ok(fetch(py, |out| (mx().MXNDArrayIsReadOnly)(self.handle(), out))? != 0)
    }

    /// The `MXDType`.
    fn _dtype_flag(&self, py: Python) -> PyResult<c_int> {
        fetch(py, |out| (mx().MXNDArrayGetDType)(self.handle(), out))
    }

    /// The device's type and id.
    pub fn _context(&self, py: Python) -> PyResult<(c_int, c_int)> {
        fetch(py, |(kind, id): &mut _| (mx().MXNDArrayGetContext)(self.handle(), kind, id))
    }

    /// The address of the first element. Taking it counts as an export.
    fn _address(&self, py: Python) -> PyResult<usize> {
        Ok(Tensor::export(py, self.handle(), true)?.describe().data as usize)
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Array>> {
        adopt_dense(key.py(), index::view(self.handle(), key)?)
    }

    /// Waits until all earlier writes to the array are done. If one failed, this raises its error.
    fn wait_to_read(&self, py: Python) -> PyResult<()> {
        wait::on_host(py, self.handle(), Access::Read)
    }

    /// As `wait_to_read`, and also waits for earlier reads.
    fn wait_to_write(&self, py: Python) -> PyResult<()> {
        wait::on_host(py, self.handle(), Access::Write)
    }

    /// Lends the memory as a DLPack capsule, as the array API standard describes.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        this: &Bound<'py, Self>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(i64, i64)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let versioned = max_version.is_some_and(|(major, _)| major >= 1);
        export::lend(this, &export::Request { stream: export::stream(stream)?, versioned, dl_device, copy })
    }

    /// The device's type and id, as DLPack numbers them.
    fn __dlpack_device__(&self, py: Python) -> PyResult<(i32, i32)> {
        Ok(export::Memory::of(py, self)?.device())
    }

    #[classattr]
    fn __dlpack_c_exchange_api__(py: Python) -> PyResult<Bound<PyCapsule>> {
        exchange::capsule(py)
    }
}

impl Array {
    #[inline]
    pub fn handle(&self) -> Handle {
        self.handle.load(Relaxed)
    }

    fn dims<'py>(
        &self,
        py: Python<'py>,
        get: extern "C" fn(Handle, &mut c_int, &mut *const i64) -> c_int,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let (mut rank, mut start) = (0, ptr::null());
        check(py, get(self.handle(), &mut rank, &mut start))?;
        // SAFETY: the list is valid until this thread's next such call. Making a tuple may run a finalizer that
        // makes one, hence the copy.
        let dims = SmallVec::<[i64; 8]>::from_slice(unsafe { list(start, rank.max(0) as usize) });
        PyTuple::new(py, dims)
    }
}

/// Gives a handle to a new object of `class`, or frees it.
#[inline]
fn instantiate<'py>(class: PyResult<&Bound<'py, PyType>>, handle: Handle) -> PyResult<Bound<'py, Array>> {
    let made = class.and_then(allocate).inspect(|array| array.get().handle.store(handle, Relaxed));
    made.inspect_err(|_| _ = (mx().MXNDArrayFree)(handle))
}

/// `class.__new__(class)`. Calling the class with the handle would take twice as long.
#[inline]
fn allocate<'py>(class: &Bound<'py, PyType>) -> PyResult<Bound<'py, Array>> {
    let (py, class) = (class.py(), class.as_type_ptr());
    // SAFETY: a subclass of `Array` has this slot, of this type. The result is a new reference or NULL.
    let made = unsafe {
        let new: ffi::newfunc = std::mem::transmute(ffi::PyType_GetSlot(class, ffi::Py_tp_new));
        Bound::from_owned_ptr_or_err(py, new(class, PyTuple::empty(py).as_ptr(), ptr::null_mut()))
    };
    Ok(made?.cast_into()?)
}

#[inline]
fn class<'a, 'py>(
    py: Python<'py>,
    kept: &'a Cached<PyType>,
    module: &str,
    name: &str,
) -> PyResult<&'a Bound<'py, PyType>> {
    kept.try_get(py, || Ok(py.import(module)?.getattr(name)?.cast_into()?))
}

/// Takes over the handle of a dense array.
#[inline]
pub fn adopt_dense(py: Python, handle: Handle) -> PyResult<Bound<Array>> {
    static NDARRAY: Cached<PyType> = Cached::new();
    instantiate(class(py, &NDARRAY, "mxbridge._ndarray", "NDArray"), handle)
}

/// Takes over a handle, in the class that suits its storage type.
#[pyfunction]
pub fn adopt(py: Python, handle: Handle) -> PyResult<Bound<Array>> {
    static ROW_SPARSE: Cached<PyType> = Cached::new();
    static CSR: Cached<PyType> = Cached::new();
    match fetch(py, |out| (mx().MXNDArrayGetStorageType)(handle, out))? {
        1 => instantiate(class(py, &ROW_SPARSE, "mxbridge.sparse", "RowSparseNDArray"), handle),
        2 => instantiate(class(py, &CSR, "mxbridge.sparse", "CSRNDArray"), handle),
        _ => adopt_dense(py, handle),
    }
}
