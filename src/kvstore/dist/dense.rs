//! The dense keys of a push. Small ones of one dtype are laid end to end, and summed as one value.

use super::mpi::Communicator;
use super::reduce::{all_reduce, inbox_bytes};
use super::staging::host_for;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::ndarray::Dense;
use crate::ndarray::sparse::Sum;

/// Up to this size, two more copies cost less than messages of its own.
const SMALL_BYTES: usize = 64 << 10;

/// This rank's part of one key's sum.
pub struct Term {
    /// The key's place in the push.
    pub place: usize,
    /// Contiguous, and on the host.
    pub value: Dense,
    /// Where the sum belongs.
    pub context: Context,
}

struct Batch {
    terms: Vec<Term>,
    scalar: Scalar,
    /// Flat.
    total: Dense,
}

pub struct DenseSums {
    batches: Vec<Batch>,
    /// The inbox, and then room for the terms of one batch.
    scratch: Dense,
    inbox_bytes: usize,
}

impl Batch {
    fn new(scalar: Scalar, terms: Vec<Term>) -> Result<Self> {
        let size: usize = terms.iter().map(|term| term.value.layout().size()).sum();
        let host = terms.iter().map(|term| host_for(term.context)).find(|host| *host != Context::CPU);
        let total = Dense::empty(&[size as i64], scalar, host.unwrap_or(Context::CPU))?;
        Ok(Self { terms, scalar, total })
    }

    fn bytes(&self) -> usize {
        self.total.layout().size() * self.scalar.size()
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
        let inbox_bytes = inbox_bytes(batches.iter().map(Batch::bytes).max().unwrap_or(0), ranks);
        let packed = batches.iter().filter(|batch| batch.terms.len() > 1).map(Batch::bytes).max().unwrap_or(0);
        let scratch = Dense::empty(&[(inbox_bytes + packed) as i64], Scalar::Uint8, Context::CPU)?;
        Ok(Self { batches, scratch, inbox_bytes })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Dense> {
        self.batches.iter().flat_map(|batch| &batch.terms).map(|term| &term.value)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Dense> {
        self.batches.iter().map(|batch| &batch.total).chain([&self.scratch])
    }

    /// Takes the bytes of [`Self::inputs`] and [`Self::outputs`].
    pub fn run(&self, communicator: &Communicator, mut inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
        let (scratch, totals) = outputs.split_last_mut().expect("there is scratch");
        let (inbox, packed) = scratch.split_at_mut(self.inbox_bytes);
        for (batch, total) in self.batches.iter().zip(totals) {
            let own = match inputs.split_off(..batch.terms.len()).expect("each term is an input") {
                [alone] => *alone,
                terms => pack(terms, packed),
            };
            all_reduce(communicator, batch.scalar, own, total, inbox);
        }
    }

    /// Hands over each key's place and sum, and whether that has its memory to itself.
    pub fn finish(self, mut deliver: impl FnMut(usize, Sum, bool)) -> Result<()> {
        for Batch { terms, total, .. } in self.batches {
            let mut start = 0;
            for term in &terms {
                let end = start + term.value.layout().size() as i64;
                let sum = total.narrow(0, start..end)?.reshape(term.value.shape())?;
                start = end;
                // A key that kept its part of a batch would keep the whole batch's memory.
                deliver(term.place, Sum::of_dense(&[sum], term.context)?, terms.len() == 1);
            }
        }
        Ok(())
    }
}

fn pack<'a>(terms: &[&[u8]], room: &'a mut [u8]) -> &'a [u8] {
    let mut end = 0;
    for term in terms {
        room[end..][..term.len()].copy_from_slice(term);
        end += term.len();
    }
    &room[..end]
}
