//! Checks a shape and strides for overflow, makes their layout, and measures the memory that it spans.

use super::{Layout, MAX_RANK, Tuple, checked_size};
use crate::error::{Result, ensure};

/// The consecutive elements of memory among which all elements of a layout lie.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub len: i64,
    /// The position in the span of the layout's first element. It is 0 unless a stride is negative.
    pub first: i64,
}

impl Layout {
    /// Checks `shape` and `strides`, where `None` stands for row-major.
    #[inline(always)]
    pub fn with_span(shape: &[i64], strides: Option<&[i64]>) -> Result<(Self, Span)> {
        let (size, span) = match measure(shape, strides) {
            Some(measured) => measured,
            None => check_empty(shape, strides).map(|()| Default::default())?,
        };
        Ok((Self::from_measured(shape, strides, size), span))
    }

    /// As [`Self::with_span`], but `None` for an empty shape and in place of an error.
    #[inline(always)]
    pub fn non_empty_with_span(shape: &[i64], strides: Option<&[i64]>) -> Option<(Self, Span)> {
        let (size, span) = measure(shape, strides)?;
        Some((Self::from_measured(shape, strides, size), span))
    }

    pub fn span(&self) -> Span {
        measure(self.shape(), Some(self.strides())).unwrap_or_default().1
    }

    #[inline(always)]
    fn from_measured(shape: &[i64], strides: Option<&[i64]>, size: usize) -> Self {
        let mut next = 1;
        Self::build(
            shape.len(),
            size,
            #[inline(always)]
            |axis| match strides {
                Some(strides) => (shape[axis], strides[axis]),
                None => {
                    let (extent, stride) = (shape[axis], next);
                    next *= extent.max(1);
                    (extent, stride)
                }
            },
        )
    }
}

/// The number of elements and their span, in one pass. `None` if the shape is empty or invalid, or on overflow.
#[inline(always)]
fn measure(shape: &[i64], strides: Option<&[i64]>) -> Option<(usize, Span)> {
    let grow = |size: i64, &extent: &i64| if extent > 0 { size.checked_mul(extent) } else { None };
    if shape.len() > MAX_RANK {
        return None;
    }
    let Some(strides) = strides else {
        return shape.iter().try_fold(1, grow).map(|size| (size as usize, Span { len: size, first: 0 }));
    };
    let (mut size, mut len, mut first) = (1, 1_i64, 0);
    for (extent, stride) in shape.iter().zip(strides) {
        size = grow(size, extent)?;
        let reach = (extent - 1).checked_mul(*stride)?;
        if reach >= 0 {
            len = len.checked_add(reach)?;
        } else {
            len = len.checked_sub(reach)?;
            first -= reach;
        }
    }
    Some((size as usize, Span { len, first }))
}

/// Finishes a check that [`measure`] declined. An empty shape passes with any strides, since they address nothing.
#[cold]
fn check_empty(shape: &[i64], strides: Option<&[i64]>) -> Result<()> {
    let (extents, strides) = (Tuple(shape), Tuple(strides.unwrap_or_default()));
    ensure!(checked_size(shape)? == 0, Value, "shape {extents} with strides {strides} overflows the address space");
    Ok(())
}
