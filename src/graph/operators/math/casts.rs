//! Conversions between dtypes.

use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("Cast cast _npi_cast _npx_cast", "dtype", |op| cast(op, |_| true));
    ops.declare("amp_cast _npi_amp_cast", "dtype", |op| cast(op, is_mixed_precision));
    ops.declare("amp_multicast _npi_amp_multicast", "num_outputs cast_narrow=0", multicast)
        .outputs(|op| op.count("num_outputs").map(Outputs::unnamed));
}

/// Whether automatic mixed precision converts this dtype.
fn is_mixed_precision(dtype: Scalar) -> bool {
    matches!(dtype, Scalar::Float32 | Scalar::Float16 | Scalar::Bfloat16)
}

fn cast(op: &Call, converts: fn(Scalar) -> bool) -> Result<()> {
    // A consumer knows the input's shape, but not its dtype.
    match op.output_hint() {
        Some(Hint::Shape(shape, _)) => op.hint(0, Hint::Shape(shape, Scalar::Float32)),
        Some(batch) => op.hint(0, batch),
        None => {}
    }
    let ((x, shape), dtype) = (op.input(0)?, op.get("dtype")?);
    op.output(if converts(x.dtype) { x.cast(dtype) } else { x }, shape)
}

/// Converts the floats to the widest of their dtypes, or the narrowest.
fn multicast(op: &Call) -> Result<()> {
    op.require(op.count("num_outputs")? as usize == op.input_count(), "num_outputs", "the number of inputs")?;
    let inputs = op.inputs()?;
    let floats = inputs.iter().map(|(x, _)| x.dtype).filter(|dtype| is_mixed_precision(*dtype));
    let size = |dtype: &Scalar| dtype.size();
    let dtype = if op.flag("cast_narrow")? { floats.rev().min_by_key(size) } else { floats.rev().max_by_key(size) };
    inputs.iter().try_for_each(|(x, shape)| {
        op.output(x.cast(dtype.filter(|_| is_mixed_precision(x.dtype)).unwrap_or(x.dtype)), shape.clone())
    })
}
