//! The collective part of a plain all-reduce.

use crate::collective::staging::on_host;
use crate::collective::{Call, Communicator, DenseSums, Fingerprint, Term, Transfer};
use crate::error::Result;
use crate::layout::Tuple;
use crate::ndarray::Dense;

pub struct Sums(DenseSums);

fn describe(value: &Dense) -> String {
    format!("of shape {} and dtype {}", Tuple(value.shape()), value.dtype())
}

impl Sums {
    pub fn run(call: &mut Call, values: Result<Vec<Dense>>) -> Result<Self> {
        let own = values.as_ref().map_err(Clone::clone);
        call.agree(own.map(|values| Fingerprint::new("sums").with_items("array", values, describe, describe)))?;
        let (values, ranks) = (values?, call.communicator.size());
        let term = |(index, value)| on_host(value).map(|value| Term { index, context: value.context(), value });
        call.transfer(|| DenseSums::new(values.iter().enumerate().map(term).collect::<Result<_>>()?, ranks).map(Self))
    }

    /// The sums, on the host and in the order of the values.
    pub fn into_arrays(self) -> Result<Vec<Dense>> {
        let mut sums = Vec::new();
        self.0.finish(|index, sum, _| sums.extend(sum.only_term().map(|sum| (index, sum.clone()))))?;
        sums.sort_by_key(|sum| sum.0);
        Ok(sums.into_iter().map(|sum| sum.1).collect())
    }
}

impl Transfer for Sums {
    fn arrays(&self) -> (Vec<Dense>, Vec<Dense>) {
        (self.0.inputs().cloned().collect(), self.0.outputs().cloned().collect())
    }

    fn run(&mut self, communicator: &Communicator, inputs: Vec<&[u8]>, mut outputs: Vec<&mut [u8]>) {
        self.0.run(communicator, &inputs, &mut outputs);
    }
}
