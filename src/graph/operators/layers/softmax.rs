//! Softmax and its relatives.

use crate::graph::operators::prelude::*;

const PLAIN: &str = "axis=-1 temperature=None dtype=None use_length=0";
const MASKED: &str = "axis=-1 temperature=None normalize=";

pub fn declare(ops: &mut Registry) {
    ops.declare("softmax _npx_softmax", PLAIN, |op| softmax(op, "Softmax", 1.0));
    ops.declare("softmin", PLAIN, |op| softmax(op, "Softmax", -1.0));
    ops.declare("log_softmax _npx_log_softmax", PLAIN, |op| softmax(op, "LogSoftmax", 1.0));
    ops.declare("masked_softmax _npx_masked_softmax", MASKED, |op| masked(op, "Softmax", 0.0));
    ops.declare("masked_log_softmax _npx_masked_log_softmax", MASKED, |op| masked(op, "LogSoftmax", -f64::INFINITY));
    ops.declare("SoftmaxActivation", "mode=instance", |op| match op.text("mode") {
        "instance" => along(op, -1),
        "channel" => along(op, 1),
        _ => Err(op.refuse("mode", "instance or channel")),
    });
}

/// The whole translation of a plain softmax.
pub fn along(op: &Call, axis: i64) -> Result<()> {
    let axis = op.elementwise_input(0)?.1.axis(axis)?;
    op.map_floats(|x| x.node("Softmax").set("axis", axis).output())
}

/// Divides by the temperature, times `sign`.
fn tempered<'a>(op: &Call, x: Tensor<'a>, sign: f64) -> Result<Tensor<'a>> {
    op.check_float(0, x)?;
    let divisor = sign * op.get::<Option<f64>>("temperature")?.unwrap_or(1.0);
    Ok(if divisor == 1.0 { x } else { x / divisor })
}

/// Leaves out the elements where `mask` is false, and gives `fill` for them, even in a row that has no others.
fn over_unmasked<'a>(x: Tensor<'a>, op_type: &'static str, axis: usize, mask: Tensor<'a>, fill: f64) -> Tensor<'a> {
    x.only_where(mask, lowest(x.dtype)).node(op_type).set("axis", axis).output().only_where(mask, fill)
}

fn softmax(op: &Call, op_type: &'static str, sign: f64) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    let (axis, dtype) = (shape.axis(op.int("axis")?)?, op.get::<Option<Scalar>>("dtype")?.unwrap_or(x.dtype));
    ensure!(dtype.is_float(), Type, "the result would have dtype {dtype}, but a float is needed");
    let x = tempered(op, if dtype.size() > x.dtype.size() { x.cast(dtype) } else { x }, sign)?;
    let y = if op.get::<Option<bool>>("use_length")?.unwrap_or(false) {
        let rows = if shape.len() == 1 { shape![1] } else { shape.without(&[axis]) };
        let lengths = op.shaped_input(1, &rows, Scalar::Int32)?.cast(Scalar::Int64).reshape(&shape.with(axis, 1));
        let positions = op.net.range(&shape[axis]).unsqueeze(&(1..shape.len() - axis).collect::<Vec<_>>());
        over_unmasked(x, op_type, axis, positions.compare("Less", lengths), 0.0)
    } else {
        x.node(op_type).set("axis", axis).output()
    };
    op.output(y.cast(dtype), shape)
}

fn masked(op: &Call, op_type: &'static str, fill: f64) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    op.hint(1, Hint::Shape(shape.clone(), Scalar::Bool));
    let ((mask, mask_shape), axis) = (op.input(1)?, shape.axis(op.int("axis")?)?);
    let fits = shape.broadcast(&mask_shape)?.unify(&shape).is_some();
    ensure!(fits, Value, "the mask has shape {mask_shape}, which does not broadcast to {shape}");
    op.output(over_unmasked(tempered(op, x, 1.0)?, op_type, axis, mask.cast(Scalar::Bool), fill), shape)
}
