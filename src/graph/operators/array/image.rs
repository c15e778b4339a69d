//! The operators of Gluon's image transforms. Each but the flips takes one image or a batch of them.

use smallvec::SmallVec;

use crate::graph::operators::prelude::*;
use crate::image::{Axis, Interpolation, MAX_SIDE};

pub fn declare(ops: &mut Registry) {
    ops.declare("_image_to_tensor _npx__image_to_tensor", "", to_tensor);
    ops.declare("_image_normalize _npx__image_normalize", "mean=0 std=1", normalize);
    ops.declare("_image_crop _npx__image_crop", "x y width height", crop);
    ops.declare("_image_resize _npx__image_resize", "size=() keep_ratio=0 interp=1", resize);
    ops.declare("_image_flip_left_right _npx__image_flip_left_right", "", |op| flip_image(op, 1));
    ops.declare("_image_flip_top_bottom _npx__image_flip_top_bottom", "", |op| flip_image(op, 0));
}

/// The input, and the first of the three axes of an image.
fn images<'a>(op: &Call<'a>) -> Result<(Tensor<'a>, Shape, usize)> {
    let (x, shape) = op.input(0)?;
    shape.check_rank(3..=4)?;
    let first = shape.len() - 3;
    Ok((x, shape, first))
}

fn check_channels(count: &Dim) -> Result<()> {
    ensure!(matches!(count.fixed(), None | Some(1 | 3)), Value, "an image has {count} channels, but 1 or 3 are needed");
    Ok(())
}

fn to_tensor(op: &Call) -> Result<()> {
    let (x, shape, first) = images(op)?;
    let order: Vec<_> = (0..first).chain([first + 2, first, first + 1]).collect();
    op.output(x.transpose(&order).cast(Scalar::Float32) / 255.0, shape.permuted(&order))
}

fn normalize(op: &Call) -> Result<()> {
    let (x, shape, first) = images(op)?;
    op.check_float(0, x).and(check_channels(&shape[first]))?;
    let per_channel = |name| {
        let values = op.get::<SmallVec<[f32; 4]>>(name)?;
        if values.len() != 1 && (values.len() != 3 || shape[first] == 1) {
            return Err(op.refuse(name, "one number, or one for each channel"));
        }
        Ok(op.net.floats(&values).cast(x.dtype).unsqueeze(&[1, 2]))
    };
    op.output((x - per_channel("mean")?) / per_channel("std")?, shape)
}

fn crop(op: &Call) -> Result<()> {
    let (mut x, mut shape, first) = images(op)?;
    check_channels(&shape[first + 2])?;
    for (axis, start_name, extent_name) in [(first, "y", "height"), (first + 1, "x", "width")] {
        let (start, extent) = (op.int(start_name)?, op.count(extent_name)?);
        let end = start.saturating_add(extent);
        let fits = start >= 0 && !shape[axis].is_below(end);
        ensure!(fits, Value, "the range from {start} to {end} lies outside the image's {extent_name}, {}", shape[axis]);
        (x, shape[axis]) = (x.slice(axis, start, end), extent.into());
    }
    op.output(x, shape)
}

/// The height and the width after `_image_resize`.
fn resized(op: &Call, height: &Dim, width: &Dim) -> Result<[i64; 2]> {
    let size = op.ints("size")?;
    let is_valid = matches!(size.len(), 1 | 2) && size.iter().all(|side| (1..=1 << 20).contains(side));
    op.require(is_valid, "size", "a side, or a width and a height, each from 1 to 1048576")?;
    if size.len() == 2 || !op.flag("keep_ratio")? {
        return Ok([size[size.len() - 1], size[0]]);
    }
    let [height, width] = [height, width].map(|side| side.must_be_fixed("with keep_ratio, the image's size"));
    let sides = [height?, width?];
    Ok(sides.map(|side| side.saturating_mul(size[0]) / sides[0].min(sides[1]).max(1)))
}

/// OpenCV's `resize`, in floats.
fn resize(op: &Call) -> Result<()> {
    let (x, shape, first) = images(op)?;
    let (old, new) = ([&shape[first], &shape[first + 1]], resized(op, &shape[first], &shape[first + 1])?);
    let (count, channels) = (product(&shape[..first]), &shape[first + 2]);
    let batch = if first == 0 { x.unsqueeze(&[0]) } else { x };
    // Each plane is an image of its own, or the runtime moves the transposes and then has no cubic kernel for it.
    let all = product(&[count.clone(), channels.clone()]);
    let planes = batch.cast(Scalar::Float32).transpose(&[0, 3, 1, 2]).reshape(&shape![&all, 1, old[0], old[1]]);
    let by_runtime = |mode, coordinates| {
        (planes.node("Resize").optional(None).optional(None))
            .input(op.net.extents(&shape![&all, 1, new[0], new[1]]))
            .set("mode", mode)
            .set("coordinate_transformation_mode", coordinates)
            .set("nearest_mode", "floor")
            .output()
    };
    let y = match op.int("interp")? {
        0 => by_runtime("nearest", "asymmetric"),
        1 => by_runtime("linear", "half_pixel"),
        2 => by_runtime("cubic", "half_pixel"),
        3 => blended(op, planes, old, new, Interpolation::Area)?,
        4 => blended(op, planes, old, new, Interpolation::Lanczos)?,
        _ => return Err(op.refuse("interp", "0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos)")),
    };
    let y = if x.dtype.is_float() { y } else { (y + 0.5).apply("Floor") };
    let y = if x.dtype == Scalar::Uint8 { y.clip(0.0, 255.0) } else { y };
    let y = y.reshape(&shape![count, channels, new[0], new[1]]).transpose(&[0, 2, 3, 1]).cast(x.dtype);
    op.output(if first == 0 { y.squeeze(&[0]) } else { y }, shape.clone().with(first, new[0]).with(first + 1, new[1]))
}

/// Resizes the last two of four axes by a method that ONNX lacks: it gathers each pixel's taps, and sums them.
fn blended<'a>(
    op: &Call<'a>,
    mut planes: Tensor<'a>,
    old: [&Dim; 2],
    new: [i64; 2],
    method: Interpolation,
) -> Result<Tensor<'a>> {
    let axis = |at: usize| {
        let (from, to) = (old[at].must_be_fixed("by area or Lanczos, the image's size")? as usize, new[at] as usize);
        let fits = [from, to].iter().all(|side| (1..=MAX_SIDE).contains(side));
        ensure!(fits, Value, "a side would go from {from} to {to} pixels, but it must have 1 to {MAX_SIDE}");
        Ok(Axis { from, to })
    };
    for (at, taps) in method.taps([axis(0)?, axis(1)?], op.input(0)?.0.dtype)?.iter().flatten().enumerate() {
        let (positions, weights): (Vec<_>, Vec<_>) =
            taps.pixels().flatten().map(|tap| (i64::from(tap.position), tap.weight)).unzip();
        let table = shape![new[at], positions.len() as i64 / new[at]];
        let (taken, weights) =
            (planes.gather(2 + at, op.net.ints(&positions).reshape(&table)), op.net.floats(&weights).reshape(&table));
        planes =
            (taken * if at == 0 { weights.unsqueeze(&[2]) } else { weights }).reduce("ReduceSum", &[3 + at], false);
    }
    Ok(planes)
}

fn flip_image(op: &Call, axis: usize) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    check_channels(&shape.unpack::<3>("height, width, channel")?[2])?;
    op.output(x.flip(&[axis]), shape)
}
