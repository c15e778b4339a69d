//! The all-reduce of a dense array: a reduce-scatter and then an all-gather.
//!
//! Each rank receives one chunk from all other ranks, adds the copies in rank order, and sends the sum back. That moves
//! as few bytes as any all-reduce. Unlike `MPI_Allreduce`, it computes each element once, so all ranks get the same
//! bits, which are also the bits that one process would get. It needs no MPI type for float16 or bfloat16.

use super::mpi::Communicator;
use crate::dtype::Scalar;
use crate::kernels::sparse::{RowMap, sum_rows};
use crate::kernels::{View, ViewMut};
use crate::layout::Layout;

/// The largest chunk. A long array takes several passes, so that a chunk is still in the cache when it is added.
const CHUNK_BYTES: usize = 256 << 10;

/// A chunk's size is a multiple of this, and so of every element's size.
const ALIGNMENT: usize = 64;

fn chunk_bytes(bytes: usize, ranks: usize) -> usize {
    bytes.div_ceil(ranks).next_multiple_of(ALIGNMENT).min(CHUNK_BYTES)
}

/// The size of the receive buffer that [`all_reduce`] needs for an array of up to `bytes`.
pub fn receive_bytes(bytes: usize, ranks: usize) -> usize {
    chunk_bytes(bytes, ranks) * ranks
}

/// Writes the sum of all ranks' `own` to `total`. `received` is scratch memory of [`receive_bytes`].
pub fn all_reduce(communicator: &Communicator, scalar: Scalar, own: &[u8], total: &mut [u8], received: &mut [u8]) {
    let (rank, ranks) = (communicator.rank(), communicator.size());
    for (own, total) in own.chunks(CHUNK_BYTES * ranks).zip(total.chunks_mut(CHUNK_BYTES * ranks)) {
        let chunk = chunk_bytes(own.len(), ranks);
        // The last ranks' chunks may be empty.
        let chunk_of = |rank: usize| own.chunks(chunk).nth(rank).unwrap_or_default();
        let length = chunk_of(rank).len();

        let slots = received.chunks_mut(chunk).take(ranks).map(|slot| &mut slot[..length]);
        communicator.exchange(
            communicator.peers().map(|peer| (peer, chunk_of(peer))).collect(),
            slots.enumerate().filter(|slot| slot.0 != rank).collect(),
        );

        let mut sums: Vec<_> = total.chunks_mut(chunk).enumerate().collect();
        let sum = if rank < sums.len() { sums.remove(rank).1 } else { &mut [] };
        let term = |from: usize| if from == rank { chunk_of(rank) } else { &received[from * chunk..][..length] };
        add(scalar, (0..ranks).map(term), sum);
        communicator.exchange(communicator.peers().map(|peer| (peer, &*sum)).collect(), sums);
    }
}

fn add<'a>(scalar: Scalar, terms: impl Iterator<Item = &'a [u8]>, sum: &mut [u8]) {
    let layout = Layout::contiguous(&[(sum.len() / scalar.size()) as i64]).expect("a chunk is small");
    let terms: Vec<_> = terms.map(|term| View::from_slice(term, scalar, &layout)).collect();
    sum_rows(&RowMap::Identity, &terms, &ViewMut::from_slice(sum, scalar, &layout));
}
