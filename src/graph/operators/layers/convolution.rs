//! Convolution and its transpose, in one to three dimensions.

use super::window::{Layout, Window, image_input, per_axis};
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare(
        "Convolution Convolution_v1 _npx_convolution",
        "kernel stride=() dilate=() pad=() num_filter num_group=1 no_bias=0 layout=None workspace= cudnn_tune= cudnn_off=",
        convolution,
    );
    ops.declare(
        "Deconvolution _npx_deconvolution",
        "kernel stride=() dilate=() pad=() adj=() target_shape=() num_filter num_group=1 no_bias=1 layout=None \
         workspace= cudnn_tune= cudnn_off=",
        deconvolution,
    );
}

/// The number of channels in each of `groups`.
pub fn per_group(channels: &Dim, groups: i64) -> Result<Dim> {
    let is_even = channels.fixed().is_none_or(|channels| channels % groups == 0);
    ensure!(is_even, Value, "{channels} channels cannot be divided into {groups} groups");
    Ok(channels / groups)
}

/// The weight, in ONNX's layout, where its first two extents are `channels`. Then the bias, if there is one.
fn weights<'a>(
    op: &Call<'a>,
    channels: Shape,
    window: &Window,
    layout: Layout,
    dtype: Scalar,
) -> Result<(Tensor<'a>, Option<Tensor<'a>>)> {
    let shape = channels.followed_by(&Shape::from(&window.kernel[..])).permuted(&layout.to_mxnet());
    let weight = op.weight(1, &shape, dtype)?.transpose(&layout.to_onnx());
    let bias = (!op.flag("no_bias")?).then(|| op.weight(2, &shape![op.count("num_filter")?], dtype));
    Ok((weight, bias.transpose()?))
}

fn convolution(op: &Call) -> Result<()> {
    let (x, shape, layout) = image_input(op)?;
    let (window, filters, groups) = (Window::read(op, &shape)?, op.count("num_filter")?, op.count("num_group")?);
    per_group(&filters.into(), groups)?;
    let (weight, bias) = weights(op, shape![filters, per_group(&shape[1], groups)?], &window, layout, x.dtype)?;
    let y = (x.node("Conv").input(weight).optional(bias))
        .set("kernel_shape", &window.kernel[..])
        .set("strides", &window.stride[..])
        .set("dilations", &window.dilate[..])
        .set("pads", &window.pad.repeat(2)[..])
        .set("group", groups)
        .output();
    layout.output(op, y, &shape![&shape[0], filters].followed_by(&window.output_extents(&shape[2..], &[0; 3])?))
}

fn deconvolution(op: &Call) -> Result<()> {
    let (x, shape, layout) = image_input(op)?;
    let (window, filters, groups) = (Window::read(op, &shape)?, op.count("num_filter")?, op.count("num_group")?);
    per_group(&shape[1], groups)?;
    let (weight, bias) = weights(op, shape![&shape[1], per_group(&filters.into(), groups)?], &window, layout, x.dtype)?;

    // Old files give two zeros for these, whatever the rank.
    let read = |name| match op.ints(name)?.iter().all(|value| *value == 0) {
        true => Ok(None),
        false => per_axis(op, name, window.rank(), 0).map(Some),
    };
    let (target, adjustments) = (read("target_shape")?, read("adj")?);
    let (mut out, mut before, mut after) = (shape![&shape[0], filters], Vec::new(), Vec::new());
    for (axis, extent) in shape[2..].iter().enumerate() {
        let whole = (extent - 1) * window.stride[axis] + window.dilated_extent(axis);
        let (pad, adjustment) = match &target {
            Some(target) => {
                let excess = whole.must_be_fixed("with target_shape, the input's size")? - target[axis];
                op.require(excess >= 0, "target_shape", &format!("at most {whole} on axis {axis}"))?;
                (excess - excess / 2, excess % 2)
            }
            None => (window.pad[axis], adjustments.as_ref().map_or(0, |all| all[axis])),
        };
        out.push(whole + (adjustment - 2 * pad));
        before.push(pad);
        after.push(pad - adjustment);
    }
    let pads: Vec<_> = before.into_iter().chain(after.iter().map(|&pad| pad.max(0))).collect();
    let y = (x.node("ConvTranspose").input(weight).optional(bias))
        .set("kernel_shape", &window.kernel[..])
        .set("strides", &window.stride[..])
        .set("dilations", &window.dilate[..])
        .set("pads", &pads[..])
        .set("output_padding", &after.iter().map(|&pad| (-pad).max(0)).collect::<Vec<_>>()[..])
        .set("group", groups)
        .output();
    layout.output(op, y, &out)
}
