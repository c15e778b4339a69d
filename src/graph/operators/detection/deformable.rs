//! Convolutions that read each tap of the kernel at a learned offset. The taps are sampled, and then multiplied.

use super::geometry::{coordinates, pixel_grid, point};
use super::{float_input, float_output, matching_input};
use crate::graph::operators::layers::convolution::per_group;
use crate::graph::operators::layers::window::Window;
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare(
        "_contrib_DeformableConvolution _npx_deformable_convolution",
        "kernel stride=() dilate=() pad=() num_filter num_group=1 num_deformable_group=1 no_bias=0 layout=None workspace=",
        |op| convolve(op, false),
    );
    ops.declare(
        "_contrib_ModulatedDeformableConvolution _npx_modulated_deformable_convolution",
        "kernel stride=() dilate=() pad=() num_filter num_group=1 num_deformable_group=1 no_bias=0 layout=None \
         workspace= im2col_step=",
        |op| convolve(op, true),
    );
}

/// Where a plain convolution reads, as points of shape (2, 1, tap, place). `places` is the output's height and width.
fn plain_taps<'a>(op: &Call<'a>, window: &Window, places: &Shape) -> Tensor<'a> {
    let pair = |values: &[i64]| point(op.net.ints(&[values[1], values[0]]), 3);
    let kernel = Shape::from(&window.kernel[..]);
    let taps = pixel_grid(op.net, &kernel[0], &kernel[1]) * pair(&window.dilate) - pair(&window.pad);
    let starts = pixel_grid(op.net, &places[0], &places[1]) * pair(&window.stride);
    taps.reshape(&shape![2, 1, kernel.size(), 1]) + starts.reshape(&shape![2, 1, 1, places.size()])
}

/// The modulated form has a third input, which scales each tap.
fn convolve(op: &Call, is_modulated: bool) -> Result<()> {
    let (x, shape) = float_input(op, 0)?;
    let [batch, channels, height, width] = shape.unpack(IMAGE_AXES)?;
    op.require(matches!(op.text("layout"), "None" | "NCHW"), "layout", "NCHW")?;
    let (window, filters, groups) = (Window::read(op, &shape)?, op.count("num_filter")?, op.count("num_group")?);
    let (places, kernel) = (window.output_extents(&shape[2..], &[0; 2])?, Shape::from(&window.kernel[..]));
    let (offset_groups, taps) = (op.count("num_deformable_group")?, kernel.size());
    let per_tap = |index, count: i64| {
        matching_input(op, index, &shape![&batch, &taps * offset_groups * count].followed_by(&places))
    };

    // Each group of channels that shares its offsets is sampled as an image. An offset has y before x.
    let images = &batch * offset_groups;
    let offsets = per_tap(1, 2)?.reshape(&shape![&images, &taps, 2, places.size()]).transpose(&[2, 0, 1, 3]);
    let mut points = plain_taps(op, &window, &places) + offsets.gather(0, op.net.ints(&[1, 0]));
    let size = point(op.net.extents(&shape![&width, &height]), 4);
    if !is_modulated {
        // This form does not fade out at the border. It repeats the last pixel, and gives 0 before the first.
        let [in_x, in_y] = coordinates(points.compare("GreaterOrEqual", 0.0).with("And", points.compare("Less", size)));
        points = points.with("Min", size - 1.0).only_where(in_x.with("And", in_y), -2.0);
    }
    let grid = ((points * 2.0 + 1.0) / size - 1.0).transpose(&[1, 2, 3, 0]);
    let mut columns =
        x.reshape(&shape![&images, per_group(&channels, offset_groups)?, height, width]).with("GridSample", grid);
    if is_modulated {
        columns = columns * per_tap(2, 1)?.reshape(&shape![images, 1, &taps, places.size()]);
    }

    let (weight_index, group_channels) = (2 + usize::from(is_modulated), per_group(&channels, groups)?);
    let weight = matching_input(op, weight_index, &shape![filters, &group_channels].followed_by(&kernel))?
        .reshape(&shape![groups, per_group(&filters.into(), groups)?, &group_channels * &taps]);
    let columns = columns.reshape(&shape![&batch, groups, group_channels * &taps, places.size()]);
    let shape = shape![&batch, filters].followed_by(&places);
    let mut y = weight.with("MatMul", columns).reshape(&shape);
    if !op.flag("no_bias")? {
        y = y + matching_input(op, weight_index + 1, &shape![filters])?.unsqueeze(&[1, 2]);
    }
    float_output(op, y, shape)
}
