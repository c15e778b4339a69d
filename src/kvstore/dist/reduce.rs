//! The sum of a dense value over all ranks.
//!
//! Each rank collects one piece from all others, adds it up in rank order, and hands the sum back to them. That moves
//! as few bytes as any all-reduce. Unlike `MPI_Allreduce`, it computes each element once, so all ranks get the same
//! bits; they are those that one process would get; and it needs no MPI type for float16 or bfloat16.

use super::mpi::Communicator;
use crate::dtype::Scalar;
use crate::kernels::sparse::{Recipe, sum_rows};
use crate::kernels::{View, ViewMut};
use crate::layout::Layout;

/// A long value goes in rounds of this much for each rank, so that a piece is still in the cache when it is added.
const PIECE_BYTES: usize = 256 << 10;

/// Pieces are a multiple of this, and so of every element's size.
const ALIGNMENT: usize = 64;

fn piece_bytes(bytes: usize, ranks: usize) -> usize {
    bytes.div_ceil(ranks).next_multiple_of(ALIGNMENT).min(PIECE_BYTES)
}

/// The room that [`all_reduce`] needs, for a value of up to this size.
pub fn inbox_bytes(bytes: usize, ranks: usize) -> usize {
    piece_bytes(bytes, ranks) * ranks
}

pub fn all_reduce(communicator: &Communicator, scalar: Scalar, own: &[u8], total: &mut [u8], inbox: &mut [u8]) {
    let (rank, ranks) = (communicator.rank(), communicator.size());
    for (own, total) in own.chunks(PIECE_BYTES * ranks).zip(total.chunks_mut(PIECE_BYTES * ranks)) {
        let piece = piece_bytes(own.len(), ranks);
        // The last ranks may have no piece.
        let piece_of = |rank: usize| own.chunks(piece).nth(rank).unwrap_or_default();
        let length = piece_of(rank).len();

        let slots = inbox.chunks_mut(piece).take(ranks).map(|slot| &mut slot[..length]);
        communicator.exchange(
            communicator.peers().map(|peer| (peer, piece_of(peer))).collect(),
            slots.enumerate().filter(|slot| slot.0 != rank).collect(),
        );

        let mut sums: Vec<_> = total.chunks_mut(piece).enumerate().collect();
        let sum = if rank < sums.len() { sums.remove(rank).1 } else { &mut [] };
        let term = |from: usize| if from == rank { piece_of(rank) } else { &inbox[from * piece..][..length] };
        add(scalar, (0..ranks).map(term), sum);
        communicator.exchange(communicator.peers().map(|peer| (peer, &*sum)).collect(), sums);
    }
}

fn add<'a>(scalar: Scalar, terms: impl Iterator<Item = &'a [u8]>, sum: &mut [u8]) {
    let layout = Layout::contiguous(&[(sum.len() / scalar.size()) as i64]).expect("a piece is small");
    let terms: Vec<_> = terms.map(|term| View::from_slice(term, scalar, &layout)).collect();
    sum_rows(&Recipe::Aligned, &terms, &ViewMut::from_slice(sum, scalar, &layout));
}
