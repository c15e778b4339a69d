//! Sums arrays over the ranks of a store. It has no key, and no updater or optimizer sees it.

use super::KvStore;
use super::aliases::Aliases;
use crate::context::Context;
use crate::engine::Access;
use crate::error::{Result, ensure};
use crate::layout::Tuple;
use crate::ndarray::{Array, Dense};

impl KvStore {
    /// Takes values, each with its output. All values are read before any output is written.
    pub fn all_reduce(&self, arguments: Result<Vec<(Array, Array)>>) -> Result<()> {
        let (mut aliases, mut outputs, mut sums) = (Aliases::default(), Vec::new(), Vec::new());
        let values = arguments.and_then(|pairs| {
            aliases = Aliases::among(pairs.iter().map(|pair| &pair.0), pairs.iter().map(|pair| &pair.1));
            let check = |(position, (value, output)): (usize, &(Array, Array))| {
                self.check_pair(value, output).map_err(|error| error.about(format_args!("array {position}")))
            };
            let values;
            (values, outputs) = pairs.iter().enumerate().map(check).collect::<Result<(Vec<_>, Vec<_>)>>()?;
            Ok(values)
        });
        self.run_collective(values, |values| self.group.sum_arrays(values).map(|all| sums = all))?;
        // A process that is alone has its own values for sums, and an earlier output could overwrite one.
        if !self.is_distributed() && sums.iter().zip(&outputs).any(|(sum, output)| !sum.is_same_array(output)) {
            let copy = |sum: &Dense| sum.duplicate(if sum.context().is_gpu() { sum.context() } else { Context::CPU });
            sums = sums.iter().map(copy).collect::<Result<_>>()?;
        }
        let mut changes = sums.iter().zip(&outputs).filter(|(sum, output)| !sum.is_same_array(output));
        changes.try_for_each(|(sum, output)| aliases.write_in_order(output, || output.copy_from(sum)))
    }

    fn check_pair(&self, value: &Array, output: &Array) -> Result<(Dense, Dense)> {
        let (value, output) = (value.dense()?, output.dense()?);
        let (shape, found) = (Tuple(value.shape()), Tuple(output.shape()));
        ensure!(shape.0 == found.0, Value, "the value has shape {shape}, but its output has {found}");
        let (scalar, found) = (value.scalar()?, output.dtype());
        ensure!(found == scalar.into(), Type, "the value has dtype {scalar}, but its output has {found}");
        ensure!(scalar.is_mxnet(), Type, "the value has dtype {scalar}, which mxbridge moves but does not sum");
        output.check_writable()?;
        if self.is_distributed() {
            value.wait(Access::Read, None)?;
        }
        Ok((value.clone(), output.clone()))
    }
}
