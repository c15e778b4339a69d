//! A buffer, who owns it, and its place in the engine's order.

#[allow(unsafe_code)]
mod loan;
pub mod release;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::context::{Context, DeviceType};
use crate::device::host::{self, HostBlock};
use crate::engine::{self, Var};
use crate::error::{Result, bail};

pub use loan::Loan;

static ALLOCATED_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct Storage {
    /// The addresses, with their provenance exposed. They are not the host's if the context is a GPU.
    range: Range<usize>,
    context: Context,
    var: Var,
    owner: Owner,
}

enum Owner {
    /// The storage is empty, or its maker keeps the memory alive.
    Nobody,
    Host(#[expect(dead_code, reason = "held for its destructor")] HostBlock),
    Lender(Loan),
}

impl Storage {
    /// Allocates uninitialized memory.
    #[inline]
    pub fn allocate(bytes: usize, context: Context) -> Result<Self> {
        let (start, owner) = match context.device_type {
            DeviceType::Cpu if bytes == 0 => (0, Owner::Nobody),
            DeviceType::Cpu => {
                let block = HostBlock::new(bytes)?;
                (block.start().expose_provenance(), Owner::Host(block))
            }
            _ => bail!(Unsupported, "arrays cannot be made on {context}; use cpu(i)"),
        };
        ALLOCATED_BYTES.fetch_add(bytes, Relaxed);
        Ok(Self { range: start..start + bytes, context, var: Var::default(), owner })
    }

    /// Stands for someone else's memory, and ends the loan when dropped.
    ///
    /// # Safety
    ///
    /// The elements that arrays will place in `range` must stay valid on `context` until the loan ends, or, where
    /// there is none, until the storage is dropped.
    #[inline]
    #[allow(unsafe_code)]
    pub unsafe fn borrow(range: Range<usize>, context: Context, loan: Option<Loan>) -> Self {
        Self { range, context, var: Var::default(), owner: loan.map_or(Owner::Nobody, Owner::Lender) }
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
            _ => 0,
        }
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        engine::forget(&self.var);
        if let Owner::Host(_) = self.owner {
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
        _ => bail!(Unsupported, "there is no memory on {context}; use cpu(i)"),
    }
    Ok(())
}
