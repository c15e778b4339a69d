//! Operators that copy elements into another shape, dtype, context or storage type.

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs, check_computable};
use super::operator::{DATA, Dialect};
use super::parameters::parameters;
use super::sparse::elementwise::on_stored_values;
use super::{Registry, launch, sparse};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::layout::{Dims, Tuple, resolve_reshape};
use crate::ndarray::{Array, StorageType};

pub fn declare(ops: &mut Registry) {
    ops.declare("_copyto _npi_copyto", "A copy, into an output of any context and dtype.", &[DATA])
        .infer(|(), inputs| converted(inputs.get(0), inputs.given_output.map(|out| out.scalar)))
        .sparse(|(), call| sparse::copies::copy_to(call))
        .run(|(), call| {
            let context = call.outputs[0].get().map_or(call.context(), Array::context);
            call.write_output(0, context, |out| launch::copy(call.dense(0)?, out))
        });

    ops.declare("_copy identity", "A copy.", &[DATA])
        .packed("_npi.copy(@)")
        .sparse(|(), call| on_stored_values(call))
        .run(copy);

    let names = "BlockGrad _npx_stop_gradient _sparse_stop_gradient stop_gradient";
    ops.declare(names, "A copy, since there are no gradients to stop.", &[DATA])
        .sparse(|(), call| on_stored_values(call))
        .run(copy);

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

    ops.declare("_np_reshape", "A copy in another shape, in which only -1 is special.", &[DATA])
        .form_of("Reshape")
        .packed("_npi.reshape(@, newshape, '0', 'C')")
        .infer(NewShape::infer)
        .run(copy_reshaped);

    ops.declare("Flatten flatten _npx_batch_flatten", "A copy with all axes after the first merged into one.", &[DATA])
        .python("flatten")
        .infer(|(), inputs| {
            let (rows, rest) = inputs.get(0).shape.split_first().unwrap_or((&1, &[]));
            Ok(inputs.get(0).with_shape(&[*rows, rest.iter().product()]))
        })
        .run(copy_reshaped);

    ops.declare("transpose", "A copy with its axes reordered.", &[DATA])
        .packed("_npi.transpose(@, axes)")
        .python("transpose")
        .infer(Transpose::infer)
        .run(|transpose, call| {
            call.write(|out| launch::copy(&call.dense(0)?.permute(&transpose.order(out.shape()))?, out))
        });

    ops.declare("SwapAxis _npi_swapaxes swapaxes", "A copy with two axes swapped.", &[DATA])
        .python("swapaxes")
        .python_requires("dim1")
        .python_requires("dim2")
        .infer(|swap: &SwapAxes, inputs| {
            Ok(inputs.get(0).with_shape(inputs.get(0).layout()?.permute(&swap.order(inputs.get(0))?)?.shape()))
        })
        .run(|swap, call| {
            call.write(|out| launch::copy(&call.dense(0)?.permute(&swap.order(call.input_type(0))?)?, out))
        });

    ops.declare("expand_dims _npi_expand_dims", "A copy with a new axis of extent 1.", &[DATA])
        .packed("_npi.expand_dims(@, axis)")
        .python("expand_dims")
        .infer(|expand: &ExpandDims, inputs| with_new_axis(inputs.get(0), expand.axis, 1))
        .run(copy_reshaped);

    ops.declare("squeeze", "A copy without axes of extent 1.", &[DATA])
        .python("squeeze")
        .also("_npi_squeeze")
        .packed("_npi.squeeze(@, axis)")
        .infer(Squeeze::infer)
        .run(copy_reshaped);

    ops.declare("broadcast_to", "A copy repeated to fill a shape.", &[DATA])
        .python("broadcast_to")
        .python_requires("shape")
        .also("_npi_broadcast_to")
        .packed("_npi.broadcast_to(@, shape)")
        .infer(BroadcastTo::infer)
        .run(copy_broadcast);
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

    struct NewShape {
        /// The new shape. One extent may be -1, and is then inferred.
        newshape: Dims,
    }

    struct SwapAxes {
        /// One axis.
        dim1: i64 = "0",
        /// The other.
        dim2: i64 = "0",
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
pub fn copy_reshaped<P>(_: &P, call: &Call) -> Result<()> {
    call.write(|out| launch::copy(&call.dense(0)?.reshape_or_copy(out.shape())?, out))
}

pub fn copy_broadcast<P>(_: &P, call: &Call) -> Result<()> {
    call.write(|out| launch::copy(&call.dense(0)?.broadcast_to(out.shape())?, out))
}

pub fn with_new_axis(data: InputType, axis: i64, extent: i64) -> Result<ArrayType> {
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

impl NewShape {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (data, shape) = (inputs.get(0), &self.newshape);
        let is_plain = shape.iter().all(|extent| *extent >= -1);
        ensure!(is_plain, Value, "newshape is {}, but only -1 may be negative", Tuple(shape));
        if shape.contains(&0) {
            return data.layout()?.reshape(shape).map(|_| data.with_shape(shape));
        }
        Ok(data.with_shape(&resolve_reshape(data.shape, shape, false)?))
    }
}

impl SwapAxes {
    fn order(&self, data: InputType) -> Result<Dims> {
        let mut order: Dims = (0..data.shape.len() as i64).collect();
        order.swap(data.axis(self.dim1)?, data.axis(self.dim2)?);
        Ok(order)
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
        // `mx.nd` never squeezes to a scalar.
        Ok(data.with_shape(if shape.is_empty() && inputs.dialect() == Dialect::Nd { &[1] } else { &shape }))
    }
}

impl BroadcastTo {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (data, mut shape) = (inputs.get(0), self.shape.clone());
        for (wanted, &extent) in shape.iter_mut().rev().zip(data.shape.iter().rev()) {
            if *wanted == 0 && inputs.dialect() == Dialect::Nd {
                *wanted = extent;
            }
        }
        Ok(data.with_shape(data.layout()?.broadcast_to(&shape)?.shape()))
    }
}
