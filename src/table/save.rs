//! Takes a whole table out of its shards: into a checkpoint, or into arrays.

use std::path::Path;

use super::Table;
use super::description::{TableDescription, entries};
use super::shard::Shard;
use crate::collective::Ranks;
use crate::context::Context;
use crate::error::Result;
use crate::interrupt::{self, Throttle};
use crate::io::arrays::PieceWriter;
use crate::io::checkpoint::Description;
use crate::io::display_path;
use crate::ndarray::{Dense, with_bytes};

impl Table {
    /// Rank 0 writes the file. The other ranks send it their rows a piece at a time, so no disk need be shared.
    pub fn save(&self, path: Result<&Path>) -> Result<()> {
        self.run_collective(path, |ranks, shard, path| {
            let detail = |path: &&Path| format!("the path {} and {}", display_path(path), shard.describe_optimizer());
            let path = ranks.agree(path, "saves the table", detail)?;
            let counts = ranks.all_gather(shard.len())?;
            let metadata = TableDescription::of(shard).to_metadata();
            let create = || PieceWriter::create(path, &entries(shard, counts.iter().sum()), &metadata);
            let mut writer = ranks.confirm((ranks.rank() == 0).then(create).transpose())?;
            let (mut throttle, most) = (Throttle::default(), shard.rows_in_piece());
            for (owner, &count) in counts.iter().enumerate() {
                for first in (0..count).step_by(most) {
                    let piece = send_to_first(ranks, shard, owner, first..count.min(first + most))?;
                    let written = writer.iter_mut().try_for_each(|writer| {
                        piece.iter().enumerate().try_for_each(|(array, bytes)| writer.append(array, bytes))
                    });
                    ranks.agree(written.and_then(|()| throttle.check()), "saves rows", |()| String::new())?;
                }
            }
            // A rank that was interrupted in the last round says so in this one, before the old file is replaced.
            ranks.confirm(Ok(()))?;
            ranks.confirm(writer.map_or(Ok(()), PieceWriter::finish))
        })
    }

    /// Gives every rank the description, and the ids, rows and state of all ranks.
    pub fn export(&self, own: Result<()>) -> Result<(String, Vec<Dense>)> {
        self.run_collective(own, |ranks, shard, own| {
            ranks.agree(own, "gathers the whole table", |()| shard.describe_optimizer())?;
            let counts = ranks.all_gather(shard.len())?;
            let arrays = entries(shard, counts.iter().sum()).map(|it| Dense::empty(&it.shape, it.scalar, Context::CPU));
            let arrays = ranks.confirm(arrays.into_iter().collect::<Result<Vec<_>>>())?;
            let gather = |_: Vec<&[u8]>, all: Vec<&mut [u8]>| {
                for ((mut all, own), row_bytes) in
                    all.into_iter().zip(shard.bytes(0..shard.len())).zip(shard.bytes_per_row())
                {
                    for (owner, count) in counts.iter().enumerate() {
                        let part = all.split_off_mut(..count * row_bytes).expect("the rows were counted");
                        if owner == ranks.rank() {
                            part.copy_from_slice(own);
                        }
                        ranks.broadcast(owner, part);
                    }
                }
                Ok(())
            };
            interrupt::suppressed(|| with_bytes(&[], &Vec::from_iter(&arrays), gather))?;
            Ok((TableDescription::of(shard).to_json(), arrays))
        })
    }
}

/// Gives rank 0 the ids, rows and state in some slots of the rank `owner`. The other ranks get nothing.
fn send_to_first(
    ranks: &mut Ranks,
    shard: &Shard,
    owner: usize,
    slots: std::ops::Range<usize>,
) -> Result<Vec<Vec<u8>>> {
    let (mut sent, mut received) = (vec![0; ranks.size()], vec![0; ranks.size()]);
    let own = if ranks.rank() == owner { slots.clone() } else { 0..0 };
    (sent[0], received[owner]) = (own.len(), if ranks.rank() == 0 { slots.len() } else { 0 });
    let send = |(bytes, row_bytes)| ranks.all_to_all(Ok(bytes), row_bytes, &sent, &received);
    shard.bytes(own).into_iter().zip(shard.bytes_per_row()).map(send).collect()
}
