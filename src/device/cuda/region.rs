//! Memory that a GPU can use, with the work still queued on it.

use std::time::Instant;

use super::cache::Block;
use super::handover::Exports;
use super::history::{History, Role};
use super::sync_point::{SyncPoints, are_finished, wait_until_finished};
use super::{Drain, Gpu, StreamId, driver};
use crate::error::Result;
use crate::platform;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Device,
    /// Pinned (page-locked) host memory. Only copies use it, since a kernel may need another address for it.
    Pinned,
    /// Memory that migrates between the host and the devices.
    Managed,
}

/// The GPU's side of one storage: the memory if mxbridge allocated it, and in any case the work on that memory.
pub struct Region {
    gpu: Gpu,
    space: Space,
    pub(super) history: History,
    /// `None` for borrowed memory, and for a region of zero bytes.
    block: Option<Block>,
    pub(super) exports: Exports,
}

impl Region {
    /// Takes memory from the pool.
    ///
    /// If `first_use` names the stream that will use the memory first, the block's previous owner may still have work
    /// queued on it. That work goes into the history, so every user of the address must wait for the history.
    pub fn allocate(gpu: Gpu, space: Space, bytes: usize, first_use: Option<StreamId>, drain: Drain) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self::borrowed(gpu, space));
        }
        let mut block = gpu.pool(space).take(&gpu, bytes, first_use.map(|stream| gpu.stream_key(stream)), drain)?;
        let history = History::inherit(std::mem::take(&mut block.points));
        Ok(Self { gpu, space, history, block: Some(block), exports: Exports::default() })
    }

    pub(super) fn borrowed(gpu: Gpu, space: Space) -> Self {
        Self { gpu, space, history: History::default(), block: None, exports: Exports::default() }
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn space(&self) -> Space {
        self.space
    }

    /// The start of the memory, or null if it is borrowed.
    pub fn data(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.block.as_ref().map_or(0, |block| block.address as usize))
    }

    /// Waits on the host for the work that `role` conflicts with. Returns `false` if the deadline comes first. Work
    /// that failed is reported once.
    pub fn wait(&self, role: Role, deadline: Option<Instant>) -> Result<bool> {
        driver::check_usable()?;
        let points = self.history.conflicts(role, None);
        let reached = points.iter().try_fold(true, |so_far, point| match deadline {
            Some(deadline) => Ok(so_far && platform::poll_until(deadline, || point.poll())?),
            None => point.wait().map(|()| true),
        });
        self.history.forget_finished(&points);
        reached.map_err(Into::into)
    }

    /// Whether [`Self::wait`] is known to return at once. Makes no driver call.
    pub fn is_known_ready(&self, role: Role) -> bool {
        !super::is_unusable() && self.history.conflicts(role, None).is_empty()
    }

    /// Ends mxbridge's use of borrowed memory. Returns the work that must finish before its deleter runs, if any.
    pub fn take_unfinished(&mut self) -> Option<Unfinished> {
        Some(self.history.take_unfinished()).filter(|points| !points.is_empty()).map(Unfinished)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(mut block) = self.block.take().filter(|_| !super::is_unusable()) {
            block.points = self.history.take_unfinished();
            self.gpu.pool(self.space).recycle(block, self.exports.consumers());
        }
    }
}

/// mxbridge's work that may still be queued on borrowed memory which no array refers to any more.
#[derive(Clone)]
pub struct Unfinished(SyncPoints);

impl Unfinished {
    /// Whether the work has finished. Never blocks.
    pub fn is_over(&self) -> bool {
        are_finished(&self.0)
    }

    /// Waits for the work. Returns `false` if it cannot be waited for, as while its stream is capturing.
    pub fn wait(&self) -> bool {
        wait_until_finished(&self.0).is_ok()
    }
}
