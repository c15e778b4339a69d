//! Makes views: arrays that share another array's storage. Making a view never copies or waits.

use std::ops::Range;

use super::Dense;
use crate::error::{Result, error};
use crate::layout::{Layout, Tuple, resolve_reshape};

impl Dense {
    /// A view with the layout that `derive` returns, whose first element is the returned number of elements later.
    ///
    /// The new layout must address only elements of the old. That is not checked again, so this function stays private,
    /// and each caller passes one of [`Layout`]'s view methods.
    #[inline(always)]
    fn derive(&self, derive: impl FnOnce(&Layout) -> Result<(Layout, i64)>) -> Result<Self> {
        let width = self.scalar()?.size() as isize;
        let (layout, offset) = derive(&self.layout)?;
        let address = if layout.is_empty() { 0 } else { self.address.wrapping_add_signed(offset as isize * width) };
        Ok(Self { storage: self.storage.clone(), layout, dtype: self.dtype, address, read_only: self.read_only })
    }

    /// A view of the whole array that refuses writes.
    pub fn as_read_only(&self) -> Self {
        Self { read_only: true, ..self.clone() }
    }

    /// Keeps `range` of one axis. Fails if the range is out of bounds.
    #[inline(always)]
    pub fn narrow(&self, axis: usize, range: Range<i64>) -> Result<Self> {
        self.derive(|layout| layout.narrow(axis, range))
    }

    /// Keeps what Python's `begin:end:step` keeps of one axis.
    #[inline(always)]
    pub fn slice(&self, axis: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Result<Self> {
        self.derive(|layout| layout.slice(axis, begin, end, step))
    }

    /// Fixes one axis at `index` and drops it.
    pub fn select(&self, axis: usize, index: i64) -> Result<Self> {
        self.derive(|layout| layout.select(axis, index))
    }

    /// Axis `i` of the result is `axes[i]` of this array.
    pub fn permute(&self, axes: &[i64]) -> Result<Self> {
        self.derive(|layout| Ok((layout.permute(axes)?, 0)))
    }

    pub fn broadcast_to(&self, shape: &[i64]) -> Result<Self> {
        self.derive(|layout| Ok((layout.broadcast_to(shape)?, 0)))
    }

    /// Fails with a `Buffer` error where only a copy could have this shape.
    pub fn reshape(&self, shape: &[i64]) -> Result<Self> {
        self.derive(|layout| {
            let needs_copy = || {
                let (from, strides, to) = (Tuple(layout.shape()), Tuple(layout.strides()), Tuple(shape));
                error!(
                    Buffer,
                    "an array of shape {from} and strides {strides} has no view of shape {to}; copy it first"
                )
            };
            Ok((layout.reshape(shape)?.ok_or_else(needs_copy)?, 0))
        })
    }

    /// Reshapes by a request that may hold MXNet's special extents.
    pub fn reshape_by_request(&self, request: &[i64], reverse: bool) -> Result<Self> {
        self.reshape(&resolve_reshape(self.shape(), request, reverse)?)
    }
}
