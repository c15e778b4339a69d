//! The GPU's side of a function that a caller pushed to the engine.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;

use super::SharedStorage;
use super::gpu::{drain, limit_held_loans, role};
use crate::context::Context;
use crate::device::cuda::{Drain, Gpu, LentStream, Region, Role};
use crate::engine::Access;
use crate::error::Result;

pub struct PushedWork {
    /// `None` for a function on the host.
    gpu: Option<Gpu>,
    uses: Vec<(SharedStorage, Access)>,
    stream: Mutex<Option<LentStream>>,
}

impl PushedWork {
    /// Returns `None` if no GPU is involved.
    #[inline]
    pub fn new<'a>(
        context: Context,
        uses: impl Iterator<Item = (&'a SharedStorage, Access)> + Clone,
    ) -> Result<Option<Arc<Self>>> {
        if !context.is_gpu() && uses.clone().all(|(storage, _)| storage.region().is_none()) {
            return Ok(None);
        }
        let gpu = context.is_gpu().then(|| Gpu::get(context.id)).transpose()?;
        if let Some(gpu) = gpu.as_ref().filter(|_| drain() == Drain::Allowed) {
            // A program that allocates only inside its functions would otherwise never get exported blocks back.
            gpu.reclaim_if_due()?;
            limit_held_loans(gpu, uses.clone().map(|(storage, _)| &**storage))?;
        }
        let uses = uses.map(|(storage, access)| (storage.clone(), access)).collect();
        Ok(Some(Arc::new(Self { gpu, uses, stream: Mutex::new(None) })))
    }

    fn regions(&self) -> impl Iterator<Item = (&Region, Role)> + Clone {
        self.uses.iter().filter_map(|(storage, access)| Some((storage.region()?, role(*access))))
    }

    /// Calls `function` with the run context's stream, which follows the GPU work on the arrays. On the host
    /// there is none, and that work is waited for.
    pub fn run(self: Arc<Self>, function: impl FnOnce(*mut c_void)) -> Result<()> {
        let Some(gpu) = &self.gpu else {
            self.regions().try_for_each(|(region, role)| region.wait(role, None).map(drop))?;
            // The function may complete the operation, after which the arrays must not be held.
            drop(self);
            function(std::ptr::null_mut());
            return Ok(());
        };
        let stream = LentStream::new(gpu.clone(), self.regions())?;
        let run = stream.runner();
        *self.stream.lock() = Some(stream);
        drop(self);
        run(function)
    }

    /// Counts what the function has queued as work on the arrays. Makes no driver call.
    pub fn end(&self) {
        self.stream.lock().take().into_iter().for_each(|stream| stream.end(self.regions()));
    }

    /// Plain host memory has no events, so work that was queued on any must be over before the next task
    /// starts.
    pub fn finish_with_host_memory(&self) -> Result<()> {
        match &*self.stream.lock() {
            Some(stream) if self.regions().count() < self.uses.len() => stream.finish(),
            _ => Ok(()),
        }
    }
}
