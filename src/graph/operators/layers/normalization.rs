//! Normalization by batch, layer, instance, group, length and neighbouring channels.

use super::convolution::per_group;
use crate::graph::operators::prelude::*;

const BATCH_NORM: &str = "eps=0.001 fix_gamma=1 axis=1 output_mean_var=0 momentum= use_global_stats= cudnn_off= \
                          min_calib_range= max_calib_range= ndev= key=";

pub fn declare(ops: &mut Registry) {
    let with_variance = |op: &Parameters| with_statistics(op, "output mean var");
    let with_deviation = |op: &Parameters| with_statistics(op, "output mean std");
    let names = "BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm _npx_batch_norm _npx_sync_batch_norm";
    ops.declare(names, BATCH_NORM, |op| batch_norm(op, |y| y)).outputs(with_variance);
    let names = "_contrib_BatchNormWithReLU _npx_batch_norm_with_relu";
    ops.declare(names, BATCH_NORM, |op| batch_norm(op, |y| y.apply("Relu"))).outputs(with_variance);
    ops.declare("LayerNorm _npx_layer_norm", "axis=-1 eps=1e-5 output_mean_var=0", layer_norm).outputs(with_deviation);
    let parameters = "num_groups=1 eps=1e-5 output_mean_var=0";
    ops.declare("GroupNorm _npx_group_norm", parameters, group_norm).outputs(with_deviation);
    ops.declare("InstanceNorm _npx_instance_norm", "eps=0.001", instance_norm);
    ops.declare("L2Normalization", "eps=1e-10 mode=instance", l2_norm);
    ops.declare("LRN", "nsize alpha=0.0001 beta=0.75 knorm=2", local_response_norm);
}

fn with_statistics(op: &Parameters, names: &'static str) -> Result<Outputs> {
    Ok(if op.flag("output_mean_var")? { Outputs::Named(names) } else { Outputs::ONE })
}

fn float_input<'a>(op: &Call<'a>, least_rank: usize) -> Result<(Tensor<'a>, Shape)> {
    let (x, shape) = op.elementwise_input(0)?;
    op.check_float(0, x).and(shape.check_rank(least_rank..=MAX_RANK)).map(|()| (x, shape))
}

/// The dtype for statistics, whose squares would overflow a 16-bit float.
fn statistics_dtype(dtype: Scalar) -> Scalar {
    if dtype == Scalar::Float64 { dtype } else { Scalar::Float32 }
}

/// Gives a vector trailing axes, so that it broadcasts along `axis` of an array of `rank` axes.
fn along(vector: Tensor, axis: usize, rank: usize) -> Tensor {
    vector.unsqueeze(&(1..rank - axis).collect::<Vec<_>>())
}

fn batch_norm(op: &Call, activate: fn(Tensor) -> Tensor) -> Result<()> {
    let (x, shape) = float_input(op, 1)?;
    let (axis, eps, dtype) = (shape.axis(op.int("axis")?)?, op.float("eps")?, statistics_dtype(x.dtype));
    let channels = shape![&shape[axis]];
    let read = |index| op.shaped_input(index, &channels, dtype).map(|vector| vector.cast(dtype));
    let (gamma, beta, mean, variance) = (read(1)?, read(2)?, read(3)?, read(4)?);
    // With `fix_gamma` a file still holds a gamma, and in old files its values are arbitrary.
    let gamma = if op.flag("fix_gamma")? { op.net.full(&channels, 1.0, dtype) } else { gamma };
    let inverse_deviation = 1.0 / (variance + eps).apply("Sqrt");
    let y = x.via(dtype, |x| {
        if axis == 1 {
            let node = x.node("BatchNormalization").input(gamma).input(beta).input(mean).input(variance);
            return node.set("epsilon", eps).output();
        }
        let [mean, scale, beta] =
            [mean, gamma * inverse_deviation, beta].map(|vector| along(vector, axis, shape.len()));
        (x - mean) * scale + beta
    });
    op.output(activate(y), shape)?;
    // In inference, MXNet's `var` output holds the inverse of the deviation.
    op.output(mean, channels.clone()).and(op.output(inverse_deviation, channels))
}

/// The mean and the standard deviation over some axes, which are kept.
fn moments<'a>(x: Tensor<'a>, axes: &[usize], eps: f64) -> (Tensor<'a>, Tensor<'a>) {
    let wide = x.cast(statistics_dtype(x.dtype));
    let mean = wide.reduce("ReduceMean", axes, true);
    let centered = wide - mean;
    (mean.cast(x.dtype), ((centered * centered).reduce("ReduceMean", axes, true) + eps).apply("Sqrt").cast(x.dtype))
}

fn layer_norm(op: &Call) -> Result<()> {
    let (x, shape) = float_input(op, 1)?;
    let (axis, eps) = (shape.axis(op.int("axis")?)?, op.float("eps")?);
    let (gamma, beta) = (op.weight(1, &shape[axis..=axis], x.dtype)?, op.weight(2, &shape[axis..=axis], x.dtype)?);
    let (mean, deviation) = moments(x, &[axis], eps);
    let y = if axis == shape.len() - 1 {
        x.node("LayerNormalization").input(gamma).input(beta).set("epsilon", eps).output()
    } else {
        (x - mean) / deviation * along(gamma, axis, shape.len()) + along(beta, axis, shape.len())
    };
    op.output(y, shape.clone())?;
    op.output(mean, shape.with(axis, 1)).and(op.output(deviation, shape.with(axis, 1)))
}

fn group_norm(op: &Call) -> Result<()> {
    let ((x, shape), groups) = (float_input(op, 3)?, op.count("num_groups")?);
    let members = per_group(&shape[1], groups)?;
    // MXNet 1 has a gamma and a beta for each group, and MXNet 2 for each channel.
    let is_per_group = op.try_input(1).map_or(op.is_mxnet1(), |(_, gamma)| gamma == shape![groups]);
    let (stored, spread) = match is_per_group {
        true => (shape![groups], shape![groups, 1, 1]),
        false => (shape![&shape[1]], shape![groups, &members, 1]),
    };
    let (gamma, beta) =
        (op.weight(1, &stored, x.dtype)?.reshape(&spread), op.weight(2, &stored, x.dtype)?.reshape(&spread));
    let grouped = x.reshape(&shape![&shape[0], groups, members, product(&shape[2..])]);
    let (mean, deviation) = moments(grouped, &[2, 3], op.float("eps")?);
    op.output(((grouped - mean) / deviation * gamma + beta).reshape(&shape), shape.clone())?;
    [mean, deviation].into_iter().try_for_each(|moment| op.output(moment.squeeze(&[2, 3]), shape![&shape[0], groups]))
}

fn instance_norm(op: &Call) -> Result<()> {
    let (x, shape) = float_input(op, 3)?;
    let (gamma, beta) = (op.weight(1, &shape[1..2], x.dtype)?, op.weight(2, &shape[1..2], x.dtype)?);
    op.output(x.node("InstanceNormalization").input(gamma).input(beta).set("epsilon", op.float("eps")?).output(), shape)
}

fn l2_norm(op: &Call) -> Result<()> {
    let ((x, shape), eps) = (float_input(op, 2)?, op.float("eps")?);
    let axes: Vec<_> = match op.text("mode") {
        "instance" => 1..shape.len(),
        "channel" => 1..2,
        "spatial" => shape.check_rank(3..=MAX_RANK).map(|()| 2..shape.len())?,
        _ => return Err(op.refuse("mode", "instance, channel or spatial")),
    }
    .collect();
    op.output(
        x.via(statistics_dtype(x.dtype), |x| x / (x.reduce("ReduceSumSquare", &axes, true) + eps).apply("Sqrt")),
        shape,
    )
}

fn local_response_norm(op: &Call) -> Result<()> {
    let ((x, shape), size) = (float_input(op, 0)?, op.count("nsize")?);
    shape.check_rank(4..=4)?;
    op.require(size % 2 == 1, "nsize", "odd")?;
    let node = x.node("LRN").set("size", size).set("alpha", op.float("alpha")?).set("beta", op.float("beta")?);
    op.output(node.set("bias", op.float("knorm")?).output(), shape)
}
