//! Sums several dense arrays over all ranks. Small arrays of one dtype are concatenated, and share one all-reduce.

use super::mpi::Communicator;
use super::reduce::{all_reduce, receive_bytes};
use super::staging::host_for;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::ndarray::Dense;
use crate::ndarray::sparse::Sum;

/// An array up to this size joins a batch, because two more copies cost less than messages of its own.
const SMALL_BYTES: usize = 64 << 10;

/// This rank's term of one sum.
pub struct Term {
    /// The caller's number for the sum, which [`DenseSums::finish`] gives back.
    pub index: usize,
    /// The term's elements, contiguous and on the host.
    pub value: Dense,
    /// Where the caller wants the sum.
    pub context: Context,
}

/// Terms that share one all-reduce.
struct Batch {
    terms: Vec<Term>,
    scalar: Scalar,
    /// The terms' sums, concatenated in one dimension.
    total: Dense,
    bytes: usize,
}

pub struct DenseSums {
    batches: Vec<Batch>,
    /// The all-reduce's receive buffer, of `receive_bytes`, followed by room to concatenate one batch.
    scratch: Dense,
    receive_bytes: usize,
}

impl Batch {
    fn new(scalar: Scalar, terms: Vec<Term>) -> Result<Self> {
        let size: usize = terms.iter().map(|term| term.value.layout().size()).sum();
        let host = terms.iter().map(|term| host_for(term.context)).find(|host| *host != Context::CPU);
        let total = Dense::empty(&[size as i64], scalar, host.unwrap_or(Context::CPU))?;
        Ok(Self { terms, scalar, total, bytes: size * scalar.size() })
    }
}

impl DenseSums {
    pub fn new(terms: Vec<Term>, ranks: usize) -> Result<Self> {
        let (mut small, mut large) = (Vec::<(Scalar, Vec<Term>)>::new(), Vec::new());
        for term in terms {
            let scalar = term.value.scalar()?;
            match small.iter_mut().find(|batch| batch.0 == scalar) {
                _ if term.value.layout().size() * scalar.size() > SMALL_BYTES => large.push((scalar, vec![term])),
                Some(batch) => batch.1.push(term),
                None => small.push((scalar, vec![term])),
            }
        }
        let batches = small.into_iter().chain(large).map(|(scalar, terms)| Batch::new(scalar, terms));
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let receive_bytes = receive_bytes(batches.iter().map(|batch| batch.bytes).max().unwrap_or(0), ranks);
        let packed = batches.iter().filter(|batch| batch.terms.len() > 1).map(|batch| batch.bytes).max().unwrap_or(0);
        let scratch = Dense::empty(&[(receive_bytes + packed) as i64], Scalar::Uint8, Context::CPU)?;
        Ok(Self { batches, scratch, receive_bytes })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Dense> {
        self.batches.iter().flat_map(|batch| &batch.terms).map(|term| &term.value)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Dense> {
        self.batches.iter().map(|batch| &batch.total).chain([&self.scratch])
    }

    /// Runs the all-reduces on the bytes of [`Self::inputs`] and [`Self::outputs`].
    pub fn run(&self, communicator: &Communicator, mut inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
        let (scratch, totals) = outputs.split_last_mut().expect("there is scratch");
        let (received, packed) = scratch.split_at_mut(self.receive_bytes);
        for (batch, total) in self.batches.iter().zip(totals) {
            let own = match inputs.split_off(..batch.terms.len()).expect("each term is an input") {
                [only] => *only,
                terms => pack(terms, packed),
            };
            all_reduce(communicator, batch.scalar, own, total, received);
        }
    }

    /// Calls `deliver` with each term's index, its sum, and whether the sum has its storage to itself.
    pub fn finish(self, mut deliver: impl FnMut(usize, Sum, bool)) -> Result<()> {
        for Batch { terms, total, .. } in self.batches {
            let mut start = 0;
            for term in &terms {
                let end = start + term.value.layout().size() as i64;
                let sum = total.narrow(0, start..end)?.reshape(term.value.shape())?;
                start = end;
                // A caller that kept a slice of a batch would keep the whole batch's memory alive.
                deliver(term.index, Sum::of_dense([&sum], term.context)?, terms.len() == 1);
            }
        }
        Ok(())
    }
}

fn pack<'a>(terms: &[&[u8]], packed: &'a mut [u8]) -> &'a [u8] {
    let mut end = 0;
    for term in terms {
        packed[end..][..term.len()].copy_from_slice(term);
        end += term.len();
    }
    &packed[..end]
}
