//! Reading and replacing slices, and elements that arrays of indices select.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{DATA, Dialect, Input, LHS, input};
use super::parameters::parameters;
use super::{Registry, launch, sparse, staging};
use crate::error::{Error, ErrorDetail, ErrorKind, Result, ensure, error};
use crate::kernels::{self, Element, OutOfBounds, Selection};
use crate::layout::{Dims, Tuple};
use crate::ndarray::{Dense, compute};

const COORDINATES: Input = input("indices", "Row i holds each selected element's index on axis i.");

pub fn declare(ops: &mut Registry) {
    let about = "A copy of `begin[i]:end[i]:step[i]` on each leading axis.";
    ops.declare("slice crop _npi_slice _npx_slice _sparse_slice", about, &[DATA])
        .python("slice")
        .infer(|slice: &Slice, inputs| sliced_type(inputs.get(0), &slice.ranges()?))
        .sparse(|slice, call| sparse::indexing::slice(call, &slice.ranges()?, true))
        .run(|slice, call| copy_slice(call, &slice.ranges()?));

    ops.declare("slice_axis", "A copy of a slice on one axis.", &[DATA])
        .infer(|slice: &SliceAxis, inputs| sliced_type(inputs.get(0), &slice.ranges(inputs.get(0))?))
        .sparse(|slice, call| sparse::indexing::slice(call, &slice.ranges(call.input_type(0))?, false))
        .run(|slice, call| copy_slice(call, &slice.ranges(call.input_type(0))?));

    let inputs = [DATA, input("shape_like", "An array that has the extents to keep.")];
    ops.declare("slice_like _npx_slice_like", "A copy of the start of each axis, as long as another array's.", &inputs)
        .infer(|like: &SliceLike, inputs| sliced_type(inputs.get(0), &like.ranges(inputs.get(0), inputs.get(1))?))
        .run(|like, call| copy_slice(call, &like.ranges(call.input_type(0), call.input_type(1))?));

    let inputs = [LHS, input("rhs", "The slice's new values.")];
    ops.declare("_slice_assign _crop_assign _npi_slice_assign", "`lhs`, with a slice replaced by `rhs`.", &inputs)
        .infer(|slice: &Slice, inputs| replaced_type(inputs, &sliced_type(inputs.get(0), &slice.ranges()?)?.shape))
        .run(|slice, call| call.write(|out| assign_slice(call, &slice.ranges()?, out)));

    let names = "_slice_assign_scalar _crop_assign_scalar _npi_slice_assign_scalar";
    ops.declare(names, "The input, with a slice filled.", &[DATA])
        .infer(|fill: &SliceFill, inputs| {
            sliced_type(inputs.get(0).computable()?, &fill.slice.ranges()?).map(|_| inputs.get(0).same())
        })
        .run(|fill, call| {
            call.write(|out| {
                launch::copy(call.dense(0)?, out)?;
                launch::fill(fill.scalar, &*sliced(out, &fill.slice.ranges()?)?)
            })
        });

    let inputs = [input("a", "The input."), input("indices", "The indices to take, in any shape.")];
    ops.declare("take _npi_take", "Selects by indices on one axis.", &inputs)
        .also("_numpy_take")
        .default("mode", "raise")
        .packed("_npi.take(@, @, axis, mode, out)")
        .python("take")
        .runs_on_host()
        .infer(Take::infer)
        .sparse(|take, call| sparse::indexing::take(call, take.axis, mode_in(call.dialect(), take.mode)))
        .run(Take::run);

    let about = "Selects by indices on the leading axes.";
    ops.declare("gather_nd _npi_gather_nd _npx_gather_nd", about, &[DATA, COORDINATES])
        .python("gather_nd")
        .also("_npi_advanced_indexing_multiple")
        .runs_on_host()
        .infer(|(), inputs| Ok(inputs.get(0).with_shape(&selected_shape(inputs.get(0), inputs.get(1))?)))
        .run(|(), call| {
            let (inputs, detail) = ([call.dense(0)?, call.dense(1)?], ErrorDetail::GatherIndex);
            call.write(|out| gather(inputs, indexed_axes(inputs[1]), OutOfBounds::FromEnd, detail, out))
        });

    let about = "`lhs`, with what `gather_nd` would select replaced by `rhs`.";
    ops.declare("_scatter_set_nd _npi_scatter_set_nd", about, &[LHS, input("rhs", "The new values."), COORDINATES])
        .python("scatter_set_nd")
        .python_fixes("shape", "lhs.shape")
        .runs_on_host()
        .infer(Scatter::infer)
        .run(|_, call| call.write(|out| scatter([call.dense(0)?, call.dense(1)?, call.dense(2)?], out)));

    let inputs = [DATA, input("indices", "The rows to keep, in any order. They may repeat.")];
    ops.declare("_sparse_retain", "Keeps only some rows of a row-sparse array.", &inputs)
        .takes_sparse()
        .mixes_devices()
        .runs_on_host()
        .run(|(), call| sparse::indexing::retain(call));
}

type Bounds = SmallVec<[Option<i64>; 4]>;

parameters! {
    struct Slice {
        /// Where the slice begins on each leading axis, as in Python.
        begin: Bounds,
        /// Where the slice ends on each leading axis, as in Python.
        end: Bounds,
        /// The step on each leading axis, as in Python.
        step: Bounds = "[]",
    }

    struct SliceAxis {
        /// The axis to slice.
        axis: i64,
        /// Where the slice begins, as in Python.
        begin: i64 as "long",
        /// Where the slice ends, as in Python.
        end: Option<i64>,
    }

    struct SliceLike {
        /// The axes to cut. Without any, all are cut.
        axes: Dims = "[]",
    }

    struct SliceFill {
        /// The slice's new value.
        scalar: Element = "0",
        slice: Slice,
    }

    struct Take {
        /// The axis that the indices are on.
        axis: i64 = "0",
        /// What an index out of bounds does: "clip", "wrap" or "raise".
        mode: OutOfBounds = "clip",
    }

    struct Scatter {
        /// The shape of lhs.
        shape: Dims,
    }
}

/// Python's `begin:end:step`.
pub type SliceRange = (Option<i64>, Option<i64>, i64);
pub const WHOLE_AXIS: SliceRange = (None, None, 1);

/// A range for each leading axis.
type Ranges = SmallVec<[SliceRange; 4]>;

impl Slice {
    fn ranges(&self) -> Result<Ranges> {
        let [begins, ends, steps] = [&self.begin, &self.end, &self.step].map(|bounds| bounds.len());
        ensure!(
            begins == ends && (steps == 0 || steps == begins),
            Value,
            "begin, end and step have {begins}, {ends} and {steps} items; give each as many, or step none"
        );
        let step = |axis| self.step.get(axis).copied().flatten().unwrap_or(1);
        Ok((0..begins).map(|axis| (self.begin[axis], self.end[axis], step(axis))).collect())
    }
}

impl SliceAxis {
    fn ranges(&self, data: InputType) -> Result<Ranges> {
        let mut ranges: Ranges = smallvec![WHOLE_AXIS; data.axis(self.axis)?];
        ranges.push((Some(self.begin), self.end, 1));
        Ok(ranges)
    }
}

impl SliceLike {
    fn ranges(&self, data: InputType, like: InputType) -> Result<Ranges> {
        let (rank, shapes) = (data.shape.len(), [data.shape, like.shape].map(Tuple));
        let unfit = || error!(Value, "an array of shape {} has no slice like one of shape {}", shapes[0], shapes[1]);
        if self.axes.is_empty() && rank != like.shape.len() {
            return Err(unfit());
        }
        let (cut, mut ranges) = (if self.axes.is_empty() { !0 } else { data.axis_set(&self.axes)? }, Ranges::new());
        for (axis, &extent) in data.shape.iter().enumerate() {
            let end = if cut >> axis & 1 == 1 { like.shape.get(axis).copied() } else { Some(extent) };
            ranges.push((None, Some(end.filter(|end| *end <= extent).ok_or_else(unfit)?), 1));
        }
        Ok(ranges)
    }
}

fn sliced_type(data: InputType, ranges: &[SliceRange]) -> Result<ArrayType> {
    let mut layout = data.layout()?;
    for (axis, &(begin, end, step)) in ranges.iter().enumerate() {
        layout = layout.slice(axis, begin, end, step)?.0;
    }
    Ok(data.with_shape(layout.shape()))
}

fn sliced<'a>(array: &'a Dense, ranges: &[SliceRange]) -> Result<Cow<'a, Dense>> {
    ranges.iter().enumerate().try_fold(Cow::Borrowed(array), |array, (axis, &(begin, end, step))| {
        array.slice(axis, begin, end, step).map(Cow::Owned)
    })
}

fn copy_slice(call: &Call, ranges: &[SliceRange]) -> Result<()> {
    call.write(|out| launch::copy(&*sliced(call.dense(0)?, ranges)?, out))
}

fn assign_slice(call: &Call, ranges: &[SliceRange], out: &Dense) -> Result<()> {
    let lhs = call.dense(0)?;
    let rhs = if lhs.is_same_array(out) { Cow::Borrowed(call.dense(1)?) } else { call.apart_from_output(1)? };
    launch::copy(lhs, out)?;
    launch::copy(&rhs, &*sliced(out, ranges)?)
}

/// The type of `lhs`, if `rhs` can replace a part of it that has this shape.
fn replaced_type(inputs: &Inputs, part: &[i64]) -> Result<ArrayType> {
    let (given, wanted) = (Tuple(inputs.get(1).with_dtype_of(inputs.get(0))?.shape), Tuple(part));
    ensure!(given.0 == wanted.0, Value, "rhs has shape {given}, but what it replaces has shape {wanted}");
    Ok(inputs.get(0).same())
}

/// In NumPy, an index that is not clipped or wrapped may count from the end.
pub fn mode_in(dialect: Dialect, mode: OutOfBounds) -> OutOfBounds {
    if mode == OutOfBounds::Raise && dialect != Dialect::Nd { OutOfBounds::FromEnd } else { mode }
}

impl Take {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (mut result, axis) = (inputs.get(0).same(), inputs.get(0).axis(self.axis)?);
        result.shape.remove(axis);
        result.shape.insert_from_slice(axis, inputs.get(1).computable()?.shape);
        Ok(result)
    }

    fn run(&self, call: &Call) -> Result<()> {
        let axis = call.dense(0)?.layout().axis(self.axis)?;
        let (inputs, mode) = ([call.dense(0)?, call.dense(1)?], mode_in(call.dialect(), self.mode));
        call.write(|out| gather(inputs, axis..axis + 1, mode, ErrorDetail::None, out))
    }
}

/// The shape of what `gather_nd` selects.
fn selected_shape(data: InputType, indices: InputType) -> Result<Dims> {
    let (rank, depth) = (data.shape.len(), indices.computable()?.shape.first().map_or(0, |depth| *depth as usize));
    ensure!(
        (1..=rank).contains(&depth),
        Value,
        "indices has shape {}, but for an array of shape {} its first extent must be from 1 to {rank}",
        Tuple(indices.shape),
        Tuple(data.shape)
    );
    Ok(indices.shape[1..].iter().chain(&data.shape[depth..]).copied().collect())
}

/// The axes of the data on which `gather_nd`'s indices lie.
fn indexed_axes(indices: &Dense) -> Range<usize> {
    0..indices.shape()[0] as usize
}

/// Copies what the second input selects on `axes` of the first. An error for an index gets the `detail`.
fn gather(inputs: [&Dense; 2], axes: Range<usize>, mode: OutOfBounds, detail: ErrorDetail, out: &Dense) -> Result<()> {
    let detailed = move |error: Error| if error.kind() == ErrorKind::Index { error.with_detail(detail) } else { error };
    staging::write_contiguous(out, |out| {
        launch::on_host(&inputs, out, move |inputs, out| {
            let selection = Selection::new(inputs[0], axes, &inputs[1], mode).map_err(detailed)?;
            selection.gather(out);
            Ok(())
        })
    })
}

/// `take`, for indices on the host that lie within the axis.
pub fn take_into(data: &Dense, axis: usize, indices: &Dense, out: &Dense) -> Result<()> {
    gather([data, indices], axis..axis + 1, OutOfBounds::Raise, ErrorDetail::None, out)
}

impl Scatter {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (stated, found) = (Tuple(&self.shape), Tuple(inputs.get(0).shape));
        ensure!(stated.0 == found.0, Value, "shape is {stated}, but lhs has shape {found}");
        replaced_type(inputs, &selected_shape(inputs.get(0), inputs.get(2))?)
    }
}

/// Writes `lhs` to `out`, with what `gather_nd` would select by `indices` replaced by `rhs`.
pub fn scatter([lhs, rhs, indices]: [&Dense; 3], out: &Dense) -> Result<()> {
    let (rhs, axes) = (rhs.contiguous_on(rhs.context())?, indexed_axes(indices));
    // In place on the host, only the selected elements are touched.
    if lhs.is_same_array(out) && !out.context().is_gpu() {
        return compute(&[&rhs, indices], &[out], move |inputs, out| {
            let selection = Selection::new(*out[0], axes, &inputs[1], OutOfBounds::FromEnd);
            selection.map(|selection| selection.scatter(&inputs[0], &out[0]))
        });
    }
    launch::on_host(&[&rhs, indices, lhs], out, move |inputs, out| {
        let selection = Selection::new(**out, axes, &inputs[1], OutOfBounds::FromEnd)?;
        kernels::copy(&inputs[2], out);
        selection.scatter(&inputs[0], out);
        Ok(())
    })
}
