//! Operators that read or make the diagonals and triangles of matrices.

use super::axes::flattened;
use super::dtypes::{chosen_dtype, select, widened};
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("diag", "k=0 axis1=0 axis2=1", |op| diag(op, MAX_RANK, [op.int("axis1")?, op.int("axis2")?]));
    ops.declare("_np_diag _npi_diag", "k=0", |op| diag(op, 2, [0, 1]));
    ops.declare("_np_diagflat _npi_diagflat", "k=0", |op| diagonal_matrix(op, flattened(op.input(0)?)));
    ops.declare("_np_diagonal _npi_diagonal", "offset=0 axis1=0 axis2=1", |op| {
        extract(op, offset(op, "offset")?, [op.int("axis1")?, op.int("axis2")?])
    });
    ops.declare("_npi_tril", "k=0", |op| triangle(op, false));
    ops.declare("_npi_triu", "k=0", |op| triangle(op, true));

    ops.declare("_eye", "N M=0 k=0 ctx= dtype=None", |op| {
        pattern(op, "Equal", op.int("N")?, Some(op.int("M")?).filter(|&columns| columns > 0), offset(op, "k")?)
    });
    let parameters = "N M=None k=0 ctx= dtype=None";
    ops.declare("_npi_eye", parameters, |op| pattern(op, "Equal", op.int("N")?, op.get("M")?, offset(op, "k")?));
    ops.declare("_npi_tri", parameters, |op| pattern(op, "LessOrEqual", op.int("N")?, op.get("M")?, offset(op, "k")?));
    ops.declare("_npi_identity", "shape ctx= dtype=None", |op| match op.ints("shape")?[..] {
        [rows, columns] if rows == columns => pattern(op, "Equal", rows, None, 0),
        _ => Err(op.refuse("shape", "two equal extents")),
    });
}

/// How far a diagonal lies above the main one. No matrix reaches as far as the limits here.
fn offset(op: &Call, name: &str) -> Result<i64> {
    Ok(op.int(name)?.clamp(-MAX_SIZE, MAX_SIZE))
}

/// Compares each element's column with the one where diagonal `k` crosses its row.
fn mask<'a>(op: &Call<'a>, comparison: &'static str, shape: &Shape, k: i64) -> Tensor<'a> {
    op.net.range(&shape[1]).compare(comparison, (op.net.range(&shape[0]) + k as f64).unsqueeze(&[1]))
}

/// Makes a matrix of ones and zeros, which is square unless `columns` is given.
fn pattern(op: &Call, comparison: &'static str, rows: i64, columns: Option<i64>, k: i64) -> Result<()> {
    let shape = shape![rows, columns.unwrap_or(rows)];
    op.output(mask(op, comparison, &shape, k).cast(chosen_dtype(op)?.unwrap_or(Scalar::Float32)), shape)
}

fn diag(op: &Call, most_axes: usize, axes: [i64; 2]) -> Result<()> {
    let (x, shape) = op.input(0)?;
    shape.check_rank(1..=most_axes)?;
    if shape.len() == 1 { diagonal_matrix(op, (x, shape)) } else { extract(op, offset(op, "k")?, axes) }
}

/// Makes the square matrix that has a vector on diagonal `k`.
fn diagonal_matrix<'a>(op: &Call<'a>, (x, shape): (Tensor<'a>, Shape)) -> Result<()> {
    let k = offset(op, "k")?;
    let out = shape![&shape[0] + k.abs(), &shape[0] + k.abs()];
    let padded = if k == 0 { x } else { Tensor::concat(&[x, op.net.full(&shape![k.abs()], 0.0, x.dtype)], 0) };
    // Above the main diagonal an element's row is its index, and below it its column.
    op.output(select(mask(op, "Equal", &out, k), padded.unsqueeze(&[(k > 0).into()]), 0.0), out)
}

/// Replaces two axes with a last one, which holds their diagonal `k`.
fn extract(op: &Call, k: i64, axes: [i64; 2]) -> Result<()> {
    let (x, shape) = op.input(0)?;
    let axes = shape.axes(&axes)?;
    let (rows, columns, leading) = (&shape[axes[0]], &shape[axes[1]], shape.without(&axes));
    let order: Vec<_> = (0..shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.clone()).collect();
    let (first_row, first_column) = ((-k).max(0), k.max(0));
    let count = (rows - first_row).min(columns - first_column).max(0);
    let positions = op.net.range(&count) * &(columns + 1) + &(columns * first_row + first_column);
    let matrices = x.transpose(&order).reshape(&leading.followed_by(&[rows * columns]));
    op.output(matrices.gather(leading.len(), positions), leading.followed_by(&[count]))
}

/// A vector stands for the square matrix that has it in every row.
fn triangle(op: &Call, is_upper: bool) -> Result<()> {
    let (mut x, mut shape) = op.input(0)?;
    shape.check_rank(1..=MAX_RANK)?;
    if shape.len() == 1 {
        shape = shape.followed_by(&shape);
        x = x.expand(&shape);
    }
    let k = op.net.extent(&offset(op, "k")?.into());
    op.output(x.via(widened(x.dtype), |x| x.node("Trilu").input(k).set("upper", is_upper).output()), shape)
}
