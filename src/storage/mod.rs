//! A buffer, who owns it, and its place in the engine's order.

mod gpu;
#[allow(unsafe_code)]
mod loan;
#[allow(unsafe_code)]
mod pages;
pub mod release;
#[allow(unsafe_code)]
mod shared;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::context::{Context, DeviceType};
use crate::device::cuda::{self, Gpu, Region, Space};
use crate::device::host::{self, HostBlock};
use crate::engine::{self, Var};
use crate::error::Result;
use crate::handle::{Pinned, declare_table};

use gpu::GpuMemory;
pub use gpu::{Consumer, PushedWork, change_context, issue, note_import, wait_for_gpus};
pub use loan::Loan;

static ALLOCATED_BYTES: AtomicUsize = AtomicUsize::new(0);

declare_table!(static STORAGES: Storage as Storage);

pub type SharedStorage = Pinned<Storage>;

pub struct Storage {
    /// The addresses, with their provenance exposed. They are not the host's if the context is a GPU.
    range: Range<usize>,
    context: Context,
    var: Var,
    owner: Owner,
}

enum Owner {
    /// The storage is empty.
    Nobody,
    Host(#[expect(dead_code, reason = "held for its destructor")] HostBlock),
    Pages(#[expect(dead_code, reason = "held for its destructor")] Box<pages::Pages>),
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
    Ok((region.data().expose_provenance(), Owner::Cuda(Box::new(GpuMemory { region, loan: None }))))
}

impl Storage {
    /// Allocates uninitialized memory.
    #[inline(always)]
    pub fn allocate(bytes: usize, context: Context, first_user: FirstUser) -> Result<SharedStorage> {
        let vacancy = STORAGES.reserve()?;
        let (start, owner) = match context.device_type {
            DeviceType::Cpu if bytes == 0 => (0, Owner::Nobody),
            DeviceType::Cpu => {
                let block = HostBlock::new(bytes)?;
                (block.start().expose_provenance(), Owner::Host(block))
            }
            DeviceType::Gpu | DeviceType::CpuPinned => allocate_with_cuda(bytes, context, first_user)?,
            DeviceType::CpuShared => shared::allocate(bytes)?,
        };
        ALLOCATED_BYTES.fetch_add(bytes, Relaxed);
        Ok(vacancy.share(Self { range: start..start + bytes, context, var: Var::default(), owner }))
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
        Ok(vacancy.share(Self { range, context: Context::CPU, var: Var::default(), owner: Owner::Lender(take_loan()) }))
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
        let owner = Owner::Cuda(Box::new(GpuMemory { region, loan: Some(take_loan()) }));
        Ok(vacancy.share(Self { range, context, var: Var::default(), owner }))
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

    /// What the lender said about the memory that means nothing here, but is passed on with it.
    #[inline]
    pub fn lender_flags(&self) -> u64 {
        match &self.owner {
            Owner::Lender(loan) => loan.flags,
            Owner::Cuda(memory) => memory.loan.as_ref().map_or(0, |loan| loan.flags),
            _ => 0,
        }
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        engine::forget(&self.var);
        let is_ours = match &self.owner {
            Owner::Cuda(memory) => memory.loan.is_none(),
            Owner::Shared(segment) => segment.is_ours,
            owner => matches!(owner, Owner::Host(_) | Owner::Pages(_)),
        };
        if is_ours {
            ALLOCATED_BYTES.fetch_sub(self.range.len(), Relaxed);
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
