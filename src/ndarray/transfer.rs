//! Copies arrays to, from and between GPUs.
//!
//! Only contiguous bytes move between devices. A strided array is packed or unpacked on its own device.

use super::{Dense, Overwrite, compute_elementwise_on_gpu};
use crate::context::{Context, DeviceType};
use crate::device::cuda::{Region, Space};
use crate::engine::Access;
use crate::error::Result;
use crate::kernels::gpu;
use crate::{interrupt, storage};

impl Dense {
    /// Copies from an array of the same shape and dtype. At least one of the two is on a GPU.
    pub(super) fn transfer_from(&self, source: &Self) -> Result<()> {
        let scalar = self.scalar()?;
        self.check_writable()?;
        if self.context() == source.context() {
            let is_in_place = self.has_same_elements(source);
            return compute_elementwise_on_gpu(&[source], Overwrite(self), |launch| {
                if is_in_place { Ok(()) } else { gpu::copy(launch) }
            });
        }
        // The owner of exposed pinned memory may refill it as soon as this returns, while an asynchronous copy would
        // still be reading it. Staging it on the host is quicker than a wait for the stream may be.
        let needs_staging = source.context().device_type == DeviceType::CpuPinned && source.storage().is_exposed();
        // Arrays on different devices can overlap, since managed memory can be imported for the host and for a GPU.
        if needs_staging || !source.layout().is_contiguous() || self.may_overlap(source) {
            return self.transfer_from(&source.duplicate(source.context_for_packing())?);
        }
        if !self.layout().is_contiguous() {
            let packed = Self::empty(self.shape(), scalar, self.context_for_packing())?;
            packed.transfer_bytes_from(source)?;
            return self.copy_from(&packed);
        }
        self.transfer_bytes_from(source)
    }

    fn context_for_packing(&self) -> Context {
        match self.context().device_type {
            DeviceType::Gpu | DeviceType::CpuPinned => self.context(),
            DeviceType::Cpu | DeviceType::CpuShared => Context::CPU,
        }
    }

    /// Copies between contiguous arrays of one size that do not overlap.
    fn transfer_bytes_from(&self, source: &Self) -> Result<()> {
        let bytes = self.layout().size() * self.scalar()?.size();
        assert!(self.layout().is_contiguous() && source.layout().is_contiguous());
        assert_eq!(source.layout().size() * source.scalar()?.size(), bytes);
        let gpu = if self.context().is_gpu() { self.gpu() } else { source.gpu() }?;
        let uses = [(&**source.storage(), Access::Read), (&**self.storage(), Access::Write)];
        let [from_space, to_space] = uses.map(|(storage, _)| storage.region().map(Region::space));
        let (to, from) = (self.data(), source.data());
        if to_space.is_none() && interrupt::is_possible() {
            // A copy to pageable memory waits for the source inside the driver, where it cannot be interrupted.
            source.wait(Access::Read, None)?;
        }
        let vars = [source.used_for(Access::Read), self.overwritten()];
        // SAFETY: each array is `bytes` contiguous bytes, as asserted. The stream follows the earlier work on both,
        // and a copy of pageable or exposed host memory finishes before the grant ends.
        storage::enqueue(gpu, &uses, &vars, |stream| unsafe {
            match from_space.zip(to_space) {
                _ if bytes == 0 => Ok(()),
                None => stream.copy_and_wait(to, from, bytes),
                Some((_, Space::Pinned)) if self.storage().is_exposed() => stream.copy_and_wait(to, from, bytes),
                Some((Space::Device, Space::Device)) => stream.copy_from_peer(to, source.gpu()?, from, bytes),
                Some(_) => stream.copy(to, from, bytes),
            }
        })?;
        self.note_write();
        Ok(())
    }
}
