//! The ids of one look-up, checked and divided into bags. Without pooling, each id is a bag.

use std::iter::{repeat_n, zip};

use super::arrays::{read_floats, read_integers};
use super::ids::check_count;
use super::options::Options;
use crate::error::{Result, bail, ensure, error};
use crate::kernels::embedding::{RowSums, Term};
use crate::kernels::sparse::list_of;
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

/// How a look-up in a table combines the rows of a bag.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// There are no bags, and each id gives its row.
    None = 0,
    Sum = 1,
    Mean = 2,
}

impl Pooling {
    pub fn from_flag(flag: i32) -> Result<Self> {
        let known = [Self::None, Self::Sum, Self::Mean].into_iter().find(|known| *known as i32 == flag);
        known.ok_or_else(|| error!(Value, "pooling is {flag}; use 0 (none), 1 (sum) or 2 (mean)"))
    }
}

/// The arguments of a look-up.
pub struct Query {
    pub ids: Dense,
    /// Where each bag starts in a list of ids. Without it, the last axis of `ids` is a bag.
    pub offsets: Option<Dense>,
    /// A factor for each id.
    pub weights: Option<Dense>,
    pub pooling: Pooling,
}

pub struct Batch {
    pub ids: Vec<i64>,
    /// Bag `i` has the ids at `starts[i]..starts[i + 1]`.
    starts: Vec<usize>,
    weights: Option<Vec<f32>>,
    is_mean: bool,
    /// The shape of the result, and of its gradient.
    pub shape: Dims,
}

impl Batch {
    pub fn new(query: &Query, options: &Options) -> Result<Self> {
        let Query { ids, weights, pooling, .. } = query;
        ensure!(weights.is_none() || *pooling == Pooling::Sum, Value, "weights need pooling by sum");
        check_count(ids.layout().size())?;
        let (mut starts, mut shape) = bags(query)?;
        shape.push(options.dim as i64);
        let mut weights = weights.as_ref().map(|weights| read_floats(weights, "weights", ids.shape())).transpose()?;
        let mut ids = read_integers(ids, "ids")?;
        options.check_ids(&ids)?;
        if let Some(padding_id) = options.padding_id.filter(|_| *pooling != Pooling::None) {
            remove_padding(padding_id, &mut ids, &mut weights, &mut starts);
        }
        Ok(Self { ids, starts, weights, is_mean: *pooling == Pooling::Mean, shape })
    }

    /// The sums that make the result, given the row of each id.
    pub fn sums(&self, mut terms: Vec<Term>) -> Result<RowSums> {
        zip(&mut terms, self.weights.iter().flatten()).for_each(|(term, weight)| term.factor = *weight);
        Ok(RowSums { starts: list_of(self.starts.iter().copied())?, terms })
    }

    pub fn is_mean(&self) -> bool {
        self.is_mean
    }

    /// Appends each id's term in the gradient of its row. `source` is the gradient of the result.
    pub fn push_gradient_terms(&self, source: u32, terms: &mut Vec<Term>) {
        for (bag, row) in self.starts.windows(2).zip(0..) {
            let (items, term) = (bag[0]..bag[1], |factor| Term { source, row, factor });
            match &self.weights {
                Some(weights) => terms.extend(weights[items].iter().copied().map(term)),
                None if self.is_mean => terms.extend(repeat_n(term(1.0 / items.len() as f32), items.len())),
                None => terms.extend(repeat_n(term(1.0), items.len())),
            }
        }
    }
}

/// Where each bag starts and the last one ends, and the shape that the bags have in the result.
fn bags(Query { ids, offsets, pooling, .. }: &Query) -> Result<(Vec<usize>, Dims)> {
    let (count, found) = (ids.layout().size(), Tuple(ids.shape()));
    let (shape, length) = match (pooling, offsets, ids.shape()) {
        (Pooling::None, None, shape) => (shape, 1),
        (Pooling::None, Some(_), _) => bail!(Value, "offsets need pooling by sum or mean"),
        (_, Some(offsets), [_]) => return Ok((listed_bags(offsets, count)?, offsets.shape().into())),
        (_, Some(_), _) => bail!(Value, "ids has shape {found}, but with offsets it must have one axis"),
        (_, None, [shape @ .., length]) if !shape.is_empty() => (shape, *length as usize),
        (_, None, _) => bail!(Value, "ids has shape {found}; give offsets, or one more axis with a bag in each row"),
    };
    let bags = shape.iter().fold(1_usize, |bags, extent| bags.saturating_mul(*extent as usize));
    check_count(bags)?;
    Ok((list_of((0..bags + 1).map(|bag| bag * length))?, shape.into()))
}

fn listed_bags(offsets: &Dense, count: usize) -> Result<Vec<usize>> {
    ensure!(
        offsets.shape().len() == 1,
        Value,
        "offsets has shape {}, but it must have one axis",
        Tuple(offsets.shape())
    );
    check_count(offsets.layout().size())?;
    let offsets = read_integers(offsets, "offsets")?;
    let start = |bag: usize| offsets.get(bag).copied().unwrap_or(count as i64);
    ensure!(start(0) == 0, Value, "offsets must start with 0, or the first ids would be in no bag");
    if let Some(bag) = (0..offsets.len()).find(|&bag| start(bag) > start(bag + 1)) {
        let (offset, next) = (start(bag), start(bag + 1));
        ensure!(bag + 1 < offsets.len(), Value, "the last offset is {offset}, but there are only {count} ids");
        bail!(Value, "offsets must not decrease, but item {bag} is {offset} and the next is {next}");
    }
    list_of((0..offsets.len() + 1).map(|bag| start(bag) as usize))
}

/// Takes every `padding_id` out of its bag.
fn remove_padding(padding_id: i64, ids: &mut Vec<i64>, weights: &mut Option<Vec<f32>>, starts: &mut [usize]) {
    let (mut from, mut kept) = (0, 0);
    for end in starts {
        for item in std::mem::replace(&mut from, *end)..*end {
            ids[kept] = ids[item];
            weights.iter_mut().for_each(|weights| weights[kept] = weights[item]);
            kept += usize::from(ids[item] != padding_id);
        }
        *end = kept;
    }
    ids.truncate(kept);
}
