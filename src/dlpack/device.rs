//! DLPack's devices, and the contexts that they correspond to.

use super::abi::{DLDevice, DLDeviceType};
use crate::context::Context;
use crate::error::{Error, Result, error};

/// As in MXNet, all plain host memory comes in as `cpu(0)`.
#[inline]
pub fn context_of(device: DLDevice) -> Result<Context> {
    if device.device_type == DLDeviceType::kDLCPU as i32 { Ok(Context::CPU) } else { Err(refuse(device)) }
}

/// DLPack wants id 0 for host memory, and JAX refuses any other.
#[inline]
pub fn device_of(_context: Context) -> DLDevice {
    DLDevice { device_type: DLDeviceType::kDLCPU as i32, device_id: 0 }
}

#[cold]
fn refuse(DLDevice { device_type, .. }: DLDevice) -> Error {
    let name = match device_type {
        2 => "kDLCUDA",
        3 => "kDLCUDAHost",
        4 => "kDLOpenCL",
        7 => "kDLVulkan",
        8 => "kDLMetal",
        9 => "kDLVPI",
        10 => "kDLROCM",
        11 => "kDLROCMHost",
        12 => "kDLExtDev",
        13 => "kDLCUDAManaged",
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
    error!(Buffer, "the tensor is on device type {device_type} ({name}); move it to the CPU first")
}
