//! Counts the bytes of the storage that mxbridge allocated and that is still in use, for each device.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use crate::context::{Context, DeviceType};
use crate::observe::profiler;
use crate::platform::Striped;

/// MXNet's profiler calls the three kinds of host memory this. The GPUs' counts follow theirs.
const HOST_NAMES: [&str; 3] = ["cpu/0", "cpu pinned/", "cpu shared/"];
const DEVICES: usize = 1 << u8::BITS;

/// The count of device 0, plain host memory, which threads allocate too often to share one number.
static HOST_BYTES: Striped<AtomicIsize> = Striped::zero();
static OTHER_BYTES: [AtomicIsize; DEVICES] = [const { AtomicIsize::new(0) }; DEVICES];

/// A number of bytes that count towards [`allocated_bytes`] until this is dropped.
#[derive(Default)]
pub(super) struct Counted {
    bytes: usize,
    device: u8,
}

impl Counted {
    #[inline(always)]
    pub fn new(bytes: usize, context: Context) -> Self {
        let device = match context.device_type {
            DeviceType::Cpu => 0,
            DeviceType::CpuPinned => 1,
            DeviceType::CpuShared => 2,
            DeviceType::Gpu => (HOST_NAMES.len() + context.id as usize).min(DEVICES - 1) as u8,
        };
        count(device.into(), bytes.cast_signed());
        Self { bytes, device }
    }
}

impl Drop for Counted {
    #[inline(always)]
    fn drop(&mut self) {
        if self.bytes > 0 {
            count(self.device.into(), -self.bytes.cast_signed());
        }
    }
}

#[inline(always)]
fn count(device: usize, change: isize) {
    if device == 0 { HOST_BYTES.own() } else { &OTHER_BYTES[device] }.fetch_add(change, Relaxed);
    let name = move || {
        HOST_NAMES.get(device).map_or_else(|| format!("gpu/{}", device - HOST_NAMES.len()), |&name| name.into())
    };
    profiler::note_memory(name, move || bytes_on(device));
}

fn bytes_on(device: usize) -> usize {
    let load = |bytes: &AtomicIsize| bytes.load(Relaxed);
    // While other threads run, the sum may see a free without its allocation.
    if device == 0 { HOST_BYTES.iter().map(load).sum() } else { load(&OTHER_BYTES[device]) }.max(0).cast_unsigned()
}

/// The bytes on all devices together.
pub fn allocated_bytes() -> usize {
    (0..DEVICES).map(bytes_on).sum()
}
