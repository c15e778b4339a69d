//! Orders a callback task against the GPU work on its arrays, and gives it a stream if it runs on a GPU context.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;

use super::SharedStorage;
use super::gpu::{drain_permission, limit_borrowed_memory, role};
use crate::context::Context;
use crate::device::cuda::{CallbackStream, Drain, Gpu, Region, Role};
use crate::engine::Access;
use crate::error::Result;

pub struct CallbackGpuWork {
    /// `None` for a callback on a host context.
    gpu: Option<Gpu>,
    uses: Vec<(SharedStorage, Access)>,
    stream: Mutex<Option<CallbackStream>>,
}

impl CallbackGpuWork {
    /// Returns `None` if no GPU is involved.
    pub fn new<'a>(
        context: Context,
        uses: impl Iterator<Item = (&'a SharedStorage, Access)> + Clone,
    ) -> Result<Option<Arc<Self>>> {
        if !context.is_gpu() && uses.clone().all(|(storage, _)| storage.region().is_none()) {
            return Ok(None);
        }
        let gpu = context.is_gpu().then(|| Gpu::get(context.id)).transpose()?;
        if let Some(gpu) = gpu.as_ref().filter(|_| drain_permission() == Drain::Allowed) {
            // Callbacks may not drain the device, so a program that allocates only inside them would otherwise never
            // get exported blocks back into the pool.
            gpu.reclaim_if_due()?;
            limit_borrowed_memory(gpu, uses.clone().map(|(storage, _)| &**storage))?;
        }
        let uses = uses.map(|(storage, access)| (storage.clone(), access)).collect();
        Ok(Some(Arc::new(Self { gpu, uses, stream: Mutex::new(None) })))
    }

    fn regions(&self) -> impl Iterator<Item = (&Region, Role)> + Clone {
        self.uses.iter().filter_map(|(storage, access)| Some((storage.region()?, role(*access))))
    }

    /// Calls `function` with a stream that waits for the earlier GPU work on the arrays. On a host context this thread
    /// waits for that work instead, and the stream is NULL.
    pub fn run(self: Arc<Self>, function: impl FnOnce(*mut c_void)) -> Result<()> {
        let Some(gpu) = &self.gpu else {
            self.regions().try_for_each(|(region, role)| region.wait(role, None).map(drop))?;
            // The callback may complete its task, after which this frame must not keep the arrays alive.
            drop(self);
            function(std::ptr::null_mut());
            return Ok(());
        };
        let stream = CallbackStream::new(gpu.clone(), self.regions())?;
        let run = stream.runner();
        *self.stream.lock() = Some(stream);
        drop(self);
        run(function)
    }

    /// Records what the callback has enqueued as GPU work on the arrays. Makes no driver call.
    pub fn end(&self) {
        self.stream.lock().take().into_iter().for_each(|stream| stream.end(self.regions()));
    }

    /// Waits for the callback's stream if any array is in plain host memory. Such memory has no sync points, so the GPU
    /// work on it must be over before the next task starts.
    pub fn finish_with_host_memory(&self) -> Result<()> {
        match &*self.stream.lock() {
            Some(stream) if self.regions().count() < self.uses.len() => stream.finish(),
            _ => Ok(()),
        }
    }
}
