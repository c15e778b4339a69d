//! Sums dense arrays, or the entries of sparse arrays, on the host or a GPU.

use super::Entries;
use crate::context::Context;
use crate::error::Result;
use crate::kernels::gpu;
use crate::kernels::sparse::{self, RowMap, Rows};
use crate::layout::Dims;
use crate::ndarray::{Dense, Overwrite, compute, compute_on_gpu};

/// A planned sum whose terms are on one device. The terms are read only when the sum is computed.
pub struct Sum {
    row_map: RowMap,
    /// The terms are contiguous, and there is at least one.
    terms: Vec<Dense>,
    shape: Dims,
    context: Context,
}

impl Sum {
    /// Plans the sum of one or more arrays of one shape and dtype.
    pub fn of_dense<'a>(arrays: impl IntoIterator<Item = &'a Dense>, context: Context) -> Result<Self> {
        let arrays = arrays.into_iter();
        let mut terms = Vec::with_capacity(arrays.size_hint().0.max(1));
        for array in arrays {
            terms.push(array.contiguous_on(context)?.into_owned());
        }
        Ok(Self { row_map: RowMap::Identity, shape: Dims::from_slice(terms[0].shape()), terms, context })
    }

    /// Plans the sum of one or more sets of entries of one table. Also returns the rows of the result.
    pub fn of_entries(terms: &[Entries], context: Context) -> Result<(Rows, Self)> {
        let (rows, row_map) = RowMap::unite(&terms.iter().map(|term| &term.rows).collect::<Vec<_>>())?;
        let sum = Self::of_rows(row_map, terms.iter().map(|term| &term.values), rows.len(), context)?;
        Ok((rows, sum))
    }

    pub(super) fn of_rows<'a>(
        row_map: RowMap,
        terms: impl IntoIterator<Item = &'a Dense>,
        count: usize,
        context: Context,
    ) -> Result<Self> {
        let mut sum = Self::of_dense(terms, context)?;
        (sum.row_map, sum.shape[0]) = (row_map, count as i64);
        Ok(sum)
    }

    pub fn context(&self) -> Context {
        self.context
    }

    /// The one term, if the result would be a copy of it.
    pub fn only_term(&self) -> Option<&Dense> {
        matches!((&self.row_map, self.terms.len()), (RowMap::Identity, 1)).then(|| &self.terms[0])
    }

    /// The one term itself, or else the sum, queued into a new array.
    pub fn only_term_or_compute(self) -> Result<Dense> {
        self.only_term().cloned().map_or_else(|| self.compute(), Ok)
    }

    /// Queues the sum into a new array.
    pub fn compute(self) -> Result<Dense> {
        let result = Dense::empty(&self.shape, self.terms[0].scalar()?, self.context)?;
        self.compute_into(&result)?;
        Ok(result)
    }

    /// Queues the sum into `result`, which must be contiguous and on the sum's device.
    pub fn compute_into(self, result: &Dense) -> Result<()> {
        if let Some(term) = self.only_term() {
            return result.copy_from(term);
        }
        let Self { row_map, terms, .. } = self;
        let terms: Vec<_> = terms.iter().collect();
        if result.context().is_gpu() {
            return compute_on_gpu(&terms, Overwrite(result), |launch| gpu::sum_rows(launch, &row_map));
        }
        compute(&terms, Overwrite(result), move |terms, result| {
            sparse::sum_rows(&row_map, terms, &result[0]);
            Ok(())
        })
    }
}
