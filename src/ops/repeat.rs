//! Operators that repeat or reverse the elements along axes.

use std::iter::repeat_n;

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs, multiply_extents};
use super::operator::DATA;
use super::parameters::parameters;
use super::{Registry, indexing, launch};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::kernels::sparse::list_for;
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;
use crate::ndarray::sparse::array_of;

pub fn declare(ops: &mut Registry) {
    ops.declare("tile _npi_tile", "Copies of the whole input, side by side.", &[DATA])
        .packed("_npi.tile(@, reps)")
        .python("tile")
        .infer(|tile: &Tile, inputs| {
            let shape = tile.axes(inputs.get(0))?.map(|(extent, copies)| multiply_extents(extent, copies));
            Ok(inputs.get(0).with_shape(&shape.collect::<Result<Dims>>()?))
        })
        .run(|tile, call| {
            let axes = tile.axes(call.input_type(0))?.flat_map(|(extent, copies)| [(1, copies), (extent, extent)]);
            call.write(|out| copy_spread(call.dense(0)?, axes, out))
        });

    ops.declare("repeat _npi_repeat", "Repeats each element along an axis.", &[DATA])
        .also("_numpy_repeat")
        .python_by_hand("repeat")
        .packed("_npi.repeats(@, repeats, axis)")
        .infer(Repeat::infer)
        .run(Repeat::run);

    ops.declare("reverse flip", "A copy in reverse order along some axes.", &[DATA])
        .also("_npi_flip")
        .default("axis", "None")
        .packed("_npi.flip(@, axis, out)")
        .python("flip")
        .infer(|flip: &Flip, inputs| flip.axes(inputs.get(0)).map(|_| inputs.get(0).same()))
        .run(|flip, call| {
            let (data, axes) = (call.dense(0)?, flip.axes(call.input_type(0))?);
            let mut axes = (0..data.shape().len()).filter(|axis| axes >> axis & 1 == 1);
            let reversed = axes.try_fold(data.clone(), |view, axis| view.slice(axis, None, None, -1))?;
            call.write(|out| launch::copy(&reversed, out))
        });
}

parameters! {
    struct Tile {
        /// The number of copies along each axis. The shorter of this and the shape gets 1s in front.
        reps: Dims,
    }

    struct Repeat {
        /// How many times each element appears. A tuple gives each its own count, and works on the host.
        repeats: Dims as "int",
        /// The axis to repeat along. None flattens the input.
        axis: Option<i64> = "None",
    }

    struct Flip {
        /// The axes to reverse. None is all.
        axis: Option<Dims> as "Shape(tuple)",
    }
}

fn check_counts(name: &str, counts: &[i64]) -> Result<()> {
    let Some(negative) = counts.iter().find(|count| **count < 0) else { return Ok(()) };
    Err(error!(Value, "{name} holds {negative}, but a count cannot be negative"))
}

/// Copies `data` by broadcasting. Each of `axes` has an extent that `data` is reshaped to, and the one that this is
/// broadcast to. Together the latter split the axes of `out`.
fn copy_spread(data: &Dense, axes: impl Iterator<Item = (i64, i64)>, out: &Dense) -> Result<()> {
    if out.layout().is_empty() {
        return Ok(());
    }
    // Without the axes of extent 1, the rank stays within the limit.
    let (from, to): (Dims, Dims) = axes.filter(|(_, to)| *to != 1).unzip();
    launch::copy(&data.reshape(&from)?.broadcast_to(&to)?, &out.reshape(&to)?)
}

impl Tile {
    /// Each axis of the result, as the input's extent and the number of its copies.
    fn axes(&self, data: InputType) -> Result<impl Iterator<Item = (i64, i64)> + use<>> {
        check_counts("reps", &self.reps)?;
        let rank = self.reps.len().max(data.shape.len());
        let padded = |items: &[i64]| repeat_n(1, rank - items.len()).chain(items.iter().copied()).collect::<Dims>();
        Ok(padded(data.shape).into_iter().zip(padded(&self.reps)))
    }
}

impl Repeat {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        check_counts("repeats", &self.repeats)?;
        let (mut shape, axis) = inputs.get(0).flattened_unless(self.axis)?;
        shape[axis] = match self.repeats[..] {
            [count] => multiply_extents(shape[axis], count)?,
            ref counts => {
                let (given, shown) = (counts.len(), Tuple(&shape));
                ensure!(given as i64 == shape[axis], Value, "repeats has {given} counts, for axis {axis} of {shown}");
                let total = counts.iter().try_fold(0_i64, |total, count| total.checked_add(*count));
                total.ok_or_else(|| error!(Value, "the sum of repeats overflows 64 bits"))?
            }
        };
        Ok(inputs.get(0).with_shape(&shape))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (shape, axis) = call.input_type(0).flattened_unless(self.axis)?;
        let data = call.dense(0)?.reshape_or_copy(&shape)?;
        if let [count] = self.repeats[..] {
            let split = |(number, &extent)| [(extent, extent), (1, if number == axis { count } else { 1 })];
            return call.write(|out| copy_spread(&data, shape.iter().enumerate().flat_map(split), out));
        }
        let mut sources = list_for(call.results[0].shape[axis] as usize)?;
        sources.extend((0..).zip(&self.repeats).flat_map(|(index, count)| repeat_n(index, *count as usize)));
        call.write(|out| indexing::take_into(&data, axis, &array_of(&sources, Context::CPU)?, out))
    }
}

impl Flip {
    fn axes(&self, data: InputType) -> Result<u64> {
        self.axis.as_ref().map_or(Ok(!0), |axes| data.axis_set(axes))
    }
}
