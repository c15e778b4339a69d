//! Where a key's value is kept and its pushes are summed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::entry::Entry;
use crate::context::{Context, DeviceType};

/// The number of load counters. GPUs whose ids differ by this share a counter, which only makes the spread less even.
const COUNTED_GPUS: usize = 64;

pub struct Placement {
    sums_on_gpu: bool,
    /// For each GPU, the bytes of the keys that are summed there.
    loads: [AtomicUsize; COUNTED_GPUS],
}

impl Placement {
    pub fn new(sums_on_gpu: bool) -> Self {
        Self { sums_on_gpu, loads: [const { AtomicUsize::new(0) }; COUNTED_GPUS] }
    }

    pub fn for_initial(&self, value: Context) -> Context {
        if self.sums_on_gpu && value.is_gpu() { value } else { Context::CPU }
    }

    /// Where to sum a push. The first push from a GPU decides for good, so the stored value moves at most once.
    pub fn for_sum(&self, entry: &Entry, values: impl Iterator<Item = Context>) -> Context {
        if let Some(sum_context) = entry.sum_context.get() {
            return *sum_context;
        }
        let load = |gpu: &Context| &self.loads[gpu.id as usize % COUNTED_GPUS];
        let Some(gpu) = values.filter(|value| value.is_gpu()).min_by_key(|gpu| load(gpu).load(Relaxed)) else {
            return entry.value().context();
        };
        *entry.sum_context.get_or_init(|| {
            if !self.sums_on_gpu {
                // Copies between a GPU and pinned memory are asynchronous.
                return Box::new(Context { device_type: DeviceType::CpuPinned, id: gpu.id });
            }
            load(&gpu).fetch_add(entry.bytes(), Relaxed);
            Box::new(gpu)
        })
    }
}
