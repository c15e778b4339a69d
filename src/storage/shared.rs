//! Allocates and attaches the memory of `cpu_shared` arrays. Its layout is MXNet's, so the two libraries can share it.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use super::{Owner, STORAGES, SharedStorage, Storage};
use crate::context::Context;
use crate::error::{Error, Result, bail, ensure, error};
use crate::platform::{Mapping, shared_memory};

/// The elements follow a header of this size, which starts with MXNet's count of users. On Linux the count frees
/// nothing, but MXNet aborts if it falls below zero. So we add to it as MXNet does, and never subtract.
const HEADER: usize = 16;

/// A bit for each file descriptor that a segment owns. A bitmap needs no lock, and stays correct in a forked child.
static OWNED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];

fn owned_bit(number: RawFd) -> Option<(&'static AtomicU64, u64)> {
    Some((OWNED.get(usize::try_from(number).ok()? / 64)?, 1 << (number % 64)))
}

/// A mapping, and the descriptor by which it can be passed on.
pub struct Segment {
    descriptor: OwnedFd,
    pages: Mapping,
}

impl Segment {
    fn new(descriptor: OwnedFd, pages: Mapping) -> Box<Self> {
        if let Some((word, bit)) = owned_bit(descriptor.as_raw_fd()) {
            word.fetch_or(bit, Relaxed);
        }
        Box::new(Self { descriptor, pages })
    }

    fn elements(&self) -> Range<usize> {
        self.pages.range().start + HEADER..self.pages.range().end
    }

    /// Counts one more user in the header, and returns the descriptor, which the segment still owns.
    pub fn add_user(&self) -> RawFd {
        // SAFETY: the header is mapped, aligned, and only ever changed atomically.
        let users = unsafe { AtomicI32::from_ptr(ptr::with_exposed_provenance_mut(self.pages.range().start)) };
        users.fetch_add(1, Relaxed);
        self.descriptor.as_raw_fd()
    }

    /// As [`Self::add_user`], but returns a duplicate descriptor that keeps the memory alive by itself.
    pub fn add_user_with_duplicate(&self) -> Result<OwnedFd> {
        shared_memory::duplicate(self.add_user()).map_err(|error| refuse(self.elements().len(), &error))
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if let Some((word, bit)) = owned_bit(self.descriptor.as_raw_fd()) {
            word.fetch_and(!bit, Relaxed);
        }
    }
}

fn refuse(bytes: usize, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::OutOfMemory => error!(Memory, "out of memory: cannot map {bytes} bytes of shared memory"),
        _ => error!(System, "cannot get shared memory, which takes one file descriptor per array: {error}"),
    }
}

/// Returns the address of the first element, and the owner.
#[inline(never)]
pub(super) fn allocate(bytes: usize) -> Result<(usize, Owner)> {
    let failed = |error| refuse(bytes, &error);
    let descriptor = shared_memory::create(bytes.saturating_add(HEADER)).map_err(failed)?;
    let pages = Mapping::shared(descriptor.as_raw_fd(), HEADER + bytes).map_err(failed)?;
    let segment = Segment::new(descriptor, pages);
    segment.add_user();
    Ok((segment.elements().start, Owner::Shared(segment)))
}

impl Storage {
    /// Maps the first `bytes` of the shared memory with descriptor `number`. On success the storage owns the
    /// descriptor, or a duplicate if another segment already owns it.
    ///
    /// # Safety
    ///
    /// If `number` is open and no segment owns it, the caller must own it, and gives it up on success.
    pub unsafe fn attach(number: RawFd, bytes: usize) -> Result<SharedStorage> {
        let reservation = STORAGES.reserve()?;
        let size = match shared_memory::size(number) {
            Ok(Some(size)) if size >= HEADER => size - HEADER,
            found => bail!(
                Value,
                "shared_id is {number}, which in this process is {}; it is a file descriptor, \
                 so send it over a Unix socket or inherit it by fork",
                if found.is_ok() { "not an array's shared memory" } else { "not open" }
            ),
        };
        ensure!(bytes <= size, Value, "the shape and dtype need {bytes} bytes, but the shared memory has {size}");
        let failed = |error| refuse(bytes, &error);
        // A descriptor beyond the bitmap counts as owned, since leaking it is better than closing it twice.
        let is_owned = owned_bit(number).is_none_or(|(word, bit)| word.load(Relaxed) & bit != 0);
        let copy = is_owned.then(|| shared_memory::duplicate(number)).transpose().map_err(failed)?;
        let pages = Mapping::shared(number, HEADER + bytes).map_err(failed)?;
        // SAFETY: the descriptor is open and no segment owns it, so the caller does, and gives it up.
        let descriptor = copy.unwrap_or_else(|| unsafe { OwnedFd::from_raw_fd(number) });
        let segment = Segment::new(descriptor, pages);
        Ok(reservation.fill_pinned(Self::external(segment.elements(), Context::SHARED, Owner::Shared(segment))))
    }

    pub fn segment(&self) -> Option<&Segment> {
        match &self.owner {
            Owner::Shared(segment) => Some(segment),
            _ => None,
        }
    }
}
