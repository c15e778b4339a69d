//! Queues work on a stream, behind the earlier work on the memory that it uses.

use std::cell::RefCell;
use std::ptr;

use bytemuck::Pod;
use cust::sys;

use super::capture::Capture;
use super::context::beside_captures;
use super::event::Covers;
use super::fault::{Check, Fault};
use super::history::{Marks, Role};
use super::mark::Mark;
use super::stream_id::Lane;
use super::{Drain, Gpu, Region, Space, StreamId, driver};
use crate::error::Result;

/// A stream while work is being queued on it. Its context is current.
pub struct Stream<'a> {
    gpu: &'a Gpu,
    lane: Lane,
    drain: Drain,
    scratch: RefCell<Vec<Region>>,
    /// The marks that the work comes after.
    followed: RefCell<Marks>,
}

impl Gpu {
    /// Has `work` queue on the current stream, after the GPU work that `uses` conflict with, and before any that is
    /// issued later. The caller sees to it that conflicting calls take turns.
    pub fn issue<'r, T>(
        &self,
        uses: impl Iterator<Item = (&'r Region, Role)> + Clone,
        drain: Drain,
        work: impl FnOnce(&Stream) -> Result<T>,
    ) -> Result<T> {
        const WHAT: &str = "an operator or a copy of mxbridge's";
        let (_entered, stream) = (self.context().enter()?, self.current_stream());
        Capture::of(stream)?.refuse(stream, WHAT)?;
        // A copy from a GPU that is capturing would run at once, ahead of the graph.
        let is_elsewhere = |region: &&Region| region.space() == Space::Device && region.gpu().id() != self.id();
        for region in uses.clone().map(|(region, _)| region).filter(is_elsewhere) {
            region.gpu().refuse_capture(WHAT)?;
        }
        self.issue_on(stream, uses, drain, work)
    }

    /// As [`Self::issue`], on any stream that is not capturing. The context must be current.
    pub(super) fn issue_on<'r, T>(
        &self,
        stream: StreamId,
        uses: impl Iterator<Item = (&'r Region, Role)> + Clone,
        drain: Drain,
        work: impl FnOnce(&Stream) -> Result<T>,
    ) -> Result<T> {
        let stream = Stream::new(self, stream, drain);
        stream.follow_all(uses.clone())?;
        // Work that fails half way has still queued something.
        let outcome = work(&stream);
        match Mark::record(self.events(), stream.lane, Covers::OurWork) {
            Ok(mark) => {
                let followed = stream.followed.borrow();
                uses.for_each(|(region, role)| region.history.add(&mark, role, &followed));
                stream.scratch.borrow().iter().for_each(|region| region.history.add(&mark, Role::Write, &followed));
            }
            // Work that nothing can be made to wait for must be over before anything else starts.
            Err(_) => stream.finish()?,
        }
        outcome
    }
}

impl<'a> Stream<'a> {
    pub(super) fn new(gpu: &'a Gpu, id: StreamId, drain: Drain) -> Self {
        Self { gpu, lane: gpu.lane(id), drain, scratch: RefCell::default(), followed: RefCell::default() }
    }

    pub fn gpu(&self) -> &Gpu {
        self.gpu
    }

    pub(super) fn id(&self) -> StreamId {
        self.lane.stream()
    }

    pub(super) fn follow_all<'r>(&self, uses: impl Iterator<Item = (&'r Region, Role)> + Clone) -> Result<(), Fault> {
        // A write's waits imply a read's, so work in place needs only those.
        let is_written = |region| uses.clone().any(|(other, role)| ptr::eq(region, other) && role != Role::Read);
        let mut needed = uses.clone().filter(|(region, role)| *role != Role::Read || !is_written(*region));
        needed.try_for_each(|(region, role)| self.follow(region, role))
    }

    fn follow(&self, region: &Region, role: Role) -> Result<(), Fault> {
        driver::check_present()?;
        region.history.look_for_finished();
        let mut followed = self.followed.borrow_mut();
        for mark in region.history.before(role, Some(self.lane)) {
            if !followed.contains(&mark) {
                if !mark.is_surely_on(self.lane) {
                    mark.hold_back(self.id(), Capture::None)?;
                }
                followed.push(mark);
            }
        }
        Ok(())
    }

    pub(super) fn into_followed(self) -> Marks {
        self.followed.into_inner()
    }

    /// Device memory, aligned to 256 bytes, for this work alone.
    pub fn scratch(&self, bytes: usize) -> Result<*mut u8> {
        let region = Region::allocate(self.gpu.clone(), Space::Device, bytes, Some(self.id()), self.drain)?;
        self.follow(&region, Role::Write)?;
        Ok(self.keep(region))
    }

    /// Pinned memory that the host may fill now, for this work alone.
    pub fn staging(&self, bytes: usize) -> Result<*mut u8> {
        Ok(self.keep(Region::allocate(self.gpu.clone(), Space::Pinned, bytes, None, self.drain)?))
    }

    fn keep(&self, region: Region) -> *mut u8 {
        let data = region.data();
        self.scratch.borrow_mut().push(region);
        data
    }

    /// Puts a copy of `items` in scratch memory. The host does not wait.
    pub fn upload<T: Pod>(&self, items: &[T]) -> Result<*mut u8> {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        let (staging, scratch) = (self.staging(bytes.len())?, self.scratch(bytes.len())?);
        // SAFETY: both blocks are this work's own, and large enough.
        unsafe {
            staging.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.copy(scratch, staging, bytes.len())?;
        }
        Ok(scratch)
    }

    /// Queues a copy between memory of this device, pinned memory and managed memory.
    ///
    /// # Safety
    ///
    /// Each range must lie in memory that the work was ordered against or that came from this stream, and
    /// they must not overlap.
    pub unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<()> {
        if bytes > 0 {
            // SAFETY: the caller's promise. With unified addressing, the driver knows where each address
            // lies.
            unsafe { sys::cuMemcpyAsync(address(to), address(from), bytes, self.id().handle()) }.check()?;
        }
        Ok(())
    }

    /// Copies to or from any host memory, and waits for that. For pageable memory the driver promises neither
    /// to wait nor not to.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`], but the host's range need only be valid for this call.
    pub unsafe fn copy_and_wait(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise, and the copy is over on return.
        unsafe { self.copy(to, from, bytes) }?;
        Ok(self.finish()?)
    }

    /// Queues a copy from the memory of another device.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`], with `from` in the device memory of `peer`.
    pub unsafe fn copy_from_peer(&self, to: *mut u8, peer: &Gpu, from: *const u8, bytes: usize) -> Result<()> {
        self.gpu.try_to_map(peer);
        let (here, there, stream) = (self.gpu.context().handle(), peer.context().handle(), self.id().handle());
        // SAFETY: the caller's promise. Naming the contexts makes it work for memory that has none of its
        // own.
        Ok(unsafe { sys::cuMemcpyPeerAsync(address(to), here, address(from), there, bytes, stream) }.check()?)
    }

    /// Queues a write of zeros.
    ///
    /// # Safety
    ///
    /// The range must lie in memory of this device that the work was ordered against or that came from this
    /// stream.
    pub unsafe fn zero(&self, to: *mut u8, bytes: usize) -> Result<()> {
        if bytes > 0 {
            // SAFETY: the caller's promise.
            unsafe { sys::cuMemsetD8Async(address(to), 0, bytes, self.id().handle()) }.check()?;
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<(), Fault> {
        // SAFETY: the stream is alive while work is queued on it.
        let wait = || beside_captures(|| unsafe { sys::cuStreamSynchronize(self.id().handle()) }.check());
        // Memory is let go of after this, so a wait that failed in a context that still runs is tried again.
        wait().or_else(|fault| if fault.is_fatal() { Err(fault) } else { wait() })
    }
}

fn address(pointer: *const u8) -> u64 {
    pointer.expose_provenance() as u64
}
