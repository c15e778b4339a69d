//! Memory that a GPU can use, with the work still queued on it.

use std::time::Instant;

use super::cache::Block;
use super::handover::Exports;
use super::history::{History, Marks, Role};
use super::mark::Mark;
use super::{Drain, Gpu, StreamId, driver};
use crate::error::Result;
use crate::platform;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Device,
    /// Page-locked host memory. Only copies are given it, since a kernel may need another address for it.
    Pinned,
    /// Memory that migrates between the host and the devices.
    Managed,
}

pub struct Region {
    gpu: Gpu,
    space: Space,
    pub(super) history: History,
    /// `None` for another library's memory, and for none at all.
    block: Option<Block>,
    pub(super) exports: Exports,
}

impl Region {
    /// Takes memory from the pool.
    ///
    /// With the stream of its `first_use`, earlier work may still be queued on it, as its history says. So its
    /// address must not be given to anyone who does not wait.
    pub fn allocate(gpu: Gpu, space: Space, bytes: usize, first_use: Option<StreamId>, drain: Drain) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self::borrowed(gpu, space));
        }
        let mut block = gpu.pool(space).take(&gpu, bytes, first_use.map(|stream| gpu.lane(stream)), drain)?;
        let history = History::inherit(std::mem::take(&mut block.marks));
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

    /// The start of memory that we allocated, and null for another library's.
    pub fn data(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.block.as_ref().map_or(0, |block| block.address as usize))
    }

    /// Waits on the host for the work that `role` conflicts with. Returns `false` if the deadline comes
    /// first. Work that failed is reported once.
    pub fn wait(&self, role: Role, deadline: Option<Instant>) -> Result<bool> {
        driver::check_present()?;
        let marks = self.history.before(role, None);
        let reached = marks.iter().try_fold(true, |so_far, mark| match deadline {
            Some(deadline) => Ok(so_far && platform::poll_until(deadline, || mark.poll())?),
            None => mark.wait().map(|()| true),
        });
        self.history.forget_ended(&marks);
        reached.map_err(Into::into)
    }

    /// Whether `wait` is known to return at once. Asks the driver nothing.
    pub fn is_known_ready(&self, role: Role) -> bool {
        !super::is_gone() && self.history.before(role, None).is_empty()
    }

    /// Ends our use of another library's memory. Returns the work that it must outlive, if there may be any.
    pub fn take_unfinished(&mut self) -> Option<Unfinished> {
        Some(self.history.take_unfinished()).filter(|marks| !marks.is_empty()).map(Unfinished)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(mut block) = self.block.take().filter(|_| !super::is_gone()) {
            block.marks = self.history.take_unfinished();
            self.gpu.pool(self.space).give_back(block, self.exports.consumers());
        }
    }
}

/// Work of ours that may still be queued on memory which we have let go of.
#[derive(Clone)]
pub struct Unfinished(Marks);

impl Unfinished {
    /// Never blocks.
    pub fn is_over(&self) -> bool {
        self.0.iter().all(Mark::is_over)
    }

    /// Returns whether the work is over. It is not while it is being captured.
    pub fn wait(&self) -> bool {
        self.0.iter().try_for_each(Mark::wait_until_over).is_ok()
    }
}
