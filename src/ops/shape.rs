//! Operators that copy elements into another shape, dtype or context. Each is a view and then a copy.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::call::{Call, Wanted, axis_set};
use super::launch;
use crate::error::{Result, ensure, error};
use crate::layout::{Dims, Tuple, resolve_reshape};
use crate::ndarray::Dense;

/// Writes a copy of `view` as the output.
pub fn write_copy(call: &Call, view: &Dense) -> Result<()> {
    call.write(view, view.shape(), view.scalar()?, |out| launch::copy(view, out))
}

pub fn copy(call: &Call) -> Result<()> {
    write_copy(call, call.input(0)?)
}

pub fn copy_to(call: &Call) -> Result<()> {
    let Some(out) = call.given_output(0) else { return copy(call) };
    let data = call.input(0)?;
    let wanted = Wanted { shape: data.shape(), scalar: out.scalar()?, context: out.context() };
    call.write_at(0, &wanted, |out| launch::copy(data, out))
}

pub fn cast(call: &Call) -> Result<()> {
    let data = call.input(0)?;
    call.write(data, data.shape(), call.params.get("dtype")?, |out| launch::copy(data, out))
}

pub fn reshape(call: &Call) -> Result<()> {
    let (data, mut request): (_, Dims) = (call.input(0)?, call.params.get("shape")?);
    let (mut reverse, keep_highest) = (call.params.get("reverse")?, call.params.get::<bool>("keep_highest")?);
    if request.is_empty() {
        let modern = |(axis, &extent)| match extent {
            _ if axis == 0 && keep_highest => 0,
            0 => -1,
            _ => extent,
        };
        request = call.params.get::<Dims>("target_shape")?.iter().enumerate().map(modern).collect();
        reverse = false;
    }
    write_copy(call, &data.reshape_or_copy(&resolve_reshape(data.shape(), &request, reverse)?)?)
}

pub fn flatten(call: &Call) -> Result<()> {
    let data = call.input(0)?;
    let (rows, rest) = data.shape().split_first().unwrap_or((&1, &[]));
    write_copy(call, &data.reshape_or_copy(&[*rows, rest.iter().product()])?)
}

pub fn transpose(call: &Call) -> Result<()> {
    let (data, mut axes): (_, Dims) = (call.input(0)?, call.params.get("axes")?);
    if axes.is_empty() {
        axes.extend((0..data.shape().len() as i64).rev());
    }
    write_copy(call, &data.permute(&axes)?)
}

/// `shape` with one more axis, and that axis counted from the start.
fn with_new_axis(shape: &[i64], axis: i64, extent: i64) -> Result<(Dims, usize)> {
    let rank = shape.len() as i64 + 1;
    ensure!((-rank..rank).contains(&axis), Index, "axis is {axis}, but it must be from {} to {}", -rank, rank - 1);
    let (mut shape, axis) = (Dims::from_slice(shape), axis.rem_euclid(rank) as usize);
    shape.insert(axis, extent);
    Ok((shape, axis))
}

pub fn expand_dims(call: &Call) -> Result<()> {
    let data = call.input(0)?;
    write_copy(call, &data.reshape_or_copy(&with_new_axis(data.shape(), call.params.get("axis")?, 1)?.0)?)
}

pub fn squeeze(call: &Call) -> Result<()> {
    let data = call.input(0)?;
    let named = call.params.given::<Dims>("axis")?.map(|axes| axis_set(data.layout(), &axes)).transpose()?;
    let mut shape = Dims::new();
    for (axis, &extent) in data.shape().iter().enumerate() {
        if named.map_or(extent == 1, |named| named >> axis & 1 == 1) {
            ensure!(extent == 1, Value, "axis {axis} of shape {} does not have extent 1", Tuple(data.shape()));
        } else {
            shape.push(extent);
        }
    }
    // MXNet never squeezes to a scalar.
    write_copy(call, &data.reshape_or_copy(if shape.is_empty() { &[1] } else { &shape })?)
}

pub fn broadcast_to(call: &Call) -> Result<()> {
    let (data, mut shape): (_, Dims) = (call.input(0)?, call.params.get("shape")?);
    for (wanted, &extent) in shape.iter_mut().rev().zip(data.shape().iter().rev()) {
        if *wanted == 0 {
            *wanted = extent;
        }
    }
    write_copy(call, &data.broadcast_to(&shape)?)
}

pub fn stack(call: &Call) -> Result<()> {
    let first = call.input(0)?;
    let (shape, axis) = with_new_axis(first.shape(), call.params.get("axis")?, call.inputs.len() as i64)?;
    let parts = (0..call.inputs.len()).map(|index| call.apart(call.twin(index, 0)?.dense()?));
    let parts = parts.collect::<Result<SmallVec<[_; 4]>>>()?;
    call.write_in_steps(first, &shape, first.scalar()?, |out| {
        parts.iter().zip(0..).try_for_each(|(part, index)| launch::copy(part, &out.select(axis, index)?))
    })
}

pub fn concat(call: &Call) -> Result<()> {
    let dim: Option<i64> = call.params.get("dim")?;
    let part = |index| match (call.apart(call.alike(index, 0)?.dense()?)?, dim) {
        (part, Some(_)) => Ok(part),
        (part, None) => part.reshape_or_copy(&[part.layout().size() as i64]).map(Cow::Owned),
    };
    let parts = (0..call.inputs.len()).map(part).collect::<Result<SmallVec<[_; 4]>>>()?;
    let (first, axis) = (&*parts[0], parts[0].layout().axis(dim.unwrap_or(0))?);
    let mut shape = Dims::from_slice(first.shape());
    for (index, part) in parts.iter().enumerate().skip(1) {
        let matches = |other: usize| other == axis || part.shape()[other] == shape[other];
        ensure!(
            part.shape().len() == shape.len() && (0..shape.len()).all(matches),
            Value,
            "input {index} has shape {} and input 0 has {}, but they may differ only on axis {axis}",
            Tuple(part.shape()),
            Tuple(first.shape())
        );
        let joined = shape[axis].checked_add(part.shape()[axis]);
        shape[axis] = joined.ok_or_else(|| error!(Value, "the joined extent overflows 64 bits"))?;
    }
    call.write_in_steps(first, &shape, first.scalar()?, |out| {
        let mut end = 0;
        parts.iter().try_for_each(|part| {
            end += part.shape()[axis];
            launch::copy(part, &out.narrow(axis, end - part.shape()[axis]..end)?)
        })
    })
}
