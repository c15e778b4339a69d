//! Operators that join several arrays into one.

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{Input, input_list};
use super::parameters::{NumArgs, parameters};
use super::shape::with_new_axis;
use super::{Registry, launch};
use crate::error::{Result, ensure, error};
use crate::layout::Tuple;

const PARTS: Input = input_list("data", "The inputs.");

pub fn declare(ops: &mut Registry) {
    ops.declare("stack _npi_stack", "Joins arrays along a new axis.", &[PARTS])
        .also("_numpy_stack")
        .packed("_npi.stack(*, axis, out)")
        .python("stack")
        .takes_num_args()
        .infer(Stack::infer)
        .run(Stack::run);

    ops.declare(
        "Concat concat _npi_concatenate _sparse_concat",
        "Joins arrays along an axis that they have.",
        &[PARTS],
    )
    .also("_numpy_concat")
    .packed("_npi.concatenate(*, dim, out)")
    .python("concat")
    .takes_num_args()
    .infer(Concat::infer)
    .run(Concat::run);
}

parameters! {
    struct Stack {
        /// The new axis's position in the result.
        axis: i64 = "0",
        _num_args: NumArgs,
    }

    struct Concat {
        _num_args: NumArgs,
        /// The axis to join along. None flattens each input.
        dim: Option<i64> = "1",
    }
}

impl Stack {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let first = InputType { scalar: inputs.common_dtype()?, ..inputs.get(0) };
        (1..inputs.len()).try_for_each(|index| inputs.get(index).with_shape_of(first).map(drop))?;
        with_new_axis(first, self.axis, inputs.len() as i64)
    }

    fn run(&self, call: &Call) -> Result<()> {
        let parts = call.all_apart_from_output()?;
        call.write_in_steps(|out| {
            let axis = out.layout().axis(self.axis)?;
            parts.iter().zip(0..).try_for_each(|(part, index)| launch::copy(part, &out.select(axis, index)?))
        })
    }
}

impl Concat {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let first = InputType { scalar: inputs.common_dtype()?, ..inputs.get(0) };
        let axis = self.dim.map(|dim| first.axis(dim)).transpose()?;
        let mut joined = 0_i64;
        for part in (0..inputs.len()).map(|index| inputs.get(index)) {
            let shape = part.shape;
            if let Some(axis) = axis {
                let matches = |other: usize| other == axis || shape[other] == first.shape[other];
                ensure!(
                    shape.len() == first.shape.len() && (0..shape.len()).all(matches),
                    Value,
                    "{} has shape {} and input 0 has {}, but they may differ only on axis {axis}",
                    part.name,
                    Tuple(shape),
                    Tuple(first.shape)
                );
            }
            let sum = joined.checked_add(axis.map_or_else(|| shape.iter().product(), |axis| shape[axis]));
            joined = sum.ok_or_else(|| error!(Value, "the joined extent overflows 64 bits"))?;
        }
        let mut result = first.with_shape(if axis.is_some() { first.shape } else { &[0] });
        result.shape[axis.unwrap_or(0)] = joined;
        Ok(result)
    }

    fn run(&self, call: &Call) -> Result<()> {
        let parts = call.all_apart_from_output()?;
        call.write_in_steps(|out| {
            let (axis, mut start) = (out.layout().axis(self.dim.unwrap_or(0))?, 0);
            parts.iter().try_for_each(|part| {
                let extent = if self.dim.is_some() { part.shape()[axis] } else { part.layout().size() as i64 };
                start += extent;
                // Without `dim`, the target is a vector, which any shape of its size can view.
                launch::copy(part, &out.narrow(axis, start - extent..start)?.reshape(part.shape())?)
            })
        })
    }
}
