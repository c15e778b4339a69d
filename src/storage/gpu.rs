//! Storage that a GPU can use, and the GPU work on it.
//!
//! The engine orders the host's side: who may enqueue work, or touch the memory, next. The region's sync points order
//! the GPU's side. So the holder of a grant must still wait for the sync points, on a stream or on the host.

use std::time::Instant;

use super::{ForeignOwner, Owner, Storage, release};
use crate::context::{Context, DeviceType};
use crate::device::cuda::{self, Drain, Gpu, Region, Role, Space, Stream, StreamId};
use crate::engine::{self, Access, Grant, Use};
use crate::error::{Result, error};
use crate::interrupt;
use crate::observe::waits::Blocked;

/// Device, pinned or managed memory, which is either from a pool or borrowed from a producer.
pub(super) struct GpuMemory {
    pub region: Region,
    pub foreign_owner: Option<ForeignOwner>,
    pub bytes: usize,
}

impl Drop for GpuMemory {
    /// Makes no driver call, since a deleter or a completion may come from a stream callback.
    #[inline(never)]
    fn drop(&mut self) {
        let Some(foreign_owner) = self.foreign_owner.take() else { return };
        if cuda::is_unusable() {
            // The producer's deleter would call the driver.
            return std::mem::forget(foreign_owner);
        }
        if let Some(work) = self.region.take_unfinished() {
            foreign_owner.release_after(work, self.bytes);
        }
    }
}

/// Whether this thread may drain a context. A thread that is running the engine's tasks may not.
pub(super) fn drain_permission() -> Drain {
    if engine::is_engine_thread() { Drain::Forbidden } else { Drain::Allowed }
}

pub(super) fn space_of(context: Context) -> Space {
    if context.device_type == DeviceType::CpuPinned { Space::Pinned } else { Space::Device }
}

pub(super) fn role(access: Access) -> Role {
    if access == Access::Read { Role::Read } else { Role::Write }
}

impl Storage {
    /// Waits for the GPU work that `access` conflicts with, after which the host may touch the memory. The caller holds
    /// a grant. Returns `false` if the deadline comes first.
    pub fn wait_for_gpu(&self, access: Access, deadline: Option<Instant>) -> Result<bool> {
        self.region().map_or(Ok(true), |region| region.wait(role(access), deadline))
    }

    /// As [`Self::wait_for_gpu`], but an interrupt can end the wait. The caller must hold no grant.
    pub fn wait_for_gpu_interruptibly(&self, access: Access, deadline: Option<Instant>) -> Result<bool> {
        if self.region().is_some() && interrupt::is_possible() {
            let _blocked = (!self.is_gpu_known_done(access)).then(Blocked::on_gpu);
            return interrupt::in_slices(deadline, |until| self.wait_for_gpu(access, Some(until)));
        }
        self.wait_for_gpu(access, deadline)
    }

    /// Whether [`Self::wait_for_gpu`] is known to return at once.
    pub fn is_gpu_known_done(&self, access: Access) -> bool {
        self.region().is_none_or(|region| region.is_known_ready(role(access)))
    }

    fn gpu_region(&self) -> Result<&Region> {
        self.region().ok_or_else(|| {
            let context = self.context;
            error!(Value, "the array is on the CPU, in {context}, so it has no stream; use MXNDArrayWaitToWrite")
        })
    }

    /// Makes a stream dependency: orders a consumer after all of mxbridge's earlier work on the memory. The host waits
    /// for the engine's tasks, and the consumer's stream for the GPU work.
    pub fn order_consumer(&self, consumer: Consumer) -> Result<()> {
        let region = self.gpu_region()?;
        region.note_consumer(if let Consumer::On(stream) = consumer { Some(stream) } else { None });
        let wait_for_host = || engine::wait(&[self.used_for(Access::Write)], None);
        match consumer {
            Consumer::Unordered => Ok(()),
            Consumer::On(stream) => wait_for_host().and_then(|_| region.stream_wait_events(stream)),
            Consumer::OnAnyStream => {
                wait_for_host().and_then(|_| self.wait_for_gpu_interruptibly(Access::Write, None)).map(drop)
            }
        }
    }

    /// Prepares the current stream for a caller's own kernels on the memory, which then count as mxbridge's work.
    /// Returns the stream.
    pub fn use_on_current_stream(&self, access: Access) -> Result<StreamId> {
        let region = self.gpu_region()?;
        let (stream, uses) = (region.gpu().current_stream(), [self.used_for(access)]);
        limit_borrowed_memory(region.gpu(), [self].into_iter())?;
        let _grant = Grant::acquire(&uses)?;
        region.note_consumer(Some(stream));
        region.begin_external_use(stream, role(access), false)?;
        if access == Access::Write {
            self.note_write(usize::MAX);
        }
        Ok(stream)
    }
}

/// Applies back-pressure before work is enqueued on `storages`. If any of them is borrowed, and too much borrowed
/// memory is already waiting for GPU work before its deleter can run, the host waits for the oldest.
pub(super) fn limit_borrowed_memory<'a>(gpu: &Gpu, mut storages: impl Iterator<Item = &'a Storage>) -> Result<()> {
    let is_borrowed =
        |storage: &Storage| matches!(&storage.owner, Owner::Cuda(memory) if memory.foreign_owner.is_some());
    if !engine::is_engine_thread() && storages.any(is_borrowed) {
        release::limit_pending(gpu.memory_bound()?);
    }
    Ok(())
}

/// Where another library is going to use an array.
#[derive(Clone, Copy)]
pub enum Consumer {
    /// The consumer does its own ordering.
    Unordered,
    On(StreamId),
    /// The consumer's stream is unknown, so the host waits.
    OnAnyStream,
}

/// Acquires a grant on `vars`, which are the engine's variables for `uses`. Then calls `work` to enqueue on the current
/// stream, after the GPU work that `uses` conflict with.
///
/// Plain host memory has no sync points, so `work` must have finished with any such storage when it returns.
pub fn enqueue<T>(
    gpu: &Gpu,
    uses: &[(&Storage, Access)],
    vars: &[Use],
    work: impl FnOnce(&Stream) -> Result<T>,
) -> Result<T> {
    limit_borrowed_memory(gpu, uses.iter().map(|(storage, _)| *storage))?;
    let regions = uses.iter().filter_map(|(storage, access)| Some((storage.region()?, role(*access))));
    Grant::acquire(vars)?.run(|| gpu.enqueue(regions, drain_permission(), work))
}

/// Waits for the work on every GPU. Without a deadline it drains each context, which also reclaims exported blocks.
/// With a deadline it waits only for mxbridge's own work, since nothing else can be polled.
pub fn wait_for_gpus(deadline: Option<Instant>) -> Result<bool> {
    let wait = |gpu: Gpu| match deadline {
        Some(_) => interrupt::poll(deadline, || gpu.is_idle()),
        None => {
            // A drain cannot be interrupted, so mxbridge's own work is polled first. Polling stops when another thread
            // enqueues more, which could otherwise keep it going for ever.
            if interrupt::is_possible() {
                let (queued, _blocked) = (gpu.work_count(), Blocked::on_gpu());
                interrupt::poll(None, || Ok(gpu.is_idle()? || gpu.work_count() != queued))?;
            }
            gpu.drain().map(|()| true)
        }
    };
    // One broken device must not keep the others from being waited for.
    let outcomes: Vec<_> = cuda::open_gpus().map(wait).collect();
    outcomes.into_iter().try_fold(true, |all, done| Ok(done? && all))
}

/// Makes a change of context, and then calls the deleters that were waiting for work in the old context, so that its
/// owner may destroy it.
pub fn change_context(change: impl FnOnce() -> Result<()>) -> Result<()> {
    change()?;
    if !engine::is_engine_thread() {
        release::flush();
    }
    Ok(())
}
