//! The fully connected layer.

use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("FullyConnected _npx_fully_connected", "num_hidden no_bias=0 flatten=1", fully_connected);
}

fn fully_connected(op: &Call) -> Result<()> {
    let ((x, shape), units) = (op.batched_input(0)?, op.count("num_hidden")?);
    op.check_float(0, x)?;
    shape.check_rank(1..=MAX_RANK)?;
    let (leading, features) = shape.split_at(if op.flag("flatten")? { 1 } else { shape.len() - 1 });
    let weight = op.weight(1, &shape![units, product(features)], x.dtype)?;
    let bias = if op.flag("no_bias")? { None } else { Some(bias(op, units, x.dtype)?) };
    let y = if leading.len() == 1 {
        let rows = if shape.len() == 2 { x } else { x.apply("Flatten") };
        rows.node("Gemm").input(weight).optional(bias).set("transB", true).output()
    } else {
        let y = x.with("MatMul", weight.transpose(&[1, 0]));
        bias.map_or(y, |bias| y + bias)
    };
    op.output(y, Shape::from(leading).followed_by(&shape![units]))
}

/// A bias that was trained as a row-sparse array is a column.
fn bias<'a>(op: &Call<'a>, units: i64, dtype: Scalar) -> Result<Tensor<'a>> {
    match op.try_input(2) {
        Some((_, shape)) if shape.len() == 2 => Ok(op.weight(2, &shape![units, 1], dtype)?.squeeze(&[1])),
        _ => op.weight(2, &shape![units], dtype),
    }
}
