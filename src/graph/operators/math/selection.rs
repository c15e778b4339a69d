//! Operators that choose each element from several candidates: `where` and `clip`.

use super::dtypes::{number, promote, range, working};
use super::formulas::to_bool;
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("clip _npi_clip", "a_min a_max", clip);
    ops.declare("where", "", legacy_where);
    ops.declare("_npi_where", "", |op| numpy_where(op, op.input(1)?, op.input(2)?));
    ops.declare("_npi_where_lscalar", "scalar=0", |op| numpy_where(op, scalar_beside_array(op)?, op.input(1)?));
    ops.declare("_npi_where_rscalar", "scalar=0", |op| numpy_where(op, op.input(1)?, scalar_beside_array(op)?));
    ops.declare("_npi_where_scalar2", "x=0 y=0", |op| {
        let scalar = |name| op.float(name).map(|value| (op.net.scalar(value, Scalar::Float32), Shape::default()));
        numpy_where(op, scalar("x")?, scalar("y")?)
    });
}

fn clip(op: &Call) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    let (least, most, working) = (op.float("a_min")?, op.float("a_max")?, working(x.dtype)?);
    // An infinite bound stands for none, also beside integers.
    let limited = |bound: f64| if working.is_float() { bound } else { bound.clamp(range(working).0, range(working).1) };
    let (low, high) = (number(op, limited(least), x.dtype)?, number(op, limited(most), x.dtype)?);
    let y = x.via(working, |x| match least <= most {
        true => x.clip(low, high),
        false => high.only_where(x.compare("Greater", high), low.only_where(x.compare("Less", low), x)),
    });
    op.output(y, shape)
}

fn choose<'a>(condition: Tensor<'a>, x: Tensor<'a>, y: Tensor<'a>) -> Result<Tensor<'a>> {
    let dtype = promote(x.dtype, y.dtype);
    let working = working(dtype)?;
    Ok(x.cast(working).only_where(to_bool(condition), y.cast(working)).cast(dtype))
}

/// The condition has the shape of both branches, or is a vector that chooses whole rows.
fn legacy_where(op: &Call) -> Result<()> {
    let (branch, shape) = op.try_input(1).or_else(|| op.try_input(2)).map_or_else(|| op.elementwise_input(1), Ok)?;
    let (x, y) = (op.weight(1, &shape, branch.dtype)?, op.weight(2, &shape, branch.dtype)?);
    let chooses_rows = shape.len() > 1 && op.try_input(0).is_some_and(|(_, found)| found.len() == 1);
    let rank = if chooses_rows { 1 } else { shape.len() };
    let condition = op.shaped_input(0, &shape[..rank], Scalar::Float32)?;
    op.output(choose(condition.unsqueeze(&Vec::from_iter(rank..shape.len())), x, y)?, shape)
}

fn scalar_beside_array<'a>(op: &Call<'a>) -> Result<(Tensor<'a>, Shape)> {
    let dtype = op.input(1)?.0.dtype;
    Ok((number(op, op.float("scalar")?, dtype)?.cast(dtype), Shape::default()))
}

fn numpy_where<'a>(op: &Call<'a>, (x, x_shape): (Tensor<'a>, Shape), (y, y_shape): (Tensor<'a>, Shape)) -> Result<()> {
    let (condition, shape) = op.input(0)?;
    op.output(choose(condition, x, y)?, shape.broadcast(&x_shape)?.broadcast(&y_shape)?)
}
