//! MXNet's `Context`: the type and id of the device that holds an array. It is not a CUDA context.

use std::fmt::{self, Display};

use crate::error::{Result, bail, ensure};

/// The values of a `dev_type` argument.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceType {
    /// Host memory. The id is only a label.
    Cpu = 1,
    /// The memory of a CUDA device.
    Gpu = 2,
    /// Page-locked host memory, which a GPU can copy without the host's help.
    CpuPinned = 3,
    /// Host memory that other processes can map.
    CpuShared = 5,
}

impl DeviceType {
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Gpu, Self::CpuPinned, Self::CpuShared];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::CpuPinned => "cpu_pinned",
            Self::CpuShared => "cpu_shared",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub device_type: DeviceType,
    /// Never negative.
    pub id: i32,
}

impl Context {
    pub const CPU: Self = Self { device_type: DeviceType::Cpu, id: 0 };
    pub const SHARED: Self = Self { device_type: DeviceType::CpuShared, id: 0 };

    /// Checks a pair from C. As in MXNet, the id -1 asks for the default device.
    pub fn new(dev_type: i32, dev_id: i32) -> Result<Self> {
        let Some(device_type) = DeviceType::ALL.into_iter().find(|known| *known as i32 == dev_type) else {
            bail!(Value, "dev_type is {dev_type}; use 1 (cpu), 2 (gpu), 3 (cpu_pinned) or 5 (cpu_shared)");
        };
        ensure!(dev_id >= -1, Value, "dev_id is {dev_id}; device ids start at 0");
        Ok(Self { device_type, id: dev_id.max(0) })
    }

    /// Whether one kernel can access arrays of both contexts: both are on the host, or on the same GPU.
    pub fn is_accessible_from(self, other: Self) -> bool {
        self == other || !(self.is_gpu() || other.is_gpu())
    }

    pub fn is_gpu(self) -> bool {
        self.device_type == DeviceType::Gpu
    }
}

impl Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.device_type.name(), self.id)
    }
}
