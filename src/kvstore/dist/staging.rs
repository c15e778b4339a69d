//! Host memory for what is sent and received. MPI never sees a device address.

use crate::context::{Context, DeviceType};
use crate::error::Result;
use crate::kernels::sparse::list_for;
use crate::ndarray::Dense;
use crate::ndarray::sparse::Sum;

/// Where values that belong on `context` are sent from and received.
pub fn host_for(context: Context) -> Context {
    if context.is_gpu() { Context { device_type: DeviceType::CpuPinned, id: context.id } } else { context }
}

/// The array, or a copy of it, contiguous and on the host.
pub fn on_host(array: &Dense) -> Result<Dense> {
    Ok(array.packed_near(host_for(array.context()))?.into_owned())
}

/// A lone term on the host is sent from where it is.
pub fn sum_on_host(sum: Sum) -> Result<Dense> {
    match sum.only_term() {
        Some(term) => on_host(term),
        None => on_host(&sum.compute()?),
    }
}

/// Room to receive so many row ids.
pub fn room_for_ids(count: usize) -> Result<Vec<i64>> {
    let mut ids = list_for(count)?;
    ids.resize(count, 0);
    Ok(ids)
}
