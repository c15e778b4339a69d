//! Selects, gathers and scatters entries: the stored rows of a sparse array's table, with their values.

use super::Sum;
use crate::context::Context;
use crate::error::Result;
use crate::kernels::sparse::{self, RowMap, Rows};
use crate::ndarray::{Dense, compute_now};

/// Row numbers, and an array with one row of values for each. A clone shares the memory.
#[derive(Clone)]
pub struct Entries {
    pub rows: Rows,
    pub values: Dense,
}

impl Entries {
    /// All the rows of a table.
    pub fn whole(values: Dense) -> Self {
        Self { rows: Rows::first(values.shape()[0] as usize), values }
    }

    /// The rows of `table` that are not all zero, on `context`.
    pub fn nonzero(table: &Dense, context: Context) -> Result<Self> {
        let rows =
            compute_now(&[&*table.contiguous_on(Context::CPU)?], &[], |table, _| sparse::nonzero_rows(&table[0]))?;
        Self::whole(table.clone()).select(&rows, context)
    }

    /// Sorts values whose `rows` are in any order, and sums those that repeat.
    pub(super) fn coalesce(rows: &[i64], values: &Dense) -> Result<Self> {
        let (rows, row_map) = RowMap::coalesce(rows)?;
        let values = Sum::of_rows(row_map, [values], rows.len(), values.context())?.compute()?;
        Ok(Self { rows, values })
    }

    /// A copy on `context` of the values at `positions`, which may be in any order and repeat. `None` gives zeros.
    pub fn values_at(
        &self,
        positions: impl ExactSizeIterator<Item: Into<Option<usize>>>,
        context: Context,
    ) -> Result<Dense> {
        let count = positions.len();
        self.gather(RowMap::take(self.rows.len(), positions)?, count, context)
    }

    /// Copies the `wanted` rows to `context`, with zeros for rows that are not stored. No other row leaves its device.
    pub fn select(&self, wanted: &Rows, context: Context) -> Result<Self> {
        let row_map = RowMap::pick(&self.rows, wanted)?;
        let values = match row_map {
            RowMap::Identity => self.values.duplicate(context)?,
            _ => self.gather(row_map, wanted.len(), context)?,
        };
        Ok(Self { rows: wanted.clone(), values })
    }

    /// As [`Self::select`], except that empty entries give an empty result and not rows of zeros, as in MXNet.
    pub fn retain(&self, wanted: &Rows, context: Context) -> Result<Self> {
        self.select(if self.rows.is_empty() { &self.rows } else { wanted }, context)
    }

    fn gather(&self, row_map: RowMap, count: usize, context: Context) -> Result<Dense> {
        if self.values.is_accessible_from(context) {
            return Sum::of_rows(row_map, [&self.values], count, context)?.compute();
        }
        Sum::of_rows(row_map, [&self.values], count, self.values.context())?.compute()?.duplicate(context)
    }

    /// Scatters the values into their rows of a contiguous `table` of the same dtype, and zeroes its other rows.
    pub fn scatter_into(&self, table: &Dense) -> Result<()> {
        let count = table.shape()[0] as usize;
        if self.rows.len() == count {
            return table.copy_from(&self.values);
        }
        Sum::of_rows(RowMap::Scatter(self.rows.clone()), [&self.values], count, table.context())?.compute_into(table)
    }
}
