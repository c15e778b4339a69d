//! DLPack's C fast path, `__dlpack_c_exchange_api__`: the table that we offer, and the use of another's.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};

use crate::abi::{DLDataTypeCode, DLManagedTensorVersioned, DLPACK_MAJOR_VERSION, DLPackVersion, DLTensor};
use crate::array::{Array, CPU, CPU_PINNED, GPU, adopt_dense};
use crate::cached::name;
use crate::export::{DL_CPU, DL_CUDA, DL_MANAGED, DL_PINNED, LEGACY_STREAM, wait_for_consumer};
use crate::import::unless_refused;
use crate::library::{Handle, fetch, last_message, list, mx};
use crate::tensor::{Facts, NO_STREAM, Tensor};
use crate::wait::blocking;

const CAPSULE_NAME: &CStr = c"dlpack_exchange_api";

type Managed = *mut DLManagedTensorVersioned;
type SetError = unsafe extern "C" fn(context: *mut c_void, kind: *const c_char, message: *const c_char);

/// `DLPackExchangeAPIHeader`, which every version starts with.
#[repr(C)]
struct Header {
    version: DLPackVersion,
    previous: *const Header,
}

// SAFETY: a header never changes.
unsafe impl Sync for Header {}

/// `DLPackExchangeAPI`.
#[repr(C)]
pub struct Table {
    header: Header,
    allocate: Option<unsafe extern "C" fn(*mut DLTensor, *mut Managed, *mut c_void, SetError) -> c_int>,
    managed_from_object: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut Managed) -> c_int>,
    managed_to_object: Option<unsafe extern "C" fn(Managed, *mut *mut ffi::PyObject) -> c_int>,
    view_from_object: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut DLTensor) -> c_int>,
    current_stream: Option<unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int>,
}

static OURS: Table = Table {
    // The table first had this form in DLPack 1.3.
    header: Header { version: DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: 3 }, previous: ptr::null() },
    allocate: Some(allocate),
    managed_from_object: Some(managed_from_object),
    managed_to_object: Some(managed_to_object),
    view_from_object: Some(view_from_object),
    current_stream: Some(current_stream),
};

pub fn capsule(py: Python) -> PyResult<Bound<PyCapsule>> {
    // SAFETY: the table lives for ever.
    unsafe { PyCapsule::new_with_pointer(py, NonNull::from(&OURS).cast(), CAPSULE_NAME) }
}

/// The body of a function that has one result, and reports failure as a Python exception.
///
/// # Safety
///
/// `out` must be writable.
unsafe fn answer<T>(out: *mut T, body: impl FnOnce(Python) -> PyResult<T>) -> c_int {
    Python::attach(|py| match body(py) {
        Ok(result) => {
            // SAFETY: the caller's promise.
            unsafe { out.write(result) };
            0
        }
        Err(failure) => {
            failure.restore(py);
            -1
        }
    })
}

/// "No sync" means that the consumer launches on our current stream, and tells us nothing. So that stream must follow
/// our engine and our other streams, and whatever uses the array next must follow that stream.
fn order_before_consumer(py: Python, array: &Array) -> PyResult<()> {
    let handle = array.handle();
    match array._context(py)? {
        // Host-side work on the array may need the GIL.
        (GPU, _) => fetch(py, |stream| blocking(py, || (mx().MXNDArrayUseOnCurrentStream)(handle, stream))).map(drop),
        _ => wait_for_consumer(py, array),
    }
}

unsafe extern "C" fn managed_from_object(object: *mut ffi::PyObject, out: *mut Managed) -> c_int {
    // SAFETY: the consumer passes a live object and a writable pointer.
    unsafe {
        answer(out, |py| {
            let array = Bound::from_borrowed_ptr(py, object).cast_into::<Array>()?;
            let tensor = Tensor::export(py, array.get().handle(), true)?;
            order_before_consumer(py, array.get())?;
            Ok(tensor.into_raw().cast())
        })
    }
}

unsafe extern "C" fn view_from_object(object: *mut ffi::PyObject, out: *mut DLTensor) -> c_int {
    // SAFETY: the consumer passes a live object and a writable pointer.
    unsafe {
        answer(out, |py| {
            let array = Bound::from_borrowed_ptr(py, object).cast_into::<Array>()?;
            let array = array.get();
            if array.standing_export.get().is_none() {
                // Unversioned, so that a read-only array is refused: a bare DLTensor cannot say so either.
                _ = array.standing_export.set(Tensor::export(py, array.handle(), false)?);
            }
            order_before_consumer(py, array)?;
            Ok(*array.standing_export.wait().describe())
        })
    }
}

unsafe extern "C" fn managed_to_object(tensor: Managed, out: *mut *mut ffi::PyObject) -> c_int {
    // SAFETY: the consumer gives up the tensor, and passes a writable pointer.
    unsafe {
        answer(out, |py| Ok(adopt_dense(py, Tensor::from_raw(tensor.cast(), true).import(py, None)?)?.into_ptr()))
    }
}

unsafe extern "C" fn current_stream(device_type: i32, device_id: i32, out: *mut *mut c_void) -> c_int {
    // SAFETY: the consumer passes a writable pointer.
    unsafe {
        answer(out, |py| match device_type {
            // The numbers 1 and 2 are also the driver's handles of the two default streams.
            DL_CUDA | DL_MANAGED => Ok(fetch(py, |out| (mx().MXGetCurrentStream64)(device_id, out))? as *mut _),
            _ => Ok(ptr::null_mut()),
        })
    }
}

/// May be called without the GIL.
unsafe extern "C" fn allocate(
    prototype: *mut DLTensor,
    out: *mut Managed,
    context: *mut c_void,
    set_error: SetError,
) -> c_int {
    // SAFETY: the consumer passes a tensor whose shape has `ndim` extents, a writable pointer and its own callback.
    unsafe {
        match allocate_like(&*prototype) {
            Ok(tensor) => {
                out.write(tensor);
                0
            }
            Err((kind, message)) => {
                set_error(context, kind.as_ptr(), CString::new(message).unwrap_or_default().as_ptr());
                -1
            }
        }
    }
}

/// # Safety
///
/// The prototype's shape must hold `ndim` extents.
unsafe fn allocate_like(prototype: &DLTensor) -> Result<Managed, (&'static CStr, String)> {
    /// `MXErrorKind_Memory`.
    const OUT_OF_MEMORY: c_int = 6;
    let check = |status| match (status, (mx().MXGetLastErrorKind)()) {
        (0, _) => Ok(()),
        (_, OUT_OF_MEMORY) => Err((c"MemoryError", last_message())),
        _ => Err((c"RuntimeError", last_message())),
    };
    let DLTensor { device, dtype, shape, ndim, .. } = *prototype;
    let kind = match device.device_type {
        DL_CPU => CPU,
        DL_CUDA => GPU,
        DL_PINNED => CPU_PINNED,
        other => return Err((c"ValueError", format!("mxbridge cannot allocate on device type {other}"))),
    };
    let (mut dtypes, mut count) = (ptr::null(), 0);
    check((mx().MXListDTypes)(&mut dtypes, &mut count))?;
    let wanted = (dtype.code.into(), dtype.bits.into(), dtype.lanes);
    // SAFETY: the list is never freed.
    let found = unsafe { list(dtypes, count) }.iter().find(|known| (known.code, known.bits, 1) == wanted);
    let unknown = || (c"TypeError", format!("mxbridge cannot allocate the dtype (code, bits, lanes) = {wanted:?}"));
    let flag = found.ok_or_else(unknown)?.flag;

    let (mut handle, mut tensor) = (0, ptr::null_mut());
    // SAFETY: the caller's promise.
    check(unsafe { (mx().MXNDArrayCreate64)(shape, ndim, kind, device.device_id, 0, flag, &mut handle) })?;
    let mut outcome = Ok(());
    if kind == GPU {
        // Pooled memory may still be in use on another of our streams.
        let mut stream = 0;
        outcome = check((mx().MXGetCurrentStream64)(device.device_id, &mut stream))
            .and_then(|()| check((mx().MXPushStreamDep64)(handle, stream)));
    }
    outcome = outcome.and_then(|()| check((mx().MXNDArrayToDLPackVersioned)(handle, &mut tensor)));
    (mx().MXNDArrayFree)(handle);
    outcome.map(|()| tensor.cast())
}

impl Table {
    /// The stream on which the table's library now works on a GPU.
    pub fn stream(&self, py: Python, device_id: i32) -> PyResult<Option<i64>> {
        let (Some(current_stream), mut stream) = (self.current_stream, ptr::null_mut()) else { return Ok(None) };
        // SAFETY: the producer's own function, with a writable pointer.
        let status = unsafe { current_stream(DL_CUDA, device_id, &mut stream) };
        if status == 0 { Ok(Some((stream as i64).max(LEGACY_STREAM))) } else { Err(PyErr::fetch(py)) }
    }
}

/// Imports through the table of the source's type. `None` leaves the source to `__dlpack__`.
#[inline]
pub fn borrow(source: &Bound<PyAny>, table: &Table, is_torch: bool) -> PyResult<Option<Handle>> {
    let (py, mut managed) = (source.py(), ptr::null_mut());
    let Some(export) = table.managed_from_object else { return Ok(None) };
    // SAFETY: the table is that of the source's type.
    if unsafe { export(source.as_ptr(), &mut managed) } != 0 {
        return unless_refused(py, Err(PyErr::fetch(py)));
    }
    // SAFETY: the tensor is now ours, and every version of it starts with the version.
    let (major, tensor) = unsafe { ((*managed).version.major, Tensor::from_raw(managed.cast(), true)) };
    if major != DLPACK_MAJOR_VERSION {
        return Ok(None);
    }
    let DLTensor { device, dtype, .. } = *tensor.describe();
    // Any complex tensor may be a conjugate view. Managed memory does not say whose stream to ask for.
    if dtype.code == DLDataTypeCode::kDLComplex as u8 || device.device_type == DL_MANAGED {
        return Ok(None);
    }
    let facts = match device.device_type {
        // PyTorch never destroys a stream.
        DL_CUDA => match table.stream(py, device.device_id)? {
            Some(stream) => Some(Facts { stream_lasts: is_torch, ..Facts::on(stream) }),
            None => return Ok(None),
        },
        DL_CPU if !is_torch || !source.call_method0(name!(py, "is_pinned"))?.is_truthy()? => None,
        _ => Some(Facts { may_be_pinned: true, ..Facts::on(NO_STREAM) }),
    };
    tensor.import(py, facts).map(Some)
}

/// The table that a class offers, in the version that we know.
pub fn table_of(class: &Bound<PyType>) -> PyResult<Option<&'static Table>> {
    let py = class.py();
    for ancestor in class.mro() {
        let members = ancestor.getattr(name!(py, "__dict__"))?;
        if let Ok(offer) = members.get_item("__dlpack_c_exchange_api__") {
            // Before DLPack 1.3 the attribute was an int, and its table another.
            let Some(table) = offer.cast::<PyCapsule>().ok().and_then(|c| c.pointer_checked(Some(CAPSULE_NAME)).ok())
            else {
                return Ok(None);
            };
            // SAFETY: a capsule of this name holds a header that lives as long as the process.
            return Ok(unsafe { known_version(table.as_ptr().cast()) });
        }
        // A subclass with its own way to export must not be bypassed by a table that it only inherits.
        if members.contains("__dlpack__")? || members.contains("__torch_dispatch__")? {
            break;
        }
    }
    Ok(None)
}

/// # Safety
///
/// `header` must be NULL, or start a chain of tables that live for ever.
unsafe fn known_version(mut header: *const Header) -> Option<&'static Table> {
    // SAFETY: the caller's promise. Under our major version, a header starts a whole table.
    unsafe {
        while header.as_ref()?.version.major != DLPACK_MAJOR_VERSION {
            header = (*header).previous;
        }
        header.cast::<Table>().as_ref()
    }
}
