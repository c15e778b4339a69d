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
    let mut checked = Vec::with_capacity(values.len());
    for (position, pair) in values.into_iter().enumerate() {
        let value = keys.check("value", position, pair)?;
        let is_csr = value.array.storage_type() == Format::Csr.storage_type();
        ensure!(!is_csr, Type, "{} is csr, but a push takes dense and row_sparse arrays", value.label);
        policy.check(&value.entry)?;
        checked.push(value);
    }
    gather_by_key(&mut checked);
    let mut totals = Vec::with_capacity(checked.len());
    for values in checked.chunk_by(|value, next| value.entry.number == next.entry.number) {
        let context = placement.for_sum(&values[0].entry, values.iter().map(|value| value.array.context()));
        if is_distributed {
            each(values, |value| value.values().wait(Access::Read, None).map(drop))?;
        } else if context.is_gpu() {
            each(values, |value| engine::wait(&[value.values().used_for(Access::Read)], None).map(drop))?;
        }
        totals.push(total(values, context)?);
    }
    Ok(totals)
}

/// Moves each key's later values behind its first one, in their order.
fn gather_by_key(values: &mut [CheckedArray]) {
    // Most pushes list their keys in the order of their init.
    if values.is_sorted_by_key(|value| value.entry.number) {
        return;
    }
    let mut first_positions = HashMap::new();
    for (position, value) in values.iter().enumerate() {
        first_positions.entry(value.entry.number).or_insert(position);
    }
    values.sort_by_cached_key(|value| first_positions[&value.entry.number]);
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
    let dense =
        values.iter().filter_map(|value| if let Array::Dense(dense) = &value.array { Some(dense) } else { None });
    let (rows, sum) = match dense.clone().count() {
        0 => {
            let (rows, sum) = Sum::of_entries(&each(values, |value| value.sparse()?.entries())?, context)?;
            (Some(rows), sum)
        }
        count if count == values.len() => (None, Sum::of_dense(dense, context)?),
        _ => {
            let arrays: Vec<_> = values.iter().map(|value| &value.array).collect();
            (None, Sum::of_dense([&add_in_turn(&arrays, context, |index| &values[index].label)?], context)?)
        }
    };
    Ok(Total { entry, rows, sum, owns_term: false })
}

fn each<T>(values: &[CheckedArray], read: impl Fn(&Array) -> Result<T>) -> Result<Vec<T>> {
    values.iter().map(|value| read(&value.array).map_err(|error| error.about(&value.label))).collect()
}
