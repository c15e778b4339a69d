//! The first half of a push: checking the values, and setting up one sum for each key.

use std::collections::HashMap;
use std::sync::Arc;

use super::Pairs;
use super::entry::Entry;
use super::keys::{Checked, Keys};
use super::placement::Placement;
use super::update::Policy;
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::kernels::sparse::Rows;
use crate::ndarray::sparse::{Entries, Format, Sum};
use crate::ndarray::{Array, Sparse};

/// All that one push brings for one key. The sum is not computed yet, so that it can go straight to where it is needed.
pub struct Total {
    pub entry: Arc<Entry>,
    /// The rows that the sum has, or `None` if it is dense.
    pub rows: Option<Rows>,
    pub sum: Sum,
    /// Whether the sum's one term is memory that nothing else has, so that it needs no copy.
    pub owns_term: bool,
}

impl Total {
    /// Queues the sum, into memory that nothing else has.
    pub fn compute(self) -> Result<Array> {
        let values = match self.sum.only_term() {
            Some(term) if self.owns_term => term.clone(),
            _ => self.sum.compute()?,
        };
        let Some(rows) = self.rows else { return Ok(Array::Dense(values)) };
        Sparse::from_entries(Format::RowSparse, &self.entry.shape, Entries { rows, values }).map(Array::Sparse)
    }
}

/// The totals are in the order in which their keys first appear. No stored value changes.
pub fn sum_locally(keys: &Keys, values: Pairs, policy: &Policy, placement: &Placement) -> Result<Vec<Total>> {
    let (mut groups, mut places) = (Vec::<Vec<Checked>>::new(), HashMap::new());
    for (position, pair) in values.into_iter().enumerate() {
        let value = keys.check("value", position, pair)?;
        let is_csr = value.array.storage_type() == Format::Csr.storage_type();
        ensure!(!is_csr, Type, "{} is csr, but a push takes dense and row_sparse arrays", value.label);
        policy.check(&value.entry)?;
        let place = *places.entry(value.entry.number).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.push(value),
            None => groups.push(vec![value]),
        }
    }
    let total = |values: &Vec<Checked>| {
        total(values, placement.for_sum(&values[0].entry, values.iter().map(|value| value.array.context())))
    };
    groups.iter().map(total).collect()
}

fn total(values: &[Checked], context: Context) -> Result<Total> {
    let entry = values[0].entry.clone();
    let (key, scalar) = (&entry.key, entry.scalar);
    ensure!(
        values.len() == 1 || scalar.is_mxnet(),
        Type,
        "key {key} has dtype {scalar}, which mxbridge moves but does not sum; push one value"
    );
    if values.iter().all(|value| matches!(value.array, Array::Sparse(_))) {
        let (rows, sum) = Sum::of_entries(&each(values, |value| value.sparse()?.entries())?, context)?;
        return Ok(Total { entry, rows: Some(rows), sum, owns_term: false });
    }
    let terms = each(values, |value| match value {
        Array::Dense(dense) => Ok(dense.clone()),
        Array::Sparse(sparse) => sparse.to_dense(context),
    })?;
    Ok(Total { entry, rows: None, sum: Sum::of_dense(&terms, context)?, owns_term: false })
}

fn each<T>(values: &[Checked], read: impl Fn(&Array) -> Result<T>) -> Result<Vec<T>> {
    values.iter().map(|value| read(&value.array).map_err(|error| error.about(&value.label))).collect()
}
