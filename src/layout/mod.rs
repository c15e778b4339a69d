//! Defines layouts: the shape and strides that map each index of an array to an element in memory.

mod reshape;
mod span;
mod views;

use std::fmt::{self, Display};

use smallvec::SmallVec;

use crate::error::{Error, Result, error};

pub use reshape::resolve_reshape;
pub use span::Span;
pub use views::broadcast_shapes;

pub const MAX_RANK: usize = 64;

/// Extents or strides.
pub type Dims = SmallVec<[i64; INLINE_RANK]>;

/// The highest rank that needs no allocation.
const INLINE_RANK: usize = 4;

/// A checked shape with its strides, counted in elements. No index arithmetic on it can overflow.
///
/// The lists are plain arrays so that the compiler can build a layout in registers. With two `SmallVec`s, a DLPack
/// round trip takes 24% more instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    shape: [i64; INLINE_RANK],
    strides: [i64; INLINE_RANK],
    /// Above `INLINE_RANK`, the whole shape followed by the strides. Otherwise empty.
    spilled: Box<[i64]>,
    rank: usize,
    size: usize,
}

impl Layout {
    /// The row-major layout of `shape`.
    pub fn contiguous(shape: &[i64]) -> Result<Self> {
        Ok(Self::with_span(shape, None)?.0)
    }

    pub fn strided(shape: &[i64], strides: &[i64]) -> Result<Self> {
        Ok(Self::with_span(shape, Some(strides))?.0)
    }

    /// Calls `axis` for each extent and stride, innermost first. The caller has checked them, and `size`.
    #[inline(always)]
    fn build(rank: usize, size: usize, mut axis: impl FnMut(usize) -> (i64, i64)) -> Self {
        let (mut shape, mut strides, mut spilled) = ([0; INLINE_RANK], [0; INLINE_RANK], Box::default());
        if rank <= INLINE_RANK {
            // The loop has a fixed length so that the compiler unrolls it and keeps the arrays in registers.
            for i in (0..INLINE_RANK).rev() {
                if i < rank {
                    (shape[i], strides[i]) = axis(i);
                }
            }
        } else {
            spilled = vec![0; 2 * rank].into_boxed_slice();
            (0..rank).rev().for_each(|i| (spilled[i], spilled[rank + i]) = axis(i));
        }
        Self { shape, strides, spilled, rank, size }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn shape(&self) -> &[i64] {
        self.shape.get(..self.rank).unwrap_or_else(|| &self.spilled[..self.rank])
    }

    pub fn strides(&self) -> &[i64] {
        self.strides.get(..self.rank).unwrap_or_else(|| &self.spilled[self.rank..])
    }

    /// The extent and stride of each axis, outermost first.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> + '_ {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let next = |expected, (extent, stride)| (extent == 1 || stride == expected).then_some(expected * extent);
        self.is_empty() || self.axes().rev().try_fold(1, next).is_some()
    }

    /// Whether two indices may name one element.
    ///
    /// The exact answer is NP-hard. This says no for every layout that slicing, transposing and reshaping make
    /// from a contiguous one, and yes for axes that interleave.
    pub fn may_overlap_itself(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut axes: SmallVec<[_; 4]> = self.axes().filter(|axis| axis.0 > 1).collect();
        axes.sort_unstable_by_key(|axis| axis.1.abs());
        let step_over = |covered, &(extent, stride): &(i64, i64)| {
            (stride.abs() >= covered).then(|| covered + (extent - 1) * stride.abs())
        };
        axes.iter().try_fold(1, step_over).is_none()
    }
}

pub fn check_rank<T: TryInto<usize> + Display + Copy>(rank: T) -> Result<usize> {
    let checked = rank.try_into().ok().filter(|rank| *rank <= MAX_RANK);
    checked.ok_or_else(|| error!(Value, "ndim is {rank}; an array has 0 to {MAX_RANK} axes"))
}

/// The number of elements of `shape`. Even if an extent is 0, the product of the others must not overflow.
pub fn checked_size(shape: &[i64]) -> Result<usize> {
    check_rank(shape.len())?;
    let (mut size, mut empty) = (1_i64, false);
    for &extent in shape {
        empty |= extent == 0;
        match size.checked_mul(extent.max(1)) {
            Some(product) if extent >= 0 => size = product,
            _ => return Err(bad_shape(shape)),
        }
    }
    Ok(if empty { 0 } else { size as usize })
}

#[cold]
fn bad_shape(shape: &[i64]) -> Error {
    if shape.iter().any(|extent| *extent < 0) {
        error!(Value, "shape {} has a negative extent", Tuple(shape))
    } else {
        error!(Value, "the size of shape {} overflows 64 bits", Tuple(shape))
    }
}

/// Prints extents as Python prints a tuple.
pub struct Tuple<'a>(pub &'a [i64]);

impl Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().map(i64::to_string).collect();
        write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_that_interleave_count_as_overlapping() {
        let may_overlap = |strides| Layout::strided(&[3, 2], strides).unwrap().may_overlap_itself();
        assert_eq!([&[2, 3][..], &[2, 5], &[1, 1], &[-2, 1]].map(may_overlap), [true, false, true, false]);
    }
}
