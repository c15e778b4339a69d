//! Operators that read or write the elements that an array of indices names. Indices may have any dtype.

use super::dtypes::{chosen_dtype, select};
use crate::graph::operators::prelude::*;
use crate::kernels::OutOfBounds;

pub fn declare(ops: &mut Registry) {
    let parameters = "input_dim output_dim dtype=float32 sparse_grad= deterministic=";
    ops.declare("Embedding _npx_embedding _contrib_SparseEmbedding", parameters, embedding);
    ops.declare("take _npi_take", "axis=0 mode=clip", |op| take(op, op.int("axis")?, op.get("mode")?));
    ops.declare("_npi_advanced_indexing", "", |op| check_integers(op).and_then(|()| take(op, 0, OutOfBounds::Raise)));
    ops.declare("batch_take", "", batch_take);
    ops.declare("pick choose_element_0index _npx_pick", "axis=-1 keepdims=0 mode=clip", pick);
    ops.declare("gather_nd _npi_gather_nd _npx_gather_nd", "", gather_nd);
    ops.declare("_npi_advanced_indexing_multiple", "", |op| check_integers(op).and_then(|()| gather_nd(op)));
    ops.declare("one_hot _npx_one_hot", "depth on_value=1 off_value=0 dtype=float32", one_hot);

    ops.declare("scatter_nd", "shape", |op| {
        let shape = Shape::from(&op.ints("shape")?[..]);
        shape.check()?;
        scatter_nd(op, op.net.full(&shape, 0.0, op.input(0)?.0.dtype), shape, 0)
    });
    ops.declare("_scatter_set_nd _npi_scatter_set_nd", "shape", |op| {
        let shape = Shape::from(&op.ints("shape")?[..]);
        shape.check()?;
        scatter_nd(op, op.weight(0, &shape, op.input(1)?.0.dtype)?, shape, 1)
    });
    ops.declare("_contrib_index_copy", "", |op| {
        let ((x, shape), (rows, part)) = (op.input(0)?, row_indices(op)?);
        op.output(set_rows(x, rows, op.weight(2, &part, x.dtype)?), shape)
    });
    ops.declare("_sparse_retain", "", |op| {
        let ((x, shape), (rows, _)) = (op.input(0)?, row_indices(op)?);
        op.output(set_rows(op.net.full(&shape, 0.0, x.dtype), rows, x.gather(0, rows)), shape)
    });
    ops.declare("_npi_boolean_mask_assign_scalar", "value start_axis=0", assign_where);
}

/// Makes int64 indices into an axis of this extent. With `Raise`, one that is out of bounds makes the run fail.
fn bounded<'a>(indices: Tensor<'a>, extent: &Dim, mode: OutOfBounds) -> Tensor<'a> {
    let indices = indices.cast(Scalar::Int64);
    match mode {
        OutOfBounds::Clip => indices.clip(0.0, &(extent - 1)),
        OutOfBounds::Wrap => indices.with("Mod", &extent.max(1)),
        // ONNX would count a negative index from the end.
        _ => indices.only_where(indices.compare("GreaterOrEqual", 0.0), extent),
    }
}

fn check_integers(op: &Call) -> Result<()> {
    let dtype = op.input(1)?.0.dtype;
    ensure!(dtype != Scalar::Bool, Unsupported, "with a mask as the index, the result's shape depends on the data");
    ensure!(
        dtype.is_integer() || op.ignores_dtypes(),
        Type,
        "{} has dtype {dtype}, but an integer is needed",
        op.input_name(1)
    );
    Ok(())
}

fn embedding(op: &Call) -> Result<()> {
    let (rows, width) = (op.count("input_dim")?, op.count("output_dim")?);
    let table = op.shaped_input(1, &shape![rows, width], chosen_dtype(op)?.unwrap_or(Scalar::Float32))?;
    let (ids, shape) = op.batched_input(0)?;
    op.output(table.gather(0, bounded(ids, &rows.into(), OutOfBounds::Clip)), shape.followed_by(&shape![width]))
}

fn take(op: &Call, axis: i64, mode: OutOfBounds) -> Result<()> {
    let ((x, shape), (indices, places)) = (op.input(0)?, op.input(1)?);
    let axis = shape.axis(axis)?;
    let out = Shape::from(&shape[..axis]).followed_by(&places).followed_by(&shape[axis + 1..]);
    op.output(x.gather(axis, bounded(indices, &shape[axis], mode)), out)
}

fn batch_take(op: &Call) -> Result<()> {
    let ((x, shape), (indices, out)) = (op.input(0)?, op.input(1)?);
    shape.check_rank(2..=MAX_RANK)?;
    let (rows, width) = (product(&shape[..shape.len() - 1]), &shape[shape.len() - 1]);
    ensure!(
        rows.unify(&out.size()).is_some(),
        Value,
        "indices of shape {out} are not one for each row of shape {shape}"
    );
    let indices = bounded(indices, width, OutOfBounds::Clip).reshape(&shape![&rows, 1]);
    let y = x.reshape(&shape![rows, width]).node("GatherElements").input(indices).set("axis", 1).output();
    op.output(y.reshape(&out), out)
}

fn pick(op: &Call) -> Result<()> {
    let ((x, shape), mode) = (op.input(0)?, op.get("mode")?);
    if matches!(mode, OutOfBounds::Raise) {
        return Err(op.refuse("mode", "clip or wrap"));
    }
    let axis = shape.axis(op.int("axis")?)?;
    // A vector keeps its axis in any case.
    let (kept, dropped) = (shape.with(axis, 1), if shape.len() == 1 { shape![1] } else { shape.without(&[axis]) });
    let has_axis = op.try_input(1).map_or(shape.len() == 1, |(_, found)| found.len() == shape.len());
    let indices = op.shaped_input(1, if has_axis { &kept } else { &dropped }, Scalar::Float32)?;
    let indices = bounded(if has_axis { indices } else { indices.unsqueeze(&[axis]) }, &shape[axis], mode);
    let y = x.node("GatherElements").input(indices).set("axis", axis).output();
    if op.flag("keepdims")? || shape.len() == 1 { op.output(y, kept) } else { op.output(y.squeeze(&[axis]), dropped) }
}

/// Reads an input whose first axis holds coordinates in `shape`. Returns them on the last axis, as ONNX has them, and
/// the shape of what they select.
fn coordinates<'a>(op: &Call<'a>, index: usize, shape: &Shape) -> Result<(Tensor<'a>, Shape)> {
    let (indices, places) = op.input(index)?;
    places.check_rank(2..=MAX_RANK)?;
    let count = places[0].must_be_fixed("the first extent of the indices")? as usize;
    ensure!((1..=shape.len()).contains(&count), Value, "the indices have {count} coordinates for shape {shape}");
    let order: Vec<_> = (1..places.len()).chain([0]).collect();
    Ok((indices.cast(Scalar::Int64).transpose(&order), Shape::from(&places[1..]).followed_by(&shape[count..])))
}

fn gather_nd(op: &Call) -> Result<()> {
    let (x, shape) = op.input(0)?;
    let (indices, out) = coordinates(op, 1, &shape)?;
    op.output(x.with("GatherND", indices), out)
}

/// Writes the input at `index` into a copy of `base`, at the coordinates in the next input.
fn scatter_nd<'a>(op: &Call<'a>, base: Tensor<'a>, shape: Shape, index: usize) -> Result<()> {
    let (indices, part) = coordinates(op, index + 1, &shape)?;
    op.output(base.node("ScatterND").input(indices).input(op.weight(index, &part, base.dtype)?).output(), shape)
}

/// The second input, which names rows of the first, and the shape of those rows.
fn row_indices<'a>(op: &Call<'a>) -> Result<(Tensor<'a>, Shape)> {
    let ((_, shape), (rows, count)) = (op.input(0)?, op.input(1)?);
    shape.check_rank(1..=MAX_RANK).and(count.check_rank(1..=1))?;
    Ok((bounded(rows, &shape[0], OutOfBounds::Raise), shape.with(0, &count[0])))
}

fn set_rows<'a>(x: Tensor<'a>, rows: Tensor<'a>, values: Tensor<'a>) -> Tensor<'a> {
    x.node("ScatterND").input(rows.unsqueeze(&[1])).input(values).output()
}

/// ONNX's OneHot would count a negative index from the end, where MXNet sets no element.
fn one_hot(op: &Call) -> Result<()> {
    let ((indices, shape), dtype) = (op.batched_input(0)?, chosen_dtype(op)?.unwrap_or(Scalar::Float32));
    let (depth, on, off) = (Dim::from(op.int("depth")?), op.float("on_value")?, op.float("off_value")?);
    let is_hot = indices.cast(Scalar::Int64).unsqueeze(&[shape.len()]).compare("Equal", op.net.range(&depth));
    let y = if (on, off) == (1.0, 0.0) { is_hot.cast(dtype) } else { select(is_hot, op.net.scalar(on, dtype), off) };
    op.output(y, shape.followed_by(&[depth]))
}

/// `x[mask] = value`, where the mask covers the axes from `start_axis` on.
fn assign_where(op: &Call) -> Result<()> {
    let ((x, shape), (mask, covered)) = (op.elementwise_input(0)?, op.input(1)?);
    let start = shape.axis(op.int("start_axis")?)?;
    let fits = shape.get(start..start + covered.len()).is_some_and(|extents| covered.unify(extents).is_some());
    ensure!(fits, Value, "a mask of shape {covered} does not fit shape {shape} from axis {start} on");
    let trailing: Vec<_> = (covered.len()..shape.len() - start).collect();
    op.output(select(mask.cast(Scalar::Bool).apply("Not").unsqueeze(&trailing), x, op.float("value")?), shape)
}
