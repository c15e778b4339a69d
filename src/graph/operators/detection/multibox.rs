//! The anchors and the detections of SSD. Forks of MXNet saved these operators without the prefix `_contrib_`.

use super::geometry::{Boxes, Format, pixel_grid, point, split_rows};
use super::selection::{
    Candidates, blank_unless, highest, limit, pad_with_blanks, suppress, take, take_rows, true_first,
};
use super::{float_array, float_input, float_list, float_output, matching_input};
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare(
        "_contrib_MultiBoxPrior MultiBoxPrior _npx_multibox_prior",
        "sizes=(1,) ratios=(1,) clip=0 steps=(-1,-1) offsets=(0.5,0.5)",
        prior,
    );
    // MXNet never reads `background_id`: the background is always class 0.
    ops.declare(
        "_contrib_MultiBoxDetection MultiBoxDetection _npx_multibox_detection",
        "clip=1 threshold=0.01 background_id= nms_threshold=0.5 force_suppress=0 variances=(0.1,0.1,0.2,0.2) nms_topk=-1",
        detection,
    );
}

/// The boxes as rows of corners, inside the image if `clip` is set.
fn corners<'a>(op: &Call, boxes: Boxes<'a>, rank: usize) -> Result<Tensor<'a>> {
    let rows = boxes.to_rows(rank, Format::Corner);
    Ok(if op.flag("clip")? { rows.clip(0.0, 1.0) } else { rows })
}

fn prior(op: &Call) -> Result<()> {
    let (net, shape) = (op.net, float_input(op, 0)?.1);
    shape.check_rank(4..=MAX_RANK)?;
    let (height, width) = (&shape[2], &shape[3]);
    let ([step_y, step_x], [offset_y, offset_x]) = (float_array(op, "steps")?, float_array(op, "offsets")?);
    let has_one_sign = step_x * step_y >= 0.0;
    op.require(has_one_sign, "steps", "two numbers of one sign")?;
    let step = match step_x > 0.0 && step_y > 0.0 {
        true => point(net.floats(&[step_x, step_y]), 3),
        false => 1.0 / point(net.extents(&shape![width, height]), 3),
    };
    let centers = (pixel_grid(net, height, width) + point(net.floats(&[offset_x, offset_y]), 3)) * step;

    // A pixel has an anchor of each size with the first ratio, and one of each other ratio with the first size.
    let (sizes, ratios) = (float_list(op, "sizes")?, float_list(op, "ratios")?);
    let anchors = sizes.iter().map(|&size| (size, ratios[0])).chain(ratios[1..].iter().map(|&ratio| (sizes[0], ratio)));
    let (widths, heights): (Vec<_>, Vec<_>) =
        anchors.map(|(size, ratio)| (size * ratio.sqrt(), size / ratio.sqrt())).unzip();
    let size = Tensor::concat(&[net.floats(&widths) * height / width, net.floats(&heights)], 0);
    let count = widths.len() as i64;
    let boxes = Boxes::around(centers.unsqueeze(&[3]), size.reshape(&shape![2, 1, 1, count]));
    let shape = shape![1, height * width * count, 4];
    float_output(op, corners(op, boxes, 4)?.reshape(&shape), shape)
}

/// A row of the output is a class, a score and a box. A suppressed row keeps its place, and gets the class -1.
fn detection<'a>(op: &Call<'a>) -> Result<()> {
    let (net, (probabilities, shape)) = (op.net, float_input(op, 0)?);
    let [images, class_count, count] = shape.unpack("batch, class, anchor")?;
    ensure!(!class_count.is_below(2), Value, "{} has shape {shape}, so no class but the background", op.input_name(0));
    let offsets = matching_input(op, 1, &shape![&images, &count * 4])?.reshape(&shape![&images, &count, 4]);
    let anchors = Boxes::from_rows(matching_input(op, 2, &shape![1, &count, 4])?, 3, Format::Corner);
    let ([shift, growth], variances) = (split_rows(offsets, 3), float_array::<4>(op, "variances")?);
    let [shift_scale, growth_scale] = [&variances[..2], &variances[2..]].map(|pair| point(net.floats(pair), 3));
    let boxes = corners(op, anchors.decode(shift * shift_scale, growth * growth_scale), 3)?;

    let probabilities = probabilities.slice(1, 1, &class_count);
    let scores = probabilities.reduce("ReduceMax", &[1], false);
    let is_valid = scores.compare("GreaterOrEqual", op.float("threshold")?.max((-1_f32).next_up().into()));
    let rows = blank_unless(Tensor::concat(&[scores.unsqueeze(&[2]), boxes], 2), is_valid);
    // Finding a class is slow, so it is left until the anchors are chosen.
    let classes_at = |anchors: Tensor<'a>| {
        let indices = anchors.unsqueeze(&[1]).expand(&shape![1, &class_count - 1, 1]);
        let chosen = probabilities.node("GatherElements").input(indices).set("axis", 2).output();
        highest(chosen, net.ints(&[1])).1.squeeze(&[1]).cast(Scalar::Float32)
    };
    let output = |classes: Tensor<'a>, rows| {
        float_output(op, Tensor::concat(&[classes.unsqueeze(&[2]), rows], 2), shape![&images, &count, 6])
    };
    let (order, threshold) = (true_first(is_valid), op.get::<f32>("nms_threshold")?);
    let unsorted = take_rows(rows, order);
    if !(threshold > 0.0 && threshold <= 1.0) {
        return output(classes_at(order).only_where(take(is_valid, order), -1.0), unsorted);
    }

    let best = Candidates::choose(scores, is_valid, &limit(op, "nms_topk", &count)?);
    let (sorted, classes) = (take_rows(rows, best.indices), classes_at(best.indices));
    let boxes = Boxes::from_rows(sorted.slice(2, 1, 5), 3, Format::Corner);
    let groups = (!op.flag("force_suppress")?).then_some(classes);
    // An overlap that equals the threshold suppresses too.
    let is_kept = suppress(boxes, best.is_valid, groups, threshold.next_down(), &count);
    // MXNet writes the sorted rows over the first unsorted ones. The rest stay, with the class -1.
    let rest = unsorted.node("Slice").input(best.count).input(net.ints(&[i64::MAX])).input(net.ints(&[1])).output();
    let classes = pad_with_blanks(classes.only_where(is_kept, -1.0), &count);
    output(classes, Tensor::concat(&[sorted, rest], 1))
}
