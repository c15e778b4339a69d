//! Stream numbers, and what is remembered of a stream.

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
    /// A number above 2 must be a `CUstream` that stays alive while the result is used.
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

    pub(super) fn from_handle(handle: CUstream) -> Self {
        Self(handle.expose_provenance() as i64)
    }

    pub(super) fn handle(self) -> CUstream {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }
}

/// What is remembered of the stream that some work went to. The stream itself may be gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lane {
    /// The serial number of the [`Gpu`](super::Gpu).
    gpu: u64,
    stream: StreamId,
    /// Set for the per-thread stream alone.
    thread: u64,
}

impl Lane {
    /// Stands for a whole context, and equals no stream's lane.
    pub(super) const ALL_STREAMS: Self = Self { gpu: 0, stream: StreamId(-1), thread: 0 };

    pub fn new(gpu: u64, stream: StreamId) -> Self {
        Self { gpu, stream, thread: if stream == StreamId::PER_THREAD { thread_serial() } else { 0 } }
    }

    pub fn stream(self) -> StreamId {
        self.stream
    }

    /// Whether the two are one stream for certain. Equal handles are no proof: a destroyed stream's comes
    /// back.
    pub fn is_surely(self, other: Self) -> bool {
        self == other && self.stream.is_default()
    }
}

/// A number that nothing else in the process has had.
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
