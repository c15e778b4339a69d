//! Look-ups. None changes the table: an id that has no row yet gives the value that its row will start with.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Table;
use super::arrays::HostFloats;
use super::batch::{Batch, Query};
use super::ids::Distinct;
use super::shard::{FoundRows, Shard};
use crate::collective::Ranks;
use crate::error::Result;
use crate::io::zeros;
use crate::kernels::embedding::{RowSums, Term};
use crate::kernels::sparse::list_of;
use crate::ndarray::Dense;

/// What an update needs to know of a look-up.
pub struct Lookup {
    /// The [`Table::identity`] of its table.
    pub(super) table: u64,
    /// How many look-ups the table had before it, which is the same on all ranks.
    pub(super) number: u64,
    pub(super) batch: Batch,
    /// Where the batch's ids were, unless the table is sharded. The first update takes it, under the table's lock.
    pub(super) found: Mutex<Option<FoundRows>>,
    /// The default unless the table is sharded.
    pub(super) route: Route,
}

/// Which ids went where. The gradients go the same way, and so travel without their ids.
#[derive(Default)]
pub struct Route {
    /// For each of the batch's ids, its position among the distinct ones, which are sent in the order of their owners.
    pub positions: Vec<u32>,
    /// For each rank, how many of those it owns.
    pub sent: Vec<usize>,
    /// For each rank, how many rows it asked this one for.
    pub received: Vec<usize>,
    /// The ids of those rows, in rank order.
    pub requested: Vec<i64>,
}

impl Table {
    /// Writes the rows or bags that the query names. The arguments are the query and the output.
    pub fn lookup(&self, arguments: Result<(Query, Dense)>) -> Result<Lookup> {
        let prepared = arguments.and_then(|(query, out)| {
            let batch = Batch::new(&query, &self.options)?;
            Ok((HostFloats::for_output(&out, &batch.shape)?, batch, out))
        });
        let (lookup, result, out) = self.run_collective(prepared, |ranks, shard, prepared| {
            let (result, batch, out) = ranks.agree(prepared, "makes a look-up", |_| String::new())?;
            let number = self.lookups.fetch_add(1, Relaxed);
            let (found, route) = if ranks.size() == 1 {
                let found = shard.find(&batch.ids)?;
                self.pool(&batch, found.terms()?, &[shard.rows(), &found.new_rows], &result)?;
                (Some(found), Route::default())
            } else {
                let route = send_ids(ranks, &batch.ids)?;
                let rows =
                    ranks.all_to_all(gather_rows(shard, &route.requested), self.dim(), &route.received, &route.sent)?;
                let terms = list_of(route.positions.iter().map(|&row| Term { source: 0, row, factor: 1.0 }))?;
                self.pool(&batch, terms, &[&rows], &result)?;
                (None, route)
            };
            Ok((Lookup { table: self.identity, number, batch, found: found.into(), route }, result, out))
        })?;
        result.copy_to(&out).map(|()| lookup)
    }

    fn pool(&self, batch: &Batch, terms: Vec<Term>, sources: &[&[f32]], result: &HostFloats) -> Result<()> {
        let sums = batch.sums(terms)?;
        result.overwrite(|result| sums.compute(sources, self.dim(), batch.is_mean(), result))
    }
}

/// Sends each distinct id to its owner.
fn send_ids(ranks: &mut Ranks, ids: &[i64]) -> Result<Route> {
    let sorted = Distinct::of(ids).and_then(|mut distinct| Ok((distinct.sort_by_owner(ranks.size())?, distinct)));
    let (sent, Distinct { ids, positions }) = ranks.confirm(sorted)?;
    let received = ranks.exchange_counts(&sent)?;
    let requested = ranks.all_to_all(Ok(ids), 1, &sent, &received)?;
    Ok(Route { positions, sent, received, requested })
}

fn gather_rows(shard: &Shard, ids: &[i64]) -> Result<Vec<f32>> {
    let (found, dim) = (shard.find(ids)?, shard.options.dim);
    let (mut rows, sums) =
        (zeros(ids.len() * dim)?, RowSums { starts: list_of(0..ids.len() + 1)?, terms: found.terms()? });
    sums.compute(&[shard.rows(), &found.new_rows], dim, false, &mut rows);
    Ok(rows)
}
