//! The operators with which GluonNLP exports attention.
//!
//! An interleaved array has the shape (time, batch, heads * parts * width). Its parts are queries, keys or values.

use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("_contrib_div_sqrt_dim", "", |op| {
        let (x, shape) = op.elementwise_input(0)?;
        op.check_float(0, x)?;
        op.output(divide_by_root(x, &shape[shape.axis(-1)?]), shape)
    });
    ops.declare("_contrib_interleaved_matmul_selfatt_qk _npx_interleaved_matmul_selfatt_qk", "heads", |op| {
        scores(op, Part::read(op, 0, 0, 3)?, Part::read(op, 0, 1, 3)?)
    });
    ops.declare("_contrib_interleaved_matmul_encdec_qk _npx_interleaved_matmul_encdec_qk", "heads", |op| {
        scores(op, Part::read(op, 0, 0, 1)?, Part::read(op, 1, 0, 2)?)
    });
    ops.declare("_contrib_interleaved_matmul_selfatt_valatt _npx_interleaved_matmul_selfatt_valatt", "heads", |op| {
        attend(op, Part::read(op, 0, 2, 3)?)
    });
    ops.declare("_contrib_interleaved_matmul_encdec_valatt _npx_interleaved_matmul_encdec_valatt", "heads", |op| {
        attend(op, Part::read(op, 0, 1, 2)?)
    });
}

fn divide_by_root<'a>(x: Tensor<'a>, extent: &Dim) -> Tensor<'a> {
    x / x.net.extent(extent).cast(Scalar::Float64).apply("Sqrt").cast(x.dtype)
}

/// One part of an interleaved array, as (batch, heads, time, width).
struct Part<'a>(Tensor<'a>, [Dim; 4]);

impl<'a> Part<'a> {
    fn read(op: &Call<'a>, input: usize, part: i64, parts: i64) -> Result<Self> {
        let ((x, shape), heads) = (op.input(input)?, op.count("heads")?);
        op.check_float(input, x)?;
        let [time, batch, features] = shape.unpack("time, batch, features")?;
        let width = &features / (heads * parts);
        let is_even = (&width * (heads * parts)).unify(&features).is_some();
        ensure!(is_even, Value, "{features} features cannot be divided into {heads} heads of {parts} parts");
        let split = x.reshape(&shape![&time, &batch, heads, parts, &width]);
        let chosen = split.slice(3, part, part + 1).squeeze(&[3]);
        Ok(Self(chosen.transpose(&[1, 2, 0, 3]), [batch, heads.into(), time, width]))
    }
}

fn scores<'a>(op: &Call<'a>, Part(queries, query_shape): Part<'a>, Part(keys, key_shape): Part<'a>) -> Result<()> {
    op.check_dtype(op.input_count() - 1, keys, queries.dtype)?;
    let ([batch, heads, rows, width], [key_batch, _, columns, key_width]) = (query_shape, key_shape);
    let is_alike = batch.unify(&key_batch).and(width.unify(&key_width)).is_some();
    ensure!(
        is_alike,
        Value,
        "the queries have batch {batch} and width {width}, but the keys {key_batch} and {key_width}"
    );
    let shape = shape![batch * heads, rows, columns];
    op.output(divide_by_root(queries, &width).with("MatMul", keys.transpose(&[0, 1, 3, 2])).reshape(&shape), shape)
}

fn attend<'a>(op: &Call<'a>, Part(values, [batch, heads, time, width]): Part<'a>) -> Result<()> {
    let [_, rows, _] = op.input(1)?.1.unpack("batch * heads, queries, keys")?;
    let weights = op.weight(1, &shape![&batch * &heads, &rows, &time], values.dtype)?;
    let mixed = weights.reshape(&shape![&batch, &heads, &rows, time]).with("MatMul", values);
    let shape = shape![rows, batch, heads * width];
    op.output(mixed.transpose(&[2, 0, 1, 3]).reshape(&shape), shape)
}
