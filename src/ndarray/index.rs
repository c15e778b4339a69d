//! Implements NumPy's basic indexing, which always gives a view.

use super::Dense;
use crate::error::{Result, ensure};
use crate::layout::{Dims, Tuple};

/// One item of a subscript.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Index {
    /// Fixes an axis and drops it. A negative position counts from the end.
    Position(i64),
    /// Python's `begin:end:step`.
    Slice {
        begin: i64,
        end: i64,
        step: i64,
    },
    NewAxis,
    /// Stands for the axes that no other item names.
    Ellipsis,
}

impl Dense {
    /// One slice is the usual key, and takes half the time without the bookkeeping of axes.
    #[inline(always)]
    pub fn index(&self, items: &[Index]) -> Result<Self> {
        if let (&[Index::Slice { begin, end, step }], 1..) = (items, self.layout().rank()) {
            return self.slice(0, Some(begin), Some(end), step);
        }
        self.index_axes(items)
    }

    fn index_axes(&self, items: &[Index]) -> Result<Self> {
        let (rank, shape) = (self.shape().len(), Tuple(self.shape()));
        let count = |wanted| items.iter().filter(|item| **item == wanted).count();
        let (ellipses, new_axes) = (count(Index::Ellipsis), count(Index::NewAxis));
        let named = items.len() - ellipses - new_axes;
        ensure!(ellipses <= 1, Index, "an index can have one ellipsis, but this has {ellipses}");
        ensure!(named <= rank, Index, "the index names {named} axes, but shape {shape} has {rank}");

        // Axes are dropped and added only at the end, so that `axis` numbers those of `self` throughout.
        let (mut view, mut extents, mut axis) = (self.clone(), Dims::new(), 0);
        for &item in items {
            match item {
                Index::Position(position) => {
                    let extent = self.shape()[axis];
                    ensure!(
                        (-extent..extent).contains(&position),
                        Index,
                        "index {position} is out of bounds for axis {axis} of shape {shape}"
                    );
                    let position = position.rem_euclid(extent);
                    view = view.narrow(axis, position..position + 1)?;
                    axis += 1;
                }
                Index::Slice { begin, end, step } => {
                    view = view.slice(axis, Some(begin), Some(end), step)?;
                    extents.push(view.shape()[axis]);
                    axis += 1;
                }
                Index::NewAxis => extents.push(1),
                Index::Ellipsis => {
                    extents.extend_from_slice(&self.shape()[axis..][..rank - named]);
                    axis += rank - named;
                }
            }
        }
        extents.extend_from_slice(&self.shape()[axis..]);
        if extents.iter().eq(view.shape()) { Ok(view) } else { view.reshape(&extents) }
    }

    /// Broadcasts the source of an assignment to `shape`. As in NumPy, extra leading axes of extent 1 are dropped.
    pub fn fit_to(&self, shape: &[i64]) -> Result<Self> {
        let (extra, rest) = self.shape().split_at(self.shape().len().saturating_sub(shape.len()));
        if !extra.is_empty() && extra.iter().all(|extent| *extent == 1) {
            return self.reshape(rest)?.broadcast_to(shape);
        }
        self.broadcast_to(shape)
    }
}
