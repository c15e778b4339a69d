//! A strided array over part of a storage.

use std::ops::Range;
use std::sync::Arc;

use crate::context::Context;
use crate::device::cuda::{Gpu, Region};
use crate::dtype::{DType, Scalar};
use crate::engine::{self, Access, Use};
use crate::error::{Error, Result, ensure, error};
use crate::layout::{Layout, Tuple};
use crate::storage::{FirstUser, Storage};

/// Every element lies within the storage. A clone shares the memory.
#[derive(Clone)]
pub struct Dense {
    storage: Arc<Storage>,
    layout: Layout,
    dtype: DType,
    /// Of the first element, or 0 if there is none.
    address: usize,
    read_only: bool,
}

/// An array's layout, dtype and address, checked to describe a possible range of memory.
pub struct Placement {
    layout: Layout,
    dtype: DType,
    address: usize,
    range: Range<usize>,
}

impl Placement {
    #[inline(always)]
    pub fn new(address: usize, layout: Layout, dtype: DType) -> Result<Self> {
        let address = if layout.is_empty() { 0 } else { address };
        let range = covered(address, &layout, dtype)?;
        Ok(Self { layout, dtype, address, range })
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    #[inline]
    pub fn lies_within(&self, storage: &Storage) -> bool {
        self.range.is_empty()
            || (storage.range().start <= self.range.start && self.range.end <= storage.range().end)
    }
}

/// The addresses between which all elements lie.
#[inline(always)]
fn covered(address: usize, layout: &Layout, dtype: DType) -> Result<Range<usize>> {
    let bytes = dtype.bytes(layout.size()).ok_or_else(|| too_large(layout, dtype))?;
    let range = match dtype.as_scalar() {
        Some(scalar) => {
            let at = |offset: i64| {
                address.checked_add_signed((offset as isize).checked_mul(scalar.size() as isize)?)
            };
            let span = layout.span();
            at(span.start).zip(at(span.end))
        }
        None => {
            ensure!(layout.is_contiguous(), Buffer, "a tensor of dtype {dtype} must be contiguous");
            Some(address).zip(address.checked_add(bytes))
        }
    };
    let range = range.filter(|(start, end)| isize::try_from(end - start).is_ok());
    range.map(|(start, end)| start..end).ok_or_else(|| too_large(layout, dtype))
}

#[cold]
fn too_large(layout: &Layout, dtype: DType) -> Error {
    let (shape, strides) = (Tuple(layout.shape()), Tuple(layout.strides()));
    error!(Value, "shape {shape} with strides {strides} and dtype {dtype} overflows the address space")
}

impl Dense {
    /// A contiguous array whose elements are not initialized.
    #[inline]
    pub fn empty(shape: &[i64], scalar: Scalar, context: Context) -> Result<Self> {
        Self::empty_for(FirstUser::Library, shape, scalar, context)
    }

    #[inline]
    pub fn empty_for(first_user: FirstUser, shape: &[i64], scalar: Scalar, context: Context) -> Result<Self> {
        let (layout, dtype) = (Layout::contiguous(shape)?, DType::from(scalar));
        let bytes = dtype.bytes(layout.size()).ok_or_else(|| too_large(&layout, dtype))?;
        let storage = Arc::new(Storage::allocate(bytes, context, first_user)?);
        Ok(Self { address: storage.range().start, storage, layout, dtype, read_only: false })
    }

    /// The placement must lie within the storage.
    #[inline(always)]
    pub fn new(storage: Arc<Storage>, placement: Placement, read_only: bool) -> Self {
        assert!(placement.lies_within(&storage));
        let Placement { layout, dtype, address, .. } = placement;
        Self { storage, layout, dtype, address, read_only }
    }

    /// Shares the memory under a layout that `derive` makes from this one's: it names only elements that this one
    /// does, and starts the given number of elements later.
    #[inline(always)]
    pub(super) fn derive(&self, derive: impl FnOnce(&Layout) -> Result<(Layout, i64)>) -> Result<Self> {
        let width = self.scalar()?.size() as isize;
        let (layout, offset) = derive(&self.layout)?;
        let address =
            if layout.is_empty() { 0 } else { self.address.wrapping_add_signed(offset as isize * width) };
        Ok(Self {
            storage: self.storage.clone(),
            layout,
            dtype: self.dtype,
            address,
            read_only: self.read_only,
        })
    }

    pub fn into_read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    #[inline]
    pub fn storage(&self) -> &Arc<Storage> {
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
        // What an engine function does with the address is over, or on our stream, when it is done.
        if self.storage.region().is_some() && !engine::is_lent_thread() {
            self.storage.note_export();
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
        (self.storage.var(), access)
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
        let covered =
            |array: &Self| covered(array.address, &array.layout, array.dtype).unwrap_or(0..usize::MAX);
        meet(self.storage.range(), other.storage.range()) && meet(covered(self), covered(other))
    }

    /// Whether each index names the same bytes in both.
    pub fn has_same_elements(&self, other: &Self) -> bool {
        let same_axis = |(a, b): ((i64, i64), (i64, i64))| a.0 == b.0 && (a.0 == 1 || a.1 == b.1);
        (self.address, self.dtype.bits, self.layout.rank())
            == (other.address, other.dtype.bits, other.layout.rank())
            && self.layout.axes().zip(other.layout.axes()).all(same_axis)
    }
}
