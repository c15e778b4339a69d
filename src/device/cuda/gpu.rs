//! One device in one context, with all that we have made there.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use cust::device::Device;
use cust::memory::mem_get_info;
use cust::sys;
use parking_lot::Mutex;

use super::capture::Capture;
use super::context::RawContext;
use super::current::{self, Choice};
use super::event::{Covers, Events};
use super::fault::{Check, Fault};
use super::kernel::Modules;
use super::mark::Mark;
use super::own_stream::OwnStreams;
use super::pool::Pool;
use super::stream_id::{self, Lane, StreamId};
use super::{Drain, Space};
use crate::error::{Result, ensure};

/// While any clone lives, the device cannot change its context.
#[derive(Clone)]
pub struct Gpu(Arc<Shared>);

struct Shared {
    id: usize,
    serial: u64,
    device: Device,
    context: RawContext,
    events: Arc<Events>,
    device_pool: Pool,
    pinned_pool: Pool,
    modules: Modules,
    streams: OwnStreams,
    /// The serial numbers of those whose memory we have tried to map.
    peers: Mutex<Vec<u64>>,
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Gpu {
    pub(super) fn new(id: usize, device: Device, context: RawContext) -> Self {
        Self(Arc::new(Shared {
            id,
            serial: stream_id::next_serial(),
            device,
            context,
            events: Events::new(context),
            device_pool: Pool::new(Space::Device),
            pinned_pool: Pool::new(Space::Pinned),
            modules: Modules::default(),
            streams: OwnStreams::default(),
            peers: Mutex::default(),
        }))
    }

    pub fn id(&self) -> i32 {
        self.0.id as i32
    }

    /// The `CUcontext`.
    pub fn context_handle(&self) -> *mut c_void {
        self.0.context.handle().cast()
    }

    /// The bytes that are free, and the bytes in all.
    pub fn memory_info(&self) -> Result<(usize, usize)> {
        let _entered = self.0.context.enter()?;
        Ok(mem_get_info().check()?)
    }

    pub fn current_stream(&self) -> StreamId {
        current::stream(self.0.id, Some(self.0.serial))
    }

    pub(super) fn choice_of(&self, stream: StreamId) -> Choice {
        Choice::new(stream, Some(self.0.serial))
    }

    pub(super) fn check_owns(&self, stream: StreamId) -> Result<()> {
        // The reference does not say that the question is safe during a capture.
        if stream.is_default() || self.is_capturing(stream)? {
            return Ok(());
        }
        let _entered = self.0.context.enter()?;
        ensure!(
            RawContext::of(stream)? == Some(self.0.context),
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
        let _entered = self.0.context.enter()?;
        let (covers, capture) = match (Capture::of(after)?, Capture::of(stream)?) {
            (Capture::None, capture) => (Covers::OtherWork, capture),
            // As in CUDA, waiting for a capture makes a stream part of it.
            (Capture::Active(id), Capture::None) if stream != StreamId::LEGACY => {
                (Covers::Capture(id), Capture::Active(id))
            }
            (Capture::Active(id), capture) if capture == Capture::Active(id) => (Covers::Capture(id), capture),
            (capture, _) => return capture.refuse(after, &format!("a wait of stream {:#x}", stream.number())),
        };
        let mark = Mark::record(&self.0.events, self.lane(after), covers);
        // The driver's word for a stream of another context is "invalid handle".
        let mark = mark.or_else(|fault| self.check_owns(after).and(Err(fault.into())))?;
        Ok(mark.hold_back(stream, capture)?)
    }

    /// Whether all the work that we have queued is done. Never blocks.
    pub fn is_idle(&self) -> Result<bool> {
        self.0.streams.fix_marks()?;
        Ok(self.0.events.are_reached()?)
    }

    /// A number that grows whenever we queue work.
    pub fn work_count(&self) -> u64 {
        self.0.events.count()
    }

    /// Waits for all work in the context, ours or not, after which exported memory can be used again.
    pub fn drain(&self) -> Result<()> {
        self.refuse_capture("a wait for the whole GPU")?;
        if !self.0.device_pool.drain_exported(self)? {
            self.0.events.drain()?;
        }
        self.0.pinned_pool.drain_exported(self)?;
        self.trim_pools(Duration::ZERO);
        Ok(())
    }

    /// Takes back the exported blocks that an allocation on one of our threads had to leave waiting.
    pub fn reclaim_if_due(&self) -> Result<()> {
        self.0.device_pool.reclaim_if_due(self)?;
        Ok(self.0.pinned_pool.reclaim_if_due(self)?)
    }

    /// The most device memory that we keep for reuse, and also the most of producers' that we hold for queued work.
    pub fn memory_bound(&self) -> Result<usize> {
        Ok(self.0.device_pool.bound(self)?)
    }

    /// Returns whether a pool is still above its bound.
    pub(super) fn trim_pools(&self, age: Duration) -> bool {
        self.0.device_pool.trim(self, age) | self.0.pinned_pool.trim(self, age)
    }

    /// Lets copies from `peer` go directly where the hardware allows. They work without, through the host.
    /// The context must be current.
    pub(super) fn try_to_map(&self, peer: &Self) {
        let mut peers = self.0.peers.lock();
        if peers.contains(&peer.0.serial) {
            return;
        }
        peers.push(peer.0.serial);
        let mut can = 0;
        // SAFETY: the driver writes one integer, and both contexts are alive.
        unsafe {
            sys::cuDeviceCanAccessPeer(&mut can, self.0.device.as_raw(), peer.0.device.as_raw());
            if can != 0 {
                // It is never disabled: another library in the context may have come to rely on it.
                sys::cuCtxEnablePeerAccess(peer.0.context.handle(), 0);
            }
        }
    }

    /// Releases all that we hold in the context. There must be no other user.
    pub(super) fn close(&self) -> Result<(), Fault> {
        let Shared { context, device_pool, pinned_pool, events, streams, modules, .. } = &*self.0;
        let _entered = context.enter()?;
        events.drain().or_else(Fault::unless_fatal)?;
        for pool in [device_pool, pinned_pool] {
            pool.assume_drained();
            pool.empty(self, Drain::Forbidden)?;
        }
        events.destroy();
        streams.destroy();
        modules.unload();
        Ok(())
    }

    pub(super) fn other_users(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    pub(super) fn serial(&self) -> u64 {
        self.0.serial
    }

    pub(super) fn lane(&self, stream: StreamId) -> Lane {
        Lane::new(self.0.serial, stream)
    }

    pub(super) fn device(&self) -> Device {
        self.0.device
    }

    pub(super) fn context(&self) -> RawContext {
        self.0.context
    }

    pub(super) fn events(&self) -> &Arc<Events> {
        &self.0.events
    }

    pub(super) fn modules(&self) -> &Modules {
        &self.0.modules
    }

    pub(super) fn own_streams(&self) -> &OwnStreams {
        &self.0.streams
    }

    pub(super) fn pool(&self, space: Space) -> &Pool {
        if space == Space::Pinned { &self.0.pinned_pool } else { &self.0.device_pool }
    }
}
