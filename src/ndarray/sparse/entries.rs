//! Some rows of a table with their values, and the sums and selections that make one such set from others.

use std::borrow::Cow;

use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::kernels::gpu;
use crate::kernels::sparse::{self, Ids, Recipe, Rows};
use crate::layout::Dims;
use crate::ndarray::{Dense, compute, compute_now, compute_on_gpu};

/// The values have one row for each of `rows`. A clone shares the memory.
#[derive(Clone)]
pub struct Entries {
    pub rows: Rows,
    pub values: Dense,
}

/// A result whose terms are on one device, and which is yet to be computed. It reads them only then.
pub struct Sum {
    recipe: Recipe,
    /// Contiguous, and at least one.
    terms: Vec<Dense>,
    shape: Dims,
    context: Context,
}

impl Entries {
    /// The rows of `table` that are not all zero, on `context`.
    pub fn nonzero(table: &Dense, context: Context) -> Result<Self> {
        let rows = compute_now(&[&*table.packed_near(Context::CPU)?], &[], |table, _| sparse::nonzero_rows(&table[0]))?;
        let whole = Self { rows: Rows::first(table.shape()[0] as usize), values: table.clone() };
        whole.select(&rows, context)
    }

    /// A copy of the `wanted` rows on `context`, with zeros for those that are missing. Only they leave the device.
    pub fn select(&self, wanted: &Rows, context: Context) -> Result<Self> {
        let recipe = Recipe::pick(&self.rows, wanted)?;
        let values = match recipe {
            Recipe::Aligned => self.values.duplicate(context)?,
            _ => self.gather(recipe, wanted.len(), context)?,
        };
        Ok(Self { rows: wanted.clone(), values })
    }

    /// As [`Self::select`], except that with nothing stored nothing is listed, as in MXNet.
    pub fn retain(&self, wanted: &Rows, context: Context) -> Result<Self> {
        self.select(if self.rows.is_empty() { &self.rows } else { wanted }, context)
    }

    fn gather(&self, recipe: Recipe, count: usize, context: Context) -> Result<Dense> {
        if self.values.is_near(context) {
            return Sum::of_rows(recipe, [&self.values], count, context)?.compute();
        }
        Sum::of_rows(recipe, [&self.values], count, self.values.context())?.compute()?.duplicate(context)
    }

    /// Fills a contiguous table of the values' dtype: these rows with the values, and all others with zeros.
    pub fn spread_into(&self, table: &Dense) -> Result<()> {
        let count = table.shape()[0] as usize;
        if self.rows.len() == count {
            return table.copy_from(&self.values);
        }
        Sum::of_rows(Recipe::Spread(self.rows.clone()), [&self.values], count, table.context())?.compute_into(table)
    }
}

impl Sum {
    /// Of one or more arrays of one shape and dtype.
    pub fn of_dense(terms: &[Dense], context: Context) -> Result<Self> {
        let terms = terms.iter().map(|term| Ok(term.packed_near(context)?.into_owned())).collect::<Result<Vec<_>>>()?;
        Ok(Self { recipe: Recipe::Aligned, shape: terms[0].shape().into(), terms, context })
    }

    /// Of one or more sets of rows of one table. Also returns the rows of the result.
    pub fn of_entries(terms: &[Entries], context: Context) -> Result<(Rows, Self)> {
        let (rows, recipe) = Recipe::unite(&terms.iter().map(|term| &term.rows).collect::<Vec<_>>())?;
        let sum = Self::of_rows(recipe, terms.iter().map(|term| &term.values), rows.len(), context)?;
        Ok((rows, sum))
    }

    pub(super) fn of_rows<'a>(
        recipe: Recipe,
        terms: impl IntoIterator<Item = &'a Dense>,
        count: usize,
        context: Context,
    ) -> Result<Self> {
        let mut sum = Self::of_dense(&terms.into_iter().cloned().collect::<Vec<_>>(), context)?;
        (sum.recipe, sum.shape[0]) = (recipe, count as i64);
        Ok(sum)
    }

    pub fn context(&self) -> Context {
        self.context
    }

    /// The one term, if the result would be a copy of it.
    pub fn only_term(&self) -> Option<&Dense> {
        matches!((&self.recipe, self.terms.len()), (Recipe::Aligned, 1)).then(|| &self.terms[0])
    }

    /// Queues the work, into a new array.
    pub fn compute(self) -> Result<Dense> {
        let result = Dense::empty(&self.shape, self.terms[0].scalar()?, self.context)?;
        self.compute_into(&result)?;
        Ok(result)
    }

    /// Queues the work. `result` must be contiguous, and on the sum's device.
    pub fn compute_into(self, result: &Dense) -> Result<()> {
        if let Some(term) = self.only_term() {
            return result.copy_from(term);
        }
        let Self { recipe, terms, .. } = self;
        let terms: Vec<_> = terms.iter().collect();
        if result.context().is_gpu() {
            return compute_on_gpu(&terms, &[result], |stream, terms, result| {
                gpu::sum_rows(stream, &recipe, terms, &result[0])
            });
        }
        compute(&terms, &[result], move |terms, result| {
            sparse::sum_rows(&recipe, terms, &result[0]);
            Ok(())
        })
    }
}

impl Dense {
    /// A contiguous array of zeros, in one of MXNet's dtypes: a table of which no element is stored.
    pub fn zeros(shape: &[i64], scalar: Scalar, context: Context) -> Result<Self> {
        let array = Self::empty(shape, scalar, context)?;
        let none = Entries { rows: Rows::first(0), values: Self::empty(&[0], scalar, context)? };
        none.spread_into(&array.reshape(&[array.layout().size() as i64])?)?;
        Ok(array)
    }

    /// Whether a kernel that works on `context` can reach the elements.
    pub fn is_near(&self, context: Context) -> bool {
        self.context().is_near(context)
    }

    /// The array itself if it is contiguous and near `context`, and else a copy there.
    pub fn packed_near(&self, context: Context) -> Result<Cow<'_, Self>> {
        if self.is_near(context) && self.layout().is_contiguous() {
            return Ok(Cow::Borrowed(self));
        }
        self.duplicate(context).map(Cow::Owned)
    }
}

/// The set of the elements of `ids`, which may have any shape, numeric dtype and device, and must be below `bound`.
pub fn distinct_rows(ids: &Dense, bound: i64) -> Result<Rows> {
    read_ids(ids, bound, "row id", |ids| ids.distinct())
}

/// As [`distinct_rows`], in their order and with repeats.
pub fn listed_rows(ids: &Dense, bound: i64) -> Result<Vec<i64>> {
    read_ids(ids, bound, "row id", |ids| ids.list())
}

/// Waits for `ids`, and lends them on the host.
pub(super) fn read_ids<T>(
    ids: &Dense,
    bound: i64,
    noun: &'static str,
    read: impl FnOnce(Ids) -> Result<T>,
) -> Result<T> {
    let copy = ids.context().is_gpu().then(|| ids.duplicate(Context::CPU)).transpose()?;
    compute_now(&[copy.as_ref().unwrap_or(ids)], &[], |ids, _| read(Ids { view: ids[0], bound, noun }))
}
