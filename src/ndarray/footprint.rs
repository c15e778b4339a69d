//! Computes the range of addresses that an array's elements cover, and checks that it fits the address space.

use std::ops::Range;

use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Layout, Span, Tuple};
use crate::storage::Storage;

/// A layout and dtype at an address, with the range of addresses that the elements cover.
pub struct Footprint {
    layout: Layout,
    dtype: DType,
    address: usize,
    range: Range<usize>,
}

impl Footprint {
    /// `address` is the address of the first element, and `strides` of `None` stands for row-major.
    #[inline(always)]
    pub fn new(address: usize, shape: &[i64], strides: Option<&[i64]>, dtype: DType) -> Result<Self> {
        let (layout, span) = Layout::with_span(shape, strides)?;
        let address = if layout.is_empty() { 0 } else { address };
        let range = match scalar_range(address, layout.size(), span, dtype) {
            Some(range) => range,
            None => opaque_range(address, shape, strides, dtype)?,
        };
        Ok(Self { layout, dtype, address, range })
    }

    /// As [`Self::new`], but `None` in place of an error, and unless the array has scalar elements that run forwards.
    #[inline(always)]
    pub fn of_scalars(address: usize, shape: &[i64], strides: Option<&[i64]>, dtype: DType) -> Option<Self> {
        let (layout, span) = Layout::non_empty_with_span(shape, strides).filter(|(_, span)| span.first == 0)?;
        Some(Self { range: scalar_range(address, layout.size(), span, dtype)?, layout, dtype, address })
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn lies_within(&self, storage: &Storage) -> bool {
        self.range.is_empty() || (storage.range().start <= self.range.start && self.range.end <= storage.range().end)
    }

    /// The layout, the dtype and the address of the first element.
    pub(super) fn into_parts(self) -> (Layout, DType, usize) {
        (self.layout, self.dtype, self.address)
    }
}

/// The addresses of `size` elements in `span`. `None` if the dtype is no scalar, or they or a copy would overflow.
pub(super) fn scalar_range(address: usize, size: usize, span: Span, dtype: DType) -> Option<Range<usize>> {
    dtype.as_scalar()?;
    let bytes = |count: i64| (count as isize).checked_mul((dtype.bits() / 8).into()).map(isize::cast_unsigned);
    bytes(size as i64)?;
    let start = address.checked_sub(bytes(span.first)?)?;
    Some(start..start.checked_add(bytes(span.len)?)?)
}

/// Finishes a check that [`scalar_range`] declined. A contiguous array whose dtype is no scalar passes.
#[cold]
fn opaque_range(address: usize, shape: &[i64], strides: Option<&[i64]>, dtype: DType) -> Result<Range<usize>> {
    let (layout, _) = Layout::with_span(shape, strides)?;
    let is_opaque = dtype.as_scalar().is_none();
    ensure!(!is_opaque || layout.is_contiguous(), Buffer, "a tensor of dtype {dtype} must be contiguous");
    let end = dtype.bytes(layout.size()).filter(|_| is_opaque).and_then(|bytes| address.checked_add(bytes));
    end.map(|end| address..end).ok_or_else(|| {
        let (shape, strides) = (Tuple(shape), Tuple(layout.strides()));
        error!(Value, "shape {shape} with strides {strides} and dtype {dtype} overflows the address space")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_dtype_is_never_measured_as_one_lane() {
        let float32x4 = DType::from_dlpack(2, 32, 4, false).unwrap();
        assert!(Footprint::of_scalars(64, &[2], None, float32x4).is_none());
        assert_eq!(Footprint::new(64, &[2], None, float32x4).unwrap().range(), 64..96);
    }
}
