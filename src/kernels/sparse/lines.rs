//! Reduces each row, or each column, of a CSR matrix.

use std::iter::repeat_n;

use super::sort::sort_by_row;
use super::{Rows, list_of};
use crate::error::Result;
use crate::kernels::convert::{BLOCK, Block, Run, convert};
use crate::kernels::number::{Number, with_number};
use crate::kernels::reduction::with_step;
use crate::kernels::{Reduction, View, ViewMut};

/// The rows or the columns of a matrix. Each of them, called a line, is reduced to one result.
pub struct Lines {
    /// The row-major positions of the stored elements.
    stored: Rows,
    shape: [i64; 2],
    /// The axis that is reduced: 1 for rows, and 0 for columns.
    axis: usize,
    reduced: Rows,
}

impl Lines {
    pub fn new(stored: Rows, shape: [i64; 2], axis: usize) -> Result<Self> {
        let count = shape[1 - axis] as usize;
        let mut lines = Self { stored, shape, axis, reduced: Rows::first(count) };
        // With more lines than elements, a partial result for every line would cost more than the elements do.
        if count > lines.stored.len() {
            let mut occupied = list_of(lines.elements().map(|(line, _)| line))?;
            if !occupied.is_sorted() {
                sort_by_row(&mut occupied, |line| *line)?;
            }
            occupied.dedup();
            lines.reduced = Rows::from_ascending(occupied);
        }
        Ok(lines)
    }

    /// The lines that get a result. All others store nothing, so every reduction of them is 0.
    pub fn reduced(&self) -> &Rows {
        &self.reduced
    }

    /// The line of each stored element, and the element's position on it.
    fn elements(&self) -> impl ExactSizeIterator<Item = (i64, i64)> {
        let coordinates = self.stored.coordinates(self.shape[1]);
        coordinates.map(|(row, column)| if self.axis == 1 { (row, column) } else { (column, row) })
    }

    /// Fills the vector `out` with the result of each reduced line. `values` is the vector of the stored elements.
    pub fn reduce(&self, reduction: Reduction, values: &View, out: &ViewMut) -> Result<()> {
        assert!(values.layout().shape() == [self.stored.len() as i64]);
        assert!(out.layout().shape() == [self.reduced.len() as i64]);
        with_number!(reduction.accumulator(values.scalar(), out.scalar()), T => {
            let reduce = if reduction.selects() { Self::select::<T> } else { Self::add::<T> };
            reduce(self, reduction, values, out)
        }; Float64 f64, Int64 i64, Uint64 u64)
    }

    fn add<T: Number>(&self, reduction: Reduction, values: &View, out: &ViewMut) -> Result<()> {
        let mut totals = self.per_line(T::ZERO)?;
        with_step!(reduction, step => self.visit(values, |line, _, value| totals[line] = step(totals[line], value)));
        reduction.finish(&mut totals, self.shape[self.axis] as usize);
        store(&totals, out);
        Ok(())
    }

    fn select<T: Number>(&self, reduction: Reduction, values: &View, out: &ViewMut) -> Result<()> {
        let mut best = self.per_line(reduction.identity::<T>())?;
        let (mut positions, mut first_missing) = (self.per_line(0)?, self.per_line(0)?);
        self.visit(values, |line, position, value| {
            // Positions ascend on each line, so this count stops at the first one that is not stored.
            first_missing[line] += i64::from(first_missing[line] == position);
            if reduction.prefers(value, best[line]) {
                (best[line], positions[line]) = (value, position);
            }
        });
        for (line, &missing) in first_missing.iter().enumerate() {
            if missing < self.shape[self.axis] {
                reduction.consider_zero(missing, &mut best[line], &mut positions[line]);
            }
        }
        if reduction.finds_position() {
            store(&positions, out)
        } else {
            store(&best, out)
        }
        Ok(())
    }

    /// A list with `initial` for each reduced line.
    fn per_line<T: Clone>(&self, initial: T) -> Result<Vec<T>> {
        list_of(repeat_n(initial, self.reduced.len()))
    }

    /// Calls `visit` for each stored element, with the number of its line among the reduced ones, its position on that
    /// line, and its value.
    fn visit<T: Number>(&self, values: &View, mut visit: impl FnMut(usize, i64, T)) {
        let (mut elements, mut block, listed) = (self.elements(), Block::new(), self.reduced.listed());
        for first in (0..self.stored.len()).step_by(BLOCK) {
            // SAFETY: a part of the readable vector, at most a block long.
            let values = unsafe { block.read::<T>(run_of(values).skip(first), BLOCK.min(self.stored.len() - first)) };
            for (&value, (line, position)) in values.iter().zip(&mut elements) {
                let number = listed.map_or(line as usize, |lines| lines.partition_point(|other| *other < line));
                visit(number, position, value);
            }
        }
    }
}

fn run_of(vector: &View) -> Run {
    Run { data: vector.data().cast_mut(), stride: vector.axes()[0].strides[0], scalar: vector.scalar() }
}

/// Converts `results` into the vector `out`, which has their length.
fn store<T: Number>(results: &[T], out: &ViewMut) {
    for (number, block) in results.chunks(BLOCK).enumerate() {
        // SAFETY: from at most a block of our own list into a part of the writable vector.
        unsafe { convert(run_of(out).skip(number * BLOCK), Run::of(block), block.len()) };
    }
}
