//! An update: one step of the optimizer, on the gradients of any number of look-ups, summed over all ranks.

use super::Table;
use super::arrays::Floats;
use super::ids::Distinct;
use super::lookup::Lookup;
use super::shard::Shard;
use crate::collective::Ranks;
use crate::error::{Result, ensure};
use crate::kernels::embedding::{RowSums, Term};
use crate::kernels::sparse::zeroed_list;
use crate::ndarray::Dense;

/// A look-up, and the gradient of its result.
type Gradient<'a> = (&'a Lookup, Floats);

impl Table {
    /// Takes look-ups, each with the gradient of its result.
    pub fn update(&self, arguments: Result<Vec<(&Lookup, Dense)>>) -> Result<()> {
        let gradients = arguments.and_then(|given| {
            let mut gradients = Vec::new();
            for (position, (lookup, gradient)) in given.into_iter().enumerate() {
                ensure!(lookup.table == self.identity, Value, "look-up {position} is from another table");
                let name = format!("gradient {position}");
                gradients.push((lookup, Floats::of_input(&gradient, &name, &lookup.batch.shape)?));
            }
            // The order of the sums, and of the messages, is then the same however the look-ups were listed.
            gradients.sort_by_key(|gradient| gradient.0.number);
            Ok(gradients)
        });
        self.run(gradients, |ranks, shard, gradients| match ranks.size() {
            1 => update_alone(shard, &gradients?),
            _ => update_sharded(ranks, shard, gradients),
        })
    }
}

fn update_alone(shard: &mut Shard, gradients: &[Gradient]) -> Result<()> {
    let batches = || gradients.iter().map(|gradient| &gradient.0.batch);
    let terms = batches().zip(0..).flat_map(|(batch, source)| batch.gradient_terms(source));
    let update = if let [(Lookup { batch, search, .. }, _)] = gradients {
        shard.plan(&batch.distinct.ids, search.as_ref(), &batch.distinct.positions, terms)?
    } else {
        let merged = Distinct::merged(&Vec::from_iter(batches().map(|batch| &batch.distinct)))?;
        shard.plan(&merged.ids, None, &merged.positions, terms)?
    };
    Floats::read_all(&Vec::from_iter(gradients.iter().map(|gradient| &gradient.1)), |sources| {
        shard.apply(update, sources);
        Ok(())
    })
}

/// Each rank sums its gradients by id, and sends the sums to the owners, who add them in rank order.
fn update_sharded(ranks: &mut Ranks, shard: &mut Shard, gradients: Result<Vec<Gradient>>) -> Result<()> {
    let planned = gradients.and_then(|gradients| {
        let lists = Vec::from_iter(gradients.iter().map(|gradient| &gradient.0.route.requested[..]));
        let rows_of =
            |(list, source): (&&[i64], _)| (0..list.len() as u32).map(move |row| Term { source, row, factor: 1.0 });
        let Distinct { ids, positions } = Distinct::of(&lists)?;
        Ok((shard.plan(&ids, None, &positions, lists.iter().zip(0..).flat_map(rows_of))?, gradients))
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
    shard.apply(update, &Vec::from_iter(received.iter().map(Vec::as_slice)));
    Ok(())
}

fn sum_by_id((Lookup { batch, .. }, gradient): &Gradient, dim: usize) -> Result<Vec<f32>> {
    let sums = RowSums::grouped(batch.distinct.ids.len(), &batch.distinct.positions, batch.gradient_terms(0))?;
    let mut rows = zeroed_list(sums.count() * dim)?;
    Floats::read_all(&[gradient], |sources| {
        sums.compute(sources, dim, false, &mut rows);
        Ok(rows)
    })
}
