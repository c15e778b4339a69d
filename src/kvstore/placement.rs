//! Where a key's value is kept and its pushes are summed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::entry::Entry;
use crate::context::{Context, DeviceType};

/// GPUs whose ids differ by this share a count, which can only make the spread less even.
const COUNTED_GPUS: usize = 64;

pub struct Placement {
    sums_on_gpu: bool,
    /// The bytes of the keys that each GPU is home to.
    loads: [AtomicUsize; COUNTED_GPUS],
}

impl Placement {
    pub fn new(sums_on_gpu: bool) -> Self {
        Self { sums_on_gpu, loads: [const { AtomicUsize::new(0) }; COUNTED_GPUS] }
    }

    pub fn for_initial(&self, value: Context) -> Context {
        if self.sums_on_gpu && value.is_gpu() { value } else { Context::CPU }
    }

    /// The first push that has a value on a GPU settles the place for good, so the stored value moves at most once.
    pub fn for_sum(&self, entry: &Entry, values: impl Iterator<Item = Context>) -> Context {
        if let Some(home) = entry.home.get() {
            return *home;
        }
        let load = |gpu: &Context| &self.loads[gpu.id as usize % COUNTED_GPUS];
        let Some(gpu) = values.filter(|value| value.is_gpu()).min_by_key(|gpu| load(gpu).load(Relaxed)) else {
            return entry.value().context();
        };
        *entry.home.get_or_init(|| {
            if !self.sums_on_gpu {
                // GPUs copy to and from pinned memory while the caller goes on.
                return Box::new(Context { device_type: DeviceType::CpuPinned, id: gpu.id });
            }
            load(&gpu).fetch_add(entry.bytes(), Relaxed);
            Box::new(gpu)
        })
    }
}
