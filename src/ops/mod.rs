//! Operators by name, as `MXImperativeInvoke` runs them.
//!
//! An operator is a row of `table.rs`. Its function checks the inputs and parameters, gets each output from
//! [`Call::write`], and starts kernels through `launch.rs`, which picks the host or the device. A call with a
//! sparse input or output goes to `sparse/` instead.

mod argument;
mod arithmetic;
mod call;
mod creation;
mod in_place;
mod indexing;
pub mod launch;
mod optimizer;
pub mod parse;
mod random;
mod reduction;
mod shape;
mod signatures;
mod sparse;
pub mod sum;
mod table;

use std::collections::BTreeMap;

use once_cell::race::OnceBox;

use crate::error::{Result, ensure, error};
use crate::ndarray::{NDArray, StorageType};
use argument::Kind;
use call::Call;
use in_place::Lock;

pub use argument::{Argument, Params};
pub use random::{seed_all, seed_context};
pub use table::OPERATORS;

pub struct Operator {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub about: &'static str,
    pub arguments: &'static [Argument],
    /// The parameter that may repeat the number of inputs.
    pub count_key: Option<&'static str>,
    outputs: fn(Params, usize) -> Result<usize>,
    run: fn(&Call) -> Result<()>,
    run_sparse: fn(&Call) -> Result<()>,
}

const fn op(
    name: &'static str,
    arguments: &'static [Argument],
    run: fn(&Call) -> Result<()>,
    about: &'static str,
) -> Operator {
    Operator {
        name,
        aliases: &[],
        about,
        arguments,
        count_key: None,
        outputs: |_, _| Ok(1),
        run,
        run_sparse: sparse::on_dense_copies,
    }
}

impl Operator {
    const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Sets the function for a call with a sparse input or output.
    const fn sparse(self, run_sparse: fn(&Call) -> Result<()>) -> Self {
        Self { run_sparse, ..self }
    }

    const fn counted(self) -> Self {
        Self { count_key: Some("num_args"), ..self }
    }

    /// Sets the function that tells the number of outputs from the parameters and the number of inputs.
    const fn outputs(self, outputs: fn(Params, usize) -> Result<usize>) -> Self {
        Self { outputs, ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    /// Checks the parameters' names and the number of inputs. Returns the parameters and the number of
    /// outputs.
    #[inline]
    pub fn check<'a>(&self, inputs: usize, params: &'a [(&str, &str)]) -> Result<(Params<'a>, usize)> {
        let params = Params::new(self, params)?;
        let arrays = || self.arguments.iter().take_while(|argument| !argument.is_parameter());
        if arrays().any(|argument| matches!(argument.kind, Kind::Arrays)) {
            ensure!(inputs > 0, Value, "there are no inputs; it takes one or more");
            let stated = self.count_key.map(|key| params.given::<i64>(key)).transpose()?.flatten();
            let stated = stated.unwrap_or(inputs as i64);
            ensure!(stated == inputs as i64, Value, "num_args is {stated}, but there are {inputs} inputs");
        } else {
            let names = || arrays().map(|argument| argument.name).collect::<Vec<_>>().join(", ");
            let count = arrays().count();
            ensure!(inputs == count, Value, "num_inputs is {inputs}, but it takes {count} ({})", names());
        }
        Ok((params, (self.outputs)(params, inputs)?))
    }

    /// Runs or queues the operator, with what [`Self::check`] accepted. An output that is a none array gets
    /// filled.
    #[inline]
    pub fn invoke(&self, inputs: &[&NDArray], outputs: &[&NDArray], params: Params) -> Result<()> {
        let call = Call { operator: self, inputs, outputs, params };
        let is_sparse = |array: &&NDArray| matches!(array.storage_type(), StorageType::RowSparse | StorageType::Csr);
        let has_sparse = inputs.iter().chain(outputs).any(is_sparse);
        let run = || if has_sparse { (self.run_sparse)(&call) } else { (self.run)(&call) };
        let Some(lock) = outputs.first().and_then(|output| Lock::of(output, inputs)) else { return run() };
        // Dense work on the host is queued behind callers' functions. All other work waits for them.
        let is_on_gpu = |array: &&NDArray| array.get().is_some_and(|array| array.context().is_gpu());
        if has_sparse || inputs.iter().any(is_on_gpu) { lock.hold_while_waiting(run) } else { lock.hold(run) }
    }
}

/// The place in [`OPERATORS`] of the one that has this name or alias.
pub fn find(name: &str) -> Result<usize> {
    // Without a lock, which a fork could leave held.
    static PLACES: OnceBox<BTreeMap<&str, usize>> = OnceBox::new();
    let places = PLACES.get_or_init(|| {
        let names = |(place, operator): (usize, &Operator)| operator.names().map(move |name| (name, place));
        Box::new(OPERATORS.iter().enumerate().flat_map(names).collect())
    });
    places.get(name).copied().ok_or_else(|| {
        let names: Vec<_> = OPERATORS.iter().map(|operator| operator.name).collect();
        error!(Key, "there is no operator {name:?}; mxbridge has {}", names.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_finds_its_own_operator() {
        for (place, operator) in OPERATORS.iter().enumerate() {
            assert!(operator.names().all(|name| find(name).unwrap() == place), "{}", operator.name);
        }
    }
}
