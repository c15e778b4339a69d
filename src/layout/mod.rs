//! Shapes and strides: which element of a buffer each index names.

mod reshape;
mod views;

use std::fmt::{self, Display};
use std::ops::Range;

use smallvec::SmallVec;

use crate::error::{Error, Result, ensure, error};

pub use reshape::resolve_reshape;
pub use views::broadcast_shapes;

pub const MAX_RANK: usize = 64;

/// Extents or strides. The usual ranks need no allocation.
pub type Dims = SmallVec<[i64; 4]>;

/// A checked shape with its strides, counted in elements. No index arithmetic on it can overflow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The shape, then the strides.
    dims: SmallVec<[i64; 8]>,
    size: usize,
}

impl Layout {
    /// The row-major layout of `shape`.
    #[inline]
    pub fn contiguous(shape: &[i64]) -> Result<Self> {
        let mut layout = Self::copied(shape, shape, checked_size(shape)?);
        let mut stride = 1;
        for axis in layout.dims[shape.len()..].iter_mut().rev() {
            // The slot holds the axis's extent until its stride replaces it.
            stride *= std::mem::replace(axis, stride).max(1);
        }
        Ok(layout)
    }

    #[inline]
    pub fn strided(shape: &[i64], strides: &[i64]) -> Result<Self> {
        let layout = Self::copied(shape, strides, checked_size(shape)?);
        let reach = |total: i64, (extent, stride): (i64, i64)| {
            total.checked_add((extent - 1).checked_mul(stride)?.checked_abs()?)
        };
        ensure!(
            layout.is_empty() || layout.axes().try_fold(1, reach).is_some(),
            Value,
            "shape {} with strides {} overflows the address space",
            Tuple(shape),
            Tuple(strides)
        );
        Ok(layout)
    }

    #[inline(always)]
    fn copied(shape: &[i64], strides: &[i64], size: usize) -> Self {
        let rank = shape.len();
        assert_eq!(rank, strides.len());
        let mut inline = [0; 8];
        let dims = if 2 * rank <= inline.len() {
            // A loop of fixed length, since two calls of memcpy would cost more than the rest of an import.
            for axis in (0..inline.len() / 2).filter(|axis| *axis < rank) {
                (inline[axis], inline[rank + axis]) = (shape[axis], strides[axis]);
            }
            SmallVec::from_buf_and_len(inline, 2 * rank)
        } else {
            SmallVec::from_vec([shape, strides].concat())
        };
        Self { dims, size }
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.dims.len() / 2
    }

    #[inline]
    pub fn shape(&self) -> &[i64] {
        &self.dims[..self.rank()]
    }

    #[inline]
    pub fn strides(&self) -> &[i64] {
        &self.dims[self.rank()..]
    }

    /// The extent and stride of each axis, outermost first.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> + '_ {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// Whether the elements lie in row-major order with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let next =
            |expected, (extent, stride)| (extent == 1 || stride == expected).then_some(expected * extent);
        self.is_empty() || self.axes().rev().try_fold(1, next).is_some()
    }

    /// The offsets, from the first element, between which all elements lie.
    #[inline]
    pub fn span(&self) -> Range<i64> {
        if self.is_empty() {
            return 0..0;
        }
        self.axes().fold(0..1, |span, (extent, stride)| {
            let reach = (extent - 1) * stride;
            span.start + reach.min(0)..span.end + reach.max(0)
        })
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

#[inline]
pub fn check_rank<T: TryInto<usize> + Display + Copy>(rank: T) -> Result<usize> {
    let checked = rank.try_into().ok().filter(|rank| *rank <= MAX_RANK);
    checked.ok_or_else(|| error!(Value, "ndim is {rank}; an array has 0 to {MAX_RANK} axes"))
}

/// The number of elements of `shape`. Its other extents must not overflow even where one is 0.
#[inline]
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
