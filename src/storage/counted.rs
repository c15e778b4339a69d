//! Counts the bytes of the storage that mxbridge allocated and that is still in use, for each device.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::context::{Context, DeviceType};
use crate::observe::profiler;

/// MXNet's profiler calls the three kinds of host memory this. The GPUs' counts follow theirs.
const HOST_NAMES: [&str; 3] = ["cpu/0", "cpu pinned/", "cpu shared/"];
const DEVICES: usize = 1 << u8::BITS;

static BYTES: [AtomicUsize; DEVICES] = [const { AtomicUsize::new(0) }; DEVICES];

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
        BYTES[usize::from(device)].fetch_add(bytes, Relaxed);
        note_change(device.into());
        Self { bytes, device }
    }
}

impl Drop for Counted {
    #[inline(always)]
    fn drop(&mut self) {
        if self.bytes > 0 {
            BYTES[usize::from(self.device)].fetch_sub(self.bytes, Relaxed);
            note_change(self.device.into());
        }
    }
}

#[inline(always)]
fn note_change(device: usize) {
    let name = move || {
        HOST_NAMES.get(device).map_or_else(|| format!("gpu/{}", device - HOST_NAMES.len()), |&name| name.into())
    };
    profiler::note_memory(name, move || BYTES[device].load(Relaxed));
}

/// The bytes on all devices together.
pub fn allocated_bytes() -> usize {
    BYTES.iter().map(|bytes| bytes.load(Relaxed)).sum()
}
