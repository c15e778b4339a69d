//! Sums a row-sparse array over all ranks. Each rank sends its rows to all others, and each adds them in rank order.

use bytemuck::{cast_slice, cast_slice_mut};

use super::mpi::Communicator;
use super::staging::host_for;
use crate::context::Context;
use crate::error::Result;
use crate::io::zeros;
use crate::kernels::sparse::{Rows, list_of};
use crate::layout::Dims;
use crate::ndarray::Dense;
use crate::ndarray::sparse::{Entries, Sum};

pub struct RowSum {
    rank: usize,
    /// The row ids of each rank, this rank included.
    ids: Vec<Vec<i64>>,
    /// This rank's rows, contiguous and on the host.
    pub own: Dense,
    /// The other ranks' rows, concatenated in rank order.
    pub received: Dense,
    context: Context,
}

impl RowSum {
    /// `counts` has the number of rows on each rank, and `context` is where the caller wants the sum.
    pub fn new(own: Entries, rank: usize, counts: &[usize], context: Context) -> Result<Self> {
        let ids = |from| if from == rank { list_of(own.rows.iter()) } else { zeros(counts[from]) };
        let ids = (0..counts.len()).map(ids).collect::<Result<_>>()?;
        let mut shape = Dims::from(own.values.shape());
        shape[0] = (counts.iter().sum::<usize>() - counts[rank]) as i64;
        let received = Dense::empty(&shape, own.values.scalar()?, host_for(context))?;
        Ok(Self { rank, ids, own: own.values, received, context })
    }

    /// Exchanges the rows. `own` and `received` are the bytes of [`Self::own`] and [`Self::received`].
    pub fn run(&mut self, communicator: &Communicator, own: &[u8], mut received: &mut [u8]) {
        let row_bytes = received.len().checked_div(self.received.shape()[0] as usize).unwrap_or(0);
        let (mut own_ids, mut receives) = (&[][..], Vec::new());
        for (from, ids) in self.ids.iter_mut().enumerate() {
            if from == self.rank {
                own_ids = cast_slice(ids);
            } else {
                let values = received.split_off_mut(..ids.len() * row_bytes).expect("there is room for each rank");
                receives.extend([(from, cast_slice_mut(ids)), (from, values)]);
            }
        }
        let sends = communicator.peers().flat_map(|peer| [(peer, own_ids), (peer, own)]);
        communicator.exchange(sends.collect(), receives);
    }

    /// The union of all ranks' row ids, and the sum for those rows.
    pub fn finish(self) -> Result<(Rows, Sum)> {
        let (mut terms, mut start) = (Vec::new(), 0);
        for (from, ids) in self.ids.into_iter().enumerate() {
            let mut values = self.own.clone();
            if from != self.rank {
                values = self.received.narrow(0, start..start + ids.len() as i64)?;
                start += ids.len() as i64;
            }
            terms.push(Entries { rows: Rows::from_ascending(ids), values });
        }
        Sum::of_entries(&terms, self.context)
    }
}
