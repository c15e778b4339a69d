//! The product of a CSR matrix, or of its transpose, and a table. It costs what the stored elements cost.

use std::slice;

use super::sort::sort_by_row;
use super::{Rows, list_for, list_of};
use crate::error::Result;
use crate::kernels::matmul::add_multiple;
use crate::kernels::number::{Number, with_number};
use crate::kernels::{View, ViewMut, parallel};

/// Which rows of the table each row of the result adds up.
pub struct Product {
    /// For each stored element: its row of the result, its position among the stored values, and its row among the
    /// table's stored rows. They are sorted.
    terms: Vec<(i64, usize, usize)>,
    rows: Rows,
}

impl Product {
    /// `stored` has the row-major positions of the elements of a matrix that is `width` wide. `table` has the rows that
    /// the other factor stores. `rows` are those to compute, and `None` is each that a stored element reaches.
    pub fn new(stored: &Rows, width: i64, is_transposed: bool, table: &Rows, rows: Option<Rows>) -> Result<Self> {
        let mut terms = list_for(stored.len())?;
        let mut reached = list_for(if rows.is_none() { stored.len() } else { 0 })?;
        for (position, (row, column)) in stored.coordinates(width).enumerate() {
            let (to, from) = if is_transposed { (column, row) } else { (row, column) };
            let found = table.positions_within(from..from + 1).next();
            terms.extend(found.map(|found| (to, position, found)));
            reached.extend(rows.is_none().then_some(to));
        }
        if is_transposed {
            sort_by_row(&mut terms, |term| term.0)?;
            sort_by_row(&mut reached, |row| *row)?;
        }
        reached.dedup();
        let rows = rows.map_or_else(|| list_of(reached.into_iter()).map(Rows::from_ascending), Ok)?;
        Ok(Self { terms, rows })
    }

    /// The rows of the result that [`Self::compute`] gives.
    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    /// The three arrays are packed, lie apart, and have one working type.
    pub fn compute(&self, values: &View, table: &View, out: &ViewMut) {
        if !out.layout().is_empty() {
            with_number!(out.scalar(), T => self.add_up::<T>(values.as_slice(), table.as_slice(), out));
        }
    }

    fn add_up<T: Number>(&self, values: &[T], table: &[T], out: &ViewMut) {
        assert_eq!(out.layout().shape()[0], self.rows.len() as i64);
        let width = out.layout().size() / self.rows.len();
        let cost = (1 + self.terms.len() / self.rows.len()).saturating_mul(width * size_of::<T>() + 32);
        parallel::for_each_range(self.rows.len(), cost, &|numbers| {
            let first = self.terms.partition_point(|term| term.0 < self.rows.at(numbers.start));
            let mut terms = self.terms[first..].iter().peekable();
            for number in numbers {
                // SAFETY: a row of the writable output that no other thread has.
                let sums = unsafe { slice::from_raw_parts_mut(out.packed::<T>().add(number * width), width) };
                sums.fill(T::ZERO);
                while let Some(&(_, position, from)) = terms.next_if(|term| term.0 == self.rows.at(number)) {
                    add_multiple(sums, values[position], &table[from * width..][..width]);
                }
            }
        });
    }
}
