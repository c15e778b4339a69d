//! Upsampling, bilinear resizing and cropping of images.

use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    let parameters = "scale sample_type multi_input_mode=concat num_filter= num_args= workspace=";
    ops.declare("UpSampling", parameters, |op| match op.text("sample_type") {
        "nearest" => upsample_nearest(op),
        "bilinear" => upsample_by_weights(op),
        _ => Err(op.refuse("sample_type", "nearest or bilinear")),
    });
    let parameters = "height=1 width=1 scale_height=None scale_width=None mode=size align_corners=1";
    ops.declare("_contrib_BilinearResize2D", parameters, resize_bilinear);
    ops.declare("Crop", "offset=(0,0) h_w=(0,0) center_crop=0 num_args=", crop);
}

/// Starts a Resize node that gives this shape.
fn resize<'a>(x: Tensor<'a>, shape: &Shape) -> NodeBuilder<'a> {
    x.node("Resize").optional(None).optional(None).input(x.net.extents(shape))
}

/// Brings every input to the first one's size times `scale`, and joins or adds them.
fn upsample_nearest(op: &Call) -> Result<()> {
    let ((first, shape), scale) = (op.batched_input(0)?, op.count("scale")?);
    let [batch, _, height, width] = shape.unpack(IMAGE_AXES)?;
    let (size, mut parts, mut channels) = (shape![height * scale, width * scale], Vec::new(), Vec::new());
    for (index, (x, shape)) in op.inputs()?.into_iter().enumerate() {
        op.check_dtype(index, x, first.dtype)?;
        let [count, own_channels, rows, columns] = shape.unpack(IMAGE_AXES)?;
        let divides = |part: &Dim, whole: &Dim| (whole / part * part).unify(whole).is_some();
        let fits = count.unify(&batch).is_some() && divides(&rows, &size[0]) && divides(&columns, &size[1]);
        ensure!(
            fits,
            Value,
            "{} has shape {shape}, which no whole number scales to the size {size}",
            op.input_name(index)
        );
        let node = match index {
            // Scales, unlike sizes, are a constant even if the extents are open.
            0 => x.node("Resize").optional(None).input(op.net.floats(&[1.0, 1.0, scale as f32, scale as f32])),
            _ => resize(x, &shape![count, &own_channels].followed_by(&size)),
        };
        parts.push(node.set("coordinate_transformation_mode", "asymmetric").set("nearest_mode", "floor").output());
        channels.push(own_channels);
    }
    let (y, channels) = match op.text("multi_input_mode") {
        "concat" => (Tensor::concat(&parts, 1), channels.iter().fold(Dim::from(0), |sum, count| sum + count)),
        "sum" => {
            ensure!(
                channels.iter().all(|count| count.unify(&shape[1]).is_some()),
                Value,
                "the inputs' channels differ"
            );
            (parts[1..].iter().fold(parts[0], |sum, &part| sum + part), shape[1].clone())
        }
        _ => return Err(op.refuse("multi_input_mode", "concat or sum")),
    };
    op.output(y, shape![batch, channels].followed_by(&size))
}

/// MXNet's bilinear upsampling is a deconvolution of each channel, with whatever weights the file holds.
fn upsample_by_weights(op: &Call) -> Result<()> {
    let ((x, shape), scale) = (op.batched_input(0)?, op.count("scale")?);
    op.check_float(0, x)?;
    let [batch, channels, height, width] = shape.unpack(IMAGE_AXES)?;
    let kernel = 2 * scale - scale % 2;
    let y = (x.node("ConvTranspose").input(op.weight(1, &shape![&channels, 1, kernel, kernel], x.dtype)?))
        .set("strides", &[scale; 2][..])
        .set("pads", &[scale / 2; 4][..])
        .set("group", channels.must_be_fixed("the number of channels")?)
        .output();
    op.output(y, shape![batch, channels, height * scale, width * scale])
}

fn resize_bilinear(op: &Call) -> Result<()> {
    let (x, shape) = op.batched_input(0)?;
    op.check_float(0, x).and(shape.check_rank(4..=4))?;
    let extent = |axis: usize, name: &str| {
        let (old, scale_name) = (&shape[axis], format!("scale_{name}"));
        let (scale, odd) = (op.get::<Option<f32>>(&scale_name)?, old - old / 2 * 2);
        let new = match (op.text("mode"), scale) {
            ("size", None) => op.count(name)?.into(),
            ("size", Some(scale)) => old.scaled(scale),
            ("odd_scale", Some(scale)) => (old - &odd).scaled(scale) + odd,
            ("odd_scale", None) => return Err(op.refuse(&scale_name, "a number in this mode")),
            ("like", _) => op.input(1)?.1.unpack::<4>(IMAGE_AXES)?[axis].clone(),
            ("to_even_down", _) => old - odd,
            ("to_even_up", _) => old + odd,
            ("to_odd_down", _) => old + odd - 1,
            ("to_odd_up", _) => old - odd + 1,
            _ => return Err(op.refuse("mode", "size, odd_scale, like, or to_even or to_odd with _up or _down")),
        };
        ensure!(!new.is_below(1), Value, "the {name} {old} would become {new}");
        Ok(new)
    };
    let out = shape![&shape[0], &shape[1], extent(2, "height")?, extent(3, "width")?];
    let mode = if op.flag("align_corners")? { "align_corners" } else { "pytorch_half_pixel" };
    op.output(resize(x, &out).set("mode", "linear").set("coordinate_transformation_mode", mode).output(), out)
}

/// Crops to `h_w`, or to the size of a second input.
fn crop(op: &Call) -> Result<()> {
    let (mut x, shape) = op.batched_input(0)?;
    shape.check_rank(4..=4)?;
    let pair = |name, least| match op.ints(name)?[..] {
        [first, second] if first.min(second) >= least => Ok(shape![first, second]),
        _ => Err(op.refuse(name, &format!("two numbers of at least {least}"))),
    };
    let size = if op.input_count() > 1 { op.input(1)?.1.unpack::<4>(IMAGE_AXES)?[2..].into() } else { pair("h_w", 1)? };
    for (axis, extent) in (2..).zip(size.iter()) {
        let spare = &shape[axis] - extent;
        let start = if op.flag("center_crop")? { &spare / 2 } else { pair("offset", 0)?[axis - 2].clone() };
        let fits = !spare.is_below(0) && !(spare - &start).is_below(0);
        ensure!(fits, Value, "the size {size}, from {start} on axis {axis}, does not fit in shape {shape}");
        x = x.slice(axis, &start, &start + extent);
    }
    op.output(x, Shape::from(&shape[..2]).followed_by(&size))
}
