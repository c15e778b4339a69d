//! Identifies streams: [`StreamId`] for a live stream, and [`StreamKey`] for a stream that may have been destroyed.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use cust::sys::CUstream;

use crate::error::{Result, ensure};

/// A stream as the array API numbers it, which is also the value of its `CUstream`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamId(i64);

impl StreamId {
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);

    /// # Safety
    ///
    /// A number above 2 must be a `CUstream` that stays alive while the result is used: until the call that gets it
    /// returns, or for as long as it is a current stream or a region was told that it `lasts`.
    pub unsafe fn new(number: i64) -> Result<Self> {
        // No object lies in the first page, so this catches a device id or a count passed by mistake.
        ensure!(
            matches!(number, 0..=2 | 4096..),
            Value,
            "stream is {number}; use 0 or 1 (the legacy default), 2 (the per-thread default) or a CUstream"
        );
        Ok(Self(number.max(1)))
    }

    /// The default stream that `number` names, if it names one.
    pub fn default_stream(number: i64) -> Option<Self> {
        matches!(number, 0..=2).then_some(Self(number.max(1)))
    }

    pub fn number(self) -> i64 {
        self.0
    }

    pub(super) fn is_default(self) -> bool {
        self.0 <= Self::PER_THREAD.0
    }

    /// # Safety
    ///
    /// `handle` must be a stream that stays alive while the result is used.
    pub(super) unsafe fn from_handle(handle: CUstream) -> Self {
        Self(handle.expose_provenance() as i64)
    }

    pub(super) fn handle(self) -> CUstream {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }
}

/// Identifies the stream that some work was launched on, for comparison. The stream itself may have been destroyed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StreamKey {
    /// The serial number of the [`Gpu`](super::Gpu).
    gpu: u64,
    pub stream: StreamId,
    /// The thread's serial number for the per-thread default stream, and otherwise 0.
    thread: u64,
}

impl StreamKey {
    /// The key of a sync point that covers a whole context. It equals no stream's key.
    pub(super) const ALL_STREAMS: Self = Self { gpu: 0, stream: StreamId(-1), thread: 0 };

    pub fn new(gpu: u64, stream: StreamId) -> Self {
        Self { gpu, stream, thread: if stream == StreamId::PER_THREAD { thread_serial() } else { 0 } }
    }
}

/// A number that no other call in the process has returned. It is never 0.
pub fn next_serial() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

fn thread_serial() -> u64 {
    thread_local!(static SERIAL: Cell<u64> = const { Cell::new(0) });
    if SERIAL.get() == 0 {
        SERIAL.set(next_serial());
    }
    SERIAL.get()
}
