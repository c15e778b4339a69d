//! The producer's half of the array API's interchange protocol.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt};

use crate::Object;
use crate::array::{Array, adopt_dense};
use crate::capsule;
use crate::library::{Failure, check, error, fetch, mx};
use crate::package::package;
use crate::stream::{self, Stream};
use crate::sys::*;
use crate::tensor::Tensor;
use crate::wait::{self, Access};

#[pymethods]
impl Array {
    /// Serves any request. `fast_export.rs` overrides it for the usual one.
    ///
    /// # Safety
    ///
    /// `stream` must live until the call returns.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    unsafe fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Object<'py>>,
        max_version: Option<(i64, i64)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Object<'py>> {
        let versioned = max_version.is_some_and(|(major, _)| major >= 1);
        // SAFETY: the stream is used only during this call.
        let stream = stream.map(stream_number).transpose()?.map(|number| unsafe { Stream::from_raw(number) });
        export_as_requested(py, self, &Request { stream, versioned, dl_device, copy })
    }

    /// The device's type and id, as DLPack numbers them.
    fn __dlpack_device__(&self) -> Result<(i32, i32), Failure> {
        Ok(Memory::of(self)?.device())
    }

    /// The address of the first element. Taking the address counts as an export.
    fn _address(&self) -> Result<usize, Failure> {
        Ok(Tensor::export(self.handle(), true)?.describe().data as usize)
    }

    /// Makes a stream wait for the work that is queued on the array.
    ///
    /// # Safety
    ///
    /// `stream` must live until the call returns.
    unsafe fn _order_consumer(&self, py: Python, stream: i64) -> Result<(), Failure> {
        // SAFETY: the stream is used only during this call.
        unsafe { Stream::from_raw(stream) }.wait_for(py, self.handle())
    }
}

/// The arguments of `__dlpack__`.
struct Request {
    stream: Option<Stream>,
    versioned: bool,
    dl_device: Option<(i32, i32)>,
    copy: Option<bool>,
}

/// The kind of an array's memory.
#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Host,
    Pinned,
    Device(i32),
    Managed,
}

impl Memory {
    fn of(array: &Array) -> Result<Self, Failure> {
        // SAFETY: both pointers are references.
        let device =
            fetch(|(kind, id): &mut (_, _)| unsafe { (mx().MXNDArrayGetDLPackDevice)(array.handle(), kind, id) });
        Ok(match device.map_err(Failure::in_export)? {
            (kDLCUDA, id) => Self::Device(id),
            (kDLCUDAManaged, _) => Self::Managed,
            _ if array.context()?.0 == MXDeviceType_CpuPinned => Self::Pinned,
            _ => Self::Host,
        })
    }

    /// The device that an export names. Pinned memory is exported as CPU memory, because PyTorch rejects `kDLCUDAHost`.
    fn device(self) -> (i32, i32) {
        match self {
            Self::Host | Self::Pinned => (kDLCPU, 0),
            Self::Device(id) => (kDLCUDA, id),
            Self::Managed => (kDLCUDAManaged, 0),
        }
    }

    /// Whether the memory can be exported as memory of `device` without a copy.
    fn is_usable_on(self, device: (i32, i32)) -> bool {
        device == self.device()
            || matches!((self, device), (Self::Managed, (kDLCPU, 0)) | (Self::Pinned, (kDLCUDAHost, 0)))
    }
}

fn stream_number(stream: &Object) -> PyResult<i64> {
    if !stream.is_instance_of::<PyInt>() || stream.is_instance_of::<PyBool>() {
        let message = format!("stream must be an int or None, not {}", stream.get_type().name()?);
        return Err(error(stream.py(), MXErrorKind_Type, message));
    }
    let number = stream.extract().ok().filter(|number| *number >= Stream::NONE.raw());
    let refuse = || error(stream.py(), MXErrorKind_Value, format!("{stream} is not the number of a stream"));
    number.ok_or_else(refuse)
}

fn export_as_requested<'py>(py: Python<'py>, array: &Array, request: &Request) -> PyResult<Object<'py>> {
    let memory = Memory::of(array)?;
    let device = request.dl_device.unwrap_or(memory.device());
    let is_shareable = memory.is_usable_on(device);
    check_stream(py, request.stream, if is_shareable { memory == Memory::Host } else { device.0 == kDLCPU })?;

    let lacks_read_only_flag = is_shareable && !request.versioned && array.read_only()?;
    let needs_copy = if !is_shareable {
        Some("the array is on another device than dl_device")
    } else if lacks_read_only_flag {
        Some("the array is read-only, which only a consumer that sends max_version can be told")
    } else {
        None
    };
    let mut tensor = match (needs_copy, request.copy) {
        (Some(reason), Some(false)) => {
            let class = package().copy_required_error.bind(py).clone();
            return Err(PyErr::from_type(class, format!("copy is False, but {reason}")));
        }
        (None, None | Some(false)) => export_and_order(py, array, memory, request)?,
        _ => {
            let stream = request.stream.unwrap_or(Stream::LEGACY);
            let copy = copy_to(py, array, device, stream)?;
            if lacks_read_only_flag && matches!(memory, Memory::Device(_)) && stream != Stream::NONE {
                // The consumer may be the memory's owner, which takes it back with this export and then writes it.
                stream.wait_for(py, array.handle())?;
            }
            if stream == Stream::NONE {
                // The consumer asked for no ordering, but does not know that it must wait for this copy.
                order_host_consumer(py, copy.get())?;
            }
            let mut tensor = export_and_order(py, copy.get(), Memory::of(copy.get())?, request)?;
            tensor.set_copied();
            tensor
        }
    };
    if device.0 == kDLCPU || device.0 == kDLCUDAHost {
        // SAFETY: the tensor is of memory that is usable on `device`, or of a copy that was made there.
        unsafe { tensor.set_device(DLDevice { device_type: device.0, device_id: 0 }) };
    }
    capsule::wrap(py, tensor)
}

fn check_stream(py: Python, stream: Option<Stream>, is_plain_host: bool) -> PyResult<()> {
    let problem = match stream.filter(|&stream| stream != Stream::NONE).map(Stream::raw) {
        None => return Ok(()),
        Some(stream) if is_plain_host => format!("stream is {stream}, but the CPU has none; pass None"),
        Some(0) => "stream 0 is ambiguous; pass 1 for the legacy default or 2 for the per-thread default".into(),
        Some(_) => return Ok(()),
    };
    Err(error(py, MXErrorKind_Value, problem))
}

fn export_and_order(py: Python, array: &Array, memory: Memory, request: &Request) -> PyResult<Tensor> {
    let tensor = Tensor::export(array.handle(), request.versioned)?;
    match (request.stream, memory) {
        (Some(Stream::NONE), _) => {}
        (Some(stream), _) => stream.wait_for(py, array.handle())?,
        (None, Memory::Device(_)) => Stream::LEGACY.wait_for(py, array.handle())?,
        (None, _) => order_host_consumer(py, array)?,
    }
    Ok(tensor)
}

/// Waits until a consumer on the host may use the array.
pub fn order_host_consumer(py: Python, array: &Array) -> Result<(), Failure> {
    wait::on_host(py, array.handle(), Access::of_consumer(array.read_only()?))
}

/// A copy on `device`. On a GPU it is made on the consumer's stream, as the array API requires.
#[cold]
fn copy_to<'py>(py: Python<'py>, array: &Array, device: (i32, i32), stream: Stream) -> PyResult<Bound<'py, Array>> {
    let (kind, id) = match device {
        (kDLCPU, 0) => (MXDeviceType_Cpu, 0),
        (kDLCUDAHost, 0) => (MXDeviceType_CpuPinned, 0),
        (kDLCUDA, id) if id >= 0 => (MXDeviceType_Gpu, id),
        // The library allocates no managed memory, so a managed array is copied to the memory of its own GPU.
        _ if device == Memory::of(array)?.device() => array.context()?,
        _ => {
            let message = format!("dl_device is {device:?}; mxbridge can copy to (1, 0), (2, id) and (3, 0)");
            return Err(error(py, MXErrorKind_Buffer, message));
        }
    };
    let refuse =
        |failure: Failure| error(py, MXErrorKind_Buffer, format!("dl_device is {device:?}: {}", failure.message));
    let ours = if kind == MXDeviceType_Cpu { Stream::LEGACY.raw() } else { stream::current(id).map_err(refuse)? };
    let theirs = (kind == MXDeviceType_Gpu && stream != Stream::NONE && stream.raw() != ours).then_some(stream.raw());
    // SAFETY: the consumer's stream is current only during this call. Whoever made `ours` current keeps it alive.
    let set_stream = |stream| check(unsafe { (mx().MXSetCurrentStream64)(id, stream) });
    let dtype = array.dtype_flag().map_err(Failure::in_export)?;
    theirs.map(set_stream).transpose()?;
    let copy = array.copy(py, (kind, id), dtype).map_err(|failure| failure.in_export().into());
    let copy = copy.and_then(|handle| adopt_dense(py, handle));
    theirs.map(|_| set_stream(ours)).transpose()?;
    copy
}
