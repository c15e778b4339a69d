//! A buffer, who owns it, and its place in the engine's order.

mod gpu;
#[allow(unsafe_code)]
mod loan;
mod pushed;
pub mod release;
#[allow(unsafe_code)]
mod shared;

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::context::{Context, DeviceType};
use crate::device::cuda::{self, Gpu, Region, Space};
use crate::device::host::{self, HostBlock};
use crate::engine::{Access, Effect, OwnedVar, Use, Var};
use crate::error::Result;
use crate::handle::{Pinned, declare_table};
use crate::platform::{Mapping, PageSize};

use gpu::GpuMemory;
pub use gpu::{Consumer, change_context, issue, wait_for_gpus};
pub use loan::Loan;
pub use pushed::PushedWork;

static ALLOCATED_BYTES: AtomicUsize = AtomicUsize::new(0);

declare_table!(static STORAGES: Storage as Storage, Storage::release);

pub type SharedStorage = Pinned<Storage>;

pub struct Storage {
    /// The addresses, with their provenance exposed. They are not the host's if the context is a GPU.
    range: Range<usize>,
    context: Context,
    var: OwnedVar,
    counted: Counted,
    is_exposed: AtomicBool,
    /// How many of its bytes no work has been pushed to write. It means nothing once the memory is exposed.
    unfilled: AtomicUsize,
    owner: Owner,
}

/// Bytes that are a part of [`allocated_bytes`] until this is dropped.
#[derive(Default)]
struct Counted(usize);

impl Counted {
    #[inline]
    fn new(bytes: usize) -> Self {
        ALLOCATED_BYTES.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

impl Drop for Counted {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            ALLOCATED_BYTES.fetch_sub(self.0, Relaxed);
        }
    }
}

enum Owner {
    Host(HostBlock),
    Pages(Mapping),
    Lender(Loan),
    /// Boxed, so that host storage pays nothing for it.
    Cuda(Box<GpuMemory>),
    Shared(Box<shared::Segment>),
}

/// Who touches new memory first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FirstUser {
    /// Our own work, which follows whatever a GPU still has queued on a reused block.
    Library,
    /// The caller, who need not wait for an array that nothing has been done to.
    Caller,
}

#[inline(never)]
fn allocate_with_cuda(bytes: usize, context: Context, first_user: FirstUser) -> Result<(usize, Owner)> {
    let gpu = Gpu::get(context.id)?;
    let stream = (context.is_gpu() && first_user == FirstUser::Library).then(|| gpu.current_stream());
    let region = Region::allocate(gpu, gpu::space_of(context), bytes, stream, gpu::drain())?;
    Ok((region.data().expose_provenance(), Owner::Cuda(Box::new(GpuMemory { region, loan: None, bytes }))))
}

impl Storage {
    #[inline(always)]
    fn ours(start: usize, bytes: usize, context: Context, owner: Owner) -> Self {
        let (counted, is_exposed) = (Counted::new(bytes), matches!(owner, Owner::Shared(_)).into());
        Self { counted, is_exposed, unfilled: bytes.into(), ..Self::borrowed(start..start + bytes, context, owner) }
    }

    #[inline(always)]
    fn borrowed(range: Range<usize>, context: Context, owner: Owner) -> Self {
        let (var, counted, unfilled) = Default::default();
        Self { range, context, var, counted, is_exposed: true.into(), unfilled, owner }
    }

    /// Allocates uninitialized memory.
    #[inline(always)]
    pub fn allocate(bytes: usize, context: Context, first_user: FirstUser) -> Result<SharedStorage> {
        let vacancy = STORAGES.reserve()?;
        let (start, owner) = match context.device_type {
            DeviceType::Cpu if bytes == 0 => (0, Owner::Lender(Loan::default())),
            DeviceType::Cpu => {
                let block = HostBlock::new(bytes)?;
                (block.start().expose_provenance(), Owner::Host(block))
            }
            DeviceType::Gpu | DeviceType::CpuPinned => allocate_with_cuda(bytes, context, first_user)?,
            DeviceType::CpuShared => shared::allocate(bytes)?,
        };
        Ok(vacancy.share(Self::ours(start, bytes, context, owner)))
    }

    /// Maps just the pages that `bytes` need, where the pool's rounding would add up to a fifth. They are small ones:
    /// on a virtual machine that hands free memory back to its host, fresh huge pages took twice as long to fill.
    pub fn map(bytes: usize) -> Result<SharedStorage> {
        let vacancy = STORAGES.reserve()?;
        let pages = Mapping::zeroed(bytes, PageSize::Small).ok_or_else(|| host::out_of_memory(bytes))?;
        Ok(vacancy.share(Self::ours(pages.range().start, bytes, Context::CPU, Owner::Pages(pages))))
    }

    /// Whether [`Self::borrow`] is sure to succeed on this thread.
    #[inline(always)]
    pub fn can_borrow() -> bool {
        STORAGES.has_spare()
    }

    /// Stands for someone else's host memory, and ends the loan when dropped. It takes the loan only if it succeeds.
    ///
    /// # Safety
    ///
    /// The elements that arrays will place in `range` must stay valid until the storage is dropped or, if the loan has
    /// a deleter, until that is called.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn borrow(range: Range<usize>, take_loan: impl FnOnce() -> Loan) -> Result<SharedStorage> {
        let vacancy = STORAGES.reserve()?;
        Ok(vacancy.share(Self::borrowed(range, Context::CPU, Owner::Lender(take_loan()))))
    }

    /// As [`Self::borrow`], for memory that a GPU can use. The loan ends only after our work on it.
    ///
    /// # Safety
    ///
    /// The elements that arrays will place in `range` must be the region's, and stay valid until the loan ends.
    #[allow(unsafe_code)]
    pub unsafe fn borrow_region(
        range: Range<usize>,
        region: Region,
        take_loan: impl FnOnce() -> Loan,
    ) -> Result<SharedStorage> {
        let vacancy = STORAGES.reserve()?;
        let device_type = if region.space() == Space::Pinned { DeviceType::CpuPinned } else { DeviceType::Gpu };
        let context = Context { device_type, id: region.gpu().id() };
        let owner = Owner::Cuda(Box::new(GpuMemory { region, loan: Some(take_loan()), bytes: range.len() }));
        Ok(vacancy.share(Self::borrowed(range, context, owner)))
    }

    /// `None` for plain host memory.
    #[inline]
    pub fn region(&self) -> Option<&Region> {
        match &self.owner {
            Owner::Cuda(memory) => Some(&memory.region),
            _ => None,
        }
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    #[inline]
    pub fn var(&self) -> &Var {
        &self.var
    }

    /// The memory's claim on the engine.
    #[inline]
    pub fn used_for(&self, access: Access) -> Use<'_> {
        let produces = access == Access::Write && self.unfilled.load(Relaxed) > 0 && !self.is_exposed();
        Use {
            effect: Effect { produces, overwrites: false },
            memory: self.range(),
            may_be_shared: matches!(self.owner, Owner::Lender(_) | Owner::Shared(_)),
            ..Use::new(&self.var, access)
        }
    }

    /// Whether it holds nothing that anyone could miss.
    pub fn is_blank(&self) -> bool {
        self.unfilled.load(Relaxed) >= self.range.len() && !self.is_exposed()
    }

    /// Notes that a write of `bytes` has been pushed or done. Once such writes add up to the whole, a later one that
    /// fails leaves contents behind.
    #[inline]
    pub fn note_write(&self, bytes: usize) {
        if self.unfilled.load(Relaxed) > 0 {
            let _ = self.unfilled.fetch_update(Relaxed, Relaxed, |unfilled| Some(unfilled.saturating_sub(bytes)));
        }
    }

    /// Has `steps` push the writes that together make new memory's first contents. If any of them fails, it has none.
    #[inline]
    pub fn produce(&self, steps: impl FnOnce() -> Result<()>) -> Result<()> {
        self.unfilled.store(usize::MAX, Relaxed);
        steps().inspect(|()| self.unfilled.store(0, Relaxed))
    }

    /// Whether code that knows nothing of the engine may touch the memory: it is borrowed, it is shared with other
    /// processes, or its address was once given out. A read-only loan counts, since its owner may still write.
    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.is_exposed.load(Relaxed)
    }

    /// Notes that another library has the memory through DLPack.
    #[inline]
    pub fn note_export(&self) {
        self.is_exposed.store(true, Relaxed);
        self.region().inspect(|region| region.note_export());
    }

    /// Notes that a caller has the bare address, from outside an engine function that holds the memory.
    pub fn note_address_given(&self) {
        self.note_write(usize::MAX);
        match self.region() {
            // Pinned memory is filled by address so that copies of it can overlap with the host's work.
            Some(region) => region.note_export(),
            None => self.is_exposed.store(true, Relaxed),
        }
    }

    /// What the lender said about the memory that means nothing here, but is passed on with it.
    #[inline]
    pub fn lender_flags(&self) -> u64 {
        match &self.owner {
            Owner::Lender(loan) => loan.flags,
            Owner::Cuda(memory) => memory.loan.as_ref().map_or(0, |loan| loan.flags),
            _ => 0,
        }
    }

    #[inline(always)]
    fn release(self) {
        let Self { var, counted, owner, .. } = self;
        // Taken apart here, and never dropped whole, it needs no place on the stack.
        let owner = ManuallyDrop::new(owner);
        drop(counted);
        drop(var);
        match ManuallyDrop::into_inner(owner) {
            Owner::Lender(loan) => loan.end(),
            Owner::Host(block) => drop(block),
            Owner::Pages(pages) => drop(pages),
            Owner::Cuda(memory) => drop(memory),
            Owner::Shared(segment) => drop(segment),
        }
    }
}

/// The bytes of all storage that mxbridge allocated and that is still in use.
pub fn allocated_bytes() -> usize {
    ALLOCATED_BYTES.load(Relaxed)
}

/// Gives the memory that is pooled for `context` back to the system.
pub fn empty_pool(context: Context) -> Result<()> {
    match context.device_type {
        DeviceType::Cpu | DeviceType::CpuShared => host::empty_pool(),
        DeviceType::Gpu | DeviceType::CpuPinned => {
            cuda::empty_cache(context.id, gpu::space_of(context), gpu::drain())?;
        }
    }
    Ok(())
}
