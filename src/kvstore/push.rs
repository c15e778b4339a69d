//! The first half of a push: checking the values, and setting up one sum for each key.

use std::collections::HashMap;
use std::sync::Arc;

use super::Pairs;
use super::entry::Entry;
use super::keys::{CheckedArray, Keys};
use super::placement::Placement;
use super::update::Policy;
use crate::context::Context;
use crate::engine::{self, Access};
use crate::error::{ErrorKind, Result, ensure};
use crate::interrupt;
use crate::kernels::sparse::Rows;
use crate::ndarray::sparse::{Entries, Format, Sum};
use crate::ndarray::{Array, Sparse};
use crate::ops::sum::add_in_turn;

/// The sum of one push's values for one key. It is not computed yet, so that it can be written straight to its target.
pub struct Total {
    pub entry: Arc<Entry>,
    /// The rows that the sum has, or `None` if it is dense.
    pub rows: Option<Rows>,
    pub sum: Sum,
    /// Whether the sum is a single term that nothing else refers to, and so needs no copy.
    pub owns_term: bool,
}

impl Total {
    /// Queues the sum, into memory that nothing else refers to.
    pub fn compute(self) -> Result<Array> {
        let values = match self.sum.only_term() {
            Some(term) if self.owns_term => term.clone(),
            _ => self.sum.compute()?,
        };
        let Some(rows) = self.rows else { return Ok(Array::Dense(values)) };
        Sparse::from_entries(Format::RowSparse, &self.entry.shape, Entries { rows, values }).map(Array::Sparse)
    }
}

/// Checks a push's values, and makes one total for each key, in the order in which the keys first appear. No stored
/// value changes.
///
/// It waits for the values whose sum cannot be queued behind their work: those that are summed on a GPU, and all in a
/// distributed store. So an interrupt, or a poisoned value, ends the push before any key has changed.
pub fn sum_locally(
    keys: &Keys,
    values: Pairs,
    policy: &Policy,
    placement: &Placement,
    is_distributed: bool,
) -> Result<Vec<Total>> {
    let (mut groups, mut indices) = (Vec::<Vec<CheckedArray>>::new(), HashMap::new());
    for (position, pair) in values.into_iter().enumerate() {
        let value = keys.check("value", position, pair)?;
        let is_csr = value.array.storage_type() == Format::Csr.storage_type();
        ensure!(!is_csr, Type, "{} is csr, but a push takes dense and row_sparse arrays", value.label);
        policy.check(&value.entry)?;
        let index = *indices.entry(value.entry.number).or_insert(groups.len());
        match groups.get_mut(index) {
            Some(group) => group.push(value),
            None => groups.push(vec![value]),
        }
    }
    let total = |values: &Vec<CheckedArray>| {
        let context = placement.for_sum(&values[0].entry, values.iter().map(|value| value.array.context()));
        if is_distributed {
            each(values, |value| value.values().wait(Access::Read, None))?;
        } else if context.is_gpu() {
            each(values, |value| engine::wait(&[value.values().used_for(Access::Read)], None))?;
        }
        total(values, context)
    };
    groups.iter().map(total).collect()
}

/// Applies a change to each key, and returns the first failure. One key's poisoned value does not stop the other keys'
/// changes. Only the first change can be interrupted, so an interrupt leaves all keys changed or none.
pub fn apply_to_all_keys<T>(changes: Vec<T>, mut apply: impl FnMut(T) -> Result<()>) -> Result<()> {
    let mut changes = changes.into_iter();
    match changes.next().map_or(Ok(()), &mut apply) {
        Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
        first => interrupt::suppressed(|| changes.map(apply).fold(first, Result::and)),
    }
}

fn total(values: &[CheckedArray], context: Context) -> Result<Total> {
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
    let arrays: Vec<_> = values.iter().map(|value| &value.array).collect();
    let terms = match arrays.iter().any(|array| matches!(array, Array::Sparse(_))) {
        true => vec![add_in_turn(&arrays, context, |index| &values[index].label)?],
        false => each(values, |value| value.dense().cloned())?,
    };
    Ok(Total { entry, rows: None, sum: Sum::of_dense(&terms, context)?, owns_term: false })
}

fn each<T>(values: &[CheckedArray], read: impl Fn(&Array) -> Result<T>) -> Result<Vec<T>> {
    values.iter().map(|value| read(&value.array).map_err(|error| error.about(&value.label))).collect()
}
