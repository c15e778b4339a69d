//! An update: one step of the optimizer, on the gradients of any number of look-ups, summed over all ranks.

use std::slice;

use super::Table;
use super::arrays::HostFloats;
use super::lookup::Lookup;
use super::shard::Shard;
use crate::collective::Ranks;
use crate::error::{Result, ensure};
use crate::io::zeros;
use crate::kernels::embedding::{RowSums, Term};
use crate::kernels::sparse::{list_for, list_of};
use crate::ndarray::Dense;

/// A look-up, and the gradient of its result.
type Gradient<'a> = (&'a Lookup, HostFloats);

impl Table {
    /// Takes look-ups, each with the gradient of its result.
    pub fn update(&self, arguments: Result<Vec<(&Lookup, Dense)>>) -> Result<()> {
        let gradients = arguments.and_then(|given| {
            let mut gradients = Vec::new();
            for (position, (lookup, gradient)) in given.into_iter().enumerate() {
                ensure!(lookup.table == self.identity, Value, "look-up {position} is from another table");
                let name = format!("gradient {position}");
                gradients.push((lookup, HostFloats::of_input(&gradient, &name, &lookup.batch.shape)?));
            }
            // The order of the sums, and of the messages, is then the same however the look-ups were listed.
            gradients.sort_by_key(|gradient| gradient.0.number);
            Ok(gradients)
        });
        self.run_collective(gradients, |ranks, shard, gradients| match ranks.size() {
            1 => update_alone(shard, &gradients?),
            _ => update_sharded(ranks, shard, gradients),
        })
    }
}

fn update_alone(shard: &mut Shard, gradients: &[Gradient]) -> Result<()> {
    let terms = terms_of(gradients)?;
    let update = match gradients {
        [(lookup, _)] => shard.plan(&lookup.batch.ids, &terms, lookup.found.lock().take())?,
        _ => shard.plan(&joined(gradients.iter().map(|gradient| &gradient.0.batch.ids))?, &terms, None)?,
    };
    HostFloats::read_all(&Vec::from_iter(gradients.iter().map(|gradient| &gradient.1)), |sources| {
        shard.apply(update, sources, 1);
        Ok(())
    })
}

/// Each rank sums its gradients by id, and sends the sums to the owners, who add them in rank order.
fn update_sharded(ranks: &mut Ranks, shard: &mut Shard, gradients: Result<Vec<Gradient>>) -> Result<()> {
    let planned = gradients.and_then(|gradients| {
        let lists = gradients.iter().map(|gradient| &gradient.0.route.requested);
        let ids = joined(lists.clone())?;
        let mut terms = list_for(ids.len())?;
        for (list, source) in lists.zip(0..) {
            terms.extend((0..list.len() as u32).map(|row| Term { source, row, factor: 1.0 }));
        }
        Ok((shard.plan(&ids, &terms, None)?, gradients))
    });
    let (update, gradients) = ranks.agree(planned, "updates the table", |(_, gradients)| {
        let numbers = Vec::from_iter(gradients.iter().map(|gradient| gradient.0.number));
        format!("look-ups {numbers:?} and {}", shard.describe_optimizer())
    })?;
    // A rank that was interrupted in the first round says so in the next, and there may be no gradient to send.
    ranks.confirm(Ok(()))?;
    let dim = shard.options.dim;
    let send = |gradient: &Gradient| {
        let route = &gradient.0.route;
        ranks.all_to_all(sum_by_id(gradient, dim), dim, &route.sent, &route.received)
    };
    let received = gradients.iter().map(send).collect::<Result<Vec<_>>>()?;
    shard.apply(update, &Vec::from_iter(received.iter().map(Vec::as_slice)), ranks.size());
    Ok(())
}

fn joined<'a>(lists: impl Iterator<Item = &'a Vec<i64>> + Clone) -> Result<Vec<i64>> {
    let mut all = list_for(lists.clone().map(Vec::len).sum())?;
    lists.for_each(|list| all.extend_from_slice(list));
    Ok(all)
}

/// A term for each id of each look-up. Its source is that look-up's gradient.
fn terms_of(gradients: &[Gradient]) -> Result<Vec<Term>> {
    let mut terms = list_for(gradients.iter().map(|gradient| gradient.0.batch.ids.len()).sum())?;
    gradients.iter().zip(0..).for_each(|(gradient, source)| gradient.0.batch.push_gradient_terms(source, &mut terms));
    Ok(terms)
}

/// The gradient of each id that the look-up sent, in that order.
fn sum_by_id(gradient @ (lookup, values): &Gradient, dim: usize) -> Result<Vec<f32>> {
    let keys = list_of(lookup.route.positions.iter().enumerate().map(|(item, position)| (*position, item as u32)))?;
    let (_, sums) = RowSums::grouped(keys, &terms_of(slice::from_ref(gradient))?)?;
    let mut rows = zeros(sums.count() * dim)?;
    HostFloats::read_all(&[values], |sources| {
        sums.compute(sources, dim, false, &mut rows);
        Ok(rows)
    })
}
