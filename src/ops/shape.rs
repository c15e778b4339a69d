//! Operators that copy elements into another shape, dtype, context or storage type.

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs, check_computable};
use super::operator::{DATA, Input, input_list};
use super::parameters::{NumArgs, parameters};
use super::sparse::elementwise::on_stored_values;
use super::{Registry, launch, sparse};
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::layout::{Dims, Tuple, resolve_reshape};
use crate::ndarray::{Array, StorageType};

const PARTS: Input = input_list("data", "The inputs.");

pub fn declare(ops: &mut Registry) {
    ops.declare("_copyto _npi_copyto", "A copy, into an output of any context and dtype.", &[DATA])
        .infer(|(), inputs| converted(inputs.get(0), inputs.given_output.map(|out| out.scalar)))
        .sparse(|(), call| sparse::copies::copy_to(call))
        .run(|(), call| {
            let context = call.outputs[0].get().map_or(call.context(), Array::context);
            call.write_output(0, context, |out| launch::copy(call.dense(0)?, out))
        });

    ops.declare("_copy identity", "A copy.", &[DATA]).sparse(|(), call| on_stored_values(call)).run(copy);

    ops.declare("Cast cast _npi_cast _npx_cast", "A copy in another dtype.", &[DATA])
        .python("cast")
        .infer(|cast: &Cast, inputs| converted(inputs.get(0), Some(cast.dtype)))
        .sparse(|_, call| on_stored_values(call))
        .run(copy);

    ops.declare("cast_storage _sparse_cast_storage", "A copy in another storage type.", &[DATA])
        .takes_sparse()
        .runs_on_host()
        .run(|cast: &CastStorage, call| sparse::copies::cast_storage(call, cast.stype));

    ops.declare("Reshape reshape", "A copy in another shape.", &[DATA])
        .python("reshape")
        .python_requires("shape")
        .python_fixes("target_shape", "None")
        .python_fixes("keep_highest", "None")
        .infer(Reshape::infer)
        .run(copy_reshaped);

    ops.declare("Flatten flatten _npx_batch_flatten", "A copy with all axes after the first merged into one.", &[DATA])
        .python("flatten")
        .infer(|(), inputs| {
            let (rows, rest) = inputs.get(0).shape.split_first().unwrap_or((&1, &[]));
            Ok(inputs.get(0).with_shape(&[*rows, rest.iter().product()]))
        })
        .run(copy_reshaped);

    ops.declare("transpose", "A copy with its axes reordered.", &[DATA])
        .python("transpose")
        .infer(Transpose::infer)
        .run(|transpose, call| {
            call.write(|out| launch::copy(&call.dense(0)?.permute(&transpose.order(out.shape()))?, out))
        });

    ops.declare("expand_dims _npi_expand_dims", "A copy with a new axis of extent 1.", &[DATA])
        .python("expand_dims")
        .infer(|expand: &ExpandDims, inputs| with_new_axis(inputs.get(0), expand.axis, 1))
        .run(copy_reshaped);

    ops.declare("squeeze", "A copy without axes of extent 1.", &[DATA])
        .python("squeeze")
        .infer(Squeeze::infer)
        .run(copy_reshaped);

    ops.declare("broadcast_to", "A copy repeated to fill a shape.", &[DATA])
        .python("broadcast_to")
        .python_requires("shape")
        .infer(BroadcastTo::infer)
        .run(|_, call| call.write(|out| launch::copy(&call.dense(0)?.broadcast_to(out.shape())?, out)));

    ops.declare("stack _npi_stack", "Joins arrays along a new axis.", &[PARTS])
        .python("stack")
        .takes_num_args()
        .infer(Stack::infer)
        .run(Stack::run);

    ops.declare(
        "Concat concat _npi_concatenate _sparse_concat",
        "Joins arrays along an axis that they have.",
        &[PARTS],
    )
    .python("concat")
    .takes_num_args()
    .infer(Concat::infer)
    .run(Concat::run);
}

parameters! {
    struct Cast {
        /// The dtype of the result.
        dtype: Scalar,
    }

    struct CastStorage {
        /// The storage type of the result.
        stype: StorageType,
    }

    struct Reshape {
        /// The new shape. 0 keeps an extent, -1 is inferred, -2 keeps the rest, -3 merges two and -4 splits one.
        shape: Dims = "[]",
        /// Match the special extents from the right.
        reverse: bool = "0",
        /// An older form of shape, in which 0 is inferred.
        target_shape: Dims = "[]",
        /// Keep the first extent, whatever target_shape says.
        keep_highest: bool = "0",
    }

    struct Transpose {
        /// The input's axes in their new order. Without any, they are reversed.
        axes: Dims = "[]",
    }

    struct ExpandDims {
        /// The new axis's position in the result.
        axis: i64,
    }

    struct Squeeze {
        /// The axes to drop. None is all of extent 1.
        axis: Option<Dims> = "None",
    }

    struct BroadcastTo {
        /// The new shape. 0 keeps the input's extent.
        shape: Dims = "[]",
    }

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

/// The type of `data` in the dtype `to`, or in its own.
fn converted(data: InputType, to: Option<Scalar>) -> Result<ArrayType> {
    let Some(to) = to.filter(|to| *to != data.scalar) else { return Ok(data.same()) };
    Ok(ArrayType::new(data.computable()?.shape, check_computable(to, "the output")?))
}

fn copy<P>(_: &P, call: &Call) -> Result<()> {
    call.write(|out| launch::copy(call.dense(0)?, out))
}

/// Copies the input's elements, in row-major order, into the shape that was inferred.
fn copy_reshaped<P>(_: &P, call: &Call) -> Result<()> {
    call.write(|out| launch::copy(&call.dense(0)?.reshape_or_copy(out.shape())?, out))
}

fn with_new_axis(data: InputType, axis: i64, extent: i64) -> Result<ArrayType> {
    let rank = data.shape.len() as i64 + 1;
    ensure!((-rank..rank).contains(&axis), Index, "axis is {axis}, but it must be from {} to {}", -rank, rank - 1);
    let mut result = data.same();
    result.shape.insert(axis.rem_euclid(rank) as usize, extent);
    Ok(result)
}

impl Reshape {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let data = inputs.get(0);
        if !self.shape.is_empty() {
            return Ok(data.with_shape(&resolve_reshape(data.shape, &self.shape, self.reverse)?));
        }
        let modern = |(axis, &extent)| match extent {
            _ if axis == 0 && self.keep_highest => 0,
            0 => -1,
            _ => extent,
        };
        let request: Dims = self.target_shape.iter().enumerate().map(modern).collect();
        Ok(data.with_shape(&resolve_reshape(data.shape, &request, false)?))
    }
}

impl Transpose {
    fn order(&self, shape: &[i64]) -> Dims {
        if self.axes.is_empty() { (0..shape.len() as i64).rev().collect() } else { self.axes.clone() }
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let mut result = inputs.get(0).same();
        if self.axes.is_empty() {
            result.shape.reverse();
            return Ok(result);
        }
        Ok(inputs.get(0).with_shape(inputs.get(0).layout()?.permute(&self.axes)?.shape()))
    }
}

impl Squeeze {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let data = inputs.get(0);
        let named = self.axis.as_ref().map(|axes| data.axis_set(axes)).transpose()?;
        let mut shape = Dims::new();
        for (axis, &extent) in data.shape.iter().enumerate() {
            if named.map_or(extent == 1, |named| named >> axis & 1 == 1) {
                ensure!(extent == 1, Value, "axis {axis} of shape {} does not have extent 1", Tuple(data.shape));
            } else {
                shape.push(extent);
            }
        }
        // MXNet never squeezes to a scalar.
        Ok(data.with_shape(if shape.is_empty() { &[1] } else { &shape }))
    }
}

impl BroadcastTo {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (data, mut shape) = (inputs.get(0), self.shape.clone());
        for (wanted, &extent) in shape.iter_mut().rev().zip(data.shape.iter().rev()) {
            if *wanted == 0 {
                *wanted = extent;
            }
        }
        Ok(data.with_shape(data.layout()?.broadcast_to(&shape)?.shape()))
    }
}

impl Stack {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        with_new_axis(inputs.all_like(inputs.get(0), 0..inputs.len())?, self.axis, inputs.len() as i64)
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
        let first = inputs.get(0);
        let axis = self.dim.map(|dim| first.layout()?.axis(dim)).transpose()?;
        let mut joined = 0_i64;
        for part in (0..inputs.len()).map(|index| inputs.get(index)) {
            let shape = part.with_dtype_of(first)?.shape;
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
