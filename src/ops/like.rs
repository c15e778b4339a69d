//! Operators that take a shape from another array, or give an array's shape.

use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{DATA, Input, LHS, input};
use super::parameters::parameters;
use super::shape::{copy_broadcast, copy_reshaped};
use super::{Registry, launch};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::layout::{Dims, Tuple};
use crate::ndarray::sparse::array_of;

const MODEL: Input = input("rhs", "The array whose shape is taken.");

pub fn declare(ops: &mut Registry) {
    ops.declare("reshape_like _npx_reshape_like", "A copy in another array's shape.", &[LHS, MODEL])
        .infer(ReshapeLike::infer)
        .run(copy_reshaped);

    ops.declare("broadcast_like _npx_broadcast_like", "A copy repeated to fill another array's shape.", &[LHS, MODEL])
        .packed("_npx.broadcast_like(@, @, lhs_axes, rhs_axes)")
        .infer(BroadcastLike::infer)
        .run(copy_broadcast);

    ops.declare("broadcast_axis broadcast_axes", "A copy repeated along axes of extent 1.", &[DATA])
        .infer(|broadcast: &BroadcastAxes, inputs| stretched(inputs.get(0), &broadcast.axis, &broadcast.size))
        .run(copy_broadcast);

    for (names, about, describe) in [
        ("shape_array _npx_shape_array", "The shape, as an int64 vector.", Dims::from_slice as fn(&[i64]) -> Dims),
        ("size_array", "The number of elements, as an int64 vector.", |shape| {
            Dims::from_elem(shape.iter().product(), 1)
        }),
    ] {
        ops.declare(names, about, &[DATA])
            .takes_sparse()
            .runs_on_host()
            .infer(move |(), inputs| Ok(ArrayType::new(&[describe(inputs.get(0).shape).len() as i64], Scalar::Int64)))
            .run(move |(), call| {
                let description = array_of(&describe(call.input_type(0).shape), call.context())?;
                call.write(|out| launch::copy(&description, out))
            });
    }
}

parameters! {
    struct ReshapeLike {
        /// The first axis of lhs to replace.
        lhs_begin: Option<i64> = "None",
        /// The axis of lhs after the last one to replace.
        lhs_end: Option<i64> = "None",
        /// The first axis of rhs to take.
        rhs_begin: Option<i64> = "None",
        /// The axis of rhs after the last one to take.
        rhs_end: Option<i64> = "None",
    }

    struct BroadcastLike {
        /// The axes of lhs to repeat. None is all.
        lhs_axes: Option<Dims> = "None",
        /// The axis of rhs that gives the extent of each.
        rhs_axes: Option<Dims> = "None",
    }

    struct BroadcastAxes {
        /// The axes to repeat.
        axis: Dims = "[]",
        /// The new extent of each.
        size: Dims = "[]",
    }
}

/// The axes of `array` from `begin` to `end`, which count as in Python but must lie within its rank.
fn axis_range(array: InputType, begin: Option<i64>, end: Option<i64>) -> Result<std::ops::Range<usize>> {
    let rank = array.shape.len() as i64;
    let [begin, end] = [begin.unwrap_or(0), end.unwrap_or(rank)].map(|axis| if axis < 0 { axis + rank } else { axis });
    let (name, shape) = (array.name, Tuple(array.shape));
    ensure!(0 <= begin && begin <= end && end <= rank, Index, "{name} has shape {shape}, and no axes {begin}:{end}");
    Ok(begin as usize..end as usize)
}

impl ReshapeLike {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (lhs, rhs) = (inputs.get(0), inputs.get(1));
        let replaced = axis_range(lhs, self.lhs_begin, self.lhs_end)?;
        let taken = &rhs.shape[axis_range(rhs, self.rhs_begin, self.rhs_end)?];
        let shape = [&lhs.shape[..replaced.start], taken, &lhs.shape[replaced.end..]].concat();
        lhs.layout()?.reshape(&shape).map(|_| lhs.with_shape(&shape))
    }
}

impl BroadcastLike {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (lhs, rhs) = (inputs.get(0), inputs.get(1));
        let (Some(lhs_axes), Some(rhs_axes)) = (&self.lhs_axes, &self.rhs_axes) else {
            return lhs.layout()?.broadcast_to(rhs.shape).map(|_| lhs.with_shape(rhs.shape));
        };
        ensure!(!lhs_axes.is_empty(), Value, "lhs_axes is empty; leave it out to repeat all axes");
        let extents = rhs_axes.iter().map(|&axis| Ok(rhs.shape[rhs.axis(axis)?])).collect::<Result<Dims>>()?;
        stretched(lhs, lhs_axes, &extents)
    }
}

/// The type of `data`, broadcast so that each of `axes` has the next of `extents`.
fn stretched(data: InputType, axes: &[i64], extents: &[i64]) -> Result<ArrayType> {
    ensure!(axes.len() == extents.len(), Value, "there are {} axes, but {} extents", axes.len(), extents.len());
    let mut result = data.same();
    for (&axis, &extent) in axes.iter().zip(extents) {
        result.shape[data.axis(axis)?] = extent;
    }
    data.layout()?.broadcast_to(&result.shape).map(|_| result)
}
