//! A strided array over part of a storage.

use std::ops::Range;

use super::Placement;
use crate::context::Context;
use crate::device::cuda::{Gpu, Region};
use crate::dtype::{DType, Scalar};
use crate::engine::{self, Access, Use};
use crate::error::{Result, ensure, error};
use crate::layout::{Layout, Outline, Tuple};
use crate::storage::{FirstUser, SharedStorage, Storage};

/// Every element lies within the storage. A clone shares the memory.
#[derive(Clone)]
pub struct Dense {
    storage: SharedStorage,
    layout: Layout,
    dtype: DType,
    /// Of the first element, or 0 if there is none.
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
        let (outline, dtype) = (Outline::new(shape, None)?, DType::from(scalar));
        let storage = Storage::allocate(Placement::new(0, outline, dtype)?.range().end, context, first_user)?;
        let address = storage.range().start;
        Ok(Self { layout: outline.to_layout(), storage, dtype, address, read_only: false })
    }

    /// The placement must lie within the storage.
    #[inline(always)]
    pub fn new(storage: SharedStorage, placement: Placement, read_only: bool) -> Self {
        debug_assert!(placement.lies_within(&storage));
        let Placement { outline, dtype, address, .. } = placement;
        Self { layout: outline.to_layout(), storage, dtype, address, read_only }
    }

    /// A contiguous array at the start of the storage, which must be large enough.
    pub fn over(storage: SharedStorage, shape: &[i64], scalar: Scalar) -> Result<Self> {
        let placement = Placement::new(storage.range().start, Outline::new(shape, None)?, scalar.into())?;
        Ok(Self::new(storage, placement, false))
    }

    #[inline(always)]
    pub(super) fn release(self) {
        drop(self.layout);
        self.storage.release();
    }

    /// Shares the memory under a layout that `derive` makes from this one's: it names only elements that this one
    /// does, and starts the given number of elements later.
    #[inline(always)]
    pub(super) fn derive(&self, derive: impl FnOnce(&Layout) -> Result<(Layout, i64)>) -> Result<Self> {
        let width = self.scalar()?.size() as isize;
        let (layout, offset) = derive(&self.layout)?;
        let address = if layout.is_empty() { 0 } else { self.address.wrapping_add_signed(offset as isize * width) };
        Ok(Self { storage: self.storage.clone(), layout, dtype: self.dtype, address, read_only: self.read_only })
    }

    #[inline]
    pub fn storage(&self) -> &SharedStorage {
        &self.storage
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub fn shape(&self) -> &[i64] {
        self.layout.shape()
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Fails for a dtype whose elements cannot be addressed.
    #[inline]
    pub fn scalar(&self) -> Result<Scalar> {
        self.dtype.scalar()
    }

    #[inline]
    pub fn context(&self) -> Context {
        self.storage.context()
    }

    /// Whether a kernel that works on `context` can reach the elements.
    pub fn is_near(&self, context: Context) -> bool {
        self.context().is_near(context)
    }

    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// The first element, or NULL if there is none.
    #[inline]
    pub fn data(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// The first element, for a caller that takes the rest to follow in row-major order.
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
        // What an engine function does to an array that it holds is over, or on record, when it is done.
        let is_news = self.storage.region().is_some() || !self.storage.is_exposed();
        if is_news && !engine::holds(self.storage.var()) {
            self.storage.note_address_given();
        }
        Ok(self.data())
    }

    /// The device that holds the array.
    pub fn gpu(&self) -> Result<&Gpu> {
        let gpu = self.storage.region().filter(|_| self.context().is_gpu()).map(Region::gpu);
        gpu.ok_or_else(|| error!(Internal, "a GPU kernel was given an array on {}", self.context()))
    }

    /// This array's claim on the engine.
    #[inline]
    pub fn used_for(&self, access: Access) -> Use<'_> {
        self.storage.used_for(access)
    }

    /// The claim of work that writes every element and reads nothing in the same storage.
    #[inline]
    pub fn overwritten(&self) -> Use<'_> {
        let mut used = self.used_for(Access::Write);
        used.effect.overwrites = self.bytes() == used.memory.len();
        used
    }

    /// Notes that a write of every element has been pushed or done.
    #[inline]
    pub fn note_write(&self) {
        self.storage.note_write(self.bytes());
    }

    /// The bytes of all elements, if they are whole bytes.
    #[inline]
    fn bytes(&self) -> usize {
        self.layout.size() * (usize::from(self.dtype.bits()) / 8)
    }

    #[inline]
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

    /// Whether the two may share an element. It goes by addresses, since one buffer can be imported twice.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let meet = |a: Range<usize>, b: Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        let covered = |array: &Self| {
            let placement = Placement::new(array.address, array.layout.outline(), array.dtype);
            placement.map_or(0..usize::MAX, |placement| placement.range())
        };
        meet(self.storage.range(), other.storage.range()) && meet(covered(self), covered(other))
    }

    /// Whether the two have the same elements, and work on them is ordered as one.
    pub fn is_same_array(&self, other: &Self) -> bool {
        std::ptr::eq(&*self.storage, &*other.storage) && self.has_same_elements(other)
    }

    /// Whether each index names the same bytes in both.
    pub fn has_same_elements(&self, other: &Self) -> bool {
        let same_axis = |(a, b): ((i64, i64), (i64, i64))| a.0 == b.0 && (a.0 == 1 || a.1 == b.1);
        (self.address, self.dtype.bits(), self.layout.rank())
            == (other.address, other.dtype.bits(), other.layout.rank())
            && self.layout.axes().zip(other.layout.axes()).all(same_axis)
    }
}
