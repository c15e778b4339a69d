//! Stream dependencies between mxbridge's work on a region and another library's. All are safe during a capture.

use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use super::capture::Capture;
use super::driver_error::DriverError;
use super::sync_point::{SyncPoint, SyncPoints};
use super::{Drain, Region, Role, StreamId, current, driver};
use crate::error::Result;

/// The streams on which consumers may still have work queued, after they have called an export's deleter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConsumerStreams {
    None,
    /// Every consumer named a default stream, so an event on the legacy default stream covers their work.
    OnDefaultStreams,
    OnAnyStream,
}

/// What is known of a region's consumers.
#[derive(Default)]
pub struct Exports {
    has_consumer: AtomicBool,
    named_another_stream: AtomicBool,
    /// The number of exports minus the number of stream dependencies on a default stream. Above 0, some consumer has
    /// named no stream. It may be -1, since a dependency can come before its export.
    without_stream: AtomicIsize,
}

impl Exports {
    pub fn consumers(&self) -> ConsumerStreams {
        if !self.has_consumer.load(Relaxed) {
            ConsumerStreams::None
        } else if self.named_another_stream.load(Relaxed) || self.without_stream.load(Relaxed) > 0 {
            ConsumerStreams::OnAnyStream
        } else {
            ConsumerStreams::OnDefaultStreams
        }
    }
}

impl Region {
    /// Notes that another library has the address, and may enqueue work on it without telling mxbridge.
    pub fn note_export(&self) {
        self.exports.has_consumer.store(true, Relaxed);
        self.exports.without_stream.fetch_add(1, Relaxed);
    }

    /// Notes the stream on which another library is going to use the memory, or `None` if that is unknown.
    pub fn note_consumer(&self, stream: Option<StreamId>) {
        self.exports.has_consumer.store(true, Relaxed);
        if stream.is_some_and(StreamId::is_default) {
            _ = self.exports.without_stream.fetch_update(Relaxed, Relaxed, |count| (count >= 0).then(|| count - 1));
        } else {
            self.exports.named_another_stream.store(true, Relaxed);
        }
    }

    /// Makes later work on a consumer's `stream` wait for all of mxbridge's reads and writes of the memory.
    pub fn stream_wait_events(&self, stream: StreamId) -> Result<()> {
        driver::check_usable()?;
        Ok(self.stream_wait_points(&self.history.conflicts(Role::Write, None), stream)?)
    }

    fn stream_wait_points(&self, points: &SyncPoints, stream: StreamId) -> Result<(), DriverError> {
        let key = self.gpu().stream_key(stream);
        let mut needed = points.iter().filter(|point| !point.is_certainly_on(key)).peekable();
        if needed.peek().is_none() {
            return Ok(());
        }
        let (_entered, capture) = (self.gpu().context.enter()?, Capture::of(stream)?);
        needed.try_for_each(|point| point.make_stream_wait(stream, capture))
    }

    /// Counts the work that is now on the producer's `stream` as a write of the memory, and makes the current stream
    /// wait for it. `lasts` says that `stream` lives as long as the region.
    pub fn note_import(&self, stream: StreamId, lasts: bool) -> Result<()> {
        let (gpu, current) = (self.gpu(), self.gpu().current_stream());
        let _entered = gpu.context.enter()?;
        if Capture::of(stream)? != Capture::None {
            return self.begin_external_use(stream, Role::Import, lasts);
        }
        gpu.enqueue_on(stream, [(self, Role::Import)].into_iter(), Drain::Forbidden, |_| Ok(()))?;
        // A capturing stream cannot wait for outside work, so the array's first use waits instead.
        if stream != current && Capture::of(current)? == Capture::None {
            self.stream_wait_events(current)?;
        }
        Ok(())
    }

    /// Prepares `stream` for another library's work on the memory, by making it wait for conflicting work.
    ///
    /// Whatever is enqueued on `stream` until the memory's next use then counts as work in `role`. That needs a stream
    /// that stays alive: a default stream, the current stream, or one that `lasts`. On any other stream, only the work
    /// that is there now counts.
    pub fn begin_external_use(&self, stream: StreamId, role: Role, lasts: bool) -> Result<()> {
        driver::check_usable()?;
        let gpu = self.gpu();
        // Any thread may come to record the sync point, so the legacy stream stands in for the per-thread stream. An
        // event on the legacy stream covers every per-thread stream.
        let key = gpu.stream_key(if stream.is_default() { StreamId::LEGACY } else { stream });
        let dependencies = self.history.conflicts(role, Some(key));
        self.stream_wait_points(&dependencies, stream)?;
        let point = SyncPoint::pending_external(&gpu.events, key);
        match stream {
            _ if lasts || stream.is_default() => {}
            _ if stream == gpu.current_stream() => current::add_pending(gpu.id() as usize, &point),
            _ => point.record_now()?,
        }
        self.history.add(&point, role, &dependencies);
        Ok(())
    }
}
