//! Computes the layouts of views: slices, permutations and broadcasts.
//!
//! Each result addresses only elements that the original layout does. The memory safety of array views rests on that.

use std::ops::Range;

use super::{Dims, Layout, Tuple};
use crate::error::{Result, bail, ensure, error};

impl Layout {
    /// Checks an axis number, and resolves a negative one, which counts from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        let rank = self.rank() as i64;
        ensure!((-rank..rank).contains(&axis), Index, "shape {} has no axis {axis}", Tuple(self.shape()));
        Ok(axis.rem_euclid(rank) as usize)
    }

    fn extent(&self, axis: usize) -> Result<i64> {
        let extent = self.shape().get(axis).copied();
        extent.ok_or_else(|| error!(Index, "shape {} has no axis {axis}", Tuple(self.shape())))
    }

    /// Keeps `range` of one axis. Also returns the offset of the new first element.
    #[inline(always)]
    pub fn narrow(&self, axis: usize, range: Range<i64>) -> Result<(Self, i64)> {
        let (Range { start, end }, extent) = (range, self.extent(axis)?);
        ensure!(
            0 <= start && start <= end && end <= extent,
            Index,
            "the range [{start}, {end}) is out of bounds for axis {axis} of shape {}",
            Tuple(self.shape())
        );
        Ok(self.pick(axis, start, end - start, 1))
    }

    /// Keeps what Python's `begin:end:step` keeps of one axis. Also returns the offset of the new first element.
    #[inline(always)]
    pub fn slice(&self, axis: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Result<(Self, i64)> {
        let extent = self.extent(axis)?;
        ensure!(step != 0, Value, "the step of a slice cannot be 0");
        let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
        let clamp = |index: i64| (if index < 0 { index + extent } else { index }).clamp(low, high);
        let (first, stop) = if step > 0 { (low, high) } else { (high, low) };
        let (first, stop) = (begin.map_or(first, clamp), end.map_or(stop, clamp));
        let distance = ((stop - first) * step.signum()).max(0).cast_unsigned();
        let count = if step == 1 { distance } else { distance.div_ceil(step.unsigned_abs()) };
        Ok(self.pick(axis, first, count.cast_signed(), step))
    }

    /// Fixes one axis at `index` and drops it. Also returns the offset of the new first element.
    pub fn select(&self, axis: usize, index: i64) -> Result<(Self, i64)> {
        ensure!(
            (0..self.extent(axis)?).contains(&index),
            Index,
            "index {index} is out of bounds for axis {axis} of shape {}",
            Tuple(self.shape())
        );
        let (row, offset) = self.pick(axis, index, 1, 1);
        let kept = |i| if i < axis { i } else { i + 1 };
        Ok((Self::build(self.rank - 1, row.size, |i| (row.shape()[kept(i)], row.strides()[kept(i)])), offset))
    }

    /// Keeps `count` indices of `axis`, from `first` and `step` apart. The caller has checked that all are in bounds.
    #[inline(always)]
    fn pick(&self, axis: usize, first: i64, count: i64, step: i64) -> (Self, i64) {
        let (shape, strides) = (self.shape(), self.strides());
        let extent = |i| if i == axis { count } else { shape[i] };
        let size = (0..shape.len()).map(extent).product::<i64>() as usize;
        // An empty layout's strides were never checked, and it has no first element.
        let (first, step) = if size == 0 { (0, 1) } else { (first, if count > 1 { step } else { 1 }) };
        let stride = |i| if i == axis { strides[i] * step } else { strides[i] };
        (Self::build(shape.len(), size, |i| (extent(i), stride(i))), first * strides[axis])
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]` of this layout.
    pub fn permute(&self, axes: &[i64]) -> Result<Self> {
        let (mut shape, mut strides, mut seen) = (Dims::new(), Dims::new(), 0_u64);
        for &axis in axes {
            let axis = self.axis(axis)?;
            seen |= 1 << axis;
            shape.push(self.shape()[axis]);
            strides.push(self.strides()[axis]);
        }
        ensure!(
            axes.len() == self.rank() && seen.count_ones() as usize == self.rank(),
            Value,
            "axes {} must name each axis of shape {} once",
            Tuple(axes),
            Tuple(self.shape())
        );
        Ok(Self::build(shape.len(), self.size, |axis| (shape[axis], strides[axis])))
    }

    /// Repeats elements to fill `shape`, by NumPy's rule.
    pub fn broadcast_to(&self, shape: &[i64]) -> Result<Self> {
        let refuse = || error!(Value, "shape {} cannot be broadcast to {}", Tuple(self.shape()), Tuple(shape));
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut strides = Dims::from_elem(0, added);
        for ((extent, stride), &wanted) in self.axes().zip(&shape[added..]) {
            strides.push(match extent {
                _ if extent == wanted => stride,
                1 => 0,
                _ => return Err(refuse()),
            });
        }
        Self::strided(shape, &strides)
    }
}

/// The shape that both `left` and `right` broadcast to.
pub fn broadcast_shapes(left: &[i64], right: &[i64]) -> Result<Dims> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Dims::from_slice(long);
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *extent == 1 {
            *extent = other;
        } else if other != 1 && other != *extent {
            bail!(
                Value,
                "shapes {} and {} cannot be broadcast together; from the right, extents must be equal or 1",
                Tuple(left),
                Tuple(right)
            );
        }
    }
    Ok(shape)
}
