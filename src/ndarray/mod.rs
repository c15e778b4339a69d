//! Arrays: what a handle stands for.

#[allow(unsafe_code)]
mod compute;
mod copy;
mod dense;
#[allow(unsafe_code)]
mod transfer;
mod views;
mod wait;

#[cfg(test)]
mod properties;

use once_cell::sync::OnceCell;

use crate::context::Context;
use crate::dtype::DType;
use crate::error::{Result, bail};

pub use compute::{compute, compute_elementwise, compute_elementwise_on_gpu, compute_now, compute_on_gpu};
pub use dense::{Dense, Placement};
pub use wait::{shut_down, wait_all};

/// How an array stores its elements.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageType {
    /// A none array.
    Undefined = -1,
    Dense = 0,
    RowSparse = 1,
    Csr = 2,
}

/// An array, or the place for one. A clone shares the memory, but a clone of a none array is filled separately.
#[derive(Clone, Default)]
pub struct NDArray(OnceCell<Array>);

#[derive(Clone)]
pub enum Array {
    Dense(Dense),
}

impl NDArray {
    /// `None` for a none array.
    #[inline]
    pub fn get(&self) -> Option<&Array> {
        self.0.get()
    }

    /// The array, for a caller that has no use for a none array.
    #[inline]
    pub fn array(&self) -> Result<&Array> {
        match self.get() {
            Some(array) => Ok(array),
            None => bail!(Value, "the array is none: it has no data until it is first an operator's output"),
        }
    }

    #[inline]
    pub fn dense(&self) -> Result<&Dense> {
        self.array()?.dense()
    }

    /// Gives a none array its content. Hands `array` back if there already is some.
    pub fn fill(&self, array: Array) -> Result<(), Array> {
        self.0.set(array)
    }

    pub fn storage_type(&self) -> StorageType {
        self.get().map_or(StorageType::Undefined, Array::storage_type)
    }
}

impl Array {
    #[inline]
    pub fn dense(&self) -> Result<&Dense> {
        match self {
            Self::Dense(dense) => Ok(dense),
        }
    }

    pub fn storage_type(&self) -> StorageType {
        match self {
            Self::Dense(_) => StorageType::Dense,
        }
    }

    #[inline]
    pub fn shape(&self) -> &[i64] {
        match self {
            Self::Dense(dense) => dense.shape(),
        }
    }

    pub fn dtype(&self) -> DType {
        match self {
            Self::Dense(dense) => dense.dtype(),
        }
    }

    pub fn context(&self) -> Context {
        match self {
            Self::Dense(dense) => dense.context(),
        }
    }

    /// Calls `visit` with each dense array that now holds some of this one.
    #[inline]
    pub fn try_for_each_part(&self, mut visit: impl FnMut(&Dense) -> Result<()>) -> Result<()> {
        match self {
            Self::Dense(dense) => visit(dense),
        }
    }
}

impl From<Array> for NDArray {
    #[inline(always)]
    fn from(array: Array) -> Self {
        Self(OnceCell::with_value(array))
    }
}

impl From<Dense> for NDArray {
    #[inline(always)]
    fn from(dense: Dense) -> Self {
        Array::Dense(dense).into()
    }
}
