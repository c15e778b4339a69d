//! Maps DLPack's devices to kinds of memory and back, and orders an import after its producer's stream.

use super::abi::{DLDevice, DLDeviceType};
use crate::device::cuda::{Region, Space, StreamId};
use crate::error::{Error, Result, error};
use crate::storage::Storage;

/// DLPack wants id 0 for host memory, and JAX refuses any other.
const HOST: DLDevice = DLDevice { device_type: DLDeviceType::kDLCPU as i32, device_id: 0 };

/// Whether a tensor is in plain host memory. The id is ignored: as in MXNet, all such tensors become `cpu(0)`.
pub fn is_host(device: DLDevice) -> bool {
    device.device_type == HOST.device_type
}

pub fn device_type_of(space: Space) -> DLDeviceType {
    match space {
        Space::Device => DLDeviceType::kDLCUDA,
        Space::Pinned => DLDeviceType::kDLCUDAHost,
        Space::Managed => DLDeviceType::kDLCUDAManaged,
    }
}

/// When the values of an imported CUDA tensor are ready: now, or after the work that is enqueued on a stream.
#[derive(Clone, Copy)]
pub enum Ready {
    Now,
    OnCurrentStream,
    /// `lasts` is the caller's promise that the stream lives until the tensor's deleter is called.
    On {
        stream: StreamId,
        lasts: bool,
    },
}

impl Ready {
    /// Drops the promise that the stream lasts.
    pub fn without_lasting(self) -> Self {
        if let Self::On { stream, .. } = self { Self::On { stream, lasts: false } } else { self }
    }

    /// Makes our later work on `region` wait for the producer's work.
    pub fn order(self, region: &Region) -> Result<()> {
        match self {
            Self::Now => Ok(()),
            Self::OnCurrentStream => region.note_import(region.gpu().current_stream(), false),
            Self::On { stream, lasts } => region.note_import(stream, lasts),
        }
    }
}

/// Checks a tensor that is not in plain host memory, and makes its region. `data` is `None` for an empty tensor.
pub fn adopt(device: DLDevice, data: Option<*const u8>) -> Result<Region> {
    let mut spaces = [Space::Device, Space::Pinned, Space::Managed].into_iter();
    let space = spaces.find(|space| device_type_of(*space) as i32 == device.device_type);
    Region::import(data, space.ok_or_else(|| refuse(device))?, device.device_id)
}

/// The region of a host tensor, if CUDA has pinned its memory.
pub fn adopt_if_pinned(data: Option<*const u8>) -> Option<Region> {
    Region::import(Some(data?), Space::Pinned, 0).ok()
}

/// The device of an export. Pinned memory is exported as `kDLCPU`, because PyTorch rejects `kDLCUDAHost`.
pub fn device_of(storage: &Storage) -> DLDevice {
    let Some(space) = storage.region().map(Region::space).filter(|space| *space != Space::Pinned) else {
        return HOST;
    };
    let device_id = if space == Space::Device { storage.context().id } else { 0 };
    DLDevice { device_type: device_type_of(space) as i32, device_id }
}

#[cold]
fn refuse(DLDevice { device_type, .. }: DLDevice) -> Error {
    let name = match device_type {
        4 => "kDLOpenCL",
        7 => "kDLVulkan",
        8 => "kDLMetal",
        9 => "kDLVPI",
        10 => "kDLROCM",
        11 => "kDLROCMHost",
        12 => "kDLExtDev",
        14 => "kDLOneAPI",
        15 => "kDLWebGPU",
        16 => "kDLHexagon",
        17 => "kDLMAIA",
        18 => "kDLTrn",
        19 => "kDLTPU",
        20 => "kDLTPUHost",
        21 => "kDLAscend",
        _ => "unknown to DLPack",
    };
    error!(Buffer, "the tensor is on device type {device_type} ({name}); move it to the CPU or a CUDA device first")
}
