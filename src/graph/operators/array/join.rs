//! Operators that join arrays.

use super::axes::{check_num_args, flattened, unsqueeze, with_least_rank};
use crate::error::error;
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    let out = |_: &Parameters| Ok(Outputs::Named("out"));
    ops.declare("Concat concat", "num_args= dim=1", |op| concat(op, op.get("dim")?)).takes_empty();
    // 1.6 calls the axis dim.
    ops.declare("_npi_concatenate", "num_args= axis=0 dim=", |op| {
        concat(op, op.get(if op.is_given("dim") { "dim" } else { "axis" })?)
    })
    .outputs(out)
    .takes_empty();
    ops.declare("_rnn_param_concat _npi_rnn_param_concat", "num_args= dim=1", concat_weights);
    ops.declare("stack _npi_stack", "num_args= axis=0", stack);
    ops.declare("_npi_vstack", "num_args=", |op| join_each(op, 0, |array| with_least_rank(array, 2)));
    ops.declare("_npi_hstack", "num_args= dim=", |op| {
        join_each(op, (op.input(0)?.1.len() > 1).into(), |array| with_least_rank(array, 1))
    })
    .outputs(out);
    ops.declare("_npi_dstack", "num_args= dim=", |op| join_each(op, 2, |array| with_least_rank(array, 3))).outputs(out);
    ops.declare("_npi_column_stack", "num_args=", |op| {
        join_each(op, 1, |array| {
            let axes: Vec<_> = (array.1.len()..2).collect();
            unsqueeze(array, &axes)
        })
    });
}

/// Joins what `prepare` makes of each input.
fn join_each<'a>(op: &Call<'a>, axis: i64, prepare: fn((Tensor<'a>, Shape)) -> (Tensor<'a>, Shape)) -> Result<()> {
    check_num_args(op)?;
    let (parts, shapes): (Vec<_>, Vec<_>) = op.inputs()?.into_iter().map(prepare).unzip();
    let axis = shapes[0].axis(axis)?;
    let mut out = shapes[0].clone();
    for (index, shape) in shapes.iter().enumerate().skip(1) {
        op.check_dtype(index, parts[index], parts[0].dtype)?;
        let joined = shape
            .get(axis)
            .and_then(|extent| Some(out.with(axis, extent).unify(shape)?.with(axis, &out[axis] + extent)));
        out = joined.ok_or_else(|| {
            error!(
                Value,
                "{} has shape {shape}, which cannot be joined to {} on axis {axis}",
                op.input_name(index),
                shapes[0]
            )
        })?;
        out.check()?;
    }
    op.output(Tensor::concat(&parts, axis), out)
}

/// With no axis, the inputs are flattened first.
fn concat(op: &Call, axis: Option<i64>) -> Result<()> {
    let Some(axis) = axis else { return join_each(op, 0, flattened) };
    let batch = match (0..op.input_count()).find_map(|index| op.try_input(index)) {
        Some((_, shape)) => (shape.axis(axis)? != 0).then(|| Hint::Batch(shape[0].clone())),
        None => op.output_hint().and_then(Hint::into_batch).filter(|_| axis != 0),
    };
    batch.inspect(|batch| (0..op.input_count()).for_each(|index| op.hint(index, batch.clone())));
    join_each(op, axis, |array| array)
}

/// Joins an RNN's weights. Those of its first layer may be open, and then share what the others leave of the total.
fn concat_weights(op: &Call) -> Result<()> {
    let axis = op.get::<Option<i64>>("dim")?.unwrap_or(0);
    let open: Vec<_> = (0..op.input_count()).filter(|&index| op.try_input(index).is_none()).collect();
    if let (Some(Hint::Shape(whole, dtype)), 1..=2) = (op.output_hint(), open.len()) {
        let position = whole.axis(axis)?;
        let mut left = whole.clone();
        for (_, shape) in (0..op.input_count()).filter_map(|index| op.try_input(index)) {
            left[position] = &left[position] - &shape[shape.axis(axis)?];
            ensure!(!left[position].is_below(0), Value, "the inputs are larger than the shape {whole} that is needed");
            left.check()?;
        }
        let share = left.with(position, &left[position] / open.len() as i64);
        open.iter().for_each(|&index| op.hint(index, Hint::Shape(share.clone(), dtype)));
    }
    join_each(op, axis, |array| array)
}

fn stack(op: &Call) -> Result<()> {
    check_num_args(op)?;
    // `equal_inputs` would give an open first input the shape of the output.
    op.input(0)?;
    let (parts, mut shape) = op.equal_inputs()?;
    let axis = shape.new_axis(op.int("axis")?)?;
    let parts: Vec<_> = parts.into_iter().map(|part| part.unsqueeze(&[axis])).collect();
    shape.insert(axis, (parts.len() as i64).into());
    op.output(Tensor::concat(&parts, axis), shape)
}
