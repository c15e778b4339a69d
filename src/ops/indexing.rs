//! Reading and replacing slices, and elements picked by arrays of indices.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::SmallVec;

use super::argument::Params;
use super::call::Call;
use super::launch;
use super::shape::write_copy;
use crate::error::{ErrorDetail, Result, ensure};
use crate::kernels::{self, Bounds, Picks};
use crate::layout::{Dims, Tuple};
use crate::ndarray::{Dense, compute};

/// The parameters `begin`, `end` and `step`.
pub struct Slices {
    begin: SmallVec<[Option<i64>; 4]>,
    end: SmallVec<[Option<i64>; 4]>,
    step: SmallVec<[Option<i64>; 4]>,
}

impl Slices {
    pub fn new(params: Params) -> Result<Self> {
        let slices = Self { begin: params.get("begin")?, end: params.get("end")?, step: params.get("step")? };
        let [begins, ends, steps] = [&slices.begin, &slices.end, &slices.step].map(|bounds| bounds.len());
        ensure!(
            begins == ends && (steps == 0 || steps == begins),
            Value,
            "begin, end and step have {begins}, {ends} and {steps} items; give each as many, or step none"
        );
        Ok(slices)
    }

    /// The begin, end and step of each sliced axis.
    pub fn axes(&self) -> impl Iterator<Item = (Option<i64>, Option<i64>, i64)> {
        let step = |axis| self.step.get(axis).copied().flatten().unwrap_or(1);
        (0..self.begin.len()).map(move |axis| (self.begin[axis], self.end[axis], step(axis)))
    }

    fn of<'a>(&self, array: &'a Dense) -> Result<Cow<'a, Dense>> {
        self.axes().enumerate().try_fold(Cow::Borrowed(array), |array, (axis, (begin, end, step))| {
            array.slice(axis, begin, end, step).map(Cow::Owned)
        })
    }
}

pub fn slice(call: &Call) -> Result<()> {
    write_copy(call, &*Slices::new(call.params)?.of(call.input(0)?)?)
}

pub fn slice_axis(call: &Call) -> Result<()> {
    let data = call.input(0)?;
    let axis = data.layout().axis(call.params.get("axis")?)?;
    write_copy(call, &data.slice(axis, Some(call.params.get("begin")?), call.params.get("end")?, 1)?)
}

pub fn slice_assign(call: &Call) -> Result<()> {
    let (lhs, rhs, slices) = (call.input(0)?, call.alike(1, 0)?.dense()?, Slices::new(call.params)?);
    check_values(rhs, slices.of(lhs)?.shape())?;
    call.write(lhs, lhs.shape(), lhs.scalar()?, |out| {
        let rhs = if lhs.is_same_array(out) { Cow::Borrowed(rhs) } else { call.apart(rhs)? };
        launch::copy(lhs, out)?;
        launch::copy(&rhs, &*slices.of(out)?)
    })
}

pub fn slice_fill(call: &Call) -> Result<()> {
    let ((data, scalar), slices, value) = (call.numbers(0)?, Slices::new(call.params)?, call.params.get("scalar")?);
    call.write(data, data.shape(), scalar, |out| {
        let part = slices.of(out)?;
        launch::copy(data, out)?;
        launch::fill(value, &part)
    })
}

fn check_values(rhs: &Dense, shape: &[i64]) -> Result<()> {
    let (given, wanted) = (Tuple(rhs.shape()), Tuple(shape));
    ensure!(rhs.shape() == shape, Value, "rhs has shape {given}, but what it replaces has shape {wanted}");
    Ok(())
}

pub fn take(call: &Call) -> Result<()> {
    let (table, (indices, _)) = (call.input(0)?, call.numbers(1)?);
    let axis = table.layout().axis(call.params.get("axis")?)?;
    let mut shape = Dims::from_slice(table.shape());
    shape.remove(axis);
    shape.insert_from_slice(axis, indices.shape());
    write_picks(call, &shape, axis..axis + 1, bounds(call)?)
}

/// The parameter `mode` of `take`.
pub fn bounds(call: &Call) -> Result<Bounds> {
    Ok([Bounds::Clip, Bounds::Raise, Bounds::Wrap][call.params.choice("mode")?])
}

/// The leading axes of `table` that `indices` fixes, and the shape of the picked elements.
fn picked_by(table: &Dense, indices: &Dense) -> Result<(Range<usize>, Dims)> {
    let (rank, depth) = (table.shape().len(), indices.shape().first().map_or(0, |depth| *depth as usize));
    ensure!(
        (1..=rank).contains(&depth),
        Value,
        "indices has shape {}, but for an array of shape {} its first extent must be from 1 to {rank}",
        Tuple(indices.shape()),
        Tuple(table.shape())
    );
    Ok((0..depth, indices.shape()[1..].iter().chain(&table.shape()[depth..]).copied().collect()))
}

pub fn gather(call: &Call) -> Result<()> {
    let (axes, shape) = picked_by(call.input(0)?, call.numbers(1)?.0)?;
    write_picks(call, &shape, axes, Bounds::FromEnd)
}

fn write_picks(call: &Call, shape: &[i64], axes: Range<usize>, bounds: Bounds) -> Result<()> {
    let (table, indices) = (call.input(0)?, call.input(1)?);
    let gather = |out: &Dense| {
        launch::on_host(&[table, indices], out, move |inputs, out| {
            let detail = if bounds == Bounds::FromEnd { ErrorDetail::GatherIndex } else { ErrorDetail::None };
            let picks = Picks::new(inputs[0], axes, &inputs[1], bounds).map_err(|error| error.with_detail(detail))?;
            picks.gather(out);
            Ok(())
        })
    };
    call.write(table, shape, table.scalar()?, |out| {
        if out.layout().is_contiguous() {
            return gather(out);
        }
        let packed = Dense::empty(shape, table.scalar()?, out.context())?;
        gather(&packed)?;
        launch::copy(&packed, out)
    })
}

pub fn scatter(call: &Call) -> Result<()> {
    let (lhs, rhs, (indices, _)) = (call.input(0)?, call.alike(1, 0)?.dense()?, call.numbers(2)?);
    let stated: Dims = call.params.get("shape")?;
    ensure!(*stated == *lhs.shape(), Value, "shape is {}, but lhs has shape {}", Tuple(&stated), Tuple(lhs.shape()));
    let (axes, shape) = picked_by(lhs, indices)?;
    check_values(rhs, &shape)?;
    let rhs = if rhs.layout().is_contiguous() { Cow::Borrowed(rhs) } else { Cow::Owned(rhs.duplicate(rhs.context())?) };
    call.write(lhs, lhs.shape(), lhs.scalar()?, |out| {
        // In place on the host, the elements that are not picked are not touched.
        if lhs.is_same_array(out) && !out.context().is_gpu() {
            return compute(&[&rhs, indices], &[out], move |inputs, out| {
                Picks::new(*out[0], axes, &inputs[1], Bounds::FromEnd).map(|picks| picks.scatter(&inputs[0], &out[0]))
            });
        }
        launch::on_host(&[&rhs, indices, lhs], out, move |inputs, out| {
            let picks = Picks::new(**out, axes, &inputs[1], Bounds::FromEnd)?;
            kernels::copy(&inputs[2], out);
            picks.scatter(&inputs[0], out);
            Ok(())
        })
    })
}
