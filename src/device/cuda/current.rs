//! Each thread's current stream on each device.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::StreamId;
use super::driver_error::DriverError;
use super::sync_point::SyncPoint;

/// A thread's current stream on one device.
#[derive(Default)]
pub struct CurrentStream {
    /// `None` until the thread chooses a stream.
    stream: Option<StreamId>,
    /// The serial number of the `Gpu` that owns the stream, or `None` for a default stream. After a change of context
    /// the number no longer matches, and the thread falls back to the legacy default stream.
    gpu: Option<u64>,
    /// The stream's pending sync points. They are recorded before another stream becomes current, because the caller
    /// may then destroy this stream.
    pending: Vec<Weak<SyncPoint>>,
}

impl CurrentStream {
    pub fn new(stream: StreamId, gpu: Option<u64>) -> Self {
        Self { stream: Some(stream), gpu, pending: Vec::new() }
    }
}

thread_local! {
    static CURRENT: RefCell<Vec<CurrentStream>> = const { RefCell::new(Vec::new()) };
}

/// Returns `None` while the thread is ending.
fn with_current<R>(device: usize, work: impl FnOnce(&mut CurrentStream) -> R) -> Option<R> {
    let work = |streams: &RefCell<Vec<CurrentStream>>| {
        let mut streams = streams.borrow_mut();
        let len = streams.len().max(device + 1);
        streams.resize_with(len, CurrentStream::default);
        work(&mut streams[device])
    };
    CURRENT.try_with(work).ok()
}

/// The thread's stream on `device`. `gpu` is the serial number of the device's present `Gpu`, if it has one.
pub fn stream(device: usize, gpu: Option<u64>) -> StreamId {
    let chosen = with_current(device, |current| current.stream.filter(|_| current.gpu.is_none() || current.gpu == gpu));
    chosen.flatten().unwrap_or(StreamId::LEGACY)
}

/// Makes a stream current, and returns the previous one. Unless that stream stays alive, call [`record_pending`] first.
pub fn replace(device: usize, new: CurrentStream) -> CurrentStream {
    with_current(device, |current| std::mem::replace(current, new)).unwrap_or_default()
}

/// Registers a pending sync point on the thread's current stream, for [`record_pending`].
pub fn add_pending(device: usize, point: &Arc<SyncPoint>) {
    with_current(device, |CurrentStream { pending, .. }| {
        if pending.len() == pending.capacity() {
            pending.retain(|point| point.upgrade().is_some_and(|point| point.is_pending()));
            pending.reserve(pending.len());
        }
        pending.push(Arc::downgrade(point));
    });
}

/// Records the pending sync points of the thread's current stream.
pub fn record_pending(device: usize) -> Result<(), DriverError> {
    let alive = |current: &mut CurrentStream| current.pending.iter().filter_map(Weak::upgrade).collect();
    let mut points: Vec<_> = with_current(device, alive).unwrap_or_default();
    points.retain(|point| point.is_pending());
    points.iter().try_for_each(|point| point.record_now().or_else(DriverError::ignore_if_fatal))
}
