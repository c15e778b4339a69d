//! Operators that split an array along one axis.

use super::axes::with_least_rank;
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("SliceChannel split _npx_slice_channel", "num_outputs axis=1 squeeze_axis=0", split_equally)
        .outputs(|op| Ok(Outputs::Numbered(op.count("num_outputs")? as usize)));
    let (parameters, outputs) =
        ("indices=() axis=1 squeeze_axis=0 sections=0", |op: &Parameters| part_count(op).map(Outputs::unnamed));
    ops.declare("_split_v2 _npi_split _npi_array_split", parameters, |op| split(op, op.int("axis")?)).outputs(outputs);
    ops.declare("_npi_hsplit", parameters, |op| split(op, (op.input(0)?.1.len() > 1).into())).outputs(outputs);
    ops.declare("_npi_dsplit", parameters, |op| split(op, 2)).outputs(outputs);
}

fn part_count(op: &Parameters) -> Result<i64> {
    let sections = op.int("sections")?;
    let count = if sections > 0 { sections } else { op.ints("indices")?.len() as i64 };
    ensure!(count > 0, Value, "it has neither sections nor indices");
    Ok(count)
}

/// Adds an output for each of `extents`, which add up to that of the axis.
fn output_parts<'a>(op: &Call<'a>, (x, shape): (Tensor<'a>, Shape), axis: usize, extents: &[Dim]) -> Result<()> {
    let parts = match extents {
        [_] => vec![x],
        _ => x.node("Split").input(op.net.extents(extents)).set("axis", axis).outputs(&vec![x.dtype; extents.len()]),
    };
    let drops_axis = op.flag("squeeze_axis")?;
    for (part, extent) in parts.into_iter().zip(extents) {
        let (part, shape) = if drops_axis {
            ensure!(extent.unify(&1.into()).is_some(), Value, "squeeze_axis is set, but a part has extent {extent}");
            with_least_rank((part.squeeze(&[axis]), shape.without(&[axis])), (!op.has_numpy_shapes()).into())
        } else {
            (part, shape.with(axis, extent))
        };
        op.output(part, shape)?;
    }
    Ok(())
}

fn split_equally(op: &Call) -> Result<()> {
    let (count, axis, drops_axis) = (op.count("num_outputs")?, op.int("axis")?, op.flag("squeeze_axis")?);
    if let (None, Some(Hint::Shape(mut shape, dtype))) = (op.try_input(0), op.output_hint()) {
        if drops_axis {
            let axis = shape.new_axis(axis)?;
            shape.insert(axis, 1.into());
        }
        let axis = shape.axis(axis)?;
        op.hint(0, Hint::Shape(shape.with(axis, &shape[axis] * count), dtype));
    }
    let (x, shape) = if axis == 0 { op.input(0)? } else { op.batched_input(0)? };
    let axis = shape.axis(axis)?;
    let extent = &shape[axis] / count;
    let divides = (&extent * count).unify(&shape[axis]).is_some();
    ensure!(divides, Value, "axis {axis} of shape {shape} cannot be split into {count} equal parts");
    let extent = if drops_axis { extent.unify(&1.into()).unwrap_or(extent) } else { extent };
    output_parts(op, (x, shape), axis, &vec![extent; count as usize])
}

fn split(op: &Call, axis: i64) -> Result<()> {
    let (x, shape) = if axis == 0 { op.input(0)? } else { op.batched_input(0)? };
    let (axis, count) = (shape.axis(axis)?, part_count(op)?);
    let extents: Vec<_> = if op.int("sections")? > 0 {
        // The first parts take the remainder.
        (0..count).map(|index| (&shape[axis] + (count - 1 - index)) / count).collect()
    } else {
        let starts = op.ints("indices")?;
        if starts[0] != 0 || !starts.is_sorted() || shape[axis].is_below(starts[starts.len() - 1]) {
            return Err(op.refuse("indices", &format!("ascending from 0 to at most {}", shape[axis])));
        }
        let ends = starts[1..].iter().map(|&end| end.into()).chain([shape[axis].clone()]);
        ends.zip(&starts).map(|(end, &start): (Dim, _)| end - start).collect()
    };
    output_parts(op, (x, shape), axis, &extents)
}
