//! Sorting, and the positions of the largest or least elements. Of equal elements, the earlier comes first.

use super::dtypes::{is_numpy, precise};
use super::formulas::replace_nan;
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("argmax _npi_argmax", "axis=None keepdims=0", |op| arg_extreme(op, "ArgMax"));
    ops.declare("argmin _npi_argmin", "axis=None keepdims=0", |op| arg_extreme(op, "ArgMin"));
    ops.declare("argmax_channel", "", |op| {
        let (x, shape) = op.batched_input(0)?;
        shape.check_rank(2..=MAX_RANK)?;
        op.output(indices_as(extreme_index(x, "ArgMax", 1, false)?, x.dtype, &shape[1])?, shape.without(&[1]))
    });
    ops.declare("topk _npx_topk", "axis=-1 k=1 ret_typ=indices is_ascend=0 dtype=float32", top_k)
        .outputs(top_k_outputs);
    // 2.0 exports `is_ascend` as `is_ascend_s`.
    ops.declare("sort _npi_sort", "axis=-1 is_ascend=1 is_ascend_s=", |op| {
        let (x, shape, axis) = input_along_axis(op)?;
        op.output(sorted(x, axis, &shape[axis], sorts_upward(op)?)?.0, shape)
    })
    .outputs(|_| Ok(Outputs::Numbered(1)));
    ops.declare("argsort _npi_argsort", "axis=-1 is_ascend=1 is_ascend_s= dtype=float32", |op| {
        let (x, shape, axis) = input_along_axis(op)?;
        let (_, indices) = sorted(x, axis, &shape[axis], sorts_upward(op)?)?;
        op.output(indices_as(indices, op.get("dtype")?, &shape[axis])?, shape)
    });
}

/// The input, its shape, and the position of the parameter `axis`. If that is `None`, the input is flattened.
pub fn input_along_axis<'a>(op: &Call<'a>) -> Result<(Tensor<'a>, Shape, usize)> {
    let (x, shape) = op.input(0)?;
    match op.get::<Option<i64>>("axis")? {
        Some(axis) => shape.axis(axis).map(|axis| (x, shape, axis)),
        None => Ok((x.reshape(&[shape.size()]), shape![shape.size()], 0)),
    }
}

/// Converts positions along an axis, unless the dtype would round or wrap some.
fn indices_as<'a>(indices: Tensor<'a>, dtype: Scalar, extent: &Dim) -> Result<Tensor<'a>> {
    precise(dtype)?;
    let capacity = (1_i64 << dtype.digits().min(62)) + i64::from(dtype.is_float());
    let fits = extent.fixed().is_none_or(|extent| extent <= capacity);
    ensure!(fits, Type, "dtype {dtype} cannot hold every index along an axis of {extent} elements");
    Ok(indices.cast(dtype))
}

fn extreme_index<'a>(x: Tensor<'a>, op_type: &'static str, axis: usize, keeps_axis: bool) -> Result<Tensor<'a>> {
    Ok(x.cast(precise(x.dtype)?).node(op_type).set("axis", axis).set("keepdims", keeps_axis).output_of(Scalar::Int64))
}

fn arg_extreme(op: &Call, op_type: &'static str) -> Result<()> {
    let ((x, shape, axis), rank) = (input_along_axis(op)?, op.input(0)?.1.len());
    ensure!(shape[axis] != 0, Value, "the input has shape {shape}, so there is no element to choose");
    let keeps_axes = op.flag("keepdims")?;
    let dtype = if is_numpy(op) { Scalar::Int64 } else { x.dtype };
    let y = indices_as(extreme_index(x, op_type, axis, keeps_axes)?, dtype, &shape[axis])?;
    if shape.len() > 1 {
        return op.output(y, if keeps_axes { shape.with(axis, 1) } else { shape.without(&[axis]) });
    }
    let ones = Shape::from_iter(vec![1; if keeps_axes { rank } else { usize::from(!is_numpy(op)) }]);
    op.output(y.reshape(&ones), ones)
}

fn sorts_upward(op: &Call) -> Result<bool> {
    op.flag(if op.is_given("is_ascend_s") { "is_ascend_s" } else { "is_ascend" })
}

/// The first `count` values in sorted order, and their int64 indices.
fn sorted<'a>(x: Tensor<'a>, axis: usize, count: &Dim, ascends: bool) -> Result<(Tensor<'a>, Tensor<'a>)> {
    let wide = x.cast(precise(x.dtype)?);
    // In older releases of ONNX Runtime, one NaN disorders the numbers around it.
    let node = replace_nan(wide, f64::INFINITY).node("TopK").input(x.net.extents(std::slice::from_ref(count)));
    let indices = node.set("axis", axis).set("largest", !ascends).outputs(&[wide.dtype, Scalar::Int64])[1];
    Ok((wide.node("GatherElements").input(indices).set("axis", axis).output().cast(x.dtype), indices))
}

fn top_k_outputs(parameters: &Parameters) -> Result<Outputs> {
    match parameters.text("ret_typ") {
        "indices" | "mask" => Ok(Outputs::ONE),
        "value" => Ok(Outputs::Numbered(1)),
        "both" => Ok(Outputs::Numbered(2)),
        _ => Err(parameters.refuse("ret_typ", "value, indices, mask or both")),
    }
}

fn top_k(op: &Call) -> Result<()> {
    let ((x, shape, axis), k) = (input_along_axis(op)?, op.int("k")?);
    let extent = &shape[axis];
    ensure!(!extent.is_below(k), Value, "k is {k}, but the axis has only {extent} elements");
    let count = if k > 0 { k.into() } else { extent.clone() };
    let (values, indices) = sorted(x, axis, &count, op.flag("is_ascend")?)?;
    let (kind, chosen) = (op.text("ret_typ"), shape.with(axis, count));
    if kind == "mask" {
        let dtype = precise(x.dtype)?;
        let (zeros, ones) = (op.net.full(&shape, 0.0, dtype), op.net.full(&chosen, 1.0, dtype));
        let mask = zeros.node("ScatterElements").input(indices).input(ones).set("axis", axis).output();
        let original = op.input(0)?.1;
        return op.output(mask.cast(x.dtype).reshape(&original), original);
    }
    if kind != "indices" {
        op.output(values, chosen.clone())?;
    }
    if kind != "value" {
        op.output(indices_as(indices, op.get("dtype")?, extent)?, chosen)?;
    }
    Ok(())
}
