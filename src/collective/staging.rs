//! Host memory for what is sent and received. MPI never sees a device address.

use crate::context::{Context, DeviceType};
use crate::error::Result;
use crate::ndarray::Dense;

/// The host context through which arrays on `context` are sent and received: pinned memory for a GPU.
pub fn host_for(context: Context) -> Context {
    if context.is_gpu() { Context { device_type: DeviceType::CpuPinned, id: context.id } } else { context }
}

/// The array, or a copy of it, contiguous and on the host.
pub fn on_host(array: &Dense) -> Result<Dense> {
    Ok(array.contiguous_on(host_for(array.context()))?.into_owned())
}
