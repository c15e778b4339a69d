//! Operators that add, drop and reorder axes, or reorder the elements along them.

use crate::graph::operators::prelude::*;
use crate::layout::Dims;

pub fn declare(ops: &mut Registry) {
    ops.declare("expand_dims _npi_expand_dims", "axis", expand_dims);
    ops.declare("squeeze", "axis=None", |op| squeeze(op, 1));
    ops.declare("_np_squeeze _npi_squeeze", "axis=None", |op| squeeze(op, 0));
    let one_per_input = |op: &Parameters| op.count("num_args").map(Outputs::unnamed);
    ops.declare("_np_atleast_1d _npi_atleast_1d", "num_args", |op| at_least(op, 1)).outputs(one_per_input);
    ops.declare("_np_atleast_2d _npi_atleast_2d", "num_args", |op| at_least(op, 2)).outputs(one_per_input);
    ops.declare("_np_atleast_3d _npi_atleast_3d", "num_args", |op| at_least(op, 3)).outputs(one_per_input);

    ops.declare("transpose _np_transpose _npi_transpose", "axes=()", |op| permute(op, transposed_order));
    ops.declare("SwapAxis swapaxes _npi_swapaxes", "dim1=0 dim2=0", |op| {
        permute(op, |op, shape| Ok(swapped_order(shape, shape.axis(op.int("dim1")?)?, shape.axis(op.int("dim2")?)?)))
    });
    ops.declare("_np_moveaxis _npi_moveaxis", "source destination", |op| permute(op, moved_order));
    ops.declare("_npi_rollaxis", "axis start=0", |op| permute(op, rolled_order));
    ops.declare("depth_to_space", "block_size", depth_to_space);
    ops.declare("space_to_depth", "block_size", space_to_depth);

    ops.declare("reverse flip _npi_flip", "axis=None", |op| {
        let (x, shape) = op.elementwise_input(0)?;
        let axes = op.get::<Option<Dims>>("axis")?.map_or(Ok((0..shape.len()).collect()), |axes| shape.axes(&axes))?;
        op.output(x.flip(&axes), shape)
    });
    ops.declare("_npi_rot90", "k=1 axes=(0,1)", rotate);
    ops.declare("_np_roll _npi_roll", "shift axis=None", roll);
}

/// Inserts axes of extent 1, at these ascending positions of the result.
pub fn unsqueeze<'a>((x, mut shape): (Tensor<'a>, Shape), axes: &[usize]) -> (Tensor<'a>, Shape) {
    axes.iter().for_each(|&axis| shape.insert(axis, 1.into()));
    (x.unsqueeze(axes), shape)
}

/// NumPy's `atleast_1d`, `atleast_2d` or `atleast_3d`.
pub fn with_least_rank(array: (Tensor<'_>, Shape), rank: usize) -> (Tensor<'_>, Shape) {
    let axes: Vec<_> = match (array.1.len(), rank) {
        (1, 3) => vec![0, 2],
        (2, 3) => vec![2],
        (own, _) => (0..rank.saturating_sub(own)).collect(),
    };
    unsqueeze(array, &axes)
}

pub fn flattened((x, shape): (Tensor<'_>, Shape)) -> (Tensor<'_>, Shape) {
    let flat = shape![shape.size()];
    (if shape.len() == 1 { x } else { x.reshape(&flat) }, flat)
}

/// Refuses a node whose `num_args` is not the number of its inputs.
pub fn check_num_args(op: &Call) -> Result<()> {
    let count = op.input_count();
    if op.is_given("num_args") && op.int("num_args")? != count as i64 {
        return Err(op.refuse("num_args", &format!("the number of inputs, {count}")));
    }
    Ok(())
}

fn expand_dims(op: &Call) -> Result<()> {
    let axis = op.int("axis")?;
    match op.output_hint() {
        Some(Hint::Shape(shape, dtype)) => op.hint(0, Hint::Shape(shape.without(&[shape.axis(axis)?]), dtype)),
        Some(Hint::Batch(_)) if axis == 0 => {}
        Some(hint) => op.hint(0, hint),
        None => {}
    }
    let (x, shape) = op.input(0)?;
    let axis = shape.new_axis(axis)?;
    let (y, shape) = unsqueeze((x, shape), &[axis]);
    op.output(y, shape)
}

fn squeeze(op: &Call, least_rank: usize) -> Result<()> {
    let (x, shape) = op.input(0)?;
    let mut axes = match op.get::<Option<Dims>>("axis")? {
        Some(axes) => shape.axes(&axes)?,
        None => {
            shape
                .iter()
                .try_for_each(|extent| extent.must_be_fixed("each extent of a squeeze with no axis").map(drop))?;
            (0..shape.len()).filter(|&axis| shape[axis] == 1).collect()
        }
    };
    for &axis in &axes {
        ensure!(shape[axis].unify(&1.into()).is_some(), Value, "axis {axis} of shape {shape} does not have extent 1");
    }
    axes.sort_unstable();
    let (y, shape) = with_least_rank((x.squeeze(&axes), shape.without(&axes)), least_rank);
    op.output(y, shape)
}

fn at_least(op: &Call, rank: usize) -> Result<()> {
    check_num_args(op)?;
    let mut arrays = op.inputs()?.into_iter().map(|array| with_least_rank(array, rank));
    arrays.try_for_each(|(y, shape)| op.output(y, shape))
}

/// Transposes by the order that `order_for` gives, which depends only on a shape's rank.
fn permute(op: &Call, order_for: fn(&Call, &Shape) -> Result<Vec<usize>>) -> Result<()> {
    if let (None, Some(Hint::Shape(wanted, dtype))) = (op.try_input(0), op.output_hint()) {
        let mut shape = wanted.clone();
        order_for(op, &wanted)?.into_iter().zip(wanted.iter()).for_each(|(axis, extent)| shape[axis] = extent.clone());
        op.hint(0, Hint::Shape(shape, dtype));
    }
    let (x, shape) = op.input(0)?;
    let order = order_for(op, &shape)?;
    op.output(x.transpose(&order), shape.permuted(&order))
}

fn transposed_order(op: &Call, shape: &Shape) -> Result<Vec<usize>> {
    match &op.ints("axes")?[..] {
        [] => Ok((0..shape.len()).rev().collect()),
        axes if axes.len() == shape.len() => shape.axes(axes),
        _ => Err(op.refuse("axes", &format!("an order of all axes of shape {shape}"))),
    }
}

fn swapped_order(shape: &Shape, first: usize, second: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    order.swap(first, second);
    order
}

fn moved_order(op: &Call, shape: &Shape) -> Result<Vec<usize>> {
    let (sources, destinations) = (shape.axes(&op.ints("source")?)?, shape.axes(&op.ints("destination")?)?);
    ensure!(sources.len() == destinations.len(), Value, "source and destination have different lengths");
    let mut order: Vec<_> = (0..shape.len()).filter(|axis| !sources.contains(axis)).collect();
    let mut moves: Vec<_> = destinations.into_iter().zip(sources).collect();
    moves.sort_unstable();
    moves.into_iter().for_each(|(destination, source)| order.insert(destination, source));
    Ok(order)
}

fn rolled_order(op: &Call, shape: &Shape) -> Result<Vec<usize>> {
    let (axis, start) = (shape.axis(op.int("axis")?)?, op.int("start")?);
    let start = if start < 0 { shape.axis(start)? } else { shape.new_axis(start)? };
    let mut order: Vec<_> = (0..shape.len()).filter(|&other| other != axis).collect();
    order.insert(start - usize::from(axis < start), axis);
    Ok(order)
}

/// `extent / block`, which must leave no remainder.
fn blocks(extent: &Dim, block: i64) -> Result<Dim> {
    ensure!((extent / block * block).unify(extent).is_some(), Value, "the extent {extent} is no multiple of {block}");
    Ok(extent / block)
}

fn depth_to_space(op: &Call) -> Result<()> {
    let ((x, shape), block) = (op.batched_input(0)?, op.count("block_size")?);
    let [batch, channels, height, width] = shape.unpack(IMAGE_AXES)?;
    let channels = blocks(&channels, block * block)?;
    let out = shape![&batch, &channels, &height * block, &width * block];
    let y = match x.dtype {
        Scalar::Float32 => x.node("DepthToSpace").set("blocksize", block).output(),
        _ => x
            .reshape(&shape![batch, block, block, channels, height, width])
            .transpose(&[0, 3, 4, 1, 5, 2])
            .reshape(&out),
    };
    op.output(y, out)
}

fn space_to_depth(op: &Call) -> Result<()> {
    let ((x, shape), block) = (op.batched_input(0)?, op.count("block_size")?);
    let [batch, channels, height, width] = shape.unpack(IMAGE_AXES)?;
    let (rows, columns) = (blocks(&height, block)?, blocks(&width, block)?);
    let out = shape![&batch, &channels * (block * block), &rows, &columns];
    let y = match x.dtype {
        Scalar::Float32 => x.node("SpaceToDepth").set("blocksize", block).output(),
        _ => x
            .reshape(&shape![batch, channels, rows, block, columns, block])
            .transpose(&[0, 3, 5, 1, 2, 4])
            .reshape(&out),
    };
    op.output(y, out)
}

fn rotate(op: &Call) -> Result<()> {
    let (x, shape) = op.input(0)?;
    let [first, second] = shape.axes(&op.ints("axes")?)?[..] else { return Err(op.refuse("axes", "two axes")) };
    let flipped = match op.int("k")?.rem_euclid(4) {
        0 => return op.output(x, shape),
        2 => return op.output(x.flip(&[first, second]), shape),
        1 => second,
        _ => first,
    };
    let order = swapped_order(&shape, first, second);
    op.output(x.flip(&[flipped]).transpose(&order), shape.permuted(&order))
}

fn roll(op: &Call) -> Result<()> {
    let ((x, shape), shifts) = (op.elementwise_input(0)?, op.ints("shift")?);
    let Some(axes) = op.get::<Option<Dims>>("axis")? else {
        let [shift] = shifts[..] else { return Err(op.refuse("shift", "one number if there is no axis")) };
        let (flat, size) = flattened((x, shape.clone()));
        return op.output(roll_axis(flat, 0, &size[0], shift).reshape(&shape), shape);
    };
    if shifts.len() != 1 && shifts.len() != axes.len() {
        return Err(op.refuse("shift", "one number, or one for each axis"));
    }
    // Of two shifts for one axis MXNet takes the last, where NumPy adds them.
    let mut shift_by_axis = vec![0; shape.len()];
    for (&axis, &shift) in axes.iter().zip(shifts.iter().cycle()) {
        shift_by_axis[shape.axis(axis)?] = shift;
    }
    let moves = shift_by_axis.into_iter().enumerate().filter(|(_, shift)| *shift != 0);
    op.output(moves.fold(x, |x, (axis, shift)| roll_axis(x, axis, &shape[axis], shift)), shape)
}

fn roll_axis<'a>(x: Tensor<'a>, axis: usize, extent: &Dim, shift: i64) -> Tensor<'a> {
    let period = extent.max(1);
    // A negative bound counts from the end, so the remainder serves with either sign.
    let cut = Dim::from(shift) / &period * &period - shift;
    Tensor::concat(&[x.slice(axis, &cut, i64::MAX), x.slice(axis, 0, &cut)], axis)
}
