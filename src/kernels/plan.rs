//! Turns several views of one shape into the fewest, longest rows that visit them together.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::{View, parallel};

/// No loop over this many elements is spread over threads.
const SHORT: usize = 1 << 14;

/// A run of elements in each of `N` operands.
#[derive(Clone, Copy)]
pub struct Row<const N: usize> {
    pub start: [*mut u8; N],
    /// In bytes.
    pub strides: [isize; N],
    pub len: usize,
}

impl<const N: usize> Row<N> {
    /// All of some views as one row, if they are contiguous, of one size, and too short to be worth a [`Plan`].
    #[inline(always)]
    pub fn of_short(views: [&View; N]) -> Option<Self> {
        let len = views[0].layout().size();
        let is_whole = |view: &&View| view.layout().size() == len && view.layout().is_contiguous();
        ((1..=SHORT).contains(&len) && views.iter().all(is_whole)).then(|| Self {
            start: views.map(|view| view.data().cast_mut()),
            strides: views.map(|view| view.scalar().size() as isize),
            len,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Axis<const N: usize> {
    pub extent: usize,
    /// In bytes.
    pub strides: [isize; N],
}

/// The loops that visit `N` views in the first one's memory order.
pub struct Plan<const N: usize> {
    pub start: [*mut u8; N],
    /// Outermost first. There is at least one.
    pub axes: SmallVec<[Axis<N>; 4]>,
}

// SAFETY: a plan only computes addresses.
unsafe impl<const N: usize> Sync for Plan<N> {}

impl<const N: usize> Plan<N> {
    /// Plans for views of one shape.
    pub fn new(views: [&View; N]) -> Self {
        let (shape, size) = (views[0].layout().shape(), views[0].layout().size());
        assert!(views.iter().all(|view| view.layout().shape().iter().eq(shape)));
        let start = views.map(|view| view.data().cast_mut());
        let widths = views.map(|view| view.scalar().size() as isize);
        let mut axes = SmallVec::<[Axis<N>; 4]>::new();
        if size <= 1 || views.iter().all(|view| view.layout().is_contiguous()) {
            axes.push(Axis { extent: size, strides: widths });
            return Self { start, axes };
        }
        for (axis, &extent) in shape.iter().enumerate().filter(|(_, extent)| **extent > 1) {
            let strides = std::array::from_fn(|i| views[i].layout().strides()[axis] as isize * widths[i]);
            axes.push(Axis { extent: extent as usize, strides });
        }
        Self::in_memory_order(start, axes)
    }

    /// Visits `axes` in the order that suits the first operand.
    pub fn in_memory_order(start: [*mut u8; N], mut axes: SmallVec<[Axis<N>; 4]>) -> Self {
        axes.sort_by_key(|axis| Reverse(axis.strides[0].unsigned_abs()));
        Self::in_order(start, axes)
    }

    /// Visits `axes` in row-major order.
    pub fn in_order(start: [*mut u8; N], mut axes: SmallVec<[Axis<N>; 4]>) -> Self {
        axes.retain(|axis| axis.extent != 1);
        if axes.is_empty() {
            axes.push(Axis { extent: 1, strides: [0; N] });
        }
        axes.dedup_by(|inner, outer| {
            let merge = inner.strides.map(|stride| stride.wrapping_mul(inner.extent as isize)) == outer.strides;
            if merge {
                *outer = Axis { extent: outer.extent * inner.extent, strides: inner.strides };
            }
            merge
        });
        Self { start, axes }
    }

    pub fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent).product()
    }

    /// Visits every element once, on several threads if the work is large enough.
    pub fn for_each_row(&self, bytes_per_element: usize, visit: &(dyn Fn(Row<N>) + Sync)) {
        parallel::for_each_range(self.size(), bytes_per_element, &|range| self.rows(range, visit));
    }

    /// Visits the elements numbered `range`, in order.
    pub fn rows(&self, range: Range<usize>, mut visit: impl FnMut(Row<N>)) {
        let Some((inner, outer)) = self.axes.split_last().filter(|_| !range.is_empty()) else { return };
        let (mut row, mut column) =
            if range.start == 0 { (0, 0) } else { (range.start / inner.extent, range.start % inner.extent) };
        let mut index = SmallVec::<[usize; 4]>::from_elem(0, outer.len());
        let mut row_start = self.start;
        for (axis, index) in outer.iter().zip(&mut index).rev() {
            (row, *index) = (row / axis.extent, row % axis.extent);
            row_start = axis.advance(row_start, *index as isize);
        }
        let mut left = range.len();
        while left > 0 {
            let len = left.min(inner.extent - column);
            visit(Row { start: inner.advance(row_start, column as isize), strides: inner.strides, len });
            (left, column) = (left - len, 0);
            for (axis, index) in outer.iter().zip(&mut index).rev() {
                if *index + 1 < axis.extent {
                    *index += 1;
                    row_start = axis.advance(row_start, 1);
                    break;
                }
                row_start = axis.advance(row_start, -(std::mem::take(index) as isize));
            }
        }
    }
}

impl<const N: usize> Axis<N> {
    pub fn advance(&self, from: [*mut u8; N], steps: isize) -> [*mut u8; N] {
        std::array::from_fn(|i| from[i].wrapping_offset(self.strides[i] * steps))
    }
}

impl View<'_> {
    /// The view's axes, with strides in bytes. The stride of an axis of extent 0 or 1 may be any number.
    pub fn axes(&self) -> SmallVec<[Axis<1>; 4]> {
        let width = self.scalar().size() as isize;
        let axis = |(extent, stride)| Axis { extent: extent as usize, strides: [width.wrapping_mul(stride as isize)] };
        self.layout().axes().map(axis).collect()
    }
}
