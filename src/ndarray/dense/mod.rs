//! Defines the dense array: a layout and a dtype over part of a storage.

mod views;

use std::ops::Range;

use super::footprint::{Footprint, scalar_range};
use crate::context::Context;
use crate::device::cuda::{Gpu, Region};
use crate::dtype::{DType, Scalar};
use crate::engine::{self, Access, Use};
use crate::error::{Result, ensure, error};
use crate::layout::{Layout, Tuple};
use crate::storage::{FirstUser, SharedStorage, Storage};

/// A strided array. A clone shares the memory.
///
/// Every element lies in valid memory of the storage, and is writable unless `read_only`. Kernels rely on that.
#[derive(Clone)]
pub struct Dense {
    storage: SharedStorage,
    layout: Layout,
    dtype: DType,
    /// The address of the first element, or 0 if there is none.
    address: usize,
    read_only: bool,
}

impl Dense {
    /// A contiguous array whose elements are not initialized.
    pub fn empty(shape: &[i64], scalar: Scalar, context: Context) -> Result<Self> {
        Self::empty_for(FirstUser::Library, shape, scalar, context)
    }

    #[inline(always)]
    pub fn empty_for(first_user: FirstUser, shape: &[i64], scalar: Scalar, context: Context) -> Result<Self> {
        let footprint = Footprint::new(0, shape, None, scalar.into())?;
        let storage = Storage::allocate(footprint.range().end, context, first_user)?;
        let (address, (layout, dtype, _)) = (storage.range().start, footprint.into_parts());
        Ok(Self { layout, storage, dtype, address, read_only: false })
    }

    /// An array over imported memory.
    ///
    /// # Safety
    ///
    /// Each element of `footprint` must be valid memory that `storage` keeps alive, and be writable unless `read_only`.
    /// No check could replace this: borrowed storage may be read-only, or have gaps between the producer's elements.
    #[allow(unsafe_code)]
    pub unsafe fn new(storage: SharedStorage, footprint: Footprint, read_only: bool) -> Self {
        let (layout, dtype, address) = footprint.into_parts();
        Self { layout, storage, dtype, address, read_only }
    }

    /// A contiguous, writable array at the start of `storage`. Fails if the storage is too small, or is borrowed.
    pub fn over(storage: SharedStorage, shape: &[i64], scalar: Scalar) -> Result<Self> {
        let footprint = Footprint::new(storage.range().start, shape, None, scalar.into())?;
        ensure!(
            footprint.lies_within(&storage) && storage.foreign_owner().is_none(),
            Internal,
            "a bug in mxbridge: the storage is borrowed, or too small for shape {} and dtype {scalar}",
            Tuple(shape)
        );
        let (layout, dtype, address) = footprint.into_parts();
        Ok(Self { layout, storage, dtype, address, read_only: false })
    }

    /// Does what `drop` does. `handle/recycle.rs` says why it exists.
    #[inline(always)]
    pub(super) fn drop_inline(self) {
        drop(self.layout);
        self.storage.drop_inline();
    }

    pub fn storage(&self) -> &SharedStorage {
        &self.storage
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn shape(&self) -> &[i64] {
        self.layout.shape()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Fails for a dtype whose elements cannot be addressed.
    pub fn scalar(&self) -> Result<Scalar> {
        self.dtype.scalar()
    }

    pub fn context(&self) -> Context {
        self.storage.context()
    }

    /// Whether a kernel that runs on `context` can access the elements.
    pub fn is_accessible_from(&self, context: Context) -> bool {
        self.context().is_accessible_from(context)
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// The address of the first element, or NULL if there is none.
    pub fn data(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// As [`Self::data`], for a C caller that assumes row-major order. Notes that the caller has the address.
    pub fn contiguous_data(&self) -> Result<*mut u8> {
        ensure!(
            self.layout.is_contiguous(),
            Buffer,
            "the array is not contiguous (shape {}, strides {}); \
             use MXNDArrayToDLPack, which gives the strides, or MXNDArraySyncCopyToCPU",
            Tuple(self.shape()),
            Tuple(self.layout.strides())
        );
        engine::check_written(self.storage.var())?;
        // A callback task that holds a grant on the array does not expose it: when the task completes, its host work
        // is over and its GPU work is recorded.
        let needs_note = self.storage.region().is_some() || !self.storage.is_exposed();
        if needs_note && !engine::current_task_uses(self.storage.var()) {
            self.storage.note_address_given();
        }
        Ok(self.data())
    }

    /// The device that holds the array.
    pub fn gpu(&self) -> Result<&Gpu> {
        let gpu = self.storage.region().filter(|_| self.context().is_gpu()).map(Region::gpu);
        gpu.ok_or_else(|| error!(Internal, "a GPU kernel was given an array on {}", self.context()))
    }

    /// Describes an access to this array for the engine.
    pub fn used_for(&self, access: Access) -> Use<'_> {
        self.storage.used_for(access)
    }

    /// As [`Self::used_for`], for work that writes every element and reads nothing in the same storage.
    pub fn overwritten(&self) -> Use<'_> {
        let mut used = self.used_for(Access::Write);
        used.effect.overwrites = self.bytes() == used.memory.len();
        used
    }

    /// Notes that a write of every element has been pushed or done.
    pub fn note_write(&self) {
        self.storage.note_write(self.bytes());
    }

    /// The total size of the elements in bytes, for a scalar dtype.
    pub(super) fn bytes(&self) -> usize {
        self.layout.size() * (usize::from(self.dtype.bits()) / 8)
    }

    pub fn check_writable(&self) -> Result<()> {
        ensure!(!self.read_only, Buffer, "the array is read-only; write to a copy");
        ensure!(
            !self.layout.may_overlap_itself(),
            Buffer,
            "the array's elements overlap (shape {}, strides {}), so it cannot be written; write to a copy",
            Tuple(self.shape()),
            Tuple(self.layout.strides())
        );
        Ok(())
    }

    /// Whether the arrays may share an element. It compares addresses, since the same memory can be imported twice.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let intersect = |a: Range<usize>, b: Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        let covered = |array: &Self| {
            scalar_range(array.address, array.layout.size(), array.layout.span(), array.dtype).unwrap_or(0..usize::MAX)
        };
        intersect(self.storage.range(), other.storage.range()) && intersect(covered(self), covered(other))
    }

    /// Whether the arrays have the same elements and the same storage, and so one engine variable.
    pub fn is_same_array(&self, other: &Self) -> bool {
        std::ptr::eq(&*self.storage, &*other.storage) && self.has_same_elements(other)
    }

    /// Whether each index addresses the same bytes in both arrays.
    pub fn has_same_elements(&self, other: &Self) -> bool {
        let same_axis = |(a, b): ((i64, i64), (i64, i64))| a.0 == b.0 && (a.0 == 1 || a.1 == b.1);
        (self.address, self.dtype.bits(), self.layout.rank())
            == (other.address, other.dtype.bits(), other.layout.rank())
            && self.layout.axes().zip(other.layout.axes()).all(same_axis)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::ForeignOwner;

    #[test]
    fn an_array_over_a_storage_must_fit_in_it() {
        let storage = Storage::allocate(16, Context::CPU, FirstUser::Library).unwrap();
        assert!(Dense::over(storage.clone(), &[4], Scalar::Float32).is_ok());
        assert!(Dense::over(storage, &[17], Scalar::Uint8).is_err());
    }

    #[test]
    #[allow(unsafe_code)]
    fn safe_code_cannot_make_a_writable_array_over_borrowed_memory() {
        static CONSTANT: [u8; 4] = [0; 4];
        let start = CONSTANT.as_ptr().expose_provenance();
        // SAFETY: the memory is static.
        let storage = unsafe { Storage::borrow(start..start + 4, ForeignOwner::default) }.unwrap();
        assert!(Dense::over(storage, &[4], Scalar::Uint8).is_err());
    }
}
