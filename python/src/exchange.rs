//! DLPack's C fast path, `__dlpack_c_exchange_api__`: our own table, and imports through other libraries' tables.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};

use crate::Object;
use crate::array::{Array, free};
use crate::cached::name;
use crate::export::order_host_consumer;
use crate::import::none_on_exception;
use crate::library::{Failure, Handle, check, dtypes, fetch, mx};
use crate::stream::{self, Stream};
use crate::sys::*;
use crate::tensor::{ImportOptions, Tensor};
use crate::wait::blocking;

const CAPSULE_NAME: &CStr = c"dlpack_exchange_api";

type Managed = *mut DLManagedTensorVersioned;
type SetError = Option<unsafe extern "C" fn(context: *mut c_void, kind: *const c_char, message: *const c_char)>;
pub type Table = DLPackExchangeAPI;

// SAFETY: a table never changes.
unsafe impl Sync for Table {}

static OUR_TABLE: Table = Table {
    header: DLPackExchangeAPIHeader {
        version: DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: DLPACK_MINOR_VERSION },
        prev_api: ptr::null_mut(),
    },
    managed_tensor_allocator: Some(allocate),
    managed_tensor_from_py_object_no_sync: Some(managed_from_object),
    managed_tensor_to_py_object_no_sync: Some(managed_to_object),
    dltensor_from_py_object_no_sync: Some(view_from_object),
    current_work_stream: Some(current_stream),
};

#[pymethods]
impl Array {
    #[classattr]
    fn __dlpack_c_exchange_api__(py: Python) -> PyResult<Bound<PyCapsule>> {
        // SAFETY: the table lives for ever.
        unsafe { PyCapsule::new_with_pointer(py, NonNull::from(&OUR_TABLE).cast(), CAPSULE_NAME) }
    }
}

/// Runs the body of a table function. It writes the result to `out` and returns 0, or sets an exception and returns -1.
///
/// # Safety
///
/// `out` must be writable.
unsafe fn write_result<T>(out: *mut T, body: impl FnOnce(Python) -> PyResult<T>) -> c_int {
    Python::attach(|py| match body(py) {
        Ok(result) => {
            // SAFETY: `out` is writable.
            unsafe { out.write(result) };
            0
        }
        Err(failure) => {
            failure.restore(py);
            -1
        }
    })
}

/// Orders a consumer of the table after the array's work. Such a consumer launches on our current stream without
/// telling us. So that stream must wait for the array, and the array's next user must wait for that stream.
fn order_consumer(py: Python, array: &Array) -> Result<(), Failure> {
    if array.context()?.0 != MXDeviceType_Gpu {
        return order_host_consumer(py, array);
    }
    // SAFETY: the only pointer is a reference. The GIL is released because host-side work on the array may need it.
    blocking(py, || check(unsafe { (mx().MXNDArrayUseOnCurrentStream)(array.handle(), &mut 0) }))
}

unsafe extern "C" fn managed_from_object(object: *mut c_void, out: *mut Managed) -> c_int {
    // SAFETY: the consumer passes a live object and a writable pointer.
    unsafe {
        write_result(out, |py| {
            let array = Bound::from_borrowed_ptr(py, object.cast()).cast_into::<Array>()?;
            let tensor = Tensor::export(array.get().handle(), true)?;
            order_consumer(py, array.get())?;
            Ok(tensor.into_raw().cast())
        })
    }
}

unsafe extern "C" fn view_from_object(object: *mut c_void, out: *mut DLTensor) -> c_int {
    // SAFETY: the consumer passes a live object and a writable pointer.
    unsafe {
        write_result(out, |py| {
            let array = Bound::from_borrowed_ptr(py, object.cast()).cast_into::<Array>()?;
            let tensor = array.get().bare_tensor()?;
            order_consumer(py, array.get())?;
            Ok(tensor)
        })
    }
}

unsafe extern "C" fn managed_to_object(tensor: Managed, out: *mut *mut c_void) -> c_int {
    // SAFETY: the consumer gives up the tensor, and passes a writable pointer.
    unsafe { write_result(out, |py| Ok(Tensor::from_raw(tensor.cast(), true).import(py, None)?.into_ptr().cast())) }
}

unsafe extern "C" fn current_stream(device_type: i32, device_id: i32, out: *mut *mut c_void) -> c_int {
    // SAFETY: the consumer passes a writable pointer.
    unsafe {
        write_result(out, |_| match device_type {
            // The numbers 1 and 2 are also the driver's handles of the two default streams.
            kDLCUDA | kDLCUDAManaged => Ok(stream::current(device_id)? as *mut _),
            _ => Ok(ptr::null_mut()),
        })
    }
}

/// Allocates a tensor like `prototype`. A consumer may call this without the GIL.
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
                let message = CString::new(message).unwrap_or_default();
                set_error.inspect(|set_error| set_error(context, kind.as_ptr(), message.as_ptr()));
                -1
            }
        }
    }
}

/// # Safety
///
/// The prototype's shape must hold `ndim` extents.
unsafe fn allocate_like(prototype: &DLTensor) -> Result<Managed, (&'static CStr, String)> {
    let DLTensor { device, dtype, shape, ndim, .. } = *prototype;
    let kind = match device.device_type {
        kDLCPU => MXDeviceType_Cpu,
        kDLCUDA => MXDeviceType_Gpu,
        kDLCUDAHost => MXDeviceType_CpuPinned,
        other => return Err((c"ValueError", format!("mxbridge cannot allocate on device type {other}"))),
    };
    let wanted = (dtype.code.into(), dtype.bits.into(), dtype.lanes);
    let found = dtypes().iter().find(|known| (known.code, known.bits, 1) == wanted);
    let unknown = || (c"TypeError", format!("mxbridge cannot allocate the dtype (code, bits, lanes) = {wanted:?}"));
    let flag = found.ok_or_else(unknown)?.flag;

    // SAFETY: `shape` has `ndim` extents.
    let created = fetch(|out| unsafe { (mx().MXNDArrayCreate64)(shape, ndim, kind, device.device_id, 0, flag, out) });
    let exported = created.and_then(|handle| {
        let exported = export_new(handle, device);
        free(handle);
        exported
    });
    exported.map_err(|Failure { kind, message, .. }| {
        (if kind == MXErrorKind_Memory { c"MemoryError" } else { c"RuntimeError" }, message)
    })
}

/// Exports a new array for use on the current stream.
fn export_new(array: Handle, device: DLDevice) -> Result<Managed, Failure> {
    if device.device_type == kDLCUDA {
        // Pooled memory may still be in use on another of our streams.
        // SAFETY: a stream lives while it is current.
        check(unsafe { (mx().MXPushStreamDep64)(array, stream::current(device.device_id)?) })?;
    }
    Ok(Tensor::export(array, true)?.into_raw().cast())
}

impl Table {
    /// The current stream of the table's library on a GPU.
    pub fn stream(&self, py: Python, device_id: i32) -> PyResult<Option<i64>> {
        let (Some(current_stream), mut stream) = (self.current_work_stream, ptr::null_mut()) else { return Ok(None) };
        // SAFETY: the producer's own function, with a writable pointer.
        let status = unsafe { current_stream(kDLCUDA, device_id, &mut stream) };
        if status == 0 { Ok(Some((stream as i64).max(Stream::LEGACY.raw()))) } else { Err(PyErr::fetch(py)) }
    }
}

/// Imports through a table. `None` means that the source must be imported through `__dlpack__`.
///
/// # Safety
///
/// `table` must be the table of the source's type.
pub unsafe fn import<'py>(source: &Object<'py>, table: &Table, is_torch: bool) -> PyResult<Option<Bound<'py, Array>>> {
    let (py, mut managed) = (source.py(), ptr::null_mut());
    let Some(export) = table.managed_tensor_from_py_object_no_sync else { return Ok(None) };
    // SAFETY: the function belongs to the source's type.
    if unsafe { export(source.as_ptr().cast(), &mut managed) } != 0 {
        return none_on_exception(py, Err(PyErr::fetch(py)));
    }
    // SAFETY: the tensor is now ours, and its version is checked first.
    let tensor = unsafe { Tensor::from_raw(managed.cast(), true) };
    if !tensor.has_known_version() {
        return Ok(None);
    }
    let DLTensor { device, dtype, .. } = *tensor.describe();
    // Any complex tensor may be a conjugate view. Managed memory does not say whose stream to ask for.
    if dtype.code == kDLComplex as u8 || device.device_type == kDLCUDAManaged {
        return Ok(None);
    }
    let options = match device.device_type {
        kDLCUDA => {
            let Some(stream) = table.stream(py, device.device_id)? else { return Ok(None) };
            // PyTorch never destroys a stream.
            Some(ImportOptions { flags: if is_torch { MXImportFlag_StreamLasts } else { 0 }, stream })
        }
        kDLCPU if !is_torch || !source.call_method0(name!(py, "is_pinned"))?.is_truthy()? => None,
        _ => Some(ImportOptions { flags: MXImportFlag_MayBePinned, stream: Stream::NONE.raw() }),
    };
    // SAFETY: the options come from the tensor's producer, whose current stream lives during the import.
    unsafe { tensor.import(py, options) }.map(Some)
}

/// The table that a class offers, in the version that we know.
pub fn table_of(class: &Bound<PyType>) -> PyResult<Option<&'static Table>> {
    let py = class.py();
    for ancestor in class.mro() {
        let members = ancestor.getattr(name!(py, "__dict__"))?;
        if let Ok(offer) = members.get_item("__dlpack_c_exchange_api__") {
            // Before DLPack 1.3 the attribute was an int, and the table had other fields.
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
unsafe fn known_version(mut header: *const DLPackExchangeAPIHeader) -> Option<&'static Table> {
    // SAFETY: each header in the chain is valid. Under our major version, a header starts a whole table.
    unsafe {
        while header.as_ref()?.version.major != DLPACK_MAJOR_VERSION {
            header = (*header).prev_api;
        }
        header.cast::<Table>().as_ref()
    }
}
