//! The check that an array's elements fit the address space.

use std::ops::Range;

use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::{Outline, Tuple};
use crate::storage::Storage;

/// Where an array's elements would lie, checked to be a possible range of memory.
pub struct Placement<'a> {
    pub(super) outline: Outline<'a>,
    pub(super) dtype: DType,
    pub(super) address: usize,
    range: Range<usize>,
}

impl<'a> Placement<'a> {
    #[inline(always)]
    pub fn new(address: usize, outline: Outline<'a>, dtype: DType) -> Result<Self> {
        let address = if outline.size == 0 { 0 } else { address };
        let placement = match dtype.as_scalar() {
            Some(_) => Self::of_scalars(address, outline, dtype),
            None => covered_whole(address, outline, dtype)?.map(|range| Self { outline, dtype, address, range }),
        };
        placement.ok_or_else(|| too_large(outline, dtype))
    }

    /// As [`Self::new`], for a dtype that is a scalar. It is `None` if the elements or a copy of them would overflow.
    #[inline(always)]
    pub fn of_scalars(address: usize, outline: Outline<'a>, dtype: DType) -> Option<Self> {
        let bytes = |count: i64| (count as isize).checked_mul((dtype.bits() / 8).into()).map(isize::cast_unsigned);
        bytes(outline.size as i64)?;
        let start = address.checked_sub(bytes(outline.before)?)?;
        Some(Self { range: start..start.checked_add(bytes(outline.extent)?)?, outline, dtype, address })
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    #[inline]
    pub fn lies_within(&self, storage: &Storage) -> bool {
        self.range.is_empty() || (storage.range().start <= self.range.start && self.range.end <= storage.range().end)
    }
}

/// The addresses of an array whose elements cannot be told apart, unless they would overflow.
#[cold]
fn covered_whole(address: usize, outline: Outline, dtype: DType) -> Result<Option<Range<usize>>> {
    ensure!(outline.to_layout().is_contiguous(), Buffer, "a tensor of dtype {dtype} must be contiguous");
    Ok(dtype.bytes(outline.size).and_then(|bytes| Some(address..address.checked_add(bytes)?)))
}

#[cold]
#[inline(never)]
fn too_large(outline: Outline, dtype: DType) -> Error {
    let layout = outline.to_layout();
    let (shape, strides) = (Tuple(layout.shape()), Tuple(layout.strides()));
    error!(Value, "shape {shape} with strides {strides} and dtype {dtype} overflows the address space")
}
