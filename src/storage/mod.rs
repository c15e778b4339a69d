//! Defines storage: the allocation behind arrays, with its owner and its engine variable.

mod callback;
mod counted;
#[allow(unsafe_code)]
mod deleter;
mod gpu;
pub mod release;
#[allow(unsafe_code)]
mod shared;
mod stamp;

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::context::{Context, DeviceType};
use crate::device::cuda::{self, Gpu, Region, Space};
use crate::device::host::{self, HostBlock};
use crate::engine::{Access, Effect, OwnedVar, Use, Var};
use crate::error::Result;
use crate::handle::{Pinned, declare_table};
use crate::platform::sanitizers::{self, Token};
use crate::platform::{Mapping, PageSize};

pub use callback::CallbackGpuWork;
use counted::Counted;
pub use counted::allocated_bytes;
pub use deleter::ForeignOwner;
use gpu::GpuMemory;
pub use gpu::{Consumer, change_context, enqueue, wait_for_gpus};
use stamp::Stamp;

declare_table!(static STORAGES: Storage as Storage, Storage::drop_inline);

/// A counted reference to a storage. A table slot needs no call of the allocator: with an `Arc`, a DLPack round trip
/// takes 34% more instructions.
pub type SharedStorage = Pinned<Storage>;

pub struct Storage {
    /// The addresses of the memory, made by `expose_provenance`. On a GPU context they are device addresses.
    range: Range<usize>,
    context: Context,
    var: OwnedVar,
    counted: Counted,
    is_exposed: AtomicBool,
    /// The number of bytes for which no write has been pushed yet. It means nothing once the memory is exposed.
    unfilled: AtomicUsize,
    stamp: Stamp,
    owner: Owner,
}

/// What keeps a storage's memory alive, and frees it when dropped.
enum Owner {
    Empty,
    Host(HostBlock),
    Pages(Mapping),
    Foreign(ForeignOwner),
    /// GPU, managed or pinned memory, ours or borrowed. It is boxed to keep host storage small.
    Cuda(Box<GpuMemory>),
    Shared(Box<shared::Segment>),
}

/// Who touches new memory first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FirstUser {
    /// Our own work, which is ordered after any GPU work that is still running on a reused block.
    Library,
    /// The caller, who may use a new array without a wait, and so needs a block with no GPU work running on it.
    Caller,
}

#[inline(never)]
fn allocate_with_cuda(bytes: usize, context: Context, first_user: FirstUser) -> Result<(usize, Owner)> {
    let gpu = Gpu::get(context.id)?;
    let stream = (context.is_gpu() && first_user == FirstUser::Library).then(|| gpu.current_stream());
    let region = Region::allocate(gpu, gpu::space_of(context), bytes, stream, gpu::drain_permission())?;
    // A race detector does not see a pooled block change hands.
    sanitizers::acquire(Token::for_number(region.data().addr()));
    Ok((region.data().expose_provenance(), Owner::Cuda(Box::new(GpuMemory { region, foreign_owner: None, bytes }))))
}

impl Storage {
    fn allocated(start: usize, bytes: usize, context: Context, owner: Owner) -> Self {
        let (counted, is_exposed) = (Counted::new(bytes, context), matches!(owner, Owner::Shared(_)).into());
        Self { counted, is_exposed, unfilled: bytes.into(), ..Self::external(start..start + bytes, context, owner) }
    }

    fn external(range: Range<usize>, context: Context, owner: Owner) -> Self {
        let (var, counted, unfilled, stamp) = Default::default();
        Self { range, context, var, counted, is_exposed: true.into(), unfilled, stamp, owner }
    }

    /// Allocates uninitialized memory.
    #[inline(always)]
    pub fn allocate(bytes: usize, context: Context, first_user: FirstUser) -> Result<SharedStorage> {
        let reservation = STORAGES.reserve()?;
        let (start, owner) = match context.device_type {
            DeviceType::Cpu if bytes == 0 => (0, Owner::Empty),
            DeviceType::Cpu => {
                let block = HostBlock::new(bytes)?;
                (block.start().expose_provenance(), Owner::Host(block))
            }
            DeviceType::Gpu | DeviceType::CpuPinned => allocate_with_cuda(bytes, context, first_user)?,
            DeviceType::CpuShared => shared::allocate(bytes)?,
        };
        Ok(reservation.fill_pinned(Self::allocated(start, bytes, context, owner)))
    }

    /// Maps zeroed host pages directly, which avoids the pool's rounding of up to a fifth of the size.
    ///
    /// The pages are small: on a virtual machine that returns free memory to its host, huge ones fill half as fast.
    pub fn map(bytes: usize) -> Result<SharedStorage> {
        let reservation = STORAGES.reserve()?;
        if sanitizers::watches_heap() {
            let block = HostBlock::zeroed(bytes)?;
            let start = block.start().expose_provenance();
            return Ok(reservation.fill_pinned(Self::allocated(start, bytes, Context::CPU, Owner::Host(block))));
        }
        let pages = Mapping::zeroed(bytes, PageSize::Small).ok_or_else(|| host::out_of_memory(bytes))?;
        Ok(reservation.fill_pinned(Self::allocated(pages.range().start, bytes, Context::CPU, Owner::Pages(pages))))
    }

    /// Whether this thread has a free slot for a storage, so that [`Self::borrow`] cannot fail.
    pub fn has_free_slot() -> bool {
        STORAGES.has_free_slot()
    }

    /// Wraps host memory that another library owns. `take_ownership` is called only on success.
    ///
    /// # Safety
    ///
    /// The elements that arrays will have in `range` must stay valid until the owner's deleter is called or, if there
    /// is no deleter, until the storage is dropped.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn borrow(range: Range<usize>, take_ownership: impl FnOnce() -> ForeignOwner) -> Result<SharedStorage> {
        let reservation = STORAGES.reserve()?;
        Ok(reservation.fill_pinned(Self::external(range, Context::CPU, Owner::Foreign(take_ownership()))))
    }

    /// As [`Self::borrow`], for memory that a GPU can use. The deleter is called only after our GPU work on it is over.
    ///
    /// # Safety
    ///
    /// As for [`Self::borrow`], and `region` must describe the same memory.
    #[allow(unsafe_code)]
    pub unsafe fn borrow_region(
        range: Range<usize>,
        region: Region,
        take_ownership: impl FnOnce() -> ForeignOwner,
    ) -> Result<SharedStorage> {
        let reservation = STORAGES.reserve()?;
        let device_type = if region.space() == Space::Pinned { DeviceType::CpuPinned } else { DeviceType::Gpu };
        let context = Context { device_type, id: region.gpu().id() };
        let owner =
            Owner::Cuda(Box::new(GpuMemory { region, foreign_owner: Some(take_ownership()), bytes: range.len() }));
        Ok(reservation.fill_pinned(Self::external(range, context, owner)))
    }

    /// The CUDA state of the memory. `None` for plain host memory.
    pub fn region(&self) -> Option<&Region> {
        match &self.owner {
            Owner::Cuda(memory) => Some(&memory.region),
            _ => None,
        }
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn context(&self) -> Context {
        self.context
    }

    pub fn var(&self) -> &Var {
        &self.var
    }

    /// Describes an access to this storage for the engine.
    pub fn used_for(&self, access: Access) -> Use<'_> {
        let produces = access == Access::Write && self.unfilled.load(Relaxed) > 0 && !self.is_exposed();
        Use {
            effect: Effect { produces, overwrites: false },
            memory: self.range(),
            may_be_shared: matches!(self.owner, Owner::Foreign(_) | Owner::Shared(_)),
            ..Use::new(&self.var, access)
        }
    }

    /// Whether the memory has no contents yet: no write has been pushed, and it is not exposed.
    pub fn is_blank(&self) -> bool {
        self.unfilled.load(Relaxed) >= self.range.len() && !self.is_exposed()
    }

    /// Notes that a write of `bytes` has been pushed or done. Once such writes add up to the storage's size, it counts
    /// as having contents, so that a later failed write poisons it only until the failure is reported.
    pub fn note_write(&self, bytes: usize) {
        self.stamp.clear();
        if self.unfilled.load(Relaxed) > 0 {
            let _ = self.unfilled.fetch_update(Relaxed, Relaxed, |unfilled| Some(unfilled.saturating_sub(bytes)));
        }
    }

    /// A number for the present contents, which no other contents ever have, and whether an earlier call got it too.
    /// `None` if code outside the engine may write them unnoticed.
    #[cfg(feature = "models")]
    pub fn stamp(&self) -> Option<(u64, bool)> {
        if self.is_exposed() { None } else { self.stamp.get() }
    }

    /// Runs `steps`, which pushes several writes that together make the first contents of new memory. If any of those
    /// writes fails, the storage counts as never written.
    pub fn produce(&self, steps: impl FnOnce() -> Result<()>) -> Result<()> {
        self.unfilled.store(usize::MAX, Relaxed);
        steps().inspect(|()| self.note_produced())
    }

    /// Notes that writes of all of new memory have been pushed or done.
    pub fn note_produced(&self) {
        self.unfilled.store(0, Relaxed);
    }

    /// Whether code that knows nothing of the engine may touch the memory: it is borrowed, it is shared with other
    /// processes, or its address was once given out. A read-only import counts, since its owner may still write.
    pub fn is_exposed(&self) -> bool {
        self.is_exposed.load(Relaxed)
    }

    /// Notes that another library has the memory through DLPack.
    pub fn note_export(&self) {
        self.is_exposed.store(true, Relaxed);
        self.region().inspect(|region| region.note_export());
    }

    /// Notes that a caller was given the raw address, other than in a callback task with a grant on the storage.
    pub fn note_address_given(&self) {
        self.note_write(usize::MAX);
        self.stamp.give_up();
        match self.region() {
            // Pinned memory does not become exposed. Callers fill it through its address in order to get asynchronous
            // copies, and a copy of exposed memory would have to finish before it returns.
            Some(region) => region.note_export(),
            None => self.is_exposed.store(true, Relaxed),
        }
    }

    /// The library that owns the memory, if it is borrowed.
    pub fn foreign_owner(&self) -> Option<&ForeignOwner> {
        match &self.owner {
            Owner::Foreign(owner) => Some(owner),
            Owner::Cuda(memory) => memory.foreign_owner.as_ref(),
            _ => None,
        }
    }

    /// Tells a race detector that this thread's accesses so far come before the memory's deleter, or its next use.
    #[inline]
    pub fn note_last_use(&self) {
        if sanitizers::detects_races() {
            let token = self.foreign_owner().and_then(ForeignOwner::token);
            sanitizers::release(token.unwrap_or(Token::for_number(self.range.start)));
        }
    }

    /// The DLPack flags of the import that mean nothing to mxbridge, and are copied to exports.
    pub fn foreign_flags(&self) -> u64 {
        self.foreign_owner().map_or(0, |owner| owner.flags)
    }

    /// Does what `drop` does. `handle/recycle.rs` says why it exists.
    #[inline(always)]
    fn drop_inline(self) {
        let Self { var, counted, owner, .. } = self;
        // If a panic below could drop `owner` whole, the compiler would first copy it to the stack. That copy makes a
        // DLPack round trip about 4% slower.
        let owner = ManuallyDrop::new(owner);
        drop(counted);
        drop(var);
        match ManuallyDrop::into_inner(owner) {
            Owner::Empty => {}
            Owner::Foreign(owner) => owner.drop_inline(),
            Owner::Host(block) => drop(block),
            Owner::Pages(pages) => drop(pages),
            Owner::Cuda(memory) => drop(memory),
            Owner::Shared(segment) => drop(segment),
        }
    }
}

/// Gives the memory that is pooled for `context` back to the system.
pub fn empty_pool(context: Context) -> Result<()> {
    match context.device_type {
        DeviceType::Cpu | DeviceType::CpuShared => host::empty_pool(),
        DeviceType::Gpu | DeviceType::CpuPinned => {
            cuda::empty_cache(context.id, gpu::space_of(context), gpu::drain_permission())?;
        }
    }
    Ok(())
}
