//! Defines the array behind an `NDArrayHandle`, which is dense, sparse or still none.

#[allow(unsafe_code)]
mod brief;
#[allow(unsafe_code)]
mod bytes;
#[allow(unsafe_code)]
mod compute;
mod copy;
mod dense;
mod footprint;
mod index;
pub mod sparse;
#[allow(unsafe_code)]
mod transfer;
mod wait;

#[cfg(test)]
mod properties;

use std::borrow::Cow;
use std::fmt::{self, Display};

use once_cell::sync::OnceCell;

use crate::context::Context;
use crate::dtype::DType;
use crate::error::{Result, bail, error};

pub use brief::Brief;
pub use bytes::with_bytes;
#[cfg(feature = "models")]
pub use compute::compute_on_caller;
pub use compute::{Overwrite, compute, compute_elementwise, compute_elementwise_on_gpu, compute_now, compute_on_gpu};
pub use dense::Dense;
pub use footprint::Footprint;
pub use index::Index;
pub use sparse::Sparse;
pub use wait::{shut_down, wait_all};

/// How an array stores its elements.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageType {
    /// A none array.
    Undefined = -1,
    Dense = 0,
    RowSparse = 1,
    Csr = 2,
}

impl StorageType {
    pub fn from_flag(flag: i32) -> Result<Self> {
        let all = [Self::Undefined, Self::Dense, Self::RowSparse, Self::Csr];
        all.into_iter()
            .find(|known| *known as i32 == flag)
            .ok_or_else(|| error!(Type, "storage_type is {flag}; use -1 (none), 0 (dense), 1 (row_sparse) or 2 (csr)"))
    }
}

impl Display for StorageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Undefined => "none",
            Self::Dense => "dense",
            Self::RowSparse => "row_sparse",
            Self::Csr => "csr",
        })
    }
}

/// An array, or a "none array": MXNet's placeholder, which an operator fills once with its output.
///
/// A clone shares the memory, but a clone of a none array is filled separately.
#[derive(Clone, Default)]
pub struct NDArray(OnceCell<Array>);

#[derive(Clone)]
pub enum Array {
    Dense(Dense),
    Sparse(Sparse),
}

impl NDArray {
    /// `None` for a none array.
    pub fn get(&self) -> Option<&Array> {
        self.0.get()
    }

    /// As [`Self::get`], but a none array is an error.
    pub fn array(&self) -> Result<&Array> {
        match self.get() {
            Some(array) => Ok(array),
            None => bail!(Value, "the array is none: it has no data until it is first an operator's output"),
        }
    }

    pub fn dense(&self) -> Result<&Dense> {
        self.array()?.dense()
    }

    /// Fills a none array. Returns `array` as the error if this array is already filled.
    #[expect(clippy::result_large_err, reason = "it is the argument, handed back")]
    pub fn fill(&self, array: Array) -> Result<(), Array> {
        self.0.set(array)
    }

    pub fn storage_type(&self) -> StorageType {
        self.get().map_or(StorageType::Undefined, Array::storage_type)
    }

    /// Calls `Storage::note_last_use` for each part.
    pub fn note_last_use(&self) {
        let _ = self.get().map(|array| {
            array.try_for_each_part(|part| {
                part.storage().note_last_use();
                Ok(())
            })
        });
    }

    /// Does what `drop` does. `handle/recycle.rs` says why it exists.
    #[inline(always)]
    pub fn drop_inline(self) {
        match self.0.into_inner() {
            Some(Array::Dense(dense)) => dense.drop_inline(),
            Some(Array::Sparse(sparse)) => drop(sparse),
            None => {}
        }
    }
}

impl Array {
    pub fn dense(&self) -> Result<&Dense> {
        match self {
            Self::Dense(dense) => Ok(dense),
            Self::Sparse(sparse) => bail!(
                Type,
                "the array is {}, but a dense one is needed; convert it with cast_storage or tostype, or view its parts",
                sparse.format()
            ),
        }
    }

    pub fn sparse(&self) -> Result<&Sparse> {
        match self {
            Self::Dense(_) => bail!(Type, "the array is dense, but a row_sparse or csr one is needed"),
            Self::Sparse(sparse) => Ok(sparse),
        }
    }

    /// A sparse array's stored values, or a dense array itself.
    pub fn values(&self) -> Cow<'_, Dense> {
        match self {
            Self::Dense(dense) => Cow::Borrowed(dense),
            Self::Sparse(sparse) => Cow::Owned(sparse.values()),
        }
    }

    /// The array itself, or a dense copy of a sparse one.
    pub fn to_dense(&self) -> Result<Dense> {
        match self {
            Self::Dense(dense) => Ok(dense.clone()),
            Self::Sparse(sparse) => sparse.to_dense(sparse.context()),
        }
    }

    pub fn storage_type(&self) -> StorageType {
        match self {
            Self::Dense(_) => StorageType::Dense,
            Self::Sparse(sparse) => sparse.format().storage_type(),
        }
    }

    pub fn shape(&self) -> &[i64] {
        match self {
            Self::Dense(dense) => dense.shape(),
            Self::Sparse(sparse) => sparse.shape(),
        }
    }

    pub fn dtype(&self) -> DType {
        match self {
            Self::Dense(dense) => dense.dtype(),
            Self::Sparse(sparse) => sparse.scalar().into(),
        }
    }

    pub fn context(&self) -> Context {
        match self {
            Self::Dense(dense) => dense.context(),
            Self::Sparse(sparse) => sparse.context(),
        }
    }

    /// Calls `visit` with a dense array itself, or with each current part of a sparse array.
    pub fn try_for_each_part(&self, mut visit: impl FnMut(&Dense) -> Result<()>) -> Result<()> {
        match self {
            Self::Dense(dense) => visit(dense),
            Self::Sparse(sparse) => sparse.try_for_each_part(visit),
        }
    }
}

impl From<Array> for NDArray {
    fn from(array: Array) -> Self {
        Self(OnceCell::with_value(array))
    }
}

impl From<Dense> for NDArray {
    fn from(dense: Dense) -> Self {
        Array::Dense(dense).into()
    }
}

impl From<Sparse> for NDArray {
    fn from(sparse: Sparse) -> Self {
        Array::Sparse(sparse).into()
    }
}
