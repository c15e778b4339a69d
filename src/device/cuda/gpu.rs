//! One device in one context, with the pools, events, streams and modules that mxbridge has made there.

use std::ffi::c_void;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use cust::device::Device;
use cust::memory::mem_get_info;
use cust::sys;
use parking_lot::Mutex;

use super::capture::Capture;
use super::context::RawContext;
use super::driver_error::{Check, DriverError};
use super::event::{Covers, EventPool};
use super::kernel::Modules;
use super::own_stream::OwnStreams;
use super::pool::Pool;
use super::sync_point::SyncPoint;
use super::{Drain, Space, StreamId, StreamKey, current, stream_id};
use crate::error::{Result, ensure};

/// A shared reference to a device in its context. While any clone lives, the device cannot change its context.
#[derive(Clone)]
pub struct Gpu(Arc<GpuState>);

pub struct GpuState {
    id: usize,
    /// Tells this `Gpu` from the device's earlier and later ones, which have other contexts.
    pub(super) serial: u64,
    pub(super) device: Device,
    pub(super) context: RawContext,
    pub(super) events: Arc<EventPool>,
    device_pool: Pool,
    pinned_pool: Pool,
    pub(super) modules: Mutex<Modules>,
    pub(super) streams: OwnStreams,
    /// The serial numbers of the GPUs to which peer access has been tried.
    peers: Mutex<Vec<u64>>,
}

impl Deref for Gpu {
    type Target = GpuState;

    fn deref(&self) -> &GpuState {
        &self.0
    }
}

impl Gpu {
    pub(super) fn new(id: usize, device: Device, context: RawContext) -> Self {
        Self(Arc::new(GpuState {
            id,
            serial: stream_id::next_serial(),
            device,
            context,
            events: EventPool::new(context),
            device_pool: Pool::new(Space::Device),
            pinned_pool: Pool::new(Space::Pinned),
            modules: Mutex::default(),
            streams: OwnStreams::default(),
            peers: Mutex::default(),
        }))
    }

    pub fn id(&self) -> i32 {
        self.id as i32
    }

    /// The `CUcontext`.
    pub fn context_handle(&self) -> *mut c_void {
        self.context.handle().cast()
    }

    /// The device's free and total bytes.
    pub fn memory_info(&self) -> Result<(usize, usize)> {
        let _entered = self.context.enter()?;
        Ok(mem_get_info().check()?)
    }

    pub fn current_stream(&self) -> StreamId {
        current::stream(self.id, Some(self.serial))
    }

    /// Fails if `stream` belongs to another context.
    pub(super) fn check_owns(&self, stream: StreamId) -> Result<()> {
        // NVIDIA's reference does not say that `cuStreamGetCtx` is safe during a capture.
        if stream.is_default() || self.is_capturing(stream)? {
            return Ok(());
        }
        let _entered = self.context.enter()?;
        ensure!(
            RawContext::of(stream)? == Some(self.context),
            Value,
            "stream {:#x} belongs to another device or context than gpu({}) uses; to share a context, call \
             MXCUDAContextAttach first",
            stream.number(),
            self.id()
        );
        Ok(())
    }

    /// Makes later work on `stream` wait for the work now on `after`. The host waits only where a capture would have to
    /// depend on work outside it.
    pub fn order_streams(&self, stream: StreamId, after: StreamId) -> Result<()> {
        if stream == after {
            return Ok(());
        }
        let _entered = self.context.enter()?;
        let (covers, capture) = match (Capture::of(after)?, Capture::of(stream)?) {
            (Capture::None, capture) => (Covers::OtherWork, capture),
            // As in CUDA, waiting for a capture makes a stream part of it.
            (Capture::Active(id), Capture::None) if stream != StreamId::LEGACY => {
                (Covers::Capture(id), Capture::Active(id))
            }
            (Capture::Active(id), capture) if capture == Capture::Active(id) => (Covers::Capture(id), capture),
            (capture, _) => return capture.refuse(after, &format!("a wait of stream {:#x}", stream.number())),
        };
        let point = SyncPoint::record(self, after, covers);
        // For a stream of another context the driver says only "invalid handle", so `check_owns` words that error.
        let point = point.or_else(|error| self.check_owns(after).and(Err(error.into())))?;
        Ok(point.make_stream_wait(stream, capture)?)
    }

    /// Whether all the work that we have queued is done. Never blocks.
    pub fn is_idle(&self) -> Result<bool> {
        self.streams.record_pending()?;
        Ok(self.events.is_our_work_done()?)
    }

    /// A number that grows whenever we queue work.
    pub fn work_count(&self) -> u64 {
        self.events.count()
    }

    /// Waits for all work in the context, ours or not, after which exported memory can be used again.
    pub fn drain(&self) -> Result<()> {
        self.refuse_capture("a wait for the whole GPU")?;
        if !self.device_pool.drain_exported(self)? {
            self.events.drain()?;
        }
        self.pinned_pool.drain_exported(self)?;
        self.trim_pools(Duration::ZERO);
        Ok(())
    }

    /// Reclaims a waiting batch of exported blocks, which allocations on the engine's threads must not do.
    pub fn reclaim_if_due(&self) -> Result<()> {
        self.device_pool.reclaim_if_due(self)?;
        Ok(self.pinned_pool.reclaim_if_due(self)?)
    }

    /// The most freed device memory that the pool keeps. It also bounds the borrowed memory that waits for queued work.
    pub fn memory_bound(&self) -> Result<usize> {
        Ok(self.device_pool.bound(self)?)
    }

    /// Frees blocks that have been idle for `age`, and returns whether either pool is still above its bound.
    pub(super) fn trim_pools(&self, age: Duration) -> bool {
        self.device_pool.trim(self, age) | self.pinned_pool.trim(self, age)
    }

    /// Enables peer access to `peer` if the hardware allows. Without it, copies go through the host. The context must
    /// be current.
    pub(super) fn enable_peer_access(&self, peer: &Self) {
        let mut peers = self.peers.lock();
        if peers.contains(&peer.serial) {
            return;
        }
        peers.push(peer.serial);
        let mut can = 0;
        // SAFETY: the driver writes one integer, and both contexts are alive.
        unsafe {
            sys::cuDeviceCanAccessPeer(&mut can, self.device.as_raw(), peer.device.as_raw());
            if can != 0 {
                // Peer access is never disabled, since another library in the context may have come to rely on it.
                sys::cuCtxEnablePeerAccess(peer.context.handle(), 0);
            }
        }
    }

    /// Releases all that mxbridge holds in the context. No other clone of this `Gpu` may exist.
    pub(super) fn close(&self) -> Result<(), DriverError> {
        let _entered = self.context.enter()?;
        self.events.drain().or_else(DriverError::ignore_if_fatal)?;
        for pool in [&self.device_pool, &self.pinned_pool] {
            pool.assume_drained();
            pool.empty(self, Drain::Forbidden)?;
        }
        self.events.destroy();
        self.streams.destroy();
        *self.modules.lock() = Modules::default();
        Ok(())
    }

    pub(super) fn other_users(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    pub(super) fn stream_key(&self, stream: StreamId) -> StreamKey {
        StreamKey::new(self.serial, stream)
    }

    pub(super) fn pool(&self, space: Space) -> &Pool {
        if space == Space::Pinned { &self.pinned_pool } else { &self.device_pool }
    }
}
