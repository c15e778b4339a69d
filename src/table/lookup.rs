//! Look-ups. None changes the table: an id that has no row yet gives the value that its row will start with.

use std::sync::atomic::Ordering::Relaxed;

use super::Table;
use super::arrays::Floats;
use super::batch::{Batch, Query};
use super::ids::check_count;
use super::index::Search;
use super::shard::{Found, Shard};
use crate::collective::Ranks;
use crate::error::Result;
use crate::kernels::embedding::{RowSums, Term};
use crate::kernels::sparse::{list_of, zeroed_list};
use crate::ndarray::Dense;

/// What an update needs to know of a look-up.
pub struct Lookup {
    /// The [`Table::identity`] of its table.
    pub(super) table: u64,
    /// How many look-ups the table had before it, which is the same on all ranks.
    pub(super) number: u64,
    pub(super) batch: Batch,
    /// Where the batch's distinct ids were, unless the table is sharded.
    pub(super) search: Option<Search>,
    /// It is empty unless the table is sharded.
    pub(super) route: Route,
}

/// Which ids went where. The gradients go the same way, and so travel without their ids.
#[derive(Default)]
pub struct Route {
    /// For each rank, how many of the batch's distinct ids it owns. Those are sorted by owner.
    pub sent: Vec<usize>,
    /// For each rank, how many rows it asked this one for.
    pub received: Vec<usize>,
    /// The ids of those rows, in rank order.
    pub requested: Vec<i64>,
}

impl Table {
    /// Writes the rows or bags that the query names to the array beside it.
    pub fn lookup(&self, arguments: Result<(Query, Dense)>) -> Result<Lookup> {
        let prepared = arguments.and_then(|(query, out)| {
            let batch = Batch::new(&query, &self.options)?;
            Ok((Floats::for_output(&out, &batch.shape)?, batch, out))
        });
        let (lookup, result, out) = self.run(prepared, |ranks, shard, prepared| {
            let (result, mut batch, out) = ranks.agree(prepared, "makes a look-up", |_| String::new())?;
            let number = self.lookups.fetch_add(1, Relaxed);
            let (search, route) = if ranks.size() == 1 {
                let Found { search, terms, new_rows } = shard.find(&batch.distinct.ids)?;
                self.pool(&batch, |position| terms[position as usize], &[shard.rows(), &new_rows], &result)?;
                (Some(search), Route::default())
            } else {
                let route = send_ids(ranks, &mut batch)?;
                let rows = ranks.all_to_all(read(shard, &route.requested), self.dim(), &route.received, &route.sent)?;
                self.pool(&batch, |row| Term { row, ..Term::default() }, &[&rows], &result)?;
                (None, route)
            };
            Ok((Lookup { table: self.identity, number, batch, search, route }, result, out))
        })?;
        result.copy_to(&out).map(|()| lookup)
    }

    fn pool(&self, batch: &Batch, row_at: impl Fn(u32) -> Term, sources: &[&[f32]], result: &Floats) -> Result<()> {
        let sums = batch.sums(row_at)?;
        result.overwrite(|result| sums.compute(sources, self.dim(), batch.is_mean(), result))
    }
}

fn send_ids(ranks: &mut Ranks, batch: &mut Batch) -> Result<Route> {
    let sent = ranks.confirm(batch.distinct.sort_by_owner(ranks.size()))?;
    let received = ranks.exchange_counts(&sent)?;
    let requested = ranks.all_to_all(Ok(&batch.distinct.ids), 1, &sent, &received)?;
    Ok(Route { sent, received, requested })
}

fn read(shard: &Shard, ids: &[i64]) -> Result<Vec<f32>> {
    check_count(ids.len())?;
    let (Found { terms, new_rows, .. }, dim) = (shard.find(ids)?, shard.options.dim);
    let mut rows = zeroed_list(ids.len() * dim)?;
    RowSums { starts: list_of(0..ids.len() + 1)?, terms }.compute(&[shard.rows(), &new_rows], dim, false, &mut rows);
    Ok(rows)
}
