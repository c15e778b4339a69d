//! Storage that a GPU can use, and the GPU work on it.
//!
//! The engine orders the host's side of things: who may queue work, or touch the memory, next. The region's
//! events order the GPU's side. So whoever has their turn in the engine must still follow the events, on a
//! stream or by a wait.

use std::time::Instant;

use smallvec::SmallVec;

use super::{Loan, Owner, Storage, release};
use crate::context::{Context, DeviceType};
use crate::device::cuda::{self, Drain, Gpu, Region, Role, Space, Stream, StreamId};
use crate::engine::{self, Access, Turn, Use};
use crate::error::{Result, error};
use crate::interrupt;

/// GPU, pinned or managed memory, ours unless it is on loan.
pub(super) struct GpuMemory {
    pub region: Region,
    pub loan: Option<Loan>,
    pub bytes: usize,
}

impl Drop for GpuMemory {
    /// Makes no driver call, since a deleter or a completion may come from a stream callback.
    #[inline(never)]
    fn drop(&mut self) {
        let Some(loan) = self.loan.take() else { return };
        if cuda::is_gone() {
            // The producer's deleter would call the driver.
            return std::mem::forget(loan);
        }
        if let Some(work) = self.region.take_unfinished() {
            loan.end_after(work, self.bytes);
        }
    }
}

pub(super) fn drain() -> Drain {
    if engine::is_lent_thread() { Drain::Forbidden } else { Drain::Allowed }
}

pub(super) fn space_of(context: Context) -> Space {
    if context.device_type == DeviceType::CpuPinned { Space::Pinned } else { Space::Device }
}

pub(super) fn role(access: Access) -> Role {
    if access == Access::Read { Role::Read } else { Role::Write }
}

impl Storage {
    /// With this thread's or its task's turn taken, waits until the host may touch the memory.
    #[inline]
    pub fn wait_for_gpu(&self, access: Access, deadline: Option<Instant>) -> Result<bool> {
        self.region().map_or(Ok(true), |region| region.wait(role(access), deadline))
    }

    /// As [`Self::wait_for_gpu`], for a thread that has no turn, so that an interrupt can end the wait.
    #[inline]
    pub fn await_gpu(&self, access: Access, deadline: Option<Instant>) -> Result<bool> {
        if self.region().is_some() && interrupt::is_possible() {
            return interrupt::in_slices(deadline, |until| self.wait_for_gpu(access, Some(until)));
        }
        self.wait_for_gpu(access, deadline)
    }

    /// Whether [`Self::wait_for_gpu`] is known to return at once.
    #[inline]
    pub fn is_clear_of_gpu(&self, access: Access) -> bool {
        self.region().is_none_or(|region| region.is_known_ready(role(access)))
    }

    fn gpu_region(&self) -> Result<&Region> {
        self.region().ok_or_else(|| {
            let context = self.context;
            error!(Value, "the array is on the CPU, in {context}, so it has no stream; use MXNDArrayWaitToWrite")
        })
    }

    /// Orders a consumer after all our earlier work on the memory.
    pub fn hand_to(&self, consumer: Consumer) -> Result<()> {
        let region = self.gpu_region()?;
        region.note_consumer(if let Consumer::On(stream) = consumer { Some(stream) } else { None });
        let wait_for_host = || engine::wait(&[self.used_for(Access::Write)], None);
        match consumer {
            Consumer::Unordered => Ok(()),
            Consumer::On(stream) => wait_for_host().and_then(|_| region.hold_back(stream)),
            Consumer::OnAnyStream => wait_for_host().and_then(|_| self.await_gpu(Access::Write, None)).map(drop),
        }
    }

    /// Orders the current stream for a caller's own kernels on the memory, which then count as ours. Returns the stream.
    pub fn use_on_current_stream(&self, access: Access) -> Result<StreamId> {
        let region = self.gpu_region()?;
        let (stream, uses) = (region.gpu().current_stream(), [self.used_for(access)]);
        limit_held_loans(region.gpu(), [self].into_iter())?;
        let _turn = Turn::take(&uses)?;
        region.note_consumer(Some(stream));
        region.open_use(stream, role(access), false)?;
        if access == Access::Write {
            self.note_write(usize::MAX);
        }
        Ok(stream)
    }
}

/// Comes before work is queued on `storages`. If a producer's memory is among them, and too much of that already waits
/// for our work, the host waits for the oldest.
pub(super) fn limit_held_loans<'a>(gpu: &Gpu, mut storages: impl Iterator<Item = &'a Storage>) -> Result<()> {
    let is_borrowed = |storage: &Storage| matches!(&storage.owner, Owner::Cuda(memory) if memory.loan.is_some());
    if !engine::is_lent_thread() && storages.any(is_borrowed) {
        release::make_room(gpu.memory_bound()?);
    }
    Ok(())
}

/// Where another library is going to use an array.
#[derive(Clone, Copy)]
pub enum Consumer {
    /// It sees to the ordering itself.
    Unordered,
    On(StreamId),
    /// Its stream is unknown, so the host waits.
    OnAnyStream,
}

/// Waits for the host's work on `uses`, then has `work` queue on the current stream, behind their GPU work.
///
/// Storage in plain host memory is held only until `work` returns, so it must finish with it. `vars` are the claims
/// of `uses` on the engine.
pub fn issue<T>(
    gpu: &Gpu,
    uses: &[(&Storage, Access)],
    vars: &[Use],
    work: impl FnOnce(&Stream) -> Result<T>,
) -> Result<T> {
    limit_held_loans(gpu, uses.iter().map(|(storage, _)| *storage))?;
    let regions = uses.iter().filter_map(|(storage, access)| Some((storage.region()?, role(*access))));
    Turn::take(vars)?.spend(|| gpu.issue(regions, drain(), work))
}

/// Waits for the work on every GPU. Without a deadline that is all work in our contexts, which also frees the
/// exported memory that waited for it. With one it is our own work alone, as nothing else can be polled.
pub fn wait_for_gpus(deadline: Option<Instant>) -> Result<bool> {
    let wait = |gpu: Gpu| match deadline {
        Some(_) => interrupt::poll(deadline, || gpu.is_idle()),
        None => {
            // No interrupt ends the driver's wait, so our own work is polled first. Polling stops when another thread
            // queues more, which could keep it going for ever.
            if interrupt::is_possible() {
                let queued = gpu.work_count();
                interrupt::poll(None, || Ok(gpu.is_idle()? || gpu.work_count() != queued))?;
            }
            gpu.drain().map(|()| true)
        }
    };
    // One broken device must not keep the others from being waited for.
    let outcomes: SmallVec<[_; 4]> = cuda::open_gpus().map(wait).collect();
    outcomes.into_iter().try_fold(true, |all, done| Ok(done? && all))
}

/// Makes a change of context, and then calls the deleters that were waiting for work in the old one, so that
/// its owner may destroy it.
pub fn change_context(change: impl FnOnce() -> Result<()>) -> Result<()> {
    change()?;
    if !engine::is_lent_thread() {
        release::flush();
    }
    Ok(())
}
