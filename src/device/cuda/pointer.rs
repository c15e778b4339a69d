//! Checks with the driver that a producer's pointer is where the producer says, and that mxbridge's context can use it.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{from_mut, null_mut};

use cust::sys::{self, CUcontext, CUmemorytype, CUpointer_attribute};

use super::driver_error::{Check, INVALID_CONTEXT};
use super::{Gpu, Region, Space, devices};
use crate::error::{Result, bail, ensure};

struct Attributes {
    /// `None` if CUDA does not know the address.
    space: Option<Space>,
    device: c_int,
    /// Null for memory of the stream-ordered allocator and for memory mapped by hand.
    context: CUcontext,
}

fn attributes(data: *const u8) -> Result<Attributes> {
    use CUpointer_attribute::*;
    devices::check_id(0)?;
    // The attributes are read as integers, since a newer driver's value might be invalid for `cust`'s enums.
    let (mut kind, mut is_managed, mut device): (c_uint, c_uint, c_int) = (0, 0, 0);
    let mut context: CUcontext = null_mut();
    let mut keys = [
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    ];
    let mut values: [*mut c_void; 4] = [
        from_mut(&mut context).cast(),
        from_mut(&mut kind).cast(),
        from_mut(&mut is_managed).cast(),
        from_mut(&mut device).cast(),
    ];
    // SAFETY: each value has the type that its key calls for. The address is only looked up.
    let mut ask =
        || unsafe { sys::cuPointerGetAttributes(4, keys.as_mut_ptr(), values.as_mut_ptr(), data.addr() as u64) };
    match ask().check() {
        // NVIDIA's reference leaves open whether the call needs a current context. Any context will do.
        Err(error) if error.code == INVALID_CONTEXT => {
            Gpu::get(0)?.context.enter().and_then(|_entered| ask().check())?;
        }
        result => result?,
    }
    let space = match kind {
        _ if is_managed != 0 => Some(Space::Managed),
        _ if kind == CUmemorytype::CU_MEMORYTYPE_DEVICE as c_uint => Some(Space::Device),
        _ if kind == CUmemorytype::CU_MEMORYTYPE_HOST as c_uint => Some(Space::Pinned),
        _ => None,
    };
    Ok(Attributes { space, device, context })
}

/// What kind of memory is at `data`, and the device that it was allocated for.
pub fn locate(data: *const u8) -> Result<(Space, i32)> {
    let Attributes { space, device, .. } = attributes(data)?;
    let Some(space) = space else { bail!(Buffer, "{data:p} is not device, pinned or managed memory") };
    Ok((space, device.max(0)))
}

impl Region {
    /// A region for borrowed memory that its producer says is in `space`, on the device `id`. `data` is the address of
    /// the first element, or `None` for an empty tensor, which is not checked.
    pub fn import(data: Option<*const u8>, space: Space, id: i32) -> Result<Self> {
        let Some(data) = data else { return Ok(Self::borrowed(Gpu::get(id)?, space)) };
        devices::check_id(id)?;
        let Attributes { space: found, device, context } = attributes(data)?;
        let gpu = match (space, found) {
            (Space::Device, Some(Space::Device)) => {
                let gpu = Gpu::get(id)?;
                ensure!(device == id, Buffer, "the tensor is said to be on gpu({id}), but is on gpu({device})");
                ensure!(
                    context.is_null() || context == gpu.context.handle(),
                    Buffer,
                    "the tensor's memory belongs to the CUDA context {context:p}, and gpu({id}) uses {:p}; \
                     call MXCUDAContextAttach with that context first, or have the producer use ours, from \
                     MXCUDAContextGet",
                    gpu.context_handle()
                );
                gpu
            }
            // With a managed-memory allocator, PyTorch still describes its tensors as device memory.
            (Space::Device, Some(Space::Managed)) => Gpu::get(id)?,
            (Space::Managed, Some(Space::Managed)) | (Space::Pinned, Some(Space::Pinned)) => Gpu::get(device.max(0))?,
            _ => {
                bail!(Buffer, "the tensor is said to be in {}, but {data:p} is {}", name(Some(space)), name(found))
            }
        };
        Ok(Self::borrowed(gpu, space))
    }
}

fn name(space: Option<Space>) -> &'static str {
    match space {
        Some(Space::Device) => "device memory",
        Some(Space::Pinned) => "pinned memory",
        Some(Space::Managed) => "managed memory",
        None => "memory that CUDA does not know",
    }
}
