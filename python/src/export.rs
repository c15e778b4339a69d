//! The producer's half of the array API's interchange protocol.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt};

use crate::abi::{DLDevice, DLDeviceType, DLPACK_FLAG_BITMASK_IS_COPIED, DLPACK_FLAG_BITMASK_READ_ONLY};
use crate::array::{Array, CPU, CPU_PINNED, GPU, adopt_dense};
use crate::capsule;
use crate::library::{check, check_export, error, last_message, mx};
use crate::tensor::{NO_STREAM, Tensor};
use crate::wait::{self, Access};

pub const DL_CPU: i32 = DLDeviceType::kDLCPU as i32;
pub const DL_CUDA: i32 = DLDeviceType::kDLCUDA as i32;
pub const DL_PINNED: i32 = DLDeviceType::kDLCUDAHost as i32;
pub const DL_MANAGED: i32 = DLDeviceType::kDLCUDAManaged as i32;

pub const LEGACY_STREAM: i64 = 1;

/// The arguments of `__dlpack__`.
pub struct Request {
    pub stream: Option<i64>,
    pub versioned: bool,
    pub dl_device: Option<(i32, i32)>,
    pub copy: Option<bool>,
}

/// Who can reach an array's memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Host,
    Pinned,
    Device(i32),
    Managed,
}

impl Memory {
    #[inline]
    pub fn of(py: Python, array: &Array) -> PyResult<Self> {
        let mut device = (0, 0);
        check_export(py, (mx().MXNDArrayGetDLPackDevice)(array.handle(), &mut device.0, &mut device.1))?;
        Ok(match device {
            (DL_CUDA, id) => Self::Device(id),
            (DL_MANAGED, _) => Self::Managed,
            _ if array._context(py)?.0 == CPU_PINNED => Self::Pinned,
            _ => Self::Host,
        })
    }

    /// What an export calls the device. PyTorch rejects `kDLCUDAHost`.
    pub fn device(self) -> (i32, i32) {
        match self {
            Self::Host | Self::Pinned => (DL_CPU, 0),
            Self::Device(id) => (DL_CUDA, id),
            Self::Managed => (DL_MANAGED, 0),
        }
    }

    /// Whether the memory can go by this name with no copy.
    fn passes_for(self, device: (i32, i32)) -> bool {
        device == self.device()
            || matches!((self, device), (Self::Managed, (DL_CPU, 0)) | (Self::Pinned, (DL_PINNED, 0)))
    }
}

#[inline]
pub fn stream(stream: Option<&Bound<PyAny>>) -> PyResult<Option<i64>> {
    let Some(stream) = stream else { return Ok(None) };
    if !stream.is_instance_of::<PyInt>() || stream.is_instance_of::<PyBool>() {
        let message = format!("stream must be an int or None, not {}", stream.get_type().name()?);
        return Err(error(stream.py(), "MXNetTypeError", message));
    }
    let number = stream.extract().ok().filter(|number| *number >= NO_STREAM);
    let refuse = || error(stream.py(), "MXNetValueError", format!("{stream} is not the number of a stream"));
    number.map(Some).ok_or_else(refuse)
}

#[inline]
pub fn lend<'py>(array: &Bound<'py, Array>, request: &Request) -> PyResult<Bound<'py, PyAny>> {
    let py = array.py();
    // What NumPy and PyTorch ask of a host array. Here the export itself says all that we need to know.
    if let Request { stream: None, versioned: true, dl_device: None, copy: None | Some(false) } = request {
        let tensor = Tensor::export(py, array.get().handle(), true)?;
        match tensor.describe().device.device_type {
            DL_CUDA => wait::on_stream(py, array.get().handle(), LEGACY_STREAM)?,
            _ => wait_on_host(py, array.get(), tensor.flags() & DLPACK_FLAG_BITMASK_READ_ONLY != 0)?,
        }
        return capsule::wrap(py, tensor);
    }
    lend_as_asked(array, request)
}

fn lend_as_asked<'py>(array: &Bound<'py, Array>, request: &Request) -> PyResult<Bound<'py, PyAny>> {
    let py = array.py();
    let memory = Memory::of(py, array.get())?;
    let device = request.dl_device.unwrap_or(memory.device());
    let stays = memory.passes_for(device);
    check_stream(py, request.stream, if stays { memory == Memory::Host } else { device.0 == DL_CPU })?;

    let cannot_say_read_only = stays && !request.versioned && array.get().read_only(py)?;
    let needs_copy = if !stays {
        Some("the array is on another device than dl_device")
    } else if cannot_say_read_only {
        Some("the array is read-only, which only a consumer that sends max_version can be told")
    } else {
        None
    };
    let mut tensor = match (needs_copy, request.copy) {
        (Some(reason), Some(false)) => {
            return Err(error(py, "CopyRequiredError", format!("copy is False, but {reason}")));
        }
        (None, None | Some(false)) => export_in_order(py, array.get(), memory, request)?,
        _ => {
            let copy = duplicate(array, device, request.stream)?;
            let stream = request.stream.unwrap_or(LEGACY_STREAM);
            if cannot_say_read_only && matches!(memory, Memory::Device(_)) && stream != NO_STREAM {
                // The consumer may be the memory's owner, who takes it back with this export and then writes it.
                wait::on_stream(py, array.get().handle(), stream)?;
            }
            if request.stream == Some(NO_STREAM) {
                // The consumer sees to its own ordering, but cannot know of the copy.
                wait_for_consumer(py, copy.get())?;
            }
            let mut tensor = export_in_order(py, copy.get(), Memory::of(py, copy.get())?, request)?;
            tensor.add_flags(DLPACK_FLAG_BITMASK_IS_COPIED);
            tensor
        }
    };
    if device.0 == DL_CPU || device.0 == DL_PINNED {
        tensor.relabel(|tensor| tensor.device = DLDevice { device_type: device.0, device_id: 0 });
    }
    capsule::wrap(py, tensor)
}

#[inline]
fn check_stream(py: Python, stream: Option<i64>, is_plain_host: bool) -> PyResult<()> {
    let problem = match stream {
        None | Some(NO_STREAM) => return Ok(()),
        Some(stream) if is_plain_host => format!("stream is {stream}, but the CPU has none; pass None"),
        Some(0) => "stream 0 is ambiguous; pass 1 for the legacy default or 2 for the per-thread default".into(),
        Some(_) => return Ok(()),
    };
    Err(error(py, "MXNetValueError", problem))
}

#[inline]
fn export_in_order(py: Python, array: &Array, memory: Memory, request: &Request) -> PyResult<Tensor> {
    let tensor = Tensor::export(py, array.handle(), request.versioned)?;
    match (request.stream, memory) {
        (Some(NO_STREAM), _) => {}
        (Some(stream), _) => wait::on_stream(py, array.handle(), stream)?,
        (None, Memory::Device(_)) => wait::on_stream(py, array.handle(), LEGACY_STREAM)?,
        (None, _) => wait_for_consumer(py, array)?,
    }
    Ok(tensor)
}

pub fn wait_for_consumer(py: Python, array: &Array) -> PyResult<()> {
    wait_on_host(py, array, array.read_only(py)?)
}

/// A consumer that may write must come after earlier reads too.
#[inline]
fn wait_on_host(py: Python, array: &Array, read_only: bool) -> PyResult<()> {
    wait::on_host(py, array.handle(), if read_only { Access::Read } else { Access::Write })
}

/// A copy on `device`. On a GPU it is made on the consumer's stream, as the array API requires.
#[cold]
fn duplicate<'py>(array: &Bound<'py, Array>, device: (i32, i32), stream: Option<i64>) -> PyResult<Bound<'py, Array>> {
    let py = array.py();
    let (kind, id) = match device {
        (DL_CPU, 0) => (CPU, 0),
        (DL_PINNED, 0) => (CPU_PINNED, 0),
        (DL_CUDA, id) if id >= 0 => (GPU, id),
        // We allocate no managed memory, and its device's own is the nearest.
        _ if device == Memory::of(py, array.get())?.device() => array.get()._context(py)?,
        _ => {
            let message = format!("dl_device is {device:?}; mxbridge can copy to (1, 0), (2, id) and (3, 0)");
            return Err(error(py, "MXNetBufferError", message));
        }
    };
    let mut ours = LEGACY_STREAM;
    if kind != CPU && (mx().MXGetCurrentStream64)(id, &mut ours) != 0 {
        return Err(error(py, "MXNetBufferError", format!("dl_device is {device:?}: {}", last_message())));
    }
    let theirs =
        Some(stream.unwrap_or(LEGACY_STREAM)).filter(|&theirs| kind == GPU && ![ours, NO_STREAM].contains(&theirs));
    // SAFETY: the consumer's stream lives during its call, and ours is still its owner's to keep alive.
    let set_stream = |stream| check(py, unsafe { (mx().MXSetCurrentStream64)(id, stream) });
    let (handle, mut dtype, mut copy) = (array.get().handle(), 0, 0);
    check_export(py, (mx().MXNDArrayGetDType)(handle, &mut dtype))?;
    theirs.map(set_stream).transpose()?;
    let copied = check_export(py, wait::blocking(py, || (mx().MXNDArrayCopy)(handle, kind, id, dtype, &mut copy)));
    let copy = copied.and_then(|()| adopt_dense(py, copy));
    theirs.map(|_| set_stream(ours)).transpose()?;
    copy
}
