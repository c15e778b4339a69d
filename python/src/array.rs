//! The Python object that owns an array's handle. `NDArray` is its subclass.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::Object;
use crate::class::ArrayClass;
use crate::gil::preserving_exception;
use crate::library::{Failure, Handle, check, fetch, list, mx};
use crate::memory::numpy_data;
use crate::package::{package, sparse};
use crate::sys::{DLTensor, MXStorageType_Csr, MXStorageType_RowSparse, kDLInt, kDLUInt};
use crate::tensor::Tensor;
use crate::wait::{self, Access, blocking};

// `class::allocate` needs all zeros to be the default.
#[pyclass(frozen, subclass, weakref, module = "mxbridge._native")]
#[derive(Default)]
pub struct Array {
    /// Set once, before Python sees the object.
    handle: AtomicUsize,
    /// NULL, or an unversioned export. It keeps the shape and strides alive for consumers that take a bare `DLTensor`.
    cached_export: AtomicPtr<c_void>,
    /// Whether the array is known to have an axis, which it then has for ever.
    has_axes: AtomicBool,
    /// Whether NumPy would have given a scalar, which no `+=` changes. The shape is `()`, or `(1,)` by MXNet's convention.
    stands_for_scalar: AtomicBool,
}

impl Drop for Array {
    fn drop(&mut self) {
        // SAFETY: only Python owns an `Array`, and frees it with the GIL held.
        unsafe { self.release() };
    }
}

#[pymethods]
impl Array {
    #[new]
    #[pyo3(signature = (handle, /))]
    fn new(handle: &Object) -> PyResult<Self> {
        let advice = "NDArray takes over the number of a handle; use mxbridge.array for values, or NDArray.from_handle";
        let array = Self::default();
        array.handle.store(handle.extract().map_err(|_| PyTypeError::new_err(advice))?, Relaxed);
        Ok(array)
    }

    #[getter(_handle)]
    pub fn handle(&self) -> Handle {
        self.handle.load(Relaxed)
    }

    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        // SAFETY: the function gives a rank and a list of that length.
        unsafe { self.per_axis(py, mx().MXNDArrayGetShape64) }
    }

    /// The distance between neighbours on each axis. As in DLPack, and unlike in NumPy, it counts elements.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        // SAFETY: the function gives a rank and a list of that length.
        unsafe { self.per_axis(py, mx().MXNDArrayGetStrides64) }
    }

    /// Whether the memory's owner forbade writing to it.
    #[getter]
    pub fn read_only(&self) -> Result<bool, Failure> {
        // SAFETY: the only pointer is a reference.
        Ok(fetch(|out| unsafe { (mx().MXNDArrayIsReadOnly)(self.handle(), out) })? != 0)
    }

    /// Whether the array can serve as a number: it has no axes, or stands for a scalar.
    #[getter(_is_scalar)]
    pub fn is_scalar(&self) -> Result<bool, Failure> {
        Ok(!self.has_axes()? || self.stands_for_scalar())
    }

    #[getter(_stands_for_scalar)]
    pub fn stands_for_scalar(&self) -> bool {
        self.stands_for_scalar.load(Relaxed)
    }

    #[pyo3(name = "_stand_for_scalar")]
    pub fn stand_for_scalar(&self) {
        self.stands_for_scalar.store(true, Relaxed);
    }

    /// The `MXDType`.
    #[pyo3(name = "_dtype_flag")]
    pub fn dtype_flag(&self) -> Result<c_int, Failure> {
        // SAFETY: the only pointer is a reference.
        fetch(|out| unsafe { (mx().MXNDArrayGetDType)(self.handle(), out) })
    }

    /// DLPack's code, bits and lanes, which also exist for an imported dtype that has no `MXDType`.
    fn _dlpack_dtype(&self) -> Result<(c_int, c_int, c_int), Failure> {
        let get = mx().MXNDArrayGetDLPackDType;
        // SAFETY: all pointers are references.
        fetch(|(code, bits, lanes): &mut (_, _, _)| unsafe { get(self.handle(), code, bits, lanes) })
    }

    #[getter(_has_integers)]
    pub fn has_integers(&self) -> Result<bool, Failure> {
        let (code, ..) = self._dlpack_dtype()?;
        Ok(code == kDLInt || code == kDLUInt)
    }

    /// The `MXDeviceType` and the device's id.
    #[pyo3(name = "_context")]
    pub fn context(&self) -> Result<(c_int, c_int), Failure> {
        // SAFETY: both pointers are references.
        fetch(|(kind, id): &mut (_, _)| unsafe { (mx().MXNDArrayGetContext)(self.handle(), kind, id) })
    }

    /// The `MXStorageType`.
    fn _storage_type(&self) -> Result<c_int, Failure> {
        storage_type(self.handle())
    }

    /// A copy of a dense array. Unlike `empty`, it can reuse GPU memory that the current stream is still working on.
    fn _copy<'py>(&self, py: Python<'py>, kind: c_int, id: c_int, dtype: c_int) -> PyResult<Bound<'py, Array>> {
        adopt(py, self.copy(py, (kind, id), dtype)?)
    }

    /// Broadcasts and casts `source` into this array.
    fn _assign(&self, py: Python, source: &Array) -> Result<(), Failure> {
        // SAFETY: the call takes only handles.
        check(blocking(py, || unsafe { (mx().MXNDArrayAssign)(self.handle(), source.handle()) }))
    }

    /// Waits for earlier writes, and copies the elements into a NumPy array.
    ///
    /// # Safety
    ///
    /// `target` must be a new, contiguous NumPy array of the array's dtype, with `size` elements.
    unsafe fn _copy_to_numpy(&self, target: &Object, size: usize) -> Result<(), Failure> {
        // SAFETY: the object is a NumPy array.
        let (handle, address) = (self.handle(), unsafe { numpy_data(target) });
        // SAFETY: the library refuses any other size than the array's, and the target has room for that.
        check(blocking(target.py(), || unsafe { (mx().MXNDArraySyncCopyToCPU)(handle, address as *mut c_void, size) }))
    }

    /// Waits until all earlier writes to the array are done. If one failed, this raises its error.
    fn wait_to_read(&self, py: Python) -> Result<(), Failure> {
        wait::on_host(py, self.handle(), Access::Read)
    }

    /// As `wait_to_read`, and also waits for earlier reads.
    fn wait_to_write(&self, py: Python) -> Result<(), Failure> {
        wait::on_host(py, self.handle(), Access::Write)
    }
}

impl Array {
    /// Frees the handle and the cached export.
    ///
    /// # Safety
    ///
    /// The GIL must be held, and the array must not be used again.
    #[inline(always)]
    pub unsafe fn release(&self) {
        let export = self.cached_export.load(Relaxed);
        // SAFETY: the GIL is held, and the array owns its export.
        unsafe {
            drop((!export.is_null()).then(|| Tensor::from_raw(export, false)));
            preserving_exception(|| free(self.handle()));
        }
    }

    #[inline(always)]
    pub fn has_axes(&self) -> Result<bool, Failure> {
        if !self.has_axes.load(Relaxed) {
            let (mut rank, mut extents) = (0, ptr::null());
            // SAFETY: all pointers are references.
            check(unsafe { (mx().MXNDArrayGetShape64)(self.handle(), &mut rank, &mut extents) })?;
            self.has_axes.store(rank > 0, Relaxed);
        }
        Ok(self.has_axes.load(Relaxed))
    }

    pub fn note_axes(&self) {
        self.has_axes.store(true, Relaxed);
    }

    /// The handle of a new copy on a context.
    pub fn copy(&self, py: Python, (kind, id): (c_int, c_int), dtype: c_int) -> Result<Handle, Failure> {
        // SAFETY: the only pointer is a reference.
        blocking(py, || fetch(|out| unsafe { (mx().MXNDArrayCopy)(self.handle(), kind, id, dtype, out) }))
    }

    /// A description of the array that stays valid while the array lives.
    pub fn bare_tensor(&self) -> Result<DLTensor, Failure> {
        // Exporting keeps the GIL, so no other thread can come between the load and the store.
        if self.cached_export.load(Relaxed).is_null() {
            // An unversioned export refuses a read-only array, as it must: a bare `DLTensor` has no flag for that.
            self.cached_export.store(Tensor::export(self.handle(), false)?.into_raw(), Relaxed);
        }
        // SAFETY: an unversioned struct starts with its `DLTensor`, and this one lives as long as the array.
        Ok(unsafe { *self.cached_export.load(Relaxed).cast() })
    }

    /// # Safety
    ///
    /// `get` must write a rank, and the address of a list of that length.
    unsafe fn per_axis<'py>(
        &self,
        py: Python<'py>,
        get: unsafe extern "C" fn(Handle, *mut c_int, *mut *const i64) -> c_int,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let (mut rank, mut start) = (0, ptr::null());
        // SAFETY: the list is valid until this thread calls `get` again. Making a tuple may run a finalizer that does
        // so, which is why the list is copied first.
        let values = unsafe {
            check(get(self.handle(), &mut rank, &mut start))?;
            SmallVec::<[i64; 8]>::from_slice(list(start, rank.max(0) as usize))
        };
        PyTuple::new(py, values)
    }
}

/// Frees a handle. That fails only if C code has already freed it, and then nothing is left to do.
pub fn free(handle: Handle) {
    // SAFETY: the call takes only a handle.
    unsafe { (mx().MXNDArrayFree)(handle) };
}

pub fn storage_type(handle: Handle) -> Result<c_int, Failure> {
    // SAFETY: the only pointer is a reference.
    fetch(|out| unsafe { (mx().MXNDArrayGetStorageType)(handle, out) })
}

/// Makes an object of `class` that owns the handle. On failure the handle is freed.
#[inline(always)]
fn instantiate<'py>(py: Python<'py>, class: PyResult<&ArrayClass>, handle: Handle) -> PyResult<Bound<'py, Array>> {
    let made = class.and_then(|class| class.allocate(py));
    made.inspect(|array| array.get().handle.store(handle, Relaxed)).inspect_err(|_| free(handle))
}

/// Makes an `NDArray` that owns the handle of a dense array.
#[inline(always)]
pub fn adopt_dense(py: Python, handle: Handle) -> PyResult<Bound<Array>> {
    instantiate(py, Ok(&package().array_class), handle)
}

/// Makes an array that owns the handle, of the class for its storage type.
#[pyfunction]
pub fn adopt(py: Python, handle: Handle) -> PyResult<Bound<Array>> {
    match storage_type(handle)? {
        MXStorageType_RowSparse => instantiate(py, sparse(py).map(|sparse| &sparse.row_sparse_class), handle),
        MXStorageType_Csr => instantiate(py, sparse(py).map(|sparse| &sparse.csr_class), handle),
        _ => adopt_dense(py, handle),
    }
}

/// A list of arrays that own the handles. On failure, as when memory runs out, every handle is freed.
pub fn adopt_all<'py>(py: Python<'py>, handles: &[Handle]) -> PyResult<Bound<'py, PyList>> {
    let mut rest = handles.iter();
    // `PyList::empty` would panic without memory.
    let arrays = py.get_type::<PyList>().call0().and_then(|arrays| {
        let arrays = arrays.cast_into::<PyList>()?;
        rest.try_for_each(|&handle| arrays.append(adopt(py, handle)?)).map(|()| arrays)
    });
    rest.copied().for_each(free);
    arrays
}

/// [`adopt_all`] for a C array.
///
/// # Safety
///
/// `start` must be the address of `count` handles, which stay valid even if a finalizer calls the library.
#[pyfunction]
pub unsafe fn adopt_list(py: Python, start: usize, count: usize) -> PyResult<Bound<PyList>> {
    // SAFETY: there are `count` handles at `start`.
    adopt_all(py, unsafe { list(start as *const Handle, count) })
}

/// A new array that shares the memory of the handle's array, and its place in the engine's order.
#[pyfunction]
pub fn shallow_copy(py: Python, handle: Handle) -> PyResult<Bound<Array>> {
    // SAFETY: the only pointer is a reference.
    adopt(py, fetch(|out| unsafe { (mx().MXShallowCopyNDArray)(handle, out) })?)
}
