//! Reductions. As in MXNet, a result with no axis left has shape `(1,)`.

use std::borrow::Cow;

use super::call::{Call, Wanted, axis_set, check_computable};
use super::{launch, sparse};
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure};
use crate::kernels::{self, Reduction};
use crate::layout::{Dims, Layout, Tuple};
use crate::ndarray::{Array, Dense};

const ALL_AXES: u64 = u64::MAX;

/// The input's layout, or for a sparse one that of its dense form.
fn layout<'a>(call: &Call<'a>) -> Result<Cow<'a, Layout>> {
    match call.array(0)? {
        Array::Dense(data) => Ok(Cow::Borrowed(data.layout())),
        Array::Sparse(data) => Layout::contiguous(data.shape()).map(Cow::Owned),
    }
}

/// The set of axes that the parameter `axis` names, unless it names none.
fn named_axes(call: &Call) -> Result<Option<u64>> {
    let axes = call.params.given::<Dims>("axis")?.unwrap_or_default();
    Ok(Some(axis_set(&*layout(call)?, &axes)?).filter(|set| *set != 0))
}

pub fn over_axes(call: &Call, reduction: Reduction) -> Result<()> {
    let exclude = call.params.get("exclude")?;
    let axes = named_axes(call)?.map_or(ALL_AXES, |named| if exclude { !named } else { named });
    reduce(call, reduction, axes, None)
}

pub fn norm(call: &Call) -> Result<()> {
    let reduction = match call.params.get("ord")? {
        1_i64 => Reduction::Norm1,
        2 => Reduction::Norm2,
        other => bail!(Value, "ord is {other}, but it must be 1 or 2"),
    };
    reduce(call, reduction, named_axes(call)?.unwrap_or(ALL_AXES), call.params.given("out_dtype")?)
}

/// MXNet gives positions in the input's dtype, which may not hold them. So a given output may have any.
pub fn position(call: &Call, reduction: Reduction) -> Result<()> {
    let axes = match call.params.given("axis")? {
        Some(axis) => 1 << layout(call)?.axis(axis)?,
        None => ALL_AXES,
    };
    reduce(call, reduction, axes, call.outputs[0].get().map(|out| out.dtype().scalar()).transpose()?)
}

fn reduce(call: &Call, reduction: Reduction, axes: u64, result: Option<Scalar>) -> Result<()> {
    let (data, keepdims) = (call.array(0)?, call.params.get("keepdims")?);
    let scalar = check_computable(data.dtype().scalar()?, call.input_name(0))?;
    let mut shape = Dims::new();
    for (axis, &extent) in data.shape().iter().enumerate() {
        if axes >> axis & 1 == 0 {
            shape.push(extent);
            continue;
        }
        ensure!(
            extent > 0 || !reduction.selects(),
            Value,
            "axis {axis} of shape {} is empty, so there is no element to choose",
            Tuple(data.shape())
        );
        if keepdims {
            shape.push(1);
        }
    }
    if shape.is_empty() && !keepdims {
        shape.push(1);
    }
    let wanted = Wanted::beside(&data.values(), &shape, check_computable(result.unwrap_or(scalar), "the output")?);
    match data {
        Array::Dense(data) => call.write_at(0, &wanted, |out| reduce_dense(reduction, data, axes, out)),
        Array::Sparse(data) => sparse::reduction::reduce(call, data, reduction, axes, &wanted),
    }
}

pub fn reduce_dense(reduction: Reduction, data: &Dense, axes: u64, out: &Dense) -> Result<()> {
    launch::on_host(&[data], out, move |inputs, out| {
        kernels::reduce(reduction, &inputs[0], axes, out);
        Ok(())
    })
}
