//! Gathers and scatters by arrays of indices. Every index is checked before any element moves.

use std::ops::Range;

use smallvec::SmallVec;

use super::convert::{BLOCK, Block, Run, move_elements};
use super::lines::line_length;
use super::plan::Axis;
use super::sparse::{Rows, list_of};
use super::{Element, Plan, View, ViewMut, fill, parallel};
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure, error};

/// What becomes of an index outside its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOfBounds {
    Clip,
    Wrap,
    Raise,
    /// An index from -extent to -1 counts from the end. Any other is an error.
    FromEnd,
    /// Only for [`one_hot`]: the index becomes -1, and selects nothing.
    Skip,
}

type Offsets = SmallVec<[isize; 32]>;

/// The parts of a table that indices select. Each part, called a cell, has fixed indices on the adjacent `axes`, and
/// spans all the axes after them.
pub struct Selection<'a> {
    table: View<'a>,
    axes: Range<usize>,
    /// Each cell's offset in the table, in bytes.
    offsets: Offsets,
}

impl<'a> Selection<'a> {
    /// `indices` holds, in row-major order, every cell's index on the first of `axes`, then on the next.
    pub fn new(table: View<'a>, axes: Range<usize>, indices: &View, mode: OutOfBounds) -> Result<Self> {
        assert!(mode != OutOfBounds::Skip);
        let offsets = offsets_of(indices, axes.start, &table.axes()[axes.clone()], mode)?;
        Ok(Self { table, axes, offsets })
    }

    /// Selects single elements. `indices` has the table's shape but for `axis`, on which it holds each element's index.
    pub fn along_axis(table: View<'a>, axis: usize, indices: &View, mode: OutOfBounds) -> Result<Self> {
        let (mut axes, shape) = (table.axes(), indices.layout().shape());
        let mut offsets = Self::new(table, axis..axis + 1, indices, mode)?.offsets;
        axes[axis] = Axis { extent: shape[axis] as usize, strides: [0] };
        assert!(axes.iter().map(|axis| axis.extent as i64).eq(shape.iter().copied()));
        let (count, mut rest) = (offsets.len(), offsets.iter_mut());
        // From the address 0, the plan's addresses are offsets.
        Plan::in_order([std::ptr::null_mut()], axes).rows(0..count, |row| {
            for (step, offset) in (0..row.len as isize).zip(&mut rest) {
                *offset += row.start[0].wrapping_offset(step * row.strides[0]).addr().cast_signed();
            }
        });
        Ok(Self { table, axes: 0..shape.len(), offsets })
    }

    /// Selects on the first one or two axes, as `depth` says. `positions` are row-major positions on those axes.
    pub fn at_positions(table: View<'a>, depth: usize, positions: &Rows) -> Result<Self> {
        let (outer, inner) = match table.axes()[..depth] {
            [outer] => (outer, Axis { extent: 1, strides: [0] }),
            [outer, inner] => (outer, inner),
            _ => unreachable!("a sparse format indexes one or two axes"),
        };
        assert!(positions.end() as usize <= outer.extent * inner.extent);
        let offset = |axis: Axis<1>, index: i64| axis.strides[0].wrapping_mul(index as isize);
        let offsets = positions.coordinates(inner.extent as i64);
        let offsets = list_of(offsets.map(|(row, column)| offset(outer, row).wrapping_add(offset(inner, column))))?;
        Ok(Self { table, axes: 0..depth, offsets: offsets.into() })
    }

    /// Copies the selected cells into the contiguous `out`, once for each index of the axes before `axes`.
    pub fn gather(&self, out: &ViewMut) {
        let cells = self.cells(out);
        let count = cells.outer.size() * self.offsets.len();
        // A cell costs at least a cache line.
        parallel::for_each_range(count, 2 * cells.bytes.max(32), &|range| {
            // SAFETY: the table is readable, `out` is writable, and threads have different parts of it.
            unsafe { cells.copy::<false>(&self.offsets, range) }
        });
    }

    /// The reverse of [`Self::gather`], into the selection's own table. Where a cell is selected twice, the last
    /// value counts.
    pub fn scatter(&self, values: &View, table: &ViewMut) {
        assert!(table.data() == self.table.data() && table.layout() == self.table.layout());
        let cells = self.cells(values);
        // SAFETY: the table is writable, and `values` is readable.
        unsafe { cells.copy::<true>(&self.offsets, 0..cells.outer.size() * self.offsets.len()) }
    }

    fn cells<'b>(&self, packed: &View<'b>) -> Cells<'b> {
        let (axes, start, scalar) = (self.table.axes(), [self.table.data().cast_mut()], self.table.scalar());
        let outer = Plan::in_order(start, axes[..self.axes.start].into());
        let cell = Plan::in_order(start, axes[self.axes.end..].into());
        assert!(packed.layout().is_contiguous() && packed.scalar() == scalar);
        assert_eq!(packed.layout().size(), outer.size() * self.offsets.len() * cell.size());
        Cells { bytes: cell.size() * scalar.size(), outer, cell, packed: *packed }
    }
}

/// The elements of `indices` in row-major order, as indices into an axis of this extent.
pub fn resolve_indices(indices: &View, extent: usize, mode: OutOfBounds) -> Result<Vec<i64>> {
    let offsets = offsets_of(indices, 0, &[Axis { extent, strides: [1] }], mode)?;
    list_of(offsets.iter().map(|index| *index as i64))
}

/// Fills each line of the contiguous `out` with `off`, but for `on` at the position that the next of `indices` gives.
pub fn one_hot(indices: &View, mode: OutOfBounds, [off, on]: [Element; 2], out: &ViewMut) -> Result<()> {
    let depth = line_length(out);
    assert!(out.layout().is_contiguous() && out.layout().size() == indices.layout().size() * depth);
    assert_eq!(on.scalar(), out.scalar());
    let positions = resolve_indices(indices, depth, mode)?;
    fill(off, out);
    for (line, position) in positions.into_iter().enumerate().filter(|(_, position)| *position >= 0) {
        let target = Run::packed(out.data_mut(), out.scalar()).skip(line * depth + position as usize);
        // SAFETY: from one element into an element of the writable view.
        unsafe { move_elements(target, on.run(), 1) };
    }
    Ok(())
}

/// Calls `check` on each element of the packed int64 array `integers`, until it fails.
pub fn check_each(integers: &View, check: impl Fn(i64) -> Result<()>) -> Result<()> {
    integers.as_slice().iter().copied().try_for_each(check)
}

/// The offset of each cell on `axes`, the first of which is the table's axis number `first_axis`.
fn offsets_of(indices: &View, first_axis: usize, axes: &[Axis<1>], mode: OutOfBounds) -> Result<Offsets> {
    let count = indices.layout().size() / axes.len();
    let mut offsets = Offsets::new();
    offsets.try_reserve_exact(count).map_err(|_| error!(Memory, "no memory for {count} indices"))?;
    offsets.resize(count, 0);
    let plan = Plan::in_order([indices.data().cast_mut()], indices.axes());
    let mut outcome = Ok(());
    for (number, &axis) in axes.iter().enumerate() {
        let mut done = 0;
        plan.rows(number * count..(number + 1) * count, |row| {
            for part in row.chunks(BLOCK) {
                let (run, offsets) = (part.run(0, indices.scalar()), &mut offsets[done..][..part.len]);
                if outcome.is_ok() {
                    // SAFETY: a part of the readable indices.
                    outcome = unsafe { add_offsets(offsets, run, (first_axis + number, axis), mode) };
                }
                done += part.len;
            }
        });
    }
    outcome.map(|()| offsets)
}

/// # Safety
///
/// As many elements of `indices` as there are offsets, at most a block, must be readable.
unsafe fn add_offsets(offsets: &mut [isize], indices: Run, axis: (usize, Axis<1>), mode: OutOfBounds) -> Result<()> {
    let (mut block, mut floats) = (Block::new(), Block::new());
    let (number, Axis { extent, strides: [stride] }) = axis;
    let extent = extent as i64;
    // SAFETY: the caller's promise.
    let indices = unsafe {
        let mut run = indices;
        if run.scalar.is_float() || run.scalar == Scalar::Uint64 {
            // Converted through float64, an index beyond int64 saturates and stays out of bounds. Directly, it would
            // wrap.
            let floats = floats.read::<f64>(run, offsets.len());
            ensure!(!floats.iter().fold(false, |any, x| any | x.is_nan()), Index, "an index is NaN");
            run = Run::of(floats);
        }
        block.read::<i64>(run, offsets.len())
    };
    for (offset, &index) in offsets.iter_mut().zip(indices) {
        let index = match mode {
            _ if (0..extent).contains(&index) => index,
            OutOfBounds::Clip if extent > 0 => index.clamp(0, extent - 1),
            OutOfBounds::Wrap if extent > 0 => index.rem_euclid(extent),
            OutOfBounds::FromEnd if (-extent..0).contains(&index) => index + extent,
            OutOfBounds::Skip => -1,
            _ => bail!(Index, "index {index} is out of bounds for axis {number} with size {extent}"),
        };
        *offset = offset.wrapping_add(stride.wrapping_mul(index as isize));
    }
    Ok(())
}

/// The loops around and within the indexed axes, and the array that holds the cells side by side.
struct Cells<'a> {
    outer: Plan<1>,
    cell: Plan<1>,
    bytes: usize,
    packed: View<'a>,
}

impl Cells<'_> {
    /// Copies the cells numbered `range` out of the table, or into it.
    ///
    /// # Safety
    ///
    /// The offsets must be of cells in the table. The source must be readable, and the target writable.
    unsafe fn copy<const INTO_TABLE: bool>(&self, offsets: &[isize], range: Range<usize>) {
        if range.is_empty() || self.bytes == 0 {
            return;
        }
        let (count, mut next) = (offsets.len(), range.start);
        self.outer.rows(range.start / count..range.end.div_ceil(count), |row| {
            for slab in row.chunks(1) {
                let offsets = &offsets[next % count..count.min(next % count + range.end - next)];
                let packed = self.packed.data().cast_mut().wrapping_add(next * self.bytes);
                // SAFETY: the caller's promise, for one index of the outer axes.
                unsafe { self.copy_slab::<INTO_TABLE>(slab.start[0], offsets, packed) };
                next += offsets.len();
            }
        });
    }

    /// # Safety
    ///
    /// As for [`Self::copy`], with `packed` as the address of the first of these cells.
    unsafe fn copy_slab<const INTO_TABLE: bool>(&self, slab: *mut u8, offsets: &[isize], packed: *mut u8) {
        let scalar = self.packed.scalar();
        let cells = offsets.iter().enumerate();
        let cells = cells.map(|(i, offset)| (slab.wrapping_offset(*offset), packed.wrapping_add(i * self.bytes)));
        macro_rules! copy_each {
            ($bytes:expr) => {
                for (cell, packed) in cells {
                    let (from, to) = if INTO_TABLE { (packed, cell) } else { (cell, packed) };
                    // SAFETY: the caller's promise, and the cell has no gaps.
                    unsafe { std::ptr::copy(from, to, $bytes) };
                }
            };
        }
        let gapless = matches!(self.cell.axes[..], [axis] if axis.strides[0] == scalar.size() as isize);
        // With a constant length, the copy compiles to a move and not a call of memcpy.
        match (gapless || self.cell.size() == 1, self.bytes) {
            (true, 1) => copy_each!(1),
            (true, 2) => copy_each!(2),
            (true, 4) => copy_each!(4),
            (true, 8) => copy_each!(8),
            (true, bytes) => copy_each!(bytes),
            (false, _) => {
                for (cell, packed) in cells {
                    let shift = cell.addr().wrapping_sub(self.cell.start[0].addr());
                    let mut packed = Run::packed(packed, scalar);
                    self.cell.rows(0..self.cell.size(), |row| {
                        let strided = Run { data: row.start[0].wrapping_add(shift), ..row.run(0, scalar) };
                        let (from, to) = if INTO_TABLE { (packed, strided) } else { (strided, packed) };
                        // SAFETY: the caller's promise, for one row of the cell.
                        unsafe { move_elements(to, from, row.len) };
                        packed = packed.skip(row.len);
                    });
                }
            }
        }
    }
}
