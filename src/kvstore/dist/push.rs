//! The collective part of a push, which turns each rank's totals into the totals over all ranks.

use std::sync::Arc;

use super::PushConfig;
use crate::collective::staging::{host_for, on_host};
use crate::collective::{Call, Communicator, DenseSums, Fingerprint, RowSum, Term, Transfer};
use crate::error::{Result, ensure};
use crate::kernels::sparse::Rows;
use crate::kvstore::entry::Entry;
use crate::kvstore::push::Total;
use crate::ndarray::Dense;
use crate::ndarray::sparse::Entries;

pub struct Push {
    entries: Vec<Arc<Entry>>,
    dense: DenseSums,
    /// Each row-sparse sum, with its key's index in `entries`.
    sparse: Vec<(usize, RowSum)>,
}

/// Sorts the keys into the order of their init, so that each rank may list them in any order.
fn in_common_order(mut totals: Vec<Total>) -> Result<Vec<Total>> {
    for Entry { key, scalar, .. } in totals.iter().map(|total| &*total.entry) {
        ensure!(scalar.is_mxnet(), Type, "key {key} has dtype {scalar}, which mxbridge moves but does not sum");
    }
    totals.sort_unstable_by_key(|total| total.entry.number);
    Ok(totals)
}

impl Push {
    pub fn run(call: &mut Call, totals: Result<Vec<Total>>, config: PushConfig) -> Result<Self> {
        let totals = totals.and_then(in_common_order);
        // A key's number identifies it fully: the ranks agreed on its shape and dtype at its init.
        call.agree(totals.as_ref().map_err(Clone::clone).map(|totals| {
            Fingerprint::new("pushes")
                .with_items("key", totals, |total| total.entry.number, |total| total.entry.key.to_string())
                .with_rows(totals.iter().any(|total| total.rows.is_some()))
                .with_detail(&config)
        }))?;
        let totals = totals?;
        let counts = call.count_rows(totals.iter().map(|total| total.rows.as_ref().map(Rows::len)));
        let communicator = call.communicator;
        call.transfer(|| Self::new(communicator, totals, counts))
    }

    fn new(communicator: &Communicator, totals: Vec<Total>, counts: Vec<Option<Vec<usize>>>) -> Result<Self> {
        let mut entries = Vec::with_capacity(totals.len());
        let (mut dense, mut sparse) = (Vec::with_capacity(totals.len()), Vec::new());
        for (index, (Total { entry, rows, sum, .. }, counts)) in totals.into_iter().zip(counts).enumerate() {
            let context = sum.context();
            // A single term that is already contiguous and on the host is sent from where it is.
            let values = match sum.only_term() {
                Some(term) => on_host(term)?,
                None => on_host(&sum.compute()?)?,
            };
            match (rows, counts) {
                (None, _) => dense.push(Term { index, value: values, context }),
                (Some(rows), Some(counts)) => {
                    let own = Entries { rows, values };
                    sparse.push((index, RowSum::new(own, communicator.rank(), &counts, context)?));
                }
                // As within one process, one dense value makes the sum dense.
                (Some(rows), None) => {
                    let value = Dense::empty(&entry.shape, entry.scalar, host_for(context))?;
                    Entries { rows, values }.scatter_into(&value)?;
                    dense.push(Term { index, value, context });
                }
            }
            entries.push(entry);
        }
        Ok(Self { entries, dense: DenseSums::new(dense, communicator.size())?, sparse })
    }

    pub fn into_totals(self) -> Result<Vec<Total>> {
        let mut sums: Vec<_> = self.entries.iter().map(|_| None).collect();
        self.dense.finish(|index, sum, owns_term| sums[index] = Some((None, sum, owns_term)))?;
        for (index, rows) in self.sparse {
            sums[index] = Some(rows.finish().map(|(rows, sum)| (Some(rows), sum, false))?);
        }
        let totals = self.entries.into_iter().zip(sums.into_iter().flatten());
        Ok(totals.map(|(entry, (rows, sum, owns_term))| Total { entry, rows, sum, owns_term }).collect())
    }
}

impl Transfer for Push {
    fn arrays(&self) -> (Vec<Dense>, Vec<Dense>) {
        let sparse = self.sparse.iter().map(|(_, rows)| rows);
        let inputs = sparse.clone().map(|rows| &rows.own).chain(self.dense.inputs());
        let outputs = sparse.map(|rows| &rows.received).chain(self.dense.outputs());
        (inputs.cloned().collect(), outputs.cloned().collect())
    }

    fn run(&mut self, communicator: &Communicator, inputs: Vec<&[u8]>, mut outputs: Vec<&mut [u8]>) {
        for (((_, rows), own), received) in self.sparse.iter_mut().zip(&inputs).zip(&mut outputs) {
            rows.run(communicator, own, received);
        }
        self.dense.run(communicator, &inputs[self.sparse.len()..], &mut outputs[self.sparse.len()..]);
    }
}
